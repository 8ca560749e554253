// Centred models, against their definition.
#include "check.hpp"
#include "fitters.hpp"
#include "reference.hpp"

namespace weald::test {
namespace {

/// The mean, over the chains that did not draw `training_row`, of the sum of their leaf values.
double compute_location(const Forest& chains, const double* row, Index training_row = -1) {
  std::map<std::uint64_t, double> sums;
  for (const auto& tree : chains.trees) {
    if (training_row >= 0 && chains.is_in_bag(*tree, training_row)) continue;
    sums[tree->group] += tree->values[2 * find_leaf(*tree, row)];
  }
  double total = 0;
  for (const auto& [chain, sum] : sums) total += sum;
  return total / static_cast<double>(sums.size());
}

}  // namespace

TEST(centered_points_are_clipped_around_the_location_plus_the_mean_residual) {
  const TestData data = TestData(200).add_weights();
  const Model model = fit_centered(data, make_honest_options(16), {});
  const Model location = model.components().at(1);
  const Matrix& y = model.targets();
  const Matrix residuals = y - location.targets();
  const Matrix x = TestData(60, 2).x;
  const Matrix means = model.predict(x);
  const Matrix quantiles = model.quantiles(x, {0.3});
  const auto clip = [min = y.col(0).minCoeff(), max = y.col(0).maxCoeff()](double value) {
    return std::clamp(value, min, max);
  };
  Index corrected_count = 0;
  for (Index row = 0; row < x.rows(); ++row) {
    const Neighbours neighbours(model.forest(), x, row, false);
    const double center = compute_location(location.forest(), &x(row, 0));
    CHECK(is_close(means(row, 0),
                   center + neighbours.mean([&](Index i) { return residuals(i, 0); })));
    CHECK(is_close(means(row, 1), neighbours.mean([&](Index i) { return y(i, 1); })));
    double offset = center;
    for (int step = 0; step < 60; ++step) {
      offset +=
          means(row, 0) - neighbours.mean([&](Index i) { return clip(residuals(i, 0) + offset); });
    }
    corrected_count += std::abs(offset - center) > 1e-3 ? 1 : 0;
    const auto compute_cdf = [&](double t) {
      return neighbours.mean([&](Index i) { return clip(residuals(i, 0) + offset) <= t ? 1 : 0; });
    };
    CHECK(compute_cdf(quantiles(row, 0) - 1e-9) < 0.3 &&
          compute_cdf(quantiles(row, 0) + 1e-9) >= 0.3);
  }
  CHECK(corrected_count > 0);
}

TEST(out_of_bag_locations_ignore_the_responses_of_the_own_cluster) {
  const TestData data = TestData(200).add_clusters();
  const Model location = fit_centered(data, make_honest_options(4), {}).components().at(1);
  const Matrix predicted = location.predict(location.out_of_bag(data.x));
  for (Index row = 0; row < data.x.rows(); ++row) {
    CHECK(is_close(predicted(row, 0), compute_location(location.forest(), &data.x(row, 0), row)));
  }
  for (const auto& tree : location.forest().trees) {
    for (const Index member : tree->members) CHECK(location.forest().is_in_bag(*tree, member));
  }
}

TEST(the_exported_trees_of_a_centered_model_average_to_its_estimate) {
  const TestData data(200);
  const Model model = fit_centered(data, make_honest_options(8), {});
  const FlatTreeEnsemble flat(model, {});
  std::vector trees = model.forest().trees;
  const Forest chains = model.components().at(1).forest();
  trees.insert(trees.end(), chains.trees.begin(), chains.trees.end());
  Matrix expected = Matrix::Zero(data.x.rows(), 2);
  for (std::size_t b = 0; b < trees.size(); ++b) {
    const auto nodes = get_leaf_nodes(*trees[b]);
    for (Index row = 0; row < data.x.rows(); ++row) {
      const Index node = flat.starts[b] + nodes[find_leaf(*trees[b], &data.x(row, 0))];
      expected.row(row) += flat.values.row(node) / static_cast<double>(trees.size());
    }
  }
  const auto get_limit = [&](const char* name) {
    return model.estimand().get_parameter<std::vector<double>>(name)[0];
  };
  expected.col(0) =
      expected.col(0).cwiseMax(get_limit("min_means")).cwiseMin(get_limit("max_means"));
  CHECK(is_close(model.predict(data.x), expected));
}

TEST(centering_rejects_a_location_of_other_data) {
  const Model first = fit_centered(TestData(100), make_honest_options(4), {});
  const Model second = fit_centered(TestData(100, 2), make_honest_options(4), {});
  CHECK(throws("must have the same training table", [&] {
    return make_centered(first.components()[0], second.components()[1], {1, 0}, {});
  }));
  CHECK(throws("location must have model type 'location', got 'distribution'", [&] {
    return make_centered(first.components()[0], first.components()[0], {1, 0}, {});
  }));
}

}  // namespace weald::test
