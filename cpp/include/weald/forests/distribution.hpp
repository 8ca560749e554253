// Forests for the whole conditional distribution.
#pragma once

#include <array>
#include <vector>

#include "weald/data/robust_scaling.hpp"
#include "weald/forests/centering.hpp"
#include "weald/forests/regression.hpp"
#include "weald/rules/mmd.hpp"

namespace weald {
namespace Kind {

/// Targets: the responses. The estimate is their mean.
inline constexpr ModelType distribution{.name = "distribution",
                                        .code = 0,
                                        .description = "estimates a conditional distribution",
                                        .capabilities = mean.capabilities,
                                        .make_predictor = detail::make_mean_predictor};

}  // namespace Kind

struct DistributionOptions {
  /// Split on the mean only, and not on the whole distribution.
  bool cart = false;
  KernelOptions kernel{};
  /// Empty, or a divisor for each output, which overrides `kernel.scale_response`.
  std::vector<double> output_scales{};
  /// Centre each continuous output on a location model, if that lowers its out-of-bag CRPS. The
  /// trees and the forest weights are the same either way.
  bool centering = true;
};

namespace detail {

inline Model fit_plain_distribution(const TrainingSet& set, const Responses& y,
                                    const Options& options, DistributionOptions settings,
                                    const Context& context) {
  Matrix targets = kept_rows(set, y, "y");
  Matrix split_targets = targets;
  if (const std::vector<double>& scales = settings.output_scales; !scales.empty()) {
    require_size("output_scales", std::ssize(scales), y.cols(), "column of y");
    split_targets = shrink_outliers(as_view(targets), as_view(targets));
    for (Index k = 0; k < y.cols(); ++k) {
      require(scales[k] > 0, "output_scales[", k, "] must be > 0, got ", scales[k]);
      split_targets.col(k) /= scales[k];
    }
    require_finite(as_view(split_targets), "y / output_scales");
    settings.kernel.scale_response = false;
  }
  const MatrixView unscaled = as_view(split_targets);
  if (!settings.cart) {
    const MmdRule rule(unscaled, settings.kernel, options.seed);
    return fit(set, rule, Kind::distribution, std::move(targets), options, context);
  }
  split_targets = settings.kernel.scale_response ? standardize_robustly(unscaled)
                                                 : shrink_outliers(unscaled, unscaled);
  return fit(set, MeanRule(as_view(split_targets)), Kind::distribution, std::move(targets), options,
             context);
}

}  // namespace detail

inline Model fit_distribution(const TrainingSet& set, const Responses& y,
                              const Options& options = {}, const DistributionOptions& settings = {},
                              const Context& context = {}) {
  Model plain = detail::fit_plain_distribution(set, y, options, settings, context);
  if (!settings.centering) return plain;
  const std::optional<Model> location = detail::fit_location(set, y, options, context);
  return location ? detail::center_distribution(plain, *location, context) : plain;
}

namespace detail {

inline NamedOptions list_kernel_options(KernelOptions& kernel) {
  return {{"frequencies", &kernel.frequencies},
          {"bandwidth", &kernel.bandwidth},
          {"scale_response", &kernel.scale_response},
          {"scale_nodes", &kernel.scale_nodes}};
}

struct DistributionForest : ForestType {
  static constexpr std::array kModelTypes{&Kind::distribution, &Kind::location, &Kind::centered};
  DistributionOptions settings{};

  DistributionForest() : ForestType("distribution", {"y"}) {}
  NamedOptions list_own_options() override {
    NamedOptions own = list_kernel_options(settings.kernel);
    own.push_back({"cart", &settings.cart});
    own.push_back({"output_scales", &settings.output_scales});
    own.push_back({"centering", &settings.centering});
    return own;
  }
  Model train(const TrainingSet& set, const Inputs& inputs, const Context& context) const override {
    return fit_distribution(set, inputs.at("y"), options_, settings, context);
  }
};

}  // namespace detail
}  // namespace weald
