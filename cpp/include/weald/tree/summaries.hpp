// Statistics of the tree structure.
#pragma once

#include <algorithm>
#include <vector>

#include "weald/detail/checks.hpp"
#include "weald/tree/forest.hpp"

namespace weald::detail {

/// Depths × columns: how many splits at each depth, from the root's 0, use each column.
inline Matrix count_splits(const Forest& forest, Index depth_count) {
  require_count(depth_count, 1024, "depths");
  Matrix counts = Matrix::Zero(depth_count, forest.column_count);
  for (const auto& tree : forest.trees) {
    tree->visit_preorder([&](const Node& node, Index depth) {
      if (node.is_leaf() || depth >= depth_count) return;
      tree->visit_columns(
          node, [&](Index column, double fraction) { counts(depth, column) += fraction; });
    });
  }
  return counts;
}

/// Each column's fraction of a tree's total gain, summed over the trees that store gains.
inline std::vector<double> compute_gain_fractions(const Forest& forest) {
  std::vector<double> fractions(forest.column_count);
  for (const auto& tree : forest.trees) {
    double total = 0;
    for (const float gain : tree->gains) total += gain;
    if (total <= 0) continue;
    const float* gain = tree->gains.data();
    tree->visit_split_chunks([&](auto splits) {
      for (const auto& split : splits) {
        tree->visit_columns(tree->nodes[split.index], [&](Index column, double fraction) {
          fractions[column] += fraction * *gain / total;
        });
        ++gain;
      }
    });
  }
  return fractions;
}

/// Sets the element of each column that the tree splits on.
inline void mark_split_columns(const Tree& tree, std::vector<bool>& is_used) {
  for (const Node node : tree.nodes) {
    if (!node.is_leaf())
      tree.visit_columns(node, [&](Index column, double) { is_used[column] = true; });
  }
}

/// The columns that any tree splits on, in ascending order.
inline std::vector<Index> list_split_columns(const Forest& forest) {
  std::vector<bool> is_used(forest.column_count);
  for (const auto& tree : forest.trees) mark_split_columns(*tree, is_used);
  std::vector<Index> columns;
  for (Index column = 0; column < forest.column_count; ++column) {
    if (is_used[column]) columns.push_back(column);
  }
  return columns;
}

/// For each node, the sum of the rows of `values` over its subtree.
inline Matrix compute_subtree_sums(const Tree& tree, Matrix values) {
  require_size("values", values.rows(), std::ssize(tree.nodes), "node");
  for (Index node = values.rows() - 1; node >= 0; --node) {
    if (tree.nodes[node].is_leaf()) continue;
    const Index left = node + tree.get_offset(tree.nodes[node]);
    for (Index k = 0; k < values.cols(); ++k) {
      values(node, k) += values(left, k) + values(left + 1, k);
    }
  }
  return values;
}

/// A tree's members in ascending order. With `repeats`, integer masses are repeat counts.
inline std::vector<Index> get_drawn_rows(const Forest& forest, const Tree& tree, bool repeats) {
  constexpr std::uint32_t kTypicalMaxCount = 4;
  repeats &= std::ranges::all_of(tree.masses, [](float mass) {
    return mass < 0x1p31F && mass == static_cast<float>(static_cast<std::int32_t>(mass));
  });
  std::vector<std::uint32_t> counts(forest.row_count);
  Index total = 0;
  for (Index i = 0; i < std::ssize(tree.members); ++i) {
    const auto count = static_cast<std::uint32_t>(repeats ? tree.mass(i) : 1);
    counts[tree.members[i]] += count;
    total += count;
  }
  std::vector<Index> rows(total + kTypicalMaxCount);
  Index* out = rows.data();
  for (Index row = 0; row < forest.row_count; out += counts[row++]) {
    // A fixed-length store avoids branch mispredictions. The next row overwrites the excess.
    std::fill_n(out, kTypicalMaxCount, row);
    if (counts[row] > kTypicalMaxCount) std::fill_n(out, counts[row], row);
  }
  rows.resize(total);
  return rows;
}

}  // namespace weald::detail
