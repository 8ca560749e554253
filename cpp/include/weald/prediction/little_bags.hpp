// Variances from half-sample groups of trees (Athey, Tibshirani and Wager 2019).
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include "weald/types.hpp"

namespace weald::detail {

/// What a variance refers to. A `finite` forest adds the Monte Carlo variance of its mean over the
/// groups. Estimating equations use `infinite`, and statistics of half-group replicates `finite`.
enum class ForestSize : bool { infinite, finite };

/// The posterior mean of `between - noise` under a flat prior on the positive numbers.
inline double subtract_noise(double between, double noise, double group_count) {
  const double error = std::max(between, noise) * std::sqrt(2 / group_count);
  if (error == 0) return 0;
  const double z = (between - noise) / error;
  if (z < -30) return -error / z;  // the limit, where the ratio below would be 0 / 0
  const double density = std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi);
  return error * (z + density / (std::erfc(-z / std::numbers::sqrt2) / 2));
}

/// The variance of an estimate over training samples. The sums run over the groups: of the squared
/// deviation of the group's mean from the estimate, and of the part of it that is tree noise.
inline double compute_little_bag_variance(double between_sum, double noise_sum, double group_count,
                                          ForestSize size) {
  if (group_count < 2) return kNaN;  // one group cannot differ from the forest
  const double between = between_sum / group_count;
  const double variance = subtract_noise(between, noise_sum / group_count, group_count);
  return size == ForestSize::finite ? variance + between / group_count : variance;
}

/// Accumulates, one group at a time, how much each member of a group moves the estimates of several
/// rows. A member is a tree, or a replicate from half of the group's trees.
class LittleBags {
 public:
  void reset(Index row_count, Index output_count) {
    output_count_ = output_count;
    counts_.assign(row_count, {});
    sums_.assign(row_count * output_count, {});
  }

  void add(Index row, const double* influence) {
    counts_[row].members += 1;
    for (Index k = 0; k < output_count_; ++k) {
      Sums& sums = sums_[row * output_count_ + k];
      sums.influence += influence[k];
      sums.squares += influence[k] * influence[k];
    }
  }

  /// A group counts for a row if at least two of its members were added.
  void end_group() {
    for (Index row = 0; row < std::ssize(counts_); ++row) {
      const double members = std::exchange(counts_[row].members, 0);
      counts_[row].groups += members >= 2 ? 1 : 0;
      for (Index k = 0; k < output_count_; ++k) {
        Sums& sums = sums_[row * output_count_ + k];
        if (members >= 2) {
          const double mean = sums.influence / members;
          sums.between += mean * mean;
          sums.noise += std::max(0.0, sums.squares / members - mean * mean) / (members - 1);
        }
        sums.influence = sums.squares = 0;
      }
    }
  }

  /// Multiplies the influences of the completed groups by `factor`.
  void rescale(Index row, Index output, double factor) {
    Sums& sums = sums_[row * output_count_ + output];
    sums.between *= factor * factor;
    sums.noise *= factor * factor;
  }

  [[nodiscard]] double std_error(Index row, Index output,
                                 ForestSize size = ForestSize::infinite) const {
    const Sums& sums = sums_[row * output_count_ + output];
    return std::sqrt(
        compute_little_bag_variance(sums.between, sums.noise, counts_[row].groups, size));
  }

 private:
  struct Counts {
    double members = 0;
    double groups = 0;
  };
  struct Sums {
    double influence = 0;
    double squares = 0;
    double between = 0;
    double noise = 0;
  };

  Index output_count_ = 0;
  std::vector<Counts> counts_;
  std::vector<Sums> sums_;
};

}  // namespace weald::detail
