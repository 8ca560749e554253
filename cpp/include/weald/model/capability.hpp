// The operations that a model may support.
#pragma once

#include <array>
#include <cstdint>

namespace weald {

/// Bit flags. A model has those of its type, except where its forest rules one out.
enum class Capability : std::uint16_t {
  none = 0,
  /// Forest weights on the training rows define the estimate.
  weights = 1 << 0,
  /// The trees form half-sample groups of one training set.
  standard_errors = 1 << 1,
  /// Those groups and an estimating equation, so that `predict` computes standard errors.
  influence = 1 << 2,
  out_of_bag = 1 << 3,
  /// The estimate is the mean of one leaf value from each tree, so the trees can be exported.
  sum_of_trees = 1 << 4,
  /// Trees can be added or removed.
  merging = 1 << 5,
  /// Quantiles, CDFs and other functionals of the conditional distribution of the targets.
  distribution = 1 << 6,
  /// The estimate is the conditional mean of the first `outputs()` target columns.
  response_mean = 1 << 7,
  /// Each leaf stands for its mean response or its class fractions.
  leaf_averages = 1 << 8,
  classes = 1 << 9,
  survival_curves = 1 << 10,
  effects = 1 << 11,
  arm_distributions = 1 << 12,
  /// Each split reads one column of X, which SHAP values and projected forests need.
  column_splits = 1 << 13,
};

constexpr Capability operator|(Capability left, Capability right) {
  return Capability(static_cast<std::uint16_t>(left) | static_cast<std::uint16_t>(right));
}

namespace detail {

constexpr bool contains_all(Capability available, Capability required) {
  return (available | required) == available;
}

/// The capabilities of any model that reads one forest through its weights.
inline constexpr Capability kForestCapabilities =
    Capability::weights | Capability::standard_errors | Capability::out_of_bag |
    Capability::merging | Capability::column_splits;

struct CapabilityInfo {
  Capability value;
  /// The member of Python's enum.
  const char* name;
  /// These complete "the model has no ..." and "fit ... instead".
  const char* noun;
  const char* alternative;
};

inline constexpr auto kCapabilities = std::to_array<CapabilityInfo>({
    {Capability::weights, "WEIGHTS", "forest weights", "a single forest"},
    {Capability::standard_errors, "STANDARD_ERRORS", "standard errors", "a single honest forest"},
    {Capability::influence, "INFLUENCE", "estimating equation for standard errors",
     "a single honest forest for means, classes or effects"},
    {Capability::out_of_bag, "OUT_OF_BAG", "out-of-bag rows", "a forest of equally weighted trees"},
    {Capability::sum_of_trees, "SUM_OF_TREES", "representation as a mean of leaf values",
     "a distribution, regression or classification forest"},
    {Capability::merging, "MERGING", "independent trees to merge or remove",
     "one forest with the required number of trees"},
    {Capability::distribution, "DISTRIBUTION", "conditional distribution",
     "a distribution, regression or quantile forest"},
    {Capability::response_mean, "RESPONSE_MEAN", "conditional mean as its estimate",
     "a distribution or regression forest"},
    {Capability::leaf_averages, "LEAF_AVERAGES", "trees that predict leaf means or class fractions",
     "a distribution, regression or classification forest"},
    {Capability::classes, "CLASSES", "class probabilities", "a classification forest"},
    {Capability::survival_curves, "SURVIVAL_CURVES", "survival curves", "a survival forest"},
    {Capability::effects, "EFFECTS", "treatment effects", "a causal forest"},
    {Capability::arm_distributions, "ARM_DISTRIBUTIONS", "distributions of treatment arms",
     "a causal distribution forest"},
    {Capability::column_splits, "COLUMN_SPLITS", "trees whose splits each read one column",
     "a random forest"},
});

}  // namespace detail
}  // namespace weald
