// Everything in which format 1, which weald 0.1.0 wrote, differs from the current format.
#pragma once

#include <numeric>
#include <vector>

#include "weald/io/archive_reader.hpp"
#include "weald/model/model.hpp"

namespace weald::detail {

/// Adds the arrays of the current format to an archive of format 1, which has no ordered columns
/// and lists a model's parameters by position. The archive borrows the returned vector's elements.
[[nodiscard]] inline std::vector<double> upgrade_format1(ArchiveReader& archive) {
  if (archive.version() != 1) return {};
  for (const char* name : {"ordered", "ordered_levels", "ordered_levels.sizes"}) {
    archive.insert_array(name, {name, ""});
  }
  std::vector<double> values = archive["parameters"].read_all<double>();
  const std::string_view bytes(reinterpret_cast<const char*>(values.data()), 8 * values.size());
  ArrayReader parameters("parameters", bytes, 8 + kFloatingPoint);
  const auto insert = [&](const char* name, Index count) {
    archive.insert_array(name, parameters.read_slice(count));
  };
  const auto type_code = archive["header"].read_value<std::uint64_t>();
  if (type_code == 2) {
    insert("parameters.levels", parameters.size());
  } else if (type_code == 3 || type_code == 4) {
    std::adjacent_difference(values.begin(), values.end(), values.begin());  // were cumulative
    insert("parameters.class_counts", parameters.size());
  } else if (type_code == 5 || type_code == 6) {
    insert("parameters.treatment_count", parameters.size());
  } else if (type_code == 11) {
    insert("parameters.ridge", 1);
    insert("parameters.penalize_by_spread", 1);
    insert("parameters.linear_columns", parameters.size());
  }
  return values;
}

/// Format 1 stored part of some composite models in Python's attachments, and marked those files.
inline Model require_self_contained(Model model) {
  require<FormatError>(!model.attachments.contains("python_only"),
                       "the model file has format 1 and holds a composite model that only Python "
                       "can read: load it with weald.load and save it again");
  return model;
}

}  // namespace weald::detail
