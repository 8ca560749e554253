// The keys of up to eight candidate features, interleaved by row, and the range of each.
#pragma once

#include <algorithm>
#include <array>
#include <limits>

#include "weald/data/rank_grid.hpp"
#include "weald/detail/simd.hpp"
#include "weald/sampling/sample.hpp"

namespace weald::detail {

/// Each lane holds one candidate feature.
inline constexpr int kBatchLanes = 8;
inline constexpr Index kMaxKey = std::numeric_limits<std::int32_t>::max();

template <class T>
using PerLane = std::array<T, kBatchLanes>;

inline constexpr PerLane<std::int32_t> kLaneIndices{0, 1, 2, 3, 4, 5, 6, 7};

/// Calls `function.operator()<lane_count>()`, so that loops over the lanes unroll.
template <int kMin = 1, int kMax = kBatchLanes, class Function>
WEALD_INLINE void dispatch_lane_count(Index lane_count, const Function& function) {
  if constexpr (kMin == kMax) {
    function.template operator()<kMin>();
  } else if (constexpr int kMiddle = (kMin + kMax) / 2; lane_count <= kMiddle) {
    dispatch_lane_count<kMin, kMiddle>(lane_count, function);
  } else {
    dispatch_lane_count<kMiddle + 1, kMax>(lane_count, function);
  }
}

/// A key is a rank, or the position of a level in its order. 0 is missing.
class FeatureBatch {
 public:
  /// Holds `capacity` rows at a time.
  explicit FeatureBatch(Index capacity) : capacity_(capacity), keys_((capacity + 4) * kBatchLanes) {
    std::fill_n(keys_.data(), keys_.capacity(), 0);
  }

  void reset(Index lane_count) { lane_count_ = lane_count; }

  /// Loads every `step`-th sample, `row_count` in all.
  [[gnu::noinline]] void gather(const RankGrid& grid, const std::uint32_t* columns,
                                const Sample* samples, Index row_count, Index step) {
    grid.visit([&, stride = grid.row_stride()](const auto* ranks) WEALD_KERNEL {
      dispatch_lane_count(lane_count_, [&]<int kLanes>() WEALD_KERNEL {
        std::array<Index, kLanes> offsets{};
        for (int lane = 0; lane < kLanes; ++lane) {
          offsets[lane] = columns[lane] * grid.column_stride();
        }
        const std::uint32_t* const end = &key(row_count, 0);
        for (std::uint32_t* keys = keys_.data(); keys < end; keys += kBatchLanes, samples += step) {
          const auto* row = ranks + samples->row * stride;
#pragma GCC unroll 8
          for (int lane = 0; lane < kLanes; ++lane) keys[lane] = row[offsets[lane]];
        }
      });
    });
  }

  /// The same for consecutive columns of a row-major grid.
  void gather_adjacent(const RankGrid& grid, Index first_column, const Sample* samples,
                       Index row_count, Index step) {
    simd::dispatch([=, &grid, this]<int>() WEALD_KERNEL {
      grid.visit([&, stride = grid.row_stride()]<class Rank>(const Rank* ranks) WEALD_KERNEL {
        ranks += first_column;
        const std::uint32_t* const end = &key(row_count, 0);
        const Sample* sample = samples;
        const Index sample_step = step;
        for (std::uint32_t* keys = keys_.data(); keys < end;
             keys += kBatchLanes, sample += sample_step) {
          const auto row =
              simd::load<simd::Vector<Rank, kBatchLanes>>(ranks + sample->row * stride);
          simd::store(keys, simd::Vector<std::uint32_t, kBatchLanes>{
                                row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7]});
        }
      });
    });
  }

  std::uint32_t& key(Index row, Index lane) { return keys_[row * kBatchLanes + lane]; }
  [[nodiscard]] const std::uint32_t* keys() const { return keys_.data(); }
  [[nodiscard]] Index capacity() const { return capacity_; }
  [[nodiscard]] Index lane_count() const { return lane_count_; }

  /// Finds each lane's range in the loaded rows, and in those measured before if `is_continuation`.
  void measure_ranges(Index row_count, bool is_continuation) {
    simd::dispatch([=, this]<int kLanes>() WEALD_KERNEL {
      using U = simd::Vector<std::uint32_t, kLanes>;
      for (Index lane = 0; lane < lane_count_; lane += kLanes) {
        U min_key = is_continuation ? simd::load<U>(&min_keys_[lane]) : ~U{};
        U min_observed = is_continuation ? simd::load<U>(&min_observed_keys_[lane]) : ~U{};
        U max_key = is_continuation ? simd::load<U>(&max_keys_[lane]) : U{};
        const std::uint32_t* const end = &key(row_count, 0);
        for (const std::uint32_t* cursor = &key(0, lane); cursor < end; cursor += kBatchLanes) {
          const auto keys = simd::load<U>(cursor);
          min_key = simd::min(min_key, keys);
          min_observed = simd::min(min_observed, keys - 1);  // missing wraps to the maximum
          max_key = simd::max(max_key, keys);
        }
        simd::store(&min_keys_[lane], min_key);
        simd::store(&min_observed_keys_[lane], min_observed);
        simd::store(&max_keys_[lane], max_key);
      }
    });
  }

  /// Replaces `measure_ranges` for a lane whose observed keys are known to span `low` to `high`.
  void set_range(Index lane, std::uint32_t low, std::uint32_t high, bool has_missing) {
    min_keys_[lane] = has_missing ? 0 : low;
    min_observed_keys_[lane] = low - 1;
    max_keys_[lane] = high;
  }

  /// Writable, for the kernels that compute these as a by-product.
  [[nodiscard]] std::uint32_t* min_keys() { return min_keys_.data(); }
  [[nodiscard]] std::uint32_t* max_keys() { return max_keys_.data(); }

  /// The range of observed keys; 0 to 0 if there are none.
  [[nodiscard]] Index low(Index lane) const { return min_observed_keys_[lane] + 1U; }
  [[nodiscard]] Index high(Index lane) const { return max_keys_[lane]; }

  /// A bit for each lane in use. `test(lane)` compares four lanes from there on.
  template <class Test>
  [[nodiscard]] WEALD_INLINE unsigned find_lanes(const Test& test) const {
    return simd::to_bitmask(test(0), test(4)) & all_lanes();
  }

  [[nodiscard]] unsigned all_lanes() const { return (1U << lane_count_) - 1; }

  [[nodiscard]] WEALD_INLINE bool has_missing() const {
    return find_lanes([&](int lane) { return simd::load<Quad>(&min_keys_[lane]) == 0; }) != 0;
  }

  [[nodiscard]] WEALD_INLINE unsigned find_constant_lanes() const {
    return find_lanes([&](int lane) {
      return simd::load<Quad>(&min_keys_[lane]) == simd::load<Quad>(&max_keys_[lane]);
    });
  }

  /// Whether each lane's observed keys span fewer than `count`.
  [[nodiscard]] bool spans_fewer_than(Index count) const {
    return find_lanes([&](int lane) {
             const Quad low = simd::load<Quad>(&min_observed_keys_[lane]) + 1;
             return simd::load<Quad>(&max_keys_[lane]) - low >= static_cast<std::uint32_t>(count);
           }) == 0;
  }

 private:
  using Quad = simd::Vector<std::uint32_t, 4>;

  Index capacity_;
  // Unused lanes hold stale keys. They are processed like the rest, but never summed.
  Buffer<std::uint32_t> keys_;
  PerLane<std::uint32_t> min_keys_{};
  PerLane<std::uint32_t> min_observed_keys_{};  // minus one
  PerLane<std::uint32_t> max_keys_{};
  Index lane_count_ = 0;
};

}  // namespace weald::detail
