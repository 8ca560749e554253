// Divides the credit for a split among the columns of its projection.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <vector>

#include "weald/splitting/ridge_directions.hpp"
#include "weald/tree/projections.hpp"

namespace weald::detail {

/// It regresses the labels, along the direction in which the children's differ, on the columns. A
/// column's credit is its slope times its covariance (Pratt 1987). The projection's weights would
/// credit a noise column that is paired with a relevant one.
class TermFractions {
 public:
  /// Adds to the `fraction` of the `terms`. `keys` are those of the split.
  void add_split(const NodeData& node, const Split& split, std::span<const std::uint32_t> keys,
                 const CellReader& reader, std::span<ProjectionTerm> terms) {
    const Labels& labels = node.labels;
    const Index count = std::ssize(terms);
    // Where no split has better evidence, the terms get equal fractions.
    for (ProjectionTerm& term : terms) term.fraction += 1e-30F;
    if (labels.rows() < kMinRowCount) return;
    const Index step = ceil_div(labels.rows(), kMaxRowCount);
    compute_direction(labels, split.key_threshold(), keys, step);
    for (Index j = 0; j < count; ++j) products_[j] = {};
    sums_ = {};
    double total_weight = 0;
    for (Index i = 0; i < labels.rows(); i += step) {
      if (keys[i] == 0) continue;
      const double weight = labels.record(i)[Labels::kWeight];
      PerTerm values{};
      for (Index j = 0; j < count; ++j)
        values[j] = reader.read_cell(node.split_samples[i].row, terms[j].column);
      visit_labels(labels, i, [&](Index slot, double label) {
        values[count] += direction_[slot] * label / weight;
      });
      total_weight += weight;
      for (Index j = 0; j <= count; ++j) {
        sums_[j] += weight * values[j];
        for (Index k = 0; k <= std::min(j, count - 1); ++k)
          products_[k][j] += weight * values[j] * values[k];
      }
    }
    const PerTerm credits = compute_credits(count, total_weight);
    double total = 0;
    for (const double credit : credits) total += credit;
    // Nodes may share a projection, and the large ones tell signal from noise.
    const double size =
        std::min(split.gain * labels.unit * static_cast<double>(labels.rows()), 1e30);
    for (Index j = 0; j < count && total > 0 && std::isfinite(total); ++j)
      terms[j].fraction += static_cast<float>(credits[j] / total * size);
  }

 private:
  static constexpr Index kMinRowCount = 48;
  static constexpr Index kMaxRowCount = 64;
  static constexpr Index kMaxTermCount = RidgeDirections::kMaxColumnCount;
  /// The terms, and then the label.
  using PerTerm = std::array<double, kMaxTermCount + 1>;

  /// Calls `visit(slot, weighted label)` on the labels of sample `i`.
  template <class Visit>
  static void visit_labels(const Labels& labels, Index i, const Visit& visit) {
    const float* record = labels.record(i);
    if (labels.is_one_hot())
      return visit(static_cast<Index>(record[Labels::kFirst]), record[Labels::kWeight]);
    for (Index slot = Labels::kFirst; slot < Labels::kFirst + labels.label_count(); ++slot)
      visit(slot, record[slot]);
  }

  void compute_direction(const Labels& labels, KeyThreshold threshold,
                         std::span<const std::uint32_t> keys, Index step) {
    direction_.assign(labels.width(), 0);
    float right_weight = 0;
    for (Index i = 0; i < labels.rows(); i += step) {
      const float is_right = threshold.is_right(keys[i]) ? 1 : 0;
      right_weight += is_right * labels.record(i)[Labels::kWeight];
      visit_labels(labels, i,
                   [&](Index slot, float label) { direction_[slot] += is_right * label; });
    }
    for (Index slot = 0; slot < labels.width(); ++slot)
      direction_[slot] -= right_weight * labels.means()[slot];
  }

  PerTerm compute_credits(Index count, double total_weight) {
    const auto get_covariance = [&](Index k, Index j) {
      return products_[k][j] * total_weight - sums_[k] * sums_[j];
    };
    PerTerm credits{};
    Eigen::Map<Eigen::MatrixXd> system(system_.data(), count, count);
    Eigen::Map<Eigen::VectorXd> slopes(credits.data(), count);
    for (Index k = 0; k < count; ++k) {
      for (Index j = k; j < count; ++j) system(j, k) = get_covariance(k, j);
      system(k, k) = 1.01 * system(k, k) + 1e-12 * total_weight * total_weight;
      slopes[k] = get_covariance(k, count);
    }
    Ridge::Factor(system).solveInPlace(slopes);
    for (Index k = 0; k < count; ++k)
      credits[k] = std::max(0.0, credits[k] * get_covariance(k, count));
    return credits;
  }

  std::vector<float> direction_;
  PerTerm sums_{};
  std::array<PerTerm, kMaxTermCount> products_{};
  alignas(64) std::array<double, kMaxTermCount * kMaxTermCount> system_{};
};

}  // namespace weald::detail
