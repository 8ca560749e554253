// The collectors. Each takes a model, a query, its own arguments and a context.
#include "distribution_source.hpp"
#include "weald/prediction/joint.hpp"
#include "weald/prediction/joint_cdf.hpp"
#include "weald/prediction/local_linear.hpp"
#include "weald/prediction/means.hpp"
#include "weald/prediction/moments.hpp"
#include "weald/prediction/paths.hpp"

namespace weald::python {
namespace {

/// Returns the estimates, and their standard errors or None.
template <class Predict>
py::tuple fill_estimates(Index rows, Index width, bool with_std_error, const CallRunner& run,
                         const Predict& predict_into) {
  std::optional<DoubleArray> std_errors;
  double* std_error_data =
      with_std_error ? std_errors.emplace(std::vector{rows, width}).mutable_data() : nullptr;
  const DoubleArray values = run.fill_array(
      {rows, width},
      [&](const Context& context, double* out) { predict_into(context, out, std_error_data); });
  return py::make_tuple(values, std_errors);
}

Capability get_required_capabilities(bool with_std_error) {
  return with_std_error ? Capability::weights | Capability::standard_errors : Capability::weights;
}

py::tuple predict(const Model& model, const OwningQuery& query, bool with_std_error,
                  const CallRunner& run) {
  return fill_estimates(query.rows(), model.outputs(), with_std_error, run,
                        [&](const Context& context, double* out, double* std_errors) {
                          model.predict_with_sampling_error(CachedWorkspaceQuery(query), out,
                                                            std_errors, context);
                        });
}

py::tuple predict_with_both_errors(const Model& model, const OwningQuery& query,
                                   const CallRunner& run) {
  const std::vector shape{query.rows(), model.outputs()};
  DoubleArray std_errors(shape);
  DoubleArray sampling_errors(shape);
  const DoubleArray estimates = run.fill_array(
      shape, [&, total = std_errors.mutable_data(), sampling = sampling_errors.mutable_data()](
                 const Context& context, double* out) {
        model.predict_with_both_errors(CachedWorkspaceQuery(query), out, total, sampling, context);
      });
  return py::make_tuple(estimates, std_errors, sampling_errors);
}

Array<std::int32_t> draw_neighbors(const Model& model, const OwningQuery& query, Index count,
                                   const CallRunner& run) {
  model.validate_query(*query, Capability::weights);
  require_at_least("count", count, 1);
  return run.fill_array<std::int32_t>(
      {query.rows(), count}, [&](const Context& context, std::int32_t* out) {
        NeighborSampler(model.forest()).draw_neighbors(model.forest(), *query, count, context, out);
      });
}

py::tuple predict_column_means(const Model& model, const OwningQuery& query,
                               const DoubleArray& columns, bool with_std_error,
                               const CallRunner& run) {
  model.validate_query(*query, get_required_capabilities(with_std_error));
  const MatrixView y = as_matrix_view(columns);
  return fill_estimates(query.rows(), y.cols(), with_std_error, run,
                        [&](const Context& context, double* out, double* std_errors) {
                          predict_means(model.forest(), y, *query, context, out, std_errors);
                        });
}

py::tuple predict_local_linear(const Model& model, const OwningQuery& query,
                               const DoubleArray& ridges, bool with_std_error,
                               const CallRunner& run) {
  model.validate_query(*query, get_required_capabilities(with_std_error));
  const auto* predictor = model.find_predictor<CollectorPredictor<LocalLinearCollector>>();
  require(predictor != nullptr, "model must have type 'local_linear', got '", model.type().name,
          "'");
  return fill_estimates(query.rows(), ridges.size(), with_std_error, run,
                        [&](const Context& context, double* out, double* std_errors) {
                          predictor->collector.predict_rows(CachedWorkspaceQuery(query),
                                                            as_span(ridges), context, out,
                                                            std_errors);
                        });
}

DoubleArray predict_by_tree(const Model& model, const OwningQuery& query, const CallRunner& run) {
  model.validate_query(*query);
  return run.fill_array({query.rows(), (*query).tree_count(model.forest()), model.outputs()},
                        [&](const Context& context, double* out) {
                          model.leaf_predictor().predict_by_tree(*query, out, context);
                        });
}

DoubleArray predict_survival_curves(const Model& model, const OwningQuery& query,
                                    const DoubleArray& times, const std::string& curve,
                                    const CallRunner& run) {
  return run.fill_array({query.rows(), times.size()}, [&](const Context& context, double* out) {
    model.survival_collector().predict_curves(CachedWorkspaceQuery(query), as_span(times),
                                              parse_curve(curve), context, out);
  });
}

Array<std::int32_t> find_leaf_indices(const Model& model, const OwningQuery& query,
                                      const CallRunner& run) {
  return run.fill_array<std::int32_t>({query.rows(), (*query).tree_count(model.forest())},
                                      [&](const Context& context, std::int32_t* out) {
                                        find_leaves(model.forest(), *query, context, out);
                                      });
}

py::tuple find_decision_paths(const Model& model, const OwningQuery& query, const CallRunner& run) {
  auto [starts, nodes] = run.compute_result(
      [&](const Context& context) { return decision_paths(model.forest(), *query, context); });
  return py::make_tuple(to_array(std::move(nodes)), to_array(std::move(starts)));
}

py::tuple to_csr_arrays(SparseWeights weights) {
  return py::make_tuple(to_array(std::move(weights.values)), to_array(std::move(weights.rows)),
                        to_array(std::move(weights.starts)));
}

py::tuple compute_sparse_weights(const Model& model, const OwningQuery& query,
                                 const CallRunner& run) {
  return to_csr_arrays(run.compute_result(
      [&](const Context& context) { return model.weights(CachedWorkspaceQuery(query), context); }));
}

template <auto kCollect>
DoubleArray compute_on_grid(const Model& model, const OwningQuery& owner,
                            const OwningResponseIndex* y, const DoubleArray& grid,
                            const CallRunner& run) {
  const DistributionSource source{model, owner, y};
  return source.fill_array(
      {source.get_responses().outputs(), grid.size()}, run,
      [&](const Distribution& points, const Query& query, const Context& context, double* out) {
        kCollect(points.responses, query, as_span(grid), context, out, points.shift);
      });
}

template <auto kCollect, bool kIsByOutput>
DoubleArray compute_scores(const Model& model, const OwningQuery& owner,
                           const OwningResponseIndex* y, const DoubleArray& observed,
                           const CallRunner& run) {
  const DistributionSource source{model, owner, y};
  return source.fill_array(
      std::vector(kIsByOutput ? 1 : 0, source.get_responses().outputs()), run,
      [&](const Distribution& points, const Query& query, const Context& context, double* out) {
        kCollect(points.responses, query, as_matrix_view(observed), context, out, points.shift);
      });
}

DoubleArray compute_covariance_array(const Model& model, const OwningQuery& owner,
                                     const OwningResponseIndex* y, bool diagonal_only,
                                     const DoubleArray& units, const CallRunner& run) {
  const DistributionSource source{model, owner, y};
  return source.fill_array(
      std::vector(diagonal_only ? 1 : 2, source.get_responses().outputs()), run,
      [&](const Distribution& points, const Query& query, const Context& context, double* out) {
        compute_covariances(points.responses, query, diagonal_only, context, out, points.shift,
                            as_span(units));
      });
}

// The following collectors ignore any shift.

DoubleArray compute_mean_array(const Model& model, const OwningQuery& query,
                               const OwningResponseIndex* y, const CallRunner& run) {
  const ResponseIndex& responses = DistributionSource{model, query, y}.get_responses();
  return run.fill_array({query.rows(), responses.outputs()},
                        [&](const Context& context, double* out) {
                          compute_means(responses, CachedWorkspaceQuery(query), context, out);
                        });
}

DoubleArray compute_joint_cdf_array(const Model& model, const OwningQuery& query,
                                    const OwningResponseIndex* y, const DoubleArray& corner_array,
                                    const CallRunner& run) {
  const ResponseIndex& responses = DistributionSource{model, query, y}.get_responses();
  const MatrixView corners = as_matrix_view(corner_array);
  return run.fill_array({query.rows(), corners.rows()}, [&](const Context& context, double* out) {
    compute_joint_cdfs(responses, CachedWorkspaceQuery(query), corners, context, out);
  });
}

DoubleArray compute_effective_size_array(const Model& model, const OwningQuery& query,
                                         const CallRunner& run) {
  const ResponseIndex& responses = DistributionSource{model, query, nullptr}.get_responses();
  return run.fill_array({query.rows()}, [&](const Context& context, double* out) {
    compute_effective_sizes(responses, CachedWorkspaceQuery(query), context, out);
  });
}

py::tuple compute_merged_weight_arrays(const Model& model, const OwningQuery& query,
                                       const OwningResponseIndex* y, const CallRunner& run) {
  const ResponseIndex& responses = DistributionSource{model, query, y}.get_responses();
  return to_csr_arrays(run.compute_result([&](const Context& context) {
    return compute_merged_weights(responses, CachedWorkspaceQuery(query), context);
  }));
}

Array<std::int32_t> draw_training_row_array(const Model& model, const OwningQuery& query,
                                            const OwningResponseIndex* y,
                                            const DoubleArray& level_array, const CallRunner& run) {
  const ResponseIndex& responses = DistributionSource{model, query, y}.get_responses();
  const MatrixView levels = as_matrix_view(level_array);
  return run.fill_array<std::int32_t>(
      {query.rows(), levels.cols()}, [&](const Context& context, std::int32_t* out) {
        draw_training_rows(responses, CachedWorkspaceQuery(query), levels, context, out);
      });
}

}  // namespace

[[gnu::cold]] void bind_predict(py::module_& module) {
  py::class_<OwningResponseIndex>(module, "ResponseIndex")
      .def(py::init<const Model&, DoubleArray>(), "model"_a, "y"_a)
      .def(
          "reweight",
          [](const OwningResponseIndex& owner, const Model& model) {
            return std::make_unique<OwningResponseIndex>(model, &owner);
          },
          "model"_a, py::keep_alive<0, 1>());
  const auto def = [&](const char* name, auto* function, const auto&... arguments) {
    module.def(name, function, "model"_a, "query"_a, arguments...);
  };
  def("predict", &predict, "with_std_error"_a, "context"_a);
  def("predict_with_both_errors", &predict_with_both_errors, "context"_a);
  def("draw_neighbors", &draw_neighbors, "count"_a, "context"_a);
  def("predict_means", &predict_column_means, "y"_a, "with_std_error"_a, "context"_a);
  def("predict_local_linear", &predict_local_linear, "ridges"_a, "with_std_error"_a, "context"_a);
  def("predict_by_tree", &predict_by_tree, "context"_a);
  def("predict_survival_curves", &predict_survival_curves, "times"_a, "curve"_a, "context"_a);
  def("find_leaves", &find_leaf_indices, "context"_a);
  def("find_decision_paths", &find_decision_paths, "context"_a);
  def("compute_weights", &compute_sparse_weights, "context"_a);
  def("compute_quantiles", &compute_on_grid<compute_quantiles>, "y"_a, "levels"_a, "context"_a);
  def("compute_cdfs", &compute_on_grid<compute_cdfs>, "y"_a, "thresholds"_a, "context"_a);
  def("compute_crps", &compute_scores<compute_crps, true>, "y"_a, "observed"_a, "context"_a);
  def("compute_energy_scores", &compute_scores<compute_energy_scores, false>, "y"_a, "observed"_a,
      "context"_a);
  def("compute_covariances", &compute_covariance_array, "y"_a, "diagonal_only"_a, "units"_a,
      "context"_a);
  def("compute_means", &compute_mean_array, "y"_a, "context"_a);
  def("compute_joint_cdfs", &compute_joint_cdf_array, "y"_a, "corners"_a, "context"_a);
  def("compute_effective_sizes", &compute_effective_size_array, "context"_a);
  def("compute_merged_weights", &compute_merged_weight_arrays, "y"_a, "context"_a);
  def("draw_training_rows", &draw_training_row_array, "y"_a, "levels"_a, "context"_a);
}

}  // namespace weald::python
