// Means of the responses under the forest weights.
#pragma once

#include "weald/prediction/distribution_rows.hpp"
#include "weald/prediction/moments.hpp"

namespace weald::detail {

/// Writes rows × outputs means.
inline void compute_means(const ResponseIndex& y, const Query& query, const Context& context,
                          double* out) {
  MomentCollector(y.forest, y.get_mean_equation(), y.get_mean_tables(query, context))
      .predict_rows(query, context, out, nullptr);
}

/// As `compute_means`, of shifted responses. Clipping is not linear, so leaf moments cannot give
/// them.
inline void compute_shifted_means(const ResponseIndex& y, const Query& query,
                                  const Context& context, double* out, const Shift& shift) {
  const auto collect = [&](const DistributionRow& row, double* means) {
    const RowWeights& weights = row.workspace.weights;
    for_each_index(y.outputs(), std::ssize(weights.rows()), row.block.stop, [&](Index k) {
      // Summing differences from one point makes the mean of a constant exact.
      const double origin = shift.apply(row.index, k, y.values(weights.rows()[0], k));
      double sum = 0;
      for (const std::uint32_t member : weights.rows()) {
        sum += weights[member] * (shift.apply(row.index, k, y.values(member, k)) - origin);
      }
      means[k] = origin + sum;
    });
  };
  fill_distribution_results({y, query, context, shift, "means"}, y.outputs(), out, collect);
}

}  // namespace weald::detail
