// Scaling of responses that outliers, fill values and heavy tails do not dominate.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "weald/data/scaling.hpp"
#include "weald/detail/checks.hpp"
#include "weald/limits.hpp"

namespace weald::detail {

/// One column's median, scale and tails. An outlier is a value more than `kFence` typical
/// deviations from the median, which is 5.4 standard deviations of a normal distribution. Without
/// outliers, `shrink` is the identity and `scale` is the standard deviation.
class RobustScaling {
 public:
  RobustScaling(const MatrixView& matrix, Index column) {
    require_count(matrix.rows(), kMaxRows, "rows");
    range_ = Scaling::from_column(matrix, column);
    std::vector<double> offsets(matrix.rows());
    for (Index i = 0; i < matrix.rows(); ++i) offsets[i] = range_.apply(matrix(i, column));
    std::ranges::sort(offsets);
    median_ = get_lower_median(offsets);
    for (double& offset : offsets) offset -= median_;

    const std::vector<double> deviations = sort_deviations(offsets);
    if (deviations.back() == 0) {
      const double unit = range_.origin == 0 ? 1 : floor_power_of_two(std::abs(range_.origin));
      range_ = {range_.origin, unit, 1 / unit};
      return;
    }
    const double typical = compute_typical_deviation(deviations);
    const double fence = kFence * typical;
    upper_ = Tail(offsets, 1, fence, kTailWidth * typical);
    lower_ = Tail(offsets, -1, fence, kTailWidth * typical);

    const double limit = std::max(fence, deviations.rbegin()[matrix.rows() / kRowsPerOutlier]);
    std::erase_if(offsets, [&](double offset) { return std::abs(offset) > limit; });
    for (double& offset : offsets) offset = shrink_offset(offset) / typical;
    scale_ = compute_standard_deviation(offsets) * typical;
  }

  /// The standard deviation of the shrunk column without its outliers, of which it omits at most
  /// one row in `kRowsPerOutlier`. A constant gets its magnitude, so that dividing by it is safe.
  [[nodiscard]] double scale() const { return scale_ * range_.unit; }

  [[nodiscard]] double median() const { return range_.undo(median_); }

  /// An increasing map that moves outliers to just beyond the fences, and no other value.
  [[nodiscard]] double shrink(double value) const {
    const double offset = range_.apply(value) - median_;
    const double shrunk = shrink_offset(offset);
    return shrunk == offset ? value : range_.undo(median_ + shrunk);
  }

  /// The shrunk value minus the median, divided by the scale.
  [[nodiscard]] double standardize(double value) const {
    return shrink_offset(range_.apply(value) - median_) / scale_;
  }

 private:
  static constexpr double kFence = 8;
  static constexpr double kTailWidth = 4;
  static constexpr Index kRowsPerOutlier = 10;

  /// A piecewise linear map of the deviations on one side of the median. It caps the gaps between
  /// outliers so that they sum to at most `width`. Unlike clipping, that keeps their order, so
  /// trees still split a distant cluster of rows.
  class Tail {
   public:
    Tail() = default;

    Tail(std::span<const double> offsets, double sign, double fence, double width) {
      for (const double offset : offsets) {
        if (sign * offset > fence) knots_.push_back(sign * offset);
      }
      if (knots_.empty()) return;
      const double max_gap = width / static_cast<double>(knots_.size());
      knots_.push_back(fence);
      std::ranges::sort(knots_);
      shrunk_.push_back(fence);
      for (std::size_t i = 1; i < knots_.size(); ++i) {
        shrunk_.push_back(shrunk_.back() + std::min(knots_[i] - knots_[i - 1], max_gap));
      }
    }

    [[nodiscard]] double shrink(double deviation) const {
      if (knots_.empty() || deviation <= knots_.front()) return deviation;
      if (deviation >= knots_.back()) return shrunk_.back() + (deviation - knots_.back());
      const Index next = std::ranges::upper_bound(knots_, deviation) - knots_.begin();
      const double fraction = (deviation - knots_[next - 1]) / (knots_[next] - knots_[next - 1]);
      return shrunk_[next - 1] + fraction * (shrunk_[next] - shrunk_[next - 1]);
    }

   private:
    std::vector<double> knots_;
    std::vector<double> shrunk_;
  };

  static double get_lower_median(std::span<const double> sorted) {
    return sorted[(sorted.size() - 1) / 2];
  }

  /// The magnitudes of sorted offsets, in increasing order.
  static std::vector<double> sort_deviations(std::vector<double> offsets) {
    const auto zero = std::ranges::lower_bound(offsets, 0.0);
    std::reverse(offsets.begin(), zero);
    for (double& offset : offsets) offset = std::abs(offset);
    std::vector<double> deviations(offsets.size());
    std::merge(offsets.begin(), zero, zero, offsets.end(), deviations.begin());
    return deviations;
  }

  /// The median of the nonzero deviations, which is positive for binary and zero-inflated columns
  /// too. There a fill value may be most of them, so the median of the distinct ones bounds it.
  static double compute_typical_deviation(const std::vector<double>& deviations) {
    std::vector<double> nonzero(std::ranges::upper_bound(deviations, 0.0), deviations.end());
    const double median = get_lower_median(nonzero);
    nonzero.erase(std::ranges::unique(nonzero).begin(), nonzero.end());
    return std::min(median, get_lower_median(nonzero));
  }

  static double compute_standard_deviation(std::span<const double> values) {
    const auto count = static_cast<double>(values.size());
    double sum = 0;
    for (const double value : values) sum += value;
    const double mean = sum / count;
    double squares = 0;
    for (const double value : values) squares += (value - mean) * (value - mean);
    return std::sqrt(squares / count);
  }

  [[nodiscard]] double shrink_offset(double offset) const {
    return offset < 0 ? -lower_.shrink(-offset) : upper_.shrink(offset);
  }

  /// All other members are in the units of `range_`, where no difference overflows.
  Scaling range_;
  double median_ = 0;
  double scale_ = 1;
  Tail lower_;
  Tail upper_;
};

inline std::vector<double> compute_robust_scales(const MatrixView& matrix) {
  std::vector<double> scales(matrix.cols());
  for (Index k = 0; k < matrix.cols(); ++k) scales[k] = RobustScaling(matrix, k).scale();
  return scales;
}

/// `values` with the outliers shrunk, in their own units. `reference` defines the outliers.
inline Matrix shrink_outliers(const MatrixView& values, const MatrixView& reference) {
  require(values.cols() == reference.cols(), "values must have the ", reference.cols(),
          " columns of reference, got ", values.cols());
  Matrix result(values.rows(), values.cols());
  for (Index k = 0; k < values.cols(); ++k) {
    const RobustScaling scaling(reference, k);
    for (Index i = 0; i < values.rows(); ++i) result(i, k) = scaling.shrink(values(i, k));
  }
  return result;
}

/// Columns of median 0 and robust scale 1, with the outliers shrunk. A constant column becomes 0.
inline Matrix standardize_robustly(const MatrixView& matrix) {
  Matrix result(matrix.rows(), matrix.cols());
  for (Index k = 0; k < matrix.cols(); ++k) {
    const RobustScaling scaling(matrix, k);
    for (Index i = 0; i < matrix.rows(); ++i) result(i, k) = scaling.standardize(matrix(i, k));
  }
  return result;
}

}  // namespace weald::detail
