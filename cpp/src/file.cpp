// Saving and loading.
#include "arguments.hpp"
#include "model.hpp"
#include "weald/io/reader.hpp"
#include "weald/io/writer.hpp"

using namespace weald;
using namespace weald::c;

namespace {

/// Windows would decode a `char` string with the local code page.
std::filesystem::path to_path(const char* path) {
  const std::string_view text = require_non_null(path, "path");
  require(!text.empty(), "path is empty");
  return std::u8string(text.begin(), text.end());
}

}  // namespace

weald_status weald_save(const weald_model* model, const char* path, const weald_context* context) {
  return translate_exceptions(
      [&] { save_archive(make_archive(get_model(model)), to_path(path), to_context(context)); });
}

weald_status weald_load(const char* path, const weald_context* context, weald_model** model) {
  return create_handle(model, "model", [&] {
    return require_self_contained(
        load_model(to_path(path), compiled::list_model_types(), to_context(context)));
  });
}

weald_status weald_to_bytes(const weald_model* model, const weald_context* context, void* bytes,
                            size_t capacity, size_t* size) {
  return translate_exceptions([&] {
    require_non_null(size, "size");
    const Context settings = to_context(context);
    const ArchiveWriter archive = make_archive(get_model(model));
    *size = archive.size();
    require_capacity(bytes, "bytes", capacity, archive.size());
    archive.write_to_memory(static_cast<char*>(bytes), settings);
  });
}

weald_status weald_from_bytes(const void* bytes, size_t size, const weald_context* context,
                              weald_model** model) {
  return create_handle(model, "model", [&] {
    const auto input = to_span(static_cast<const char*>(bytes), size, "bytes");
    return require_self_contained(read_model(std::string_view(input.data(), input.size()),
                                             compiled::list_model_types(), to_context(context)));
  });
}
