// Regression forests that split on the residuals of a ridge regression.
#pragma once

#include <array>
#include <vector>

#include "weald/data/linear_column.hpp"
#include "weald/forests/regression.hpp"
#include "weald/rules/linear_residuals.hpp"

namespace weald {

/// Regresses `y` on the columns of `linear` in each node. The result suits `make_local_linear`.
inline Model fit_linear_residuals(const TrainingSet& set, const Responses& y,
                                  const Responses& linear, const Options& options = {},
                                  Ridge ridge = {}, const Context& context = {}) {
  const Matrix targets = detail::get_kept_column(set, y, "y");
  detail::require_row_count("linear", linear.rows(), set.original_row_count());
  detail::require_count(linear.cols(), kMaxLinearColumns, "linear columns");
  std::vector<std::uint32_t> rows(set.rows());
  for (Index i = 0; i < set.rows(); ++i) rows[i] = set.original_row(i);
  Matrix x(set.rows(), linear.cols());
  const auto columns = detail::fit_linear_columns(rows, x.cols(), context, linear);
  const detail::ParallelJob job{"reading", x.rows(), 5 * static_cast<double>(x.size())};
  detail::parallel_for_rows(context, job, [&](Index i) {
    for (Index k = 0; k < x.cols(); ++k) x(i, k) = columns[k].standardize(linear(rows[i], k));
  });
  return fit(set, detail::LinearResidualRule(as_view(targets), x, ridge), Kind::mean, targets,
             options, context);
}

namespace detail {

struct LinearResidualForest : ForestType {
  static constexpr std::array kModelTypes{&Kind::mean};
  Ridge ridge{};

  LinearResidualForest() : ForestType("linear_residuals", {"y", "linear"}) {}
  NamedOptions list_own_options() override {
    return {{"ridge", &ridge.strength}, {"penalize_by_spread", &ridge.by_spread}};
  }
  Model train(const TrainingSet& set, const Inputs& inputs, const Context& context) const override {
    return fit_linear_residuals(set, inputs.at("y"), inputs.at("linear"), options_, ridge, context);
  }
};

}  // namespace detail
}  // namespace weald
