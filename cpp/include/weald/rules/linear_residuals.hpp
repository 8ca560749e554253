// Splits on the residuals of a ridge regression in the node (Friedberg, Tibshirani, Athey and Wager
// 2021).
#pragma once

#include <memory>
#include <vector>

#include "weald/data/ridge.hpp"
#include "weald/data/scaling.hpp"
#include "weald/rules/rule.hpp"

namespace weald::detail {

class LinearResidualRule {
 public:
  using Score = SquaredSums;

  /// `x` has the standardized columns that get a slope.
  LinearResidualRule(const MatrixView& y, const Matrix& x, Ridge ridge)
      : ridge_(ridge), term_count_(x.cols() + 1) {
    ridge.validate();
    Matrix data(x.rows(), term_count_ + 1);
    data << Matrix::Ones(x.rows(), 1), x, apply_scalings(y, compute_column_scalings(y));
    data_ = std::make_shared<const Matrix>(std::move(data));
  }

  bool relabel(Samples samples, Random& /*random*/, Labels& labels) {
    const Index n = std::ssize(samples);
    // A regression on fewer rows would leave only noise, so these split on the response.
    if (n < kRowsPerTerm * term_count_) {
      return labels.assign(samples, kOne,
                           [&](Index i, Index) { return get_row(samples[i])[term_count_]; });
    }
    compute_centre(samples);
    fit_slopes(samples);
    residuals_.resize(n);
    for (Index i = 0; i < n; ++i) {
      const double* offsets = compute_offsets(samples[i]);
      residuals_[i] = offsets[term_count_];
      for (Index k = 1; k < term_count_; ++k) residuals_[i] -= slopes_[k] * offsets[k];
    }
    return labels.assign(samples, kOne, [&](Index i, Index) { return residuals_[i]; });
  }

 private:
  static constexpr Index kRowsPerTerm = 2;

  [[nodiscard]] const double* get_row(const Sample& sample) const {
    return data_->data() + sample.row * (term_count_ + 1);
  }

  /// The response is measured from one of its values, so that a constant is exactly zero.
  void compute_centre(Samples samples) {
    centre_.assign(term_count_ + 1, 0);
    for (const Sample& sample : samples) {
      for (Index k = 0; k < term_count_; ++k) centre_[k] += sample.weight * get_row(sample)[k];
    }
    for (Index k = 1; k < term_count_; ++k) centre_[k] /= centre_[0];
    centre_[0] = 0;
    centre_[term_count_] = get_row(samples[0])[term_count_];
    offsets_.resize(term_count_ + 1);
  }

  const double* compute_offsets(const Sample& sample) {
    for (Index k = 0; k <= term_count_; ++k) offsets_[k] = get_row(sample)[k] - centre_[k];
    return offsets_.data();
  }

  void fit_slopes(Samples samples) {
    products_.setZero(term_count_ + 1, term_count_);
    for (const Sample& sample : samples) {
      const double* __restrict offsets = compute_offsets(sample);
      for (Index b = 0; b < term_count_; ++b) {
        const double weighted = sample.weight * offsets[b];
        double* __restrict sums = &products_(0, b);
        for (Index a = b; a <= term_count_; ++a) sums[a] += weighted * offsets[a];
      }
    }
    Eigen::Ref<Eigen::MatrixXd> system = products_.topRows(term_count_);
    ridge_.add_penalty(system);
    slopes_ = products_.row(term_count_).transpose();
    Ridge::Factor(system).solveInPlace(slopes_);
  }

  Ridge ridge_;
  Index term_count_;
  std::shared_ptr<const Matrix> data_;  // 1, the columns, the response
  std::vector<double> centre_;
  std::vector<double> offsets_;
  std::vector<double> residuals_;
  Eigen::MatrixXd products_;
  Eigen::VectorXd slopes_;
};

}  // namespace weald::detail
