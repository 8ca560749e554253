#include "calls.hpp"

#include "weald/detail/simd.hpp"

namespace weald::python {
namespace {

Type get_element_type(const py::array& array) {
  const char kind = array.dtype().kind();
  const auto size = static_cast<std::size_t>(array.itemsize());
  const bool is_float = kind == 'f' && (size == 4 || size == 8);
  require(is_float || kind == 'i' || kind == 'u' || kind == 'b',
          "a column must have a boolean, integer, float32 or float64 dtype, got kind '",
          std::string_view(&kind, 1), "' of ", size, " bytes");
  return make_type(size, is_float, kind == 'i');
}

Column get_first_column(const py::array& array) {
  return {array.data(), get_element_type(array), array.strides(0) / array.itemsize()};
}

}  // namespace

OwningTable::OwningTable(py::object columns) : source_(std::move(columns)), table_(make_table()) {}

Table OwningTable::make_table() {
  if (source_.is_none()) return {Column{}, 0, 0, 0};
  if (py::isinstance<py::array>(source_)) {
    const auto matrix = py::reinterpret_borrow<py::array>(source_);
    require(matrix.ndim() == 2, "a table must have 2 dimensions, got ", matrix.ndim());
    return {get_first_column(matrix), matrix.shape(0), matrix.shape(1),
            matrix.strides(1) / matrix.itemsize()};
  }
  if (!py::isinstance<py::list>(source_)) return make_sparse_table();
  Index rows = 0;
  for (const py::handle item : source_) {
    const auto column = item.cast<py::array>();
    require(column.ndim() == 1 && (arrays_.empty() || column.size() == rows), "column ",
            columns_.size(), " must be a vector of ", rows, " values, got ", column.size(),
            " values in ", column.ndim(), " dimensions");
    rows = column.size();
    columns_.push_back(get_first_column(column));
    arrays_.push_back(column);
  }
  return {columns_, rows};
}

Table OwningTable::make_sparse_table() {
  const auto starts = source_.attr("indptr").cast<Array<std::int64_t>>();
  const auto indices = source_.attr("indices").cast<Array<std::int32_t>>();
  const auto values = py::array::ensure(source_.attr("data"), py::array::c_style);
  arrays_ = {starts, indices, values};
  const auto [rows, columns] = source_.attr("shape").cast<std::pair<Index, Index>>();
  const bool by_rows = source_.attr("format").cast<std::string>() == "csr";
  return {
      Compressed{starts.data(), indices.data(), {values.data(), get_element_type(values)}, by_rows},
      rows, columns};
}

OwningQuery::OwningQuery(py::object columns, bool out_of_bag, std::optional<IndexArray> rows,
                         std::optional<IndexArray> tree_indices, bool held_out,
                         std::optional<DoubleArray> row_locations)
    : table(std::move(columns)),
      training_rows(std::move(rows)),
      trees(std::move(tree_indices)),
      locations(std::move(row_locations)),
      query_(table.table()) {
  require(table.source().is_none() == held_out && (training_rows || !held_out),
          "a query requires either columns, or held_out and training_rows with columns=None");
  if (held_out) query_ = Query::make_held_out(as_span(*training_rows));
  if (locations) query_.locations = as_span(*locations);
  query_.out_of_bag = out_of_bag;
  if (training_rows) query_.training_rows = as_span(*training_rows);
  if (trees) query_.trees = as_span(*trees);
  require(!trees || trees->size() > 0, "trees must have at least 1 index, got 0");
}

void CallRunner::operator()(const std::function<void(const Context&)>& work) const {
  py::object reporter;
  const Context context{threads, [&](const char* stage, Index done, Index total) {
                          const py::gil_scoped_acquire lock;
                          if (PyErr_CheckSignals() != 0) throw py::error_already_set();
                          if (!reporter) reporter = make_reporter();
                          reporter.attr("update")(stage, done, total);
                          return true;
                        }};
  std::exception_ptr failure;
  {
    const py::gil_scoped_release release;
    try {
      work(context);
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
  }
  if (reporter) reporter.attr("close")();
  if (failure) std::rethrow_exception(failure);
}

[[gnu::cold]] void bind_calls(py::module_& module) {
  py::class_<CallRunner>(module, "Context")
      .def(py::init<int, py::object>(), "threads"_a, "make_reporter"_a)
      .def("__reduce__", [](const py::object& self) {
        const auto& runner = self.cast<const CallRunner&>();
        return py::make_tuple(py::type::of(self),
                              py::make_tuple(runner.threads, runner.make_reporter));
      });

  const auto fingerprint = [](const OwningQuery& q, const Context& c) {
    return compute_fingerprint((*q).x, c);
  };
  py::class_<OwningQuery>(module, "Query")
      .def(py::init<py::object, bool, std::optional<IndexArray>, std::optional<IndexArray>, bool,
                    std::optional<DoubleArray>>(),
           "columns"_a, "out_of_bag"_a = false, "training_rows"_a = py::none(),
           "trees"_a = py::none(), "held_out"_a = false, "locations"_a = py::none())
      .def_property_readonly("columns", [](const OwningQuery& q) { return q.table.source(); })
      .def_property_readonly("out_of_bag", [](const OwningQuery& q) { return (*q).out_of_bag; })
      .def_readonly("training_rows", &OwningQuery::training_rows)
      .def_readonly("trees", &OwningQuery::trees)
      .def_property_readonly("held_out", [](const OwningQuery& q) { return (*q).held_out; })
      .def_readonly("locations", &OwningQuery::locations)
      .def("__len__", &OwningQuery::rows)
      .def("__reduce__",
           [](const py::object& self) {
             const auto& q = self.cast<const OwningQuery&>();
             return py::make_tuple(
                 py::type::of(self),
                 py::make_tuple(q.table.source(), (*q).out_of_bag, q.training_rows, q.trees,
                                (*q).held_out, q.locations));
           })
      .def("fingerprint", wrap_call<OwningQuery>(fingerprint), "context"_a);

  module.def(
      "limit_simd", [](std::uint8_t level) { simd::limit_level(simd::Level{level}); }, "level"_a);
}

}  // namespace weald::python
