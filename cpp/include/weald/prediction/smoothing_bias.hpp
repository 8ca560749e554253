// The formula that adds smoothing bias to a sampling error.
//
// A forest averages over neighbours whose true values differ. Their own held-out estimates show by
// how much: through their spread, and through their mean minus the estimate, which is the change
// from smoothing once more (Lu and Hardin 2021). The constants in this file were fitted on the
// development designs of `bench.coverage`.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

namespace weald::detail {

/// The variance of the neighbours' estimates over the sampling variance, where the true value is
/// constant. It shrinks as a neighbourhood grows to the `size_fraction` 1 of the sample, because
/// the estimates then share their error. It grows if they use only a `tree_fraction` of the trees.
inline double compute_noise_ratio(double size_fraction, double tree_fraction = 1) {
  return 0.9 * std::pow(std::max(1 - size_fraction, 0.25), 1.4) + 0.07 * (1 / tree_fraction - 1);
}

/// A probability that is estimated as 0 from n rows has the 95% interval [0, 3 / n], although
/// neither the groups nor the neighbours vary. Returns the standard error of that interval.
inline double compute_min_probability_error(double effective_size) {
  return effective_size > 0 ? 1.5 / std::max(effective_size, 3.0) : 0;
}

/// The weighted moments of the neighbours' estimates minus the query row's, for one output.
class NeighborDeviations {
 public:
  static NeighborDeviations from_moments(double mean, double variance, double unit) {
    NeighborDeviations result;
    result.weight_ = 1;
    result.sum_ = mean;
    result.squares_ = variance + mean * mean;
    result.unit_ = unit;
    result.inverse_unit_ = 1 / unit;
    return result;
  }

  /// Skips a deviation that is not finite.
  void add(double deviation, double weight) {
    if (!(std::abs(deviation) <= unit_)) [[unlikely]] {
      if (!std::isfinite(deviation)) return;
      const double factor = unit_ / std::abs(deviation);
      unit_ = std::abs(deviation);
      inverse_unit_ = 1 / unit_;
      sum_ *= factor;
      squares_ *= factor * factor;
    }
    const double scaled = deviation * inverse_unit_;
    weight_ += weight;
    sum_ += weight * scaled;
    squares_ += weight * scaled * scaled;
  }

  /// The root of the squared sampling error plus the squared bias. The bias counts only to the
  /// extent that the neighbours' spread exceeds noise. A forest that has found a signal stops
  /// splitting where its bias is comparable to its sampling error, hence the first term.
  [[nodiscard]] double compute_total_error(double sampling_error, double noise_ratio) const {
    constexpr double kSamplingWeight = 2.7;
    constexpr double kShiftWeight = 3;
    constexpr double kSpreadWeight = 1.0 / 3;
    if (!(weight_ > 0) || !std::isfinite(sampling_error)) return sampling_error;
    const double scale = std::max(unit_, sampling_error);
    const auto square = [](double value) { return value * value; };
    const double sampling = square(sampling_error / scale);
    const double shift = square(sum_ / weight_ * (unit_ / scale));
    const double spread = std::max(0.0, squares_ / weight_ * square(unit_ / scale) - shift);
    const double noise = noise_ratio * sampling;
    if (spread < noise) return sampling_error;
    const double signal_fraction = noise > 0 ? 1 - noise / spread : 1;
    const double squared_bias = signal_fraction * (kSamplingWeight * sampling +
                                                   kShiftWeight * shift + kSpreadWeight * spread);
    return std::hypot(sampling_error, scale * std::sqrt(squared_bias));
  }

 private:
  double weight_ = 0;
  double sum_ = 0;
  double squares_ = 0;
  /// The largest deviation so far. The sums are in this unit, so they cannot overflow.
  double unit_ = std::numeric_limits<double>::min();
  double inverse_unit_ = 1 / std::numeric_limits<double>::min();
};

}  // namespace weald::detail
