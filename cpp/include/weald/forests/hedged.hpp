// A weighted sum of the trees of a regression forest (Beck, Kozbur and Wolf 2024).
#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "weald/forests/regression.hpp"
#include "weald/model/combine.hpp"

namespace weald {
namespace detail {

inline void validate_tree_weights(std::span<const double> tree_weights, const Forest& forest) {
  require_size("tree_weights", std::ssize(tree_weights), forest.size(), "tree");
  require_finite({tree_weights.data(), forest.size(), 1}, "tree_weights");
}

inline PredictorPointer make_hedged_predictor(const ModelState& state, const Context& context) {
  validate_tree_weights(state.estimand.get_parameter<std::vector<double>>("tree_weights"),
                        state.forest);
  return make_mean_predictor(state, context);
}

}  // namespace detail

namespace Kind {

/// Targets: the responses. Leaves store their estimate times the tree's weight and the tree count.
inline constexpr ModelType hedged{
    .name = "hedged",
    .code = 13,
    .description = "has tree weights that were chosen jointly, from all training rows",
    .capabilities =
        Capability::response_mean | Capability::sum_of_trees | Capability::column_splits,
    .make_predictor = detail::make_hedged_predictor,
    .declare_parameters = [] { return Parameters{{"tree_weights", std::vector<double>{}}}; },
    .allows_leaf_values = true};

}  // namespace Kind

/// The sum over the trees of a model from `fit_regression`, each times its weight.
inline Model make_hedged(const Model& model, std::span<const double> tree_weights,
                         const Context& context = {}) {
  detail::require(model.type() == Kind::mean, "a hedged forest requires model type 'mean', got '",
                  model.type().name, "'");
  detail::validate_tree_weights(tree_weights, model.forest());
  std::vector<double> factors;
  double total_weight = 0;
  for (const double weight : tree_weights) {
    factors.push_back(weight * static_cast<double>(tree_weights.size()));
    total_weight += weight;
  }
  // Any weighted mean of a constant is that constant, and scaled leaves would only add rounding.
  const bool is_constant = model.targets().minCoeff() == model.targets().maxCoeff() &&
                           std::abs(total_weight - 1) < 1e-12;
  const Estimand estimand{
      Kind::hedged, {{"tree_weights", std::vector(tree_weights.begin(), tree_weights.end())}}};
  return {is_constant ? model.forest() : detail::scale_leaf_estimates(model, factors, context),
          estimand, model.targets(), model.schema, context};
}

}  // namespace weald
