// Forests for conditional quantiles.
#pragma once

#include <array>
#include <vector>

#include "weald/forests/fit.hpp"
#include "weald/rules/mean.hpp"
#include "weald/rules/quantile.hpp"

namespace weald {
namespace detail {

inline std::vector<double> get_default_levels() { return {0.5}; }
inline std::vector<double> get_default_split_levels() { return {0.1, 0.5, 0.9}; }

class QuantilePredictor : public Predictor {
 public:
  QuantilePredictor(const ModelState& state, std::span<const double> levels)
      : Predictor(state, std::ssize(levels)), levels_(levels) {}

  static PredictorPointer make(const ModelState& state, const Context& /*context*/) {
    const auto& levels = state.estimand.get_parameter<std::vector<double>>("levels");
    require_levels(levels);
    state.require_target_columns(1);
    return std::make_unique<QuantilePredictor>(state, levels);
  }

  void predict(const Query& query, double* out, double* /*std_errors*/,
               const Context& context) const override {
    compute_quantiles(get_responses(), query, levels_, context, out);
  }

 private:
  std::span<const double> levels_;
};

}  // namespace detail

namespace Kind {

/// Targets: one response.
inline constexpr ModelType quantiles{
    .name = "quantiles",
    .code = 2,
    .description = "takes quantiles of the rows of all its leaves together",
    .capabilities =
        detail::kForestCapabilities | Capability::distribution | Capability::leaf_averages,
    .make_predictor = detail::QuantilePredictor::make,
    .declare_parameters = [] { return Parameters{{"levels", std::vector<double>{}}}; }};

}  // namespace Kind

/// Predicts the quantiles at `levels`. Splits at `split_levels`, or on the mean if that is empty.
inline Model fit_quantiles(
    const TrainingSet& set, const Responses& y, const Options& options = {},
    const std::vector<double>& levels = detail::get_default_levels(),
    const std::vector<double>& split_levels = detail::get_default_split_levels(),
    const Context& context = {}) {
  const Matrix targets = detail::get_kept_column(set, y, "y");
  detail::require(!levels.empty(), "levels must have at least 1 value, got 0");
  detail::require_levels(levels);
  detail::require_levels(split_levels);
  const Estimand estimand{Kind::quantiles, {{"levels", levels}}};
  if (split_levels.empty()) {
    return fit(set, detail::MeanRule(as_view(targets)), estimand, targets, options, context);
  }
  return fit(set, detail::QuantileRule(as_view(targets), split_levels), estimand, targets, options,
             context);
}

namespace detail {

struct QuantileForest : ForestType {
  static constexpr std::array kModelTypes{&Kind::quantiles};
  std::vector<double> levels = get_default_levels();
  std::vector<double> split_levels = get_default_split_levels();

  QuantileForest() : ForestType("quantiles", {"y"}) {}
  NamedOptions list_own_options() override {
    return {{"levels", &levels}, {"split_levels", &split_levels}};
  }
  Model train(const TrainingSet& set, const Inputs& inputs, const Context& context) const override {
    return fit_quantiles(set, inputs.at("y"), options_, levels, split_levels, context);
  }
};

}  // namespace detail
}  // namespace weald
