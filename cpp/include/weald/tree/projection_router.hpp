// Takes a block of rows to their leaves in trees that split on projections.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "weald/detail/simd.hpp"
#include "weald/tree/tree.hpp"

namespace weald::detail {

/// The rows go down a tree together, so that they share the decoding of each projection. Its
/// length varies, and would cause a branch misprediction in each step of a single row.
class ProjectionRouter {
 public:
  /// Copies the rows, which must be dense.
  void assign(const Table& x, Range rows) {
    row_count_ = rows.size();
    column_count_ = x.columns();
    keys_.ensure_capacity(row_count_ * column_count_);
    x.read(rows, {0, column_count_}, keys_.data(), 1, row_count_);
    rows_.ensure_capacity(row_count_ + kRowBlock);
    std::fill_n(rows_.data(), row_count_ + kRowBlock, 0);
    right_rows_.ensure_capacity(row_count_);
    scales_ = nullptr;
  }

  /// Writes the leaf tag of each row of the block for which `is_selected(row)` holds.
  template <class IsSelected>
  void route_rows(const Tree& tree, const IsSelected& is_selected, std::uint32_t* leaves) {
    standardize(*tree.projections->scales);
    Index count = 0;
    for (std::uint32_t row = 0; row < row_count_; ++row) {
      rows_[count] = row;
      count += is_selected(row) ? 1 : 0;
    }
    if (count > 0) route_selected_rows(tree, count, leaves);
  }

 private:
  static constexpr Index kRowBlock = 4;

  /// The trees of one fit share this work.
  void standardize(const ColumnScales& scales) {
    if (std::exchange(scales_, &scales) == &scales) return;
    values_.ensure_capacity(row_count_ * column_count_);
    for (Index column = 0, cell = 0; column < column_count_; ++column) {
      for (const Index end = cell + row_count_; cell < end; ++cell) {
        values_[cell] = scales[column].standardize(to_value(keys_[cell]));
      }
    }
  }

  [[gnu::noinline]] void route_selected_rows(const Tree& tree, Index count, std::uint32_t* leaves) {
    stack_.assign(1, {tree.nodes.data(), {0, count}});
    while (!stack_.empty()) {
      auto [node, range] = stack_.back();
      stack_.pop_back();
      while (!node->is_leaf()) {
        const SplitNode split = tree.get_split(node);
        node += split.offset();
        __builtin_prefetch(node);
        const Index middle = range.end - partition_rows(tree, split, range);
        if (middle > range.begin && middle < range.end)
          stack_.push_back({node + 1, {middle, range.end}});
        node += middle == range.begin ? 1 : 0;
        range.end = middle == range.begin ? range.end : middle;
      }
      for (Index i = range.begin; i < range.end; ++i) leaves[rows_[i]] = node->leaf_tag();
    }
  }

  /// Moves the rows that go right to the end of the range, and returns their number.
  Index partition_rows(const Tree& tree, const SplitNode& split, Range range) {
    std::uint32_t* const rows = &rows_[range.begin];
    std::uint32_t* const right_rows = right_rows_.data();
    const Index count = range.size();
    Index right_count = 0;
    const auto move_row = [&](Index i, bool is_right) {
      rows[i - right_count] = right_rows[right_count] = rows[i];
      right_count += is_right ? 1 : 0;
    };
    if (!tree.is_projection(split.column())) {
      const Key* keys = &keys_[split.column() * row_count_];
      for (Index i = 0; i < count; ++i)
        move_row(i, split.goes_right(keys[rows[i]], tree.level_lists.data()));
    } else {
      const double threshold = split.threshold();
      for (Index first = 0; first < count; first += kRowBlock) {
        // The rows beyond the range are valid, and their results are ignored.
        const std::uint32_t* block = rows + first;
        const auto sums = tree.projections->project(split.column(), [&](Index column) {
          const float* values = &values_[column * row_count_];
          return simd::Floats<kRowBlock>{values[block[0]], values[block[1]], values[block[2]],
                                         values[block[3]]};
        });
        for (Index i = 0; i < std::min(kRowBlock, count - first); ++i) {
          const double sum = sums[i];
          move_row(first + i, split.missing_right() ? !(sum <= threshold) : sum > threshold);
        }
      }
    }
    for (Index i = 0; i < right_count; ++i) rows[count - right_count + i] = right_rows[i];
    return right_count;
  }

  Index row_count_ = 0;
  Index column_count_ = 0;
  // Both are column-major.
  Buffer<Key> keys_;
  Buffer<float> values_;
  const ColumnScales* scales_ = nullptr;
  Buffer<std::uint32_t> rows_;
  Buffer<std::uint32_t> right_rows_;
  std::vector<std::pair<const Node*, Range>> stack_;
};

}  // namespace weald::detail
