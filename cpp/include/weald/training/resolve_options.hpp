// The valid range of each training option.
#pragma once

#include <cmath>

#include "weald/data/training_set.hpp"
#include "weald/training/automatic_sizes.hpp"

namespace weald::detail {

inline void validate_tree_options(const Options& options, const TrainingSet& set) {
  const TreeOptions& tree = options.tree;
  require_at_least("min_samples_split", tree.min_samples_split, 2);
  require_in_range("min_samples_leaf", tree.min_samples_leaf, 1, kMaxRows);
  require_at_least("max_depth", tree.max_depth, 0);
  require_at_least("max_leaves", tree.max_leaves, 0);
  require_in_range("balance", tree.balance, 0, 0.5);
  require_in_range("min_weight_fraction_leaf", tree.min_weight_fraction_leaf, 0, 0.5);
  require_at_least("imbalance_penalty", tree.imbalance_penalty, 0);
  require_at_least("min_gain", tree.min_gain, 0);
  require_at_least("ccp_alpha", tree.ccp_alpha, 0);
  require(tree.random_thresholds || !options.columns.with_replacement,
          "columns_with_replacement requires random_thresholds=true, got false");
  if (tree.monotone.empty()) return;
  require_size("monotone", std::ssize(tree.monotone), set.columns(), "column");
  require(!options.rows.honesty, "monotone constraints require honesty=false, got honesty=true");
  for (const auto& [column, levels] : set.schema().levels) {
    require(tree.monotone[column] == 0, "monotone must be 0 for categorical column ", column,
            ", got ", tree.monotone[column]);
  }
}

/// `classes` is null unless the forest classifies.
inline void validate_row_sampling(const RowSampling& rows, const TrainingSet& set,
                                  const Matrix* classes) {
  require_in_range("count", rows.count, 0, kMaxRows);
  require(rows.fraction > 0 && rows.fraction <= 1, "fraction must be in (0, 1], got ",
          rows.fraction);
  require(rows.honesty_fraction > 0 && rows.honesty_fraction < 1,
          "honesty_fraction must be in (0, 1), got ", rows.honesty_fraction);
  require_at_least("group_size", rows.group_size, 0);
  require(rows.group_size <= 1 || (!rows.bootstrap && rows.fraction < 1),
          "half-sample groups (group_size=", rows.group_size,
          ") require fraction < 1 and bootstrap=0, got fraction=", rows.fraction,
          " and bootstrap=", rows.bootstrap);
  require(!rows.equalize_clusters || set.weights().empty(),
          "equalize_clusters requires equal sample weights, got unequal ones");
  if (rows.class_balance == ClassBalance::none) return;
  require(classes != nullptr, "class_balance requires a classification forest, got class_balance=",
          static_cast<int>(rows.class_balance));
  require(rows.class_balance != ClassBalance::resample ||
              (rows.bootstrap && !set.is_clustered() && classes->cols() == 1),
          "class-balanced sampling requires bootstrap=1, 1 output and no clusters, got bootstrap=",
          rows.bootstrap, ", ", classes->cols(), " outputs and ",
          set.is_clustered() ? set.unit_count() : 0, " clusters");
}

inline void validate_column_sampling(const ColumnSampling& columns, Index column_count) {
  require_at_least("columns_per_node", columns.per_node, 0);
  require_at_least("columns_per_tree", columns.per_tree, 0);
  if (columns.with_replacement) {
    require_in_range("columns_per_node", columns.per_node, 0, kMaxDrawsPerColumn * column_count);
  }
  if (columns.weights.empty()) return;
  require_size("column_weights", std::ssize(columns.weights), column_count, "column");
  for (Index column = 0; column < column_count; ++column) {
    const double weight = columns.weights[column];
    require(weight >= 0 && std::isfinite(weight), "column_weights must be finite and >= 0, got ",
            weight, " for column ", column);
  }
}

/// Validates `options`, and replaces the automatic values.
inline Options resolve_options(Options options, const TrainingSet& set, const Matrix* classes) {
  options = resolve_sizes(options, set.rows(), set.unit_count());
  require_count(options.trees, kMaxTrees, "trees");
  require_in_range("first_tree", options.first_tree, 0, kMaxTrees);
  validate_tree_options(options, set);
  validate_row_sampling(options.rows, set, classes);
  validate_column_sampling(options.columns, set.columns());
  require_in_range("projections_per_node", options.projections.per_node, 0, kMaxColumns);
  require(!options.projections.any() || !options.tree.random_thresholds,
          "projections and rotation require random_thresholds=false, got true");
  require(!options.projections.any() || !options.columns.weighted_subspace,
          "projections and rotation require weighted_subspace=false, got true");
  require(!options.columns.with_replacement || !options.columns.weighted_subspace,
          "columns_with_replacement requires weighted_subspace=false, got true");
  RowSampling& rows = options.rows;
  rows.group_size = resolve_group_size(options);
  rows.weigh_in_leaves |= rows.bootstrap || rows.class_balance != ClassBalance::none;
  if (options.columns.per_node == 0) {
    options.columns.per_node = options.columns.with_replacement
                                   ? ceil_div(4 * set.columns(), 3)
                                   : resolve_candidate_count(set.columns());
  }
  return options;
}

}  // namespace weald::detail
