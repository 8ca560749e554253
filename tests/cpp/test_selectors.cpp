// Conditional inference, regularization and weighted subspaces. Python tests their statistics.
#include "check.hpp"
#include "data.hpp"

namespace weald::test {

TEST(beta_tail_matches_closed_forms_without_underflow) {
  for (const double x : {1e-9, 0.01, 0.3, 0.7, 0.999}) {
    for (const double shape : {0.5, 3.0, 5e4}) {
      const ScopedTrace trace("shape", shape);
      const double expected = shape * std::log1p(-x);
      CHECK(std::abs(compute_log_beta_tail(x, 1, shape) - expected) < 1e-8 * (1 - expected));
      CHECK(std::abs(compute_log_beta_tail(x, shape, 1) - std::log1p(-std::pow(x, shape))) < 1e-8);
    }
  }
}

TEST(conditional_inference_splits_first_on_the_associated_column) {
  const TestData data(200);
  Options options = make_conditional_inference_options(false);
  options.trees = 5;
  const auto check_roots = [](const Model& model, Index column) {
    for (const auto& tree : model.forest().trees) CHECK(tree->get_column(tree->nodes[0]) == column);
  };
  const Matrix is_level = tabulate(200, 2, [&](Index i, Index k) { return data.x(i, 3) == k; });
  check_roots(fit_conditional_inference_regression(data.make_set(), is_level, options), 3);
  const Matrix labels = get_column(data.labels, 1);
  for (const auto& scores : {std::vector<double>{}, {0, 1, 2, 3, 4, 5, 6, 7, 8}}) {
    check_roots(fit_conditional_inference_classification(data.make_set(), labels, options, 1,
                                                         {.scores = scores}),
                0);
  }
  CHECK(throws("significance_level must be in (0, 1], got 0", [&] {
    return fit_conditional_inference_regression(data.make_set(), data.y, options, 0);
  }));
}

TEST(regularized_trees_in_parallel_equal_one_tree_at_a_time) {
  Random random(3);
  const Matrix x = tabulate(150, 30, [&](Index, Index) { return random.normal(); });
  const Matrix y = tabulate(150, 1, [&](Index i, Index) { return x(i, 4) + x(i, 9) > 0; });
  Options options = make_regularized_options();
  options.trees = 12;
  options.tree.min_samples_split = 2;
  Regularization regularization{.min_evidence = 0};
  const Model model = fit_regularized_classification(x, y, options, regularization, {}, {4});
  std::vector<Model> parts;
  for (options.trees = 1; options.first_tree < 12; ++options.first_tree) {
    parts.push_back(fit_regularized_classification(x, y, options, regularization, {}, {1}));
    regularization.initial_columns = list_selected_columns(merge(parts));
  }
  CHECK(list_selected_columns(parts[0]).size() < regularization.initial_columns.size());
  CHECK(to_bytes(merge(parts)) == to_bytes(model));
  const Model loaded = from_bytes(to_bytes(fit_regularized_regression(x, get_column(x, 7))));
  CHECK(list_selected_columns(loaded) == std::vector<Index>{7});
}

TEST(conditioning_lowers_the_importance_of_a_proxy_only) {
  TestData data(300);
  for (Index i = 0; i < 300; ++i) data.x(i, 1) = data.x(i, 0) + data.w(i, 1) / 10;
  const Matrix y =
      tabulate(300, 1, [&](Index i, Index) { return data.x(i, 0) + (data.x(i, 3) == 1); });
  Options options = make_classic_options({.trees = 10});
  options.columns.weighted_subspace = true;
  const Model model = fit_regression(data.make_set(), y, options);
  const MeanEquation equation(as_view(y), model.forest().row_weights);
  const std::array units{1.0};
  PermutationCollector collector(model.forest(), data.x,
                                 make_squared_error_loss(equation, as_view(y), units));
  const std::vector marginal = collector.compute_importance({}, 0, false, {}).mean;
  collector.enable_conditioning(model.schema, {});
  const std::vector conditional = collector.compute_importance({}, 0, false, {}).mean;
  CHECK(conditional[1] < marginal[1] / 10);
  CHECK(conditional[3] == marginal[3]);
}

}  // namespace weald::test
