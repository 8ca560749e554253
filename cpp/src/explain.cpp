// SHAP values, into the caller's buffers.
#include "arguments.hpp"
#include "compiled/shap.hpp"
#include "model.hpp"

using namespace weald;
using namespace weald::c;

namespace {

ShapOptions to_shap_options(const weald_shap_options* options) {
  if (options == nullptr) return {};
  ShapOptions result{.curve = to_curve(options->curve)};
  if (options->background != nullptr) {
    result.background = to_table(*options->background, "background");
  }
  if (options->quantile != nullptr) result.quantile = *options->quantile;
  if (options->time != nullptr) result.time = *options->time;
  return result;
}

}  // namespace

weald_status weald_shap_values(const weald_model* model, const weald_table* x,
                               const weald_shap_options* options, const weald_context* context,
                               double* values, double* base_values, size_t capacity) {
  return translate_exceptions([&] {
    const Table rows = to_table(*require_non_null(x, "x"), "x");
    const ShapOptions settings = to_shap_options(options);
    get_model(model).validate_query(rows);
    const Index output_count = count_shap_outputs(get_model(model), settings);
    require_capacity(values, "values", capacity, rows.rows(), rows.columns() * output_count);
    std::vector<double> unused(base_values == nullptr ? rows.rows() * output_count : 0);
    compiled::write_shap_values(get_model(model), rows, settings, ShapMethod::values,
                                to_context(context), values,
                                base_values == nullptr ? unused.data() : base_values);
  });
}
