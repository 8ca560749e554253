// The contents of a fitted model.
#include <pybind11/native_enum.h>

#include "calls.hpp"
#include "weald/model/flat_tree_ensemble.hpp"
#include "weald/prediction/held_out_summary.hpp"
#include "weald/prediction/paths.hpp"
#include "weald/tree/summaries.hpp"

namespace weald::python {
namespace {

const Tree& get_tree(const Model& model, Index tree_index) {
  const Index tree_count = model.forest().size();
  require<py::index_error>(tree_index >= 0 && tree_index < tree_count, "tree_index must be in [0, ",
                           tree_count, "), got ", tree_index);
  return *model.forest().trees[tree_index];
}

template <class Getter>
py::array map_trees(const Model& model, const Getter& getter) {
  std::vector<std::decay_t<std::invoke_result_t<Getter, const Tree&>>> values;
  for (const auto& tree : model.forest().trees) values.push_back(std::invoke(getter, *tree));
  return to_array(std::move(values));
}

template <class Predicate>
py::array make_row_mask(const Model& model, const Predicate& predicate) {
  std::vector<std::uint8_t> mask(model.forest().row_count);
  for (Index row = 0; row < std::ssize(mask); ++row) mask[row] = predicate(row) ? 1 : 0;
  return to_array(std::move(mask)).view("bool");
}

/// Nodes keep their stored order: the root is 0, and a right child follows its sibling.
py::dict get_tree_arrays(const Model& model, Index tree_index) {
  const Tree& tree = get_tree(model, tree_index);
  const std::size_t node_count = tree.nodes.size();
  std::vector<Index> left(node_count, -1);
  std::vector<Index> column(node_count, -1);
  std::vector<Index> leaf(node_count, -1);
  std::vector<Index> depths(node_count);
  std::vector<double> threshold(node_count, kNaN);
  std::vector<std::uint8_t> missing_right(node_count);
  std::map<Index, std::vector<std::uint32_t>> levels;
  std::map<Index, std::map<Index, double>> projections;
  tree.visit_preorder([&](const Node& node, Index depth) {
    const Index index = &node - tree.nodes.data();
    depths[index] = depth;
    if (node.is_leaf()) {
      leaf[index] = node.leaf_index();
      return;
    }
    const SplitNode split = tree.get_split(&node);
    left[index] = index + split.offset();
    column[index] = split.column();
    missing_right[index] = split.missing_right() ? 1 : 0;
    if (split.is_categorical()) {
      levels[index] = split.levels(tree.level_lists.data());
    } else {
      threshold[index] = split.threshold();
    }
    if (!tree.is_projection(split.column())) return;
    column[index] = -1;
    // In the units of X.
    for (const auto& [input, weight, fraction] : tree.projections->get_terms(split.column())) {
      const ColumnScale scale = (*tree.projections->scales)[input];
      projections[index][input] = weight * scale.factor;
      threshold[index] += weight * scale.factor * scale.center;
    }
  });
  return py::dict("left"_a = to_array(std::move(left)), "column"_a = to_array(std::move(column)),
                  "leaf"_a = to_array(std::move(leaf)), "depth"_a = to_array(std::move(depths)),
                  "threshold"_a = to_array(std::move(threshold)),
                  "missing_right"_a = to_array(std::move(missing_right)).view("bool"),
                  "levels"_a = levels, "projections"_a = projections,
                  "leaf_starts"_a = to_array(tree.leaf_starts),
                  "members"_a = to_array(tree.members.to_vector()),
                  "masses"_a = to_array(tree.masses.to_vector()));
}

py::tuple summarize_held_out(const Model& model, const CallRunner& run) {
  auto [masses, has_leaf, has_in_bag_rows] = run.compute_result(
      [&](const Context& c) { return summarize_held_out_rows(model.forest(), c); });
  return py::make_tuple(to_array(std::move(masses)), to_array(std::move(has_leaf)).view("bool"),
                        has_in_bag_rows);
}

py::dict flatten_trees(const Model& model, const CallRunner& run) {
  auto trees = run.compute_result([&](const Context& c) { return FlatTreeEnsemble(model, c); });
  const Index node_count = trees.starts.back();
  const auto move_nodes = [&](auto& array) {
    return move_to_array(std::move(array), {node_count});
  };
  return py::dict(
      "starts"_a = to_array(std::move(trees.starts)), "left"_a = move_nodes(trees.left),
      "column"_a = move_nodes(trees.column), "threshold"_a = move_nodes(trees.threshold),
      "missing_right"_a = move_nodes(trees.missing_right), "cover"_a = move_nodes(trees.cover),
      "values"_a = to_array(std::move(trees.values)),
      "level_nodes"_a = to_array(std::move(trees.level_nodes)),
      "levels"_a = to_array(std::move(trees.levels)));
}

py::array get_in_bag_mask(const Model& model, Index tree_index) {
  const Forest& forest = model.forest();
  forest.require_out_of_bag();
  const Tree& tree = get_tree(model, tree_index);
  return make_row_mask(model, [&](Index row) { return forest.is_in_bag(tree, row); });
}

Model name_outputs(const Model& source, std::vector<std::string> output_names) {
  Model model = source;
  model.schema.output_names = std::move(output_names);
  return model;
}

[[gnu::cold]] void bind_properties(py::class_<Model>& model_class) {
  // All getters convert to one function pointer type, so pybind11 compiles one wrapper.
  const auto def_property = [&]<class Getter>(const char* name, Getter /*getter*/) {
    py::object (*get_object)(const Model&) = [](const Model& model) -> py::object {
      if constexpr (std::is_same_v<std::invoke_result_t<Getter, const Model&>, py::array>) {
        return Getter()(model);
      } else {
        return py::cast(Getter()(model));
      }
    };
    model_class.def_property_readonly(name, get_object);
  };
  def_property("type_name", [](const Model& m) { return m.type().name; });
  def_property("capabilities", [](const Model& m) { return m.capabilities(); });
  def_property("parameters", [](const Model& m) { return m.estimand().parameters(); });
  def_property("components", [](const Model& m) { return m.components(); });
  def_property("tree_count", [](const Model& m) { return m.forest().size(); });
  def_property("row_count", [](const Model& m) { return m.forest().row_count; });
  def_property("column_count", [](const Model& m) { return m.forest().column_count; });
  def_property("output_count", [](const Model& m) { return m.outputs(); });
  def_property("unit_count", [](const Model& m) { return m.forest().unit_count; });
  def_property("group_size", [](const Model& m) { return m.forest().group_size; });
  def_property("error_scale", [](const Model& m) { return compute_error_scale(m.forest()); });
  def_property("honest", [](const Model& m) { return m.forest().honest; });
  def_property("fingerprint", [](const Model& m) { return m.forest().fingerprint; });
  def_property("has_leaf_values", [](const Model& m) { return m.state().has_leaf_values(); });
  def_property("row_weights", [](const Model& m) { return to_array(m.forest().row_weights); });
  def_property("row_units", [](const Model& m) { return to_array(m.forest().row_units); });
  def_property("tree_groups", [](const Model& m) { return map_trees(m, &Tree::group); });
  def_property("leaf_counts", [](const Model& m) { return map_trees(m, &Tree::leaf_count); });
  def_property("column_names", [](const Model& m) { return m.schema.column_names; });
  def_property("levels", [](const Model& m) { return m.schema.levels; });
  def_property("ordered_levels", [](const Model& m) { return m.schema.ordered_levels; });
  def_property("output_names", [](const Model& m) { return m.schema.output_names; });
  def_property("kept_mask", [](const Model& m) {
    return make_row_mask(m, [&](Index row) { return m.forest().is_kept(row); });
  });
  def_property("oob_mask", [](const Model& m) {
    const bool has_out_of_bag = m.has_capability(Capability::out_of_bag);
    return make_row_mask(
        m, [&](Index row) { return has_out_of_bag && m.state().predictor->is_out_of_bag(row); });
  });
  model_class.def_property_readonly("targets", [](const py::object& self) {
    const Matrix& targets = self.cast<const Model&>().targets();
    return borrow_array(targets.data(), {targets.rows(), targets.cols()}, self);
  });
}

[[gnu::cold]] void bind_methods(py::class_<Model>& model_class) {
  model_class.def("explain_missing", &Model::explain_missing, "capability"_a)
      .def("flatten_trees", &flatten_trees, "context"_a)
      .def("summarize_held_out_rows", &summarize_held_out, "context"_a)
      .def("name_outputs", &name_outputs, "output_names"_a)
      .def(
          "__deepcopy__", [](const py::object& self, const py::object&) { return self; }, "memo"_a);
  const auto def_tree_method = [&](const char* name, auto method, const auto&... names) {
    model_class.def(name, method, "tree_index"_a, names...);
  };
  def_tree_method("get_tree_arrays", &get_tree_arrays);
  def_tree_method("get_in_bag_mask", &get_in_bag_mask);
  def_tree_method("get_leaf_nodes",
                  [](const Model& m, Index i) { return to_array(get_leaf_nodes(get_tree(m, i))); });
  def_tree_method("compute_leaf_estimates", [](const Model& m, Index i) {
    return to_array(m.leaf_predictor().compute_leaf_estimates(get_tree(m, i)));
  });
  const auto sum_subtrees = [](const Model& m, Index i, const DoubleArray& values) {
    return move_to_array(compute_subtree_sums(get_tree(m, i), as_matrix_view(values)),
                         {values.shape(), values.shape() + values.ndim()});
  };
  def_tree_method("compute_subtree_sums", sum_subtrees, "values"_a);
  const auto list_drawn_rows = [](const Model& m, Index i, bool repeats) {
    return to_array(get_drawn_rows(m.forest(), get_tree(m, i), repeats));
  };
  def_tree_method("get_drawn_rows", list_drawn_rows, "repeats"_a);
}

}  // namespace

[[gnu::cold]] void bind_model(py::module_& module) {
  py::native_enum<Capability> capability(module, "Capability", "enum.Flag");
  for (const CapabilityInfo& info : kCapabilities) capability.value(info.name, info.value);
  capability.finalize();

  py::class_<Model> model_class(module, "Model");
  bind_properties(model_class);
  bind_methods(model_class);
  bind_file(module, model_class);
}

}  // namespace weald::python
