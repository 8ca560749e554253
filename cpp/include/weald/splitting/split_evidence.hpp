// How far a split's separation of the labels exceeds noise, whatever the rule's score.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "weald/splitting/split.hpp"

namespace weald::detail {

/// The evidence is the sum of squares between the children over the variance of one row. For a
/// fixed split of noise it is about chi-squared with one degree of freedom.
class SplitEvidence {
 public:
  /// Returns an upper bound of the evidence in this node. The root must come first in each tree.
  double start_node(const Labels& labels, bool is_root) {
    const double squares = compute_total_squares(labels);
    const double variance = squares / static_cast<double>(labels.rows() - 1);
    const double deviation = std::sqrt(variance);
    const double scale = labels.scale > 0 ? labels.scale : 1;
    if (is_root) root_deviation_ = deviation * scale;
    // The variance of a nearly pure node comes from a few rows, which any column may isolate by
    // chance. So it is raised to its geometric mean with the root's.
    variance_ = std::max(variance, deviation * (root_deviation_ / scale));
    return squares > 0 ? squares / variance_ : 0;
  }

  /// `keys` are those of the split's feature.
  double compute_evidence(const Split& split, std::span<const std::uint32_t> keys,
                          const Labels& labels) {
    sums_.assign(labels.width(), 0);
    for (Index i = 0; i < labels.rows(); ++i) {
      if (split.key_threshold().is_right(keys[i])) continue;
      const float* record = labels.record(i);
      if (labels.is_one_hot()) {
        sums_[Labels::kWeight] += record[Labels::kWeight];
        sums_[static_cast<Index>(record[Labels::kFirst])] += record[Labels::kWeight];
      } else {
        for (Index slot = 0; slot < labels.width(); ++slot) sums_[slot] += record[slot];
      }
    }
    const double left = sums_[Labels::kWeight];
    const double total = labels.totals()[Labels::kWeight];
    double squares = 0;
    for (Index slot = Labels::kFirst; slot < Labels::kFirst + labels.label_count(); ++slot) {
      const double excess = sums_[slot] - left * labels.means()[slot];
      squares += excess * excess;
    }
    const double reliability = split.order != nullptr ? split.order->reliability : 1;
    return reliability * squares * total / (left * (total - left) * variance_);
  }

 private:
  static double compute_total_squares(const Labels& labels) {
    double squares = 0;
    for (Index slot = Labels::kFirst; slot < Labels::kFirst + labels.label_count(); ++slot) {
      const double mean = labels.means()[slot];
      if (labels.is_one_hot()) {
        squares += labels.totals()[slot] * (1 - mean);
        continue;
      }
      for (Index i = 0; i < labels.rows(); ++i) {
        const double weight = labels.record(i)[Labels::kWeight];
        const double excess = labels.record(i)[slot] - weight * mean;
        squares += excess * excess / weight;
      }
    }
    return squares;
  }

  double root_deviation_ = 0;
  double variance_ = 0;
  std::vector<double> sums_;
};

}  // namespace weald::detail
