// Boosted, hedged and residual models, against their definitions.
#include "check.hpp"
#include "fitters.hpp"
#include "reference.hpp"

namespace weald::test {
namespace {

/// The brute-force conditional mean of a model's targets; NaN where no tree is usable.
Matrix compute_reference_means(const Model& model, const Matrix& x, bool out_of_bag) {
  return tabulate(x.rows(), model.targets().cols(), [&](Index row, Index k) {
    return Neighbours(model.forest(), x, row, out_of_bag).mean([&](Index i) {
      return model.targets()(i, k);
    });
  });
}

Query make_query(const Model& model, const Matrix& x, bool out_of_bag) {
  return out_of_bag ? model.out_of_bag(x) : Query(x);
}

void check_boosted(const TestData& data, bool prune) {
  std::vector<Model> stages;
  for (const Matrix& y : {data.y, data.w, Matrix(data.y * 0.01)}) {
    Options options = make_honest_options(8, stages.size());
    options.tree.prune = prune;
    stages.push_back(fit_regression(data.make_set(), y, options));
  }
  const Model model = make_boosted(stages);
  CHECK(model.forest().size() == 24 && model.targets() == stages[0].targets());
  CHECK(model.has_capability(Capability::sum_of_trees) == (prune && data.weights.empty()));
  for (const bool out_of_bag : {false, true}) {
    Matrix expected = Matrix::Zero(data.x.rows(), 2);
    for (const Model& stage : stages)
      expected += compute_reference_means(stage, data.x, out_of_bag);
    CHECK(is_close(model.predict(make_query(model, data.x, out_of_bag)), expected, 1e-13));
    if (!out_of_bag || !prune) continue;
    const Index missing_count = expected.col(0).array().isNaN().count();
    CHECK(missing_count > 0 && missing_count < data.x.rows());
    for (Index row = 0; row < data.x.rows(); ++row) {
      CHECK(model.state().predictor->is_out_of_bag(row) == !std::isnan(expected(row, 0)));
    }
  }
}

/// One query row's distribution under a residual model, from its components' trees.
struct ResidualReference {
  ResidualReference(const Model& model, const Matrix& x, Index row, bool out_of_bag)
      : parts(model.components()),
        location(parts[0].forest(), x, row, out_of_bag),
        residuals(parts[1].forest(), x, row, out_of_bag),
        is_missing(location.trees.empty() || residuals.trees.empty()),
        points(parts[1].targets()) {
    const Matrix& y = parts[0].targets();
    for (Index k = 0; k < y.cols() && !is_missing; ++k) {
      const double mean = location.mean([&](Index i) { return y(i, k); });
      for (Index i = 0; i < y.rows(); ++i) {
        const double shifted = points(i, k) + mean;
        points(i, k) = std::clamp(shifted, y.col(k).minCoeff(), y.col(k).maxCoeff());
        clipped_count += points(i, k) != shifted && residuals.weights[i] > 0 ? 1 : 0;
      }
    }
  }

  template <class Term>
  double compute_mean(const Term& term) const {
    return is_missing ? kNaN : residuals.mean(term);
  }

  /// E d(Y, observed) - E d(Y, Y') / 2, with the Euclidean distance over some outputs.
  double compute_score(const Matrix& observed, Index first, Index count) const {
    const auto get_point = [&](Index i) { return points.block(i, first, 1, count); };
    return compute_mean([&](Index i) {
      return (get_point(i) - observed.block(0, first, 1, count)).norm() -
             compute_mean([&](Index j) { return (get_point(i) - get_point(j)).norm(); }) / 2;
    });
  }

  std::vector<Model> parts;
  Neighbours location;
  Neighbours residuals;
  bool is_missing;
  Matrix points;
  Index clipped_count = 0;
};

void check_residual(const TestData& data, bool out_of_bag) {
  const Model model = get_composite_fitters()["residual"](data, make_honest_options(8), {});
  const Query query = make_query(model, data.x, out_of_bag);
  const Index n = data.x.rows();
  const std::array threshold{0.3};
  const std::array units{4.0, 0.5};
  Matrix cdfs(n, 2);
  Matrix crps(n, 2);
  Matrix covariances(n, 4);
  Matrix energy(n, 1);
  const Distribution d = model.compute_distribution(query);
  compute_cdfs(d.responses, query, threshold, {}, cdfs.data(), d.shift);
  compute_crps(d.responses, query, as_view(data.w), {}, crps.data(), d.shift);
  compute_covariances(d.responses, query, false, {}, covariances.data(), d.shift, units);
  compute_energy_scores(d.responses, query, as_view(data.w), {}, energy.data(), d.shift);
  const Matrix means = model.predict(query);
  const Matrix quantiles = model.quantiles(query, {0.37});

  Index clipped_count = 0;
  Index missing_count = 0;
  for (Index row = 0; row < n; ++row) {
    const ResidualReference expected(model, data.x, row, out_of_bag);
    const Matrix& points = expected.points;
    clipped_count += expected.clipped_count;
    missing_count += expected.is_missing ? 1 : 0;
    CHECK(!out_of_bag || model.state().predictor->is_out_of_bag(row) == !expected.is_missing);
    CHECK(is_close(energy(row), expected.compute_score(data.w.row(row), 0, 2)));
    for (Index k = 0; k < 2; ++k) {
      const auto compute_cdf = [&](double value) {
        return expected.compute_mean([&](Index i) { return points(i, k) <= value ? 1.0 : 0.0; });
      };
      CHECK(is_close(means(row, k), expected.compute_mean([&](Index i) { return points(i, k); })));
      CHECK(is_close(cdfs(row, k), compute_cdf(threshold[0])));
      CHECK(is_close(crps(row, k), expected.compute_score(data.w.row(row), k, 1)));
      CHECK(expected.is_missing ? std::isnan(quantiles(row, k))
                                : compute_cdf(quantiles(row, k) - 1e-9) < 0.37 &&
                                      compute_cdf(quantiles(row, k) + 1e-9) >= 0.37);
      const double covariance = expected.compute_mean(
          [&](Index i) { return (points(i, 0) - means(row, 0)) * (points(i, k) - means(row, k)); });
      CHECK(is_close(covariances(row, k) * units[0] * units[k], covariance));
    }
  }
  CHECK(clipped_count > 0 && missing_count < n && (missing_count > 0) == out_of_bag);
}

}  // namespace

TEST(boosted_model_is_the_sum_of_its_stages) {
  for (const bool prune : {true, false}) {
    check_boosted(TestData(60), prune);
    check_boosted(TestData(60).add_weights().add_clusters(), prune);
  }
}

TEST(boosted_model_that_weighs_in_leaves_is_the_mean_of_its_leaf_values) {
  const TestData data = TestData(40).add_weights();
  const Model weighted = get_composite_fitters()["boosted"](data, make_honest_options(4), {});
  const Estimand estimand{Kind::boosted, {{"stage_count", Index{2}}, {"weigh_in_leaves", true}}};
  const Model model(weighted.forest(), estimand, weighted.targets());
  const Matrix expected = Model(weighted.forest(), Kind::mean, weighted.targets()).predict(data.x);
  CHECK(have_same_bits(model.predict(data.x), expected) && weighted.predict(data.x) != expected);
  CHECK(model.has_capability(Capability::sum_of_trees));
}

TEST(hedged_model_is_the_weighted_sum_of_its_trees) {
  const TestData data = TestData(60).add_weights();
  const Matrix x = TestData(20, 2).x;
  const Model forest =
      fit_regression(data.make_set(), data.y, make_classic_options(make_honest_options(3)));
  const std::array weights{0.75, -0.25, 2.0};
  Matrix expected = Matrix::Zero(20, 2);
  for (Index row = 0; row < x.rows(); ++row) {
    const Neighbours neighbours(forest.forest(), x, row, false);
    for (Index tree = 0; tree < 3; ++tree) {
      for (Index k = 0; k < 2; ++k) {
        const Weights& leaf = neighbours.by_tree[tree];
        expected(row, k) += weights[tree] / sum_values(leaf) *
                            sum_weighted(leaf, [&](Index i) { return data.y(i, k); });
      }
    }
  }
  const Model model = make_hedged(forest, weights);
  CHECK(is_close(model.predict(x), expected));
  CHECK(throws("no out-of-bag rows", [&] { return model.out_of_bag(data.x); }));
}

TEST(hedged_model_predicts_a_constant_exactly) {
  const TestData data(20);
  const Matrix y = Matrix::Constant(20, 1, 0.1);
  const Model forest = fit_regression(data.make_set(), y, make_honest_options(3));
  CHECK(make_hedged(forest, std::array{0.7, -0.3, 0.6}).predict(data.x) == y);
  CHECK(is_close(make_hedged(forest, std::array{1.0, 1.0, 1.0}).predict(data.x), Matrix(3 * y)));
}

TEST(residual_model_shifts_and_clips_the_residuals) {
  for (const bool out_of_bag : {false, true}) {
    check_residual(TestData(50), out_of_bag);
    check_residual(TestData(50).add_weights().add_clusters(), out_of_bag);
  }
}

TEST(residual_model_accepts_a_boosted_location) {
  const TestData data = TestData(40).add_weights();
  const Model location = get_composite_fitters()["boosted"](data, make_honest_options(4), {});
  const Model zeros =
      fit_distribution(data.make_set(), Matrix::Zero(40, 2), make_honest_options(4));
  const Model model = from_bytes(to_bytes(make_residual(location, zeros)));
  const Matrix unclipped = location.predict(data.x);
  const Matrix expected = tabulate(40, 2, [&](Index i, Index k) {
    return std::clamp(unclipped(i, k), data.y.col(k).minCoeff(), data.y.col(k).maxCoeff());
  });
  Workspace workspace;
  Query query(data.x);
  query.workspace = &workspace;
  CHECK(have_same_bits(model.predict(query), expected));
  CHECK(!model.has_capability(Capability::leaf_averages));
}

TEST(composite_models_reject_incompatible_parts) {
  const TestData data(30);
  const auto fit_mean = [](const TestData& source, const Matrix& y, Index tree_count = 4) {
    return fit_regression(source.make_set(), y, make_honest_options(tree_count));
  };
  const Model model = fit_mean(data, data.y);
  const Model other_table = fit_mean(TestData(30, 2), data.y);
  const Model survival = get_fitters()["survival"](data, make_honest_options(4), {});
  const auto is_stage_rejected = [&](const char* message, const Model& stage) {
    return throws(message, [&] { return make_boosted(std::array{model, stage}); });
  };
  CHECK(is_stage_rejected("got type 'survival'", survival));
  CHECK(is_stage_rejected("4 trees and 2 outputs, as stage 0 has, got 8 and 2",
                          fit_mean(data, data.y, 8)));
  CHECK(is_stage_rejected("same training table", other_table));
  CHECK(is_stage_rejected("sample weights", fit_mean(TestData(30).add_weights(), data.y)));
  CHECK(
      throws("each tree: expected 4, got 1", [&] { return make_hedged(model, std::array{1.0}); }));
  CHECK(
      throws("tree_weights", [&] { return make_hedged(model, std::array{1.0, 0.0, 0.0, kNaN}); }));
  CHECK(throws("same training table", [&] { return make_residual(model, other_table); }));
  CHECK(throws("got 2 and 1", [&] { return make_residual(model, fit_mean(data, data.time)); }));
  CHECK(throws("no conditional mean", [&] { return make_residual(survival, model); }));
  CHECK(throws("no conditional distribution", [&] { return make_residual(model, survival); }));
  CHECK(throws("must not have components",
               [&] { return make_residual(make_residual(model, model), model); }));
}

}  // namespace weald::test
