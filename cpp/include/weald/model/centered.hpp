// A distributional forest whose points are moved from their own location to that of the query row.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "weald/model/combine.hpp"
#include "weald/model/location.hpp"

namespace weald {
namespace detail {

/// Throws unless `location` can centre `plain`.
inline void require_location(const ModelState& plain, const ModelState& location) {
  require_capability(plain,
                     Capability::distribution | Capability::response_mean | Capability::weights);
  require(plain.components.empty() && !plain.has_leaf_values(),
          "the forest to centre must have no components or leaf values, got model type '",
          plain.estimand.type().name, "'");
  require(location.estimand.type() == Kind::location,
          "location must have model type 'location', got '", location.estimand.type().name, "'");
  require_same_table(plain.forest, location.forest, "the forest and its location");
  location.require_target_columns(plain.targets.cols());
}

class CenteredPredictor : public Predictor {
 public:
  CenteredPredictor(const ModelState& state, const Context& context)
      : Predictor(state, state.targets.cols()),
        location_(*state.components[1]),
        is_rounded_(state.estimand.get_parameter<std::vector<Index>>("is_rounded")),
        min_means_(state.estimand.get_parameter<std::vector<double>>("min_means")),
        max_means_(state.estimand.get_parameter<std::vector<double>>("max_means")) {
    const ModelState& plain = *state.components[0];
    require_location(plain, location_);
    require_size("is_centered",
                 std::ssize(state.estimand.get_parameter<std::vector<Index>>("is_centered")),
                 output_count, "output");
    require_size("is_rounded", std::ssize(is_rounded_), output_count, "output");
    require_size("min_means", std::ssize(min_means_), output_count, "output");
    require_size("max_means", std::ssize(max_means_), output_count, "output");
    residuals_ = make_model_state({plain.forest, plain.estimand, plain.targets - location_.targets},
                                  context);
    residuals_->forest.held_out_index.share(plain.forest.held_out_index);
    for (Index k = 0; k < output_count; ++k) {
      lower_bounds_.push_back(state.targets.col(k).minCoeff());
      upper_bounds_.push_back(state.targets.col(k).maxCoeff());
    }
  }

  static PredictorPointer make(const ModelState& state, const Context& context) {
    return std::make_unique<CenteredPredictor>(state, context);
  }

  /// The forest with y minus its out-of-bag location as the targets.
  [[nodiscard]] const ModelState& residuals() const { return *residuals_; }
  [[nodiscard]] const ModelState& location() const { return location_; }
  [[nodiscard]] const LocationPredictor& location_predictor() const {
    return static_cast<const LocationPredictor&>(*location_.predictor);
  }

  void predict(const Query& query, double* out, double* std_errors,
               const Context& context) const override {
    std::vector<double> buffer;
    add_locations(query, locate_rows(query, std_errors != nullptr, buffer, context), out,
                  std_errors, context);
  }

  void predict_with_bias(const Query& query, double* out, double* std_errors,
                         double* sampling_errors, const Context& context) const override {
    const Index size = query.rows() * output_count;
    std::vector<double> buffer;
    const Locations locations = locate_rows(query, true, buffer, context);
    add_locations(query, locations, out, std_errors, context);
    if (sampling_errors != nullptr) std::copy_n(std_errors, size, sampling_errors);
    double* mean_residuals = locations.shift.offsets;
    for (Index i = 0; i < size; ++i) mean_residuals[i] = out[i] - locations.shift.locations[i];
    residuals_->predictor->add_smoothing_bias(query, mean_residuals, std_errors, context);
    for (Index i = 0; i < size; ++i) std_errors[i] = std::hypot(std_errors[i], locations.biases[i]);
  }

  [[nodiscard]] const ResponseIndex& get_responses() const override {
    return residuals_->get_target_index();
  }

  [[nodiscard]] Distribution compute_distribution(const Query& query,
                                                  const Context& context) const override {
    Distribution result{get_responses()};
    result.shift = locate_rows(query, false, result.offset_buffer, context).shift;
    return result;
  }

  [[nodiscard]] Decomposition decompose() const override {
    Decomposition result = residuals_->predictor->decompose();
    result.append_location(location_.predictor->decompose());
    result.min_estimates = min_means_;
    result.max_estimates = max_means_;
    return result;
  }

  [[nodiscard]] std::string explain_missing(Capability capability) const override {
    if (capability != Capability::out_of_bag || location_.forest.unit_count > 0) return {};
    return "as a component, " + detail::explain_missing(location_, capability);
  }

 private:
  /// The errors are rows × outputs, and null unless requested.
  struct Locations {
    Shift shift;
    const double* sampling_errors;
    const double* biases;
  };

  void add_locations(const Query& query, const Locations& locations, double* out,
                     double* std_errors, const Context& context) const {
    residuals_->predictor->predict(query, out, std_errors, context);
    for (Index row = 0, i = 0; row < query.rows(); ++row) {
      for (Index k = 0; k < output_count; ++k, ++i) {
        out[i] = locations.shift.clip_mean(k, out[i] + locations.shift.locations[i]);
        if (std_errors != nullptr)
          std_errors[i] = std::hypot(std_errors[i], locations.sampling_errors[i]);
      }
    }
  }

  static double compute_spread(const auto& deviations) {
    const double unit = deviations.abs().maxCoeff();
    if (unit == 0) return 0;
    double squares = 0;
    for (const double deviation : deviations) squares += (deviation / unit) * (deviation / unit);
    return unit * std::sqrt(squares / static_cast<double>(deviations.size()));
  }

  /// The result points into the query's workspace, or else into `buffer`.
  Locations locate_rows(const Query& query, bool with_errors, std::vector<double>& buffer,
                        const Context& context) const {
    const Index size = query.rows() * output_count;
    std::vector<double>& storage = query.workspace != nullptr ? query.workspace->offsets : buffer;
    storage.resize((with_errors ? 4 : 2) * size);
    double* locations = storage.data() + size;
    double* sampling_errors = with_errors ? locations + size : nullptr;
    double* biases = with_errors ? sampling_errors + size : nullptr;
    const auto store_errors = [&](Index row, Index k, double mean, const auto& deviations,
                                  const ErrorFactors& factors) {
      const Index i = row * output_count + k;
      const double spread = compute_spread(deviations);
      locations[i] = mean;
      sampling_errors[i] = factors.sampling * spread;
      biases[i] = factors.bias * spread;
    };
    if (with_errors) location_predictor().for_each_error(query, context, store_errors);
    if (!query.locations.empty()) {
      require_size("locations", std::ssize(query.locations), size, "query row and output");
      std::ranges::copy(query.locations, locations);
    } else if (query.held_out) {
      for (Index row = 0; row < query.rows(); ++row) {
        std::copy_n(&location_.targets(query.training_row(row), 0), output_count,
                    locations + row * output_count);
      }
    } else if (!with_errors || query.out_of_bag) {
      location_.predictor->predict(query, locations, nullptr, context);
    }
    return {{storage.data(), lower_bounds_, upper_bounds_, is_rounded_, locations,
             residuals_->targets.data(), min_means_, max_means_},
            sampling_errors,
            biases};
  }

  const ModelState& location_;
  std::span<const Index> is_rounded_;
  std::span<const double> min_means_;
  std::span<const double> max_means_;
  std::shared_ptr<const ModelState> residuals_;
  std::vector<double> lower_bounds_;
  std::vector<double> upper_bounds_;
};

/// The parameters of a centred model, with a value for each output.
struct CenteringParameters {
  std::vector<Index> is_centered;
  std::vector<Index> is_rounded{};
  std::vector<double> min_means{};
  std::vector<double> max_means{};

  [[nodiscard]] Parameters to_map() const {
    return {{"is_centered", is_centered},
            {"is_rounded", is_rounded},
            {"min_means", min_means},
            {"max_means", max_means}};
  }
};

/// Null unless the model is centred.
inline const CenteredPredictor* find_centered_predictor(const Model& model) {
  return dynamic_cast<const CenteredPredictor*>(model.state().predictor.get());
}

}  // namespace detail

namespace Kind {

/// Components: the distributional forest and its location model. A row's distribution puts the
/// forest weights on its location plus the out-of-bag residuals; see `Shift` for the bounds.
inline constexpr ModelType centered{
    .name = "centered",
    .code = 16,
    .description = "estimates a conditional distribution around a location",
    .capabilities = detail::kForestCapabilities | Capability::influence | Capability::distribution |
                    Capability::response_mean | Capability::leaf_averages |
                    Capability::sum_of_trees,
    .make_predictor = detail::CenteredPredictor::make,
    .declare_parameters = [] { return detail::CenteringParameters().to_map(); },
    .component_count = 2};

}  // namespace Kind
}  // namespace weald
