// A branch-free sorting network for the rows of a small batch, over all lanes at once.
#pragma once

#include <array>

#include "weald/splitting/feature_batch.hpp"

namespace weald::detail {

class SortedKeys {
 public:
  static constexpr Index kMaxRowCount = 64;
  static constexpr int kRowBits = 6;
  /// Keys must stay below this, since each shares an integer with its row.
  static constexpr std::uint32_t kSentinelKey = (1U << (31 - kRowBits)) - 1;

  /// Sorts blocks of four rows, and merges each through those before it. Also sets the batch's
  /// minimum and maximum keys.
  template <int kLanes>
  WEALD_INLINE void sort(FeatureBatch& batch, Index row_count, Index record_floats) {
    using I = simd::Ints<kLanes>;
    using U = simd::Vector<std::uint32_t, kLanes>;
    for (Index lane = 0; lane < batch.lane_count(); lane += kLanes) {
      std::uint32_t* keys = &batch.key(0, lane);
      std::int32_t* const entries = &entries_[lane];
      std::int32_t* const end = entries + row_count * kBatchLanes;
      const U sentinel = U{} + kSentinelKey;
      for (int k = 0; k < 3; ++k) simd::store(keys + (row_count + k) * kBatchLanes, sentinel);
      U row{};
      for (std::int32_t* next = entries; next < end; next += kBlock, keys += kBlock) {
        I block[4];
#pragma GCC unroll 4
        for (int k = 0; k < 4; ++k, row += 1) {
          block[k] =
              __builtin_convertvector(simd::load<U>(keys + k * kBatchLanes) << kRowBits | row, I);
        }
        sort_four(block);
        for (std::int32_t* other = entries; other < next; other += kBlock) merge(other, block);
        store_block(next, block);
      }
      simd::store(end, I{} + std::int32_t{kSentinelKey << kRowBits});
      simd::store(batch.min_keys() + lane, load_keys<kLanes>(0, lane));
      simd::store(batch.max_keys() + lane, load_keys<kLanes>(row_count - 1, lane));
      const auto record_stride = static_cast<std::int32_t>(record_floats);
      std::int32_t* offsets = &offsets_[lane];
      for (const std::int32_t* next = entries; next < end;
           next += kBatchLanes, offsets += kBatchLanes) {
        simd::store(offsets, (simd::load<I>(next) & (kMaxRowCount - 1)) * record_stride);
      }
    }
  }

  /// The key at `position`, from 0. After the last row comes `kSentinelKey`.
  [[nodiscard]] std::uint32_t key(Index position, Index lane) const {
    return entries_[position * kBatchLanes + lane] >> kRowBits;
  }

  template <int kLanes>
  [[nodiscard]] WEALD_INLINE simd::Ints<kLanes> load_keys(Index position, Index lane) const {
    return simd::load<simd::Ints<kLanes>>(&entries_[position * kBatchLanes + lane]) >> kRowBits;
  }

  /// For each position and lane, the offset of its row's record.
  [[nodiscard]] const std::int32_t* offsets() const { return offsets_.data(); }

 private:
  static constexpr Index kBlock = 4 * Index{kBatchLanes};

  template <class I>
  static WEALD_INLINE void compare_exchange(I& low, I& high) {
    const I min = simd::min(low, high);
    high = simd::max(low, high);
    low = min;
  }

  template <class I>
  static WEALD_INLINE void sort_four(I* block) {
    compare_exchange(block[0], block[1]);
    compare_exchange(block[2], block[3]);
    compare_exchange(block[0], block[2]);
    compare_exchange(block[1], block[3]);
    compare_exchange(block[1], block[2]);
  }

  /// Batcher's odd-even merge: leaves the lower four at `stored`, and the upper in `high`.
  template <class I>
  static WEALD_INLINE void merge(std::int32_t* stored, I* high) {
    I low[4];
#pragma GCC unroll 4
    for (int k = 0; k < 4; ++k) {
      low[k] = simd::load<I>(stored + k * kBatchLanes);
      compare_exchange(low[k], high[k]);
    }
    compare_exchange(low[2], high[0]);
    compare_exchange(low[3], high[1]);
    compare_exchange(low[1], low[2]);
    compare_exchange(low[3], high[0]);
    compare_exchange(high[1], high[2]);
    store_block(stored, low);
  }

  template <class I>
  static WEALD_INLINE void store_block(std::int32_t* next, const I* block) {
#pragma GCC unroll 4
    for (int k = 0; k < 4; ++k) simd::store(next + k * kBatchLanes, block[k]);
  }

  alignas(64) std::array<std::int32_t, (kMaxRowCount + 1) * kBatchLanes> entries_{};
  alignas(64) std::array<std::int32_t, kMaxRowCount * kBatchLanes> offsets_{};
};

}  // namespace weald::detail
