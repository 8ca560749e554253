// Random streams that are the same on every platform, unlike the standard distributions.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <utility>

#include "weald/detail/hash.hpp"
#include "weald/types.hpp"

namespace weald {
namespace detail {

/// The purpose of a stream. Hashing it with the seed decorrelates consecutive seeds.
enum class Stream : std::uint8_t { tree, half_sample, kernel, permutation, location };

inline std::uint64_t derive_seed(std::uint64_t seed, Stream stream, Index index = 0) {
  return mix_bits(mix_bits(seed, static_cast<std::uint64_t>(stream)),
                  static_cast<std::uint64_t>(index));
}

}  // namespace detail

/// SplitMix64.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t bits() { return detail::mix_bits(state_ += detail::kGoldenRatio); }

  /// Uniform on 0, ..., bound - 1.
  Index below(Index bound) { return scale_to_range(bits(), bound); }

  static Index scale_to_range(std::uint64_t bits, Index bound) {
    return static_cast<Index>(__uint128_t{bits} * static_cast<std::uint64_t>(bound) >> 64);
  }

  /// Uniform on [0, 1).
  double uniform() {
    return static_cast<double>(static_cast<std::int64_t>(bits() >> 11)) * 0x1p-53;
  }

  /// Marsaglia's polar method.
  double normal() {
    while (true) {
      const double u = 2 * uniform() - 1;
      const double v = 2 * uniform() - 1;
      const double radius = u * u + v * v;
      if (radius > 0 && radius < 1) return u * std::sqrt(-2 * std::log(radius) / radius);
    }
  }

  /// Moves a uniform sample of `count` items, in random order, to the front.
  template <class T>
  void shuffle_front(std::span<T> items, Index count) {
    for (Index i = 0; i < count; ++i) std::swap(items[i], items[i + below(std::ssize(items) - i)]);
  }

 private:
  std::uint64_t state_;
};

}  // namespace weald
