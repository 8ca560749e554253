// A fitted tree: its splits, and the training rows in each leaf.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "weald/data/table.hpp"
#include "weald/detail/arena.hpp"
#include "weald/tree/bag.hpp"
#include "weald/tree/leaf_lists.hpp"
#include "weald/tree/node.hpp"
#include "weald/tree/projections.hpp"
#include "weald/tree/split_node.hpp"

namespace weald {

struct Tree : LeafLists {
  /// The root, then the children of each split. The splits are in preorder.
  std::vector<Node, detail::ArenaAllocator<Node>> nodes;
  /// Null unless the tree may split on linear combinations of columns.
  std::shared_ptr<const Projections> projections;
  /// The splits that do not fit a `Node`, which include all on levels, in preorder.
  std::vector<SplitNode> wide_nodes;
  bool has_long_offsets = false;
  /// For each split in preorder, the lower half of its threshold's key. Traversals rarely read it.
  std::vector<std::uint32_t> threshold_suffixes;
  std::vector<std::uint32_t> level_lists;

  /// Empty, or what each leaf predicts where that is not the mean of its members.
  std::vector<double> values;

  /// Empty, or each split's gain divided by the root's weight, in preorder.
  std::vector<float> gains;
  /// The sampling units that the tree drew, as split or estimation samples.
  Bag in_bag;
  /// Without honesty: some training rows, and the leaf of each in a held-out query.
  std::vector<std::uint32_t> held_out_rows;
  std::vector<std::uint32_t> held_out_leaves;
  std::uint64_t seed = 0;
  /// Equal for the consecutive trees that share a half-sample.
  std::uint64_t group = 0;

  /// 0 for a leaf. From the column count on, it is one of the `projections`.
  [[nodiscard]] std::uint32_t get_column(Node node) const {
    if (node.is_wide()) return wide_nodes[node.wide_index()].column();
    return std::max(node.key_index(has_long_offsets), 1U) - 1;
  }

  /// The distance to the left child, or 0 for a leaf.
  [[nodiscard]] std::uint32_t get_offset(Node node) const {
    return node.is_wide() ? wide_nodes[node.wide_index()].offset() : node.offset(has_long_offsets);
  }

  /// `node` points to a split in `nodes`.
  [[nodiscard]] SplitNode get_split(const Node* node) const {
    if (node->is_wide()) return wide_nodes[node->wide_index()];
    const std::uint32_t offset = node->offset(has_long_offsets);
    const std::uint32_t suffix = threshold_suffixes[(node - nodes.data() + offset) >> 1];
    return SplitNode::make_key_split(get_column(*node), node->restore_threshold(suffix),
                                     node->missing_right(), offset);
  }

  /// A leaf is its own child.
  [[nodiscard]] const Node* child(const Node* node, detail::Key key) const {
    if (!node->is_wide()) {
      const detail::ShortKey mask = -static_cast<detail::ShortKey>(!node->is_leaf());
      const auto result = node->compare<true>(Node::shorten_key(key) & mask);
      if (!result.is_tie()) return node + result.step() + node->offset_extension(has_long_offsets);
    }
    return find_exact_child(node, [key](Index) { return key; });
  }

  /// The child of a split for the key `get_key(column)`.
  template <class GetKey>
  [[nodiscard]] const Node* find_exact_child(const Node* node, const GetKey& get_key) const {
    const SplitNode split = get_split(node);
    const bool is_right = split.goes_right(get_key(split.column()), level_lists.data());
    return node + (split.offset() + static_cast<std::uint32_t>(is_right));
  }

  [[nodiscard]] bool is_projection(std::uint32_t feature) const {
    return projections && feature >= projections->column_count();
  }

  /// The child for a row that has the keys `get_key(column)`, also below a split on a projection.
  template <class GetKey>
  [[nodiscard]] const Node* find_child(const Node* node, const GetKey& get_key) const {
    const std::uint32_t feature = get_column(*node);
    if (!is_projection(feature)) return child(node, get_key(feature));
    const float value = projections->project(feature, [&](std::uint32_t column) {
      return (*projections->scales)[column].standardize(detail::to_value(get_key(column)));
    });
    return child(node, detail::to_key(value));
  }

  /// Calls `visit(column, fraction)` on each column that a split reads. The fractions sum to 1.
  template <class Visit>
  void visit_columns(Node node, const Visit& visit) const {
    const std::uint32_t feature = get_column(node);
    if (!is_projection(feature)) return visit(feature, 1.0);
    for (const ProjectionTerm& term : projections->get_terms(feature))
      visit(term.column, term.fraction);
  }

  /// Calls `visit(node, depth)` on parents before children, and on left children first.
  template <class Visit>
  void visit_preorder(const Visit& visit) const {
    std::vector<std::pair<const Node*, Index>> stack{{nodes.data(), 0}};
    while (!stack.empty()) {
      const auto [node, depth] = stack.back();
      stack.pop_back();
      visit(*node, depth);
      if (node->is_leaf()) continue;
      stack.emplace_back(node + get_offset(*node) + 1, depth + 1);
      stack.emplace_back(node + get_offset(*node), depth + 1);
    }
  }

  struct SplitPosition {
    std::uint32_t index;     // in `nodes`
    std::uint32_t position;  // in preorder, among splits and leaves
  };
  static constexpr Index kMaxSplitChunkSize = 512;

  /// Calls `visit(splits)` with spans of `SplitPosition`, which together list the splits in
  /// preorder. It has no branch to mispredict, so it is several times faster than `visit_preorder`.
  template <class Visit>
  void visit_split_chunks(const Visit& visit) const {
    // An entry has a node's index and, in its upper half, the number of its ancestors whose right
    // children are still to come.
    std::vector<std::uint64_t> stack{0};
    Index size = 1;
    SplitPosition chunk[kMaxSplitChunkSize];
    const Index split_count = std::ssize(nodes) / 2;
    for (Index first = 0; first < split_count; first += kMaxSplitChunkSize) {
      const Index count = std::min(kMaxSplitChunkSize, split_count - first);
      if (std::ssize(stack) <= size + count) stack.resize(size + 2 * count);
      std::uint64_t* top = stack.data() + size;
      const Node* children = nodes.data();
      for (Index i = 0, left = 2 * first + 1; i < count; ++i, left += 2) {
        const std::uint64_t entry = *--top;
        chunk[i] = {static_cast<std::uint32_t>(entry),
                    static_cast<std::uint32_t>(left - 1 - (entry >> 32))};
        const std::uint64_t left_entry = (entry >> 32 << 32) + left;
        *top = left_entry + 1;
        top += static_cast<Index>(!children[left + 1].is_leaf());
        *top = left_entry + (std::uint64_t{1} << 32);
        top += static_cast<Index>(!children[left].is_leaf());
      }
      size = top - stack.data();
      visit(std::span<const SplitPosition>(chunk, count));
    }
  }
};

namespace detail {

/// An empty tree, which will have its nodes in the arena too. One row's traversals touch a few
/// cache lines of every tree, and would otherwise miss the TLB for most of them.
inline std::shared_ptr<Tree> make_tree(const std::shared_ptr<Arena>& arena) {
  auto tree = std::allocate_shared<Tree>(ArenaAllocator<Tree>(arena));
  tree->nodes = decltype(tree->nodes)(ArenaAllocator<Node>(arena));
  return tree;
}

}  // namespace detail
}  // namespace weald
