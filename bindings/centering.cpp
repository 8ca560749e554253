// The shifts and the locations of the models whose points differ from row to row.
#include "calls.hpp"
#include "weald/model/centered.hpp"

namespace weald::python {
namespace {

py::tuple compute_shift(const py::object& owner, const OwningQuery& query, const CallRunner& run) {
  const auto& model = owner.cast<const Model&>();
  const Distribution source = run.compute_result([&](const Context& context) {
    Distribution result = model.compute_distribution(*query, context);
    if (result.shift.locations != nullptr) {
      // Computing a row's weights also writes its offsets.
      fill_distribution_results({result.responses, *query, context, result.shift, "offsets"},
                                result.responses.outputs(), result.shift.offsets,
                                [](const DistributionRow&, double*) {});
    }
    return result;
  });
  const Shift& shift = source.shift;
  require(!shift.lower_bounds.empty(), "model must shift its points, got type '", model.type().name,
          "'");
  const Index width = source.responses.outputs();
  Array<bool> is_rounded(width);
  for (Index k = 0; k < width; ++k) is_rounded.mutable_at(k) = shift.rounds_output(k);
  return py::make_tuple(
      borrow_array(source.responses.values.data(), {source.responses.values.rows(), width}, owner),
      to_array(Matrix(MatrixView(shift.offsets, query.rows(), width))),
      borrow_array(shift.lower_bounds.data(), {width}, owner),
      borrow_array(shift.upper_bounds.data(), {width}, owner), is_rounded);
}

py::tuple draw_location_errors(const Model& model, const OwningQuery& query,
                               const CallRunner& run) {
  const CenteredPredictor* centered = find_centered_predictor(model);
  require(centered != nullptr, "model must have type 'centered', got '", model.type().name, "'");
  model.validate_query(*query);
  const LocationPredictor& location = centered->location_predictor();
  const Index width = model.outputs();
  const Index chain_count = location.chain_count();
  DoubleArray sampling(std::vector{query.rows(), chain_count, width});
  DoubleArray bias(std::vector{query.rows(), chain_count, width});
  DoubleArray values(std::vector{query.rows(), width});
  double* means = values.mutable_data();
  const auto write_draws =
      [&, sampling_data = sampling.mutable_data(), bias_data = bias.mutable_data()](
          Index row, Index k, double mean, const auto& deviations, const ErrorFactors& factors) {
        means[row * width + k] = mean;
        for (Index chain = 0; chain < chain_count; ++chain) {
          const Index index = (row * chain_count + chain) * width + k;
          sampling_data[index] = factors.sampling * deviations[chain];
          bias_data[index] = factors.bias * deviations[chain];
        }
      };
  run([&](const Context& context) {
    location.for_each_error(*query, context, write_draws);
    if ((*query).out_of_bag) location.predict(*query, means, nullptr, context);
  });
  return py::make_tuple(values, sampling, bias);
}

}  // namespace

[[gnu::cold]] void bind_centering(py::module_& module) {
  module.def("compute_shift", &compute_shift, "model"_a, "query"_a, "context"_a);
  module.def("draw_location_errors", &draw_location_errors, "model"_a, "query"_a, "context"_a);
}

}  // namespace weald::python
