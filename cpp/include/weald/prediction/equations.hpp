// Estimating equations whose solution needs only the mean of each leaf's moments.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <span>
#include <utility>
#include <vector>

#include "weald/data/scaling.hpp"
#include "weald/tree/forest.hpp"

namespace weald::detail {

/// - `compute_leaf_moments(tree, leaf, moments)` writes a leaf's `moment_count()` mean moments
///   into a zeroed array.
/// - `solve(moments, estimate, state)` converts their mean over trees into `outputs()` values, and
///   may store `state_size()` values for `compute_influence`. The first `solution_size()` of them
///   are the solution, and the others depend only on the equation's slope.
/// - `compute_influence(state, moments, out)` writes the influence of one leaf's moments on each
///   output, in multiples of `unit(output)`. Standard errors need nothing else.
template <class E>
concept Equation = requires(const E equation, const Tree& tree, const double* in, double* out) {
  { equation.moment_count() } -> std::same_as<Index>;
  { equation.outputs() } -> std::same_as<Index>;
  { equation.state_size() } -> std::same_as<Index>;
  { equation.solution_size() } -> std::same_as<Index>;
  { equation.unit(0) } -> std::same_as<double>;
  equation.compute_leaf_moments(tree, 0, out);
  equation.solve(in, out, out);
  equation.compute_influence(in, in, out);
};

/// Averages over a leaf: `add_row(row, weight)` adds the row's moments to `moments`.
template <class AddRow>
[[gnu::always_inline]] inline void average_leaf(const Tree& tree, Index leaf,
                                                std::span<const double> row_weights,
                                                std::span<double> moments, const AddRow& add_row) {
  const Range members = tree.member_range(leaf);
  double total_mass = 0;
  for (Index i = members.begin; i < members.end; ++i) {
    const std::uint32_t row = tree.members[i];
    total_mass += tree.mass(i);
    add_row(row, row_weights.empty() ? tree.mass(i) : tree.mass(i) * row_weights[row]);
  }
  for (double& moment : moments) moment /= total_mass;
}

/// Calls `visit(leaf, estimate)` with the estimate of each non-empty leaf by itself.
template <Equation E, class Visit>
void for_each_leaf_estimate(const Tree& tree, const E& equation, const Visit& visit) {
  std::vector<double> moments(equation.moment_count());
  std::vector<double> state(equation.state_size());
  std::vector<double> estimate(equation.outputs());
  for (Index leaf = 0; leaf < tree.leaf_count(); ++leaf) {
    if (tree.member_range(leaf).size() == 0) continue;
    std::ranges::fill(moments, 0);
    equation.compute_leaf_moments(tree, leaf, moments.data());
    equation.solve(moments.data(), estimate.data(), state.data());
    visit(leaf, std::span<const double>(estimate));
  }
}

/// The influence on `count` ratios of moments to `weight`. `state` has the ratios, then the inverse
/// of their denominator.
inline void compute_ratio_influence(const double* state, const double* moments, double weight,
                                    Index count, double* out) {
  for (Index k = 0; k < count; ++k) out[k] = (moments[k] - state[k] * weight) * state[count];
}

/// The mean of each column. With sample weights, the last moment is their mean.
class MeanEquation {
 public:
  MeanEquation(const MatrixView& y, std::span<const double> row_weights)
      : y_(y.data()),
        output_count_(y.cols()),
        row_weights_(row_weights),
        scalings_(compute_column_scalings(y)) {}

  /// For leaves that store their values. With `row_weights`, a leaf has its rows' mean weight.
  explicit MeanEquation(Index output_count, std::span<const double> row_weights = {})
      : output_count_(output_count), row_weights_(row_weights), scalings_(output_count) {}

  [[nodiscard]] Index outputs() const { return output_count_; }
  [[nodiscard]] Index moment_count() const {
    return output_count_ + (row_weights_.empty() ? 0 : 1);
  }
  [[nodiscard]] Index state_size() const { return output_count_ + 1; }
  [[nodiscard]] Index solution_size() const { return output_count_; }
  [[nodiscard]] double unit(Index output) const { return scalings_[output].unit; }

  void add_row(Index row, double weight, double* moments) const {
    const double* values = y_ + row * output_count_;
    for (Index k = 0; k < output_count_; ++k) moments[k] += weight * scalings_[k].apply(values[k]);
    if (!row_weights_.empty()) moments[output_count_] += weight;
  }

  /// Adds the mean moments of those `members` of a leaf that are not in the sampling unit `unit`.
  void add_other_units(const Forest& forest, const Tree& tree, Range members, std::uint32_t unit,
                       double* moments) const {
    const auto get_mass = [&](Index i) {
      return tree.mass(i) * static_cast<int>(forest.get_unit(tree.members[i]) != unit);
    };
    double mass = 0;
    if (moment_count() == 1) {  // one pass, in registers
      double sum = 0;
      for (Index i = members.begin; i < members.end; ++i) {
        mass += get_mass(i);
        sum += get_mass(i) * scalings_[0].apply(y_[tree.members[i]]);
      }
      *moments += sum / mass;
      return;
    }
    for (Index i = members.begin; i < members.end; ++i) mass += get_mass(i);
    const double inverse_mass = 1 / mass;
    for (Index i = members.begin; i < members.end; ++i) {
      const std::uint32_t row = tree.members[i];
      add_row(row, get_mass(i) * inverse_mass * forest.row_weight(row), moments);
    }
  }

  void compute_leaf_moments(const Tree& tree, Index leaf, double* moments) const {
    if (y_ == nullptr) {
      std::copy_n(&tree.values[leaf * output_count_], output_count_, moments);
      if (row_weights_.empty()) return;
      average_leaf(tree, leaf, row_weights_, {moments + output_count_, 1},
                   [&](Index, double weight) { moments[output_count_] += weight; });
      for (Index k = 0; k < output_count_; ++k) moments[k] *= moments[output_count_];
      return;
    }
    if (moment_count() == 1) {  // the same sum, but in a register
      double sum = 0;
      average_leaf(tree, leaf, {}, {&sum, 1},
                   [&](Index row, double weight) { sum += weight * scalings_[0].apply(y_[row]); });
      *moments = sum;
      return;
    }
    average_leaf(tree, leaf, row_weights_, {moments, moments + moment_count()},
                 [&](Index row, double weight) { add_row(row, weight, moments); });
  }

  void solve(const double* moments, double* estimate, double* state) const {
    const double weight = get_total_weight(moments);
    for (Index k = 0; k < output_count_; ++k) {
      state[k] = moments[k] / weight;
      estimate[k] = scalings_[k].undo(state[k]);
    }
    state[output_count_] = 1 / weight;
  }

  void compute_influence(const double* state, const double* moments, double* out) const {
    compute_ratio_influence(state, moments, get_total_weight(moments), output_count_, out);
  }

 private:
  [[nodiscard]] double get_total_weight(const double* moments) const {
    return row_weights_.empty() ? 1 : moments[output_count_];
  }

  const double* y_ = nullptr;
  Index output_count_;
  std::span<const double> row_weights_;
  std::vector<Scaling> scalings_;
};

/// The probability of each class. `classes` has a column for each response; response k has the
/// class codes in [`class_ends[k - 1]`, `class_ends[k]`), and the first starts at 0.
class ClassEquation {
 public:
  /// With `hard_voting`, each leaf votes for its most frequent class; the lowest code wins a tie.
  ClassEquation(const MatrixView& classes, std::vector<Index> class_ends,
                std::span<const double> row_weights, bool hard_voting)
      : codes_(classes.data(), classes.data() + classes.size()),
        class_ends_(std::move(class_ends)),
        row_weights_(row_weights),
        hard_voting_(hard_voting) {}

  [[nodiscard]] Index outputs() const { return class_ends_.back(); }
  [[nodiscard]] Index moment_count() const { return outputs(); }
  [[nodiscard]] Index state_size() const { return outputs() + 1; }
  [[nodiscard]] Index solution_size() const { return outputs(); }
  [[nodiscard]] static double unit(Index /*output*/) { return 1; }
  [[nodiscard]] bool is_linear() const { return !hard_voting_; }
  [[nodiscard]] Index response_count() const { return std::ssize(class_ends_); }
  [[nodiscard]] Range get_class_range(Index response) const {
    return {response == 0 ? 0 : class_ends_[response - 1], class_ends_[response]};
  }

  /// Calls `visit(member, class)` for one response of each member of a leaf.
  template <class Visit>
  void for_each_class(const Tree& tree, Index leaf, Index response, const Visit& visit) const {
    const Range members = tree.member_range(leaf);
    for (Index i = members.begin; i < members.end; ++i) {
      visit(i, Index{codes_[tree.members[i] * response_count() + response]});
    }
  }

  /// Accesses only the classes in the leaf, so its cost does not depend on the class count.
  void compute_leaf_moments(const Tree& tree, Index leaf, double* moments) const {
    if (!tree.values.empty()) {  // a binary forest under monotone constraints
      const double probability = std::clamp(tree.values[leaf], 0.0, 1.0);
      moments[0] = hard_voting_ ? std::round(1 - probability) : 1 - probability;
      moments[1] = hard_voting_ ? 1 - moments[0] : probability;
      return;
    }
    for (Index k = 0; k < response_count(); ++k) {
      // Sums stay negative until they are normalized, so that each is normalized once.
      double total_mass = 0;
      for_each_class(tree, leaf, k, [&](Index i, Index code) {
        total_mass += tree.mass(i);
        moments[code] -=
            row_weights_.empty() ? tree.mass(i) : tree.mass(i) * row_weights_[tree.members[i]];
      });
      for_each_class(tree, leaf, k, [&](Index, Index code) {
        if (moments[code] < 0) moments[code] /= -total_mass;
      });
      if (hard_voting_) cast_vote(tree, leaf, k, moments);
    }
  }

  void solve(const double* moments, double* estimate, double* state) const {
    for (Index k = 0; k < response_count(); ++k) {
      const double weight = get_total_weight(moments, k);
      for (Index code = get_class_range(k).begin; code < class_ends_[k]; ++code) {
        estimate[code] = state[code] = moments[code] / weight;
      }
      state[outputs()] = 1 / weight;
    }
  }

  void compute_influence(const double* state, const double* moments, double* out) const {
    compute_ratio_influence(state, moments, get_total_weight(moments, 0), outputs(), out);
  }

 private:
  [[nodiscard]] double get_total_weight(const double* moments, Index response) const {
    double weight = 0;
    for (Index code = get_class_range(response).begin; code < class_ends_[response]; ++code) {
      weight += moments[code];
    }
    return weight;
  }

  void cast_vote(const Tree& tree, Index leaf, Index response, double* moments) const {
    std::pair<double, Index> best{-1, 0};
    for_each_class(tree, leaf, response, [&](Index, Index code) {
      best = std::max(best, {std::exchange(moments[code], 0), -code});
    });
    moments[-best.second] = 1;
  }

  std::vector<std::uint16_t> codes_;
  std::vector<Index> class_ends_;
  std::span<const double> row_weights_;
  bool hard_voting_;
};

/// The mean of the first column over the mean of the second.
class RatioEquation {
 public:
  RatioEquation(const MatrixView& terms, std::span<const double> row_weights)
      : terms_(terms.data()),
        row_weights_(row_weights),
        units_{floor_power_of_two(terms.col(0).cwiseAbs().maxCoeff()),
               floor_power_of_two(terms.col(1).cwiseAbs().maxCoeff())} {}

  [[nodiscard]] static Index outputs() { return 1; }
  [[nodiscard]] static Index moment_count() { return 2; }
  [[nodiscard]] static Index state_size() { return 2; }
  [[nodiscard]] static Index solution_size() { return 1; }
  [[nodiscard]] double unit(Index /*output*/) const { return units_[0] / units_[1]; }

  void compute_leaf_moments(const Tree& tree, Index leaf, double* moments) const {
    average_leaf(tree, leaf, row_weights_, {moments, 2}, [&](Index row, double weight) {
      for (Index k = 0; k < 2; ++k) moments[k] += weight * (terms_[2 * row + k] / units_[k]);
    });
  }

  void solve(const double* moments, double* estimate, double* state) const {
    state[0] = moments[0] / moments[1];
    state[1] = 1 / moments[1];
    estimate[0] = state[0] * unit(0);
  }

  static void compute_influence(const double* state, const double* moments, double* out) {
    compute_ratio_influence(state, moments, moments[1], 1, out);
  }

 private:
  const double* terms_;
  std::span<const double> row_weights_;
  std::array<double, 2> units_;
};

}  // namespace weald::detail
