// A forest is a splitting rule that grows the trees, and an estimand that reads them. `fit` pairs
// any two; the other headers of this directory have the pairs that weald provides.
#pragma once

#include <utility>

#include "weald/forests/forest_type.hpp"
#include "weald/forests/responses.hpp"
#include "weald/model/equation_predictor.hpp"
#include "weald/training/trainer.hpp"

namespace weald {

/// Grows a forest with any rule. `targets` has the rows of positive weight; see `kept_rows`.
template <SplittingRule Rule>
Model fit(const TrainingSet& set, const Rule& rule, Estimand estimand, Matrix targets,
          const Options& options = {}, const Context& context = {},
          const detail::Strategies& strategies = {}) {
  const ModelType& type = estimand.type();
  detail::require(options.tree.monotone.empty() || type.allows_leaf_values,
                  "monotone constraints require a regression or classification forest, got model "
                  "type '",
                  type.name, "'");
  const bool has_classes = detail::contains_all(type.capabilities, Capability::classes);
  // Prediction intervals and standard errors use held-out queries.
  const bool stores_held_out = detail::contains_all(type.capabilities, Capability::distribution) ||
                               detail::resolve_group_size(options) > 1;
  Forest forest = detail::train_forest(
      set, rule, options, context, has_classes ? &targets : nullptr, strategies, stores_held_out);
  return {std::move(forest), std::move(estimand), set.expand_to_original_rows(std::move(targets)),
          set.schema(), context};
}

}  // namespace weald
