// The columns on which conditional permutation importance conditions each column.
#pragma once

#include <algorithm>
#include <vector>

#include "weald/splitting/association_test.hpp"
#include "weald/tree/summaries.hpp"

namespace weald::detail {

struct AssociatedColumn {
  std::uint32_t column;
  /// The squared correlation, or its equivalent for levels, beyond what chance explains.
  double strength;
};

/// For each column, the others that are associated with it, by descending strength.
using ConditioningSets = std::vector<std::vector<AssociatedColumn>>;

/// Tests all pairs of the columns that a forest splits on, in a sample of its training rows.
class ConditioningSearch {
 public:
  ConditioningSearch(const Forest& forest, const Table& x, const Schema& schema)
      : forest_(forest), x_(x), schema_(schema), columns_(list_split_columns(forest)) {
    require(x.rows() == forest.row_count && x.columns() == forest.column_count, "x must have the ",
            forest.row_count, " training rows and ", forest.column_count, " columns, got ",
            x.rows(), " and ", x.columns());
  }

  [[nodiscard]] ConditioningSets find_sets(const Context& context) {
    draw_rows();
    const Index count = std::ssize(columns_);
    const auto cell_count = static_cast<double>(count * std::ssize(rows_));
    ranks_.resize(count);
    parallel_for(context, {"reading", count, 100 * cell_count},
                 [&](Index i) { ranks_[i] = rank_column(columns_[i]); });
    ConditioningSets sets(forest_.column_count);
    const ParallelJob job{"testing", count, 3 * cell_count * static_cast<double>(count)};
    run_workers(context, job, [&](const StopFlag& stop) {
      return [&, labels = Labels(), test = AssociationTest()](Index i) mutable {
        if (!assign_labels(i, labels)) return;
        test.start_node(labels, 0);
        sets[columns_[i]] = find_set(i, test, stop);
      };
    });
    return sets;
  }

 private:
  static constexpr Index kMaxRowCount = 2000;
  static constexpr Index kMaxSetSize = 8;
  // A false inclusion costs time but adds no bias, so these are lenient.
  static constexpr double kMinStrength = 0.01;
  static constexpr double kMaxLogPValue = -4.6;

  struct RankedSample {
    std::vector<std::uint32_t> ranks;
    Index max_rank = 0;
    bool is_categorical = false;
  };

  void draw_rows() {
    rows_.clear();
    for (std::uint32_t row = 0; row < forest_.row_count; ++row) {
      if (forest_.is_kept(row)) rows_.push_back({row, 1});
    }
    if (std::ssize(rows_) <= kMaxRowCount) return;
    Random(0).shuffle_front(std::span(rows_), kMaxRowCount);
    rows_.resize(kMaxRowCount);
  }

  [[nodiscard]] RankedSample rank_column(Index column) const {
    std::vector<std::pair<Key, Index>> cells;
    cells.reserve(rows_.size());
    for (const Sample& sample : rows_) cells.emplace_back(x_.key(sample.row, column), cells.size());
    std::ranges::sort(cells);
    RankedSample result{std::vector<std::uint32_t>(cells.size()), 0,
                        schema_.levels.contains(column)};
    for (Key previous = kMissingKey; const auto& [key, i] : cells) {
      result.max_rank += std::exchange(previous, key) != key ? 1 : 0;
      result.ranks[i] = static_cast<std::uint32_t>(result.max_rank);
    }
    return result;
  }

  /// Returns false if the column has no observed value.
  bool assign_labels(Index index, Labels& labels) const {
    const std::vector<std::uint32_t>& ranks = ranks_[index].ranks;
    if (ranks_[index].is_categorical) {
      labels.reset_one_hot(std::ssize(ranks), ranks_[index].max_rank + 1);
      for (Index i = 0; i < std::ssize(ranks); ++i) labels.set_class(i, 1, ranks[i]);
    } else {
      labels.assign(rows_, 2, [&](Index i, Index k) {
        return k == 0 ? ranks[i] : ranks[i] == 0 ? 1.0 : 0.0;
      });
    }
    return ranks_[index].max_rank > 0;
  }

  std::vector<AssociatedColumn> find_set(Index index, AssociationTest& test,
                                         const StopFlag& stop) const {
    std::vector<AssociatedColumn> set;
    for_each_index(std::ssize(columns_), std::ssize(rows_), stop, [&](Index other) {
      if (other == index) return;
      const auto& [ranks, max_rank, is_categorical] = ranks_[other];
      const Association association =
          is_categorical ? test.test_levels(ranks, max_rank) : test.test_numbers(ranks);
      const double strength = association.trace - test.compute_expected_trace(association);
      if (strength >= kMinStrength && test.compute_log_p_value(association) <= kMaxLogPValue) {
        set.push_back({static_cast<std::uint32_t>(columns_[other]), std::min(strength, 1.0)});
      }
    });
    std::ranges::sort(set, {}, [](auto other) { return std::pair(-other.strength, other.column); });
    return {set.begin(), set.begin() + std::min(std::ssize(set), kMaxSetSize)};
  }

  const Forest& forest_;
  const Table& x_;
  const Schema& schema_;
  std::vector<Index> columns_;
  std::vector<Sample> rows_;
  std::vector<RankedSample> ranks_;
};

}  // namespace weald::detail
