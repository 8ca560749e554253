// Partitions a node's samples by a split, and converts the split from keys to values.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "weald/splitting/feature_batch.hpp"
#include "weald/splitting/split.hpp"
#include "weald/splitting/thresholds.hpp"

namespace weald::detail {

struct PartitionResult {
  /// From the column count on, it is one of the split finder's projections.
  std::uint32_t column = 0;
  bool is_categorical = false;
  bool missing_right = false;
  /// NaN until it is needed. It then lies between the values of `lower` and `upper`.
  double threshold = 0;
  RankedRow lower;
  RankedRow upper;
  /// If categorical: the levels that go to the opposite child from missing values.
  std::vector<std::uint32_t> levels;
  /// The numbers of samples that go left, which now come first.
  Index left_split_count = 0;
  Index left_estimation_count = 0;

  /// `table` has `column`.
  void resolve_threshold(const FeatureTable& table) {
    if (is_categorical || !std::isnan(threshold)) return;
    threshold = compute_midpoint(table.get_value(column, lower), table.get_value(column, upper));
  }
};

class Partitioner {
 public:
  void start_tree(Index max_row_count) { scratch_.ensure_capacity(max_row_count); }

  /// `node_keys` has the key of each split sample in the feature of `split`.
  void partition_samples(const Split& split, const NodeKeys& node_keys,
                         std::span<Sample> split_samples, std::span<Sample> estimation_samples,
                         PartitionResult& result) {
    result.column = split.projection != 0 ? split.projection : split.feature;
    result.is_categorical = split.order != nullptr;
    if (!result.is_categorical) locate_threshold(split, node_keys, split_samples, result);
    const std::uint32_t* keys = node_keys.all().data();
    result.left_split_count =
        partition(split_samples, [threshold = split.key_threshold(), keys](Index i, std::uint32_t) {
          return threshold.is_right(keys[i]);
        });
    result.missing_right = split.has_missing
                               ? !split.missing_left
                               : 2 * result.left_split_count < std::ssize(split_samples);
    result.left_estimation_count = result.is_categorical
                                       ? partition_by_levels(split, estimation_samples, result)
                                       : partition_by_threshold(split, estimation_samples, result);
  }

  /// A stable, branch-free partition by `goes_right(index, row)`. Returns the number of samples
  /// that go left.
  template <class GoesRight>
  [[gnu::noinline]] Index partition(std::span<Sample> samples, const GoesRight goes_right) {
    Sample* const rows = samples.data();
    Sample* const scratch = scratch_.data();
    Index right_count = 0;
    for (Index i = 0; i < std::ssize(samples); ++i) {
      const bool is_right = goes_right(i, rows[i].row);
      const auto sample = simd::load<std::uint64_t>(rows + i);  // a single load
      simd::store(rows + (i - right_count), sample);
      simd::store(scratch + right_count, sample);
      right_count += is_right ? 1 : 0;
    }
    const Index left_count = std::ssize(samples) - right_count;
    std::copy_n(scratch, right_count, rows + left_count);
    return left_count;
  }

 private:
  /// Partitions by `goes_right(cell)` in the feature of `split`. The ranks are read first, because
  /// the partition's stores would serialize their cache misses.
  template <class GoesRight>
  Index partition_by_rank(const Split& split, std::span<Sample> samples,
                          const GoesRight goes_right) {
    if (samples.empty()) return 0;
    ranks_.read(*split.table, samples, split.feature, nullptr);
    return partition(samples, [=, ranks = ranks_.all().data()](Index i, std::uint32_t row) {
      return goes_right(RankedRow{ranks[i], row});
    });
  }

  /// False for a split of missing from observed values.
  static bool has_upper_key(const Split& split) {
    return split.upper <= split.table->max_rank(split.feature);
  }

  static void locate_threshold(const Split& split, const NodeKeys& keys, Samples samples,
                               PartitionResult& result) {
    result.threshold = has_upper_key(split) ? split.threshold : kInfinity;
    result.lower.rank = split.lower;
    result.upper.rank = split.upper;
    if (split.table->values(split.feature) != nullptr || !std::isnan(result.threshold)) return;
    const auto [lower, upper] = keys.find_samples(split);
    result.lower.row = samples[lower].row;
    result.upper.row = samples[upper].row;
  }

  Index partition_by_threshold(const Split& split, std::span<Sample> samples,
                               PartitionResult& result) {
    if (samples.empty()) return 0;
    result.resolve_threshold(*split.table);
    const bool has_upper = has_upper_key(split);
    const KeyThreshold key_threshold(has_upper ? split.lower : kMaxKey, result.missing_right);
    // No split sample has a rank between `lower` and `upper`, but an estimation sample may.
    const std::uint32_t gap_begin = split.lower + 1;
    const std::uint32_t gap_size = has_upper ? split.upper - gap_begin : 0;
    const auto goes_right = [=, &split, threshold = result.threshold](RankedRow cell) {
      if (cell.rank - gap_begin < gap_size) [[unlikely]] {
        return split.table->get_value(split.feature, cell) > threshold;
      }
      return key_threshold.is_right(cell.rank);
    };
    return partition_by_rank(split, samples, goes_right);
  }

  [[gnu::noinline]] Index partition_by_levels(const Split& split, std::span<Sample> samples,
                                              PartitionResult& result) {
    const std::span<const std::uint32_t> levels = split.order->levels;
    const std::size_t left_count =
        split.upper <= levels.size() ? (split.lower + split.upper) / 2 : levels.size();
    // Levels that are not in the order go with the missing values, so the others are listed.
    const auto listed =
        result.missing_right ? levels.first(left_count) : levels.subspan(left_count);
    const double* codes = split.table->values(split.feature);
    result.levels.resize(listed.size());
    std::ranges::transform(listed, result.levels.begin(), [&](std::uint32_t level) {
      return static_cast<std::uint32_t>(codes[level]);
    });
    const KeyThreshold threshold(left_count, result.missing_right);
    const std::uint32_t* positions = split.order->positions.data();
    return partition_by_rank(
        split, samples, [=](RankedRow cell) { return threshold.is_right(positions[cell.rank]); });
  }

  Buffer<Sample> scratch_;
  NodeKeys ranks_;
};

}  // namespace weald::detail
