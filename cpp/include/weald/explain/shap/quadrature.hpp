// Gauss-Legendre rules on [0, 1], for the integral that gives a Shapley value.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include "weald/types.hpp"

namespace weald::detail {

/// The points for a product of `factor_count` linear factors with values in [0, 1]. m points are
/// exact for 2m factors, and their error for d factors is about exp(-2m² / d).
inline Index count_quadrature_points(Index factor_count) {
  const double sufficient_count = std::ceil(4 * std::sqrt(static_cast<double>(factor_count)));
  return std::min(ceil_div(factor_count, 2), static_cast<Index>(sufficient_count));
}

struct QuadratureRule {
  std::vector<double> points;
  std::vector<double> weights;

  explicit QuadratureRule(Index size) {
    constexpr int kNewtonSteps = 6;
    const auto degree = static_cast<double>(size);
    for (Index i = 0; i < size; ++i) {
      const double angle = std::numbers::pi * (static_cast<double>(i) + 0.75) / (degree + 0.5);
      // Rounding removes the differences between math libraries.
      double root = std::round(std::cos(angle) * 0x1p40) * 0x1p-40;
      double slope = 0;
      for (int step = 0; step < kNewtonSteps; ++step) {
        double previous = 1;
        double value = root;
        for (Index k = 2; k <= size; ++k) {
          const auto order = static_cast<double>(k);
          const double next = ((2 * order - 1) * root * value - (order - 1) * previous) / order;
          previous = std::exchange(value, next);
        }
        slope = degree * (previous - root * value) / (1 - root * root);
        root -= value / slope;
      }
      points.push_back((1 - root) / 2);
      weights.push_back(1 / ((1 - root * root) * slope * slope));
    }
  }
};

}  // namespace weald::detail
