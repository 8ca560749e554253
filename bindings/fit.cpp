// Fitting the forests of the registry, and making models from other models.
#include "calls.hpp"
#include "weald/forests/registry.hpp"
#include "weald/model/merge.hpp"

namespace weald::python {
namespace {

template <class T>
void assign_object(const std::string& name, py::handle value, T& target) {
  try {
    if constexpr (std::is_enum_v<T>) {
      assign_numbers(name, std::array{value.cast<double>()}, target);
    } else {
      target = value.cast<T>();
    }
  } catch (const py::cast_error&) {
    throw py::type_error(format_message(name, " must be convertible to ", py::type_id<T>(),
                                        ", got ", std::string(py::repr(value))));
  }
}

void assign_option(const std::string& name, py::handle value, OptionPointer option) {
  std::visit([&](auto* target) { assign_object(name, value, *target); }, option);
}

std::unique_ptr<ForestType> make_forest_type(const std::string& name) {
  return select_by_name(compiled::make_forest_types(), name, "forest_type");
}

py::dict get_default_options(const std::string& forest_type) {
  const auto forest = make_forest_type(forest_type);
  py::dict defaults;
  for (const NamedOption& option : forest->list_options()) {
    const auto to_object = []<class T>(const T* value) {
      if constexpr (std::is_enum_v<T>) {
        return py::cast(static_cast<int>(*value));
      } else {
        return py::cast(*value);
      }
    };
    defaults[option.name] = std::visit(to_object, option.value);
  }
  return defaults;
}

Model fit_by_name(const std::string& forest_type, const TrainingSet& set, const py::dict& options,
                  const std::map<std::string, DoubleArray>& arrays, const CallRunner& run) {
  const auto forest = make_forest_type(forest_type);
  const NamedOptions valid_options = forest->list_options();
  for (const auto& [key, value] : options) {
    const auto name = key.cast<std::string>();
    assign_option(name, value, find_option(valid_options, name));
  }
  Inputs inputs;
  for (const auto& [name, array] : arrays) inputs.emplace(name, as_matrix_view(array));
  return run.compute_result([&](const Context& c) { return forest->fit(set, inputs, c); });
}

/// Ignores the options of a single forest type.
Options read_common_options(const py::dict& values) {
  Options options;
  for (const auto& [name, option] : list_common_options(options)) {
    if (values.contains(name)) assign_option(name, values[name], option);
  }
  return options;
}

Index resolve_group_size_by_name(const py::dict& values) {
  return resolve_group_size(read_common_options(values));
}

py::dict resolve_sizes_by_name(const py::dict& values, Index row_count, Index unit_count) {
  require_count(row_count, kMaxRows, "training rows");
  const Options options = resolve_sizes(read_common_options(values), row_count, unit_count);
  return py::dict("trees"_a = options.trees, "fraction"_a = options.rows.fraction,
                  "group_size"_a = options.rows.group_size,
                  "min_samples_split"_a = options.tree.min_samples_split);
}

std::optional<Model> fit_location_by_name(const TrainingSet& set, const DoubleArray& array,
                                          const py::dict& values, const CallRunner& run) {
  const Options options = read_common_options(values);
  const MatrixView y = as_matrix_view(array);
  return run.compute_result(
      [&](const Context& c) { return compiled::fit_location(set, y, options, c); });
}

std::shared_ptr<TrainingSet> make_training_set(py::object columns,
                                               const std::optional<DoubleArray>& weights,
                                               const std::optional<IndexArray>& clusters,
                                               std::vector<std::string> names,
                                               LevelsByColumn levels, LevelsByColumn ordered_levels,
                                               const CallRunner& run) {
  const auto table = std::make_shared<const OwningTable>(std::move(columns));
  Annotations annotations{
      .schema = {std::move(names), std::move(levels), {}, std::move(ordered_levels)},
      .borrows_table = true};
  if (weights) annotations.weights = as_span(*weights);
  if (clusters) annotations.clusters = as_span(*clusters);
  TrainingSet set = run.compute_result(
      [&](const Context& c) { return TrainingSet(table->table(), std::move(annotations), c); });
  // The deleter keeps the borrowed table alive.
  return {new TrainingSet(std::move(set)), [table](const TrainingSet* owned) { delete owned; }};
}

Model convert_model(const Model& model, const std::string& type_name, const py::dict& values,
                    const CallRunner& run) {
  const ModelType& type = *select_by_name(compiled::list_model_types(), type_name, "type_name");
  Parameters parameters = type.declare_parameters();
  require(values.size() == parameters.size(), "model type '", type_name, "' has ",
          parameters.size(), " parameters, got ", values.size());
  for (auto& entry : parameters) {
    const py::object value = values[entry.first.c_str()];
    std::visit([&](auto& target) { assign_object(entry.first, value, target); }, entry.second);
  }
  return run.compute_result([&](const Context& c) {
    return Model(model.forest(), {type, parameters}, model.targets(), model.schema, c);
  });
}

template <class Types>
py::tuple list_names(const Types& types) {
  py::list names;
  for (const auto& type : types) names.append(type->name);
  return names;
}

[[gnu::cold]] void bind_derived_models(py::module_& module) {
  using Models = std::vector<Model>;
  const auto merge_rows = [](const Models& models, const IndexArray& rows, const Context& c) {
    return merge_partitions(models, as_span(rows), c);
  };
  const auto hedge = [](const Model& model, const DoubleArray& weights, const Context& c) {
    return make_hedged(model, as_span(weights), c);
  };
  const auto add_columns = [](const Model& model, const OwningQuery& training,
                              const std::vector<Index>& columns, double ridge, bool by_spread,
                              const Context& c) {
    return make_local_linear(model, (*training).x, {columns, ridge, by_spread}, c);
  };
  const auto def = [&](const char* name, auto function, const auto&... names) {
    module.def(name, function, names..., "context"_a);
  };
  def("merge", wrap_call<Models>(merge), "models"_a);
  def("merge_partitions", wrap_call<Models, IndexArray>(merge_rows), "models"_a, "rows"_a);
  def("truncate_forest", wrap_call<Model, Index>(truncate_forest), "model"_a, "tree_count"_a);
  def("make_boosted", wrap_call<Models>(make_boosted), "stages"_a);
  def("make_hedged", wrap_call<Model, DoubleArray>(hedge), "model"_a, "tree_weights"_a);
  def("make_residual", wrap_call<Model, Model>(make_residual), "location"_a, "residuals"_a);
  def("make_synthetic", wrap_call<Model, Index, Models>(make_synthetic), "stages"_a,
      "stage_count"_a, "finals"_a);
  def("make_centered", wrap_call<Model, Model, std::vector<Index>>(make_centered), "model"_a,
      "location"_a, "is_centered"_a);
  def("center_distribution", wrap_call<Model, Model>(compiled::center_distribution), "model"_a,
      "location"_a);
  def("arm_distribution", wrap_call<Model, bool>(arm_distribution), "model"_a, "treated"_a);
  def("make_local_linear",
      wrap_call<Model, OwningQuery, std::vector<Index>, double, bool>(add_columns), "model"_a,
      "training"_a, "columns"_a, "ridge"_a, "penalize_by_spread"_a);
  def("convert_model", &convert_model, "model"_a, "type_name"_a, "parameters"_a);
}

}  // namespace

[[gnu::cold]] void bind_fit(py::module_& module) {
  module.attr("FOREST_TYPES") = list_names(compiled::make_forest_types());
  module.attr("MODEL_TYPES") = list_names(compiled::list_model_types());
  py::class_<TrainingSet, std::shared_ptr<TrainingSet>>(module, "TrainingSet")
      .def(py::init(&make_training_set), "columns"_a, "weights"_a, "clusters"_a, "names"_a,
           "levels"_a, "ordered_levels"_a, "context"_a)
      .def_property_readonly("is_sparse",
                             [](const TrainingSet& set) { return set.ranks().sparse() != nullptr; })
      .def_property_readonly("fingerprint",
                             [](const TrainingSet& set) { return set.ranks().fingerprint(); });
  module.def("get_default_options", &get_default_options, "forest_type"_a);
  module.def("fit", &fit_by_name, "forest_type"_a, "training_set"_a, "options"_a, "inputs"_a,
             "context"_a);
  module.def("fit_location", &fit_location_by_name, "training_set"_a, "y"_a, "options"_a,
             "context"_a);
  module.def("resolve_group_size", &resolve_group_size_by_name, "options"_a);
  module.def("resolve_sizes", &resolve_sizes_by_name, "options"_a, "row_count"_a, "unit_count"_a);
  module.def("resolve_candidate_count", &resolve_candidate_count, "column_count"_a);
  bind_derived_models(module);
}

}  // namespace weald::python
