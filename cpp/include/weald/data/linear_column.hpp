// A covariate as a term of a linear regression, which needs finite values on a common scale.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "weald/detail/parallel.hpp"

namespace weald::detail {

class LinearColumn {
 public:
  LinearColumn() = default;

  /// Computes the range, mean and standard deviation of `get_value(row)` over `rows`.
  template <class GetValue>
  LinearColumn(std::span<const std::uint32_t> rows, const GetValue& get_value) {
    // Gathered once, because the source is usually strided.
    std::vector<double> values(rows.size());
    std::ranges::transform(rows, values.begin(), get_value);
    for (const double value : values) {
      if (std::isfinite(value)) {
        min_ = std::min(min_, value);
        max_ = std::max(max_, value);
      }
    }
    if (min_ > max_) min_ = max_ = 0;
    mean_ = min_;
    half_range_ = max_ / 2 - min_ / 2;
    if (half_range_ == 0) return;
    double sum = 0;
    double count = 0;
    for (const double value : values) {
      if (!std::isnan(value)) {
        sum += compute_offset(value);
        count += 1;
      }
    }
    mean_ = std::lerp(min_, max_, sum / count);
    double squares = 0;
    for (const double value : values) squares += compute_offset(value) * compute_offset(value);
    factor_ = std::sqrt(static_cast<double>(std::ssize(rows)) / squares);
  }

  /// Replaces NaN by the mean, and an infinity by the minimum or maximum.
  [[nodiscard]] double impute(double value) const {
    if (std::isfinite(value)) return value;
    return std::isnan(value) ? mean_ : std::clamp(value, min_, max_);
  }

  /// Standard deviations from the mean, or 0 in a constant column.
  [[nodiscard]] double standardize(double value) const {
    constexpr double kMaxMagnitude = 1e100;  // keeps products finite
    return half_range_ > 0
               ? std::clamp(compute_offset(value) * factor_, -kMaxMagnitude, kMaxMagnitude)
               : 0;
  }

 private:
  /// In units of the range. Differences of halves cannot overflow.
  [[nodiscard]] double compute_offset(double value) const {
    return (impute(value) / 2 - mean_ / 2) / half_range_;
  }

  double min_ = std::numeric_limits<double>::infinity();
  double max_ = -std::numeric_limits<double>::infinity();
  double mean_ = 0;
  double half_range_ = 0;
  double factor_ = 0;
};

/// Fits each column to `get_value(row, column)`.
template <class GetValue>
std::vector<LinearColumn> fit_linear_columns(std::span<const std::uint32_t> rows,
                                             Index column_count, const Context& context,
                                             const GetValue& get_value) {
  std::vector<LinearColumn> fitted(column_count);
  const ParallelJob job{"reading", column_count,
                        10 * static_cast<double>(std::ssize(rows) * column_count)};
  parallel_for(context, job, [&](Index k) {
    fitted[k] = LinearColumn(rows, [&](Index row) { return get_value(row, k); });
  });
  return fitted;
}

}  // namespace weald::detail
