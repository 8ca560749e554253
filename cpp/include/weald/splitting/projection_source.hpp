// Proposes a node's projections: sparse random ones (Tomita et al. 2020), ridge directions, and the
// components of the tree's rotation.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "weald/sampling/column_sampler.hpp"
#include "weald/splitting/ridge_directions.hpp"
#include "weald/splitting/rotation.hpp"

namespace weald::detail {

/// Whether each column may enter a projection. One with a monotone constraint may not.
inline ColumnMask find_projectable_columns(const TrainingColumns& columns, const Options& options) {
  // A missing value makes all components of its group missing, in every node of the tree.
  const double max_missing_fraction = options.projections.rotation ? 0.1 : 1;
  const TrainingSet& set = columns.set();
  ColumnMask mask(set.columns());
  for (Index column = 0; column < set.columns(); ++column) {
    const ColumnSummary& summary = columns.standardized().get_summary(column);
    mask[column] = !set.is_categorical(column) && summary.has_spread &&
                   summary.missing_fraction <= max_missing_fraction &&
                   (options.tree.monotone.empty() || options.tree.monotone[column] == 0);
  }
  return std::ranges::count(mask, true) > 1 ? mask : ColumnMask(mask.size());
}

class ProjectionSource {
 public:
  ProjectionSource(const TrainingColumns& columns, const Options& options)
      : options_(options),
        classes_(columns.classes()),
        sampler_(options.columns, columns.set().columns(),
                 find_projectable_columns(columns, options)),
        reader_(columns) {}

  /// `random` must be in the state from which the tree's other samplers draw its subspace. A
  /// rotation is added to `projections`, which must be empty.
  void start_tree(Samples samples, Random& random, Projections& projections) {
    sampler_.start_tree(random);
    if (!options_.projections.rotation) return;
    add_rotation(sampler_.columns(), samples, classes_, reader_, random, projections);
    components_.resize(projections.size());
    std::iota(components_.begin(), components_.end(), projections.column_count());
  }

  [[nodiscard]] const CellReader& reader() const { return reader_; }

  /// Calls `visit(batch, cells)`, which returns whether any of the batch's projections varies.
  template <class Visit>
  void for_each_batch(const NodeData& node, const Projections& projections, const Visit& visit) {
    if (options_.projections.rotation) visit_components(node, projections, visit);
    if (options_.projections.sparse || options_.projections.ridge) visit_oblique(node, visit);
  }

 private:
  /// In smaller nodes, projections gain no accuracy, and would make up most of the model.
  static constexpr Index kMinRows = 8;
  static constexpr Index kMinRidgeRows = 16;

  template <class Visit>
  void visit_components(const NodeData& node, const Projections& projections, const Visit& visit) {
    const Index count = std::ssize(components_);
    // All components in which two rows differ have the same gain.
    const Index per_node =
        std::min(node.split_samples.size() == 2 ? 1 : options_.columns.per_node, count);
    const bool skips_constant =
        options_.columns.skip_constant || per_node < options_.columns.per_node;
    bool has_variation = false;
    // Consecutive components share their columns, and their order is random in each tree.
    Index next = per_node < count ? node.random.below(count) : 0;
    for (Index drawn = 0; drawn < (has_variation || !skips_constant ? per_node : count);) {
      const Index lane_count =
          std::min<Index>(kBatchLanes, (drawn < per_node ? per_node : count) - drawn);
      batch_.lane_count = batch_.column_count = 0;
      for (; batch_.lane_count < lane_count; ++drawn) {
        add_component(components_[next], projections);
        next = next + 1 < count ? next + 1 : 0;
      }
      has_variation |= visit(batch_, reader_.read_cells(batch_, node.split_samples));
    }
  }

  void add_component(std::uint32_t feature, const Projections& projections) {
    const Index lane = batch_.lane_count++;
    batch_.features[lane] = feature;
    batch_.gain_factors[lane] = 1;
    // A lane's terms must keep their order, so each is looked up after the previous one.
    Index k = std::max<Index>(0, batch_.column_count - kRotationGroupSize);
    for (const auto& [column, weight, fraction] : projections.get_terms(feature)) {
      while (k < batch_.column_count && batch_.columns[k] != column) ++k;
      if (k == batch_.column_count) {
        batch_.columns[batch_.column_count++] = column;
        batch_.weights[k] = {};
      }
      batch_.weights[k++][lane] = weight;
    }
  }

  /// The projections of a batch combine the same few columns, so that one read serves all lanes.
  template <class Visit>
  void visit_oblique(const NodeData& node, const Visit& visit) {
    const ProjectionOptions& settings = options_.projections;
    const Index row_count = std::ssize(node.split_samples);
    if (sampler_.size() < 2 || row_count < kMinRows) return;
    const Index count =
        settings.per_node > 0 ? settings.per_node : std::llround(std::sqrt(sampler_.size()));
    for (Index remaining = count; remaining > 0; remaining -= kBatchLanes) {
      batch_.lane_count = 0;
      batch_.column_count = std::min(sampler_.size(), RidgeDirections::kMaxColumnCount);
      batch_.features = {};
      sampler_.start_node(node.random.bits());
      std::ranges::copy(sampler_.draw_columns(batch_.column_count), batch_.columns.begin());
      std::fill_n(batch_.weights.begin(), batch_.column_count, PerLane<float>{});
      const BatchCells cells = reader_.read_cells(batch_, node.split_samples);
      if (settings.ridge && row_count >= kMinRidgeRows) ridge_.add_lanes(node, cells, batch_);
      const Index lane_count =
          settings.per_node > 0 ? std::min<Index>(remaining, kBatchLanes) : kBatchLanes;
      while (settings.sparse && batch_.lane_count < lane_count) add_sparse_projection(node.random);
      if (batch_.lane_count > 0) visit(batch_, cells);
    }
  }

  /// It has two, three or four terms of ±1, with probabilities of 2:1:1. A repeated column replaces
  /// its term.
  void add_sparse_projection(Random& random) {
    const Index lane = batch_.lane_count++;
    batch_.gain_factors[lane] = 1;
    std::uint64_t bits = random.bits();
    Index k = random.below(batch_.column_count);
    const Index term_count = 2 + std::countr_zero(random.bits() | 4);
    for (Index term = 0; term < term_count; ++term, bits >>= 9) {
      batch_.weights[k][lane] = (bits & 1) != 0 ? 1 : -1;
      k += 1 + static_cast<Index>((bits >> 1 & 255) * (batch_.column_count - 1) >> 8);
      k -= k >= batch_.column_count ? batch_.column_count : 0;
    }
  }

  const Options& options_;
  const Matrix* classes_;
  ColumnSampler sampler_;
  CellReader reader_;
  RidgeDirections ridge_;
  ProjectionBatch batch_;
  std::vector<std::uint32_t> components_;
};

}  // namespace weald::detail
