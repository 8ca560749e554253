// The training options and their defaults, which give an honest forest.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "weald/types.hpp"

namespace weald {

/// The default of the sizes that follow the table; see `training/automatic_sizes.hpp`.
inline constexpr std::int32_t kAutomatic = std::numeric_limits<std::int32_t>::min();

enum class ClassBalance : std::uint8_t {
  none,
  reweight,  // within each tree, all classes have equal weight
  resample,  // each tree draws equally many rows of every class
};

/// Sizes count sampling units: clusters if there are any, otherwise rows.
struct RowSampling {
  /// With replacement. Unclustered rows are then drawn in proportion to their sample weights,
  /// except that each tree holds out some of the heavy rows, so that all rows can be out of bag.
  bool bootstrap = false;
  /// 0.5 up to 125,000 rows, and less beyond.
  double fraction = kAutomatic;
  /// Overrides `fraction` if positive.
  Index count = 0;
  /// The number of trees that share a half-sample; 2 or more give standard errors. 0 is automatic.
  /// If `fraction` is above 0.5, they share a subsample of that fraction, and each uses all of it.
  Index group_size = 0;
  /// Divides each tree's sample into split samples, which choose the splits, and estimation
  /// samples, which become the leaf members.
  bool honesty = true;
  double honesty_fraction = 0.5;
  /// Subsamples each drawn cluster to the size of the smallest cluster.
  bool equalize_clusters = false;
  /// Sample weights are normalized within each leaf, as in scikit-learn, and not once over the
  /// forest weights. The bootstrap implies it.
  bool weigh_in_leaves = false;
  ClassBalance class_balance = ClassBalance::none;
};

struct ColumnSampling {
  /// The number of candidate columns in each node. 0 selects sqrt(column count) + 20.
  Index per_node = 0;
  /// The size of each tree's random subspace. 0 means all columns.
  Index per_tree = 0;
  /// Draws with replacement, so `per_node` may exceed the column count, and 0 selects 4/3 of it.
  /// Each draw gets its own threshold, so it requires `TreeOptions::random_thresholds`.
  bool with_replacement = false;
  /// Keep drawing while all candidates are constant in the node, as scikit-learn does.
  bool skip_constant = false;
  /// Empty, or each column's sampling weight. A column of weight 0 is never used.
  std::vector<double> weights{};
  /// Each node scores all columns, and draws its candidates in proportion to the square roots of
  /// their gain ratios, times their `weights`.
  bool weighted_subspace = false;
};

/// Candidates that are linear combinations of the numeric columns, each of them standardized.
struct ProjectionOptions {
  /// Sums and differences of a few random columns.
  bool sparse = false;
  /// Ridge regressions of the node's labels on a few random columns.
  bool ridge = false;
  /// The number of these two kinds in each node, beside its columns. 0 is automatic.
  Index per_node = 0;
  /// Each tree replaces the numeric columns by the principal components of random groups of three.
  bool rotation = false;

  [[nodiscard]] bool any() const { return sparse || ridge || rotation; }
};

/// Sizes count distinct split samples.
struct TreeOptions {
  /// 6 up to 25,000 rows, and more beyond.
  Index min_samples_split = kAutomatic;
  Index min_samples_leaf = 1;
  /// 0 means no limit.
  Index max_depth = 0;
  /// If positive, the tree grows best split first until it has this many leaves.
  Index max_leaves = 0;
  /// The fraction of a node's rows that each child must have. Thresholds beside a large block of
  /// tied rows are exempt, and so is the split of missing from observed values.
  double balance = 0.05;
  /// Subtracts this times (1 / left rows + 1 / right rows) from each gain.
  double imbalance_penalty = 0;
  double min_weight_fraction_leaf = 0;
  /// The minimum gain of a split, divided by the tree's total weight.
  double min_gain = 0;
  /// If positive, each grown tree is pruned to the subtree that maximizes its gains minus this for
  /// each split. It has the units of `min_gain`.
  double ccp_alpha = 0;
  /// Extra-trees: one uniform threshold for each candidate column.
  bool random_thresholds = false;
  /// Drop the splits that leave an honest leaf empty. Otherwise prediction skips such leaves.
  bool prune = true;
  /// Keep each split's gain, for impurity importance.
  bool keep_gains = false;
  /// Empty, or for each column 1 (increasing), -1 (decreasing) or 0 (unconstrained).
  std::vector<std::int8_t> monotone{};
};

struct Options {
  /// 2,000 up to 25,000 rows, falling to 250.
  Index trees = kAutomatic;
  /// The index of the first tree. A tree depends only on the seed and its index, so a forest can be
  /// trained in batches.
  Index first_tree = 0;
  std::uint64_t seed = 0;
  RowSampling rows{};
  ColumnSampling columns{};
  TreeOptions tree{};
  ProjectionOptions projections{};

  /// Breiman's forest: 100 bootstrap trees, grown until their leaves are pure.
  static Options classic(Index candidate_columns) {
    return {.trees = 100,
            .rows = {.bootstrap = true, .fraction = 1, .group_size = 1, .honesty = false},
            .columns = {.per_node = candidate_columns, .skip_constant = true},
            .tree = {.min_samples_split = 2, .balance = 0, .keep_gains = true}};
  }
};

namespace detail {

inline constexpr Index kMaxAutomaticGroupSize = 20;

/// The default of `RowSampling::group_size` gives about 100 groups: with fewer, some rows of a
/// small forest would never be out of bag.
inline Index resolve_group_size(const Options& options) {
  if (options.rows.group_size != 0) return options.rows.group_size;
  const bool fits_half_sample = !options.rows.bootstrap && options.rows.fraction <= 0.5;
  return fits_half_sample ? std::clamp<Index>(options.trees / 100, 2, kMaxAutomaticGroupSize) : 1;
}

/// The default of `ColumnSampling::per_node`.
inline Index resolve_candidate_count(Index column_count) {
  return std::llround(std::ceil(std::sqrt(column_count) + 20));
}

}  // namespace detail
}  // namespace weald
