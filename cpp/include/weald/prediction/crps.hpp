// The continuous ranked probability score of each output's conditional distribution.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "weald/prediction/marginals.hpp"

namespace weald::detail {

/// Twice the pinball loss, integrated over the levels of each atom.
inline double score_marginal(const Marginal& marginal, double observed) {
  double cumulative_weight = 0;
  double score = 0;
  for (Index i = 0; i < marginal.size(); ++i) {
    const double error = marginal.value(i) - observed;
    const double weight = marginal.weight(i);
    score += weight * error * ((error > 0 ? 1 : 0) - cumulative_weight - weight / 2);
    cumulative_weight += weight;
  }
  return 2 * score;
}

/// The score is the integral of F² below the observed value, plus that of (1 - F)² above it. With
/// both integrals at each atom, any observed value takes one search.
class CrpsTable {
 public:
  /// Appends the values, then F at each, then both integrals.
  static void append_marginal(const Marginal& marginal, std::vector<double>& table) {
    const Index size = marginal.size();
    table.resize(table.size() + 4 * size);
    double* values = table.data() + table.size() - 4 * size;
    double* cdf = values + size;
    double* below = cdf + size;
    double* above = below + size;
    for (Index i = 0; i < size; ++i) {
      values[i] = marginal.value(i);
      cdf[i] = (i > 0 ? cdf[i - 1] : 0) + marginal.weight(i);
      if (i > 0) below[i] = below[i - 1] + cdf[i - 1] * cdf[i - 1] * (values[i] - values[i - 1]);
    }
    for (Index i = size - 2; i >= 0; --i) {
      above[i] = above[i + 1] + (1 - cdf[i]) * (1 - cdf[i]) * (values[i + 1] - values[i]);
    }
  }

  /// `table` is the part that one marginal appended.
  static double compute_score(std::span<const double> table, double observed) {
    const Index size = std::ssize(table) / 4;
    const double* values = table.data();
    const double* cdf = values + size;
    const double* below = cdf + size;
    const double* above = below + size;
    const Index next = std::upper_bound(values, values + size, observed) - values;
    if (next == 0) return (values[0] - observed) + above[0];
    if (next == size) return below[size - 1] + (observed - values[size - 1]);
    const double level = cdf[next - 1];
    return below[next - 1] + level * level * (observed - values[next - 1]) +
           (1 - level) * (1 - level) * (values[next] - observed) + above[next];
  }
};

/// The score of each observed value: rows × outputs, with NaN for a row without a distribution.
inline void compute_crps(const ResponseIndex& y, const Query& query, const MatrixView& observed,
                         const Context& context, double* out, const Shift& shift = {}) {
  const Index d = y.outputs();
  validate_observed(observed, query, d);
  const SortedResponses& sorted = y.get_sorted(context);
  for_each_distribution({y, query, context, shift, "crps"}, [&](const DistributionRow& row) {
    double* scores = out + row.index * d;
    if (!row.is_cacheable()) {
      const bool has_distribution = row.compute_weights();
      for (Index k = 0; k < d; ++k) {
        scores[k] = has_distribution
                        ? score_marginal({row, sorted, shift, k}, observed(row.index, k))
                        : kNaN;
      }
      return;
    }
    const std::span<const double> table = row.get_table([&](std::vector<double>& values) {
      if (!row.compute_weights()) return;
      for (Index k = 0; k < d; ++k) CrpsTable::append_marginal({row, sorted, shift, k}, values);
    });
    const Index size = std::ssize(table) / d;
    for (Index k = 0; k < d; ++k) {
      scores[k] = table.empty() ? kNaN
                                : CrpsTable::compute_score(table.subspan(k * size, size),
                                                           observed(row.index, k));
    }
  });
}

}  // namespace weald::detail
