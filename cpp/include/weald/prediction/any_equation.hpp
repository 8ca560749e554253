// An estimating equation behind virtual calls, so that an explanation is compiled once for all.
#pragma once

#include "weald/prediction/equations.hpp"

namespace weald::detail {

/// The members of `Equation`.
class AnyEquation {
 public:
  AnyEquation(Index moments, Index outputs, Index state, Index solution)
      : moment_count(moments), output_count(outputs), state_size(state), solution_size(solution) {}
  AnyEquation(const AnyEquation&) = delete;
  AnyEquation& operator=(const AnyEquation&) = delete;
  virtual ~AnyEquation() = default;

  [[nodiscard]] virtual double unit(Index output) const = 0;
  virtual void compute_leaf_moments(const Tree& tree, Index leaf, double* moments) const = 0;
  virtual void solve(const double* moments, double* estimate, double* state) const = 0;
  virtual void compute_influence(const double* state, const double* moments, double* out) const = 0;
  /// Leaves × outputs, with zeros for empty leaves.
  [[nodiscard]] virtual Matrix compute_leaf_estimates(const Tree& tree) const = 0;

  const Index moment_count;
  const Index output_count;
  const Index state_size;
  const Index solution_size;
};

template <Equation E>
class EquationAdapter final : public AnyEquation {
 public:
  explicit EquationAdapter(E source)
      : AnyEquation(source.moment_count(), source.outputs(), source.state_size(),
                    source.solution_size()),
        equation(std::move(source)) {}

  [[nodiscard]] double unit(Index output) const override { return equation.unit(output); }
  void compute_leaf_moments(const Tree& tree, Index leaf, double* moments) const override {
    equation.compute_leaf_moments(tree, leaf, moments);
  }
  void solve(const double* moments, double* estimate, double* state) const override {
    equation.solve(moments, estimate, state);
  }
  void compute_influence(const double* state, const double* moments, double* out) const override {
    equation.compute_influence(state, moments, out);
  }
  [[nodiscard]] Matrix compute_leaf_estimates(const Tree& tree) const override {
    Matrix estimates = Matrix::Zero(tree.leaf_count(), output_count);
    for_each_leaf_estimate(tree, equation, [&](Index leaf, std::span<const double> estimate) {
      std::ranges::copy(estimate, &estimates(leaf, 0));
    });
    return estimates;
  }

  const E equation;
};

}  // namespace weald::detail
