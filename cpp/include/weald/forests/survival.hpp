// Forests for censored times.
#pragma once

#include <array>

#include "weald/forests/fit.hpp"
#include "weald/rules/log_rank.hpp"

namespace weald {
namespace detail {

struct SurvivalPredictor : CollectorPredictor<SurvivalCollector> {
  using CollectorPredictor::CollectorPredictor;

  template <bool kByLeaf>
  static PredictorPointer make(const ModelState& state, const Context& context) {
    state.require_target_columns(2);
    return std::make_unique<SurvivalPredictor>(state, 1, kByLeaf, context);
  }

  void predict(const Query& query, double* out, double* /*std_errors*/,
               const Context& context) const override {
    collector.predict_risks(query, context, out);
  }
};

}  // namespace detail

namespace Kind {

/// Targets: the time and the event indicator. The estimate is a risk score.
inline constexpr ModelType survival{
    .name = "survival",
    .code = 9,
    .description = "computes survival curves from the times in its leaves",
    .capabilities = detail::kForestCapabilities | Capability::survival_curves,
    .make_predictor = detail::SurvivalPredictor::make<false>};

/// As `survival`, but from the mean of the leaves' hazards.
inline constexpr ModelType leaf_hazards{.name = "leaf_hazards",
                                        .code = 10,
                                        .description = survival.description,
                                        .capabilities = survival.capabilities,
                                        .make_predictor = detail::SurvivalPredictor::make<true>};

}  // namespace Kind

/// With `by_leaf`, the hazard is the mean of the leaves' hazards, as in a random survival forest.
inline Model fit_survival(const TrainingSet& set, const Responses& time, const Responses& event,
                          const Options& options = {}, bool by_leaf = false,
                          const Context& context = {}) {
  const Matrix outcomes = detail::concatenate_columns(detail::get_kept_column(set, time, "time"),
                                                      detail::get_kept_flags(set, event, "event"));
  return fit(set, detail::LogRankRule(as_view(outcomes), options.tree.balance),
             by_leaf ? Kind::leaf_hazards : Kind::survival, outcomes, options, context);
}

namespace detail {

struct SurvivalForest : ForestType {
  static constexpr std::array kModelTypes{&Kind::survival, &Kind::leaf_hazards};
  bool by_leaf = false;

  SurvivalForest() : ForestType("survival", {"y", "event"}) {}
  NamedOptions list_own_options() override { return {{"by_leaf", &by_leaf}}; }
  Model train(const TrainingSet& set, const Inputs& inputs, const Context& context) const override {
    return fit_survival(set, inputs.at("y"), inputs.at("event"), options_, by_leaf, context);
  }
};

}  // namespace detail
}  // namespace weald
