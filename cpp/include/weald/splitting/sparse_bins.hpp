// Sums the records of sparse features in a bin for each distinct key. The sum of the zeros is the
// node's total minus that of the entries, so no zero is ever visited.
#pragma once

#include <algorithm>
#include <span>

#include "weald/splitting/prefix_sums.hpp"
#include "weald/splitting/sparse_feature.hpp"

namespace weald::detail {

/// Bin 0 takes missing values; bins 1 to `count()` take ascending keys.
class SparseBins {
 public:
  /// Sets the range of each lane of `batch`.
  static void measure_ranges(const SparseFeature* features, Index row_count, FeatureBatch& batch) {
    for (Index lane = 0; lane < batch.lane_count(); ++lane) {
      const auto& [column, zero_key, entries] = features[lane];
      const auto observed = std::ranges::find_if(entries, SparseFeature::get_key);
      std::uint32_t low = observed != entries.end() ? SparseFeature::get_key(*observed) : zero_key;
      std::uint32_t high = SparseFeature::get_key(entries.back());
      if (std::ssize(entries) < row_count) {
        low = std::min(low, zero_key);
        high = std::max(high, zero_key);
      }
      batch.set_range(lane, low, high, observed != entries.begin());
    }
  }

  /// Call `measure_ranges` first. With `thresholds`, each lane has two bins instead: the keys up to
  /// its threshold, and the rest.
  void sum_records(const SparseFeature* features, const std::int32_t* thresholds,
                   const FeatureBatch& batch, const Labels& labels, PrefixSums& sums) {
    Index max_count = 2;
    for (Index lane = 0; thresholds == nullptr && lane < batch.lane_count(); ++lane) {
      const Index span = batch.high(lane) - batch.low(lane);
      max_count = std::max(max_count, std::min(std::ssize(features[lane].entries), span) + 1);
    }
    sums.reset(batch.lane_count(), labels.width(), max_count);
    std::fill_n(sums.at(0), (max_count + 1) * sums.pitch(), 0.0F);
    edges_.ensure_capacity((max_count + 1) * kBatchLanes);
    count_ = 0;
    for (Index lane = 0; lane < batch.lane_count(); ++lane) {
      if (thresholds == nullptr) {
        sum_lane(features[lane], lane, labels, sums, [](std::uint32_t key) { return key; });
      } else {
        const auto threshold = static_cast<std::uint32_t>(thresholds[lane]);
        sum_lane(features[lane], lane, labels, sums, [=](std::uint32_t key) {
          return (key > 0 ? 1U : 0U) + (key > threshold ? 1U : 0U);
        });
      }
      count_ = std::max(count_, counts_[lane]);
    }
  }

  [[nodiscard]] Index count() const { return count_; }

  /// The largest key in the bins up to `bin`.
  [[nodiscard]] Index get_edge(Index lane, Index bin) const {
    return edges_[std::min(bin, counts_[lane]) * kBatchLanes + lane];
  }

 private:
  using Quad = simd::Floats<4>;

  /// Keys share a bin if they have the same `get_group(key)`, which is 0 only for missing values.
  template <class GetGroup>
  void sum_lane(const SparseFeature& feature, Index lane, const Labels& labels, PrefixSums& sums,
                const GetGroup& get_group) {
    const Index width = labels.width();
    const Index stride = labels.stride();
    const Index pitch = sums.pitch();
    const bool is_one_hot = labels.is_one_hot();
    const float* records = labels.record(0);
    float* const first_bin = sums.at(0, lane);
    std::uint32_t* edges = &edges_[lane];
    Index bin = 0;
    std::uint32_t group = 0;
    const auto find_bin = [&](std::uint32_t key) {
      bin += get_group(key) != group ? 1 : 0;
      group = get_group(key);
      edges[bin * kBatchLanes] = key;
      return first_bin + bin * pitch;
    };
    bool has_pending_zeros = std::ssize(feature.entries) < labels.rows();
    float* zero_bin = nullptr;
    for (const SparseFeature::Entry entry : feature.entries) {
      const std::uint32_t key = SparseFeature::get_key(entry);
      if (has_pending_zeros && key > feature.zero_key) {
        zero_bin = find_bin(feature.zero_key);
        has_pending_zeros = false;
      }
      float* sum = find_bin(key);
      const float* record = records + SparseFeature::get_sample(entry) * stride;
      if (is_one_hot) {
        Labels::add_one_hot(simd::load<Quad>(record), sum);
        continue;
      }
      for (Index slot = 0; slot < width; slot += 4) {
        simd::store(sum + slot, simd::load<Quad>(sum + slot) + simd::load<Quad>(record + slot));
      }
    }
    if (has_pending_zeros) zero_bin = find_bin(feature.zero_key);
    counts_[lane] = bin;
    for (Index slot = 0; zero_bin != nullptr && slot < width; slot += 4) {
      Quad nonzero_sum{};
      for (Index i = 0; i <= bin; ++i)
        nonzero_sum += simd::load<Quad>(first_bin + i * pitch + slot);
      simd::store(zero_bin + slot, simd::load<Quad>(zero_bin + slot) +
                                       (simd::load<Quad>(labels.totals() + slot) - nonzero_sum));
    }
  }

  Buffer<std::uint32_t> edges_;
  PerLane<Index> counts_{};
  Index count_ = 0;
};

}  // namespace weald::detail
