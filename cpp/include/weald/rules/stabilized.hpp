// Stabilized splits: each child keeps enough variation in the treatment to estimate an effect.
#pragma once

#include <array>
#include <bit>

#include "weald/rules/rule.hpp"

namespace weald::detail {

/// Responses are scaled to about 1. A node whose responses differ by less than this is constant.
inline constexpr double kNegligible = 1e-250;

struct Stabilization {
  bool enabled;
  /// Each child needs this many rows below the node's mean treatment, and as many above.
  Index min_arm_size;
  /// Each child needs this fraction of the node's sum of squares of the treatment.
  double balance;

  /// The number of extras that `write` stores, and also of constraint sums.
  [[nodiscard]] Index slot_count(Index treatment_count) const {
    return enabled ? 2 * treatment_count : 0;
  }

  [[nodiscard]] bool is_too_small(Samples samples) const {
    return enabled && std::ssize(samples) < 4 * min_arm_size;
  }

  /// Call this after `labels.reset`, and then `add_constraints` for each treatment in turn.
  void start(Labels& labels) const {
    labels.parameters.clear();
    labels.balance_rows = !enabled;
    labels.has_balance_parameters = enabled;
  }

  /// `information` is the treatment's weighted sum of squares about its mean in the node.
  void add_constraints(double information, Labels& labels) const {
    if (!enabled) return;
    const Index constraint = 2 * std::ssize(labels.parameters);
    labels.set_minimum(constraint, static_cast<float>(min_arm_size));
    labels.set_minimum(constraint + 1, static_cast<float>(min_arm_size));
    labels.parameters.push_back(static_cast<float>(balance * information));
  }

  /// Writes one sample's extras and constraint sums, from its treatments centred in the node.
  WEALD_INLINE void write(float weight, const double* centred, Index treatment_count,
                          float* extras) const {
    if (!enabled) return;
    float* constraint_sums = extras + 2 * treatment_count;
    for (Index k = 0; k < treatment_count; ++k) {
      const auto z = static_cast<float>(centred[k]);
      // Reads the sign bit, because a branch would be unpredictable.
      const auto is_low = static_cast<float>(std::bit_cast<std::uint32_t>(z + 0.0F) >> 31);
      extras[2 * k] = weight * z;
      extras[2 * k + 1] = weight * z * z;
      constraint_sums[2 * k] = is_low;
      constraint_sums[2 * k + 1] = 1 - is_low;
    }
  }
};

/// `SquaredSums` where both children keep the sums of squares that the parameters require.
struct StabilizedSums {
  static constexpr std::array kShapes{Shape{1, 2, 2}, Shape{1, 2, 3}, Shape{2, 4, 4}, Shape{2}};

  template <class Sums>
  static WEALD_INLINE typename Sums::V gain(const Sums& sums) {
    using V = typename Sums::V;
    V gain = SquaredSums::gain(sums);
    const V left_weight = sums.left(Labels::kWeight);
    const V right_weight = sums.right(Labels::kWeight);
    for (Index k = 0; k < sums.extras() / 2; ++k) {
      const Index sum = Labels::kFirst + sums.labels() + 2 * k;
      const V left = (sums.left(sum + 1) - sums.parameter(k)) * left_weight;
      const V right = (sums.right(sum + 1) - sums.parameter(k)) * right_weight;
      const auto is_stable =
          (left >= sums.left(sum) * sums.left(sum)) & (right >= sums.right(sum) * sums.right(sum));
      gain = is_stable ? gain : simd::splat<V>(-1.0F);
    }
    return gain;
  }
};

}  // namespace weald::detail
