// Removes from out-of-bag residuals the covariance that only their Monte Carlo noise gives them.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "weald/detail/invert.hpp"

namespace weald::detail {

/// One output's residuals, and independent draws of the noise in them.
struct NoisyResiduals {
  std::vector<float> residuals;
  std::vector<float> noise;
};

/// Replaces the residuals by the amounts to subtract from them, so that their covariance loses that
/// of the noise. Outputs share trees, so their noise would otherwise look like dependence.
inline void compute_shrinkage(std::span<NoisyResiduals* const> outputs,
                              std::span<const float> weights) {
  constexpr double kRidge = 1.0001;  // for collinear outputs
  const Index size = std::ssize(outputs);
  const auto sum_products = [&](const std::vector<float>& a, const std::vector<float>& b) {
    double sum = 0;
    for (std::size_t i = 0; i < weights.size(); ++i) sum += double{weights[i]} * a[i] * b[i];
    return sum;
  };
  const auto multiply = [size](const Matrix& a, const Matrix& b) {
    Matrix product = Matrix::Zero(size, size);
    for (Index i = 0; i < size; ++i) {
      for (Index k = 0; k < size; ++k) product.row(i) += a(i, k) * b.row(k);
    }
    return product;
  };
  Matrix noise(size, size);
  Matrix total(size, size);
  for (Index a = 0; a < size; ++a) {
    for (Index b = 0; b < size; ++b) {
      noise(a, b) = sum_products(outputs[a]->noise, outputs[b]->noise);
      total(a, b) = noise(a, b) + sum_products(outputs[a]->residuals, outputs[b]->residuals);
    }
    total(a, a) *= kRidge;
  }
  if (!invert_matrix(total.data(), size, 0)) total.setZero();
  // For a noise fraction m and u = m / (1 + m), u / 2 + u² is about 1 - sqrt(1 - m). Unlike m,
  // whose estimate may exceed 1, u is bounded.
  const Matrix bounded = multiply(noise, total);
  const Matrix factors = bounded / 2 + multiply(bounded, bounded);
  std::vector<float> row(size);
  for (std::size_t i = 0; i < weights.size(); ++i) {
    for (Index a = 0; a < size; ++a) row[a] = outputs[a]->residuals[i];
    for (Index a = 0; a < size; ++a) {
      double amount = 0;
      for (Index b = 0; b < size; ++b) amount += factors(a, b) * row[b];
      outputs[a]->residuals[i] = static_cast<float>(amount);
    }
  }
}

}  // namespace weald::detail
