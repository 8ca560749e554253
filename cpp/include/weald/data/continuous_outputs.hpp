// Which outputs may be shifted by a location, and a scale on which to estimate it.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "weald/data/robust_scaling.hpp"

namespace weald::detail {

/// An output without point masses, which a shift would spread over other values.
struct ContinuousOutput {
  static ContinuousOutput from_column(const MatrixView& y, Index column) {
    const RobustScaling scaling(y, column);
    return {column, scaling.median(), scaling.scale()};
  }

  Index column;
  double median;
  double scale;

  /// The limit is far beyond `RobustScaling`'s, because a heavy tail often is signal.
  [[nodiscard]] double standardize(double value) const {
    constexpr double kLimit = 30;
    return std::clamp((value - median) / scale, -kLimit, kLimit);
  }
};

/// Whether ascending values are few, or have a frequent one or an excess of zeros.
inline bool has_point_masses(std::span<const double> sorted) {
  constexpr double kMaxTiedFraction = 0.1;
  constexpr double kMaxZeroFraction = 0.02;
  constexpr double kMinEffectiveValueCount = 30;
  double collision_probability = 0;
  for (auto begin = sorted.begin(), end = begin; begin != sorted.end(); begin = end) {
    while (end != sorted.end() && *end == *begin) ++end;
    const double fraction = static_cast<double>(end - begin) / static_cast<double>(sorted.size());
    const bool is_zero_at_end = *begin == 0 && (begin == sorted.begin() || end == sorted.end());
    if (end - begin > 1 && fraction > (is_zero_at_end ? kMaxZeroFraction : kMaxTiedFraction)) {
      return true;
    }
    collision_probability += fraction * fraction;
  }
  return collision_probability * kMinEffectiveValueCount > 1;
}

inline std::vector<ContinuousOutput> find_continuous_outputs(const MatrixView& y) {
  constexpr double kMaxMagnitude = 1e300;  // so that no shifted value overflows
  std::vector<ContinuousOutput> outputs;
  std::vector<double> sorted;
  for (Index k = 0; k < y.cols(); ++k) {
    sorted.assign(y.col(k).begin(), y.col(k).end());
    std::ranges::sort(sorted);
    if (has_point_masses(sorted) || std::max(-sorted[0], sorted.back()) > kMaxMagnitude) continue;
    const auto output = ContinuousOutput::from_column(y, k);
    if (output.scale > 1 / kMaxMagnitude) outputs.push_back(output);
  }
  return outputs;
}

}  // namespace weald::detail
