// Reads a model from untrusted bytes: every size and index is checked before use.
#pragma once

#include <algorithm>
#include <filesystem>
#include <limits>
#include <string>
#include <vector>

#include "weald/io/format1.hpp"
#include "weald/io/tree_reader.hpp"

namespace weald::detail {

inline std::vector<std::string> read_strings(const ArchiveReader& archive,
                                             const std::string& name) {
  ArrayReader bytes = archive[name];
  std::vector<std::string> strings;
  for (const std::uint64_t size : archive[name + ".sizes"].read_all<std::uint64_t>()) {
    strings.push_back(bytes.read_string(size));
  }
  return strings;
}

inline LevelsByColumn read_levels(const ArchiveReader& archive, const std::string& columns_name,
                                  const std::string& levels_name) {
  LevelsByColumn levels;
  const std::vector<std::string> strings = read_strings(archive, levels_name);
  std::span<const std::string> remaining = strings;
  for (ArrayReader columns = archive[columns_name]; !columns.empty();) {
    const Index column = columns.read_value<std::uint32_t>();
    const auto count = columns.read_value<std::uint32_t>();
    require_format(count <= remaining.size(), "column ", column, " has ", count, " levels, but '",
                   levels_name, "' has ", remaining.size(), " left");
    levels[column].assign(remaining.begin(), remaining.begin() + count);
    remaining = remaining.subspan(count);
  }
  return levels;
}

inline Estimand read_estimand(const ArchiveReader& archive, const ModelTypes& types) {
  const auto code = archive["header"].read_value<std::uint64_t>();
  const auto found = std::ranges::find(types, code, &ModelType::code);
  require<FormatError>(found != types.end(), "the model file has the unknown model type ", code,
                       ": upgrade weald to open it");
  Parameters parameters = (*found)->declare_parameters();
  for (auto& [name, value] : parameters) {
    const std::vector<double> numbers = archive[kParameterPrefix + name].read_all<double>();
    std::visit([&, &key = name](auto& target) { assign_numbers(key, numbers, target); }, value);
  }
  return {**found, std::move(parameters)};
}

inline void read_row_metadata(const ArchiveReader& archive, Forest& forest) {
  forest.fingerprint = archive["fingerprint"].read_value<std::uint64_t>();
  forest.row_weights = archive["row_weights"].read_all<double>();
  forest.row_units = archive["row_units"].read_all<std::uint32_t>();
  const Index row_count = forest.row_count;
  require_format(forest.row_weights.empty() || std::ssize(forest.row_weights) == row_count,
                 "row_weights must have 0 or ", row_count, " values, got ",
                 forest.row_weights.size());
  for (const double weight : forest.row_weights) {
    require_format(weight >= 0 && weight < 1e30, "row_weights must be in [0, 1e30), got ", weight);
  }
  const bool has_implicit_units = forest.unit_count == row_count || forest.unit_count == 0;
  require_format(
      forest.row_units.empty() ? has_implicit_units : std::ssize(forest.row_units) == row_count,
      "row_units must have ", row_count, " values, got ", forest.row_units.size());
  const Index unit_bound = forest.unit_count > 0 ? forest.unit_count : row_count;
  for (const std::uint32_t unit : forest.row_units) {
    require_format((unit & ~kDropped) < unit_bound || unit == kNoUnit, "row_units must be below ",
                   unit_bound, ", got ", unit & ~kDropped);
  }
}

/// Reads a model that has no components, without its schema and attachments.
inline Model read_single_forest(const ArchiveReader& archive, Estimand estimand,
                                const Context& context) {
  ArrayReader header = archive["header"];
  header.skip(1);  // the model type
  const auto read_field = [&](const char* name, Index min, Index max) {
    const auto value = static_cast<Index>(header.read_value<std::uint64_t>());
    require_format(value >= min && value <= max, "header field ", name, "=", value, " is outside [",
                   min, ", ", max, "]");
    return value;
  };
  Forest forest;
  forest.row_count = read_field("row_count", 1, kMaxRows);
  forest.column_count = read_field("column_count", 1, kMaxColumns);
  const Index target_count = read_field("target_count", 1, 2 * kMaxOutputs);
  forest.group_size = read_field("group_size", 1, std::numeric_limits<Index>::max());
  forest.unit_count = read_field("unit_count", 0, forest.row_count);
  forest.honest = read_field("honest", 0, 1) != 0;
  ArrayReader stored = archive["targets"];
  require_format(stored.size() == forest.row_count * target_count, "targets must have ",
                 forest.row_count, " x ", target_count, " values, got ", stored.size());
  Matrix targets(forest.row_count, target_count);
  stored.read_into(std::span(targets.data(), targets.size()));
  read_row_metadata(archive, forest);
  forest.trees = read_trees(archive, forest, context);
  return {std::move(forest), std::move(estimand), std::move(targets), {}, context};
}

/// Does not recurse: a component of a composite type fails its check of `component_count`.
inline Model read_forests(const ArchiveReader& archive, const ModelTypes& types,
                          const Context& context) {
  Estimand estimand = read_estimand(archive, types);
  if (estimand.type().component_count == 0) {
    return read_single_forest(archive, std::move(estimand), context);
  }
  std::vector<Model> components;
  for (Index i = 0; i < estimand.type().component_count; ++i) {
    const ArchiveReader section = archive.select_prefix(make_component_prefix(i));
    components.push_back(read_single_forest(section, read_estimand(section, types), context));
  }
  return {std::move(estimand), components, context};
}

/// The caller passes the registered `types`, so that its unit need not include the forests.
inline Model read_model(const ArrayReader& bytes, const ModelTypes& types,
                        const Context& context) try {
  ArchiveReader archive(bytes, context);
  const std::vector<double> upgraded_parameters = upgrade_format1(archive);
  Model model = read_forests(archive, types, context);
  model.schema = {.column_names = read_strings(archive, "column_names"),
                  .levels = read_levels(archive, "categorical", "levels"),
                  .output_names = read_strings(archive, "output_names"),
                  .ordered_levels = read_levels(archive, "ordered", "ordered_levels")};
  model.schema.validate(model.forest().column_count);
  std::vector<std::string> attachments = read_strings(archive, "attachments");
  for (std::size_t i = 0; i + 1 < attachments.size(); i += 2) {
    model.attachments[attachments[i]] = std::move(attachments[i + 1]);
  }
  return model;
} catch (const std::invalid_argument& error) {
  throw FormatError(format_message("the model file is damaged: ", error.what()));
}

inline Model read_model(std::string_view bytes, const ModelTypes& types, const Context& context) {
  return read_model(ArrayReader("archive", bytes), types, context);
}

inline Model load_model(const std::filesystem::path& path, const ModelTypes& types,
                        const Context& context) {
  const File file(path);
  return read_model(ArrayReader("archive", file), types, context);
}

}  // namespace weald::detail
