// A node's split, and the keys of its rows in the split's feature.
#pragma once

#include <algorithm>
#include <array>

#include "weald/splitting/feature_batch.hpp"
#include "weald/splitting/feature_table.hpp"
#include "weald/splitting/level_sorter.hpp"
#include "weald/splitting/scoring.hpp"

namespace weald::detail {

/// A threshold on keys, with the direction of missing values.
class KeyThreshold {
 public:
  KeyThreshold(std::uint32_t max_left_key, bool missing_right)
      : wrap_(missing_right ? 1 : 0), max_left_key_(max_left_key - wrap_) {}

  /// Subtracting one wraps the missing key to the maximum.
  [[nodiscard]] bool is_right(std::uint32_t key) const { return key - wrap_ > max_left_key_; }

 private:
  std::uint32_t wrap_;
  std::uint32_t max_left_key_;
};

struct Split {
  const FeatureTable* table = nullptr;
  std::uint32_t feature = 0;
  float gain = kNoGain;
  /// The node's keys from 1 up to `lower` go left, and those from `upper` on go right. `upper` is
  /// above all keys of the feature if the split separates missing from observed values.
  std::uint32_t lower = 0;
  std::uint32_t upper = 0;
  bool has_missing = false;
  bool missing_left = false;
  /// NaN unless it was drawn at random.
  double threshold = kNaN;
  /// Set for a categorical column, whose keys are the positions in this order.
  const LevelOrder* order = nullptr;
  /// Set if the feature was searched by its entries.
  const SparseFeature* sparse_feature = nullptr;
  /// 0, or the feature among the finder's projections that `feature` has the keys of.
  std::uint32_t projection = 0;

  /// Valid for the keys of the split samples.
  [[nodiscard]] KeyThreshold key_threshold() const { return {lower, !missing_left}; }
};

class NodeKeys {
 public:
  void read(const FeatureTable& table, Samples samples, Index feature, const LevelOrder* order) {
    const RankGrid& grid = table.load_grid(feature, samples);
    row_count_ = std::ssize(samples);
    keys_.ensure_capacity(row_count_ + simd::kMaxLanes);
    std::uint32_t* keys = keys_.data();
    grid.visit([&, stride = grid.row_stride()](const auto* ranks) {
      ranks += feature * grid.column_stride();
      for (const Sample& sample : samples) *keys++ = ranks[sample.row * stride];
    });
    if (order == nullptr) return;
    for (Index i = 0; i < row_count_; ++i) keys_[i] = order->positions[keys_[i]];
  }

  void read(const SparseFeature& feature, Index row_count) {
    row_count_ = row_count;
    keys_.ensure_capacity(row_count_ + simd::kMaxLanes);
    std::fill_n(keys_.data(), row_count_, feature.zero_key);
    for (const SparseFeature::Entry entry : feature.entries) {
      keys_[SparseFeature::get_sample(entry)] = SparseFeature::get_key(entry);
    }
  }

  /// The indices of the first samples that have the keys `lower` and `upper`, which must exist.
  [[nodiscard]] std::array<std::uint32_t, 2> find_samples(const Split& split) const {
    std::array<std::uint32_t, 2> indices{};
    simd::dispatch([&]<int kLanes>() WEALD_KERNEL {
      using U = simd::Vector<std::uint32_t, kLanes>;
      auto index = simd::load<U>(kLaneIndices.data());
      U lower = ~U{};
      U upper = ~U{};
      // A match in the padding comes after a true one.
      for (Index i = 0; i < row_count_; i += kLanes, index += kLanes) {
        const auto keys = simd::load<U>(&keys_[i]);
        lower = simd::min(lower, index | __builtin_convertvector(keys != split.lower, U));
        upper = simd::min(upper, index | __builtin_convertvector(keys != split.upper, U));
      }
      indices = {simd::reduce_min(lower), simd::reduce_min(upper)};
    });
    return indices;
  }

  [[nodiscard]] std::span<const std::uint32_t> all() const {
    return {keys_.data(), static_cast<std::size_t>(row_count_)};
  }

  /// Sets `lower`, `upper` and `has_missing`, given any `lower` that yields the right partition.
  void find_neighbour_keys(Split& split) {
    std::fill_n(&keys_[row_count_], simd::kMaxLanes, std::uint32_t{keys_[0]});
    simd::dispatch([&]<int kLanes>() WEALD_KERNEL {
      // Unsigned differences wrap around, so each minimum sees only its own side of the threshold.
      using U = simd::Vector<std::uint32_t, kLanes>;
      const std::uint32_t threshold = split.lower;
      U min_key = ~U{};
      U distance_below = ~U{};
      U distance_above = ~U{};
      for (Index i = 0; i < row_count_; i += kLanes) {
        const auto keys = simd::load<U>(&keys_[i]);
        min_key = simd::min(min_key, keys);
        distance_below = simd::min(distance_below, threshold - keys);
        distance_above = simd::min(distance_above, keys - (threshold + 1));
      }
      split.has_missing = simd::reduce_min(min_key) == 0;
      split.lower = threshold - simd::reduce_min(distance_below);
      split.upper = threshold + 1 + std::min(simd::reduce_min(distance_above), ~0U - 1 - threshold);
    });
  }

 private:
  Buffer<std::uint32_t> keys_;
  Index row_count_ = 0;
};

}  // namespace weald::detail
