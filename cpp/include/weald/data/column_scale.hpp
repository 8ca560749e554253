// The standardization of a column before it enters a projection.
#pragma once

#include <algorithm>
#include <vector>

namespace weald {

struct ColumnScale {
  /// Standardized values are clipped to this, so that an outlier cannot dominate a direction or the
  /// range of a projection. Model files depend on it.
  static constexpr double kMaxMagnitude = 8;

  double center = 0;
  double factor = 1;

  bool operator==(const ColumnScale&) const = default;

  /// NaN stays NaN.
  [[nodiscard]] float standardize(double value) const {
    return static_cast<float>(std::clamp((value - center) * factor, -kMaxMagnitude, kMaxMagnitude));
  }
};

using ColumnScales = std::vector<ColumnScale>;

}  // namespace weald
