// Random ferns (Özuysal et al. 2010; Kursa 2014), with calibrated probabilities.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "weald/explain/fern_importance.hpp"
#include "weald/forests/classification.hpp"
#include "weald/prediction/oblivious_trees.hpp"
#include "weald/training/fern_trainer.hpp"

namespace weald {
namespace detail {

class FernPredictor : public EquationPredictor<FernEquation> {
 public:
  using EquationPredictor::EquationPredictor;

  static Parameters make_parameters(const std::vector<double>& class_factors = {},
                                    const Calibration& calibration = {}) {
    return {{"class_counts", std::vector{std::ssize(class_factors)}},
            {"class_factors", class_factors},
            {"score_scale", calibration.scale},
            {"intercepts", calibration.intercepts}};
  }

  static PredictorPointer make(const ModelState& state, const Context& /*context*/) {
    const Estimand& estimand = state.estimand;
    const auto& class_counts = estimand.get_parameter<std::vector<Index>>("class_counts");
    const auto& factors = estimand.get_parameter<std::vector<double>>("class_factors");
    const auto& intercepts = estimand.get_parameter<std::vector<double>>("intercepts");
    state.require_target_columns(1);
    require_size("class_counts", std::ssize(class_counts), 1, "target column");
    const Index class_count = validate_class_codes(state.targets, class_counts)[0];
    require_size("class_factors", std::ssize(factors), class_count, "class");
    require_size("intercepts", std::ssize(intercepts), class_count, "class");
    require_at_least("class_factors", std::ranges::min(factors), 0);
    return std::make_unique<FernPredictor>(
        state, FernEquation(as_view(state.targets), factors,
                            estimand.get_parameter<double>("score_scale"), intercepts));
  }

  /// A row that reaches only empty leaves has equal scores.
  void predict(const Query& query, double* out, double* std_errors,
               const Context& context) const override {
    const ObliviousTrees& trees =
        oblivious_trees_.get_or_compute([&] { return ObliviousTrees(state_.forest); });
    const MomentCollector collector(state_.forest, equation(), get_tables(context));
    if (trees.can_serve(query)) {
      trees.for_each_block(query, context, collector.cost(),
                           [&](const Block& block, Workspace& workspace) {
                             collector.predict_block(block, workspace, out);
                           });
    } else {
      collector.predict_rows(query, context, out, std_errors);
    }
    for (Index row = 0; row < query.rows(); ++row, out += output_count) {
      if (!std::isnan(*out) || (query.out_of_bag && !has_out_of_bag_tree(query, row))) continue;
      std::vector<double> state(equation().state_size());
      equation().solve(std::vector<double>(output_count).data(), out, state.data());
    }
  }

 private:
  [[nodiscard]] bool has_out_of_bag_tree(const Query& query, Index row) const {
    const Forest& forest = state_.forest;
    for (Index slot = 0; slot < query.tree_count(forest); ++slot) {
      const Tree& tree = *forest.trees[query.tree_index(slot)];
      if (!forest.is_in_bag(tree, query.training_row(row))) return true;
    }
    return false;
  }

  LazyValue<ObliviousTrees> oblivious_trees_;
};

inline void validate_fern_options(const Options& options, Index class_count) {
  constexpr Index kMaxCellCount = Index{1} << 22;
  const TreeOptions& tree = options.tree;
  require_in_range("max_depth", tree.max_depth, 1, kMaxFernDepth);
  require(class_count << tree.max_depth <= kMaxCellCount,
          "2^max_depth times the number of classes must be <= ", kMaxCellCount,
          ", got max_depth=", tree.max_depth, " and ", class_count, " classes");
  const auto require_disabled = [](const char* name, bool is_enabled) {
    require(!is_enabled, "ferns do not support the option ", name, ", but it is enabled");
  };
  require_disabled("honesty", options.rows.honesty);
  require_disabled("group_size", options.rows.group_size > 1);
  require_disabled("equalize_clusters", options.rows.equalize_clusters);
  require_disabled("columns_per_tree", options.columns.per_tree > 0);
  require_disabled("max_leaves", tree.max_leaves > 0);
  require_disabled("min_weight_fraction_leaf", tree.min_weight_fraction_leaf > 0);
  require_disabled("min_gain", tree.min_gain > 0);
  require_disabled("ccp_alpha", tree.ccp_alpha > 0);
  require_disabled("projections", options.projections.any());
  require_disabled("monotone", !tree.monotone.empty());
}

}  // namespace detail

namespace Kind {

/// Targets: class codes. `detail::FernEquation` describes the leaves and the parameters.
inline constexpr ModelType ferns{
    .name = "ferns",
    .code = 40,
    .description = "calibrates the summed log scores of all its ferns together",
    .capabilities = Capability::out_of_bag | Capability::classes | Capability::column_splits,
    .make_predictor = detail::FernPredictor::make,
    .declare_parameters = [] { return detail::FernPredictor::make_parameters(); }};

}  // namespace Kind

/// 1,000 ferns of 5 splits, each on a bootstrap sample.
inline Options make_fern_options() {
  Options options = detail::make_classic_defaults();
  options.trees = 1000;
  options.tree.max_depth = 5;
  return options;
}

/// Labels are 0, 1, ... A `class_count` of 0 is the largest label plus 1. Beside the sampling of
/// rows, ferns use the options `max_depth`, `min_samples_leaf` and the columns' weights.
inline Model fit_ferns(const TrainingSet& set, const Responses& labels,
                       const Options& options = make_fern_options(), Index class_count = 0,
                       const Context& context = {}) {
  Matrix codes = detail::get_kept_column(set, labels, "y");
  if (class_count == 0) class_count = detail::count_classes(codes, 0);
  detail::validate_class_codes(codes, {class_count});
  Options resolved = detail::resolve_options(options, set, nullptr);
  resolved.rows.weigh_in_leaves = true;
  detail::validate_fern_options(resolved, class_count);
  auto [forest, class_factors, calibration] =
      detail::train_ferns(set, codes, class_count, resolved, context);
  return {std::move(forest),
          {Kind::ferns, detail::FernPredictor::make_parameters(class_factors, calibration)},
          set.expand_to_original_rows(std::move(codes)),
          set.schema(),
          context};
}

namespace detail {

struct FernForest : ForestType {
  static constexpr std::array kModelTypes{&Kind::ferns};
  std::vector<Index> class_counts;

  FernForest() : ForestType("ferns", {"y"}) { options_ = make_fern_options(); }
  NamedOptions list_own_options() override { return {{"class_counts", &class_counts}}; }
  Model train(const TrainingSet& set, const Inputs& inputs, const Context& context) const override {
    if (!class_counts.empty())
      require_size("class_counts", std::ssize(class_counts), 1, "column of y");
    const Index count =
        class_counts.empty() ? std::ssize(set.schema().output_names) : class_counts[0];
    return fit_ferns(set, inputs.at("y"), options_, count, context);
  }
};

}  // namespace detail
}  // namespace weald
