// Prediction into the caller's buffers.
#include "arguments.hpp"
#include "model.hpp"

using namespace weald;
using namespace weald::c;

struct weald_workspace {
  Workspace buffers;
};

namespace {

/// The validated arguments that every prediction has.
struct PredictionCall {
  PredictionCall(const weald_model* c_model, const weald_query* c_query,
                 const weald_context* c_context, Capability required = Capability::none)
      : model(get_model(c_model)),
        context(to_context(c_context)),
        query(to_table(require_non_null(c_query, "query")->x, "x")) {
    if (c_query->workspace != nullptr) context = {.threads = 1};
    if (c_query->out_of_bag != 0) query = model.out_of_bag(query.x, context);
    if (c_query->workspace != nullptr) query.workspace = &c_query->workspace->buffers;
    model.validate_query(query, required);
  }

  void predict(double* estimates, double* sampling_errors, std::size_t capacity) const {
    require_capacity(estimates, "estimates", capacity, query.rows(), model.outputs());
    model.predict_with_sampling_error(query, estimates, sampling_errors, context);
  }

  const Model& model;
  Context context;
  Query query;
};

/// Only the size of `scratch` depends on the row, so predicting any row sizes the other buffers.
weald_workspace preallocate_workspace(const Model& model) {
  const Forest& forest = model.forest();
  weald_workspace workspace;
  workspace.buffers.scratch.reserve(forest.row_count + 1);
  const double zero = 0;
  Query query(Table(Column::of(&zero, 0), 1, forest.column_count, 0));
  query.workspace = &workspace.buffers;
  workspace.buffers.sorter.reserve(forest.row_count, forest.row_count);
  workspace.buffers.search.reserve(forest);
  for_each_weighted_row(forest, query, {}, [](Index, Workspace&) {});
  if (model.has_capability(Capability::distribution)) {
    std::ignore = model.quantiles(query, {0.5});
  }
  if (model.has_capability(Capability::survival_curves)) {
    model.survival_collector().predict_curves(query, {}, Curve::kaplan_meier, {}, nullptr);
  }
  std::vector<double> out(2 * model.outputs());
  const bool has_std_errors = model.has_capability(Capability::influence);
  model.predict(query, out.data(), has_std_errors ? &out[model.outputs()] : nullptr);
  return workspace;
}

}  // namespace

weald_status weald_workspace_create(const weald_model* model, weald_workspace** workspace) {
  return create_handle(workspace, "workspace",
                       [&] { return preallocate_workspace(get_model(model)); });
}

void weald_workspace_free(weald_workspace* workspace) { delete workspace; }

weald_status weald_predict(const weald_model* model, const weald_query* query,
                           const weald_context* context, double* estimates, double* std_errors,
                           size_t capacity) {
  return translate_exceptions([&] {
    const PredictionCall call(model, query, context);
    if (std_errors == nullptr) return call.predict(estimates, nullptr, capacity);
    require_capacity(estimates, "estimates", capacity, call.query.rows(), call.model.outputs());
    call.model.require_capability(Capability::influence);
    call.model.predict(call.query, estimates, std_errors, call.context);
  });
}

weald_status weald_predict_with_sampling_error(const weald_model* model, const weald_query* query,
                                               const weald_context* context, double* estimates,
                                               double* sampling_errors, size_t capacity) {
  return translate_exceptions(
      [&] { PredictionCall(model, query, context).predict(estimates, sampling_errors, capacity); });
}

weald_status weald_quantiles(const weald_model* model, const weald_query* query,
                             const double* levels, size_t level_count, const weald_context* context,
                             double* quantiles, size_t capacity) {
  return translate_exceptions([&] {
    const PredictionCall call(model, query, context, Capability::distribution);
    const auto grid = to_span(levels, level_count, "levels");
    require_capacity(quantiles, "quantiles", capacity, call.query.rows(),
                     call.model.targets().cols() * grid.size());
    const Distribution distribution = call.model.compute_distribution(call.query, call.context);
    compute_quantiles(distribution.responses, call.query, grid, call.context, quantiles,
                      distribution.shift);
  });
}

weald_status weald_survival_curves(const weald_model* model, const weald_query* query, int curve,
                                   const double* times, size_t time_count,
                                   const weald_context* context, double* values, size_t capacity) {
  return translate_exceptions([&] {
    const PredictionCall call(model, query, context, Capability::survival_curves);
    const auto grid = to_span(times, time_count, "times");
    const Curve selected_curve = to_curve(curve);
    require_capacity(values, "values", capacity, call.query.rows(), grid.size());
    call.model.survival_collector().predict_curves(call.query, grid, selected_curve, call.context,
                                                   values);
  });
}

weald_status weald_weights(const weald_model* model, const weald_query* query,
                           const weald_context* context, int64_t* starts, int32_t* training_rows,
                           double* weights, size_t capacity) {
  return translate_exceptions([&] {
    const PredictionCall call(model, query, context, Capability::weights);
    const Forest& forest = call.model.forest();
    const auto rows = to_span(training_rows, capacity, "training_rows");
    const auto values = to_span(weights, capacity, "weights");
    *require_non_null(starts, "starts") = 0;
    if (call.query.workspace == nullptr) {
      const SparseWeights result = call.model.weights(call.query, call.context);
      std::ranges::copy(result.starts, starts);
      if (result.rows.size() <= capacity) {
        std::ranges::copy(result.rows, rows.begin());
        std::ranges::copy(result.values, values.begin());
      }
    } else {  // Rows arrive in order, so each one's offset is known and no copy is needed.
      for_each_weighted_row(forest, call.query, call.context, [&](Index row, Workspace& buffers) {
        auto offset = static_cast<std::size_t>(starts[row]);
        const auto members =
            buffers.sorter.sort(buffers.weights.rows(), forest.row_count, std::identity());
        starts[row + 1] = starts[row] + std::ssize(members);
        if (offset + members.size() > capacity) return;
        for (const std::uint32_t member : members) {
          rows[offset] = static_cast<std::int32_t>(member);
          values[offset++] = buffers.weights[member];
        }
      });
    }
    require_capacity(weights, "weights", capacity, starts[call.query.rows()]);
  });
}
