// The thresholds of extra-trees, which are drawn on values and not on ranks.
#pragma once

#include <algorithm>

#include "weald/sampling/random.hpp"
#include "weald/splitting/candidate_batch.hpp"
#include "weald/splitting/thresholds.hpp"

namespace weald::detail {

class RandomThresholds {
 public:
  /// Draws a threshold in the measured range of each lane, and returns the highest key to its left.
  /// `loaded_count` is the node's row count, if the batch may hold its keys, and otherwise 0.
  /// Each stage goes through all lanes before the next, so that their cache misses overlap.
  const PerLane<std::int32_t>& draw(const CandidateBatch& candidates, Index loaded_count,
                                    Random& random, FeatureBatch& batch) {
    const Index lane_count = batch.lane_count();
    for (Index lane = 0; lane < lane_count; ++lane) {
      values_[lane] = candidates.table->values(candidates.features[lane]);
      __builtin_prefetch(values_[lane] + batch.low(lane));
      __builtin_prefetch(values_[lane] + batch.high(lane));
    }
    const bool scans_rows = loaded_count > 0 && loaded_count <= kMaxScannedRows;
    if (scans_rows) {
      for_each_key(loaded_count, batch,
                   [&](int lane, std::int32_t rank) { __builtin_prefetch(values_[lane] + rank); });
    }
    for (Index lane = 0; lane < lane_count; ++lane) {
      const Index low = batch.low(lane);
      const Index high = batch.high(lane);
      keys_[lane] = static_cast<std::int32_t>(low);
      sizes_[lane] = 0;
      thresholds_[lane] = kNaN;
      if (low == high) continue;
      if (candidates.orders[lane] != nullptr) {
        keys_[lane] += static_cast<std::int32_t>(random.below(high - low));
      } else {
        thresholds_[lane] = interpolate_threshold(values_[lane], low, high, random.uniform());
        sizes_[lane] = static_cast<std::int32_t>(high - low);
      }
    }
    if (scans_rows) {
      for_each_key(loaded_count, batch, [&](int lane, std::int32_t rank) {
        keys_[lane] = std::max(keys_[lane], rank & get_left_mask(lane, rank));
      });
    } else {
      search_ranks(candidates);
    }
    return keys_;
  }

  /// NaN for a categorical column.
  [[nodiscard]] double threshold(Index lane) const { return thresholds_[lane]; }

 private:
  /// The values of a small node's rows are mostly in the cache already.
  static constexpr Index kMaxScannedRows = 12;

  /// With the lanes unrolled, there is one loop exit to mispredict and not one for each lane.
  template <class Visit>
  static WEALD_INLINE void for_each_key(Index row_count, FeatureBatch& batch, const Visit& visit) {
    dispatch_lane_count(batch.lane_count(), [&]<int kLanes>() WEALD_KERNEL {
      for (Index i = 0; i < row_count; ++i) {
#pragma GCC unroll 8
        for (int lane = 0; lane < kLanes; ++lane) {
          visit(lane, static_cast<std::int32_t>(batch.key(i, lane)));
        }
      }
    });
  }

  void search_ranks(const CandidateBatch& candidates) {
    const Index lane_count = candidates.lane_count;
    const RankLookupTable* lookup_tables = candidates.table->lookup_tables;
    std::int32_t max_size = 1;
    for (Index lane = 0; lane < lane_count; ++lane) {
      if (sizes_[lane] <= 1) continue;
      std::int32_t last = keys_[lane] + sizes_[lane] - 1;
      if (lookup_tables != nullptr) {
        const std::int32_t* bounds =
            lookup_tables[candidates.features[lane]].find_bounds(thresholds_[lane]);
        last = std::min(bounds[1], last);
        keys_[lane] = std::max(keys_[lane], bounds[0]);
      }
      sizes_[lane] = last + 1 - keys_[lane];
      max_size = std::max(max_size, sizes_[lane]);
      __builtin_prefetch(values_[lane] + keys_[lane]);
      __builtin_prefetch(values_[lane] + last);
    }
    for (; max_size > 1; max_size -= max_size >> 1) {
      for (Index lane = 0; lane < lane_count; ++lane) {
        const std::int32_t half = sizes_[lane] >> 1;
        keys_[lane] += half & get_left_mask(lane, keys_[lane] + half);
        sizes_[lane] -= half;
      }
    }
  }

  /// All bits set if `rank` goes left, and otherwise 0.
  [[nodiscard]] std::int32_t get_left_mask(Index lane, std::int32_t rank) const {
    return -static_cast<std::int32_t>(values_[lane][rank] <= thresholds_[lane]);
  }

  PerLane<const double*> values_{};
  PerLane<double> thresholds_{};
  PerLane<std::int32_t> keys_{};
  PerLane<std::int32_t> sizes_{};  // of the binary search intervals
};

}  // namespace weald::detail
