// Converts class scores to probabilities, by one scale and an intercept for each class.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "weald/context.hpp"
#include "weald/detail/invert.hpp"
#include "weald/prediction/fern_equation.hpp"

namespace weald::detail {

struct ScoredRows {
  /// Rows × classes. Each row has the mean 0.
  Matrix scores;
  std::vector<Index> classes;
  /// They should sum to the number of rows that these stand for.
  std::vector<double> weights;
};

/// A logit is `scale` times the class's score, plus its intercept.
struct Calibration {
  double scale = 1;
  std::vector<double> intercepts;
};

/// Minimizes the log loss by Newton's method. Weak penalties keep the result finite if the scores
/// separate the classes. The parameters are the scale of the standardized scores, and each class's
/// offset from its log prior.
class SoftmaxCalibrator {
 public:
  SoftmaxCalibrator(ScoredRows rows, std::span<const double> priors)
      : rows_(std::move(rows)),
        class_count_(std::ssize(priors)),
        size_(class_count_ < kMaxTreatments ? 1 + class_count_ : 1) {
    for (const double prior : priors) log_priors_.push_back(prior > 0 ? std::log(prior) : -1e9);
    standardize_scores();
  }

  [[nodiscard]] Calibration fit_calibration(double max_scale, const Context& context) const {
    constexpr Index kMaxSteps = 40;
    std::vector<double> parameters(size_);
    parameters[0] = spread_ > 0 ? std::min(1.0, max_scale * spread_) : 0;
    Objective best = evaluate(parameters);
    double step_size = 1;
    for (Index iteration = 0; iteration < kMaxSteps; ++iteration) {
      if (iteration > 0 && rows_.scores.size() > 100'000)
        context.report_progress("calibrating", iteration, kMaxSteps);
      std::vector<double> next =
          compute_step(best, -parameters[0], max_scale * spread_ - parameters[0]);
      double expected_decrease = 0;
      for (Index k = 0; k < size_; ++k) {
        expected_decrease -= step_size * best.gradient[k] * next[k];
        next[k] = parameters[k] + step_size * next[k];
      }
      if (expected_decrease < 1e-2) break;
      Objective objective = evaluate(next);
      step_size = objective.loss < best.loss ? 1 : step_size / 4;
      if (step_size < 1) continue;
      best = std::move(objective);
      parameters = std::move(next);
    }
    Calibration result{spread_ > 0 ? parameters[0] / spread_ : 1, {}};
    for (Index k = 0; k < class_count_; ++k) {
      result.intercepts.push_back(get_offset(parameters, k));
    }
    return result;
  }

 private:
  /// The inverse variances of normal priors.
  static constexpr double kScalePenalty = 1.0 / 25;
  static constexpr double kOffsetPenalty = 1.0 / 4;

  struct Objective {
    double loss = 0;
    std::vector<double> gradient;
    Matrix hessian;
  };

  [[nodiscard]] double get_offset(std::span<const double> parameters, Index k) const {
    return log_priors_[k] + (size_ > 1 ? parameters[1 + k] : 0);
  }

  void standardize_scores() {
    Matrix& scores = rows_.scores;
    double total_weight = 0;
    for (Index i = 0; i < scores.rows(); ++i) {
      for (const double score : scores.row(i)) {
        spread_ += rows_.weights[i] * score * score;
        total_weight += rows_.weights[i];
      }
    }
    if (spread_ == 0) return;
    spread_ = std::sqrt(spread_ / total_weight);
    scores /= spread_;
  }

  [[nodiscard]] Objective evaluate(std::span<const double> parameters) const {
    Objective result{0, std::vector<double>(size_), Matrix::Zero(size_, size_)};
    auto& [loss, gradient, hessian] = result;
    std::vector<double> logits(class_count_);
    std::vector<double> probabilities(class_count_);
    for (Index i = 0; i < rows_.scores.rows(); ++i) {
      const double* scores = &rows_.scores(i, 0);
      const double weight = rows_.weights[i];
      const Index label = rows_.classes[i];
      for (Index k = 0; k < class_count_; ++k)
        logits[k] = parameters[0] * scores[k] + get_offset(parameters, k);
      apply_softmax(logits, probabilities.data());
      double mean = 0;
      for (Index k = 0; k < class_count_; ++k) mean += probabilities[k] * scores[k];
      loss -= weight * logits[label];
      gradient[0] += weight * (mean - scores[label]);
      for (Index k = 0; k < class_count_; ++k) {
        const double mass = weight * probabilities[k];
        hessian(0, 0) += mass * (scores[k] - mean) * (scores[k] - mean);
        if (size_ == 1) continue;
        gradient[1 + k] += mass - (k == label ? weight : 0);
        double* lower = &hessian(1 + k, 0);
        lower[0] += mass * (scores[k] - mean);
        for (Index j = 0; j < k; ++j) lower[1 + j] -= mass * probabilities[j];
        lower[1 + k] += mass * (1 - probabilities[k]);
      }
    }
    for (Index k = 0; k < size_; ++k) {
      const double penalty = k == 0 ? kScalePenalty : kOffsetPenalty;
      loss += penalty * parameters[k] * parameters[k] / 2;
      gradient[k] += penalty * parameters[k];
      hessian(k, k) += penalty;
      for (Index j = 0; j < k; ++j) hessian(j, k) = hessian(k, j);
    }
    return result;
  }

  /// Newton's step, subject to bounds on that of the scale.
  [[nodiscard]] std::vector<double> compute_step(const Objective& objective, double min_step,
                                                 double max_step) const {
    std::vector<double> step(size_);
    Matrix inverse = objective.hessian;
    if (!invert_matrix(inverse.data(), size_, 1)) return step;
    for (Index k = 0; k < size_; ++k) {
      for (Index j = 0; j < size_; ++j) step[k] -= inverse(k, j) * objective.gradient[j];
    }
    const double correction = std::clamp(step[0], min_step, max_step) - step[0];
    for (Index k = 0; k < size_; ++k) step[k] += correction * inverse(k, 0) / inverse(0, 0);
    step[0] = std::clamp(step[0], min_step, max_step);
    return step;
  }

  ScoredRows rows_;
  Index class_count_;
  /// The number of parameters. Too many classes for a small matrix get no offsets.
  Index size_;
  std::vector<double> log_priors_;
  double spread_ = 0;
};

}  // namespace weald::detail
