// Thresholds between the values of a column.
#pragma once

#include <algorithm>
#include <cmath>

#include "weald/data/table.hpp"

namespace weald::detail {

/// The midpoint, or the lower value where that is not finite or not below the upper one.
inline double compute_midpoint(double lower, double upper) {
  const double middle = lower / 2 + upper / 2;
  return middle < upper ? std::max(middle, lower) : lower;
}

/// A uniform threshold within the values at the ranks `low` to `high`, below the last of them.
inline double interpolate_threshold(const double* values, Index low, Index high, double uniform) {
  // Skip infinite ends, which would make the interpolation infinite.
  const double lower = values[std::isinf(values[low]) ? low + 1 : low];
  const double upper = values[std::isinf(values[high]) ? high - 1 : high];
  const double threshold = lower * (1 - uniform) + upper * uniform;
  return threshold >= values[low] && threshold < values[high] ? threshold : values[low];
}

}  // namespace weald::detail
