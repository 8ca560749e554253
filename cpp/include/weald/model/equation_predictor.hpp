// The predictor of every model type that averages leaf moments and solves an estimating equation.
#pragma once

#include <algorithm>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "weald/model/predictor.hpp"
#include "weald/prediction/moments.hpp"

namespace weald::detail {

template <Equation E>
class EquationPredictor : public LeafPredictor {
 public:
  EquationPredictor(const ModelState& state, E equation)
      : LeafPredictor(state, equation.outputs()), adapter_(std::move(equation)) {}

  [[nodiscard]] const E& equation() const { return equation_; }

  void predict(const Query& query, double* out, double* std_errors,
               const Context& context) const override {
    const Forest& forest = state_.forest;
    const MomentCollector collector(forest, equation_, get_tables(context));
    if (std_errors != nullptr || !is_neighbor_query(forest, query) ||
        HeldOutEstimates::compute_row_step(forest, output_count) > 1) {
      return collector.predict_rows(query, context, out, std_errors);
    }
    // Intervals repeat such queries, which take far longer than those of new rows.
    const auto predict_rows = [&](Query all_rows, double* values) {
      all_rows.trees = query.trees;
      collector.predict_rows(all_rows, context, values, nullptr);
    };
    const HeldOutEstimates& estimates = neighbor_estimates_.get_or_compute(
        [&] { return HeldOutEstimates(forest, output_count, predict_rows); });
    for (const std::uint32_t row : query.training_rows) {
      out = std::copy_n(estimates.find_row(row), output_count, out);
    }
  }

  void add_smoothing_bias(const Query& query, const double* estimates, double* std_errors,
                          const Context& context) const override {
    Predictor::add_smoothing_bias(query, estimates, std_errors, context);
    if (!std::is_same_v<E, ClassEquation> || output_count == 1) return;
    const double min_error =
        compute_min_probability_error(get_neighborhoods(context).effective_size);
    for (double& error : std::span(std_errors, query.rows() * output_count)) {
      error = std::max(error, min_error);
    }
  }

  void predict_by_tree(const Query& query, double* out, const Context& context) const override {
    MomentCollector(state_.forest, equation_, get_tables(context))
        .predict_by_tree(query, context, out);
  }

  [[nodiscard]] Matrix compute_leaf_estimates(const Tree& tree) const override {
    return adapter_.compute_leaf_estimates(tree);
  }

  [[nodiscard]] Decomposition decompose() const override {
    const bool is_linear = contains_all(state_.capabilities, Capability::sum_of_trees);
    return {{{&state_.forest, {0, state_.forest.size()}, &adapter_, is_linear}}};
  }

 protected:
  /// Built on first use, because a component of another model may never predict.
  [[nodiscard]] std::span<const LeafTable> get_tables(const Context& context) const {
    return tables_.get_or_compute(
        [&] { return build_leaf_tables(state_.forest, equation_, context); });
  }

 private:
  EquationAdapter<E> adapter_;
  const E& equation_ = adapter_.equation;
  LazyValue<std::vector<LeafTable>> tables_;
  LazyValue<HeldOutEstimates> neighbor_estimates_;
};

template <Equation E>
PredictorPointer make_equation_predictor(const ModelState& state, E equation) {
  return std::make_unique<EquationPredictor<E>>(state, std::move(equation));
}

/// Predicts the mean of the leaf values if the trees have any, and otherwise that of the targets.
inline PredictorPointer make_mean_predictor(const ModelState& state, const Context& /*context*/) {
  if (!state.has_leaf_values()) {
    return make_equation_predictor(state,
                                   MeanEquation(as_view(state.targets), state.forest.row_weights));
  }
  state.require_leaf_values(state.targets.cols());
  return make_equation_predictor(state, MeanEquation(state.targets.cols()));
}

}  // namespace weald::detail
