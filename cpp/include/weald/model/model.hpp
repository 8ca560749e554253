// A forest together with what it estimates. Every call is const and thread-safe.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "weald/model/validation.hpp"
#include "weald/prediction/crps.hpp"
#include "weald/prediction/sparse_weights.hpp"
#include "weald/prediction/survival.hpp"

namespace weald {

struct Prediction {
  Matrix estimate;
  Matrix std_error;
};

class Model {
 public:
  Schema schema;
  /// Named bytes that the model file stores for the application. Python keeps its state here.
  std::map<std::string, std::string> attachments;

  Model(Forest forest, Estimand estimand, Matrix targets, Schema table_schema = {},
        const Context& context = {})
      : schema(std::move(table_schema)),
        state_(detail::make_model_state(
            {std::move(forest), std::move(estimand), std::move(targets)}, context)) {}

  /// A composite model, which has the forest, the targets and the schema of its first component.
  Model(Estimand estimand, std::span<const Model> components, const Context& context = {}) {
    detail::require(!components.empty(), "components must not be empty");
    const Model& first = components[0];
    detail::ModelState contents{first.forest(), std::move(estimand), first.targets()};
    for (const Model& component : components) {
      detail::require(component.type().component_count == 0,
                      "a component must not have components, got model type '",
                      component.type().name, "'");
      contents.components.push_back(component.state_);
    }
    schema = first.schema;
    state_ = detail::make_model_state(std::move(contents), context);
  }

  /// Avoids copying the attachments, which may be large.
  [[nodiscard]] Model copy_without_attachments() const { return {schema, state_}; }

  [[nodiscard]] const Forest& forest() const { return state_->get_forest(); }
  [[nodiscard]] const Estimand& estimand() const { return state_->estimand; }
  [[nodiscard]] const ModelType& type() const { return estimand().type(); }
  [[nodiscard]] const Matrix& targets() const { return state_->targets; }
  /// The number of values in one row's estimate.
  [[nodiscard]] Index outputs() const { return state_->predictor->output_count; }
  [[nodiscard]] const detail::ModelState& state() const { return *state_; }

  [[nodiscard]] std::vector<Model> components() const {
    std::vector<Model> models;
    for (const auto& component : state_->components) models.push_back(Model(schema, component));
    return models;
  }

  [[nodiscard]] Capability capabilities() const { return state_->capabilities; }
  [[nodiscard]] bool has_capability(Capability required) const {
    return detail::contains_all(capabilities(), required);
  }
  /// The cause and the remedy, or an empty string if the model has the capability.
  [[nodiscard]] std::string explain_missing(Capability required) const {
    return detail::explain_missing(*state_, required);
  }
  /// Throws `std::invalid_argument` with the text of `explain_missing`.
  void require_capability(Capability required) const {
    detail::require_capability(*state_, required);
  }

  void validate_query(const Query& query, Capability required = Capability::none) const {
    require_capability(query.out_of_bag ? required | Capability::out_of_bag : required);
    if (query.held_out && !has_capability(Capability::distribution)) {
      require_capability(Capability::weights);
    }
    query.validate(forest());
  }

  /// A query that predicts each training row from the trees that did not draw it.
  [[nodiscard]] Query out_of_bag(const Table& training, const Context& context = {}) const {
    Query query(training);
    query.out_of_bag = true;
    validate_query(query);
    const std::uint64_t fingerprint = detail::compute_fingerprint(training, context);
    detail::require(fingerprint == forest().fingerprint,
                    "x is not the table that the forest was fitted on: its fingerprint is ",
                    fingerprint, ", expected ", forest().fingerprint);
    return query;
  }

  /// Writes rows × `outputs()` estimates and, unless `std_errors` is null, standard errors,
  /// which allow for smoothing bias.
  void predict(const Query& query, double* out, double* std_errors,
               const Context& context = {}) const {
    if (std_errors == nullptr) return predict_with_sampling_error(query, out, nullptr, context);
    predict_with_both_errors(query, out, std_errors, nullptr, context);
  }

  /// As `predict`, but the errors are those from sampling alone.
  void predict_with_sampling_error(const Query& query, double* out, double* sampling_errors,
                                   const Context& context = {}) const {
    validate_query(query, sampling_errors != nullptr ? Capability::influence : Capability::none);
    state_->predictor->predict(query, out, sampling_errors, context);
  }

  /// Writes the errors of `predict` and, unless `sampling_errors` is null, those from sampling. The
  /// first call on a model predicts its training rows, with the threads of `context` even if there
  /// is a workspace.
  void predict_with_both_errors(const Query& query, double* out, double* std_errors,
                                double* sampling_errors, const Context& context = {}) const {
    validate_query(query, Capability::influence);
    detail::require(!query.held_out, "a held-out query has no standard errors");
    if (query.rows() == 0) return;
    state_->predictor->predict_with_bias(query, out, std_errors, sampling_errors, context);
  }

  [[nodiscard]] Matrix predict(const Query& query, const Context& context = {}) const {
    Matrix estimate = allocate_result(query, outputs());
    predict(query, estimate.data(), nullptr, context);
    return estimate;
  }

  [[nodiscard]] Prediction predict_with_std_error(const Query& query,
                                                  const Context& context = {}) const {
    Prediction result{allocate_result(query, outputs()), allocate_result(query, outputs())};
    predict_with_both_errors(query, result.estimate.data(), result.std_error.data(), nullptr,
                             context);
    return result;
  }

  [[nodiscard]] Prediction predict_with_sampling_error(const Query& query,
                                                       const Context& context = {}) const {
    Prediction result{allocate_result(query, outputs()), allocate_result(query, outputs())};
    predict_with_sampling_error(query, result.estimate.data(), result.std_error.data(), context);
    return result;
  }

  /// The input of the distribution collectors, valid for this query only.
  [[nodiscard]] detail::Distribution compute_distribution(const Query& query,
                                                          const Context& context = {}) const {
    validate_query(query, Capability::distribution);
    return state_->predictor->compute_distribution(query, context);
  }

  /// Each row has the first response's quantiles, then the second's, and so on.
  [[nodiscard]] Matrix quantiles(const Query& query, const std::vector<double>& levels,
                                 const Context& context = {}) const {
    const detail::Distribution distribution = compute_distribution(query, context);
    Matrix result(query.rows(), targets().cols() * std::ssize(levels));
    detail::compute_quantiles(distribution.responses, query, levels, context, result.data(),
                              distribution.shift);
    return result;
  }

  [[nodiscard]] Matrix survival_curves(const Query& query, const std::vector<double>& times,
                                       Curve curve = Curve::kaplan_meier,
                                       const Context& context = {}) const {
    Matrix result = allocate_result(query, std::ssize(times));
    survival_collector().predict_curves(query, times, curve, context, result.data());
    return result;
  }

  [[nodiscard]] SparseWeights weights(const Query& query, const Context& context = {}) const {
    validate_query(query, Capability::weights);
    return detail::compute_weights(forest(), query, context);
  }

  /// The predictor that reads `forest()` if it is a `T`, and otherwise null.
  template <class T>
  [[nodiscard]] const T* find_predictor() const {
    const auto& owner = state_->components.empty() ? state_ : state_->components[0];
    return dynamic_cast<const T*>(owner->predictor.get());
  }

  [[nodiscard]] const detail::LeafPredictor& leaf_predictor() const {
    const auto* predictor = find_predictor<detail::LeafPredictor>();
    detail::require(predictor != nullptr, "this model of type '", type().name,
                    "' has no estimates of single trees: it ", type().description);
    return *predictor;
  }

  [[nodiscard]] const detail::SurvivalCollector& survival_collector() const {
    require_capability(Capability::survival_curves);
    return find_predictor<detail::CollectorPredictor<detail::SurvivalCollector>>()->collector;
  }

 private:
  Model(Schema table_schema, std::shared_ptr<const detail::ModelState> state)
      : schema(std::move(table_schema)), state_(std::move(state)) {}

  [[nodiscard]] Matrix allocate_result(const Query& query, Index width) const {
    validate_query(query);
    return {query.rows(), width};
  }

  std::shared_ptr<const detail::ModelState> state_;
};

}  // namespace weald
