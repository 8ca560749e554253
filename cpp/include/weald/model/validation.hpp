// The checks that every model passes on construction, and the capabilities that it then has.
#pragma once

#include <algorithm>
#include <memory>
#include <string>

#include "weald/data/scaling.hpp"
#include "weald/limits.hpp"
#include "weald/model/predictor.hpp"
#include "weald/tree/error_scale.hpp"

namespace weald::detail {

/// The empty leaves of the trees that have any members.
inline Index count_empty_leaves(const Forest& forest) {
  Index count = 0;
  for (const auto& tree : forest.trees) {
    const std::uint32_t* starts = tree->leaf_starts.data();
    const Index leaf_count = tree->members.empty() ? 0 : tree->leaf_count();
    for (Index leaf = 0; leaf < leaf_count; ++leaf) count += starts[leaf] == starts[leaf + 1];
  }
  return count;
}

/// Why the sample weights prevent `Capability::sum_of_trees`, or an empty string.
inline std::string explain_unequal_weights(const Forest& forest) {
  double min = kInfinity;
  double max = 0;
  for (const double weight : forest.row_weights) {
    min = weight > 0 ? std::min(min, weight) : min;
    max = std::max(max, weight);
  }
  if (min >= max) return {};
  return format_message("it normalizes sample weights (max / min = ", max / min,
                        ") over all trees at once; refit without sample weights, or fit a classic "
                        "forest, which normalizes them within each leaf");
}

/// Why the groups of a merged forest have no common `compute_error_scale`, or an empty string.
inline std::string explain_unequal_groups(const Forest& forest) {
  const Index expected = count_group_units(forest, *forest.trees[0]);
  for (Index index = 1; index < forest.size(); ++index) {
    const Tree& tree = *forest.trees[index];
    if (tree.group == forest.trees[index - 1]->group) continue;
    if (const Index count = count_group_units(forest, tree); count != expected) {
      return format_message("it merges groups of trees that drew ", expected, " and ", count,
                            " rows or clusters; refit with one sample fraction");
    }
  }
  return {};
}

/// Why the forest rules out one capability of the model's type, or an empty string.
inline std::string explain_forest_limitation(const ModelState& state, Capability capability) {
  using enum Capability;
  const Forest& forest = state.forest;
  const bool needs_groups = capability == standard_errors || capability == influence;
  if ((needs_groups || capability == out_of_bag) && forest.unit_count == 0) {
    return "it is a merge of forests of different data or partitions, whose trees share no "
           "half-samples; refit one forest on all the data";
  }
  if (needs_groups && forest.group_size < 2) {
    return format_message("half-sample groups require group_size >= 2, got ", forest.group_size,
                          "; refit with such a group_size and without bootstrap");
  }
  if (needs_groups) {
    if (std::string reason = explain_unequal_groups(forest); !reason.empty()) return reason;
  }
  const auto has_projections = [](const auto& part) { return part->forest.has_projections(); };
  if ((capability == column_splits || capability == sum_of_trees) &&
      (has_projections(&state) || std::ranges::any_of(state.components, has_projections))) {
    return "its trees split on linear combinations of columns; fit a forest without projections or "
           "rotation";
  }
  if (capability == sum_of_trees) {
    if (forest.member_count() == 0) return "all its trees are empty; refit on more rows";
    if (const Index count = count_empty_leaves(forest); count > 0) {
      return format_message("it has ", count, " empty leaves; refit with prune enabled");
    }
    if (!state.has_leaf_values()) return explain_unequal_weights(forest);
  }
  return state.predictor->explain_missing(capability);
}

/// The error message for the first of `required` that the model lacks, or an empty string.
[[gnu::cold]] inline std::string explain_missing(const ModelState& state, Capability required) {
  const ModelType& type = state.estimand.type();
  for (const CapabilityInfo& info : kCapabilities) {
    if (!contains_all(required, info.value) || contains_all(state.capabilities, info.value)) {
      continue;
    }
    const std::string reason =
        contains_all(type.capabilities, info.value)
            ? explain_forest_limitation(state, info.value)
            : format_message("it ", type.description, "; fit ", info.alternative, " instead");
    return format_message("this model of type '", type.name, "' has no ", info.noun, ": ", reason);
  }
  return {};
}

inline void require_capability(const ModelState& state, Capability required) {
  if (contains_all(state.capabilities, required)) return;
  throw std::invalid_argument(explain_missing(state, required));
}

/// Validates the forest, the estimand, the targets and the components, and derives the rest.
[[gnu::noinline]] inline std::shared_ptr<const ModelState> make_model_state(
    ModelState contents, const Context& context) {
  auto state = std::make_shared<ModelState>(std::move(contents));
  const ModelType& type = state->estimand.type();
  const Matrix& targets = state->targets;
  require(std::ssize(state->components) == type.component_count, "model type '", type.name,
          "' requires ", type.component_count, " components, got ", state->components.size());
  require_count(state->forest.size(), kMaxTrees, "trees");
  require(targets.rows() == state->forest.row_count && targets.cols() > 0, "targets must have ",
          state->forest.row_count, " rows and at least 1 column, got ", targets.rows(), " x ",
          targets.cols());
  require_finite(as_view(targets), "targets");
  if (!type.allows_leaf_values || !state->has_leaf_values()) state->require_leaf_values(0);

  state->predictor = type.make_predictor(*state, context);
  require_count(state->predictor->output_count, kMaxOutputs * kMaxTreatments, "outputs");
  for (const CapabilityInfo& info : kCapabilities) {
    if (contains_all(type.capabilities, info.value) &&
        explain_forest_limitation(*state, info.value).empty()) {
      state->capabilities = state->capabilities | info.value;
    }
  }
  return state;
}

}  // namespace weald::detail
