// Each collector against the same quantity computed from explicit forest weights.
#include "check.hpp"
#include "fitters.hpp"
#include "reference.hpp"

namespace weald::test {
namespace {

/// A model with query rows and their reference forest weights.
struct QueryCase {
  const TestData& data;
  const Model& model;
  const Matrix& x;
  const Query& query;
  std::vector<Neighbours> neighbours;

  [[nodiscard]] Matrix make_output(Index width) const { return {x.rows(), width}; }

  /// Whether `actual` has `width` columns of `get_value(neighbours, row, k)`, or of NaN for a row
  /// that has no usable tree.
  template <class GetValue>
  bool matches(const Matrix& actual, Index width, const GetValue& get_value,
               double tolerance = 1e-9) const {
    const Matrix expected = tabulate(x.rows(), width, [&](Index row, Index k) {
      return neighbours[row].trees.empty() ? kNaN : get_value(neighbours[row], row, k);
    });
    return is_close(actual, expected, tolerance);
  }
};

/// Runs the body on new rows and out of bag, with unweighted rows and with weighted clusters.
void for_each_case(const std::vector<std::string>& names,
                   const std::function<void(const QueryCase&)>& body, Index min_samples_split = 8) {
  for (const std::string& name : names) {
    for (const bool is_weighted : {false, true}) {
      const ScopedTrace model_trace(name + (is_weighted ? ", weighted" : ""));
      const TestData data =
          is_weighted ? TestData(120).add_weights().add_clusters() : TestData(120);
      Options options = make_honest_options(24);
      options.tree.min_samples_split = min_samples_split;
      const Model model = get_fitters().at(name)(data, options, {});
      for (const bool out_of_bag : {false, true}) {
        const ScopedTrace query_trace(out_of_bag ? "out of bag" : "new rows");
        const Matrix x = TestData(8, out_of_bag ? 1 : 2).x;
        const std::array<std::uint32_t, 8> rows{0, 1, 2, 3, 4, 5, 6, 7};
        Query query(x);
        query.out_of_bag = out_of_bag;
        query.training_rows = rows;
        QueryCase test{data, model, x, query, {}};
        for (const Index row : rows)
          test.neighbours.emplace_back(model.forest(), x, row, out_of_bag);
        body(test);
      }
    }
  }
}

/// An estimate with each training row's influence on it.
struct Solution {
  double estimate;
  std::function<double(Index)> influence;
};

void check_solutions(const QueryCase& test,
                     const std::function<Solution(const Neighbours&, Index, Index)>& solve,
                     double tolerance = 1e-8) {
  const Index width = test.model.outputs();
  const auto get_estimate = [&](const Neighbours& reference, Index row, Index k) {
    return solve(reference, row, k).estimate;
  };
  CHECK(test.matches(test.model.predict(test.query), width, get_estimate, tolerance));
  if (test.model.forest().group_size == 1) return;
  const auto get_std_error = [&](const Neighbours& reference, Index row, Index k) {
    return reference.std_error(solve(reference, row, k).influence);
  };
  const Matrix std_errors = test.model.predict_with_sampling_error(test.query).std_error;
  CHECK(test.matches(std_errors, width, get_std_error, tolerance));
}

Solution solve_mean(const Neighbours& reference, const std::function<double(Index)>& value) {
  const double mean = reference.mean(value);
  return {mean, [=](Index i) { return value(i) - mean; }};
}

/// One coefficient of the weighted regression of y on `design`, with as many instruments.
Solution solve_coefficient(const Neighbours& reference, const Matrix& y, const Matrix& design,
                           const Matrix& instruments, Index term, double ridge = 0) {
  const Index p = design.cols();
  Matrix system = tabulate(p, p + 1, [&](Index a, Index b) {
    return reference.mean(
        [&](Index i) { return instruments(i, a) * (b < p ? design(i, b) : y(i, 0)); });
  });
  double trace = 0;
  for (Index a = 0; a < p; ++a) trace += system(a, a);
  for (Index a = 1; a < p; ++a) system(a, a) += ridge * trace / static_cast<double>(p);
  const std::vector<double> fitted = solve_system(system);
  const std::vector<double> inverse_row = solve_system(
      tabulate(p, p + 1, [&](Index a, Index b) { return b < p ? system(b, a) : a == term; }));
  return {fitted[term], [=](Index i) {
            double residual = y(i, 0);
            double leverage = 0;
            for (Index a = 0; a < p; ++a) {
              residual -= fitted[a] * design(i, a);
              leverage += inverse_row[a] * instruments(i, a);
            }
            return leverage * residual;
          }};
}

Matrix add_intercept(const Matrix& columns, Index count) {
  return tabulate(columns.rows(), 1 + count,
                  [&](Index i, Index k) { return k == 0 ? 1 : columns(i, k - 1); });
}

/// E d(Y, y) - E d(Y, Y') / 2, where y is training row `row`. In one dimension it is the CRPS.
double compute_score(const Neighbours& reference, Index row, const Matrix& y) {
  return reference.mean([&](Index i) {
    const auto compute_distance = [&](Index j) {
      return std::hypot(y(i, 0) - y(j, 0), y.cols() > 1 ? y(i, 1) - y(j, 1) : 0);
    };
    return compute_distance(row) - reference.mean(compute_distance) / 2;
  });
}

/// The hazard at each distinct time.
std::map<double, double> compute_hazards(const TestData& data, const Weights& weights) {
  std::map<double, double> hazards;
  for (Index i = 0; i < data.time.rows(); ++i) {
    if (weights[i] == 0 || data.event(i, 0) == 0) continue;
    hazards[data.time(i, 0)] += weights[i] / sum_weighted(weights, [&](Index j) {
                                  return data.time(j, 0) >= data.time(i, 0);
                                });
  }
  return hazards;
}

}  // namespace

TEST(forest_weights_are_the_mean_of_the_leaf_weights) {
  for_each_case({"mmd", "unpruned", "poisson", "causal_distribution"}, [](const QueryCase& test) {
    const SparseWeights sparse = test.model.weights(test.query);
    for (Index row = 0; row < test.x.rows(); ++row) {
      Weights dense(test.data.x.rows());
      for (Index i = sparse.starts[row]; i < sparse.starts[row + 1]; ++i) {
        CHECK(i == sparse.starts[row] || sparse.rows[i] > sparse.rows[i - 1]);
        dense[sparse.rows[i]] = sparse.values[i];
      }
      CHECK(std::ranges::equal(dense, test.neighbours[row].weights,
                               [](double a, double b) { return is_close(a, b); }));
    }
  });
}

TEST(means_and_std_errors_match_the_weights) {
  for_each_case({"mmd", "unpruned", "extra_trees"}, [](const QueryCase& test) {
    const Matrix& y = test.model.targets();
    check_solutions(test, [&](const Neighbours& reference, Index, Index k) {
      return solve_mean(reference, [&y, k](Index i) { return y(i, k); });
    });
    // Too wide for a dense `LeafTable`.
    const Matrix wide = tabulate(y.rows(), 11, [](Index i, Index k) { return i * i % (k + 2); });
    Matrix actual = test.make_output(11);
    predict_means(test.model.forest(), as_view(wide), test.query, {}, actual.data());
    CHECK(test.matches(actual, 11, [&](const Neighbours& reference, Index, Index k) {
      return reference.mean([&](Index i) { return wide(i, k); });
    }));
  });
}

TEST(class_probabilities_and_std_errors_match_the_weights) {
  for_each_case({"classes"}, [](const QueryCase& test) {
    check_solutions(test, [&](const Neighbours& reference, Index, Index k) {
      return solve_mean(reference, [&test, k](Index i) { return test.data.labels(i, 1) == k; });
    });
  });
}

TEST(class_probabilities_are_normalized_per_response) {
  const TestData data = TestData(60).add_weights();
  for (const Index response_count : {5, 12}) {
    const Matrix labels =
        tabulate(60, response_count, [](Index i, Index k) { return i / (k + 1) % 2; });
    const Model model = fit_classification(data.make_set(), labels, make_honest_options(4));
    CHECK(is_close(model.predict(data.x), tabulate(60, 2 * response_count, [&](Index row, Index k) {
                     const Neighbours reference(model.forest(), data.x, row, false);
                     return reference.mean([&](Index i) { return labels(i, k / 2) == k % 2; });
                   })));
  }
}

TEST(hard_voting_breaks_ties_by_the_lowest_class_code) {
  const TestData data(100);
  const Matrix labels = get_column(data.labels, 1);
  const Model model =
      fit_classification(data.make_set(), labels, make_honest_options(8), {false, true, {9}});
  Matrix votes = Matrix::Zero(100, 9);
  for (Index row = 0; row < 100; ++row) {
    for (const Weights& leaf : Neighbours(model.forest(), data.x, row, false).by_tree) {
      std::array<Index, 9> counts{};
      for (Index i = 0; i < 100; ++i) counts[static_cast<Index>(labels(i, 0))] += leaf[i] > 0;
      votes(row, std::ranges::max_element(counts) - counts.begin()) += 0.125;
    }
  }
  CHECK(is_close(model.predict(data.x), votes));
}

TEST(quantiles_cdfs_and_crps_match_the_weights) {
  for_each_case({"mmd", "extra_trees"}, [](const QueryCase& test) {
    const Matrix& y = test.data.y;
    const ResponseIndex responses(test.model.forest(), as_view(y));
    const auto compute_cdf = [&](const Neighbours& reference, Index k, double threshold) {
      return reference.mean([&](Index i) { return y.data()[2 * i + k] <= threshold; });
    };
    const std::vector<double> levels{0.5, 0, 0.1, 0.1, 1, 0.9};
    Matrix actual = test.model.quantiles(test.query, levels);
    CHECK(test.matches(actual, 12, [&](const Neighbours& reference, Index, Index k) {
      double quantile = kInfinity;
      for (Index i = 0; i < y.rows(); ++i) {
        const double value = y(i, k / 6);
        if (reference.weights[i] == 0 || value >= quantile) continue;
        if (compute_cdf(reference, k / 6, value) >= levels[k % 6] - 1e-12) quantile = value;
      }
      return quantile;
    }));
    const std::array thresholds{-kInfinity, -1.0, 0.0, 0.0, 1.5, 99.0};
    actual = test.make_output(12);
    compute_cdfs(responses, test.query, thresholds, {}, actual.data());
    CHECK(test.matches(actual, 12, [&](const Neighbours& reference, Index, Index k) {
      return compute_cdf(reference, k / 6, thresholds[k % 6]);
    }));
    const Matrix observed = get_rows(y, {0, test.x.rows()});
    actual = test.make_output(2);
    compute_crps(responses, test.query, as_view(observed), {}, actual.data());
    CHECK(test.matches(actual, 2, [&](const Neighbours& reference, Index row, Index k) {
      return compute_score(reference, row, get_column(y, k));
    }));
  });
}

TEST(covariances_and_energy_scores_match_the_weights) {
  for_each_case({"mmd"}, [](const QueryCase& test) {
    const Matrix& y = test.data.y;
    const auto compute_covariance = [&](const Neighbours& reference, Index a, Index b) {
      const double mean_a = reference.mean([&](Index i) { return y(i, a); });
      const double mean_b = reference.mean([&](Index i) { return y(i, b); });
      return reference.mean([&](Index i) { return y(i, a) * y(i, b); }) - mean_a * mean_b;
    };
    for (const Index width : {2, 4}) {
      Matrix actual = test.make_output(width);
      compute_covariances({test.model.forest(), as_view(y)}, test.query, width == 2, {},
                          actual.data());
      CHECK(test.matches(actual, width, [&](const Neighbours& reference, Index, Index k) {
        return compute_covariance(reference, width == 2 ? k : k / 2, k % 2);
      }));
    }
    const Matrix observed = get_rows(y, {0, test.x.rows()});
    Matrix actual = test.make_output(1);
    compute_energy_scores({test.model.forest(), as_view(y)}, test.query, as_view(observed), {},
                          actual.data());
    CHECK(test.matches(actual, 1, [&](const Neighbours& reference, Index row, Index) {
      return compute_score(reference, row, y);
    }));
  });
}

TEST(effects_and_std_errors_match_a_weighted_regression) {
  const auto body = [](const QueryCase& test) {
    const Index treatment_count = test.model.estimand().get_parameter<Index>("treatment_count");
    const Matrix design = add_intercept(test.data.w, treatment_count);
    const bool is_instrumented = test.model.type() == Kind::instrumented;
    const Matrix instruments = is_instrumented ? add_intercept(test.data.z, 1) : design;
    check_solutions(test, [&](const Neighbours& reference, Index, Index k) {
      return solve_coefficient(reference, get_column(test.data.y, k / treatment_count), design,
                               instruments, 1 + k % treatment_count);
    });
  };
  for_each_case({"causal", "instrumental"}, body, 4);
  for_each_case({"linear_model"}, body, 20);
}

TEST(ratios_and_std_errors_match_the_weights) {
  for_each_case({"causal_survival"}, [](const QueryCase& test) {
    const Matrix& terms = test.data.terms;
    check_solutions(test, [&](const Neighbours& reference, Index, Index) {
      const double denominator = reference.mean([&](Index i) { return terms(i, 1); });
      const double ratio = reference.mean([&](Index i) { return terms(i, 0); }) / denominator;
      return Solution{ratio, [=, &terms](Index i) {
                        return (terms(i, 0) - ratio * terms(i, 1)) / denominator;
                      }};
    });
  });
}

TEST(local_linear_estimates_match_a_ridge_regression) {
  for_each_case({"local_linear"}, [](const QueryCase& test) {
    const Matrix& x = test.data.x;
    const std::vector<std::uint32_t> member_rows = find_rows_in_leaves(test.model.forest());
    Weights uniform(x.rows());
    for (const Index row : member_rows) uniform[row] = 1 / static_cast<double>(member_rows.size());
    std::array<double, 2> std_devs{};
    for (const Index k : {0, 1}) {
      std_devs[k] = std::sqrt(sum_weighted(uniform, [&](Index i) { return x(i, k) * x(i, k); }) -
                              std::pow(sum_weighted(uniform, [&](Index i) { return x(i, k); }), 2));
    }
    const auto solve = [&](const Neighbours& reference, Index row, Index) {
      const Matrix design = tabulate(x.rows(), 3, [&](Index i, Index k) {
        return k == 0 ? 1 : (x(i, k - 1) - test.x(row, k - 1)) / std_devs[k - 1];
      });
      return solve_coefficient(reference, test.data.y, design, design, 0, 0.1);
    };
    check_solutions(test, solve, 1e-6);
  });
}

TEST(arm_contrasts_are_the_differences_of_the_arms) {
  for_each_case({"causal_distribution"}, [](const QueryCase& test) {
    const auto compute_arm_mean = [&](const Neighbours& reference, Index k, double arm) {
      double sum = 0;
      for (const Weights& leaf : reference.by_tree) {
        const auto is_in_arm = [&](Index i) { return test.data.z(i, 0) == arm; };
        sum += sum_weighted(leaf, [&](Index i) { return is_in_arm(i) ? test.data.y(i, k) : 0; }) /
               sum_weighted(leaf, is_in_arm);
      }
      return sum / static_cast<double>(reference.trees.size());
    };
    Matrix actual = test.model.predict(test.query);
    CHECK(test.matches(actual, 2, [&](const Neighbours& reference, Index, Index k) {
      return compute_arm_mean(reference, k, 1) - compute_arm_mean(reference, k, 0);
    }));
    actual = arm_distribution(test.model, true).predict(test.query);
    CHECK(test.matches(actual, 2, [&](const Neighbours& reference, Index, Index k) {
      return compute_arm_mean(reference, k, 1);
    }));
  });
}

TEST(survival_curves_and_risks_match_the_weights) {
  for_each_case({"survival", "leaf_hazards"}, [](const QueryCase& test) {
    const TestData& data = test.data;
    std::vector<std::map<double, double>> hazards;
    for (const Neighbours& reference : test.neighbours) {
      const bool by_leaf = test.model.type() == Kind::leaf_hazards;
      const std::vector<Weights> weight_vectors =
          by_leaf ? reference.by_tree : std::vector(1, reference.weights);
      hazards.emplace_back();
      for (const Weights& weight_vector : weight_vectors) {
        for (const auto& [time, hazard] : compute_hazards(data, weight_vector)) {
          hazards.back()[time] += hazard / static_cast<double>(weight_vectors.size());
        }
      }
    }
    const auto evaluate_curve = [&](Index row, double query_time, Curve curve) {
      double sum = 0;
      double product = 1;
      for (const auto& [time, hazard] : hazards[row]) {
        if (time <= query_time) sum += hazard, product *= 1 - hazard;
      }
      return std::array{product, std::exp(-sum), sum}[static_cast<int>(curve)];
    };
    const std::vector<double> times{-1, 1, 1, 2.5, 3, 8, 1e9};
    for (const Curve curve : {Curve::kaplan_meier, Curve::nelson_aalen, Curve::cumulative_hazard}) {
      const Matrix actual = test.model.survival_curves(test.query, times, curve);
      CHECK(test.matches(actual, 7, [&](const Neighbours&, Index row, Index k) {
        return evaluate_curve(row, times[k], curve);
      }));
    }
    const auto event_times = compute_hazards(data, Weights(data.x.rows(), 1));
    Matrix actual = test.model.predict(test.query);
    CHECK(test.matches(actual, 1, [&](const Neighbours&, Index row, Index) {
      double risk = 0;
      for (const auto& entry : event_times) {
        risk += evaluate_curve(row, entry.first, Curve::cumulative_hazard);
      }
      return risk;
    }));
  });
}

TEST(query_trees_selects_a_subset_of_trees) {
  const TestData data = TestData(60).add_weights();
  const Model model = fit_regression(data.make_set(), data.y, make_honest_options(8));
  Matrix by_tree(60, 16);
  model.leaf_predictor().predict_by_tree(data.x, by_tree.data(), {});
  Options options = make_honest_options(1);
  options.first_tree = 3;
  const Matrix expected = fit_regression(data.make_set(), data.y, options).predict(data.x);
  const std::array<std::uint32_t, 1> trees{3};
  Query query(data.x);
  query.trees = trees;
  CHECK(have_same_bits(model.predict(query), expected));
  CHECK(have_same_bits(get_column(by_tree, 7), get_column(expected, 1)));
}

TEST(a_row_that_is_never_out_of_bag_predicts_nan) {
  const TestData data(40);
  const Model model = fit_distribution(data.make_set(), data.y, make_honest_options(2));
  const Matrix means = model.predict(model.out_of_bag(data.x));
  const Matrix medians = model.quantiles(model.out_of_bag(data.x), {0.5});
  for (Index row = 0; row < 40; ++row) {
    const bool is_drawn = model.forest().is_in_bag(*model.forest().trees[0], row);
    CHECK(std::isnan(means(row, 0)) == is_drawn && std::isnan(medians(row, 1)) == is_drawn);
  }
}

TEST(the_little_bag_variance_is_a_posterior_mean) {
  for (const auto& [between, noise, groups] : std::vector<std::array<double, 3>>{
           {3, 1, 10}, {1, 1, 50}, {1, 3, 4}, {1, 3, 200}, {1, 3, 100000}}) {
    const double error = std::max(between, noise) * std::sqrt(2 / groups);
    const double excess = between - noise;
    const double width = excess < -5 * error ? error * error / -excess : error;
    double mass = 0;
    double moment = 0;
    for (int step = 0; step < 4000; ++step) {
      const double variance = (step + 0.5) * width / 200;
      const double likelihood = std::exp(variance * (excess - variance / 2) / (error * error));
      mass += likelihood;
      moment += likelihood * variance;
    }
    CHECK(is_close(subtract_noise(between, noise, groups) / (moment / mass), 1, 1e-3));
  }
  CHECK(subtract_noise(0, 0, 10) == 0);
}

}  // namespace weald::test
