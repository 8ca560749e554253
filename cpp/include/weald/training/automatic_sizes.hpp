// The number of trees, the sample and the node size that suit a table of a given size.
#pragma once

#include <algorithm>
#include <cmath>

#include "weald/options.hpp"

namespace weald::detail {

/// Standard errors need about this many half-sample groups.
inline constexpr Index kMinGroupCount = 50;
/// Up to this many rows, the sizes are constant.
inline constexpr double kSmallRowCount = 25'000;

/// Falls so that the forest's size stays constant, down to what standard errors need.
inline Index choose_tree_count(Index row_count) {
  const double group_size = 40 * kSmallRowCount / static_cast<double>(row_count);
  return kMinGroupCount * std::llround(std::clamp(group_size, 5.0, 40.0));
}

/// A tree still draws more rows from a larger table, and at least half or 1,000 of its clusters.
inline double choose_fraction(Index row_count, Index unit_count) {
  constexpr Index kHalfSampleRows = 125'000;
  constexpr Index kDenominator = 1024;
  // The cube root, in integers: `std::cbrt` rounds differently between platforms.
  Index numerator = kDenominator / 2;
  const auto cube = [](Index value) { return value * value * value; };
  while (cube(numerator) * row_count > cube(kDenominator / 2) * kHalfSampleRows) --numerator;
  const double fraction = static_cast<double>(numerator) / kDenominator;
  return std::clamp(1000 / static_cast<double>(unit_count), fraction, 0.5);
}

/// Larger leaves offset the noise of fewer trees.
inline Index choose_min_samples_split(Index row_count) {
  const double ratio = std::max(1.0, static_cast<double>(row_count) / kSmallRowCount);
  return std::llround(6 * std::sqrt(std::sqrt(ratio)));
}

/// Replaces each `kAutomatic`. The counts are those of the rows and clusters of positive weight.
inline Options resolve_sizes(Options options, Index row_count, Index unit_count) {
  RowSampling& rows = options.rows;
  if (rows.fraction == kAutomatic) rows.fraction = choose_fraction(row_count, unit_count);
  if (options.tree.min_samples_split == kAutomatic) {
    options.tree.min_samples_split = choose_min_samples_split(row_count);
  }
  if (options.trees != kAutomatic) return options;
  options.trees = choose_tree_count(row_count);
  // With few trees, few large groups leave less noise in the standard errors than many small ones.
  if (rows.group_size == 0 && resolve_group_size(options) > 1) {
    rows.group_size = std::min(options.trees / kMinGroupCount, kMaxAutomaticGroupSize);
  }
  return options;
}

}  // namespace weald::detail
