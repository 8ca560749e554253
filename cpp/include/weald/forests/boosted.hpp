// The sum of several regression forests.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include "weald/forests/regression.hpp"
#include "weald/model/combine.hpp"

namespace weald {
namespace detail {

/// Leaves store their estimate times the number of stages, so the sum of the stages is the mean
/// over all trees whenever every stage contributes the same total weight. Otherwise, as with
/// sample weights or out of bag, each stage is normalized separately.
class BoostedPredictor : public EquationPredictor<MeanEquation> {
 public:
  BoostedPredictor(const ModelState& state, Index stage_count, std::span<const double> row_weights)
      : EquationPredictor(state, MeanEquation(state.targets.cols(), row_weights)),
        stage_count_(stage_count),
        stage_size_(state.forest.size() / stage_count),
        is_weighted_(!row_weights.empty()),
        is_uniform_(!is_weighted_ && count_empty_leaves(state.forest) == 0),
        tree_indices_(state.forest.size()) {
    std::iota(tree_indices_.begin(), tree_indices_.end(), 0);
  }

  static PredictorPointer make(const ModelState& state, const Context& /*context*/) {
    const auto stage_count = state.estimand.get_parameter<Index>("stage_count");
    require(stage_count > 0 && state.forest.size() % stage_count == 0,
            "stage_count must be a positive divisor of the ", state.forest.size(), " trees, got ",
            stage_count);
    state.require_leaf_values(state.targets.cols());
    std::span<const double> row_weights = state.forest.row_weights;
    if (state.estimand.get_parameter<bool>("weigh_in_leaves")) row_weights = {};
    return std::make_unique<BoostedPredictor>(state, stage_count, row_weights);
  }

  void predict(const Query& query, double* out, double* /*std_errors*/,
               const Context& context) const override {
    if (!query.trees.empty() || (is_uniform_ && !query.out_of_bag)) {
      EquationPredictor::predict(query, out, nullptr, context);
      return;
    }
    std::vector<double> buffer;
    auto& estimates = query.workspace != nullptr ? query.workspace->stage_estimates : buffer;
    estimates.resize(query.rows() * output_count);
    std::fill_n(out, estimates.size(), 0.0);
    Query stage_query = query;
    for (Index stage = 0; stage < stage_count_; ++stage) {
      stage_query.trees = std::span(tree_indices_).subspan(stage * stage_size_, stage_size_);
      EquationPredictor::predict(stage_query, estimates.data(), nullptr, context);
      for (std::size_t i = 0; i < estimates.size(); ++i) {
        out[i] += estimates[i] / static_cast<double>(stage_count_);
      }
    }
  }

  [[nodiscard]] Decomposition decompose() const override {
    Decomposition result = EquationPredictor::decompose();
    if (is_uniform_) return result;
    result.terms.resize(stage_count_, Term(result.terms[0]));
    for (Index stage = 0; stage < stage_count_; ++stage) {
      result.terms[stage].trees = Range::make_chunk(stage, stage_size_, state_.forest.size());
      result.terms[stage].factor = 1 / static_cast<double>(stage_count_);
    }
    return result;
  }

  [[nodiscard]] bool is_out_of_bag(Index row) const override {
    const std::span trees(state_.forest.trees);
    for (Index stage = 0; stage < stage_count_; ++stage) {
      if (!is_out_of_bag_in(trees.subspan(stage * stage_size_, stage_size_), row)) return false;
    }
    return true;
  }

  [[nodiscard]] std::string explain_missing(Capability capability) const override {
    return capability == Capability::sum_of_trees && is_weighted_
               ? explain_unequal_weights(state_.forest)
               : "";
  }

 private:
  Index stage_count_;
  Index stage_size_;
  bool is_weighted_;
  bool is_uniform_;
  std::vector<std::uint32_t> tree_indices_;
};

}  // namespace detail

namespace Kind {

/// Targets: those of the first stage. The forest has the trees of each stage in turn. With
/// `weigh_in_leaves`, all leaves count equally, whatever the sample weights of their members.
inline constexpr ModelType boosted{
    .name = "boosted",
    .code = 12,
    .description = "is a sum of stages, each fitted to the residuals of the previous ones",
    .capabilities = Capability::response_mean | Capability::out_of_bag | Capability::sum_of_trees |
                    Capability::column_splits,
    .make_predictor = detail::BoostedPredictor::make,
    .declare_parameters =
        [] { return Parameters{{"stage_count", Index{}}, {"weigh_in_leaves", false}}; },
    .allows_leaf_values = true};

}  // namespace Kind

/// The sum of equally large models from `fit_regression` on one training set.
inline Model make_boosted(std::span<const Model> stages, const Context& context = {}) {
  detail::require_count(std::ssize(stages), kMaxTrees, "stages");
  const Model& first = stages[0];
  const std::vector factors(first.forest().size(), static_cast<double>(stages.size()));
  Forest sum;
  for (std::size_t i = 0; i < stages.size(); ++i) {
    const Model& stage = stages[i];
    detail::require(stage.type() == Kind::mean && !stage.state().has_leaf_values(), "stage ", i,
                    " must have model type 'mean' and no monotone constraints, got type '",
                    stage.type().name, "'");
    detail::require(
        stage.forest().size() == first.forest().size() && stage.outputs() == first.outputs(),
        "stage ", i, " must have ", first.forest().size(), " trees and ", first.outputs(),
        " outputs, as stage 0 has, got ", stage.forest().size(), " and ", stage.outputs());
    detail::require_same_table(first.forest(), stage.forest(), "all stages");
    detail::require(stage.forest().unit_count == first.forest().unit_count &&
                        stage.forest().row_units == first.forest().row_units &&
                        stage.forest().row_weights == first.forest().row_weights,
                    "stage ", i, " must have the sample weights and clusters of stage 0");
    Forest scaled = detail::scale_leaf_estimates(stage, factors, context);
    scaled.trees.insert(scaled.trees.begin(), sum.trees.begin(), sum.trees.end());
    sum = std::move(scaled);
  }
  const Estimand estimand{Kind::boosted,
                          {{"stage_count", std::ssize(stages)}, {"weigh_in_leaves", false}}};
  return {std::move(sum), estimand, first.targets(), first.schema, context};
}

}  // namespace weald
