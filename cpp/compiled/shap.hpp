// The SHAP kernels, compiled once for both the C library and the Python extension.
#pragma once

#include "weald/explain/shap_options.hpp"

namespace weald::compiled {

void write_shap_values(const Model& model, const Table& x, const ShapOptions& options,
                       detail::ShapMethod method, const Context& context, double* values,
                       double* base_values);

}  // namespace weald::compiled
