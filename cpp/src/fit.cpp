// Selecting a forest and its options by name, and fitting it from the caller's memory.
#include <list>
#include <set>

#include "arguments.hpp"
#include "model.hpp"
#include "weald/forests/registry.hpp"

using namespace weald;
using namespace weald::c;

struct weald_trainer {
  std::unique_ptr<ForestType> forest;
  /// An option, because compiled programs depend on the layout of `weald_column`.
  std::vector<Index> ordered_columns{};
};

namespace {

struct InputMember {
  const char* name;
  weald_table weald_data::* table;
};

constexpr auto kInputMembers = std::to_array<InputMember>({{"y", &weald_data::y},
                                                           {"treatment", &weald_data::treatment},
                                                           {"instrument", &weald_data::instrument},
                                                           {"event", &weald_data::event}});

/// The forests whose inputs `weald_data` can supply.
ForestTypes make_supported_forest_types() {
  ForestTypes types = compiled::make_forest_types();
  std::erase_if(types, [](const auto& type) {
    return std::ranges::any_of(type->input_names, [](const std::string& name) {
      return std::ranges::count(kInputMembers, name, &InputMember::name) == 0;
    });
  });
  return types;
}

std::vector<std::string> to_unique_strings(std::span<const char* const> strings, const char* name) {
  std::set<std::string_view> seen;
  for (const char* string : strings) {
    require(string != nullptr, name, "[", seen.size(), "] is null");
    require(seen.insert(string).second, name, " must be unique, but '", string, "' is repeated");
  }
  return {strings.begin(), strings.end()};
}

Annotations to_annotations(const weald_trainer& trainer, const weald_data& data) {
  Annotations annotations;
  if (data.weights != nullptr) annotations.weights = to_span(data.weights, data.x.rows, "weights");
  if (data.clusters != nullptr) {
    annotations.clusters = to_span(data.clusters, data.x.rows, "clusters");
  }
  Schema& schema = annotations.schema;
  std::vector<const char*> names;
  for (Index j = 0; data.columns != nullptr && j < data.x.columns; ++j) {
    const weald_column& column = data.columns[j];
    if (column.name != nullptr) names.push_back(column.name);
    require(column.levels == nullptr || column.level_count != 0, "columns[", j,
            "] has levels, so its level_count must be > 0, got 0");
    if (column.level_count == 0) continue;
    schema.levels[j] =
        to_unique_strings(to_span(column.levels, column.level_count, "levels"), "levels");
  }
  for (const Index column : trainer.ordered_columns) {
    require(schema.find_levels(column) != nullptr,
            "ordered_columns must list columns that have levels, got ", column);
    schema.ordered_levels.insert(schema.levels.extract(column));
  }
  schema.column_names = to_unique_strings(names, "column names");
  require(data.output_names == nullptr || data.output_name_count != 0,
          "output_names is set, so output_name_count must be > 0, got 0");
  schema.output_names = to_unique_strings(
      to_span(data.output_names, data.output_name_count, "output_names"), "output_names");
  return annotations;
}

Matrix copy_to_matrix(const weald_table& source, const char* name, Index row_count) {
  const Table table = to_table(source, name);
  require(table.columns() > 0, name, ".columns must be > 0, got 0");
  require_row_count(name, table.rows(), row_count);  // before the copy reads that many rows
  Matrix values(table.rows(), table.columns());
  std::vector<Key> keys(values.size());
  table.read({0, table.rows()}, {0, table.columns()}, keys.data(), table.columns(), 1);
  std::ranges::transform(keys, values.data(), to_value);
  return values;
}

Model fit_from_data(const weald_trainer& trainer, const weald_data& data, const Context& context) {
  const Table x = to_table(data.x, "x");
  require_count(x.rows(), kMaxRows, "training rows");
  std::list<Matrix> copies;
  Inputs inputs;
  for (const auto& [name, table] : kInputMembers) {
    if ((data.*table).data == nullptr) continue;
    inputs.emplace(name, as_view(copies.emplace_back(copy_to_matrix(data.*table, name, x.rows()))));
  }
  Annotations annotations = to_annotations(trainer, data);
  annotations.borrows_table = true;
  const TrainingSet set(x, std::move(annotations), context);
  Model model = trainer.forest->fit(set, inputs, context);
  require(data.output_name_count == 0 || data.output_name_count == model.outputs(),
          "output_name_count must be 0 or ", model.outputs(), ", the size of an estimate, got ",
          data.output_name_count);
  return model;
}

}  // namespace

weald_status weald_trainer_create(const char* forest, weald_trainer** trainer) {
  return create_handle(trainer, "trainer", [&] {
    const std::string_view name = require_non_null(forest, "forest");
    return weald_trainer{select_by_name(make_supported_forest_types(), name, "forest")};
  });
}

void weald_trainer_free(weald_trainer* trainer) { delete trainer; }

weald_status weald_set_option(weald_trainer* trainer, const char* name, double value) {
  return weald_set_list_option(trainer, name, &value, 1);
}

weald_status weald_set_list_option(weald_trainer* trainer, const char* name, const double* values,
                                   size_t count) {
  return translate_exceptions([&] {
    NamedOptions options = require_non_null(trainer, "trainer")->forest->list_options();
    options.push_back({"ordered_columns", &trainer->ordered_columns});
    const OptionPointer option = find_option(options, require_non_null(name, "name"));
    const auto numbers = to_span(values, count, "values");
    std::visit([&](auto* target) { assign_numbers(name, numbers, *target); }, option);
  });
}

weald_status weald_fit(const weald_trainer* trainer, const weald_data* data,
                       const weald_context* context, weald_model** model) {
  return create_handle(model, "model", [&] {
    return fit_from_data(*require_non_null(trainer, "trainer"), *require_non_null(data, "data"),
                         to_context(context));
  });
}
