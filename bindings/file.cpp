// Saving and loading. Python migrates old files, so it also loads those that need its attachments.
#include <pybind11/stl/filesystem.h>

#include "calls.hpp"
#include "weald/io/reader.hpp"
#include "weald/io/writer.hpp"

namespace weald::python {
namespace {

py::bytes serialize_model(const Model& model, const CallRunner& run) {
  const ArchiveWriter archive =
      run.compute_result([&](const Context&) { return make_archive(model); });
  const auto result = py::reinterpret_steal<py::bytes>(
      PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(archive.size())));
  if (!result) throw py::error_already_set();
  char* out = PyBytes_AS_STRING(result.ptr());
  prefer_huge_pages(out, archive.size());
  run([&](const Context& context) { archive.write_to_memory(out, context); });
  return result;
}

void save_model(const Model& model, const std::filesystem::path& path,
                const std::map<std::string, Array<std::uint8_t>>& attachments,
                const CallRunner& run) {
  AttachmentViews views;
  for (const auto& [name, bytes] : attachments) {
    views[name] = {reinterpret_cast<const char*>(bytes.data()), as_span(bytes).size()};
  }
  run([&](const Context& context) { save_archive(make_archive(model, views), path, context); });
}

/// The model, and its attachments as arrays that own their memory.
py::tuple load_with_attachments(const std::filesystem::path& path, const CallRunner& run) {
  Model model = run.compute_result([&](const Context& context) {
    return load_model(path, compiled::list_model_types(), context);
  });
  py::dict attachments;
  for (auto& [name, bytes] : std::exchange(model.attachments, {})) {
    const Index size = std::ssize(bytes);
    attachments[py::str(name)] = move_to_array(std::move(bytes), {size}).view("uint8");
  }
  return py::make_tuple(std::move(model), attachments);
}

}  // namespace

[[gnu::cold]] void bind_file(py::module_& module, py::class_<Model>& model_class) {
  model_class.def("to_bytes", &serialize_model, "context"_a);
  model_class.def("save", &save_model, "path"_a, "attachments"_a, "context"_a);
  const auto deserialize = [](std::string_view bytes, const Context& c) {
    return read_model(bytes, compiled::list_model_types(), c);
  };
  module.def("from_bytes", wrap_call<std::string_view>(deserialize), "data"_a, "context"_a);
  module.def("load", &load_with_attachments, "path"_a, "context"_a);
}

}  // namespace weald::python
