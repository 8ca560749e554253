// A model's description and schema.
#include "model.hpp"

using namespace weald;
using namespace weald::c;

namespace {

std::vector<const char*> to_c_strings(const std::vector<std::string>& strings) {
  std::vector<const char*> pointers(strings.size());
  std::ranges::transform(strings, pointers.begin(), [](const auto& s) { return s.c_str(); });
  return pointers;
}

}  // namespace

weald_model::weald_model(Model fitted)
    : model(std::move(fitted)),
      columns(model.forest().column_count),
      output_names(to_c_strings(model.schema.output_names)) {
  for (std::size_t j = 0; j < model.schema.column_names.size(); ++j) {
    columns[j].name = model.schema.column_names[j].c_str();
  }
  model.schema.for_each_level_list([&](Index column, const std::vector<std::string>& strings) {
    columns[column].levels = levels.emplace_back(to_c_strings(strings)).data();
    columns[column].level_count = std::ssize(strings);
  });
}

const char* weald_version() { return WEALD_VERSION; }

weald_status weald_describe(const weald_model* model, weald_description* description) {
  return translate_exceptions([&] {
    const Model& fitted = get_model(model);
    const Matrix& targets = fitted.targets();
    const bool has_names = std::ssize(model->output_names) == fitted.outputs();
    *require_non_null(description, "description") = {
        .kind = fitted.type().name,
        .trees = fitted.forest().size(),
        .column_count = fitted.forest().column_count,
        .columns = model->columns.data(),
        .outputs = fitted.outputs(),
        .output_names = has_names ? model->output_names.data() : nullptr,
        .targets = {targets.data(), targets.rows(), targets.cols(), WEALD_DOUBLE, targets.cols(),
                    1}};
  });
}

weald_status weald_find_column(const weald_model* model, const char* name, int64_t* column) {
  return translate_exceptions([&] {
    const Schema& schema = get_model(model).schema;
    *require_non_null(column, "column") = schema.column(require_non_null(name, "name"));
  });
}

weald_status weald_level_code(const weald_model* model, int64_t column, const char* level,
                              double* code) {
  return translate_exceptions([&] {
    const Schema& schema = get_model(model).schema;
    *require_non_null(code, "code") = schema.code(column, require_non_null(level, "level"));
  });
}

weald_status weald_is_column_ordered(const weald_model* model, int64_t column, int* is_ordered) {
  return translate_exceptions([&] {
    const Model& fitted = get_model(model);
    require_in_range("column", column, 0, fitted.forest().column_count - 1);
    *require_non_null(is_ordered, "is_ordered") =
        fitted.schema.ordered_levels.contains(column) ? 1 : 0;
  });
}

void weald_model_free(weald_model* model) { delete model; }
