// The span of a node's centred labels, as vectors with an element for each sample. A permutation
// test projects a feature on it, which is the same as dividing by the labels' covariance.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "weald/rules/labels.hpp"
#include "weald/sampling/random.hpp"

namespace weald::detail {

/// The labels include their weights, so the test permutes each weight with its response.
class LabelSpace {
 public:
  /// `seed` selects among the labels if the node has too few rows for all of them.
  void reset(const Labels& labels, std::uint64_t seed) {
    labels_ = &labels;
    labels.is_one_hot() ? sum_classes() : orthonormalize_labels(seed);
  }

  [[nodiscard]] Index dimension() const { return dimension_; }
  /// The number of sums that represent a vector.
  [[nodiscard]] Index width() const { return width_; }

  /// Calls `function(add)`, where `add(i, value, sums)` adds element `i` of a vector to its sums.
  template <class Function>
  WEALD_INLINE void visit(const Function& function) const {
    const Index n = labels_->rows();
    const double* basis = basis_.data();
    if (labels_->is_one_hot()) {
      function([this](Index i, double value, double* sums) {
        sums[get_class(i)] += value * labels_->record(i)[Labels::kWeight];
      });
    } else {
      function([=, width = width_](Index i, double value, double* sums) {
        for (Index k = 0; k < width; ++k) sums[k] += value * basis[k * n + i];
      });
    }
  }

  /// The one unit vector that spans the space, or null.
  [[nodiscard]] const double* get_single_vector() const {
    return width_ == 1 && !labels_->is_one_hot() ? basis_.data() : nullptr;
  }

  /// The squared norm of a vector's projection. Adding a constant to the vector changes nothing.
  [[nodiscard]] double compute_squared_norm(const double* sums) const {
    double squares = 0;
    if (!labels_->is_one_hot()) {
      for (Index k = 0; k < width_; ++k) squares += sums[k] * sums[k];
      return squares;
    }
    // The weighted class indicators are orthogonal. The direction of the constant is removed.
    double constant = 0;
    for (Index k = 0; k < width_; ++k) {
      squares += sums[k] * sums[k] * inverse_squares_[k];
      constant += sums[k] * class_weights_[k] * inverse_squares_[k];
    }
    return std::max(0.0, squares - constant * constant / constant_squares_);
  }

 private:
  /// Bounds the cost of a node with many responses.
  static constexpr Index kMaxDimension = 32;
  /// A label is dependent on the others if it has less than this fraction of its squares left.
  static constexpr double kTolerance = 1e-11;

  static double compute_dot_product(const double* left, const double* right, Index n) {
    using Pair = simd::Vector<double, 2>;
    Pair sums{n % 2 != 0 ? left[0] * right[0] : 0};
    for (Index i = n % 2; i < n; i += 2) {
      sums += simd::load<Pair>(left + i) * simd::load<Pair>(right + i);
    }
    return sums[0] + sums[1];
  }

  [[nodiscard]] Index get_class(Index i) const {
    return static_cast<Index>(labels_->record(i)[Labels::kFirst]) - Labels::kFirst;
  }

  void sum_classes() {
    width_ = labels_->label_count();
    class_weights_.assign(width_, 0);
    inverse_squares_.assign(width_, 0);
    for (Index i = 0; i < labels_->rows(); ++i) {
      const double weight = labels_->record(i)[Labels::kWeight];
      class_weights_[get_class(i)] += weight;
      inverse_squares_[get_class(i)] += weight * weight;
    }
    dimension_ = -1;
    constant_squares_ = 0;
    for (Index k = 0; k < width_; ++k) {
      if (class_weights_[k] == 0) continue;
      ++dimension_;
      inverse_squares_[k] = 1 / inverse_squares_[k];
      constant_squares_ += class_weights_[k] * class_weights_[k] * inverse_squares_[k];
    }
  }

  /// Gram-Schmidt. With as many dimensions as rows, every feature would lie in the space.
  void orthonormalize_labels(std::uint64_t seed) {
    const Index n = labels_->rows();
    const Index count = labels_->label_count();
    const Index max_dimension = std::min({count, std::max<Index>(1, (n - 1) / 2), kMaxDimension});
    basis_.ensure_capacity(max_dimension * n);
    const Index first = count > max_dimension ? Random::scale_to_range(seed, count) : 0;
    width_ = 0;
    for (Index k = first; k < first + count && width_ < max_dimension; ++k) {
      double* vector = &basis_[width_ * n];
      const double raw_squares = center_label(k < count ? k : k - count, vector);
      for (const double* other = basis_.data(); other < vector; other += n) {
        const double coefficient = compute_dot_product(vector, other, n);
        for (Index i = 0; i < n; ++i) vector[i] -= coefficient * other[i];
      }
      const double squares = compute_dot_product(vector, vector, n);
      if (squares <= kTolerance * raw_squares) continue;
      const double factor = 1 / std::sqrt(squares);
      for (Index i = 0; i < n; ++i) vector[i] *= factor;
      ++width_;
    }
    dimension_ = width_;
  }

  /// Writes label `k` minus its weighted mean, and returns its squares before that subtraction.
  double center_label(Index k, double* out) const {
    const Index n = labels_->rows();
    double sum = 0;
    double weight = 0;
    double squares = 0;
    for (Index i = 0; i < n; ++i) {
      const double label = out[i] = labels_->record(i)[Labels::kFirst + k];
      sum += label;
      squares += label * label;
      weight += labels_->record(i)[Labels::kWeight];
    }
    const double mean = sum / weight;
    for (Index i = 0; i < n; ++i) out[i] -= mean * labels_->record(i)[Labels::kWeight];
    return squares;
  }

  const Labels* labels_ = nullptr;
  Index dimension_ = 0;
  Index width_ = 0;
  Buffer<double> basis_;  // one unit vector after another
  // For one-hot labels: each class's sum of weights, and 1 / its sum of squared weights.
  std::vector<double> class_weights_;
  std::vector<double> inverse_squares_;
  double constant_squares_ = 0;
};

}  // namespace weald::detail
