// Saving and loading the registered model types. Failures of the file system throw
// std::filesystem::filesystem_error.
#pragma once

#include <filesystem>
#include <string_view>

#include "weald/forests/registry.hpp"
#include "weald/io/reader.hpp"
#include "weald/io/writer.hpp"

namespace weald {

inline Model from_bytes(std::string_view bytes, const Context& context = {}) {
  return detail::require_self_contained(
      detail::read_model(bytes, detail::Registry::list_model_types(), context));
}

/// Replaces an existing file atomically.
inline void save(const Model& model, const std::filesystem::path& path,
                 const Context& context = {}) {
  detail::save_archive(detail::make_archive(model), path, context);
}

inline Model load(const std::filesystem::path& path, const Context& context = {}) {
  return detail::require_self_contained(
      detail::load_model(path, detail::Registry::list_model_types(), context));
}

}  // namespace weald
