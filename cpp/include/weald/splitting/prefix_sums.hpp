// The sums of the records left of each threshold in each lane. They are packed densely, so the
// scoring cost is proportional to the lane count.
#pragma once

#include <algorithm>

#include "weald/rules/labels.hpp"
#include "weald/splitting/feature_batch.hpp"

namespace weald::detail {

/// Step `s` of a lane has its first `s` rows or bins, added to what step 0 starts with.
class PrefixSums {
 public:
  void reset(Index lane_count, Index width, Index step_count) {
    lane_count_ = lane_count;
    width_ = width;
    // Scoring reads whole vectors of records.
    sums_.ensure_capacity(((step_count + 1) * lane_count + simd::kMaxLanes) * width);
  }

  /// The floats of one step.
  [[nodiscard]] Index pitch() const { return lane_count_ * width_; }
  [[nodiscard]] float* at(Index step, Index lane = 0) {
    return sums_.data() + (step * lane_count_ + lane) * width_;
  }
  [[nodiscard]] float rows(Index step, Index lane) { return at(step, lane)[Labels::kCount]; }

  /// Requires that each step holds the sums of its own bin.
  template <int kLanes>
  WEALD_INLINE void accumulate_bins(Index step_count) {
    accumulate<kLanes>(step_count, at(0),
                       [](Index, int, const float* own) WEALD_KERNEL { return own; });
  }

  /// Adds the records in each lane's order of `offsets`. `start` holds step 0.
  template <int kLanes>
  WEALD_INLINE void accumulate_rows(Index row_count, const float* start, const float* records,
                                    const std::int32_t* offsets) {
    accumulate<kLanes>(row_count, start, [=](Index row, int lane, const float*) WEALD_KERNEL {
      return records + offsets[row * kBatchLanes + lane];
    });
  }

  template <int kLanes>
  WEALD_INLINE void accumulate_one_hot(Index row_count, const float* previous, const float* records,
                                       const std::int32_t* offsets) {
    const Index float_count = pitch();
    float* sums = at(1);
    for (Index row = 0; row < row_count; ++row, previous = sums, sums += float_count) {
      std::copy_n(previous, float_count, sums);
      for (Index lane = 0; lane < lane_count_; ++lane) {
        const float* record = records + offsets[row * kBatchLanes + lane];
        Labels::add_one_hot(simd::load<simd::Floats<4>>(record), sums + lane * width_);
      }
    }
  }

  /// Subtracts `sums`, of `pitch()` floats, from steps 1 to `step_count`.
  template <int kLanes>
  WEALD_INLINE void subtract(const float* sums, Index step_count) {
    const Index float_count = pitch();
    float* const first = at(1);
    simd::for_each_vector<kLanes>(float_count, [&]<class V>(Index slot) WEALD_KERNEL {
      const auto subtrahend = simd::load<V>(sums + slot);
      for (float* sum = first + slot; sum < first + step_count * float_count; sum += float_count) {
        simd::store(sum, simd::load<V>(sum) - subtrahend);
      }
    });
  }

 private:
  /// `addend(step - 1, lane, sum)` points to the increment of a step.
  template <int kLanes, class Addend>
  WEALD_INLINE void accumulate(Index step_count, const float* start, const Addend& addend) {
    if (width_ == 4) {
      accumulate_fixed_width<4, 1>(step_count, start, addend);
    } else if (width_ == 8) {
      accumulate_fixed_width<kLanes, 8 / kLanes>(step_count, start, addend);
    } else {
      accumulate_any_width<kLanes>(step_count, start, addend);
    }
  }

  template <int kFloats, int kVectors, class Addend>
  WEALD_INLINE void accumulate_fixed_width(Index step_count, const float* start,
                                           const Addend& addend) {
    using V = simd::Floats<kFloats>;
    dispatch_lane_count(lane_count_, [&]<int kLaneCount>() WEALD_KERNEL {
      constexpr int kCount = kLaneCount * kVectors;
      V totals[kCount];
#pragma GCC unroll 16
      for (int k = 0; k < kCount; ++k) totals[k] = simd::load<V>(start + k * kFloats);
      float* sums = sums_.data();
      for (Index step = 0; step < step_count; ++step) {
        sums += kCount * kFloats;
#pragma GCC unroll 16
        for (int k = 0; k < kCount; ++k) {
          const int lane = k / kVectors;
          const float* record = addend(step, lane, sums + lane * kVectors * kFloats);
          totals[k] += simd::load<V>(record + k % kVectors * kFloats);
          simd::store(sums + k * kFloats, totals[k]);
        }
      }
    });
  }

  template <int kLanes, class Addend>
  WEALD_INLINE void accumulate_any_width(Index step_count, const float* previous,
                                         const Addend& addend) {
    const Index width = width_;
    const Index lane_count = lane_count_;
    float* sum = at(1);
    for (Index step = 0; step < step_count; ++step, previous = sum - lane_count * width) {
      for (int lane = 0; lane < lane_count; ++lane, previous += width, sum += width) {
        const float* record = addend(step, lane, sum);
        simd::for_each_vector<kLanes>(width, [&]<class V>(Index slot) WEALD_KERNEL {
          simd::store(sum + slot, simd::load<V>(previous + slot) + simd::load<V>(record + slot));
        });
      }
    }
  }

  Buffer<float> sums_;
  Index lane_count_ = 0;
  Index width_ = 0;
};

}  // namespace weald::detail
