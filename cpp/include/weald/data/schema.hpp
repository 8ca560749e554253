// Column names and category levels, from which a program builds rows for a loaded model.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "weald/data/utf8.hpp"
#include "weald/detail/checks.hpp"
#include "weald/limits.hpp"

namespace weald {

/// By column, the text of its levels in the order of their codes.
using LevelsByColumn = std::map<Index, std::vector<std::string>>;

struct Schema {
  /// Empty, or one name for each column.
  std::vector<std::string> column_names{};
  /// The unordered categorical columns, which are split into any two sets of levels.
  LevelsByColumn levels{};
  /// Empty, or one name for each value of an estimate, such as the class labels.
  std::vector<std::string> output_names{};
  /// The ordered categorical columns, which are split by a threshold on their codes.
  LevelsByColumn ordered_levels{};

  [[nodiscard]] Index column(std::string_view name) const {
    const auto found = std::ranges::find(column_names, name);
    if (found != column_names.end()) return found - column_names.begin();
    detail::require_utf8(name, "name");
    throw std::invalid_argument(
        detail::format_message("the model has no column named '", name, "'"));
  }

  /// The levels of an ordered or unordered column, or null for a numeric column.
  [[nodiscard]] const std::vector<std::string>* find_levels(Index column) const {
    for (const LevelsByColumn* by_column : {&levels, &ordered_levels}) {
      if (const auto entry = by_column->find(column); entry != by_column->end()) {
        return &entry->second;
      }
    }
    return nullptr;
  }

  /// The code of `level` in `column`, or NaN (missing) for an unknown level.
  [[nodiscard]] double code(Index column, std::string_view level) const {
    const std::vector<std::string>* texts = find_levels(column);
    detail::require(texts != nullptr, "column ", column, " is not categorical");
    const auto found = std::ranges::find(*texts, level);
    if (found != texts->end()) return static_cast<double>(found - texts->begin());
    detail::require_utf8(level, "level");
    return kNaN;
  }

  /// Calls `visit(column, texts)` for each ordered or unordered column.
  template <class Visit>
  void for_each_level_list(const Visit& visit) const {
    for (const LevelsByColumn* by_column : {&levels, &ordered_levels}) {
      for (const auto& [column, texts] : *by_column) visit(column, texts);
    }
  }

  void validate(Index column_count) const {
    if (!column_names.empty()) {
      detail::require_size("column_names", std::ssize(column_names), column_count, "column");
    }
    for_each_level_list([&](Index column, const std::vector<std::string>& texts) {
      detail::require_in_range("a column index in levels", column, 0, column_count - 1);
      detail::require(std::ssize(texts) <= kMaxLevels, "column ", column, " must have at most ",
                      kMaxLevels, " levels, got ", texts.size());
      detail::require(!levels.contains(column) || !ordered_levels.contains(column), "column ",
                      column, " must not be in both levels and ordered_levels");
    });
  }

  /// Separate from `validate`, because a version 1 file with other bytes must still load.
  void validate_encoding() const {
    for (const std::string& name : column_names) detail::require_utf8(name, "column names");
    for (const std::string& name : output_names) detail::require_utf8(name, "output_names");
    for_each_level_list([](Index column, const std::vector<std::string>& texts) {
      const std::string name = detail::format_message("the levels of column ", column);
      for (const std::string& text : texts) detail::require_utf8(text, name);
    });
  }
};

}  // namespace weald
