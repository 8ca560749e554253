// Gives responses equal variances, so that their units do not weight them in a split.
#pragma once

#include <numeric>
#include <vector>

#include "weald/data/linear_column.hpp"

namespace weald::detail {

/// Centres column `k` and divides it by its standard deviation. A constant becomes 0.
inline void standardize_response(Matrix& y, Index k) {
  std::vector<std::uint32_t> rows(y.rows());
  std::iota(rows.begin(), rows.end(), 0U);
  const LinearColumn column(rows, [&](Index row) { return y(row, k); });
  for (const std::uint32_t row : rows) y(row, k) = column.standardize(y(row, k));
}

}  // namespace weald::detail
