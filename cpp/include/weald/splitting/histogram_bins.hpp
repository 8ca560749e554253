// Maps the keys of a batch to histogram bins.
#pragma once

#include <algorithm>
#include <bit>

#include "weald/splitting/feature_batch.hpp"

namespace weald::detail {

/// Bin 0 takes missing values; bins 1 to `count()` take ascending keys.
class HistogramBins {
 public:
  /// Divides each lane's range into at most `max_bins` bins, a power of two. If the range was
  /// measured on a subsample, `key_limits` is not null, and the end bins take any key outside it.
  /// Otherwise each end bin is halved `subdivisions` times.
  void set_uniform(const FeatureBatch& batch, Index max_bins, const PerLane<Index>* key_limits,
                   int subdivisions) {
    has_fine_ends_ = false;
    count_ = 1;
    inexact_lanes_ = 0;
    const int max_bits = std::countr_zero(static_cast<std::uint32_t>(max_bins));
    for (Index lane = 0; lane < batch.lane_count(); ++lane) {
      Index first = batch.low(lane);
      Index span = batch.high(lane) - first;
      bool is_complete = key_limits == nullptr;
      // Use the full key range if it fits the bins, or if it gives the ends and is not much wider.
      if (!is_complete &&
          (*key_limits)[lane] <= std::max(max_bins, subdivisions > 0 ? span + span / 3 : 0)) {
        first = 1;
        span = std::max<Index>((*key_limits)[lane] - 1, 0);
        is_complete = true;
      }
      const int span_bits = static_cast<int>(std::bit_width(static_cast<std::uint32_t>(span)));
      const int shift = std::max(0, span_bits - max_bits);
      if (!is_complete) first = std::max<Index>(1, first - ((max_bins << shift) - 1 - span) / 2);
      min_keys_[lane] = static_cast<std::int32_t>(first);
      shifts_[lane] = shift;
      inexact_lanes_ |= (is_complete && shift == 0 ? 0U : 1U) << lane;
      const int extra = subdivisions_[lane] = is_complete ? std::min(subdivisions, shift) : 0;
      max_keys_[lane] = static_cast<std::int32_t>(std::min(kMaxKey, first + span));
      has_fine_ends_ |= extra > 0;
      // The last uniform edge must lie below the fine edges.
      const Index uniform_span = extra > 0 ? span - (Index{1} << (shift - 1)) : span;
      last_bins_[lane] =
          static_cast<std::int32_t>(is_complete ? uniform_span >> shift : max_bins - 1);
      count_ = std::max<Index>(count_, last_bins_[lane] + 1 + 2 * extra);
    }
    has_one_threshold_ = count_ == 2 && key_limits == nullptr && !batch.has_missing();
  }

  /// Two bins for each lane: keys up to its threshold, and the rest.
  void set_thresholds(const FeatureBatch& batch, const PerLane<std::int32_t>& thresholds) {
    has_one_threshold_ = !batch.has_missing();
    count_ = 2;
    min_keys_ = thresholds;
    shifts_.fill(0);
    last_bins_.fill(1);
    subdivisions_.fill(0);
    has_fine_ends_ = false;
    inexact_lanes_ = 0;
  }

  [[nodiscard]] Index count() const { return count_; }
  /// Whether the only threshold of each lane is at `min_keys()`.
  [[nodiscard]] bool has_one_threshold() const { return has_one_threshold_; }
  [[nodiscard]] const std::int32_t* min_keys() const { return min_keys_.data(); }
  /// A bit for each lane in which a bin may mix different keys.
  [[nodiscard]] unsigned inexact_lanes() const { return inexact_lanes_; }

  /// The largest key of `bin`.
  [[nodiscard]] Index get_edge(Index lane, Index bin) const {
    const Index index = bin - subdivisions_[lane];
    const Index size = Index{1} << shifts_[lane];
    if (index <= 0) return min_keys_[lane] + (size >> (1 - index)) - 1;
    if (index <= last_bins_[lane]) return std::min(kMaxKey, min_keys_[lane] + index * size - 1);
    const Index upper = index - last_bins_[lane];
    return upper <= subdivisions_[lane] ? max_keys_[lane] - (size >> upper) : kMaxKey;
  }

  /// Replaces each loaded key by the offset of its bin's sums, which take `width` floats for each
  /// lane. Updates the batch's minimum keys, which reveal missing values.
  template <int kLanes>
  WEALD_INLINE void assign_bins(FeatureBatch& batch, Index row_count, Index width) const {
    using I = simd::Ints<kLanes>;
    using U = simd::Vector<std::uint32_t, kLanes>;
    for (Index lane = 0; lane < batch.lane_count(); lane += kLanes) {
      const auto first = simd::load<I>(&min_keys_[lane]);
      const auto shift = simd::load<I>(&shifts_[lane]);
      const auto last = simd::load<I>(&last_bins_[lane]);
      const auto max_key = simd::load<I>(&max_keys_[lane]);
      const auto subdivisions = simd::load<I>(&subdivisions_[lane]);
      // The number of fine edges within `distance` of an end.
      const auto count_fine_edges = [&](const I& distance) WEALD_KERNEL {
        const auto units =
            __builtin_convertvector(distance >> (shift - subdivisions), simd::Floats<kLanes>);
        return simd::min(simd::max((simd::load<I>(&units) >> 23) - 126, I{}), subdivisions);
      };
      const auto step = static_cast<std::uint32_t>(batch.lane_count() * width);
      const U origin = simd::load<U>(&kLaneIndices[lane]) * static_cast<std::uint32_t>(width);
      auto min_key = simd::load<U>(batch.min_keys() + lane);
      const auto assign_all = [&](bool has_fine_ends) WEALD_KERNEL {
        const std::uint32_t* const end = &batch.key(row_count, 0);
        for (std::uint32_t* cursor = &batch.key(0, lane); cursor < end; cursor += kBatchLanes) {
          min_key = simd::min(min_key, simd::load<U>(cursor));
          const auto keys = simd::load<I>(cursor);
          const I offset = simd::max(keys, first) - first;
          I bin = simd::min(offset >> shift, last) - (keys > 0);
          if (has_fine_ends) {
            bin += count_fine_edges(offset) + (subdivisions - count_fine_edges(max_key - keys));
          }
          simd::store(cursor, simd::load<U>(&bin) * step + origin);
        }
      };
      has_fine_ends_ ? assign_all(true) : assign_all(false);
      simd::store(batch.min_keys() + lane, min_key);
    }
  }

 private:
  PerLane<std::int32_t> min_keys_{};
  PerLane<std::int32_t> max_keys_{};
  PerLane<std::int32_t> shifts_{};
  PerLane<std::int32_t> last_bins_{};  // among the uniform bins, from 0
  PerLane<std::int32_t> subdivisions_{};
  Index count_ = 0;
  unsigned inexact_lanes_ = 0;
  bool has_fine_ends_ = false;
  bool has_one_threshold_ = false;
};

}  // namespace weald::detail
