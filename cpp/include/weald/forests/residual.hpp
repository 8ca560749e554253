// A model of the conditional mean, plus the conditional distribution of its residuals.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "weald/model/combine.hpp"
#include "weald/prediction/means.hpp"

namespace weald {
namespace detail {

class ResidualPredictor : public Predictor {
 public:
  explicit ResidualPredictor(const ModelState& state)
      : Predictor(state, state.targets.cols()),
        location_(*state.components[0]),
        residuals_(*state.components[1]),
        lower_bounds_(state.estimand.get_parameter<std::vector<double>>("lower_bounds")),
        upper_bounds_(state.estimand.get_parameter<std::vector<double>>("upper_bounds")) {
    require_capability(location_, Capability::response_mean);
    require_capability(residuals_, Capability::distribution);
    require_same_table(location_.forest, residuals_.forest, "location and residuals");
    require(location_.predictor->output_count == output_count &&
                residuals_.targets.cols() == output_count,
            "location and residuals must have ", output_count,
            " outputs, one for each target column, got ", location_.predictor->output_count,
            " and ", residuals_.targets.cols());
    require_size("lower_bounds", std::ssize(lower_bounds_), output_count, "output");
    require_size("upper_bounds", std::ssize(upper_bounds_), output_count, "output");
    for (Index k = 0; k < output_count; ++k) {
      require(lower_bounds_[k] <= upper_bounds_[k], "lower_bounds[", k,
              "] must be <= ", upper_bounds_[k], ", got ", lower_bounds_[k]);
    }
  }

  static PredictorPointer make(const ModelState& state, const Context& /*context*/) {
    return std::make_unique<ResidualPredictor>(state);
  }

  void predict(const Query& query, double* out, double* /*std_errors*/,
               const Context& context) const override {
    const Distribution distribution = compute_distribution(query, context);
    compute_shifted_means(distribution.responses, query, context, out, distribution.shift);
  }

  [[nodiscard]] const ResponseIndex& get_responses() const override {
    return residuals_.predictor->get_responses();
  }

  [[nodiscard]] Distribution compute_distribution(const Query& query,
                                                  const Context& context) const override {
    require(query.trees.empty(), "trees must be empty for a model of two forests, got ",
            query.trees.size(), " indices");
    Distribution result = residuals_.predictor->compute_distribution(query, context);
    auto& offsets = query.workspace != nullptr ? query.workspace->offsets : result.offset_buffer;
    offsets.resize(query.rows() * output_count);
    if (query.held_out) {
      // The out-of-bag locations from which the residuals were computed.
      for (Index row = 0; row < query.rows(); ++row) {
        const Index i = query.training_row(row);
        Eigen::Map<Matrix>(&offsets[row * output_count], 1, output_count) =
            state_.targets.row(i) - residuals_.targets.row(i);
      }
    } else {
      location_.predictor->predict(query, offsets.data(), nullptr, context);
    }
    result.shift = {offsets.data(), lower_bounds_, upper_bounds_};
    return result;
  }

  /// It is not exact, because each point is clipped.
  [[nodiscard]] Decomposition decompose() const override {
    Decomposition result = residuals_.predictor->decompose();
    const Decomposition location = location_.predictor->decompose();
    if (result.terms.empty() || location.terms.empty()) return {};
    result.append_location(location);
    result.is_exact = false;
    return result;
  }

  [[nodiscard]] bool is_out_of_bag(Index row) const override {
    return location_.predictor->is_out_of_bag(row) && residuals_.predictor->is_out_of_bag(row);
  }

  [[nodiscard]] std::string explain_missing(Capability capability) const override {
    for (const ModelState* component : {&location_, &residuals_}) {
      const bool is_inherited =
          capability == Capability::out_of_bag ||
          (capability == Capability::leaf_averages && component == &location_);
      if (is_inherited && !contains_all(component->capabilities, capability)) {
        return "as a component, " + detail::explain_missing(*component, capability);
      }
    }
    return {};
  }

 private:
  const ModelState& location_;
  const ModelState& residuals_;
  std::span<const double> lower_bounds_;
  std::span<const double> upper_bounds_;
};

inline Parameters make_bounds(std::vector<double> lower = {}, std::vector<double> upper = {}) {
  return {{"lower_bounds", std::move(lower)}, {"upper_bounds", std::move(upper)}};
}

}  // namespace detail

namespace Kind {

/// Components: the location model and the distribution of the residuals. A row's distribution is
/// its location plus the weighted residuals, clipped to the bounds. The estimate is its mean.
inline constexpr ModelType residual{
    .name = "residual",
    .code = 14,
    .description =
        "adds the residuals that one forest weights to the mean of another, and clips "
        "the sums",
    .capabilities = Capability::distribution | Capability::response_mean | Capability::out_of_bag |
                    Capability::leaf_averages | Capability::column_splits,
    .make_predictor = detail::ResidualPredictor::make,
    .declare_parameters = [] { return detail::make_bounds(); },
    .allows_leaf_values = true,
    .component_count = 2};

}  // namespace Kind

/// `location` estimates the mean of the responses, and `residuals` the distribution of the
/// responses minus that estimate. The bounds are the range of each response.
inline Model make_residual(const Model& location, const Model& residuals,
                           const Context& context = {}) {
  std::vector<double> lower_bounds;
  std::vector<double> upper_bounds;
  for (Index k = 0; k < location.targets().cols(); ++k) {
    lower_bounds.push_back(location.targets().col(k).minCoeff());
    upper_bounds.push_back(location.targets().col(k).maxCoeff());
  }
  const std::array components{location.copy_without_attachments(),
                              residuals.copy_without_attachments()};
  return {{Kind::residual, detail::make_bounds(lower_bounds, upper_bounds)}, components, context};
}

}  // namespace weald
