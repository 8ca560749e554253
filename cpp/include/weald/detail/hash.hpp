// Integer mixing for seeds, fingerprints and checksums.
#pragma once

#include <cstdint>

namespace weald::detail {

inline constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

/// SplitMix64's finalizer (Steele, Lea and Flood 2014): a bijection with full avalanche.
constexpr std::uint64_t mix_bits(std::uint64_t value) {
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

constexpr std::uint64_t mix_bits(std::uint64_t state, std::uint64_t value) {
  return mix_bits(mix_bits(state + kGoldenRatio) ^ value);
}

}  // namespace weald::detail
