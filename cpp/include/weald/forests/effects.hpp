// Forests for treatment effects, with or without instruments.
#pragma once

#include <algorithm>
#include <array>

#include "weald/forests/fit.hpp"
#include "weald/prediction/effects.hpp"
#include "weald/rules/effects.hpp"

namespace weald {
namespace detail {

inline Stabilization make_stabilization(const TrainingSet& set, const Options& options,
                                        bool enabled) {
  const TreeOptions tree = resolve_sizes(options, set.rows(), set.unit_count()).tree;
  return {enabled, std::min(tree.min_samples_split - 1, kMaxRows), tree.balance};
}

template <bool kHasInstruments>
PredictorPointer make_effect_predictor(const ModelState& state, const Context& /*context*/) {
  const auto treatment_count = state.estimand.get_parameter<Index>("treatment_count");
  require_count(treatment_count, kMaxTreatments, "treatments");
  const Index response_count = state.targets.cols() - treatment_count * (kHasInstruments ? 2 : 1);
  require_count(response_count, kMaxOutputs, "responses");
  EffectEquation equation(as_view(state.targets), treatment_count, kHasInstruments,
                          state.forest.row_weights);
  return make_equation_predictor(state, std::move(equation));
}

}  // namespace detail

namespace Kind {

/// Targets: the responses, then the treatments.
inline constexpr ModelType effects{
    .name = "effects",
    .code = 5,
    .description = "solves for an effect once, from the moments of all its trees",
    .capabilities = detail::kForestCapabilities | Capability::influence | Capability::effects,
    .make_predictor = detail::make_effect_predictor<false>,
    .declare_parameters = [] { return Parameters{{"treatment_count", Index{}}}; }};

/// Targets: the responses, the treatments, then one instrument for each treatment.
inline constexpr ModelType instrumented{.name = "instrumented",
                                        .code = 6,
                                        .description = effects.description,
                                        .capabilities = effects.capabilities,
                                        .make_predictor = detail::make_effect_predictor<true>,
                                        .declare_parameters = effects.declare_parameters};

}  // namespace Kind

/// Estimates the slopes of `y` on the treatments `w`: responses × treatments for each row. Centre
/// both on their conditional means first, or confounding biases the splits.
inline Model fit_effects(const TrainingSet& set, const Responses& y, const Responses& w,
                         const Options& options = {}, bool stabilize = true,
                         const Context& context = {}) {
  detail::require_count(w.cols(), kMaxTreatments, "treatments");
  const Matrix outcomes = kept_rows(set, y, "y");
  const Matrix treatments = kept_rows(set, w, "treatment");
  const detail::EffectRule rule(as_view(outcomes), as_view(treatments), as_view(treatments),
                                detail::make_stabilization(set, options, stabilize));
  return fit(set, rule, {Kind::effects, {{"treatment_count", w.cols()}}},
             detail::concatenate_columns(outcomes, treatments), options, context);
}

/// As `fit_effects`, with one instrument in `z` for each treatment. For splitting only, the
/// instruments are mixed with the fraction `reduced_form_weight` of the treatments.
inline Model fit_instrumental(const TrainingSet& set, const Responses& y, const Responses& w,
                              const Responses& z, const Options& options = {},
                              bool stabilize = true, double reduced_form_weight = 0,
                              const Context& context = {}) {
  detail::require_count(w.cols(), kMaxTreatments, "treatments");
  detail::require_size("a row of instrument", z.cols(), w.cols(), "treatment");
  detail::require_in_range("reduced_form_weight", reduced_form_weight, 0, 1);
  const Matrix outcomes = kept_rows(set, y, "y");
  const Matrix treatments = kept_rows(set, w, "treatment");
  const Matrix instruments = kept_rows(set, z, "instrument");
  const Matrix mixed = (1 - reduced_form_weight) * instruments + reduced_form_weight * treatments;
  const detail::EffectRule rule(as_view(outcomes), as_view(treatments), as_view(mixed),
                                detail::make_stabilization(set, options, stabilize));
  Matrix targets =
      detail::concatenate_columns(detail::concatenate_columns(outcomes, treatments), instruments);
  return fit(set, rule, {Kind::instrumented, {{"treatment_count", w.cols()}}}, std::move(targets),
             options, context);
}

namespace detail {

struct EffectForest : ForestType {
  static constexpr std::array kModelTypes{&Kind::effects};
  bool stabilize = true;

  EffectForest() : ForestType("effects", {"y", "treatment"}) {}
  NamedOptions list_own_options() override { return {{"stabilize", &stabilize}}; }
  Model train(const TrainingSet& set, const Inputs& inputs, const Context& context) const override {
    return fit_effects(set, inputs.at("y"), inputs.at("treatment"), options_, stabilize, context);
  }
};

struct InstrumentalForest : ForestType {
  static constexpr std::array kModelTypes{&Kind::instrumented};
  bool stabilize = true;
  double reduced_form_weight = 0;

  InstrumentalForest() : ForestType("instrumental", {"y", "treatment", "instrument"}) {}
  NamedOptions list_own_options() override {
    return {{"stabilize", &stabilize}, {"reduced_form_weight", &reduced_form_weight}};
  }
  Model train(const TrainingSet& set, const Inputs& inputs, const Context& context) const override {
    return fit_instrumental(set, inputs.at("y"), inputs.at("treatment"), inputs.at("instrument"),
                            options_, stabilize, reduced_form_weight, context);
  }
};

}  // namespace detail
}  // namespace weald
