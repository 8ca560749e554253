// Functions of the points of distributions, where those differ from one query row to another.
#include <algorithm>
#include <atomic>
#include <memory>
#include <numeric>

#include "distribution_source.hpp"
#include "weald/data/robust_scaling.hpp"
#include "weald/prediction/kernel_means.hpp"
#include "weald/tree/tree_builder.hpp"

namespace weald::python {
namespace {

/// Adds a balanced subtree that sends the value `row` to the leaf of that row.
// NOLINTNEXTLINE(misc-no-recursion): the depth is logarithmic
void add_row_leaves(TreeBuilder& builder, std::span<const std::uint32_t> starts, Range rows) {
  if (rows.size() == 1) {
    builder.add_leaf(starts[rows.end] - starts[rows.begin]);
    return;
  }
  const Index middle = std::midpoint(rows.begin, rows.end);
  builder.add_split(0, static_cast<double>(middle - 1), false);
  add_row_leaves(builder, starts, {rows.begin, middle});
  add_row_leaves(builder, starts, {middle, rows.end});
}

/// A model of one tree and one column, which holds a row index. That row's distribution has the
/// points and weights from `starts[row]` up to `starts[row + 1]`, so every collector applies.
Model make_point_model(const IndexArray& start_array, const DoubleArray& weight_array,
                       const DoubleArray& point_array, const CallRunner& run) {
  const auto starts = as_span(start_array);
  const auto weights = as_span(weight_array);
  const MatrixView points = as_matrix_view(point_array);
  require_count(points.rows(), kMaxRows, "points");
  require_size("weights", std::ssize(weights), points.rows(), "point");
  require(starts.size() > 1 && starts.front() == 0 && starts.back() <= points.rows() &&
              std::ranges::is_sorted(starts),
          "starts must have at least 2 values that ascend from 0 to at most ", points.rows());
  return run.compute_result([&](const Context& context) {
    const Index row_count = std::ssize(starts) - 1;
    auto tree = std::make_shared<Tree>();
    TreeBuilder builder(*tree, row_count, 1);
    add_row_leaves(builder, starts, {0, row_count});
    tree->members = PackedArray::generate(starts.back(), std::identity());

    Forest forest;
    forest.trees.push_back(std::move(tree));
    forest.row_count = points.rows();
    forest.column_count = 1;
    // A leaf's masses have only single precision.
    forest.row_weights.assign(weights.begin(), weights.end());
    const ModelTypes types = compiled::list_model_types();
    const auto type = std::ranges::find(types, std::string_view("distribution"), &ModelType::name);
    Model model(std::move(forest), **type, points, {}, context);
    const ModelState& state = model.state();
    state.target_index.get_or_compute(
        [&] { return ResponseIndex(state.forest, as_view(state.targets), kReadOnce); });
    return model;
  });
}

/// Converts responses to the units of a kernel.
class Standardizer {
 public:
  /// `reference` defines the outliers, which are shrunk. Without it there are none.
  Standardizer(const std::optional<DoubleArray>& reference, std::vector<double> centre,
               std::vector<double> scale)
      : centre_(std::move(centre)), scale_(std::move(scale)) {
    require_size("centre", std::ssize(centre_), output_count(), "output");
    if (!reference) return;
    const MatrixView matrix = as_matrix_view(*reference);
    require_size("a row of reference", matrix.cols(), output_count(), "output");
    for (Index k = 0; k < output_count(); ++k) scalings_.emplace_back(matrix, k);
  }

  [[nodiscard]] Index output_count() const { return std::ssize(scale_); }

  [[nodiscard]] double apply(Index k, double value) const {
    const double shrunk = scalings_.empty() ? value : scalings_[k].shrink(value);
    // A row of zero weight may have any value.
    return std::clamp(shrunk / scale_[k] - centre_[k] / scale_[k], -1e100, 1e100);
  }

  [[nodiscard]] py::array apply_to_array(const DoubleArray& values) const {
    Matrix result = as_matrix_view(values);
    require_size("a row of values", result.cols(), output_count(), "output");
    for (Index i = 0; i < result.rows(); ++i) {
      for (Index k = 0; k < result.cols(); ++k) result(i, k) = apply(k, result(i, k));
    }
    return to_array(std::move(result));
  }

  /// Differs between any two standardizers, so it identifies their results in a cache.
  [[nodiscard]] double id() const { return id_; }

 private:
  static inline std::atomic<Index> count;
  double id_ = static_cast<double>(count++);
  std::vector<double> centre_;
  std::vector<double> scale_;
  std::vector<RobustScaling> scalings_;
};

/// `grid` is standardized. The result has a column for each of its rows.
DoubleArray compute_kernel_mean_array(const Model& model, const OwningQuery& query,
                                      const OwningResponseIndex* y,
                                      const Standardizer& standardizer, double bandwidth,
                                      const DoubleArray& grid, const CallRunner& run) {
  const DistributionSource source{model, query, y};
  require_size("a response", source.get_responses().outputs(), standardizer.output_count(),
               "output");
  const Matrix centres = as_matrix_view(grid) / bandwidth;
  const auto standardize = [&](Index k, double value) {
    return standardizer.apply(k, value) / bandwidth;
  };
  const std::array parameters{standardizer.id(), bandwidth};
  return source.fill_array(
      {centres.rows()}, run,
      [&](const Distribution& points, const Query& rows, const Context& context, double* out) {
        compute_kernel_means(points.responses, rows, standardize, parameters, as_view(centres),
                             context, out, points.shift);
      });
}

DoubleArray evaluate_kernel_array(const DoubleArray& point_array, const DoubleArray& centre_array,
                                  const CallRunner& run) {
  const MatrixView points = as_matrix_view(point_array);
  const MatrixView centres = as_matrix_view(centre_array);
  return run.fill_array({points.rows(), centres.rows()}, [&](const Context& context, double* out) {
    evaluate_kernels(points, centres, context, out);
  });
}

}  // namespace

[[gnu::cold]] void bind_points(py::module_& module) {
  module.def("make_point_model", &make_point_model, "starts"_a, "weights"_a, "points"_a,
             "context"_a);
  py::class_<Standardizer>(module, "Standardizer")
      .def(py::init<std::optional<DoubleArray>, std::vector<double>, std::vector<double>>(),
           "reference"_a, "centre"_a, "scale"_a)
      .def("apply", &Standardizer::apply_to_array, "values"_a);
  module.def("evaluate_kernels", &evaluate_kernel_array, "points"_a, "centres"_a, "context"_a);
  module.def("compute_kernel_means", &compute_kernel_mean_array, "model"_a, "query"_a, "y"_a,
             "standardizer"_a, "bandwidth"_a, "grid"_a, "context"_a);
}

}  // namespace weald::python
