// Models that reuse the trees of other models.
#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <unordered_set>
#include <vector>

#include "weald/model/make_centered.hpp"

namespace weald {
namespace detail {

inline bool have_same_data(const Model& a, const Model& b) {
  const Forest& first = a.forest();
  const Forest& second = b.forest();
  return first.unit_count > 0 && first.unit_count == second.unit_count &&
         first.row_count == second.row_count && first.fingerprint == second.fingerprint &&
         first.row_units == second.row_units && first.row_weights == second.row_weights &&
         a.targets() == b.targets();
}

inline void require_mergeable(std::span<const Model> models) {
  require(!models.empty(), "models must hold at least 1 model to merge, got 0");
  const Model& first = models[0];
  std::unordered_set<std::uint64_t> seeds;
  for (std::size_t i = 0; i < models.size(); ++i) {
    const Model& model = models[i];
    const auto require_same = [&](bool is_same, const char* property, const auto&... values) {
      require(is_same, "models to merge must have the same ", property, ", but models 0 and ", i,
              " differ", values...);
    };
    const auto require_equal = [&](const char* property, auto expected, auto actual) {
      require_same(expected == actual, property, ": ", expected, " and ", actual);
    };
    model.require_capability(Capability::merging);
    require_equal("type", std::string_view(first.type().name), std::string_view(model.type().name));
    require_equal("honesty", Index{first.forest().honest}, Index{model.forest().honest});
    require_equal("number of target columns", first.targets().cols(), model.targets().cols());
    require_equal("number of columns", first.forest().column_count, model.forest().column_count);
    require_same(model.estimand().parameters() == first.estimand().parameters(), "parameters");
    require_same(model.schema.column_names == first.schema.column_names, "column names");
    require_same(model.schema.levels == first.schema.levels, "category levels");
    require_same(model.schema.ordered_levels == first.schema.ordered_levels,
                 "ordered levels in the same order");
    for (const auto& tree : model.forest().trees) {
      require(seeds.insert(tree->seed).second, "model ", i,
              " repeats a tree, because two forests have the same seed; give each its own");
    }
  }
}

/// Concatenates the models' training rows. The result has no out-of-bag rows and no standard
/// errors, and each model's sample weights are divided by their mean.
inline Model merge_different_data(std::span<const Model> models, const Context& context) {
  const Model& first = models[0];
  Forest merged;
  merged.column_count = first.forest().column_count;
  merged.honest = first.forest().honest;
  Index row_count = 0;
  bool is_weighted = false;
  bool has_units = false;
  for (const Model& model : models) {
    row_count += model.forest().row_count;
    is_weighted |= !model.forest().row_weights.empty();
    has_units |= !model.forest().row_units.empty();
  }
  require_count(row_count, kMaxRows, "training rows");
  Matrix targets(row_count, first.targets().cols());
  for (const Model& model : models) {
    const auto offset = static_cast<std::uint32_t>(merged.row_count);
    const Forest part = transform_trees(model.forest(), context, [&](Index, Tree& tree) {
      renumber_rows(tree, [=](std::uint32_t row) { return row + offset; });
      tree.in_bag = {};
    });
    merged.trees.insert(merged.trees.end(), part.trees.begin(), part.trees.end());
    targets.middleRows(merged.row_count, part.row_count) = model.targets();
    merged.row_count += part.row_count;
    for (std::uint32_t i = 0; has_units && i < part.row_count; ++i) {
      const std::uint32_t unit = part.row_units.empty() ? i : part.row_units[i];
      merged.row_units.push_back(unit == kNoUnit ? unit : unit + offset);
    }
    if (!is_weighted) continue;
    double mean_weight = 0;
    for (Index i = 0; i < part.row_count; ++i) {
      mean_weight += part.row_weight(i) / static_cast<double>(part.row_count);
    }
    for (Index i = 0; i < part.row_count; ++i) {
      merged.row_weights.push_back(part.row_weight(i) / mean_weight);
    }
  }
  return {std::move(merged), first.estimand(), std::move(targets), first.schema, context};
}

/// As `merge_different_data`, with row i of the result moved to `rows[i]`.
inline Model interleave_rows(std::span<const Model> models, std::span<const std::uint32_t> rows,
                             const Context& context) {
  const Model stacked = merge_different_data(models, context);
  const Index row_count = stacked.forest().row_count;
  require_size("rows", std::ssize(rows), row_count, "training row");
  std::vector<std::uint8_t> is_used(row_count);
  for (const std::uint32_t row : rows) {
    require(row < row_count && is_used[row]++ == 0, "rows must be a permutation of [0, ", row_count,
            "), but ", row, " is repeated or out of range");
  }
  Forest forest = transform_trees(stacked.forest(), context, [&](Index, Tree& tree) {
    renumber_rows(tree, [=](std::uint32_t row) { return rows[row]; });
  });
  Matrix targets(row_count, stacked.targets().cols());
  for (Index i = 0; i < row_count; ++i) {
    targets.row(rows[i]) = stacked.targets().row(i);
    if (!forest.row_weights.empty()) forest.row_weights[rows[i]] = stacked.forest().row_weights[i];
    if (!forest.row_units.empty()) forest.row_units[rows[i]] = stacked.forest().row_units[i];
  }
  return {std::move(forest), stacked.estimand(), std::move(targets), stacked.schema, context};
}

/// Models to merge, with their centring taken off.
struct MergeInputs {
  explicit MergeInputs(std::span<const Model> models) {
    for (const Model& model : models) {
      const bool is_centered_model = model.type() == Kind::centered;
      forests.push_back(is_centered_model ? model.components()[0] : model);
      if (is_centered_model) locations.push_back(model.components()[1]);
    }
    require_mergeable(forests);
    if (locations.size() < forests.size()) return;
    is_centered.assign(forests[0].outputs(), 1);
    for (const Model& model : models) {
      std::ranges::transform(is_centered,
                             model.estimand().get_parameter<std::vector<Index>>("is_centered"),
                             is_centered.begin(), std::logical_and());
    }
  }

  std::vector<Model> forests;
  std::vector<Model> locations;
  /// For each output, whether all models centre it. Empty if a model centres none.
  std::vector<Index> is_centered;
};

inline Forest concatenate_trees(std::span<const Model> models) {
  Forest merged = models[0].forest();
  for (const Model& model : models.subspan(1)) {
    const Forest& part = model.forest();
    merged.trees.insert(merged.trees.end(), part.trees.begin(), part.trees.end());
    merged.group_size = std::min(merged.group_size, part.group_size);
  }
  return merged;
}

/// The mean over all chains of location models of one training set.
inline Model merge_locations(std::span<const Model> locations, const Context& context) {
  Matrix mean = locations[0].targets();
  double total_count = 0;
  for (const Model& location : locations) {
    const auto count =
        static_cast<double>(location.find_predictor<LocationPredictor>()->chain_count());
    total_count += count;
    mean += count / total_count * (location.targets() - mean);
  }
  return {concatenate_trees(locations), Kind::location, std::move(mean), {}, context};
}

/// Merges the models of random partitions of a table. `rows` has the index in that table of each
/// row of the first model, then of the second, and so on.
inline Model merge_partitions(std::span<const Model> models, std::span<const std::uint32_t> rows,
                              const Context& context = {}) {
  const auto [forests, locations, is_centered] = MergeInputs(models);
  Model plain = interleave_rows(forests, rows, context);
  if (is_centered.empty()) return plain;
  return make_centered(plain, interleave_rows(locations, rows, context), is_centered, context);
}

/// The model of the first `tree_count` trees.
inline Model truncate_forest(const Model& model, Index tree_count, const Context& context = {}) {
  model.require_capability(Capability::merging);
  require_in_range("tree_count", tree_count, 1, model.forest().size());
  const auto [forests, locations, is_centered] = MergeInputs({&model, 1});
  Forest forest = model.forest();
  forest.trees.resize(tree_count);
  Model plain(std::move(forest), forests[0].estimand(), model.targets(), model.schema, context);
  return is_centered.empty() ? plain : make_centered(plain, locations[0], is_centered, context);
}

}  // namespace detail

/// One model with the trees of all `models`, in order. An output stays centred if all of them
/// centre it and have the same data: one location cannot stand for different populations.
inline Model merge(std::span<const Model> models, const Context& context = {}) {
  const auto [forests, locations, is_centered] = detail::MergeInputs(models);
  const Model& first = forests[0];
  for (const Model& model : std::span(forests).subspan(1)) {
    if (!detail::have_same_data(first, model))
      return detail::merge_different_data(forests, context);
  }
  Model plain(detail::concatenate_trees(forests), first.estimand(), first.targets(), first.schema,
              context);
  if (is_centered.empty()) return plain;
  return detail::make_centered(plain, detail::merge_locations(locations, context), is_centered,
                               context);
}

}  // namespace weald
