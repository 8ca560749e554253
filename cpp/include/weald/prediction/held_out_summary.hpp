// What a calibration must know to draw a sample of held-out rows that represents the training data.
#pragma once

#include <algorithm>
#include <vector>

#include "weald/prediction/held_out.hpp"

namespace weald::detail {

struct HeldOutSummary {
  /// Each row's total weight in the leaves of all trees. It reflects sample weights and equalized
  /// clusters even where they acted only through the sampling, and so are not stored.
  std::vector<double> masses;
  /// Whether a held-out query finds a leaf for the row.
  std::vector<std::uint8_t> has_leaf;
  /// Whether some tree stores leaves for rows that chose its splits.
  bool has_in_bag_rows = false;
};

inline HeldOutSummary summarize_held_out_rows(const Forest& forest, const Context& context) {
  HeldOutSummary summary{std::vector<double>(forest.row_count),
                         std::vector<std::uint8_t>(forest.row_count)};
  run_cancellable(context, "indexing", 5 * forest.member_count(), [&](const StopFlag& stop) {
    for (const auto& tree : forest.trees) {
      stop.throw_if_requested();
      for (Index i = 0; i < std::ssize(tree->members); ++i) {
        summary.masses[tree->members[i]] += tree->mass(i);
      }
      for_each_held_out_row(forest, *tree, [&](Index row, Index) { summary.has_leaf[row] = 1; });
      summary.has_in_bag_rows |= !tree->held_out_rows.empty() &&
                                 std::ranges::count(tree->members, tree->held_out_rows[0]) > 0;
    }
  });
  for (Index row = 0; row < forest.row_count; ++row) summary.masses[row] *= forest.row_weight(row);
  return summary;
}

}  // namespace weald::detail
