// The forest weights themselves: as a sparse matrix, as an effective size, and as draws.
#pragma once

#include <functional>
#include <vector>

#include "weald/prediction/concatenate_rows.hpp"
#include "weald/prediction/distribution_rows.hpp"

namespace weald {

/// Compressed sparse rows: query rows × training rows.
struct SparseWeights {
  std::vector<std::int64_t> starts;
  std::vector<std::int32_t> rows;
  std::vector<double> values;
};

namespace detail {

/// `for_each_row(collect)` calls `collect(row, workspace)` after computing each row's weights.
template <class ForEachRow>
SparseWeights gather_weights(const Forest& forest, const Query& query, const Context& context,
                             const ForEachRow& for_each_row) {
  query.validate(forest);
  RaggedArray<std::int32_t> rows(query.rows());
  RaggedArray<double> values(query.rows());
  for_each_row([&](Index row, Workspace& workspace) {
    const auto sorted =
        workspace.sorter.sort(workspace.weights.rows(), forest.row_count, std::identity());
    rows[row].assign(sorted.begin(), sorted.end());
    values[row].reserve(sorted.size());
    for (const std::uint32_t member : sorted) values[row].push_back(workspace.weights[member]);
  });
  return {compute_row_offsets(rows), concatenate_rows(rows, context),
          concatenate_rows(values, context)};
}

inline SparseWeights compute_weights(const Forest& forest, const Query& query,
                                     const Context& context) {
  return gather_weights(forest, query, context, [&](const auto& collect) {
    for_each_weighted_row(forest, query, context, collect);
  });
}

/// As `compute_weights`, but one row may have the weight of others with the same responses.
inline SparseWeights compute_merged_weights(const ResponseIndex& y, const Query& query,
                                            const Context& context) {
  return gather_weights(y.forest, query, context, [&](const auto& collect) {
    for_each_distribution({y, query, context, {}, "weights"}, [&](const DistributionRow& row) {
      std::ignore = row.compute_weights();
      collect(row.index, row.workspace);
    });
  });
}

/// Writes each row's 1 / (sum of squared weights).
inline void compute_effective_sizes(const ResponseIndex& y, const Query& query,
                                    const Context& context, double* out) {
  const auto collect = [](const DistributionRow& row, double* result) {
    const RowWeights& weights = row.workspace.weights;
    double sum = 0;
    for (const std::uint32_t member : weights.rows()) sum += weights[member] * weights[member];
    *result = 1 / sum;
  };
  fill_distribution_results({y, query, context, {}, "effective size", {}, false}, 1, out, collect);
}

/// Maps rows × draws `levels` in [0, 1) to training rows, through each row's merged weights in the
/// order of the training rows. A row without weights gets -1.
inline void draw_training_rows(const ResponseIndex& y, const Query& query, const MatrixView& levels,
                               const Context& context, std::int32_t* out) {
  require_size("levels", levels.rows(), query.rows(), "query row");
  const Index count = levels.cols();
  for_each_distribution({y, query, context, {}, "draws"}, [&](const DistributionRow& row) {
    // The table has the cumulative weights, then their rows.
    const auto table = row.get_table([&](std::vector<double>& values) {
      if (!row.compute_weights()) return;
      const RowWeights& weights = row.workspace.weights;
      const auto members =
          row.workspace.sorter.sort(weights.rows(), y.forest.row_count, std::identity());
      double sum = 0;
      for (const std::uint32_t member : members) values.push_back(sum += weights[member]);
      values.insert(values.end(), members.begin(), members.end());
    });
    const Index size = std::ssize(table) / 2;
    std::int32_t* result = out + row.index * count;
    for_each_index(count, 16, row.block.stop, [&](Index i) {
      result[i] = -1;
      if (size == 0) return;
      const double* found =
          std::upper_bound(table.data(), table.data() + size - 1, levels(row.index, i));
      result[i] = static_cast<std::int32_t>(found[size]);
    });
  });
}

}  // namespace detail
}  // namespace weald
