#include "compiled/shap.hpp"

#include "weald/explain/shap.hpp"

namespace weald::compiled {

void write_shap_values(const Model& model, const Table& x, const ShapOptions& options,
                       detail::ShapMethod method, const Context& context, double* values,
                       double* base_values) {
  detail::write_shap_values(model, x, options, method, context, values, base_values);
}

}  // namespace weald::compiled
