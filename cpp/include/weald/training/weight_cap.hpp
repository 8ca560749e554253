// Lets a node split although a few sample weights dominate its total.
//
// The split search sums in single precision, so it rejects a child whose weight may be rounding
// error. The gain of such a split is the child's weight times its squared distance from the
// dominant rows, whatever their weights. Capping those preserves the gain and makes it measurable.
#pragma once

#include <algorithm>
#include <span>

#include "weald/splitting/child_constraints.hpp"

namespace weald::detail {

struct WeightSummary {
  explicit WeightSummary(Samples samples) {
    for (const Sample& sample : samples) {
      total += sample.weight;
      min = std::min(min, sample.weight);
      max = std::max(max, sample.weight);
    }
  }

  /// Weights below this are lost in the total because of larger weights, not of the row count.
  [[nodiscard]] double compute_resolution() const {
    return std::min(total * kRoundingFraction, max * 0x1p-10);
  }

  [[nodiscard]] bool has_unresolved_weights() const { return min < compute_resolution(); }

  double total = 0;
  float min = 0x1p127F;
  float max = 0;
};

/// Whether a split that separates unresolved rows could exceed `gain`. Their sum of squares about
/// the node's mean labels bounds its gain.
[[gnu::noinline]] inline bool can_unresolved_rows_exceed(float gain, Samples samples,
                                                         const Labels& labels) {
  // Labels lie within about 2 of their means, which settles most nodes without a pass.
  const double max_weight =
      labels.totals()[Labels::kWeight] * kRoundingFraction * static_cast<double>(labels.rows());
  if (gain >= 4 * max_weight) return false;
  const double resolution = WeightSummary(samples).compute_resolution();
  double squares = 0;
  for (Index i = 0; i < labels.rows(); ++i) {
    const float* record = labels.record(i);
    const double weight = record[Labels::kWeight];
    if (samples[i].weight >= resolution || weight <= 0) continue;
    for (Index slot = Labels::kFirst; slot < Labels::kFirst + labels.label_count(); ++slot) {
      const double label =
          labels.is_one_hot()
              ? static_cast<double>(static_cast<Index>(record[Labels::kFirst]) == slot)
              : record[slot] / weight;
      const double offset = label - labels.means()[slot];
      squares += weight * offset * offset;
    }
  }
  return squares > gain;
}

/// Lowers the largest weights towards the unresolved ones. Returns false if there are none.
inline bool cap_dominant_weights(std::span<Sample> samples) {
  const WeightSummary weights(samples);
  if (!weights.has_unresolved_weights()) return false;
  const double resolution = weights.compute_resolution();
  double unresolved_total = 0;
  for (const Sample& sample : samples) {
    if (sample.weight < resolution) unresolved_total += sample.weight;
  }
  // The first bound changes gains by under 1%; the second makes repeated calls terminate.
  const auto cap = static_cast<float>(std::min(0x1p8 * unresolved_total, weights.max * 0x1p-4));
  for (Sample& sample : samples) sample.weight = std::min(sample.weight, cap);
  return true;
}

}  // namespace weald::detail
