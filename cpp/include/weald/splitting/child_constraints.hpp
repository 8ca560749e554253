// The constraints on a node's children, in the units of its labels.
#pragma once

#include <algorithm>
#include <array>

#include "weald/options.hpp"
#include "weald/splitting/feature_batch.hpp"
#include "weald/splitting/scoring.hpp"

namespace weald::detail {

/// A child with less than this fraction of its node's weight may be rounding error.
inline constexpr double kRoundingFraction = 0x1p-21;
/// A block of tied rows is large if it has at least this fraction of the rows.
inline constexpr double kMinTieFraction = 0.1;

class ChildConstraints {
 public:
  float min_rows = 1;
  float min_weight = 0;
  float imbalance_penalty = 0;
  /// The thresholds beside `min_tie_rows` or more tied rows are exempt from `balance`, and each of
  /// their children needs `exempt_rows`. Both are valid only if `has_exemptions`.
  bool has_exemptions = false;
  float min_tie_rows = 0;
  float exempt_rows = 0;
  /// Bounds on the children's means of the first label, under a monotone constraint.
  bool is_monotone = false;
  float min_mean = 0;
  float max_mean = 0;

  ChildConstraints(const TreeOptions& options, Index max_row_count)
      : exempt_rows(static_cast<float>(std::max(options.min_samples_leaf, kMinExemptRows))),
        is_monotone(!options.monotone.empty()),
        options_(options) {
    if (options.balance * static_cast<double>(max_row_count) > exempt_rows) {
      min_exemption_rows_ = static_cast<Index>(exempt_rows / options.balance) + 1;
    }
    min_sum_exemption_rows_ = std::min(min_exemption_rows_, kMinSumExemptionRows);
  }

  void start_tree(double root_weight, Index root_row_count) {
    min_leaf_weight_ = options_.min_weight_fraction_leaf * root_weight;
    mean_weight_ = root_weight / std::max(1.0, static_cast<double>(root_row_count));
  }

  /// `min_value` and `max_value` bound the node's prediction, under monotone constraints.
  void start_node(const Labels& labels, double min_value, double max_value) {
    const auto row_count = static_cast<double>(labels.rows());
    const double balance = options_.balance;
    min_rows = static_cast<float>(std::max(static_cast<double>(options_.min_samples_leaf),
                                           labels.balance_rows ? balance * row_count : 0));
    min_weight = static_cast<float>(
        std::max(min_leaf_weight_, labels.totals()[Labels::kWeight] * kRoundingFraction));
    has_exemptions = labels.rows() >=
                     (labels.balance_constraint ? min_sum_exemption_rows_ : min_exemption_rows_);
    if (has_exemptions) {
      // A column with no balanced threshold has a block of at least 1 - 2 * balance.
      const double fraction = std::max(kMinTieFraction, std::min(2 * balance, 1 - 2 * balance));
      min_tie_rows = static_cast<float>(std::max(2.0, fraction * row_count));
    }
    if (options_.imbalance_penalty > 0) {
      const double unit = labels.unit * labels.response_unit;
      imbalance_penalty = to_float(options_.imbalance_penalty * mean_weight_ / unit);
    }
    if (is_monotone) {
      require(labels.scale > 0,
              "monotone constraints require a splitting rule that sets labels.scale > 0, got ",
              labels.scale);
      min_mean = to_float((min_value - labels.origin) / labels.scale);
      max_mean = to_float((max_value - labels.origin) / labels.scale);
    }
  }

  [[nodiscard]] bool adjusts_gains() const { return is_monotone || imbalance_penalty > 0; }

  /// Applies the penalty and the monotone constraints, whose direction each lane gives.
  void adjust_gains(const ScoreArguments& scoring, const float* directions,
                    Index lane_count) const {
    std::array<float, kBatchLanes + simd::kMaxLanes> repeated{};
    for (Index i = 0; is_monotone && i < std::ssize(repeated); ++i) {
      repeated[i] = i < lane_count ? directions[i] : repeated[i - lane_count];
    }
    const bool has_candidates = !scoring.labels->candidates.empty() &&
                                std::ranges::any_of(repeated, [](float sign) { return sign != 0; });
    simd::dispatch([&]<int kLanes>() WEALD_KERNEL {
      using V = simd::Floats<kLanes>;
      const float* totals = scoring.labels->totals();
      const Index width = scoring.labels->width();
      for (Index i = 0; i < scoring.count; i += kLanes) {
        V left[4];
        simd::load_transposed<kLanes>(scoring.left_sums + i * width, width, left);
        const auto get_right = [&](Index slot) WEALD_KERNEL { return totals[slot] - left[slot]; };
        const auto raw_gain = simd::load<V>(scoring.gains + i);
        V gain = raw_gain - imbalance_penalty * totals[Labels::kCount] /
                                (left[Labels::kCount] * get_right(Labels::kCount));
        auto allowed = raw_gain >= 0.0F;
        if (is_monotone) {
          V left_mean = left[Labels::kFirst] / left[Labels::kWeight];
          V right_mean = get_right(Labels::kFirst) / get_right(Labels::kWeight);
          if (has_candidates) {
            left_mean = choose_candidate<kLanes>(scoring, i, false);
            right_mean = choose_candidate<kLanes>(scoring, i, true);
          }
          const auto direction = simd::load<V>(&repeated[i % lane_count]);
          allowed &= (direction == 0.0F) | (((right_mean - left_mean) * direction >= 0.0F) &
                                            (simd::min(left_mean, right_mean) >= min_mean) &
                                            (simd::max(left_mean, right_mean) <= max_mean));
        }
        simd::store(scoring.gains + i, allowed ? gain : simd::splat<V>(kNoGain));
      }
    });
  }

 private:
  /// A smaller child that is exempt from `balance` would mostly isolate outliers.
  static constexpr Index kMinExemptRows = 3;
  /// A constraint sum can bind in a node of any size, but a smaller node has too little evidence.
  static constexpr Index kMinSumExemptionRows = 32;

  /// What one child of the thresholds from `first` on predicts: the midpoint of those
  /// `Labels::candidates` whose sums are the largest, up to rounding error.
  template <int kLanes>
  static WEALD_INLINE simd::Floats<kLanes> choose_candidate(const ScoreArguments& scoring,
                                                            Index first, bool is_right) {
    using V = simd::Floats<kLanes>;
    const Labels& labels = *scoring.labels;
    const Index first_extra = Labels::kFirst + labels.label_count();
    const auto for_each_candidate = [&](const auto& visit) WEALD_KERNEL {
      V quad[4]{};
      for (Index slot = first_extra & ~3; slot < labels.first_constraint_slot(); ++slot) {
        if (slot % 4 == 0) {
          const float* sums = scoring.left_sums + first * labels.width() + slot;
          simd::load_transposed<kLanes>(sums, labels.width(), quad);
        }
        if (slot < first_extra) continue;
        const float candidate = labels.candidates[slot - first_extra];
        visit(candidate, is_right ? labels.totals()[slot] - quad[slot % 4] : quad[slot % 4],
              0x1p-20F * labels.totals()[Labels::kWeight] * std::abs(candidate));
      }
    };
    V best{};
    for_each_candidate([&](float, const V& sum, float error)
                           WEALD_KERNEL { best = simd::max(sum - error, best); });
    V low = best > 0.0F ? simd::splat<V>(std::numeric_limits<float>::max()) : V{};
    V high = -low;
    for_each_candidate([&](float candidate, const V& sum, float error) WEALD_KERNEL {
      low = sum + error >= best ? simd::min(low, simd::splat<V>(candidate)) : low;
      high = sum + error >= best ? simd::max(high, simd::splat<V>(candidate)) : high;
    });
    return (low + high) * 0.5F;
  }

  static float to_float(double value) { return static_cast<float>(std::clamp(value, -1e30, 1e30)); }

  const TreeOptions& options_;
  /// The smallest nodes that have exemptions, without and with `Labels::balance_constraint`.
  Index min_exemption_rows_ = kMaxRows + 1;
  Index min_sum_exemption_rows_ = 0;
  double min_leaf_weight_ = 0;
  double mean_weight_ = 0;
};

}  // namespace weald::detail
