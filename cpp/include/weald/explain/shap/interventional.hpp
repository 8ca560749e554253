// Interventional Shapley values: an unknown column takes its value from a background row.
//
// A leaf that needs a columns from the query row and b from the background row gives each of the
// first U / a of its value, and each of the second -U / b, where U = a!·b! / (a + b)!. The kernel
// sends sets of background rows down the tree with each query row. A set divides at the first split
// on a column at which they disagree with the query row.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "weald/explain/shap/node_values.hpp"

namespace weald::detail {

class InterventionalKernel {
 public:
  explicit InterventionalKernel(const RowKeys& background) : background_(background) {}

  void add_values(const ShapTile& tile) {
    const Index depth = tile.paths.depth();
    row_masks_.resize(depth);
    background_masks_.resize(depth);
    frames_.resize(depth + 1);
    for (Index i = std::ssize(inverses_); i <= depth + 1; ++i) {
      inverses_.push_back(i > 0 ? 1 / static_cast<double>(i) : 0);
    }
    const Index count = background_.rows();
    for (Index first = 0; first < count; first += kMaskSize) {
      simd::dispatch([&]<int>() WEALD_KERNEL {
        traverse(tile, Range::make_chunk(first / kMaskSize, kMaskSize, count));
      });
    }
  }

 private:
  /// Background rows that reach a node with one query row, by the same columns of each.
  struct PairSet {
    RowMask background_rows;
    std::uint32_t row;
    std::uint32_t branch;
  };

  /// The leaves below one outcome of a disagreement, in which a column comes from one of the rows.
  struct Branch {
    /// U, over the number of background rows.
    double weight;
    std::uint32_t query_column_count;
    std::uint32_t background_column_count;
    std::uint32_t parent;
    std::uint32_t row;
    /// The values of the leaves without a further disagreement, times their background rows.
    double leaf_sum = 0;
    /// From the others: what a column of the query row gains, and one of the background loses.
    double gain = 0;
    double loss = 0;
  };

  struct Frame {
    std::array<std::vector<PairSet>, 2> sets;
    std::array<Index, 2> counts;
    /// The branches that the split above these children created start here.
    Index first_branch;
  };

  template <class T>
  static T* ensure_size(std::vector<T>& values, Index size) {
    if (std::ssize(values) < size) [[unlikely]]
      grow(values, size);
    return values.data();
  }

  template <class T>
  [[gnu::noinline]] static void grow(std::vector<T>& values, Index size) {
    values.resize(2 * size);
  }

  WEALD_INLINE void traverse(const ShapTile& tile, Range background_rows) {
    branch_count_ = frames_[0].counts[0] = tile.rows.size();
    PairSet* roots = ensure_size(frames_[0].sets[0], branch_count_);
    Branch* branches = ensure_size(branches_, branch_count_);
    for (std::uint32_t row = 0; row < branch_count_; ++row) {
      roots[row] = {make_full_mask(background_rows.size()), row, row};
      branches[row] = {1 / static_cast<double>(background_.rows()), 0, 0, row, row};
    }
    const auto enter = [&](const PathSplit& split) WEALD_KERNEL {
      const Index count = frames_[split.depth].counts[split.side];
      if (count == 0 || tile.values.is_terminal(split.node)) return false;
      tile.stop.throw_if_requested(count);
      divide_sets(split, tile.paths.route_rows(split, tile.keys, tile.rows, row_masks_),
                  tile.paths.route_rows(split, background_, background_rows, background_masks_));
      for (const Index side : {0, 1}) add_terminal_values(tile, split, side);
      return true;
    };
    tile.paths.for_each_split(
        enter, [&](const PathSplit& split) WEALD_KERNEL { close_branches(tile, split); });
  }

  WEALD_INLINE void divide_sets(const PathSplit& split, const ChildMasks& rows,
                                const ChildMasks& background) {
    const Frame& own = frames_[split.depth];
    Frame& children = frames_[split.depth + 1];
    const std::span sets(own.sets[split.side].data(), own.counts[split.side]);
    // A set gives a child at most one set without a disagreement, and one with.
    PairSet* left = ensure_size(children.sets[0], 2 * std::ssize(sets));
    PairSet* right = ensure_size(children.sets[1], 2 * std::ssize(sets));
    PairSet* disputed = ensure_size(disputed_, std::ssize(sets));
    // For a query row that has lost the column, goes left or goes right: the background rows that
    // go left, go right or disagree.
    const RowMask outcomes[3][4]{{background[0], background[1], 0},
                                 {~background[1], 0, background[1]},
                                 {0, ~background[0], background[0]}};
    const auto [goes_left, goes_right] = rows;
    for (const PairSet set : sets) {
      const RowMask* outcome =
          outcomes[(goes_left >> set.row & 1) + 2 * (goes_right >> set.row & 1)];
      const auto append = [&](PairSet*& end, RowMask mask) WEALD_KERNEL {
        *end = {set.background_rows & mask, set.row, set.branch};
        end += static_cast<Index>((set.background_rows & mask) != 0);
      };
      append(left, outcome[0]);
      append(right, outcome[1]);
      append(disputed, outcome[2]);
    }
    const std::span disputes(disputed_.data(), disputed);
    auto index = static_cast<std::uint32_t>(children.first_branch = branch_count_);
    branch_count_ += 2 * std::ssize(disputes);
    Branch* branches = ensure_size(branches_, branch_count_);
    for (const PairSet set : disputes) {
      const std::uint32_t a = branches[set.branch].query_column_count;
      const std::uint32_t b = branches[set.branch].background_column_count;
      const double weight = branches[set.branch].weight * inverses_[a + b + 1];
      branches[index] = {weight * (a + 1), a + 1, b, set.branch, set.row};
      branches[index + 1] = {weight * (b + 1), a, b + 1, set.branch, set.row};
      const auto side = static_cast<std::uint32_t>(goes_right >> set.row & 1);
      *left++ = {set.background_rows, set.row, index + side};
      *right++ = {set.background_rows, set.row, index + 1 - side};
      index += 2;
    }
    children.counts = {left - children.sets[0].data(), right - children.sets[1].data()};
  }

  WEALD_INLINE void add_terminal_values(const ShapTile& tile, const PathSplit& split, Index side) {
    const Frame& children = frames_[split.depth + 1];
    if (children.counts[side] == 0 || !tile.values.is_terminal(split.get_child(side))) return;
    tile.values.fill(split.get_child(side), tile.rows, terminal_values_.data());
    Branch* branches = branches_.data();
    for (const PairSet set : std::span(children.sets[side].data(), children.counts[side])) {
      branches[set.branch].leaf_sum +=
          terminal_values_[set.row] * std::popcount(set.background_rows);
    }
  }

  /// Branches come in pairs: the column is from the query row, and then from the background.
  WEALD_INLINE void close_branches(const ShapTile& tile, const PathSplit& split) {
    double* sums = tile.get_sums(split.test.column());
    Branch* branches = branches_.data();
    const double* inverses = inverses_.data();
    const Index first = frames_[split.depth + 1].first_branch;
    for (Index i = first, end = std::exchange(branch_count_, first); i < end; i += 2) {
      std::array<double, 2> gains{};
      std::array<double, 2> losses{};
      for (const Index k : {0, 1}) {
        const Branch& branch = branches[i + k];
        const double value = branch.leaf_sum * branch.weight;
        gains[k] = branch.gain + value * inverses[branch.query_column_count];
        losses[k] = branch.loss + value * inverses[branch.background_column_count];
      }
      sums[branches[i].row] += gains[0] - losses[1];
      Branch& parent = branches[branches[i].parent];
      parent.gain += gains[0] + gains[1];
      parent.loss += losses[0] + losses[1];
    }
  }

  const RowKeys& background_;
  std::vector<ChildMasks> row_masks_;
  std::vector<ChildMasks> background_masks_;
  std::vector<Frame> frames_;
  std::vector<PairSet> disputed_;
  std::vector<Branch> branches_;
  Index branch_count_ = 0;
  /// 1 / i, and 0 for 0.
  std::vector<double> inverses_;
  std::array<double, kMaskSize> terminal_values_{};
};

}  // namespace weald::detail
