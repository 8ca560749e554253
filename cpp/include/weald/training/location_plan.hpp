// The size and the tree options of a location model, which follow those of the forest it centres.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>

#include "weald/data/training_set.hpp"
#include "weald/splitting/feature_batch.hpp"
#include "weald/training/automatic_sizes.hpp"

namespace weald::detail {

struct LocationPlan {
  /// The trees take about a quarter of the time of the forest's own. The default forest of a large
  /// table has few trees, but its location must not, and then takes about as long.
  LocationPlan(const Options& forest, const TrainingSet& set, Index output_count) {
    // Each chain keeps a residual for each row and output, and each leaf a value for each output.
    constexpr Index kMaxResiduals = Index{1} << 26;
    constexpr Index kLargeTableTrees = 400;
    const Index large_table_trees = kLargeTableTrees *
                                    std::min(forest.trees, choose_tree_count(set.rows())) /
                                    choose_tree_count(set.rows());
    const Index tree_count =
        std::max(3 * forest.trees, 8 * large_table_trees) / (8 + output_count / 5);
    const Index affordable_repeats =
        kMaxResiduals / (kLocationFoldCount * set.rows() * output_count);
    chain_count = kLocationFoldCount *
                  std::clamp<Index>(std::min(tree_count / 180, affordable_repeats), 2, 8);
    max_steps = std::clamp<Index>(tree_count / chain_count, 12, 100);
    learning_rate = std::clamp(11 / static_cast<double>(max_steps), 0.3, 0.6);
    const auto row_count = static_cast<double>(set.rows());
    row_fraction = std::clamp(0.6 * std::sqrt(5000 / row_count), 0.15, 0.6) *
                   std::min(1.0, std::sqrt(1e6 / row_count));
    best_thresholds = make_tree_options(forest, set, false);
    const bool is_large = row_count >= 100'000;
    // With many rows, random thresholds gain nothing and need a table of all distinct values.
    random_thresholds = make_tree_options(forest, set, !is_large);
    min_gain = is_large ? 0.003 : 0;
  }

  Index chain_count;
  Index max_steps;
  double learning_rate;
  /// The fraction of a bag from which one tree learns.
  double row_fraction;
  /// The relative fall in the loss that counts as progress. Many rows resolve negligible gains.
  double min_gain;
  /// The trees of a chain alternate: the best thresholds find jumps, and random ones fit slopes.
  Options best_thresholds;
  Options random_thresholds;

 private:
  /// The caller's limits on leaves, depth and columns hold for these trees too. The settings that
  /// `TunedForest` chooses do not, as they size the neighbourhood of the residuals.
  [[nodiscard]] Options make_tree_options(const Options& forest, const TrainingSet& set,
                                          bool is_random) const {
    const Index depth_for_rows = std::bit_width(static_cast<std::uint64_t>(set.rows() / 150));
    const Index depth = std::clamp<Index>(depth_for_rows, 5, 11) + (is_random ? 1 : 0);
    Options options{.columns = forest.columns};
    // Half of the default candidates, in whole batches.
    const Index candidate_count = std::min(resolve_candidate_count(set.columns()), set.columns());
    options.columns.per_node =
        kBatchLanes * std::max<Index>(1, (candidate_count + kBatchLanes) / (2 * kBatchLanes));
    // In a deep tree, splits of a few rows would fit noise.
    const Index min_leaf_size = std::llround(row_fraction * static_cast<double>(set.rows()) / 2500);
    options.tree = {
        .min_samples_split = 6,
        .min_samples_leaf = std::max({forest.tree.min_samples_leaf, min_leaf_size, Index{2}}),
        .max_depth = forest.tree.max_depth > 0 ? std::min(forest.tree.max_depth, depth) : depth,
        .balance = 0,
        .random_thresholds = is_random,
        .prune = false};
    return options;
  }
};

}  // namespace weald::detail
