// What the ranks of a column stand for: 0 is missing, and 1, 2, ... are its distinct values.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "weald/detail/buffer.hpp"

namespace weald::detail {

struct RankedColumn {
  /// The value of each rank, starting with NaN for rank 0. Null if the values are not stored.
  double* values = nullptr;
  std::uint32_t max_rank = 0;
  /// The number of rows that have the most frequent observed value.
  std::uint32_t max_tie_count = 0;
};

/// Summarizes a column whose rows arrive by ascending key.
struct RankCounter {
  RankedColumn column;
  std::uint32_t tie_count = 0;

  /// Returns the row's rank. `is_new` is false for a missing value or a tie with the previous row.
  std::uint32_t add_row(bool is_new) {
    column.max_rank += is_new ? 1 : 0;
    tie_count = is_new || column.max_rank == 0 ? 1 : tie_count + 1;
    column.max_tie_count = std::max(column.max_tie_count, tie_count);
    return column.max_rank;
  }
};

struct RankedColumns {
  std::vector<RankedColumn> columns;
  /// Owns the `values` of the columns.
  std::vector<Buffer<double>> storage{};
};

}  // namespace weald::detail
