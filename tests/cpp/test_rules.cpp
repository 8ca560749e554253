// Each rule selects the split that maximizes its formula, evaluated by brute force.
#include "brute_force.hpp"
#include "check.hpp"
#include "fitters.hpp"

namespace weald::test {
namespace {

template <class Body>
void for_each_node(Index outputs, const Body& body) {
  for (int seed = 0; seed < 24; ++seed) {
    const ScopedTrace numbered("seed", seed);
    BruteForce node = make_random_node(seed % 6 == 0 ? 700 : 24 + 5 * seed, 3, 12, outputs, seed);
    body(node, seed);
  }
}

template <class Value>
Matrix tabulate_rows(const BruteForce& node, const Value& value) {
  return tabulate(node.x.rows(), 1, [&](Index i, Index) { return value(i); });
}

Matrix encode_one_hot(const Matrix& classes, Index count) {
  return tabulate(classes.rows(), count, [&](Index i, Index k) { return classes(i, 0) == k; });
}

Weights normalize_weights(const BruteForce& node) {
  Weights fractions = node.weights.empty() ? Weights(node.x.rows(), 1) : node.weights;
  const double total = sum_values(fractions);
  for (double& ratio : fractions) ratio /= total;
  return fractions;
}

Matrix centre_column(const Matrix& column, const Weights& fractions) {
  const double mean = sum_weighted(fractions, [&](Index i) { return column(i, 0); });
  return tabulate(column.rows(), 1, [&](Index i, Index) { return column(i, 0) - mean; });
}

/// Scores the influences, where each child keeps `arm_size` rows on both sides of the mean of the
/// centred `z`, and its fraction of z's sum of squares.
void stabilize(BruteForce& node, const Matrix& influence, const Matrix& z, double arm_size) {
  const Weights weights = node.weights.empty() ? Weights(z.rows(), 1) : node.weights;
  const double minimum =
      node.tree_options.balance * sum_weighted(weights, [&](Index i) { return z(i, 0) * z(i, 0); });
  node.labels = tabulate(z.rows(), 4, [&](Index i, Index k) {
    return std::array{influence(i, 0), z(i, 0), z(i, 0) * z(i, 0), (z(i, 0) < 0) / weights[i]}[k];
  });
  const auto score = [=](double min_squares, const Sums& sums) {
    const double low = std::round(sums[5]);
    const bool is_stable = std::min(low, sums[0] - low) >= arm_size &&
                           sums[4] - sums[3] * sums[3] / sums[1] >= min_squares;
    return is_stable ? sums[2] * sums[2] / sums[1] : -kInfinity;
  };
  node.score = std::bind_front(score, minimum);
  node.exempt_score = std::bind_front(score, 0.0);
}

}  // namespace

TEST(class_splits_minimize_gini_impurity_or_entropy) {
  for_each_node(1, [](BruteForce& node, int seed) {
    const Index count = std::array{2, 3, 5, 9, 20}[seed % 5];
    const Matrix classes = tabulate_rows(node, [&](Index i) {
      return std::llround(std::abs(node.labels(i, 0)) * static_cast<double>(count)) % count;
    });
    node.labels = encode_one_hot(classes, count);
    CHECK(node.compute_gain_ratio(fit_classification(node.make_set(), classes,
                                                     node.make_stump_options())) > kSameSplit);
    node.score = [](const Sums& sums) {
      double score = 0;
      for (const double mass : std::span(sums).subspan(2)) {
        if (mass > 1e-9) score += mass * std::log(mass / sums[1]);
      }
      return score;
    };
    CHECK(node.compute_gain_ratio(fit_classification(node.make_set(), classes,
                                                     node.make_stump_options(), {true})) > 0.999);
  });
}

TEST(tweedie_splits_minimize_the_deviance) {
  for_each_node(1, [](BruteForce& node, int seed) {
    const double power = std::array{1.0, 1.5, 2.0, 3.0, 1.0}[seed % 5];
    node.labels = tabulate_rows(node, [&](Index i) {
      return std::floor(std::exp(node.labels(i, 0))) + (power < 2 ? 0 : 0.5);
    });
    node.score = [=](const Sums& sums) {
      const double mean = sums[2] / sums[1];
      if (mean < 1e-9) return -kInfinity;
      if (power == 1) return sums[2] * std::log(mean);
      if (power == 2) return -sums[1] * std::log(mean);
      return sums[1] * std::pow(mean, 2 - power) / ((1 - power) * (2 - power));
    };
    CHECK(node.compute_gain_ratio(fit_regression(node.make_set(), node.labels,
                                                 node.make_stump_options(), power)) > 0.999);
  });
}

TEST(quantile_splits_separate_the_classes_between_the_quantiles) {
  for_each_node(1, [](BruteForce& node, int) {
    const std::vector<double> levels{0.2137, 0.7713};
    const Matrix y = node.labels;
    const Weights fractions = normalize_weights(node);
    const Matrix classes = tabulate_rows(node, [&](Index i) {
      const double cumulative_weight =
          sum_weighted(fractions, [&](Index j) { return y.data()[j] < y.data()[i]; });
      return std::ranges::count_if(levels,
                                   [&](double level) { return cumulative_weight >= level; });
    });
    node.labels = encode_one_hot(classes, 3);
    CHECK(node.compute_gain_ratio(fit_quantiles(node.make_set(), y, node.make_stump_options(),
                                                {0.5}, levels)) > kSameSplit);
  });
}

TEST(effect_splits_follow_the_influence_on_the_slope) {
  for_each_node(3, [](BruteForce& node, int seed) {
    const Weights fractions = normalize_weights(node);
    const Matrix y = centre_column(get_column(node.labels, 0), fractions);
    const Matrix w = centre_column(get_column(node.labels, 1), fractions);
    const bool is_instrumented = seed % 3 == 0;
    const Matrix z =
        is_instrumented
            ? centre_column(
                  tabulate_rows(node, [&](Index i) { return w(i, 0) + node.labels(i, 2); }),
                  fractions)
            : w;
    const double slope = sum_weighted(fractions, [&](Index i) { return z(i, 0) * y(i, 0); }) /
                         sum_weighted(fractions, [&](Index i) { return z(i, 0) * w(i, 0); });
    const Matrix influence =
        tabulate_rows(node, [&](Index i) { return z(i, 0) * (y(i, 0) - slope * w(i, 0)); });
    Options options = node.make_stump_options();
    options.tree.min_samples_split = 5;
    const auto fit_stump = [&](bool is_stable) {
      return is_instrumented ? fit_instrumental(node.make_set(), y, w, z, options, is_stable)
                             : fit_effects(node.make_set(), y, w, options, is_stable);
    };
    node.labels = influence;
    CHECK(node.compute_gain_ratio(fit_stump(false)) > kSameSplit);
    stabilize(node, influence, z, 4);
    CHECK(node.compute_gain_ratio(fit_stump(true)) > kSameSplit);
  });
}

TEST(causal_survival_splits_follow_the_influence_on_the_ratio) {
  for_each_node(3, [](BruteForce& node, int) {
    const Matrix terms = tabulate(node.x.rows(), 4, [&](Index i, Index k) {
      return k == 3 ? 1 : k == 1 ? std::exp(node.labels(i, k)) : node.labels(i, k);
    });
    const Weights fractions = normalize_weights(node);
    const double ratio = sum_weighted(fractions, [&](Index i) { return terms(i, 0); }) /
                         sum_weighted(fractions, [&](Index i) { return terms(i, 1); });
    node.labels = tabulate_rows(node, [&](Index i) { return terms(i, 0) - ratio * terms(i, 1); });
    CHECK(node.compute_gain_ratio(fit_causal_survival(
              node.make_set(), terms, node.make_stump_options(), false)) > kSameSplit);
  });
}

TEST(survival_splits_have_the_largest_log_rank_score) {
  for_each_node(2, [](BruteForce& node, int) {
    const Index n = node.x.rows();
    const Matrix time =
        tabulate_rows(node, [&](Index i) { return std::round(3 * node.labels(i, 0)); });
    const Matrix event = tabulate_rows(node, [&](Index i) { return node.labels(i, 1) > -0.3; });
    const Weights weights = node.weights.empty() ? Weights(n, 1) : node.weights;
    std::map<double, double> cumulative;
    for (Index i = 0; i < n; ++i) cumulative[time(i, 0)] += weights[i] * event(i, 0);
    double hazard = 0;
    for (auto& entry : cumulative) {
      hazard +=
          entry.second / sum_weighted(weights, [&](Index i) { return time(i, 0) >= entry.first; });
      entry.second = hazard;
    }
    const Model stump = fit_survival(node.make_set(), time, event, node.make_stump_options());
    const double minimum = std::max(1.0, node.tree_options.balance * event.sum());
    node.labels = tabulate(n, 3, [&](Index i, Index k) {
      return std::array{event(i, 0), cumulative[time(i, 0)], event(i, 0) / weights[i]}[k];
    });
    const auto score = [](double min_events, const Sums& sums) {
      const bool is_admissible = std::round(sums[4]) >= min_events && sums[3] > 1e-9;
      return is_admissible ? std::pow(sums[2] - sums[3], 2) / sums[3] : -kInfinity;
    };
    node.score = std::bind_front(score, minimum);
    node.exempt_score = std::bind_front(score, 0.0);
    node.balances_events = true;
    CHECK(node.compute_gain_ratio(stump) > kSameSplit);
  });
}

TEST(kernel_splits_detect_a_change_of_variance) {
  Random random(1);
  const Matrix x = tabulate(600, 3, [&](Index, Index) { return random.uniform(); });
  const Matrix arm = tabulate(600, 1, [](Index i, Index) { return i % 2; });
  const auto draw_noise = [&](bool is_wide) { return random.normal() * (is_wide ? 6 : 1); };
  const Matrix y = tabulate(600, 1, [&](Index i, Index) { return draw_noise(x(i, 1) > 0.5); });
  // Column 0 shifts both arms equally, and only column 2 changes the treatment effect.
  const Matrix outcome = tabulate(
      600, 1, [&](Index i, Index) { return x(i, 0) + draw_noise(i % 2 == 1 && x(i, 2) > 0.5); });
  Options options = make_single_tree_options(1);
  options.trees = 20;
  options.tree.min_samples_split = 21;
  CHECK(count_splits(fit_distribution(Table(x), y, options).forest(), 1)(0, 1) >= 19);
  const Model causal = fit_causal_distribution(Table(x), outcome, arm, options);
  CHECK(count_splits(causal.forest(), 1)(0, 2) >= 18);
}

TEST(distribution_weights_do_not_depend_on_the_units_of_y) {
  const TestData data(200);
  const Matrix other = tabulate(
      200, 2, [&](Index i, Index k) { return data.y(i, k) * (k == 0 ? 0x1p500 : 0x1p-500); });
  for (const bool cart : {false, true}) {
    CHECK(have_same_partitions(
        fit_distribution(data.make_set(), data.y, make_honest_options(8), {cart}),
        fit_distribution(data.make_set(), other, make_honest_options(8), {cart})));
  }
}

TEST(an_offset_in_y_changes_no_split) {
  for_each_node(1, [](BruteForce& node, int) {
    const Matrix shifted = tabulate_rows(node, [&](Index i) { return node.labels(i, 0) + 1e9; });
    CHECK(node.compute_gain_ratio(
              fit_regression(node.make_set(), shifted, node.make_stump_options())) > kSameSplit);
  });
}

TEST(a_constant_response_gives_one_leaf_and_no_error) {
  const TestData data = TestData(50).add_weights();
  for (const double value : {0.0, 0.1, -1e300}) {
    const Matrix y = tabulate(50, 1, [&](Index, Index) { return value; });
    for (const Model& model : {fit_regression(data.make_set(), y, make_honest_options(16)),
                               fit_distribution(data.make_set(), y, make_honest_options(16))}) {
      for (const auto& tree : model.forest().trees) CHECK(tree->leaf_count() == 1);
      const Prediction prediction = model.predict_with_std_error(data.x);
      CHECK(have_same_bits(prediction.estimate, y));
      CHECK(is_close(prediction.std_error, Matrix::Zero(50, 1), 0));
    }
    CHECK(have_same_bits(
        fit_regression(data.make_set(), y, make_monotone_options(make_honest_options(2)))
            .predict(data.x),
        y));
  }
}

TEST(monotone_constraints_hold_everywhere) {
  const TestData data = TestData(300).add_weights();
  const TestData others(12, 2);
  for (const char* name : {"monotone_mean", "monotone_classes"}) {
    const ScopedTrace named(name);
    const Model model = get_fitters()[name](data, make_honest_options(6), {});
    for (Index row = 0; row < others.x.rows(); ++row) {
      for (const Index column : {0, 2}) {
        const Matrix line = tabulate(50, TestData::kColumns, [&](Index i, Index j) {
          return j == column ? static_cast<double>(i - 15) / 10 : others.x(row, j);
        });
        const Matrix curve = get_column(model.predict(line), model.outputs() - 1);
        const double sign = column == 0 ? 1 : -1;
        for (Index i = 1; i < 50; ++i) CHECK(sign * (curve(i, 0) - curve(i - 1, 0)) > -1e-12);
        CHECK(column != 0 || curve(49, 0) > curve(0, 0));
      }
    }
  }
}

}  // namespace weald::test
