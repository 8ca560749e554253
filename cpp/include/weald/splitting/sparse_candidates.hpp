// Draws a node's candidate columns from sparse ranks, and groups those that vary into batches.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <span>
#include <vector>

#include "weald/sampling/column_sampler.hpp"
#include "weald/splitting/candidate_batch.hpp"

namespace weald::detail {

class SparseCandidates {
 public:
  SparseCandidates(const TrainingColumns& columns, const ColumnSampling& options)
      : set_(columns.set()),
        skips_constant_(options.skip_constant),
        has_repeats_(options.with_replacement),
        reader_(*set_.ranks().sparse()),
        table_(columns.get_default_layout()) {
    table_.grid = &reader_.grid();
    table_.sparse_reader = &reader_;
  }
  SparseCandidates(const SparseCandidates&) = delete;
  SparseCandidates& operator=(const SparseCandidates&) = delete;

  [[nodiscard]] const FeatureTable& table() const { return table_; }

  /// Call `sampler.start_node` first. `width` is that of the node's records.
  [[gnu::noinline]] void start_node(Samples samples, Index width, ColumnSampler& sampler) {
    max_entries_ = kMaxBatchFloats / width;
    const Index nonzero_count = reader_.estimate_nonzero_count(samples);
    std::span<const SparseFeature> features =
        has_repeats_ ? draw_repeating_features(samples, nonzero_count, sampler)
                     : reader_.read_features(samples, nonzero_count,
                                             draw_columns(samples, nonzero_count, sampler));
    if (features.empty() && skips_constant_ &&
        (has_repeats_ || sampler.per_node() < sampler.size())) {
      list_usable_columns(samples, sampler);
      features = reader_.read_features(samples, nonzero_count, columns_);
      // Further draws would end at each varying column in proportion to its weight.
      if (!features.empty()) features = features.subspan(sampler.draw_one_of(features), 1);
    }
    sort_by_size(features);
    next_ = 0;
  }

  /// The same for given distinct columns.
  void start_node(Samples samples, Index width, std::span<const std::uint32_t> columns) {
    max_entries_ = kMaxBatchFloats / width;
    sort_by_size(reader_.read_features(samples, reader_.estimate_nonzero_count(samples), columns));
    next_ = 0;
  }

  /// Returns false if the node has no more candidates.
  bool fill_batch(CandidateBatch& batch) {
    const std::span<const SparseFeature> rest = std::span(sorted_).subspan(next_);
    if (rest.empty()) return false;
    batch.table = &table_;
    batch.sparse_features = needs_dense_search(rest[0]) ? nullptr : rest.data();
    const Index max_count = std::min<Index>(kBatchLanes, std::ssize(rest));
    // All lanes are scored up to the length of the longest.
    const Index max_size = std::max<Index>(16, 2 * std::ssize(rest[0].entries));
    Index count = 1;
    while (batch.sparse_features != nullptr && count < max_count &&
           !needs_dense_search(rest[count]) &&
           std::ssize(rest[count].entries) <= std::min(max_size, max_entries_ / (count + 1))) {
      ++count;
    }
    for (Index lane = 0; lane < count; ++lane) batch.features[lane] = rest[lane].column;
    batch.lane_count = count;
    next_ += count;
    return true;
  }

 private:
  /// Bounds the memory of a batch's sums.
  static constexpr Index kMaxBatchFloats = Index{1} << 18;

  /// Such a feature is expanded to a key for each sample, and has a batch of its own.
  [[nodiscard]] bool needs_dense_search(const SparseFeature& feature) const {
    return std::ssize(feature.entries) > max_entries_ || set_.is_categorical(feature.column);
  }

  std::span<const std::uint32_t> draw_columns(Samples samples, Index nonzero_count,
                                              ColumnSampler& sampler) {
    const bool takes_all = sampler.per_node() == sampler.size();
    if (nonzero_count < sampler.per_node() && (takes_all || !sampler.is_weighted())) {
      list_usable_columns(samples, sampler);
      if (!takes_all) sampler.keep_drawn_columns(columns_);
      return columns_;
    }
    return takes_all ? sampler.columns() : sampler.draw_columns(sampler.per_node());
  }

  std::span<const SparseFeature> draw_repeating_features(Samples samples, Index nonzero_count,
                                                         ColumnSampler& sampler) {
    list_usable_columns(samples, sampler);
    drawn_.clear();
    sampler.for_each_repeated_draw(
        reader_.read_features(samples, nonzero_count, columns_),
        [&](const SparseFeature& feature) { drawn_.push_back(feature); });
    return drawn_;
  }

  void list_usable_columns(Samples samples, const ColumnSampler& sampler) {
    reader_.list_nonzero_columns(samples, columns_);
    if (sampler.size() == set_.columns()) return;
    std::erase_if(columns_, [&](std::uint32_t column) { return !sampler.contains(column); });
  }

  /// A stable counting sort by the logarithm of the entry count.
  void sort_by_size(std::span<const SparseFeature> features) {
    const auto get_class = [](const SparseFeature& feature) {
      return std::bit_width(feature.entries.size());
    };
    std::array<std::uint32_t, 33> starts{};
    for (const SparseFeature& feature : features) ++starts[get_class(feature)];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), 0U);
    sorted_.resize(features.size());
    for (const SparseFeature& feature : features) sorted_[starts[get_class(feature)]++] = feature;
  }

  const TrainingSet& set_;
  bool skips_constant_;
  bool has_repeats_;
  SparseReader reader_;
  FeatureTable table_;
  std::vector<std::uint32_t> columns_;
  std::vector<SparseFeature> drawn_;
  std::vector<SparseFeature> sorted_;
  Index next_ = 0;
  Index max_entries_ = 0;
};

}  // namespace weald::detail
