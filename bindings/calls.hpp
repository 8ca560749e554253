// The arguments of every call from Python: the query rows and the execution context.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "arrays.hpp"
#include "compiled/registry.hpp"

namespace weald::python {

/// A table over a matrix, a list of columns or a SciPy sparse array, which it keeps alive.
/// None gives an empty table.
class OwningTable {
 public:
  explicit OwningTable(py::object columns);
  OwningTable(const OwningTable&) = delete;
  OwningTable& operator=(const OwningTable&) = delete;

  [[nodiscard]] const py::object& source() const { return source_; }
  [[nodiscard]] const Table& table() const { return table_; }

 private:
  Table make_table();
  Table make_sparse_table();

  py::object source_;
  std::vector<py::object> arrays_;
  std::vector<Column> columns_;
  Table table_;
};

class OwningQuery {
 public:
  /// `columns` is None if and only if the query is `held_out`.
  OwningQuery(py::object columns, bool out_of_bag, std::optional<IndexArray> training_rows,
              std::optional<IndexArray> trees, bool held_out, std::optional<DoubleArray> locations);

  [[nodiscard]] const Query& operator*() const { return query_; }
  [[nodiscard]] Index rows() const { return query_.rows(); }

  const OwningTable table;
  const std::optional<IndexArray> training_rows;
  const std::optional<IndexArray> trees;
  const std::optional<DoubleArray> locations;

 private:
  Query query_;
};

/// Runs work without the GIL, while the calling thread checks for signals and reports progress.
struct CallRunner {
  int threads;
  /// Creates an object with `update(stage, done, total)` and `close()`, at the first progress
  /// report.
  py::object make_reporter;

  void operator()(const std::function<void(const Context&)>& work) const;

  template <class Work>
  auto compute_result(const Work& work) const {
    std::optional<decltype(work(Context{}))> result;
    (*this)([&](const Context& context) { result.emplace(work(context)); });
    return std::move(result).value();
  }

  /// Returns a new array that `work(context, data)` has filled.
  template <class T = double, class Work>
  Array<T> fill_array(std::vector<Index> shape, const Work& work) const {
    Array<T> result(std::move(shape));
    (*this)([&, data = result.mutable_data()](const Context& context) { work(context, data); });
    return result;
  }
};

/// Adapts `function(arguments..., context)` to Python's `Arguments`, and runs it without the GIL.
template <class... Arguments, class Function>
auto wrap_call(Function function) {
  return [function](const Arguments&... arguments, const CallRunner& run) {
    return run.compute_result([&](const Context& c) { return function(arguments..., c); });
  };
}

inline Curve parse_curve(const std::string& name) {
  const std::map<std::string, Curve> curves{{"kaplan_meier", Curve::kaplan_meier},
                                            {"nelson_aalen", Curve::nelson_aalen},
                                            {"cumulative_hazard", Curve::cumulative_hazard}};
  require(curves.contains(name),
          "curve must be 'kaplan_meier', 'nelson_aalen' or 'cumulative_hazard', got '", name, "'");
  return curves.at(name);
}

void bind_calls(py::module_& module);
void bind_model(py::module_& module);
void bind_file(py::module_& module, py::class_<Model>& model_class);
void bind_fit(py::module_& module);
void bind_predict(py::module_& module);
void bind_points(py::module_& module);
void bind_centering(py::module_& module);
void bind_importance(py::module_& module);
void bind_explain(py::module_& module);
void bind_little_bags(py::module_& module);

}  // namespace weald::python
