// Permutes a column within the cells of a grid, which a tree's splits on the associated columns
// define (Strobl, Boulesteix, Kneib, Augustin and Zeileis 2008).
//
// The full grid of a deep tree has one row in each cell, which would make every importance 0. So
// the splits apply from the root down, and none divides a cell if it would leave a row alone.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <tuple>
#include <vector>

#include "weald/explain/conditioning_sets.hpp"

namespace weald::detail {

class ConditionalPermutation {
 public:
  /// `rows` are in random order. All splits of `tree` must be on single columns.
  ConditionalPermutation(const Tree& tree, const Table& x, std::span<const std::uint32_t> rows)
      : tree_(tree), x_(x), rows_(rows), order_(rows.size()) {
    std::vector<const Node*> queue{tree.nodes.data()};
    for (Index i = 0; i < std::ssize(queue); ++i) {
      const Node* node = queue[i];
      if (node->is_leaf()) continue;
      splits_.push_back({tree.get_column(*node), i, node});
      const Node* left = node + tree.get_offset(*node);
      queue.insert(queue.end(), {left, left + 1});
    }
    std::ranges::sort(splits_, {},
                      [](auto split) { return std::pair(split.column, split.position); });
  }

  /// For each column that has a conditioning set, calls `visit(row, column, leaf, permuted_leaf)`
  /// wherever the two leaves differ.
  template <class Visit>
  void for_each_change(const ConditioningSets& sets, const StopFlag& stop, const Visit& visit) {
    std::vector<Index> leaves;
    for (Index i = 0; i < std::ssize(splits_); ++i) {
      const std::uint32_t column = splits_[i].column;
      if (sets[column].empty() || (i > 0 && splits_[i - 1].column == column)) continue;
      if (leaves.empty()) {
        for_each_index(std::ssize(rows_), kTraversalCost, stop,
                       [&](Index j) { leaves.push_back(find_leaf(rows_[j], column, rows_[j])); });
      }
      for (const Range cell : find_cells(sets[column], stop)) {
        // A cyclic shift has no fixed point, which would lower the importance in small cells.
        for (Index j = cell.begin, previous = cell.end - 1; j < cell.end; previous = j++) {
          stop.throw_if_requested(kTraversalCost);
          const std::uint32_t row = rows_[order_[j]];
          const Index leaf = find_leaf(row, column, rows_[order_[previous]]);
          if (leaf != leaves[order_[j]]) visit(row, column, leaves[order_[j]], leaf);
        }
      }
    }
  }

 private:
  static constexpr Index kMinCellSize = 2;
  static constexpr Index kMaxGridSplits = 128;
  static constexpr Index kTraversalCost = 64;

  struct TreeSplit {
    std::uint32_t column;
    Index position;  // in breadth-first order
    const Node* node;
  };

  struct GridSplit {
    double priority;
    Index member;  // of the conditioning set
    const Node* node;
  };

  /// The leaf of `row`, with its value in `column` taken from `donor`.
  [[nodiscard]] Index find_leaf(Index row, std::uint32_t column, Index donor) const {
    const Node* node = tree_.nodes.data();
    while (!node->is_leaf()) {
      const std::uint32_t split_column = tree_.get_column(*node);
      node = tree_.child(node, x_.key(split_column == column ? donor : row, split_column));
    }
    return node->leaf_index();
  }

  /// After k splits, about 1 / k² of a column's variance remains within the cells. The next split
  /// goes to the column with the most remaining association.
  [[nodiscard]] std::vector<GridSplit> list_grid_splits(
      std::span<const AssociatedColumn> set) const {
    std::vector<GridSplit> grid;
    for (Index member = 0; member < std::ssize(set); ++member) {
      const auto splits =
          std::ranges::equal_range(splits_, set[member].column, {}, &TreeSplit::column);
      for (Index k = 1; k <= std::min<Index>(std::ssize(splits), kMaxGridSplits); ++k) {
        grid.push_back(
            {set[member].strength / static_cast<double>(k * k), member, splits[k - 1].node});
      }
    }
    std::ranges::sort(grid, {},
                      [](auto split) { return std::pair(-split.priority, split.member); });
    grid.resize(std::min(std::ssize(grid), kMaxGridSplits));
    return grid;
  }

  /// Returns ranges of `order_`. Within each, the rows keep their random order.
  std::vector<Range> find_cells(std::span<const AssociatedColumn> set, const StopFlag& stop) {
    std::iota(order_.begin(), order_.end(), 0U);
    std::vector<std::vector<Key>> keys(set.size());
    std::vector<Range> cells{{0, std::ssize(rows_)}};
    for (const GridSplit& split : list_grid_splits(set)) {
      stop.throw_if_requested(std::ssize(rows_));
      std::vector<Key>& column_keys = keys[split.member];
      for (std::size_t i = column_keys.size(); i < rows_.size(); ++i) {
        column_keys.push_back(x_.key(rows_[i], set[split.member].column));
      }
      const SplitNode test = tree_.get_split(split.node);
      for (Index i = 0, count = std::ssize(cells); i < count; ++i) {
        if (cells[i].size() < 2 * kMinCellSize) continue;
        const Index middle = partition_cell(cells[i], test, column_keys);
        if (middle < cells[i].end) cells.push_back({middle, std::exchange(cells[i].end, middle)});
      }
    }
    return cells;
  }

  /// Returns the start of the right part, or `cell.end` if a part would be too small.
  Index partition_cell(Range cell, const SplitNode& test, std::span<const Key> keys) {
    const auto members = std::span(order_).subspan(cell.begin, cell.size());
    const auto is_left = [&](std::uint32_t i) {
      return !test.goes_right(keys[i], tree_.level_lists.data());
    };
    const Index left_count = std::ranges::count_if(members, is_left);
    if (std::min(left_count, cell.size() - left_count) < kMinCellSize) return cell.end;
    right_members_.resize(cell.size() - left_count);
    std::uint32_t* left = members.data();
    std::uint32_t* right = right_members_.data();
    for (const std::uint32_t i : members) *(is_left(i) ? left++ : right++) = i;
    std::ranges::copy(right_members_, left);
    return cell.begin + left_count;
  }

  const Tree& tree_;
  const Table& x_;
  std::span<const std::uint32_t> rows_;
  std::vector<TreeSplit> splits_;     // by column, then from the root down
  std::vector<std::uint32_t> order_;  // indices into `rows_`, by cell
  std::vector<std::uint32_t> right_members_;
};

}  // namespace weald::detail
