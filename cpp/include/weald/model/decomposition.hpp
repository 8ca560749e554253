// A model's estimate as a sum of terms, which is the form that exports and explanations read.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "weald/prediction/any_equation.hpp"

namespace weald::detail {

/// `factor` times the solution of an equation at the mean moments of some trees' leaves.
struct Term {
  const Forest* forest;
  Range trees;
  const AnyEquation* equation;
  /// Whether the solution is the mean of one value from each tree that has members.
  bool is_linear;
  double factor = 1;
};

struct Decomposition {
  /// Empty if the estimate has another form, as a quantile does.
  std::vector<Term> terms{};
  /// The number of terms, at the end, whose sum shifts the model's distributions.
  Index location_count = 0;
  /// Empty, or the bounds to which each output's sum is clipped.
  std::span<const double> min_estimates{};
  std::span<const double> max_estimates{};
  /// False if the clipped sum only approximates the estimate.
  bool is_exact = true;

  [[nodiscard]] double clip(Index output, double sum) const {
    if (min_estimates.empty()) return sum;
    return std::min(std::max(sum, min_estimates[output]), max_estimates[output]);
  }

  void append_location(const Decomposition& location) {
    terms.insert(terms.end(), location.terms.begin(), location.terms.end());
    location_count = std::ssize(location.terms);
  }
};

}  // namespace weald::detail
