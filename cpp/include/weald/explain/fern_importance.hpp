// The out-of-bag importance of random ferns, which each fern stores as the gains of its splits.
#pragma once

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>
#include <vector>

#include "weald/model/model.hpp"

namespace weald {

/// For each column, over the ferns that split on it and have out-of-bag rows.
struct FernImportance {
  /// The decrease in the true class's log score if the column is permuted.
  std::vector<double> mean;
  std::vector<double> std_error;
  std::vector<Index> fern_counts;
};

/// The fit has measured each fern out of bag, so this needs no table.
inline FernImportance compute_fern_importance(const Model& model) {
  detail::require(std::string_view(model.type().name) == "ferns",
                  "fern importance requires model type 'ferns', got '", model.type().name, "'");
  const Index column_count = model.forest().column_count;
  FernImportance result{std::vector<double>(column_count), std::vector<double>(column_count),
                        std::vector<Index>(column_count)};
  std::vector<const Tree*> last_trees(column_count);
  for (const auto& tree : model.forest().trees) {
    if (tree->gains.empty()) continue;
    const float* gains = tree->gains.data();
    tree->visit_split_chunks([&](auto splits) {
      for (const auto& split : splits) {
        const std::uint32_t column = tree->get_column(tree->nodes[split.index]);
        const double gain = *gains++;
        if (std::exchange(last_trees[column], tree.get()) == tree.get()) continue;
        result.mean[column] += gain;
        result.std_error[column] += gain * gain;
        ++result.fern_counts[column];
      }
    });
  }
  for (Index j = 0; j < column_count; ++j) {
    const auto count = static_cast<double>(std::max<Index>(1, result.fern_counts[j]));
    const double mean = result.mean[j] /= count;
    result.std_error[j] =
        std::sqrt(std::max(0.0, result.std_error[j] / count - mean * mean) / count);
  }
  return result;
}

}  // namespace weald
