// Elementary functions of float vectors, accurate enough to rank splits.
#pragma once

#include <numbers>

#include "weald/detail/simd.hpp"

namespace weald::detail::simd {

/// Rounds to the nearest integer; valid below 2^22 in magnitude.
template <class V>
WEALD_INLINE V round(const V& x) {
  constexpr float kNoFractionBits = 12582912.0F;
  return (x + kNoFractionBits) - kNoFractionBits;
}

/// The natural logarithm of positive, normal floats.
template <class V>
WEALD_INLINE V log(const V& x) {
  using I = decltype(x < V{});
  constexpr std::int32_t kSqrtHalfBits = 0x3f3504f3;
  const I bits = load<I>(&x);
  const I exponent = (bits - kSqrtHalfBits) >> 23;
  const I mantissa_bits = bits - exponent * (1 << 23);
  const V mantissa = load<V>(&mantissa_bits);
  const V t = (mantissa - 1.0F) / (mantissa + 1.0F);
  const V t2 = t * t;
  return __builtin_convertvector(exponent, V) * std::numbers::ln2_v<float> +
         t * (2.0F + t2 * (2.0F / 3 + t2 * (2.0F / 5 + t2 * (2.0F / 7))));
}

template <class V>
WEALD_INLINE V exp(const V& argument) {
  using I = decltype(argument < V{});
  const V x = min(max(argument, splat<V>(-60.0F)), splat<V>(60.0F));
  const V exponent = round(x * std::numbers::log2e_v<float>);
  const V r = x - exponent * std::numbers::ln2_v<float>;
  const I power_bits = (__builtin_convertvector(exponent, I) + 127) << 23;
  const V tail = 1.0F / 6 + r * (1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720)));
  return load<V>(&power_bits) * (1.0F + r * (1.0F + r * (0.5F + r * tail)));
}

/// Reduces an angle in turns to [-0.5, 0.5]. An angle without fractional bits gives 0.
template <class V>
WEALD_INLINE V reduce_angle(const V& turns) {
  const V fraction = turns - round(turns);
  return fraction * fraction <= 0.25F ? fraction : V{};
}

/// (sin + cos - 1) / 2 of an angle in [-0.5, 0.5] turns. It keeps its relative precision near zero,
/// where the cosine would round to one.
template <class V>
WEALD_INLINE V compute_half_cas(const V& turns) {
  const V square = turns * turns;
  const V sine = turns * (std::numbers::pi_v<float> + square * (-5.14859F + square * 2.32881F));
  const V cosine = 1.0F + square * (-4.90223F + square * 3.60901F);
  return sine * (cosine - sine);
}

}  // namespace weald::detail::simd
