// The standard library's logarithm and exponential round differently between platforms. These use
// only operations that IEEE 754 defines exactly.
#pragma once

#include <cmath>
#include <numbers>

namespace weald::detail {

/// Requires a finite `x` > 0.
inline double compute_log(double x) {
  int exponent = 0;
  std::frexp(x * std::numbers::sqrt2, &exponent);
  const double mantissa = std::ldexp(x, 1 - exponent);
  const double t = (mantissa - 1) / (mantissa + 1);
  double series = 0;
#pragma GCC unroll 10
  for (int k = 19; k > 0; k -= 2) series = series * (t * t) + 2.0 / k;
  return (exponent - 1) * std::numbers::ln2 + t * series;
}

/// Requires `x` < 700.
inline double compute_exp(double x) {
  if (x < -700) return 0;
  const double exponent = std::floor(x * std::numbers::log2e + 0.5);
  const double remainder = x - exponent * std::numbers::ln2;
  double series = 1;
#pragma GCC unroll 12
  for (int k = 12; k > 0; --k) series = 1 + series * (remainder * (1.0 / k));
  return std::ldexp(series, static_cast<int>(exponent));
}

}  // namespace weald::detail
