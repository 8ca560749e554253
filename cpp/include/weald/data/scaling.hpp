// Scales responses to a range where their sums neither overflow nor lose precision.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "weald/detail/checks.hpp"

namespace weald::detail {

/// The largest power of two <= `size`, clamped to a safe range. Division by it is exact.
inline double floor_power_of_two(double size) {
  return std::ldexp(1.0, std::ilogb(std::clamp(size, 0x1p-1000, 0x1p1000)));
}

/// `origin` is the point of a column's range that is nearest to zero. Subtracting it removes an
/// offset, maps a constant to exactly zero, and preserves the small values of a wide range.
struct Scaling {
  double origin = 0;
  double unit = 1;
  double inverse = 1;

  static Scaling from_column(const MatrixView& matrix, Index column) {
    const double min = matrix.col(column).minCoeff();
    const double max = matrix.col(column).maxCoeff();
    const double origin = std::clamp(0.0, min, max);
    const double unit = floor_power_of_two(std::max(max - origin, origin - min));
    return {origin, unit, 1 / unit};
  }

  [[nodiscard]] double apply(double value) const { return (value - origin) * inverse; }
  [[nodiscard]] double undo(double scaled) const { return origin + scaled * unit; }
};

inline std::vector<Scaling> compute_column_scalings(const MatrixView& matrix) {
  std::vector<Scaling> scalings(matrix.cols());
  for (Index k = 0; k < matrix.cols(); ++k) scalings[k] = Scaling::from_column(matrix, k);
  return scalings;
}

/// One unit for all columns, so that they keep their relative sizes.
inline std::vector<Scaling> compute_common_scalings(const MatrixView& matrix) {
  std::vector<Scaling> scalings = compute_column_scalings(matrix);
  const double unit = std::ranges::max(scalings, {}, &Scaling::unit).unit;
  for (Scaling& scaling : scalings) scaling = {scaling.origin, unit, 1 / unit};
  return scalings;
}

inline Matrix apply_scalings(const MatrixView& matrix, const std::vector<Scaling>& scalings) {
  Matrix result(matrix.rows(), matrix.cols());
  for (Index i = 0; i < matrix.rows(); ++i) {
    for (Index k = 0; k < matrix.cols(); ++k) result(i, k) = scalings[k].apply(matrix(i, k));
  }
  return result;
}

inline void require_finite(const MatrixView& matrix, const char* name) {
  for (Index i = 0; i < matrix.size(); ++i) {
    const double value = matrix.data()[i];
    require(std::isfinite(value), name, " must be finite, got ", value, " in row ",
            i / matrix.cols());
  }
}

}  // namespace weald::detail
