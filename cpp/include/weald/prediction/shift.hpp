// A location shift of each query row's conditional distribution.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "weald/prediction/row_weights.hpp"

namespace weald::detail {

/// Adds a query row's offsets to the responses, and clips the sums. The default is the identity.
struct Shift {
  /// Query rows × outputs, or null.
  double* offsets = nullptr;
  std::span<const double> lower_bounds{};
  std::span<const double> upper_bounds{};
  /// Empty, or for each output whether its sums are rounded to integers.
  std::span<const Index> is_rounded{};
  /// If set, `start_row` computes the offsets from these and the `responses`, training rows ×
  /// outputs. It corrects them so that clipping does not change the mean,
  /// which it limits to the two further bounds.
  const double* locations = nullptr;
  const double* responses = nullptr;
  std::span<const double> min_means{};
  std::span<const double> max_means{};

  /// Call it before `apply`. Returns false if the row has no weights or no location.
  [[nodiscard]] bool start_row(Index row, const RowWeights& weights) const {
    if (offsets == nullptr) return !weights.empty();
    const Index first = row * std::ssize(lower_bounds);
    for (Index k = 0; locations != nullptr && k < std::ssize(lower_bounds); ++k) {
      offsets[first + k] = find_offset(locations[first + k], k, weights);
    }
    return !weights.empty() && has_location(row);
  }

  /// The row's locations or offsets. With its weights, they determine its distribution.
  [[nodiscard]] std::span<const double> get_inputs(Index row) const {
    if (offsets == nullptr) return {};
    return {(locations != nullptr ? locations : offsets) + row * lower_bounds.size(),
            lower_bounds.size()};
  }

  [[nodiscard]] bool has_location(Index row) const {
    return offsets == nullptr || !std::isnan(get_inputs(row)[0]);
  }

  /// Monotone in `response`, so sorted responses stay sorted.
  [[nodiscard]] double apply(Index row, Index output, double response) const {
    if (offsets == nullptr) return response;
    const double point = clip(output, response + offsets[row * std::ssize(lower_bounds) + output]);
    return rounds_output(output) ? std::rint(point) : point;
  }

  [[nodiscard]] bool rounds_output(Index output) const {
    return !is_rounded.empty() && is_rounded[output] != 0;
  }

  [[nodiscard]] double clip(Index output, double value) const {
    return std::min(std::max(value, lower_bounds[output]), upper_bounds[output]);
  }

  [[nodiscard]] double clip_mean(Index output, double mean) const {
    return std::min(std::max(mean, min_means[output]), max_means[output]);
  }

 private:
  /// Newton's method on the change in the mean, which is piecewise linear in the offset. A point
  /// that will be unclipped later counts in the slope, so no step overshoots.
  [[nodiscard]] double find_offset(double location, Index output, const RowWeights& weights) const {
    constexpr int kMaxIterations = 100;
    if (location == 0 || std::isnan(location)) return location;  // not centred, or not predicted
    const double* column = responses + output;
    const Index stride = std::ssize(lower_bounds);
    double mean = location;
    for (const std::uint32_t member : weights.rows())
      mean += weights[member] * column[member * stride];
    location += clip_mean(output, mean) - mean;
    double correction = 0;
    for (int iteration = 0; iteration < kMaxIterations; ++iteration) {
      double change = correction;
      double weight_below = 0;
      double weight_above = 0;
      for (const std::uint32_t member : weights.rows()) {
        const double point = column[member * stride] + (location + correction);
        if (point >= lower_bounds[output] && point <= upper_bounds[output]) [[likely]]
          continue;
        change += weights[member] * (clip(output, point) - point);
        (point < lower_bounds[output] ? weight_below : weight_above) += weights[member];
      }
      const double slope = 1 - (change > 0 ? weight_below : weight_above);
      // Without a slope, all points lie on one bound.
      if (slope < 1e-9 || std::abs(change) <= 1e-14 * (std::abs(location) + std::abs(correction)))
        break;
      correction -= change / slope;
    }
    return location + correction;
  }
};

}  // namespace weald::detail
