// SHAP values, and estimates on a grid of one or two columns.
#include "calls.hpp"
#include "compiled/shap.hpp"
#include "weald/explain/dependence.hpp"

namespace weald::python {
namespace {

py::tuple compute_shap_values(const Model& model, const OwningQuery& query,
                              const OwningQuery* background, std::optional<double> quantile,
                              std::optional<double> time, const std::string& curve,
                              const std::string& method, const CallRunner& run) {
  const std::map<std::string, ShapMethod> methods{{"values", ShapMethod::values},
                                                  {"interactions", ShapMethod::interactions},
                                                  {"path_changes", ShapMethod::path_changes}};
  ShapOptions options{.quantile = quantile, .time = time, .curve = parse_curve(curve)};
  if (background != nullptr) options.background = (**background).x;
  const Index output_count = count_shap_outputs(model, options);
  std::vector shape{query.rows(), model.forest().column_count, output_count};
  if (method == "interactions") shape.insert(shape.begin() + 1, model.forest().column_count);
  DoubleArray base_values(std::vector{query.rows(), output_count});
  const DoubleArray values = run.fill_array(
      shape, [&, bases = base_values.mutable_data()](const Context& context, double* out) {
        compiled::write_shap_values(model, (*query).x, options, methods.at(method), context, out,
                                    bases);
      });
  return py::make_tuple(values, base_values);
}

/// Returns rows × cells × outputs, with one row for an average.
py::array compute_grid_estimates(const Model& model, const OwningQuery& query,
                                 const std::vector<std::pair<Index, std::vector<double>>>& axes,
                                 bool is_average, const CallRunner& run) {
  model.validate_query(*query);
  require_count(std::ssize(axes), 2, "axes");
  Grid grid;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    GridAxis& axis = grid[grid.size() - axes.size() + i] = {axes[i].first, {}};
    require_count(std::ssize(axes[i].second), kMaxRows, "grid points");
    for (const double point : axes[i].second) axis.points.push_back(to_key(point));
  }
  if (is_average) {
    return move_to_array(run.compute_result([&](const Context& context) {
      return average_on_grid(model, (*query).x, grid, context);
    }),
                         {1, count_cells(grid), model.outputs()});
  }
  return run.fill_array({query.rows(), count_cells(grid), model.outputs()},
                        [&](const Context& context, double* out) {
                          predict_on_grid(model, (*query).x, grid, context, out);
                        });
}

}  // namespace

[[gnu::cold]] void bind_explain(py::module_& module) {
  module.def("compute_shap_values", &compute_shap_values, "model"_a, "query"_a, "background"_a,
             "quantile"_a, "time"_a, "curve"_a, "method"_a, "context"_a);
  module.def("compute_grid_estimates", &compute_grid_estimates, "model"_a, "query"_a, "axes"_a,
             "is_average"_a, "context"_a);
  module.def(
      "has_grid_estimates",
      [](const Model& model, bool is_average) {
        const Decomposition parts = model.state().predictor->decompose();
        return is_average ? has_grid_averages(parts) : has_grid_estimates(parts);
      },
      "model"_a, "is_average"_a);
}

}  // namespace weald::python
