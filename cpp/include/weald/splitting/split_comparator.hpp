// Orders splits by gain, and then at random, so that the feature order causes no bias.
#pragma once

#include <algorithm>
#include <cstdint>

#include "weald/splitting/feature_batch.hpp"

namespace weald::detail {

/// From the high bits down: the gain, a hash of the feature, and its lane.
using Priority = std::int64_t;

inline constexpr Priority kNoPriority = -1;

struct SplitComparator {
  const float* gains;
  /// The multiplier of each lane's gain.
  const float* factors;
  const std::uint32_t* features;
  /// A bit for each lane to compare. Their gains must be >= 0.
  unsigned lanes;
  /// Constant within a node.
  std::uint32_t salt;
  /// Treats nearly equal gains as tied. Random thresholds often give the same partition, and
  /// rounding error must not choose among those.
  bool rounds_gains;

  /// Returns the maximum priority if it exceeds `current_best`, and otherwise at most that.
  [[nodiscard]] Priority find_max_priority(Priority current_best) const {
    Priority best = kNoPriority;
    simd::dispatch([&]<int kLanes>() WEALD_KERNEL {
      using V = simd::Floats<kLanes>;
      using I = simd::Ints<kLanes>;
      using U = simd::Vector<std::uint32_t, kLanes>;
      const std::int32_t rounded_bits = rounds_gains ? 4095 : 0;
      for (int first = 0; first < kBatchLanes; first += kLanes) {
        const auto indices = simd::load<I>(&kLaneIndices[first]);
        const V gain = simd::load<V>(gains + first) * simd::load<V>(factors + first);
        const I is_active = (static_cast<std::int32_t>(lanes) >> indices & 1) != 0;
        const I gain_bits =
            (((simd::load<I>(&gain) & is_active) + rounded_bits / 2) & ~rounded_bits) | ~is_active;
        const std::int32_t max_gain_bits = simd::reduce_max(gain_bits);
        if (max_gain_bits < current_best >> 32) continue;
        U hashes = (simd::load<U>(features + first) ^ salt >> 8) * (salt | 1);
        hashes = (hashes ^ hashes >> 15) * 0x2c1b3c6dU;
        hashes = (hashes & ~(kBatchLanes - 1U)) | simd::load<U>(&indices);
        best = std::max(best, Priority{max_gain_bits} << 32 |
                                  simd::reduce_max(gain_bits == max_gain_bits ? hashes : U{}));
      }
    });
    return best;
  }
};

}  // namespace weald::detail
