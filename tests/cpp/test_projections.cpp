// Oblique and rotated trees, against their definitions.
#include <set>

#include "brute_force.hpp"
#include "check.hpp"

namespace weald::test {
namespace {

constexpr std::array<ProjectionOptions, 3> kProjectionKinds{
    {{.sparse = true}, {.ridge = true}, {.rotation = true}}};

/// `x`, followed by a column for each projection of the tree.
Matrix append_projections(const Matrix& x, const Tree& tree) {
  return tabulate(x.rows(), x.cols() + tree.projections->size(), [&](Index row, Index feature) {
    return compute_feature(tree, &x(row, 0), feature);
  });
}

}  // namespace

TEST(a_projection_gets_its_best_threshold_and_beats_every_column) {
  Index projection_count = 0;
  for (int seed = 0; seed < 36; ++seed) {
    const ScopedTrace trace("seed", seed);
    BruteForce node = make_random_node(16 + seed % 32, 4, 1000, 1, seed & ~4);
    Options options = node.make_stump_options();
    options.projections = kProjectionKinds[seed % 2];
    const Model model = fit_regression(node.make_set(), node.labels, options);
    const Tree& tree = *model.forest().trees[0];
    projection_count += tree.projections->size();
    node.x = append_projections(node.x, tree);
    CHECK(node.compute_gain(tree) >= kSameSplit * node.find_best_gain());
  }
  CHECK(projection_count >= 5);
}

TEST(a_ridge_direction_recovers_a_linear_response) {
  Random random(0);
  constexpr std::array kUnits{1.0, 1e-6, 1e9, 1.0};
  constexpr std::array kSlopes{2.0, -1.0, 3.0, 0.0};
  const Matrix z = tabulate(400, 4, [&](Index, Index) { return random.normal(); });
  const Matrix x = tabulate(400, 4, [&](Index i, Index j) { return (z(i, j) + 1e3) * kUnits[j]; });
  const Matrix y =
      tabulate(400, 1, [&](Index i, Index) { return 2 * z(i, 0) - z(i, 1) + 3 * z(i, 2); });
  Options options = make_single_tree_options(1);
  options.projections.ridge = true;
  const Model model = fit_regression(x, y, options);
  const Projections& projections = *model.forest().trees[0]->projections;
  std::array<double, 4> slopes{};
  for (const auto& [column, weight, fraction] : projections.terms) {
    slopes[column] = weight * (*projections.scales)[column].factor * kUnits[column];
  }
  for (Index j = 0; j < 4; ++j) CHECK(std::abs(2 * slopes[j] / slopes[0] - kSlopes[j]) < 0.02);
}

TEST(a_rotation_is_orthonormal_and_finds_the_principal_axis) {
  for (const Index column_count : {2, 3, 7}) {
    const ScopedTrace trace("columns", column_count);
    Random random(column_count);
    double common = 0;
    const Matrix x = tabulate(500, column_count, [&](Index, Index j) {
      if (j == 0) common = random.normal();
      return common + random.normal() / 10;
    });
    const TrainingSet set(x);
    const TrainingColumns columns(set, {.projections = {.rotation = true}}, {});
    std::vector<Sample> samples(500);
    for (std::uint32_t row = 0; row < 500; ++row) samples[row] = {row, 1};
    std::vector<std::uint32_t> indices(column_count);
    std::iota(indices.begin(), indices.end(), 0U);
    Projections projections{columns.standardized().scales()};
    add_rotation(indices, samples, nullptr, CellReader(columns), random, projections);
    Matrix rotation = Matrix::Zero(projections.size(), column_count);
    for (Index k = 0; k < projections.size(); ++k) {
      for (const auto& [column, weight, fraction] : projections.get_terms(column_count + k))
        rotation(k, column) = weight;
    }
    for (Index k = 0; k < column_count; ++k) {
      for (Index other = 0; other < column_count; ++other) {
        CHECK(std::abs(rotation.row(k).dot(rotation.row(other)) - (k == other ? 1 : 0)) < 1e-5);
      }
    }
    const Index group_size = std::min<Index>(column_count, 3);
    CHECK(std::abs(std::abs(rotation.row(group_size - 1).sum()) - std::sqrt(group_size)) < 0.01);
  }
}

TEST(projections_use_only_the_subspace_and_no_constrained_or_categorical_column) {
  const TestData data(200);
  for (const ProjectionOptions& projections : kProjectionKinds) {
    Options options = make_classic_options(make_honest_options(12));
    options.projections = projections;
    options.columns.per_tree = 3;
    options.tree.monotone = {0, 0, 1, 0};
    Index projection_count = 0;
    const Model model = fit_regression(data.make_set(), get_column(data.y, 0), options);
    for (const auto& tree : model.forest().trees) {
      std::set<Index> used;
      tree->visit_preorder([&](const Node& node, Index) {
        if (!node.is_leaf())
          tree->visit_columns(node, [&](Index column, double) { used.insert(column); });
      });
      CHECK(used.size() <= 3);
      for (const auto& [column, weight, fraction] : tree->projections->terms) CHECK(column < 2);
      projection_count += tree->projections->size();
    }
    CHECK(projection_count > 0);
  }
}

TEST(projections_of_sparse_ranks_take_members_to_their_leaves) {
  Random random(0);
  const Matrix x = tabulate(1100, 60, [&](Index, Index j) {
    return random.below(j < 3 ? 2 : 100) > 0 ? 0 : random.below(9) == 0 ? kNaN : random.normal();
  });
  const Matrix y = tabulate(1100, 1, [&](Index i, Index) { return x(i, 0) + x(i, 1) > 0; });
  const TrainingSet set(x);
  CHECK(set.ranks().sparse() != nullptr);
  for (const ProjectionOptions& projections : kProjectionKinds) {
    Options options = make_honest_options(2);
    options.projections = projections;
    options.projections.per_node = 40;
    options.tree.max_depth = 5;
    const Model model = fit_regression(set, y, options);
    for (const auto& tree : model.forest().trees) {
      CHECK(tree->leaf_count() > 2);
      for (Index leaf = 0; leaf < tree->leaf_count(); ++leaf) {
        for (const std::uint32_t row : tree->get_members(leaf))
          CHECK(find_leaf(*tree, &x(row, 0)) == leaf);
      }
    }
  }
}

}  // namespace weald::test
