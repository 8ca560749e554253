// The penalty of the local linear forest's regressions.
#pragma once

#include <Eigen/Cholesky>

#include <cmath>

#include "weald/detail/checks.hpp"

namespace weald {

struct Ridge {
  using Factor = Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>>;

  double strength = 0.1;
  /// Scales each slope's penalty by its own column's variance instead of the mean variance.
  bool by_spread = false;

  void validate() const {
    detail::require(strength >= 0 && std::isfinite(strength), "ridge must be finite and >= 0, got ",
                    strength);
  }

  /// Penalizes the lower triangle of normal equations whose first term is the intercept.
  void add_penalty(Eigen::Ref<Eigen::MatrixXd> system) const {
    constexpr double kMinPenalty = 1e-9;  // keeps collinear columns solvable
    const Index size = system.rows();
    double mean_diagonal = 0;
    for (Index k = 0; k < size; ++k) mean_diagonal += system(k, k) / static_cast<double>(size);
    for (Index k = 1; k < size; ++k) {
      system(k, k) +=
          strength * (by_spread ? system(k, k) : mean_diagonal) + kMinPenalty * mean_diagonal;
    }
  }
};

}  // namespace weald
