// Serializes a model.
#pragma once

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "weald/io/file_system.hpp"
#include "weald/io/tree_writer.hpp"
#include "weald/model/model.hpp"

namespace weald {
namespace detail {

/// Attachments whose bytes are borrowed.
using AttachmentViews = std::map<std::string_view, std::string_view>;

inline void write_strings(ArchiveWriter& archive, const std::string& name,
                          std::vector<std::string_view> strings) {
  std::vector<std::uint64_t> sizes(strings.size());
  std::ranges::transform(strings, sizes.begin(), &std::string_view::size);
  archive.add_integers(name + ".sizes", make_producer(std::move(sizes)));
  archive.add_array<std::uint8_t>(name, [strings = std::move(strings)](const auto& append) {
    for (const std::string_view string : strings) append(string);
  });
}

inline void write_levels(ArchiveWriter& archive, const std::string& columns_name,
                         const std::string& levels_name, const LevelsByColumn& by_column) {
  std::vector<std::uint64_t> columns;
  std::vector<std::string_view> strings;
  for (const auto& [column, levels] : by_column) {
    columns.insert(columns.end(), {static_cast<std::uint64_t>(column), levels.size()});
    strings.insert(strings.end(), levels.begin(), levels.end());
  }
  archive.add_integers(columns_name, make_producer(std::move(columns)));
  write_strings(archive, levels_name, std::move(strings));
}

inline void write_annotations(ArchiveWriter& archive, const Model& model,
                              const AttachmentViews& attachments) {
  const Schema& schema = model.schema;
  schema.validate(model.forest().column_count);
  write_strings(archive, "column_names", {schema.column_names.begin(), schema.column_names.end()});
  write_strings(archive, "output_names", {schema.output_names.begin(), schema.output_names.end()});
  write_levels(archive, "categorical", "levels", schema.levels);
  write_levels(archive, "ordered", "ordered_levels", schema.ordered_levels);
  std::vector<std::string_view> strings;
  for (const auto& [name, bytes] : attachments) strings.insert(strings.end(), {name, bytes});
  write_strings(archive, "attachments", std::move(strings));
}

inline void write_header(ArchiveWriter& archive, const ModelState& state) {
  const Forest& forest = state.forest;
  const std::array<Index, 7> header{
      state.estimand.type().code, forest.row_count,  forest.column_count,  state.targets.cols(),
      forest.group_size,          forest.unit_count, forest.honest ? 1 : 0};
  archive.add_array<std::uint64_t>("header", make_producer(header));
  for (const auto& [name, value] : state.estimand.parameters()) {
    archive.add_array<double>(kParameterPrefix + name, make_producer(to_numbers(value)));
  }
}

inline void write_forest(ArchiveWriter& archive, const ModelState& state) {
  const Forest& forest = state.forest;
  const std::span targets(state.targets.data(), state.targets.size());
  archive.add_array<std::uint64_t>("fingerprint", make_producer(std::array{forest.fingerprint}));
  archive.add_array<double>("targets", make_producer(targets));
  archive.add_array<double>("row_weights", make_producer(std::span(forest.row_weights)));
  archive.add_integers("row_units", make_producer(std::span(forest.row_units)));
  write_trees(archive, forest);
}

/// The result borrows the model and the attachments, which replace the model's own.
[[gnu::noinline]] inline ArchiveWriter make_archive(const Model& model,
                                                    const AttachmentViews& attachments) {
  ArchiveWriter archive;
  write_header(archive, model.state());
  write_annotations(archive, model, attachments);
  const auto& components = model.state().components;
  if (components.empty()) write_forest(archive, model.state());
  for (std::size_t i = 0; i < components.size(); ++i) {
    archive.set_prefix(make_component_prefix(i));
    write_header(archive, *components[i]);
    write_forest(archive, *components[i]);
  }
  return archive;
}

inline ArchiveWriter make_archive(const Model& model) {
  return make_archive(model, {model.attachments.begin(), model.attachments.end()});
}

inline void save_archive(const ArchiveWriter& archive, const std::filesystem::path& path,
                         const Context& context) {
  write_file(path, [&](File& file) {
    archive.write([&](std::string_view bytes) { file.append(bytes); }, context);
  });
}

}  // namespace detail

inline std::string to_bytes(const Model& model, const Context& context = {}) {
  const detail::ArchiveWriter archive = detail::make_archive(model);
  std::string result;
  detail::reserve_large(result, archive.size());
  archive.write([&](std::string_view bytes) { result.append(bytes); }, context);
  return result;
}

}  // namespace weald
