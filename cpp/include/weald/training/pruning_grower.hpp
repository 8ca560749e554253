// Minimal cost-complexity pruning (Breiman et al. 1984), around any other tree grower.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "weald/training/node_expander.hpp"

namespace weald::detail {

/// Keeps the smallest subtree that maximizes its total gain minus `alpha` for each split. `Grower`
/// grows the full tree, with this class in place of the expander.
template <class Grower>
class PruningGrower {
 public:
  PruningGrower(Grower grower, double alpha) : grower_(std::move(grower)), alpha_(alpha) {}

  [[gnu::noinline]] void operator()(const OpenNode& root, NodeExpander& expander) {
    expander_ = &expander;
    nodes_.clear();
    // Only the leaves' members matter from here on.
    const std::span<Sample> members = root.*expander.get_member_field();
    unpartitioned_.assign(members.begin(), members.end());
    grower_(root, *this);
    prune_nodes();
    restore_order(members);
    for (Index i = 0; i < std::ssize(nodes_); i = get_next_index(i)) {
      if (nodes_[i].is_split) {
        expander.add_split(nodes_[i].decision);
      } else {
        expander.add_leaf({nodes_[i].members, nodes_[i].members}, nodes_[i].decision);
      }
    }
  }

  bool split_node(OpenNode& node, SplitDecision& decision) {
    return expander_->split_node(node, decision);
  }
  void descend(OpenNode& node, const SplitDecision& decision, bool is_right) const {
    expander_->descend(node, decision, is_right);
  }
  void add_split(const SplitDecision& decision) { nodes_.push_back({decision, {}, true}); }
  void add_leaf(const OpenNode& node, const SplitDecision& decision) {
    nodes_.push_back({{.partition = {}, .leaf_value = decision.leaf_value},
                      node.*expander_->get_member_field()});
  }

 private:
  struct GrownNode {
    SplitDecision decision;
    std::span<Sample> members;
    bool is_split = false;
    /// The nodes of its subtree before pruning.
    Index subtree_size = 1;
    /// The gain of its pruned subtree, minus `alpha` for each split.
    double benefit = 0;
  };

  [[nodiscard]] Index get_next_index(Index index) const {
    return index + (nodes_[index].is_split ? 1 : nodes_[index].subtree_size);
  }

  void prune_nodes() {
    // A tie prunes, and gains have single precision.
    const double cost = alpha_ * (1 + 0x1p-14) / expander_->get_response_unit();
    for (Index i = std::ssize(nodes_) - 1; i >= 0; --i) {
      GrownNode& node = nodes_[i];
      if (!node.is_split) continue;
      const GrownNode& left = nodes_[i + 1];
      const GrownNode& right = nodes_[i + 1 + left.subtree_size];
      node.subtree_size += left.subtree_size + right.subtree_size;
      node.members = {left.members.data(), left.members.size() + right.members.size()};
      node.benefit = std::max(0.0, node.decision.gain - cost + left.benefit + right.benefit);
      node.is_split = node.benefit > 0;
    }
  }

  /// Undoes the partitions below each leaf, because rules and models rely on the samples' order.
  void restore_order(std::span<Sample> members) {
    for (const Sample& sample : members) {
      if (sample.row >= leaf_by_row_.size()) leaf_by_row_.resize(sample.row + 1);
    }
    cursors_.clear();
    for (Index i = 0; i < std::ssize(nodes_); i = get_next_index(i)) {
      if (nodes_[i].is_split) continue;
      for (const Sample& sample : nodes_[i].members) {
        leaf_by_row_[sample.row] = static_cast<std::uint32_t>(cursors_.size());
      }
      cursors_.push_back(nodes_[i].members.data());
    }
    for (const Sample& sample : unpartitioned_) *cursors_[leaf_by_row_[sample.row]]++ = sample;
  }

  Grower grower_;
  double alpha_;
  NodeExpander* expander_ = nullptr;
  std::vector<GrownNode> nodes_;  // in preorder
  std::vector<Sample> unpartitioned_;
  std::vector<std::uint32_t> leaf_by_row_;
  std::vector<Sample*> cursors_;
};

}  // namespace weald::detail
