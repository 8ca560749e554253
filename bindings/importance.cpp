// The collectors that measure the importance of each column.
#include <cstring>
#include <numeric>

#include "calls.hpp"
#include "weald/detail/ragged_array.hpp"
#include "weald/explain/fern_importance.hpp"
#include "weald/explain/permutation.hpp"
#include "weald/explain/projected.hpp"
#include "weald/explain/slope_loss.hpp"
#include "weald/explain/split_statistics.hpp"
#include "weald/model/equation_predictor.hpp"
#include "weald/tree/summaries.hpp"

namespace weald::python {
namespace {

DoubleArray compute_projected_means(const Model& model, const OwningQuery& query,
                                    const OwningQuery& training, const DoubleArray& columns,
                                    const ColumnGroups& groups, const CallRunner& run) {
  const MatrixView y = as_matrix_view(columns);
  return run.fill_array({std::ssize(groups), query.rows(), y.cols()}, [&](const Context& context,
                                                                          double* out) {
    ProjectedMeans(model.forest(), (*training).x, y, *query, groups).compute_means(context, out);
  });
}

/// A `TreeLoss`, with the objects that it borrows. The model is kept alive by pybind11.
struct OwningLoss {
  TreeLoss loss;
  std::vector<DoubleArray> arrays;
  std::shared_ptr<const void> equation{};
};

/// The leaves predict as the model does if it averages leaf means, and otherwise the mean of `y`.
OwningLoss wrap_squared_error_loss(const Model& model, const DoubleArray& y,
                                   const DoubleArray& units) {
  const MatrixView view = as_matrix_view(y);
  model.forest().require_rows(view.rows());
  const auto* predictor = model.find_predictor<EquationPredictor<MeanEquation>>();
  const auto equation = std::make_shared<const MeanEquation>(
      predictor != nullptr ? predictor->equation()
                           : MeanEquation(view, model.forest().row_weights));
  return {make_squared_error_loss(*equation, view, as_span(units)), {y, units}, equation};
}

OwningLoss wrap_brier_loss(const Model& model, bool hard_voting) {
  model.require_capability(Capability::classes);
  const auto& class_counts = model.estimand().get_parameter<std::vector<Index>>("class_counts");
  std::vector<Index> class_ends(class_counts.size());
  std::partial_sum(class_counts.begin(), class_counts.end(), class_ends.begin());
  const MatrixView codes = as_view(model.targets());
  const auto equation = std::make_shared<const ClassEquation>(
      codes, std::move(class_ends), model.forest().row_weights, hard_voting);
  return {make_brier_loss(*equation, codes), {}, equation};
}

OwningLoss wrap_crps_loss(const Model& model, const DoubleArray& y) {
  require_finite(as_matrix_view(y), "y");
  return {make_crps_loss(model.forest(), as_matrix_view(y)), {y}};
}

OwningLoss wrap_slope_loss(const Model& model, const DoubleArray& y, const DoubleArray& z,
                           Index regressor_count, const DoubleArray& weights, double ridge) {
  const SlopeData data{as_matrix_view(y), as_matrix_view(z), regressor_count, as_span(weights),
                       ridge};
  return {make_slope_loss(model.forest(), data), {y, z, weights}};
}

/// `loss` must have been made from `model`.
py::dict compute_permutation_importance(const Model& model, const OwningQuery& training,
                                        const OwningLoss& loss, const DoubleArray& weights,
                                        std::uint64_t seed, bool is_local, Index max_rows,
                                        bool is_conditional, const CallRunner& run) {
  model.validate_query(*training, Capability::out_of_bag);
  PermutationImportance result = run.compute_result([&](const Context& context) {
    PermutationCollector collector(model.forest(), *training, loss.loss, max_rows);
    if (is_conditional) collector.enable_conditioning(model.schema, context);
    return collector.compute_importance(as_span(weights), seed, is_local, context);
  });
  return py::dict("mean"_a = to_array(result.mean), "mean_square"_a = to_array(result.mean_square),
                  "trees"_a = result.tree_count, "local"_a = to_array(std::move(result.local)));
}

/// Returns a row for each split of the `trees`, with the fields of `SplitStatistics`.
DoubleArray evaluate_splits(const Model& model, const DoubleArray& labels, const IndexArray& trees,
                            const CallRunner& run) {
  const Forest& forest = model.forest();
  const std::span indices = as_span(trees);
  for (const Index tree : indices) require_in_range("trees", tree, 0, forest.size() - 1);
  const SplitEvaluator evaluator(forest, as_matrix_view(labels));
  RaggedArray<SplitStatistics> splits(indices.size());
  run([&](const Context& context) {
    const Index count = std::ssize(indices);
    const ParallelJob job{"evaluating", count,
                          100.0 * static_cast<double>(count * forest.row_count)};
    run_workers(context, job, [&](const StopFlag& stop) {
      return
          [&](Index i) { splits[i] = evaluator.evaluate_splits(*forest.trees[indices[i]], stop); };
    });
  });
  constexpr Index kFieldCount = sizeof(SplitStatistics) / sizeof(double);
  const std::vector<std::int64_t> offsets = compute_row_offsets(splits);
  DoubleArray table(std::vector<Index>{offsets.back(), kFieldCount});
  for (std::size_t i = 0; i < splits.size(); ++i) {
    if (splits[i].empty()) continue;
    std::memcpy(table.mutable_data() + offsets[i] * kFieldCount, splits[i].data(),
                splits[i].size() * sizeof(SplitStatistics));
  }
  return table;
}

}  // namespace

[[gnu::cold]] void bind_importance(py::module_& module) {
  module.def("compute_projected_means", &compute_projected_means, "model"_a, "query"_a,
             "training"_a, "y"_a, "groups"_a, "context"_a);
  const py::keep_alive<0, 1> keep_model;
  py::class_<OwningLoss>(module, "TreeLoss")
      .def_static("make_squared_error", &wrap_squared_error_loss, "model"_a, "y"_a, "units"_a,
                  keep_model)
      .def_static("make_brier", &wrap_brier_loss, "model"_a, "hard_voting"_a, keep_model)
      .def_static("make_crps", &wrap_crps_loss, "model"_a, "y"_a, keep_model)
      .def_static("make_slope", &wrap_slope_loss, "model"_a, "y"_a, "z"_a, "regressor_count"_a,
                  "member_weights"_a, "ridge"_a, keep_model);
  module.def("compute_permutation_importance", &compute_permutation_importance, "model"_a,
             "training"_a, "loss"_a, "weights"_a, "seed"_a, "local"_a, "max_rows"_a,
             "conditional"_a, "context"_a);
  module.def("evaluate_splits", &evaluate_splits, "model"_a, "labels"_a, "trees"_a, "context"_a);
  module.def(
      "count_splits",
      [](const Model& model, Index depth_count) {
        return to_array(count_splits(model.forest(), depth_count));
      },
      "model"_a, "depth_count"_a);
  module.def(
      "compute_fern_importance",
      [](const Model& model) {
        const FernImportance importance = compute_fern_importance(model);
        return py::make_tuple(to_array(importance.mean), to_array(importance.std_error));
      },
      "model"_a);
  module.def(
      "list_split_columns", [](const Model& model) { return list_split_columns(model.forest()); },
      "model"_a);
  module.def(
      "compute_gain_fractions",
      [](const Model& model) { return to_array(compute_gain_fractions(model.forest())); },
      "model"_a);
}

}  // namespace weald::python
