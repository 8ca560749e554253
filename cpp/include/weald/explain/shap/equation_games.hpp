// The games of the estimates that solve an equation in mean moments.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "weald/explain/shap/game.hpp"

namespace weald::detail {

/// The moments of a term's equation, followed by a 1, whose sum counts the usable trees.
class TermMoments {
 public:
  explicit TermMoments(const Term& term) : equation(*term.equation), factor_(term.factor) {}

  void append(const Tree& tree, Index leaf, std::vector<double>& scratch,
              std::vector<Moment>& moments) const {
    scratch.resize(equation.moment_count);
    equation.compute_leaf_moments(tree, leaf, scratch.data());
    for (Index k = 0; k < equation.moment_count; ++k) {
      if (scratch[k] != 0) moments.push_back({k, std::exchange(scratch[k], 0)});
    }
    moments.push_back({equation.moment_count, 1});
  }

  void set_base(const std::vector<double>& sums, std::span<double> base_values) {
    std::vector<double> estimate(equation.output_count);
    base_state_ = solve(sums.data(), estimate);
    for (Index k = 0; k < equation.output_count; ++k) base_values[k] += factor_ * estimate[k];
    factor_ /= sums.back();
  }

  /// Returns the equation's state.
  std::vector<double> solve(const double* sums, std::span<double> estimate) const {
    std::vector means(sums, sums + equation.moment_count);
    for (double& mean : means) mean /= sums[equation.moment_count];
    std::vector<double> state(equation.state_size);
    equation.solve(means.data(), estimate.data(), state.data());
    return state;
  }

  /// Writes the equation's residual at `moments` and the solution in `state`, divided by its slope
  /// at the base. Its expectation is 0 at the row of that solution, and the base value minus the
  /// row's estimate at the base.
  void compute_influence(std::vector<double>& state, const double* moments, double* out) const {
    std::copy(base_state_.begin() + equation.solution_size, base_state_.end(),
              state.begin() + equation.solution_size);
    equation.compute_influence(state.data(), moments, out);
    for (Index k = 0; k < equation.output_count; ++k) out[k] *= factor_ * equation.unit(k);
  }

  const AnyEquation& equation;

 private:
  double factor_;
  std::vector<double> base_state_;
};

/// A mean of leaf values. Moment k is proportional to output k.
class LinearGame final : public Game {
 public:
  explicit LinearGame(const Term& term)
      : Game(*term.forest, term.trees, term.equation->moment_count + 1, true), term_(term) {}

  void append_moments(const Tree& tree, Index leaf, std::vector<double>& scratch,
                      std::vector<Moment>& moments) const override {
    term_.append(tree, leaf, scratch, moments);
  }

  void set_base(std::vector<double> sums, std::span<double> base_values) override {
    term_.set_base(sums, base_values);
    std::vector<double> state(term_.equation.state_size);
    scales_.resize(term_.equation.output_count);
    term_.compute_influence(state, std::vector(moment_count, 1.0).data(), scales_.data());
  }

  void compute_leaf_values(std::span<const Moment> moments, Index output, Range rows,
                           double* out) const override {
    const auto found = std::ranges::lower_bound(moments, output, {}, &Moment::index);
    const bool is_found = found != moments.end() && found->index == output;
    std::fill_n(out, rows.size(), is_found ? found->value * scales_[output] : 0);
  }

 private:
  TermMoments term_;
  std::vector<double> scales_;
};

/// Effects, and means under sample weights or with empty leaves.
class EquationGame final : public TableGame {
 public:
  explicit EquationGame(const Term& term)
      : TableGame(*term.forest, term.trees, term.equation->moment_count + 1,
                  term.equation->output_count),
        term_(term) {}

  void append_moments(const Tree& tree, Index leaf, std::vector<double>& scratch,
                      std::vector<Moment>& moments) const override {
    term_.append(tree, leaf, scratch, moments);
  }

  void set_base(std::vector<double> sums, std::span<double> base_values) override {
    term_.set_base(sums, base_values);
  }

 private:
  /// The influence is affine in the equation's moments, and the last moment takes its constant.
  [[nodiscard]] Matrix compute_coefficients(Index /*row*/, const double* sums) const override {
    std::vector<double> estimate(term_.equation.output_count);
    std::vector<double> state = term_.solve(sums, estimate);
    std::vector<double> moments(moment_count);
    Matrix influences(moment_count, std::ssize(estimate));
    const Index last = moment_count - 1;
    for (Index k = last; k >= 0; --k) {
      moments[k] = 1;
      term_.compute_influence(state, moments.data(), &influences(k, 0));
      moments[k] = 0;
      if (k < last) influences.row(k) -= influences.row(last);
    }
    return influences.transpose();
  }

  TermMoments term_;
};

inline void append_games(std::span<const Term> terms, Games& games) {
  for (const Term& term : terms) {
    if (term.is_linear) {
      games.push_back(std::make_unique<LinearGame>(term));
    } else {
      games.push_back(std::make_unique<EquationGame>(term));
    }
  }
}

}  // namespace weald::detail
