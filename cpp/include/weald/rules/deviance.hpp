// Splits on the Tweedie deviance: Poisson at power 1, gamma at power 2.
#pragma once

#include <cmath>
#include <memory>

#include "weald/data/scaling.hpp"
#include "weald/detail/checks.hpp"
#include "weald/detail/simd_math.hpp"
#include "weald/rules/rule.hpp"

namespace weald::detail {

/// The decrease in half the deviance. Parameters: the power, then for each output its weight and
/// the factor that converts its label to a change relative to the node's mean.
struct Deviance {
  static constexpr std::array kShapes{Shape{1}, Shape{1, 0, 1}};

  template <class Sums>
  static WEALD_INLINE typename Sums::V gain(const Sums& sums) {
    using V = typename Sums::V;
    const V left_weight = sums.left(Labels::kWeight);
    const V right_weight = sums.right(Labels::kWeight);
    V sum{};
    for (Index k = 0; k < sums.labels(); ++k) {
      const Index slot = Labels::kFirst + k;
      const V excess =
          (sums.left(slot) - left_weight * sums.mean(slot)) * sums.parameter(2 + 2 * k);
      sum += sums.parameter(1 + 2 * k) *
             (left_weight * compute_unit_deviance(excess / left_weight, sums.parameter(0)) +
              right_weight * compute_unit_deviance(-excess / right_weight, sums.parameter(0)));
    }
    return sum;
  }

  /// Half the unit deviance of `1 + change` from 1.
  template <class V>
  static WEALD_INLINE V compute_unit_deviance(const V& change, float power) {
    const V ratio = simd::max(change + 1.0F, simd::splat<V>(1e-7F));
    const V log_ratio = simd::log(ratio);
    V exact;
    if (power == 1) {
      exact = ratio * log_ratio - change;
    } else if (power == 2) {
      exact = change - log_ratio;
    } else {
      exact = (simd::exp(log_ratio * (2 - power)) - 1.0F - change * (2 - power)) /
              ((1 - power) * (2 - power));
    }
    // The closed forms cancel near zero.
    const V square = change * change;
    const V series = square * (0.5F - change * (power / 6) + square * (power * (power + 1) / 24));
    return square < 0.0025F ? series : simd::max(exact, V{});
  }
};

class DevianceRule {
 public:
  using Score = Deviance;

  DevianceRule(const MatrixView& y, double power) : power_(power) {
    require_in_range("the Tweedie power", power, 1, 10);
    const double min_response = y.minCoeff();
    require(power < 2 ? min_response >= 0 : min_response > 0, "y must be ",
            power < 2 ? ">= 0" : "> 0", " for Tweedie power ", power, ", got ", min_response);
    unit_ = floor_power_of_two(y.maxCoeff());
    y_ = std::make_shared<const Matrix>(y / unit_);
    has_zeros_ = min_response == 0;
  }

  bool relabel(Samples samples, Random& /*random*/, Labels& labels) const {
    const Matrix& y = *y_;
    const Index output_count = y.cols();
    const auto get_value = [&](Index i, Index k) { return y(samples[i].row, k); };
    const bool varies =
        labels.assign(samples, output_count, get_value, 0, has_zeros_ ? output_count : 0);
    const double max_mean = *std::max_element(labels.centres(), labels.centres() + output_count);
    labels.parameters.assign(1, static_cast<float>(power_));
    for (Index k = 0; k < output_count; ++k) {
      const double mean = labels.centres()[k];
      const bool is_zero = mean <= 0;
      labels.parameters.push_back(
          is_zero ? 0 : static_cast<float>(compute_deviance_scale(mean / max_mean)));
      labels.parameters.push_back(is_zero ? 0 : static_cast<float>(labels.scale / mean));
      if (!has_zeros_) continue;
      // A child of zeros would predict 0, whose deviance from any other value is infinite.
      labels.set_minimum(k, is_zero ? 0 : 1);
      for (Index i = 0; i < std::ssize(samples); ++i) {
        labels.record(i)[labels.first_constraint_slot() + k] = get_value(i, k) > 0 ? 1 : 0;
      }
    }
    labels.unit = compute_deviance_scale(max_mean);
    labels.response_unit = compute_deviance_scale(unit_) / static_cast<double>(output_count);
    labels.origin *= unit_;
    labels.scale *= unit_;
    return varies;
  }

 private:
  /// The factor by which the deviance grows if the response is multiplied by `mean`.
  [[nodiscard]] double compute_deviance_scale(double mean) const {
    if (power_ == 1) return mean;
    return power_ == 2 || mean == 1 ? 1 : std::pow(mean, 2 - power_);
  }

  double power_;
  double unit_ = 1;
  bool has_zeros_ = false;
  std::shared_ptr<const Matrix> y_;
};

}  // namespace weald::detail
