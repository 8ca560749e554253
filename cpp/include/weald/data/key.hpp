// An order-preserving encoding of values as unsigned integers, for sorting and traversal.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#if __FINITE_MATH_ONLY__
#error "weald marks missing values with NaN: compile it without -ffast-math or -Ofast"
#endif

#include "weald/types.hpp"

namespace weald::detail {

using Key = std::uint64_t;

inline constexpr Key kMissingKey = 0;
inline constexpr Key kSignBit = Key{1} << 63;
inline constexpr Key kZeroKey = kSignBit;

inline Key to_key(double value) {
  const auto bits = std::bit_cast<std::int64_t>(value + 0.0);  // adding zero merges -0 with +0
  const Key key = static_cast<Key>(bits) ^ (static_cast<Key>(bits >> 63) | kSignBit);
  return std::isnan(value) ? kMissingKey : key;
}

/// Decodes `kMissingKey` as NaN.
inline double to_value(Key key) {
  return std::bit_cast<double>((key & kSignBit) != 0 ? key ^ kSignBit : ~key);
}

}  // namespace weald::detail
