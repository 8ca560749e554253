// The tail of the beta distribution, with the same bits on every platform.
#pragma once

#include <cmath>
#include <numbers>

#include "weald/detail/portable_math.hpp"

namespace weald::detail {

/// log B(a, b), by Stirling's series at arguments that the recurrence has raised to at least 8.
inline double compute_log_beta(double a, double b) {
  const auto compute_term = [](double x, double& product) {
    while (x < 8) product *= x++;
    const double inverse = 1 / x;
    const double square = inverse * inverse;
    return (x - 0.5) * compute_log(x) - x +
           inverse * (1.0 / 12 - square * (1.0 / 360 - square * (1.0 / 1260 - square / 1680)));
  };
  double denominator = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  double numerator = 1;
  double sum = compute_term(a, denominator);
  sum += compute_term(b, denominator);
  sum -= compute_term(a + b, numerator);
  return sum + compute_log(numerator / denominator);
}

/// The CDF at `x` divided by x^a (1 - x)^b / B(a, b). The continued fraction converges quickly
/// for `x` < (a + 1) / (a + b + 2).
inline double evaluate_beta_fraction(double x, double a, double b) {
  constexpr int kMaxIterations = 10'000;
  // The last two convergents are `previous / previous_denominator` and `value / 1`.
  double value = 1 / (1 - (a + b) * x / (a + 1));
  double previous = value;
  double previous_denominator = value;
  for (int iteration = 1; iteration < kMaxIterations; ++iteration) {
    const double m = iteration;
    const double even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m));
    const double odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1));
    previous = value + even * previous;
    previous_denominator = 1 + even * previous_denominator;
    const double inverse = 1 / (previous_denominator + odd);
    const double next = (previous + odd * value) * inverse;
    if (std::abs(next - value) <= 1e-11 * next) return next / a;
    value = next;
    previous *= inverse;
    previous_denominator *= inverse;
  }
  return value / a;
}

/// log P(Beta(a, b) > x), for `x` < 1. It does not underflow.
inline double compute_log_beta_tail(double x, double a, double b) {
  if (x <= 0) return 0;
  const double log_factor = a * compute_log(x) + b * compute_log(1 - x) - compute_log_beta(a, b);
  if (x * (a + b + 2) > a + 1) return log_factor + compute_log(evaluate_beta_fraction(1 - x, b, a));
  return compute_log(1 - compute_exp(log_factor) * evaluate_beta_fraction(x, a, b));
}

}  // namespace weald::detail
