// Selects the best split among a node's columns and its projections.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "weald/splitting/projection_source.hpp"
#include "weald/splitting/split_finder.hpp"
#include "weald/splitting/term_fractions.hpp"
#include "weald/splitting/thresholds.hpp"

namespace weald::detail {

class ProjectionSplitFinder final : public SplitFinder {
 public:
  ProjectionSplitFinder(const TrainingColumns& columns, const Options& options)
      : is_rotated_(options.projections.rotation),
        columns_(columns, options, find_plain_columns(columns, options)),
        source_(columns, options),
        keys_{ProjectionKeys(columns.set().rows()), ProjectionKeys(columns.set().rows())},
        projections_{columns.standardized().scales()} {}

  void start_tree(const TreeSample& sample, Random& random) override {
    projections_.starts.resize(1);
    projections_.terms.clear();
    Random copy = random;
    columns_.start_tree(sample, copy);
    source_.start_tree(sample.split_samples, random, projections_);
  }

  const Split* find_split(const NodeData& node, Splitter& splitter) override {
    if (!is_rotated_ && columns_.can_split_pair(node)) return columns_.split_pair(node, splitter);
    columns_.for_each_batch(node,
                            [&](const CandidateBatch& batch) { return splitter.search(batch); });
    // One table keeps the keys of the best batch, and the other takes those of the next.
    Index next = 0;
    source_.for_each_batch(
        node, projections_, [&](const ProjectionBatch& batch, const BatchCells& cells) {
          const BatchResult result = splitter.search(
              keys_[next].project_samples(batch, cells, node.split_samples, values_));
          if (splitter.has_best_split_in(keys_[next].table())) {
            best_batch_ = batch;
            next = 1 - next;
          }
          return result.has_variation;
        });
    const Split* split = splitter.finish();
    if (split == nullptr || split->table != &keys_[1 - next].table()) return split;
    split_ = *split;
    split_.projection = add_projection(split->feature);
    split_.threshold = compute_threshold(node.split_samples, splitter.keys().all());
    fractions_.add_split(node, split_, splitter.keys().all(), source_.reader(),
                         projections_.get_terms(split_.projection));
    for (const Sample& sample : node.estimation_samples) {
      const float value = project_sample(sample);
      const std::uint32_t key = value > split_.threshold ? split_.upper : split_.lower;
      keys_[1 - next].set_key(sample.row, split_.feature, std::isnan(value) ? 0 : key);
    }
    return &split_;
  }

  [[nodiscard]] const Projections* get_projections() const override { return &projections_; }

 private:
  /// A rotation replaces its columns unless it loses values: those that are clipped, or those whose
  /// group has a missing one.
  static ColumnMask find_plain_columns(const TrainingColumns& columns, const Options& options) {
    if (!options.projections.rotation) return {};
    ColumnMask mask = find_projectable_columns(columns, options);
    for (Index column = 0; column < std::ssize(mask); ++column) {
      const ColumnSummary& summary = columns.standardized().get_summary(column);
      if (mask[column] && summary.missing_fraction > 0) return {};
      mask[column] = !mask[column] || summary.is_clipped;
    }
    return mask;
  }

  std::uint32_t add_projection(Index lane) {
    if (best_batch_.features[lane] != 0) return best_batch_.features[lane];
    for (Index k = 0; k < best_batch_.column_count; ++k) {
      const float weight = best_batch_.weights[k][lane];
      if (weight != 0) projections_.terms.push_back({best_batch_.columns[k], weight});
    }
    return projections_.finish_projection();
  }

  [[nodiscard]] float project_sample(const Sample& sample) const {
    return projections_.project(split_.projection, [&](Index column) {
      return source_.reader().read_cell(sample.row, column);
    });
  }

  /// Infinite for a split of missing from observed values.
  [[nodiscard]] double compute_threshold(Samples samples,
                                         std::span<const std::uint32_t> keys) const {
    double lower = -kInfinity;
    double upper = kInfinity;
    for (std::size_t i = 0; i < samples.size(); ++i) {
      if (keys[i] - split_.lower > split_.upper - split_.lower || keys[i] == 0) [[likely]]
        continue;
      const double value = project_sample(samples[i]);
      lower = keys[i] == split_.lower ? std::max(lower, value) : lower;
      upper = keys[i] == split_.lower ? upper : std::min(upper, value);
    }
    return std::isinf(upper) ? upper : compute_midpoint(lower, upper);
  }

  bool is_rotated_;
  ColumnSource columns_;
  ProjectionSource source_;
  std::array<ProjectionKeys, 2> keys_;
  Buffer<float> values_;
  ProjectionBatch best_batch_;
  Projections projections_;
  TermFractions fractions_;
  Split split_;
};

}  // namespace weald::detail
