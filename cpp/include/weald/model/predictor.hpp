// The immutable contents of a model, and the interface through which its type predicts from them.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "weald/detail/lazy_value.hpp"
#include "weald/model/decomposition.hpp"
#include "weald/model/estimand.hpp"
#include "weald/prediction/neighborhoods.hpp"
#include "weald/prediction/response_index.hpp"
#include "weald/prediction/shift.hpp"

namespace weald::detail {

/// Never moved, because the predictor points into it.
struct ModelState {
  Forest forest;
  Estimand estimand;
  /// A row for each training row. The model type defines the columns.
  Matrix targets;
  /// If there are any, `forest` and `targets` are those of the first.
  std::vector<std::shared_ptr<const ModelState>> components{};
  PredictorPointer predictor{};
  LazyValue<ResponseIndex> target_index{};
  Capability capabilities = Capability::none;

  /// A composite uses its first component's copy, so that they share one held-out index.
  [[nodiscard]] const Forest& get_forest() const {
    return components.empty() ? forest : components[0]->forest;
  }

  [[nodiscard]] const ResponseIndex& get_target_index() const {
    return target_index.get_or_compute([&] { return ResponseIndex(forest, as_view(targets)); });
  }

  [[nodiscard]] bool has_leaf_values() const { return !forest.trees[0]->values.empty(); }

  void require_target_columns(Index count) const {
    require(targets.cols() == count, "model type '", estimand.type().name, "' requires ", count,
            " target columns, got ", targets.cols());
  }

  void require_leaf_values(Index values_per_leaf) const {
    for (const auto& tree : forest.trees) {
      require(std::ssize(tree->values) == tree->leaf_count() * values_per_leaf, "a tree of type '",
              estimand.type().name, "' with ", tree->leaf_count(), " leaves must have ",
              values_per_leaf, " values per leaf, got ", tree->values.size(), " in total");
    }
  }
};

/// The conditional distributions of one query: a forest weights the shifted `responses`.
struct Distribution {
  const ResponseIndex& responses;
  Shift shift{};
  /// Owns `shift.offsets`, unless the query's workspace does.
  std::vector<double> offset_buffer{};
};

/// `Model` checks the capabilities before it calls a predictor.
class Predictor {
 public:
  Predictor(const ModelState& state, Index outputs) : output_count(outputs), state_(state) {}
  Predictor(const Predictor&) = delete;
  Predictor& operator=(const Predictor&) = delete;
  virtual ~Predictor() = default;

  /// Writes rows × `output_count` estimates and, unless `std_errors` is null, sampling errors.
  virtual void predict(const Query& query, double* out, double* std_errors,
                       const Context& context) const = 0;

  /// As `predict`, with errors that allow for smoothing bias. `sampling_errors` may be null.
  virtual void predict_with_bias(const Query& query, double* out, double* std_errors,
                                 double* sampling_errors, const Context& context) const {
    predict(query, out, std_errors, context);
    if (sampling_errors != nullptr)
      std::copy_n(std_errors, query.rows() * output_count, sampling_errors);
    add_smoothing_bias(query, out, std_errors, context);
  }

  /// Replaces the sampling errors of `predict` by total errors.
  virtual void add_smoothing_bias(const Query& query, const double* estimates, double* std_errors,
                                  const Context& context) const {
    const Neighborhoods& neighborhoods = get_neighborhoods(context);
    detail::add_smoothing_bias(state_.get_forest(), neighborhoods, get_held_out_estimates(context),
                               query, output_count, context, estimates, std_errors);
  }

  [[nodiscard]] const Neighborhoods& get_neighborhoods(const Context& context) const {
    return neighborhoods_.get_or_compute(
        [&] { return Neighborhoods(state_.get_forest(), context); });
  }

  /// The points of the model's distributions, before any shift.
  [[nodiscard]] virtual const ResponseIndex& get_responses() const {
    return state_.get_target_index();
  }

  [[nodiscard]] virtual Distribution compute_distribution(const Query& /*query*/,
                                                          const Context& /*context*/) const {
    return {get_responses()};
  }

  [[nodiscard]] virtual Decomposition decompose() const { return {}; }

  /// Whether enough trees did not draw this training row to predict it out of bag.
  [[nodiscard]] virtual bool is_out_of_bag(Index row) const {
    return is_out_of_bag_in(state_.forest.trees, row);
  }

  /// Why this model lacks a capability of its type, or an empty string.
  [[nodiscard]] virtual std::string explain_missing(Capability /*capability*/) const { return {}; }

  const Index output_count;

 protected:
  [[nodiscard]] bool is_out_of_bag_in(std::span<const std::shared_ptr<const Tree>> trees,
                                      Index row) const {
    return std::ranges::any_of(
        trees, [&](const auto& tree) { return !state_.forest.is_in_bag(*tree, row); });
  }

  [[nodiscard]] const HeldOutEstimates& get_held_out_estimates(const Context& context) const {
    const auto predict_rows = [&](const Query& query, double* out) {
      predict(query, out, nullptr, context);
    };
    return held_out_estimates_.get_or_compute(
        [&] { return HeldOutEstimates(state_.get_forest(), output_count, predict_rows); });
  }

  const ModelState& state_;

 private:
  LazyValue<Neighborhoods> neighborhoods_;
  LazyValue<HeldOutEstimates> held_out_estimates_;
};

/// A predictor whose collector also serves calls other than `predict`.
template <class Collector>
class CollectorPredictor : public Predictor {
 public:
  template <class... Arguments>
  CollectorPredictor(const ModelState& state, Index outputs, const Arguments&... arguments)
      : Predictor(state, outputs), collector(state.forest, as_view(state.targets), arguments...) {}

  const Collector collector;
};

/// A predictor for which each leaf has an estimate of its own.
class LeafPredictor : public Predictor {
 public:
  using Predictor::Predictor;

  /// Writes rows × trees × `output_count` estimates, with NaN where a tree is unusable.
  virtual void predict_by_tree(const Query& query, double* out, const Context& context) const = 0;

  /// Leaves × `output_count`, with zeros for empty leaves.
  [[nodiscard]] virtual Matrix compute_leaf_estimates(const Tree& tree) const = 0;
};

}  // namespace weald::detail
