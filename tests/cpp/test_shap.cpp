// SHAP values against their definition, and estimates on a grid against predictions.
#include <functional>

#include "check.hpp"
#include "fitters.hpp"
#include "reference.hpp"
#include "weald/explain/dependence.hpp"

namespace weald::test {
namespace {

/// Takes a bit mask of the known columns.
using Payoff = std::function<double(unsigned)>;

/// With `other` >= 0, half of the Shapley interaction index of the two columns.
double compute_shapley_value(const Payoff& payoff, Index column, Index other = -1) {
  const unsigned bit = 1U << column;
  const unsigned other_bit = other < 0 ? 0 : 1U << other;
  const int player_count = TestData::kColumns - (other < 0 ? 0 : 1);
  const auto compute_gain = [&](unsigned known) { return payoff(known | bit) - payoff(known); };
  double sum = 0;
  for (unsigned known = 0; known < 1U << TestData::kColumns; ++known) {
    if ((known & (bit | other_bit)) != 0) continue;
    const int size = std::popcount(known);
    const double gain = other < 0 ? compute_gain(known)
                                  : (compute_gain(known | other_bit) - compute_gain(known)) / 2;
    sum += gain * std::tgamma(size + 1) * std::tgamma(player_count - size) /
           std::tgamma(player_count + 1);
  }
  return sum;
}

/// The expected row of `values` below a node, and the node's cover.
// NOLINTNEXTLINE(misc-no-recursion)
std::pair<double, double> compute_expectation(const Tree& tree, const Node* node, const double* row,
                                              unsigned known, const Matrix& values, Index output) {
  if (node->is_leaf()) {
    return {values(node->leaf_index(), output), tree.mass(tree.member_range(node->leaf_index()))};
  }
  const Node* child = node + tree.get_offset(*node);
  const auto [left, left_cover] = compute_expectation(tree, child, row, known, values, output);
  const auto [right, right_cover] =
      compute_expectation(tree, child + 1, row, known, values, output);
  const double cover = left_cover + right_cover;
  const Index column = tree.get_column(*node);
  if ((known >> column & 1) != 0)
    return {goes_right(tree, *node, row[column]) ? right : left, cover};
  return {(left * left_cover + right * right_cover) / cover, cover};
}

Payoff tabulate_payoff(const Payoff& payoff) {
  return [table = tabulate(16, 1, [&](Index known, Index) { return payoff(known); })](
             unsigned known) { return table(known); };
}

Matrix sum_contributions(const ShapValues& shap) {
  Matrix sums = shap.base_values;
  for (Index i = 0; i < shap.values.size(); ++i) {
    sums(i / shap.values.cols(), i % sums.cols()) += shap.values(i);
  }
  return sums;
}

}  // namespace

TEST(path_dependent_values_and_interactions_equal_their_definition) {
  const TestData data(120);
  const Matrix x = TestData(5, 2).x;
  for (const char* name : {"mean", "monotone_classes", "balanced_votes"}) {
    const ScopedTrace trace(name);
    const Model model = get_fitters()[name](data, make_honest_options(4), {});
    const Matrix values = compute_shap_values(model, x).values;
    Matrix pairs(x.rows(), 16 * model.outputs());
    Matrix bases(x.rows(), model.outputs());
    write_shap_values(model, x, {}, ShapMethod::interactions, {}, pairs.data(), bases.data());
    for (Index row = 0; row < x.rows(); ++row) {
      const Index k = row % model.outputs();
      const Payoff payoff = tabulate_payoff([&](unsigned known) {
        double sum = 0;
        for (const auto& tree : model.forest().trees) {
          const Matrix leaves = model.leaf_predictor().compute_leaf_estimates(*tree);
          sum += compute_expectation(*tree, tree->nodes.data(), &x(row, 0), known, leaves, k).first;
        }
        return sum / 4;
      });
      CHECK(is_close(bases(row, k), payoff(0)));
      for (Index j = 0; j < 4; ++j) {
        CHECK(is_close(values(row, j * model.outputs() + k), compute_shapley_value(payoff, j)));
        double sum = 0;
        for (Index i = 0; i < 4; ++i) {
          const double actual = pairs(row, (4 * j + i) * model.outputs() + k);
          sum += actual;
          CHECK(i == j || is_close(actual, compute_shapley_value(payoff, j, i)));
        }
        CHECK(is_close(sum, values(row, j * model.outputs() + k)));
      }
    }
  }
}

TEST(interventional_values_equal_their_definition) {
  const TestData data(150);
  const Matrix x = TestData(3, 2).x;
  const Matrix background = TestData(70, 3).x;
  for (const char* name : {"poisson", "classes", "boosted", "hedged"}) {
    const ScopedTrace trace(name);
    const Model model = get_all_fitters()[name](data, make_honest_options(4), {});
    const ShapValues shap = compute_shap_values(model, x, {.background = background});
    for (Index row = 0; row < x.rows(); ++row) {
      const Index k = row % model.outputs();
      const Payoff payoff = tabulate_payoff([&](unsigned known) {
        const Matrix mixed = tabulate(background.rows(), 4, [&](Index i, Index j) {
          return (known >> j & 1) != 0 ? x(row, j) : background(i, j);
        });
        return model.predict(mixed).col(k).mean();
      });
      CHECK(is_close(shap.base_values(row, k), payoff(0)));
      for (Index j = 0; j < 4; ++j) {
        CHECK(
            is_close(shap.values(row, j * model.outputs() + k), compute_shapley_value(payoff, j)));
      }
    }
  }
}

TEST(shap_values_of_every_type_add_up_and_do_not_depend_on_the_batch) {
  const Matrix x = TestData(67, 2).x;
  const Matrix last_row = get_rows(x, {66, 67});
  const Matrix background = TestData(9, 3).x;
  Index case_index = 0;
  for (const auto& [name, fitter] : get_all_fitters()) {
    const ScopedTrace trace(name);
    TestData data(90);
    if (++case_index % 2 == 0) data.add_weights();
    const Model model = fitter(data, make_honest_options(4), {});
    if (!model.has_capability(Capability::column_splits)) {
      CHECK(throws("each read one column", [&] { return compute_shap_values(model, x); }));
      continue;
    }
    const auto check_options = [&](ShapOptions options, const Matrix& expected) {
      for (const bool has_background : {false, true}) {
        if (has_background) options.background = background;
        const ShapValues shap = compute_shap_values(model, x, options, {2});
        CHECK(is_close(sum_contributions(shap), expected, 1e-8));
        simd::limit_level(simd::Level::baseline);
        CHECK(have_same_bits(compute_shap_values(model, last_row, options, {1}).values,
                             get_rows(shap.values, {66, 67})));
        simd::limit_level(simd::Level::avx2);
      }
    };
    check_options({}, model.predict(x));
    if (name == "mmd" || name == "residual" || name == "centered") {
      check_options({.quantile = 0.8}, model.quantiles(x, {0.8}));
    }
    if (!model.has_capability(Capability::survival_curves)) continue;
    for (const Curve curve : {Curve::kaplan_meier, Curve::nelson_aalen, Curve::cumulative_hazard}) {
      check_options({.time = 4, .curve = curve}, model.survival_curves(x, {4}, curve));
    }
  }
}

TEST(quadrature_integrates_the_steepest_product_of_any_depth) {
  for (const Index factor_count : {1, 2, 17, 64, 65, 300, 5000}) {
    const QuadratureRule rule(count_quadrature_points(factor_count));
    double sum = 0;
    for (std::size_t i = 0; i < rule.points.size(); ++i) {
      sum += rule.weights[i] * std::pow(rule.points[i], factor_count - 1);
    }
    CHECK(is_close(sum * static_cast<double>(factor_count), 1, 1e-10));
  }
}

TEST(estimates_on_a_grid_equal_the_predictions_of_modified_rows) {
  const Matrix x = TestData(11, 2).x;
  const std::vector<double> levels{0, 70, 1, kNaN, 2};
  const std::vector<double> values{kNaN, -0.5, 0, 0.1, 3};
  Grid grid{GridAxis{3, {}}, GridAxis{1, {}}};
  std::ranges::transform(levels, std::back_inserter(grid[0].points), to_key);
  std::ranges::transform(values, std::back_inserter(grid[1].points), to_key);
  const Matrix modified = tabulate(x.rows() * 25, 4, [&](Index i, Index j) {
    return j == 3 ? levels[i / 5 % 5] : j == 1 ? values[i % 5] : x(i / 25, j);
  });
  for (const char* name : {"mean", "unpruned", "classes", "causal", "boosted", "centered"}) {
    const ScopedTrace trace(name);
    const Model model = get_all_fitters()[name](TestData(120), make_honest_options(4), {});
    const Matrix expected = model.predict(modified);
    Matrix actual(expected.rows(), expected.cols());
    predict_on_grid(model, x, grid, {}, actual.data());
    CHECK(is_close(actual, expected));
    if (!has_grid_averages(model.state().predictor->decompose())) continue;
    Matrix means = Matrix::Zero(25, expected.cols());
    for (Index i = 0; i < expected.size(); ++i) means(i % means.size()) += expected(i) / 11;
    CHECK(is_close(average_on_grid(model, x, grid, {}), means));
  }
}

}  // namespace weald::test
