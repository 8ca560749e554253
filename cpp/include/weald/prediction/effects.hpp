// The estimating equation of y = c(x) + w'b(x), with or without instruments z.
#pragma once

#include <algorithm>
#include <cmath>

#include "weald/detail/invert.hpp"
#include "weald/prediction/equations.hpp"

namespace weald::detail {

/// `data` has the columns of y, then of w, then of z if there are instruments. Estimates are
/// responses × treatments, and NaN where the treatments do not vary under the forest weights.
///
/// With v = (1, y, w), the moments are the rows v, z₁v, z₂v, ...
class EffectEquation {
 public:
  /// Enough for three treatments and one response.
  static constexpr Index kMaxDenseWidth = 20;

  EffectEquation(const MatrixView& data, Index treatment_count, bool has_instruments,
                 std::span<const double> row_weights)
      : data_(data.data()),
        column_count_(data.cols()),
        treatment_count_(treatment_count),
        response_count_(column_count_ - treatment_count * (has_instruments ? 2 : 1)),
        row_weights_(row_weights),
        scalings_(compute_column_scalings(data)) {}

  [[nodiscard]] Index outputs() const { return response_count_ * treatment_count_; }
  [[nodiscard]] Index moment_count() const { return (1 + treatment_count_) * row_size(); }
  [[nodiscard]] Index state_size() const {
    return inverse_offset() + treatment_count_ * treatment_count_;
  }
  [[nodiscard]] Index solution_size() const { return z_means_offset(); }
  [[nodiscard]] double unit(Index output) const {
    return scalings_[output / treatment_count_].unit /
           scalings_[response_count_ + output % treatment_count_].unit;
  }

  void compute_leaf_moments(const Tree& tree, Index leaf, double* moments) const {
    const Index first_z = column_count_ - treatment_count_;
    const auto add_row = [&](Index row, double weight) {
      const double* values = data_ + row * column_count_;
      const auto get_scaled = [&](Index k) { return scalings_[k].apply(values[k]); };
      for (Index a = 0; a <= treatment_count_; ++a) {
        const double factor = a == 0 ? weight : weight * get_scaled(first_z + a - 1);
        double* sums = moments + a * row_size();
        sums[0] += factor;
        for (Index k = 1; k < row_size(); ++k) sums[k] += factor * get_scaled(k - 1);
      }
    };
    average_leaf(tree, leaf, row_weights_, {moments, moments + moment_count()}, add_row);
  }

  /// The state is the slopes, the intercepts, the means of z, and the inverse of the z-w moments.
  void solve(const double* moments, double* estimate, double* state) const {
    double* z_means = state + z_means_offset();
    double* inverse = state + inverse_offset();
    const auto compute_covariance = [&](Index a, Index k) {
      return moments[(1 + a) * row_size() + k] - z_means[a] * moments[k];
    };
    double scale = 0;
    for (Index a = 0; a < treatment_count_; ++a) {
      z_means[a] = moments[(1 + a) * row_size()] / moments[0];
      for (Index b = 0; b < treatment_count_; ++b) {
        inverse[a * treatment_count_ + b] = compute_covariance(a, get_w_index(b));
        scale = std::max(scale, std::abs(z_means[a] * moments[get_w_index(b)]));
      }
    }
    if (!invert_matrix(inverse, treatment_count_, scale))
      std::fill_n(inverse, treatment_count_ * treatment_count_, kNaN);
    for (Index k = 0; k < response_count_; ++k) {
      double intercept = moments[1 + k];
      for (Index a = 0; a < treatment_count_; ++a) {
        double slope = 0;
        for (Index b = 0; b < treatment_count_; ++b) {
          slope += inverse[a * treatment_count_ + b] * compute_covariance(b, 1 + k);
        }
        state[k * treatment_count_ + a] = slope;
        estimate[k * treatment_count_ + a] = slope * unit(k * treatment_count_ + a);
        intercept -= slope * moments[get_w_index(a)];
      }
      state[outputs() + k] = intercept / moments[0];
    }
  }

  void compute_influence(const double* state, const double* moments, double* out) const {
    const double* inverse = state + inverse_offset();
    for (Index k = 0; k < response_count_; ++k) {
      const auto sum_residuals = [&](const double* sums) {
        double value = sums[1 + k] - state[outputs() + k] * sums[0];
        for (Index b = 0; b < treatment_count_; ++b)
          value -= state[k * treatment_count_ + b] * sums[get_w_index(b)];
        return value;
      };
      const double residual = sum_residuals(moments);
      double* result = out + k * treatment_count_;
      for (Index b = 0; b < treatment_count_; ++b) {
        const double term =
            sum_residuals(moments + (1 + b) * row_size()) - state[z_means_offset() + b] * residual;
        for (Index a = 0; a < treatment_count_; ++a) {
          result[a] = (b > 0 ? result[a] : 0) + inverse[a * treatment_count_ + b] * term;
        }
      }
    }
  }

 private:
  [[nodiscard]] Index row_size() const { return 1 + response_count_ + treatment_count_; }
  [[nodiscard]] Index get_w_index(Index treatment) const { return 1 + response_count_ + treatment; }
  [[nodiscard]] Index z_means_offset() const { return outputs() + response_count_; }
  [[nodiscard]] Index inverse_offset() const { return z_means_offset() + treatment_count_; }

  const double* data_;
  Index column_count_;
  Index treatment_count_;
  Index response_count_;
  std::span<const double> row_weights_;
  std::vector<Scaling> scalings_;
};

}  // namespace weald::detail
