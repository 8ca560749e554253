// The inverse of the small matrix of an estimating equation.
#pragma once

#include <Eigen/LU>

#include <cmath>

#include "weald/limits.hpp"

namespace weald::detail {

/// A determinant or pivot below this fraction of its scale counts as rounding error.
inline constexpr double kSingularTolerance = 1e-10;

[[gnu::noinline]] inline bool invert_by_lu(double* matrix, Index size) {
  // Bounded sizes keep Eigen off the heap.
  using Square = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::ColMajor,
                               kMaxTreatments, kMaxTreatments>;
  using Vector = Eigen::Matrix<double, Eigen::Dynamic, 1, Eigen::ColMajor, kMaxTreatments, 1>;
  Eigen::Map<Matrix> result(matrix, size, size);
  Eigen::FullPivLU<Square> lu(result);
  if (!lu.setThreshold(kSingularTolerance).isInvertible()) return false;
  for (Index k = 0; k < size; ++k) {
    const Vector basis_vector = Vector::Unit(size, k);
    const Vector column = lu.solve(basis_vector);
    result.col(k) = column;
  }
  return true;
}

/// Inverts a row-major matrix in place. Returns false if it is singular, or negligible relative to
/// `scale`, the magnitude of the terms that it was computed from.
inline bool invert_matrix(double* matrix, Index size, double scale) {
  double max_entry = 0;
  for (Index i = 0; i < size * size; ++i) max_entry = std::max(max_entry, std::abs(matrix[i]));
  if (max_entry <= kSingularTolerance * scale) return false;
  if (size > 1) return invert_by_lu(matrix, size);
  matrix[0] = 1 / matrix[0];
  return true;
}

}  // namespace weald::detail
