// Builds a tree from its nodes in preorder.
#pragma once

#include <span>
#include <vector>

#include "weald/tree/tree.hpp"

namespace weald::detail {

/// Assigns nodes that arrive in preorder their indices in `Tree::nodes`.
class PreorderIndexer {
 public:
  [[nodiscard]] bool is_complete() const { return pending_count_ == 0; }

  /// Returns the node's index. It does not branch on `is_split`, which is unpredictable.
  std::uint32_t add_node(bool is_split) {
    if (pending_count_ == std::ssize(pending_)) pending_.resize(2 * pending_.size());
    const auto index = static_cast<std::uint32_t>(next_);
    const Index mask = -static_cast<Index>(is_split);
    pending_[pending_count_] = static_cast<std::uint32_t>(node_count_ + 1);
    next_ = (node_count_ & mask) | (pending_[pending_count_ - 1] & ~mask);
    pending_count_ += (2 & mask) - 1;
    node_count_ += 2 & mask;
    return index;
  }

 private:
  Index next_ = 0;
  Index node_count_ = 1;
  /// A stack of right children, above one entry that the last leaf removes.
  std::vector<std::uint32_t> pending_ = std::vector<std::uint32_t>(64);
  Index pending_count_ = 1;
};

/// Encodes the splits of a tree, whose `nodes` and `threshold_suffixes` have room for them.
/// `index` is a split's index in `nodes`, and `rank` the number of splits before it in preorder.
class SplitEncoder {
 public:
  SplitEncoder(Tree& tree, Index column_count) : tree_(tree) {
    if (column_count > Node::kMaxColumnCountWithLongOffsets || tree.projections) return;
    max_column_count_ = Node::kMaxColumnCountWithLongOffsets;
    max_offset_ = Node::kMaxLongOffset;
  }

  void store_split(std::uint32_t index, std::uint32_t rank, std::uint32_t column, double threshold,
                   bool missing_right) const {
    const std::uint32_t offset = 2 * rank + 1 - index;
    const Key key = to_key(threshold);
    if (column >= max_column_count_ || offset > max_offset_) {
      return store_wide(index, SplitNode::make_key_split(column, key, missing_right, offset));
    }
    if (offset > Node::kMaxOffset) tree_.has_long_offsets = true;
    tree_.nodes[index] = Node::make_split(column, key, missing_right, offset);
    tree_.threshold_suffixes[rank] = static_cast<std::uint32_t>(key);
  }

  void store_split(std::uint32_t index, std::uint32_t rank, std::uint32_t column,
                   std::span<const std::uint32_t> levels, bool missing_right) const {
    store_wide(index, SplitNode::make_level_split(column, levels, missing_right,
                                                  2 * rank + 1 - index, tree_.level_lists));
  }

 private:
  /// A split that is stored again keeps its entry.
  [[gnu::noinline]] void store_wide(std::uint32_t index, SplitNode split) const {
    Node& node = tree_.nodes[index];
    if (node.is_wide()) {
      tree_.wide_nodes[node.wide_index()] = split;
    } else {
      node = Node::make_wide(static_cast<std::uint32_t>(tree_.wide_nodes.size()));
      tree_.wide_nodes.push_back(split);
    }
  }

  Tree& tree_;
  std::uint32_t max_column_count_ = Node::kMaxColumnCount;
  std::uint32_t max_offset_ = Node::kMaxOffset;
};

/// Stores nodes that arrive in preorder. The child offsets are valid for any input.
class TreeBuilder {
 public:
  /// All trees of a forest must have the same `column_count`.
  TreeBuilder(Tree& tree, Index leaf_count, Index column_count)
      : tree_(tree), encoder_(tree, column_count) {
    tree.nodes.reserve(2 * leaf_count - 1);
    tree.threshold_suffixes.reserve(leaf_count - 1);
    tree.leaf_starts.reserve(leaf_count + 1);
    tree.nodes.assign(1, {});
    tree.leaf_starts.assign(1, 0);
    tree.wide_nodes.clear();
    tree.threshold_suffixes.clear();
    tree.level_lists.clear();
    tree.has_long_offsets = false;
  }

  void add_leaf(Index size) {
    tree_.nodes[indexer_.add_node(false)] =
        Node::make_leaf(static_cast<std::uint32_t>(tree_.leaf_count()), size == 0);
    tree_.leaf_starts.push_back(tree_.leaf_starts.back() + static_cast<std::uint32_t>(size));
  }

  /// `condition` is a threshold or a range of levels. Returns the node's index.
  template <class Condition>
  std::uint32_t add_split(std::uint32_t column, const Condition& condition, bool missing_right) {
    const std::uint32_t index = indexer_.add_node(true);
    const auto rank = static_cast<std::uint32_t>(tree_.threshold_suffixes.size());
    tree_.threshold_suffixes.emplace_back();
    tree_.nodes.emplace_back();
    tree_.nodes.emplace_back();
    encoder_.store_split(index, rank, column, condition, missing_right);
    return index;
  }

  /// Replaces the threshold of the split at `index`.
  void set_threshold(std::uint32_t index, double threshold) {
    const SplitNode split = tree_.get_split(&tree_.nodes[index]);
    encoder_.store_split(index, (index + split.offset()) / 2, split.column(), threshold,
                         split.missing_right());
  }

 private:
  Tree& tree_;
  SplitEncoder encoder_;
  PreorderIndexer indexer_;
};

}  // namespace weald::detail
