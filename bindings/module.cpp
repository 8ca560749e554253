// weald._core. Its functions assume that the Python package has validated the user's input.
#include <filesystem>

#include "calls.hpp"
#include "weald/data/robust_scaling.hpp"
#include "weald/limits.hpp"

PYBIND11_MODULE(_core, module) {
  using namespace weald;
  using namespace weald::python;
  py::register_exception<FormatError>(module, "FormatError", PyExc_ValueError);
  py::register_local_exception_translator([](std::exception_ptr failure) {
    try {
      std::rethrow_exception(std::move(failure));
    } catch (const std::filesystem::filesystem_error& error) {
      errno = error.code().value();
      PyErr_SetFromErrnoWithFilename(PyExc_OSError, error.path1().string().c_str());
    }
  });
  module.attr("MAX_ROWS") = kMaxRows;
  module.attr("MAX_COLUMNS") = kMaxColumns;
  module.attr("MAX_LEVELS") = kMaxLevels;
  module.attr("MAX_CLASSES") = kMaxClasses;
  module.attr("MAX_OUTPUTS") = kMaxOutputs;
  module.attr("MAX_TREES") = kMaxTrees;
  module.attr("MAX_TREATMENTS") = kMaxTreatments;
  module.attr("MAX_LINEAR_COLUMNS") = kMaxLinearColumns;
  module.attr("MAX_FERN_DEPTH") = kMaxFernDepth;
  module.attr("MAX_DRAWS_PER_COLUMN") = kMaxDrawsPerColumn;
  module.attr("MAX_THREADS") = kMaxThreads;
  bind_calls(module);
  bind_model(module);
  bind_fit(module);
  bind_predict(module);
  bind_points(module);
  bind_centering(module);
  bind_importance(module);
  bind_explain(module);
  bind_little_bags(module);
  module.def(
      "compute_robust_scales",
      [](const DoubleArray& matrix) {
        return to_array(compute_robust_scales(as_matrix_view(matrix)));
      },
      "matrix"_a);
  module.def(
      "shrink_outliers",
      [](const DoubleArray& values, const DoubleArray& reference) {
        return to_array(shrink_outliers(as_matrix_view(values), as_matrix_view(reference)));
      },
      "values"_a, "reference"_a);
}
