// Class probabilities from the log scores of random ferns.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "weald/prediction/equations.hpp"

namespace weald::detail {

/// A class's log frequency in a leaf, with add-one smoothing, up to a term that all classes share.
/// `factor` gives every class the same total mass.
inline double compute_fern_score(double mass, double factor) { return std::log(1 + mass * factor); }

/// Replaces logits by log probabilities, and writes the probabilities.
inline void apply_softmax(std::span<double> logits, double* probabilities) {
  const double max_logit = std::ranges::max(logits);
  double sum = 0;
  for (std::size_t k = 0; k < logits.size(); ++k) {
    sum += probabilities[k] = std::exp(logits[k] -= max_logit);
  }
  const double log_sum = std::log(sum);
  for (std::size_t k = 0; k < logits.size(); ++k) {
    probabilities[k] /= sum;
    logits[k] -= log_sum;
  }
}

/// The softmax of `scale` times each class's mean score, plus its intercept. A leaf has one member
/// for each of its classes, whose mass is that of all the class's rows in the leaf.
class FernEquation {
 public:
  /// The logarithms are slow to recompute.
  static constexpr Index kMaxDenseWidth = 32;

  FernEquation(const MatrixView& codes, std::span<const double> class_factors, double scale,
               std::span<const double> intercepts)
      : codes_(codes.data()), factors_(class_factors), scale_(scale), intercepts_(intercepts) {}

  [[nodiscard]] Index outputs() const { return std::ssize(factors_); }
  [[nodiscard]] Index moment_count() const { return outputs(); }
  /// The mean scores, and then the log probabilities twice. SHAP replaces the last by its base's.
  [[nodiscard]] Index state_size() const { return 3 * outputs(); }
  [[nodiscard]] Index solution_size() const { return 2 * outputs(); }
  [[nodiscard]] static double unit(Index /*output*/) { return 1; }

  void compute_leaf_moments(const Tree& tree, Index leaf, double* moments) const {
    const Range members = tree.member_range(leaf);
    for (Index i = members.begin; i < members.end; ++i) {
      const auto code = static_cast<Index>(codes_[tree.members[i]]);
      moments[code] = compute_fern_score(tree.mass(i), factors_[code]);
    }
  }

  void solve(const double* moments, double* estimate, double* state) const {
    const std::span logits(state + outputs(), outputs());
    for (Index k = 0; k < outputs(); ++k) {
      state[k] = std::isfinite(moments[k]) ? moments[k] : 0;  // the mean over no leaves
      logits[k] = scale_ * state[k] + intercepts_[k];
    }
    apply_softmax(logits, estimate);
    std::ranges::copy(logits, state + 2 * outputs());
  }

  /// A secant of the softmax, which is exact at both of the state's probabilities.
  void compute_influence(const double* state, const double* moments, double* out) const {
    const auto get_change = [&](Index k) { return scale_ * (moments[k] - state[k]); };
    double total = 0;
    double weighted_change = 0;
    for (Index k = 0; k < outputs(); ++k) {
      const auto [low, high] = std::minmax(state[outputs() + k], state[2 * outputs() + k]);
      // The logarithmic mean of the two probabilities.
      out[k] = std::exp(high) * (low < high ? std::expm1(low - high) / (low - high) : 1);
      total += out[k];
      weighted_change += out[k] * get_change(k);
    }
    for (Index k = 0; k < outputs(); ++k) out[k] *= get_change(k) - weighted_change / total;
  }

 private:
  const double* codes_;
  std::span<const double> factors_;
  double scale_;
  std::span<const double> intercepts_;
};

}  // namespace weald::detail
