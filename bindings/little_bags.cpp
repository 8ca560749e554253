// The little-bag variance of a statistic that Python computes on both halves of each tree group,
// and its total error, from the statistic at the neighbours of each row.
#include "weald/prediction/little_bags.hpp"

#include <limits>

#include "calls.hpp"

namespace weald::python {
namespace {

/// Each entry skips the groups in which it is not finite, so each is a row of the accumulator.
DoubleArray compute_replicate_std_errors(const DoubleArray& estimate,
                                         const py::iterable& replicates) {
  const Index size = estimate.size();
  LittleBags bags;
  bags.reset(size, 1);
  // Deviations are halved and divided by the largest so far, so that no step overflows.
  std::vector<double> scales(size, std::numeric_limits<double>::min());
  for (const py::handle group : replicates) {
    const auto [first, second] = group.cast<std::pair<DoubleArray, DoubleArray>>();
    require(first.size() == size && second.size() == size, "the statistic must have ", size,
            " entries for each subset of the trees, got ", first.size(), " and ", second.size());
    for (Index i = 0; i < size; ++i) {
      const double left = first.data()[i] / 2 - estimate.data()[i] / 2;
      const double right = second.data()[i] / 2 - estimate.data()[i] / 2;
      if (!std::isfinite(left) || !std::isfinite(right)) continue;
      const double scale = std::max({scales[i], std::abs(left), std::abs(right)});
      bags.rescale(i, 0, std::exchange(scales[i], scale) / scale);
      for (const double influence : {left / scale, right / scale}) bags.add(i, &influence);
    }
    bags.end_group();
  }
  DoubleArray result(std::vector(estimate.shape(), estimate.shape() + estimate.ndim()));
  for (Index i = 0; i < size; ++i) {
    result.mutable_data()[i] = 2 * bags.std_error(i, 0, ForestSize::finite) * scales[i];
  }
  return result;
}

double compute_replicate_variance(double between_sum, double noise_sum, double group_count) {
  return compute_little_bag_variance(between_sum, noise_sum, group_count, ForestSize::finite);
}

DoubleArray compute_total_errors(const Model& model, const DoubleArray& sampling_errors,
                                 const py::iterable& neighbor_deviations, const CallRunner& run) {
  const double size_fraction = run.compute_result([&](const Context& context) {
    return model.state().predictor->get_neighborhoods(context).size_fraction;
  });
  const double tree_fraction = static_cast<double>(count_neighbor_trees(model.forest())) /
                               static_cast<double>(model.forest().size());
  const double noise_ratio = compute_noise_ratio(size_fraction, tree_fraction);
  const Index size = sampling_errors.size();
  std::vector<NeighborDeviations> moments(size);
  for (const py::handle neighbor : neighbor_deviations) {
    const auto deviations = neighbor.cast<DoubleArray>();
    require_size("each of neighbor_deviations", deviations.size(), size, "sampling error");
    for (Index i = 0; i < size; ++i) moments[i].add(deviations.data()[i], 1);
  }
  DoubleArray result(
      std::vector(sampling_errors.shape(), sampling_errors.shape() + sampling_errors.ndim()));
  for (Index i = 0; i < size; ++i) {
    result.mutable_data()[i] =
        moments[i].compute_total_error(sampling_errors.data()[i], noise_ratio);
  }
  return result;
}

double get_min_probability_error(const Model& model, const Context& context) {
  return compute_min_probability_error(
      model.state().predictor->get_neighborhoods(context).effective_size);
}

}  // namespace

[[gnu::cold]] void bind_little_bags(py::module_& module) {
  module.def("compute_replicate_std_errors", compute_replicate_std_errors, "estimate"_a,
             "replicates"_a);
  module.def("compute_replicate_variance", py::vectorize(compute_replicate_variance),
             "between_sum"_a, "noise_sum"_a, "group_count"_a);
  module.def(
      "count_neighbor_trees",
      [](const Model& model) { return count_neighbor_trees(model.forest()); }, "model"_a);
  module.def("get_min_probability_error", wrap_call<Model>(get_min_probability_error), "model"_a,
             "context"_a);
  module.def("compute_total_errors", compute_total_errors, "model"_a, "sampling_errors"_a,
             "neighbor_deviations"_a, "context"_a);
}

}  // namespace weald::python
