// Sums a node's records in each bin of each lane.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "weald/splitting/histogram_bins.hpp"
#include "weald/splitting/prefix_sums.hpp"

namespace weald::detail {

/// Accumulates directly in the memory of a `PrefixSums`.
class Histogram {
 public:
  void start(const FeatureBatch& batch, const HistogramBins& bins, const Labels& labels,
             PrefixSums& sums) {
    sums.reset(batch.lane_count(), labels.width(), bins.count());
    size_ = (bins.count() + 1) * sums.pitch();
    std::fill_n(sums.at(0), size_, 0.0F);
    pending_rows_ = 0;
    flushed_sums_.clear();
  }

  /// Adds `row_count` consecutive records, whose keys are in the batch and are overwritten.
  void add(FeatureBatch& batch, const HistogramBins& bins, const Labels& labels,
           const float* records, Index row_count, PrefixSums& sums) {
    if (pending_rows_ >= kMaxPendingRows) flush(sums.at(0));
    pending_rows_ += row_count;
    simd::dispatch([&]<int kLanes>() WEALD_KERNEL {
      const Chunk chunk{batch.keys(),       records,       sums.at(0), row_count,
                        batch.lane_count(), labels.width()};
      if (bins.has_one_threshold() && chunk.width <= 8 && !labels.is_one_hot()) {
        add_first_bin<kLanes>(chunk, bins.min_keys());
        return;
      }
      bins.assign_bins<kLanes>(batch, row_count, labels.width());
      if (labels.is_one_hot()) {
        add_one_hot(chunk);
      } else if (chunk.width == 4) {
        add_fixed_width<4, 1>(chunk);
      } else if (chunk.width == 8) {
        add_fixed_width<kLanes, 8 / kLanes>(chunk);
      } else if (chunk.width == 16) {
        add_fixed_width<kLanes, 16 / kLanes>(chunk);
      } else {
        add_any_width<kLanes>(chunk);
      }
    });
  }

  /// Call after the last `add`.
  void finish(PrefixSums& sums) const {
    for (Index i = 0; i < std::ssize(flushed_sums_); ++i) sums.at(0)[i] += flushed_sums_[i];
  }

 private:
  static constexpr Index kMaxPendingRows = 8192;  // limits rounding error

  struct Chunk {
    const std::uint32_t* offsets;  // for each row and lane, the offset of its bin in `sums`
    const float* records;
    float* sums;
    Index row_count;
    Index lane_count;
    Index width;
  };

  [[gnu::noinline]] void flush(float* sums) {
    flushed_sums_.resize(size_);
    for (Index i = 0; i < size_; ++i) flushed_sums_[i] += std::exchange(sums[i], 0.0F);
    pending_rows_ = 0;
  }

  /// Keeps the sums in registers, because two bins in memory would serialize on store forwarding.
  /// `offsets` still holds the keys.
  template <int kLanes>
  static WEALD_INLINE void add_first_bin(const Chunk& chunk, const std::int32_t* thresholds) {
    using V = simd::Floats<kLanes>;
    using I = simd::Ints<kLanes>;
    using Quad = simd::Floats<4>;
    for (Index slot = 0; slot < chunk.width; slot += 4) {
      alignas(32) float by_slot[4][kBatchLanes];
      for (Index lane = 0; lane < chunk.lane_count; lane += kLanes) {
        const auto threshold = simd::load<I>(thresholds + lane);
        const float* record = chunk.records + slot;
        V sums[4]{};
        for (Index i = 0; i < chunk.row_count; ++i, record += chunk.width) {
          const I is_right = simd::load<I>(chunk.offsets + i * kBatchLanes + lane) > threshold;
#pragma GCC unroll 4
          for (int k = 0; k < 4; ++k) sums[k] += is_right ? V{} : simd::splat<V>(record[k]);
        }
#pragma GCC unroll 4
        for (int k = 0; k < 4; ++k) simd::store(&by_slot[k][lane], sums[k]);
      }
      for (Index lane = 0; lane < chunk.lane_count; ++lane) {
        float* sum = chunk.sums + (chunk.lane_count + lane) * chunk.width + slot;
        const Quad addend{by_slot[0][lane], by_slot[1][lane], by_slot[2][lane], by_slot[3][lane]};
        simd::store(sum, simd::load<Quad>(sum) + addend);
      }
    }
  }

  // Interleaving the lanes hides the store-to-load latency of a column with many ties.
  template <int kFloats, int kVectors>
  static WEALD_INLINE void add_fixed_width(Chunk chunk) {
    using V = simd::Floats<kFloats>;
    constexpr int kWidth = kFloats * kVectors;
    dispatch_lane_count(chunk.lane_count, [&]<int kLaneCount>() WEALD_KERNEL {
      for (; chunk.row_count > 0;
           --chunk.row_count, chunk.offsets += kBatchLanes, chunk.records += kWidth) {
        V record[kVectors];
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) record[v] = simd::load<V>(chunk.records + v * kFloats);
#pragma GCC unroll 8
        for (int lane = 0; lane < kLaneCount; ++lane) {
          float* sum = chunk.sums + chunk.offsets[lane];
#pragma GCC unroll 4
          for (int v = 0; v < kVectors; ++v) {
            simd::store(sum + v * kFloats, simd::load<V>(sum + v * kFloats) + record[v]);
          }
        }
      }
    });
  }

  template <int kLanes>
  static WEALD_INLINE void add_any_width(Chunk chunk) {
    for (; chunk.row_count > 0;
         --chunk.row_count, chunk.offsets += kBatchLanes, chunk.records += chunk.width) {
      for (Index lane = 0; lane < chunk.lane_count; ++lane) {
        float* sum = chunk.sums + chunk.offsets[lane];
        simd::for_each_vector<kLanes>(chunk.width, [&]<class V>(Index slot) WEALD_KERNEL {
          simd::store(sum + slot, simd::load<V>(sum + slot) + simd::load<V>(chunk.records + slot));
        });
      }
    }
  }

  static WEALD_INLINE void add_one_hot(Chunk chunk) {
    for (; chunk.row_count > 0;
         --chunk.row_count, chunk.offsets += kBatchLanes, chunk.records += 4) {
      const auto record = simd::load<simd::Floats<4>>(chunk.records);
      for (Index lane = 0; lane < chunk.lane_count; ++lane) {
        Labels::add_one_hot(record, chunk.sums + chunk.offsets[lane]);
      }
    }
  }

  std::vector<float> flushed_sums_;
  Index size_ = 0;
  Index pending_rows_ = 0;
};

}  // namespace weald::detail
