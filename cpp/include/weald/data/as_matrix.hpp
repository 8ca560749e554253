// Matrix views of contiguous arrays.
#pragma once

#include <span>

#include "weald/detail/checks.hpp"

namespace weald {

/// Borrows `values` as a row-major matrix.
inline MatrixView as_matrix(std::span<const double> values, Index column_count = 1) {
  detail::require(column_count > 0 && std::ssize(values) % column_count == 0,
                  "column_count must be a positive divisor of the number of values, ",
                  values.size(), ", got ", column_count);
  return {values.data(), std::ssize(values) / column_count, column_count};
}

}  // namespace weald
