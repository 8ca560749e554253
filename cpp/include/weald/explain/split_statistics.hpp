// Compares each split's gain on a tree's members with the gain of a random split. It needs no X.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "weald/detail/parallel.hpp"
#include "weald/tree/forest.hpp"

namespace weald::detail {

/// All fields are `double`, so that a list of them is a matrix.
struct SplitStatistics {
  double column;
  /// The decrease in the labels' squared error, divided by the root's weight.
  double gain;
  /// An estimate of the expected gain if the labels were independent of the children.
  double chance_gain;
  /// The gain in multiples of that of a random split, reduced if few rows cause it.
  double evidence;
  /// The number of independent labels of equal variance that the node's labels are equivalent to.
  double label_count;
  double member_count;
  /// An estimate of the number of unordered levels in the node, or 0 for a threshold.
  double level_count;
};

class SplitEvaluator {
 public:
  /// `labels` has a row for each training row, and should be standardized.
  SplitEvaluator(const Forest& forest, const MatrixView& labels)
      : forest_(forest), labels_(labels), width_(kFirstLabel + kPowerCount * labels.cols()) {
    forest.require_rows(labels.rows());
  }

  /// Omits the splits with an empty child or constant labels. A projection has an entry for each
  /// column.
  [[nodiscard]] std::vector<SplitStatistics> evaluate_splits(const Tree& tree,
                                                             const StopFlag& stop) const {
    std::vector<const Node*> preorder;
    tree.visit_preorder([&](const Node& node, Index) { preorder.push_back(&node); });
    std::vector<SplitStatistics> splits;
    // In reverse preorder, a split finds the sums of its left child on top of those of its right.
    std::vector<double> stack;
    for (Index i = std::ssize(preorder) - 1; i >= 0; --i) {
      stop.throw_if_requested(width_);
      if (preorder[i]->is_leaf()) {
        stack.resize(stack.size() + width_);
        add_members(tree, preorder[i]->leaf_index(), &stack[stack.size() - width_]);
        continue;
      }
      double* right = &stack[stack.size() - 2 * width_];
      const double* left = right + width_;
      add_split(tree, preorder[i], left, right, splits);
      for (Index k = 0; k < width_; ++k) right[k] += left[k];
      stack.resize(stack.size() - width_);
    }
    for (SplitStatistics& split : splits) {
      split.gain /= stack[kWeight];
      split.chance_gain /= stack[kWeight];
    }
    return splits;
  }

 private:
  // The layout of a node's sums. Each label has the weighted sums of its first four powers.
  static constexpr Index kCount = 0;
  static constexpr Index kWeight = 1;
  static constexpr Index kSquaredWeight = 2;
  static constexpr Index kFirstLabel = 3;
  static constexpr Index kPowerCount = 4;

  void add_members(const Tree& tree, Index leaf, double* sums) const {
    const Range members = tree.member_range(leaf);
    for (Index i = members.begin; i < members.end; ++i) {
      const std::uint32_t row = tree.members[i];
      const double weight = tree.mass(i) * forest_.row_weight(row);
      sums[kCount] += 1;
      sums[kWeight] += weight;
      sums[kSquaredWeight] += weight * weight;
      double* sum = sums + kFirstLabel;
      for (Index k = 0; k < labels_.cols(); ++k) {
        double term = weight;
        for (Index power = 0; power < kPowerCount; ++power) *sum++ += term *= labels_(row, k);
      }
    }
  }

  void add_split(const Tree& tree, const Node* node, const double* left, const double* right,
                 std::vector<SplitStatistics>& splits) const {
    const auto square = [](double value) { return value * value; };
    const double weight = left[kWeight] + right[kWeight];
    // The variance of a child's mean, over that of one row.
    const double left_factor = left[kSquaredWeight] / square(left[kWeight]);
    const double right_factor = right[kSquaredWeight] / square(right[kWeight]);
    double squared_difference = 0;
    double variance = 0;
    double squared_variances = 0;
    double fourth_cumulant = 0;
    double robust_variance = 0;
    for (Index k = kFirstLabel; k < width_; k += kPowerCount) {
      const auto get_moment = [&](Index power) {
        return (left[k + power - 1] + right[k + power - 1]) / weight;
      };
      const double mean = get_moment(1);
      const auto get_mean_square = [&](const double* child) {
        return (child[k + 1] - 2 * mean * child[k]) / child[kWeight] + square(mean);
      };
      const double label_variance = std::max(get_moment(2) - square(mean), 0.0);
      const double fourth_moment = get_moment(4) - 4 * mean * get_moment(3) +
                                   square(mean) * (6 * get_moment(2) - 3 * square(mean));
      squared_difference += square(left[k] / left[kWeight] - right[k] / right[kWeight]);
      variance += label_variance;
      squared_variances += square(label_variance);
      fourth_cumulant += std::max(fourth_moment - 3 * square(label_variance), 0.0);
      robust_variance +=
          left_factor * get_mean_square(left) + right_factor * get_mean_square(right);
    }
    const double bessel_factor =
        1 - (left[kSquaredWeight] + right[kSquaredWeight]) / square(weight);
    const double null_variance = (left_factor + right_factor) * variance / bessel_factor;
    if (!std::isfinite(null_variance) || null_variance <= 0 || squared_variances == 0) return;
    // Bennett's bound: the difference of the means is a sum of jumps, one from each extreme row.
    const double jump = std::max(left_factor, right_factor) * std::sqrt(fourth_cumulant / variance);
    const double u = std::max(jump * std::sqrt(squared_difference) / null_variance, 1e-4);
    const double tail_factor = 2 * ((1 + u) * std::log1p(u) - u) / square(u);
    const double harmonic_weight = left[kWeight] * right[kWeight] / weight;
    const double member_count = left[kCount] + right[kCount];
    // A split stores only the levels of the child that does not get missing values.
    const SplitNode split = tree.get_split(node);
    const double listed_fraction = (split.missing_right() ? left : right)[kCount] / member_count;
    tree.visit_columns(*node, [&](Index column, double fraction) {
      splits.push_back(
          {.column = static_cast<double>(column),
           .gain = fraction * harmonic_weight * squared_difference,
           .chance_gain = fraction * harmonic_weight * robust_variance / bessel_factor,
           .evidence = tail_factor * squared_difference / null_variance,
           .label_count = square(variance) / squared_variances,
           .member_count = member_count,
           .level_count = split.is_categorical()
                              ? static_cast<double>(split.level_count()) / listed_fraction
                              : 0});
    });
  }

  const Forest& forest_;
  MatrixView labels_;
  Index width_;
};

}  // namespace weald::detail
