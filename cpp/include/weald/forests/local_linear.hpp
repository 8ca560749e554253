// Forests whose weights are the kernel of a ridge regression around each query row.
#pragma once

#include <array>
#include <vector>

#include "weald/forests/regression.hpp"
#include "weald/prediction/local_linear.hpp"

namespace weald {

struct LocalLinearOptions {
  /// The columns of x that the local regressions use; see `LinearColumn` for missing values.
  std::vector<Index> columns{};
  double ridge = Ridge{}.strength;
  bool penalize_by_spread = false;
};

namespace detail {

inline void validate_local_linear(const LocalLinearOptions& settings, Index column_count) {
  require_count(std::ssize(settings.columns), kMaxLinearColumns, "linear columns");
  for (const Index column : settings.columns) {
    require_in_range("each of linear_columns", column, 0, column_count - 1);
  }
  Ridge{settings.ridge}.validate();
}

class LocalLinearPredictor : public CollectorPredictor<LocalLinearCollector> {
 public:
  LocalLinearPredictor(const ModelState& state, const LocalLinearOptions& settings,
                       const Context& context)
      : CollectorPredictor(state, 1, settings.columns, settings.penalize_by_spread, context),
        ridge_(settings.ridge) {}

  static PredictorPointer make(const ModelState& state, const Context& context) {
    const Estimand& estimand = state.estimand;
    const LocalLinearOptions settings{estimand.get_parameter<std::vector<Index>>("linear_columns"),
                                      estimand.get_parameter<double>("ridge"),
                                      estimand.get_parameter<bool>("penalize_by_spread")};
    validate_local_linear(settings, state.forest.column_count);
    state.require_target_columns(1 + std::ssize(settings.columns));
    return std::make_unique<LocalLinearPredictor>(state, settings, context);
  }

  void predict(const Query& query, double* out, double* std_errors,
               const Context& context) const override {
    collector.predict_rows(query, {&ridge_, 1}, context, out, std_errors);
  }

  void add_smoothing_bias(const Query& query, const double* estimates, double* std_errors,
                          const Context& context) const override {
    const Neighborhoods& neighborhoods = get_neighborhoods(context);
    collector.add_smoothing_bias(neighborhoods, get_held_out_estimates(context), query, ridge_,
                                 context, estimates, std_errors);
  }

 private:
  double ridge_;
};

inline Parameters to_parameters(const LocalLinearOptions& settings) {
  return {{"linear_columns", settings.columns},
          {"ridge", settings.ridge},
          {"penalize_by_spread", settings.penalize_by_spread}};
}

}  // namespace detail

namespace Kind {

/// Targets: one response, then the training values of the linear columns.
inline constexpr ModelType local_linear{
    .name = "local_linear",
    .code = 11,
    .description = "fits a linear regression for each query row",
    .capabilities = detail::kForestCapabilities | Capability::influence | Capability::response_mean,
    .make_predictor = detail::LocalLinearPredictor::make,
    .declare_parameters = [] { return detail::to_parameters({}); }};

}  // namespace Kind

namespace detail {

/// `get_cell(row, column)` reads the training table, at rows of positive weight only.
template <class GetCell>
Model add_linear_columns(const Model& regression, const LocalLinearOptions& settings,
                         const GetCell& get_cell, const Context& context) {
  const Forest& forest = regression.forest();
  require(regression.has_capability(Capability::distribution | Capability::weights) &&
              regression.targets().cols() == 1,
          "a local linear forest requires a regression model of 1 response, got model type '",
          regression.type().name, "' with ", regression.targets().cols(), " target columns");
  validate_local_linear(settings, forest.column_count);
  for (const Index column : settings.columns) {
    require(regression.schema.find_levels(column) == nullptr,
            "linear_columns must be numeric, but column ", column, " is categorical");
  }
  const Index linear_count = std::ssize(settings.columns);
  Matrix targets = Matrix::Zero(forest.row_count, 1 + linear_count);
  targets.col(0) = regression.targets().col(0);
  std::vector<std::uint32_t> rows;
  for (std::uint32_t row = 0; row < forest.row_count; ++row) {
    if (forest.is_kept(row)) rows.push_back(row);
  }
  const auto get_value = [&](Index row, Index k) { return get_cell(row, settings.columns[k]); };
  const auto columns = fit_linear_columns(rows, linear_count, context, get_value);
  const ParallelJob job{"reading", std::ssize(rows), 5 * static_cast<double>(targets.size())};
  parallel_for_rows(context, job, [&](Index i) {
    for (Index k = 0; k < linear_count; ++k) {
      targets(rows[i], k + 1) = columns[k].impute(get_value(rows[i], k));
    }
  });
  const Estimand estimand{Kind::local_linear, to_parameters(settings)};
  return {forest, estimand, std::move(targets), regression.schema, context};
}

struct LocalLinearForest : ForestType {
  static constexpr std::array kModelTypes{&Kind::local_linear};
  /// No columns means all numeric ones.
  LocalLinearOptions settings{};

  LocalLinearForest() : ForestType("local_linear", {"y"}) {}
  NamedOptions list_own_options() override {
    return {{"linear_columns", &settings.columns},
            {"ridge", &settings.ridge},
            {"penalize_by_spread", &settings.penalize_by_spread}};
  }
  Model train(const TrainingSet& set, const Inputs& inputs, const Context& context) const override {
    LocalLinearOptions resolved = settings;
    for (Index column = 0; settings.columns.empty() && column < set.columns(); ++column) {
      if (set.schema().find_levels(column) == nullptr) resolved.columns.push_back(column);
    }
    std::vector<Index> kept_indices(set.original_row_count());
    for (Index i = 0; i < set.rows(); ++i) kept_indices[set.original_row(i)] = i;
    const auto get_cell = [&](Index row, Index column) {
      return set.read_value(kept_indices[row], column);
    };
    const Model regression = fit_regression(set, inputs.at("y"), options_, 0, context);
    return add_linear_columns(regression, resolved, get_cell, context);
  }
};

}  // namespace detail

/// Converts a regression model of one response to a local linear one. `x` is its training table.
inline Model make_local_linear(const Model& regression, const Table& x,
                               const LocalLinearOptions& settings, const Context& context = {}) {
  const Forest& forest = regression.forest();
  detail::require(x.rows() == forest.row_count && x.columns() == forest.column_count,
                  "x must be the training table of ", forest.row_count, " x ", forest.column_count,
                  " cells, got ", x.rows(), " x ", x.columns());
  const auto get_cell = [&](Index row, Index column) {
    return detail::to_value(x.key(row, column));
  };
  return detail::add_linear_columns(regression, settings, get_cell, context);
}

}  // namespace weald
