// A tree's splits in preorder, with the covers and the repeated columns of their paths.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "weald/explain/row_keys.hpp"

namespace weald::detail {

/// Sets `masses` to the total weight of each leaf's members.
inline void compute_leaf_masses(const Tree& tree, std::vector<double>& masses) {
  const Index leaf_count = tree.leaf_count();
  if (tree.masses.empty() || !tree.masses.has_counts()) {
    masses.resize(leaf_count);
    for (Index leaf = 0; leaf < leaf_count; ++leaf)
      masses[leaf] = tree.mass(tree.member_range(leaf));
    return;
  }
  // Prefix sums of counts are exact, and have no short loops to mispredict.
  masses.resize(leaf_count + tree.masses.size() + 1);
  double* sums = masses.data() + leaf_count;
  std::int64_t total = 0;
  *sums = 0;
  for (double* sum = sums; const std::uint32_t count : tree.masses.counts()) {
    *++sum = static_cast<double>(total += count);
  }
  for (Index leaf = 0; leaf < leaf_count; ++leaf) {
    masses[leaf] = sums[tree.leaf_starts[leaf + 1]] - sums[tree.leaf_starts[leaf]];
  }
  masses.resize(leaf_count);
}

/// A side is 0 for the left child, and 1 for the right.
struct PathSplit {
  SplitNode test;
  std::uint32_t node;
  std::uint32_t depth = 0;
  /// The index of the first split after its subtree.
  std::uint32_t end = 0;
  /// Of the nearest ancestor that splits the same column, or -1.
  std::int32_t previous_depth = -1;
  /// The side on which it lies of that ancestor, and of its parent.
  std::uint8_t previous_side = 0;
  std::uint8_t side = 0;
  /// The product of the fractions along its path, over the splits on its column.
  double column_cover = 1;
  /// Each child's fraction of the weight of the training rows in its leaves.
  std::array<double, 2> fractions{0.5, 0.5};

  [[nodiscard]] Index get_child(Index child_side) const {
    return node + test.offset() + child_side;
  }
};

/// The rows that satisfy all splits on one column, down to the left and to the right child.
using ChildMasks = std::array<RowMask, 2>;

class PathTree {
 public:
  explicit PathTree(Index column_count) : last_splits_(column_count, -1) {}

  /// For a few rows this takes most of the time, so its loops avoid branches.
  void assign(const Tree& source) {
    tree_ = &source;
    splits_.clear();
    source.visit_split_chunks([&](auto positions) {
      for (const auto& position : positions) {
        splits_.push_back({source.get_split(&source.nodes[position.index]), position.index});
      }
    });
    sum_subtrees();
    link_columns();
  }

  [[nodiscard]] const Tree& tree() const { return *tree_; }
  [[nodiscard]] std::span<const PathSplit> splits() const { return splits_; }
  /// The most splits, and the most distinct columns, on a path.
  [[nodiscard]] Index depth() const { return std::ssize(path_); }
  [[nodiscard]] Index max_column_count() const { return max_column_count_; }
  /// The ancestor of the split that `for_each_split` is visiting.
  [[nodiscard]] const PathSplit& get_ancestor(Index depth) const { return splits_[path_[depth]]; }

  /// Calls `enter(split)` before the descendants and, unless it returns false to skip them,
  /// `leave(split)` after them. It has no recursion, so trees may have any depth.
  template <class Enter, class Leave>
  WEALD_INLINE void for_each_split(const Enter& enter, const Leave& leave) {
    const std::size_t count = splits_.size();
    for (std::uint32_t i = 0, open_count = 0; i < count || open_count > 0;) {
      if (i == count || open_count > splits_[i].depth) {
        leave(splits_[path_[--open_count]]);
      } else if (path_[open_count] = i; enter(splits_[i])) {
        ++open_count;
        ++i;
      } else {
        i = splits_[i].end;
      }
    }
  }

  /// `masks` has an element for each depth. This sets that of `split`, from those of its ancestors.
  WEALD_INLINE const ChildMasks& route_rows(const PathSplit& split, const RowKeys& keys, Range rows,
                                            std::span<ChildMasks> masks) const {
    const RowMask satisfied = split.previous_depth < 0
                                  ? make_full_mask(rows.size())
                                  : masks[split.previous_depth][split.previous_side];
    const RowMask right = keys.select_right(*tree_, split.test, rows, satisfied);
    return masks[split.depth] = {satisfied ^ right, right};
  }

 private:
  struct NodeSummary {
    double cover;
    std::uint32_t split_count;
    std::uint32_t depth;
    /// The distinct columns of its ancestors.
    std::uint32_t column_count;
  };

  void sum_subtrees() {
    compute_leaf_masses(*tree_, leaf_masses_);
    nodes_.resize(tree_->nodes.size());
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      const Node node = tree_->nodes[i];
      nodes_[i] = {leaf_masses_[node.leaf_index() & -std::uint32_t{node.is_leaf()}], 0, 0, 0};
    }
    for (auto i = static_cast<std::uint32_t>(splits_.size()); i-- > 0;) {
      PathSplit& split = splits_[i];
      const NodeSummary* children = &nodes_[split.get_child(0)];
      const double cover = nodes_[split.node].cover = children[0].cover + children[1].cover;
      nodes_[split.node].split_count = 1 + children[0].split_count + children[1].split_count;
      split.end = i + nodes_[split.node].split_count;
      if (cover > 0) split.fractions = {children[0].cover / cover, children[1].cover / cover};
    }
  }

  void link_columns() {
    std::uint32_t depth = 0;
    std::uint32_t column_count = 0;
    previous_splits_.resize(splits_.size());
    for (std::uint32_t i = 0; i < splits_.size(); ++i) {
      PathSplit& split = splits_[i];
      std::int32_t previous = std::exchange(last_splits_[split.test.column()], i);
      while (previous >= 0 && splits_[previous].end <= i) previous = previous_splits_[previous];
      previous_splits_[i] = previous;
      if (previous >= 0) {
        const PathSplit& ancestor = splits_[previous];
        split.previous_depth = static_cast<std::int32_t>(ancestor.depth);
        split.previous_side = i > previous + nodes_[ancestor.get_child(0)].split_count ? 1 : 0;
        split.column_cover = ancestor.column_cover * ancestor.fractions[split.previous_side];
      }
      split.depth = nodes_[split.node].depth;
      split.side = i > 0 && split.node % 2 == 0 ? 1 : 0;
      NodeSummary* children = &nodes_[split.get_child(0)];
      children[0].depth = children[1].depth = split.depth + 1;
      children[0].column_count = children[1].column_count =
          nodes_[split.node].column_count + (previous < 0 ? 1 : 0);
      depth = std::max(depth, split.depth + 1);
      column_count = std::max(column_count, children[0].column_count);
    }
    for (const PathSplit& split : splits_) last_splits_[split.test.column()] = -1;
    path_.resize(depth);
    max_column_count_ = column_count;
  }

  const Tree* tree_ = nullptr;
  std::vector<PathSplit> splits_;
  std::vector<std::uint32_t> path_;
  std::vector<double> leaf_masses_;
  std::vector<NodeSummary> nodes_;
  /// For each column its latest split, and for each split the nearest ancestor on its column.
  std::vector<std::int32_t> last_splits_;
  std::vector<std::int32_t> previous_splits_;
  Index max_column_count_ = 0;
};

}  // namespace weald::detail
