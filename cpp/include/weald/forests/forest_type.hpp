// The descriptor of a forest: its named inputs, its typed options and its fit function.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "weald/model/model.hpp"
#include "weald/options.hpp"

namespace weald::detail {

using OptionPointer =
    std::variant<bool*, Index*, std::uint64_t*, double*, ClassBalance*, std::vector<std::int8_t>*,
                 std::vector<Index>*, std::vector<double>*>;

struct NamedOption {
  const char* name;
  OptionPointer value;
};

using NamedOptions = std::vector<NamedOption>;
/// Matrices with a row for each training row, by name.
using Inputs = std::map<std::string, MatrixView>;

/// The options of every forest, by their names in C and Python.
[[gnu::cold]] inline NamedOptions list_common_options(Options& options) {
  return {{"trees", &options.trees},
          {"first_tree", &options.first_tree},
          {"seed", &options.seed},
          {"bootstrap", &options.rows.bootstrap},
          {"fraction", &options.rows.fraction},
          {"count", &options.rows.count},
          {"group_size", &options.rows.group_size},
          {"honesty", &options.rows.honesty},
          {"honesty_fraction", &options.rows.honesty_fraction},
          {"equalize_clusters", &options.rows.equalize_clusters},
          {"weigh_in_leaves", &options.rows.weigh_in_leaves},
          {"columns_per_node", &options.columns.per_node},
          {"columns_per_tree", &options.columns.per_tree},
          {"columns_with_replacement", &options.columns.with_replacement},
          {"skip_constant", &options.columns.skip_constant},
          {"weighted_subspace", &options.columns.weighted_subspace},
          {"column_weights", &options.columns.weights},
          {"sparse_projections", &options.projections.sparse},
          {"ridge_projections", &options.projections.ridge},
          {"projections_per_node", &options.projections.per_node},
          {"rotation", &options.projections.rotation},
          {"min_samples_split", &options.tree.min_samples_split},
          {"min_samples_leaf", &options.tree.min_samples_leaf},
          {"max_depth", &options.tree.max_depth},
          {"max_leaves", &options.tree.max_leaves},
          {"balance", &options.tree.balance},
          {"imbalance_penalty", &options.tree.imbalance_penalty},
          {"min_weight_fraction_leaf", &options.tree.min_weight_fraction_leaf},
          {"min_gain", &options.tree.min_gain},
          {"ccp_alpha", &options.tree.ccp_alpha},
          {"random_thresholds", &options.tree.random_thresholds},
          {"prune", &options.tree.prune},
          {"keep_gains", &options.tree.keep_gains},
          {"monotone", &options.tree.monotone}};
}

inline OptionPointer find_option(const NamedOptions& options, std::string_view name) {
  std::string valid_names;
  for (const NamedOption& option : options) {
    if (option.name == name) return option.value;
    append_name(valid_names, option.name);
  }
  throw std::invalid_argument(
      format_message("unknown option '", name, "'; valid options: ", valid_names));
}

/// A subclass holds its own options, which start at their defaults. It also lists the model types
/// that it fits in a static array `kModelTypes`, for the registry.
class ForestType {
 public:
  [[gnu::noinline]] ForestType(const char* type_name, std::initializer_list<const char*> inputs)
      : name(type_name), input_names(inputs.begin(), inputs.end()) {}
  ForestType(const ForestType&) = delete;
  ForestType& operator=(const ForestType&) = delete;
  virtual ~ForestType() = default;

  /// The forest's own options, followed by the common ones.
  NamedOptions list_options() {
    NamedOptions all = list_own_options();
    for (const NamedOption& option : list_common_options(options_)) all.push_back(option);
    return all;
  }

  [[nodiscard]] Model fit(const TrainingSet& set, const Inputs& inputs,
                          const Context& context = {}) const {
    for (const std::string& input : input_names) {
      require(inputs.contains(input), "forest '", name, "' requires the input ", input);
    }
    for (const auto& [input, values] : inputs) {
      require(std::ranges::count(input_names, input) > 0, "forest '", name,
              "' does not accept the input ", input);
    }
    return train(set, inputs, context);
  }

  virtual NamedOptions list_own_options() = 0;
  /// Called by `fit`, with exactly the `input_names`.
  [[nodiscard]] virtual Model train(const TrainingSet& set, const Inputs& inputs,
                                    const Context& context) const = 0;

  const char* const name;
  const std::vector<std::string> input_names;

 protected:
  Options options_{};
};

/// Breiman's number of candidate columns in a node.
inline Index count_breiman_candidates(Index column_count, bool has_classes) {
  return std::max<Index>(
      1, has_classes ? static_cast<Index>(std::sqrt(column_count)) : column_count / 3);
}

/// Breiman's defaults. The number of candidate columns depends on the table, so it is still 0.
inline Options make_classic_defaults() {
  Options options = Options::classic(0);
  options.rows.weigh_in_leaves = true;  // also if the bootstrap is disabled
  return options;
}

}  // namespace weald::detail
