// Maps a value to a narrow range of ranks. A binary search of a long column would miss the cache at
// nearly every step.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "weald/data/ranked_column.hpp"
#include "weald/detail/parallel.hpp"

namespace weald::detail {

/// Divides a column's range into equal cells, and stores the number of ranks below each.
class RankLookupTable {
 public:
  RankLookupTable() = default;

  /// `values` has NaN and then the ascending values.
  explicit RankLookupTable(std::span<const double> values) {
    constexpr Index kRanksPerCell = 6;
    const Index max_rank = std::ssize(values) - 1;
    const Index cell_count = max_rank / kRanksPerCell + 1;
    last_cell_ = static_cast<double>(cell_count - 1);
    if (cell_count > 1) {
      // The outermost values may be infinite, or far from the rest.
      const Index margin = 1 + max_rank / 1024;
      half_origin_ = values[1 + margin] / 2;
      scale_ = std::min(last_cell_ / (values[max_rank - margin] / 2 - half_origin_), 1e300);
    }
    cumulative_counts_.assign(cell_count + 1, 0);
    for (const double value : values.subspan(1)) ++cumulative_counts_[find_cell(value) + 1];
    for (Index c = 0; c < cell_count; ++c) cumulative_counts_[c + 1] += cumulative_counts_[c];
  }

  /// Points to a lower and an upper bound on the last rank whose value is <= `value`.
  [[nodiscard]] const std::int32_t* find_bounds(double value) const {
    return &cumulative_counts_[find_cell(value)];
  }

 private:
  [[nodiscard]] Index find_cell(double value) const {
    return static_cast<Index>(std::clamp((value / 2 - half_origin_) * scale_, 0.0, last_cell_));
  }

  double half_origin_ = 0;
  double scale_ = 1;
  double last_cell_ = 0;
  std::vector<std::int32_t> cumulative_counts_;
};

inline std::vector<RankLookupTable> build_lookup_tables(std::span<const RankedColumn> columns,
                                                        const Context& context) {
  std::vector<RankLookupTable> tables(columns.size());
  double rank_count = 0;
  for (const RankedColumn& column : columns) rank_count += column.max_rank;
  parallel_for(context, {"reading", std::ssize(columns), 3 * rank_count}, [&](Index j) {
    tables[j] = RankLookupTable({columns[j].values, std::size_t{columns[j].max_rank} + 1});
  });
  return tables;
}

}  // namespace weald::detail
