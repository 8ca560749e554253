// Forests for the conditional mean.
#pragma once

#include <array>

#include "weald/forests/fit.hpp"
#include "weald/rules/absolute_error.hpp"
#include "weald/rules/deviance.hpp"
#include "weald/rules/mean.hpp"

namespace weald {
namespace Kind {

/// Targets: the responses. Under monotone constraints or absolute error, the leaves store their
/// values.
inline constexpr ModelType mean{
    .name = "mean",
    .code = 1,
    .description = "estimates a conditional mean",
    .capabilities = detail::kForestCapabilities | Capability::influence | Capability::distribution |
                    Capability::response_mean | Capability::leaf_averages |
                    Capability::sum_of_trees,
    .make_predictor = detail::make_mean_predictor,
    .allows_leaf_values = true};

}  // namespace Kind

namespace detail {

inline Matrix read_regression_targets(const TrainingSet& set, const Responses& y,
                                      const Options& options) {
  Matrix targets = kept_rows(set, y, "y");
  require(options.tree.monotone.empty() || y.cols() == 1,
          "monotone constraints require y with 1 column, got ", y.cols());
  return targets;
}

}  // namespace detail

/// Splits on squared error, or on the Tweedie deviance if `power` is 1 (Poisson) or more.
inline Model fit_regression(const TrainingSet& set, const Responses& y, const Options& options = {},
                            double power = 0, const Context& context = {},
                            const detail::Strategies& strategies = {}) {
  Matrix targets = detail::read_regression_targets(set, y, options);
  if (power == 0) {
    const detail::MeanRule rule(as_view(targets));
    return fit(set, rule, Kind::mean, std::move(targets), options, context, strategies);
  }
  return fit(set, detail::DevianceRule(as_view(targets), power), Kind::mean, targets, options,
             context, strategies);
}

/// Splits on absolute error, and averages the weighted medians of the leaves. The trees must not be
/// honest; see `Options::classic`.
inline Model fit_absolute_error(const TrainingSet& set, const Responses& y, Options options,
                                const Context& context = {},
                                const detail::Strategies& strategies = {}) {
  Matrix targets = detail::read_regression_targets(set, y, options);
  detail::require(!options.rows.honesty, "absolute_error requires honesty=false, got true");
  // The sum of the trees' stored values must not overflow.
  detail::require(targets.cwiseAbs().maxCoeff() <= 1e300,
                  "absolute_error requires |y| <= 1e300, got ", targets.cwiseAbs().maxCoeff());
  options.rows.weigh_in_leaves = true;
  const detail::AbsoluteErrorRule rule(as_view(targets));
  return fit(set, rule, Kind::mean, std::move(targets), options, context, strategies);
}

namespace detail {

template <bool kClassic>
struct RegressionForest : ForestType {
  static constexpr std::array kModelTypes{&Kind::mean};
  double power = 0;
  bool absolute_error = false;

  explicit RegressionForest(const char* type_name = kClassic ? "classic_regression" : "regression")
      : ForestType(type_name, {"y"}) {
    if (kClassic) options_ = make_classic_defaults();
  }
  NamedOptions list_own_options() override {
    return {{"power", &power}, {"absolute_error", &absolute_error}};
  }
  Model train(const TrainingSet& set, const Inputs& inputs, const Context& context) const override {
    return train_with(set, inputs, resolve_defaults(set), context, {});
  }

 protected:
  [[nodiscard]] Options resolve_defaults(const TrainingSet& set) const {
    Options options = options_;
    if (kClassic && options.columns.per_node == 0 && !options.columns.with_replacement) {
      options.columns.per_node = set.columns();
    }
    return options;
  }

  [[nodiscard]] Model train_with(const TrainingSet& set, const Inputs& inputs,
                                 const Options& options, const Context& context,
                                 const Strategies& strategies) const {
    require(!absolute_error || power == 0, "absolute_error requires power=0, got ", power);
    if (absolute_error)
      return fit_absolute_error(set, inputs.at("y"), options, context, strategies);
    return fit_regression(set, inputs.at("y"), options, power, context, strategies);
  }
};

}  // namespace detail
}  // namespace weald
