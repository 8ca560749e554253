// Forests for the effect of a treatment on a censored time.
#pragma once

#include <array>

#include "weald/forests/effects.hpp"
#include "weald/rules/causal_survival.hpp"

namespace weald {
namespace detail {

inline PredictorPointer make_ratio_predictor(const ModelState& state, const Context& /*context*/) {
  state.require_target_columns(2);
  return make_equation_predictor(state,
                                 RatioEquation(as_view(state.targets), state.forest.row_weights));
}

}  // namespace detail

namespace Kind {

/// Targets: a numerator and a denominator. The estimate is the ratio of their conditional means.
inline constexpr ModelType ratio{.name = "ratio",
                                 .code = 7,
                                 .description = effects.description,
                                 .capabilities = effects.capabilities,
                                 .make_predictor = detail::make_ratio_predictor};

}  // namespace Kind

/// `terms` has each row's censoring-adjusted numerator and denominator, its centred treatment,
/// and its event indicator.
inline Model fit_causal_survival(const TrainingSet& set, const Responses& terms,
                                 const Options& options = {}, bool stabilize = true,
                                 const Context& context = {}) {
  detail::require(terms.cols() == 4, "terms must have 4 columns, got ", terms.cols());
  const Matrix kept_terms = kept_rows(set, terms, "terms");
  const detail::CausalSurvivalRule rule(kept_terms,
                                        detail::make_stabilization(set, options, stabilize));
  return fit(set, rule, Kind::ratio, kept_terms.leftCols(2), options, context);
}

namespace detail {

struct CausalSurvivalForest : ForestType {
  static constexpr std::array kModelTypes{&Kind::ratio};
  bool stabilize = true;

  CausalSurvivalForest() : ForestType("causal_survival", {"y"}) {}
  NamedOptions list_own_options() override { return {{"stabilize", &stabilize}}; }
  Model train(const TrainingSet& set, const Inputs& inputs, const Context& context) const override {
    return fit_causal_survival(set, inputs.at("y"), options_, stabilize, context);
  }
};

}  // namespace detail
}  // namespace weald
