// Projected cells and permutations against reference implementations.
#include "check.hpp"
#include "fitters.hpp"
#include "reference.hpp"

namespace weald::test {
namespace {

/// Traverses level by level, and follows both children of the splits on the `ignored` columns.
std::vector<Index> find_projected_cell(const Tree& tree, const Matrix& training, const double* row,
                                       const std::vector<std::uint32_t>& ignored) {
  std::vector<Index> cell = list_indices({0, std::ssize(tree.members)});
  for (std::vector level{tree.nodes.data()}; !level.empty();) {
    std::vector<const Node*> next;
    std::vector<Index> next_cell = cell;
    for (const Node* node : level) {
      if (node->is_leaf()) continue;
      const Node* left = node + tree.get_offset(*node);
      if (std::ranges::count(ignored, tree.get_column(*node)) > 0) {
        next.insert(next.end(), {left, left + 1});
        continue;
      }
      const bool is_right = goes_right(tree, *node, row[tree.get_column(*node)]);
      next.push_back(is_right ? left + 1 : left);
      std::erase_if(next_cell, [&](Index member) {
        return goes_right(tree, *node, training(tree.members[member], tree.get_column(*node))) !=
               is_right;
      });
    }
    if (next_cell.empty()) break;
    cell = next_cell;
    level = next;
  }
  return cell;
}

Matrix predict_projected(const Model& model, const TestData& data, const Query& query,
                         const ColumnGroups& groups, const Context& context = {}) {
  Matrix means(std::ssize(groups) * query.rows(), 2);
  ProjectedMeans collector(model.forest(), data.x, as_view(data.y), query, groups);
  collector.compute_means(context, means.data());
  return means;
}

}  // namespace

TEST(projected_means_match_the_reference_traversal) {
  const ColumnGroups groups{{0}, {3}, {1, 2}, {0, 1, 2, 3}};
  for (const char* name : {"mmd", "unpruned", "poisson"}) {
    for (const bool out_of_bag : {false, true}) {
      const ScopedTrace trace(name, out_of_bag ? 1 : 0);
      const TestData data = TestData(70).add_weights();
      const Model model = get_fitters()[name](data, make_honest_options(8), {});
      const Matrix x = out_of_bag ? data.x : TestData(20, 2).x;
      Matrix expected(4 * x.rows(), 2);
      for (Index index = 0; index < expected.rows(); ++index) {
        const Index row = index % x.rows();
        std::array<double, 3> sums{};
        for (const Tree* tree : Neighbours(model.forest(), x, row, out_of_bag).trees) {
          const Weights weights = compute_member_weights(
              model.forest(), *tree,
              find_projected_cell(*tree, data.x, &x(row, 0), groups[index / x.rows()]));
          for (const Index k : {0, 1})
            sums[k] += sum_weighted(weights, [&](Index i) { return data.y(i, k); });
          sums[2] += sum_values(weights);
        }
        for (const Index k : {0, 1}) expected(index, k) = sums[k] / sums[2];
      }
      CHECK(is_close(
          predict_projected(model, data, out_of_bag ? model.out_of_bag(x) : Query(x), groups),
          expected));
    }
  }
}

TEST(projecting_out_an_unused_column_changes_nothing) {
  const TestData data = TestData(200).add_weights();
  Options options = make_honest_options(24);
  options.columns.weights = {1, 0, 1, 1};
  const Model model = fit_distribution(data.make_set(), data.y, options, {.centering = false});
  CHECK(is_close(predict_projected(model, data, data.x, {{1}}), model.predict(data.x), 1e-13));
  const ColumnGroups groups{{0}, {2}, {3}};
  simd::limit_level(simd::Level::baseline);
  const Matrix serial = predict_projected(model, data, data.x, groups, {1});
  simd::limit_level(simd::detect_best_level());
  CHECK(have_same_bits(predict_projected(model, data, data.x, groups, {3}), serial));
}

TEST(permutation_importance_is_the_mean_loss_increase_over_all_donor_rows) {
  constexpr Index kRows = 40;
  constexpr int kSeedCount = 60;
  const TestData data(kRows);
  Options options = make_classic_options(make_honest_options(5));
  options.columns.weights = {1, 0, 1, 1};
  for (const bool is_classification : {false, true}) {
    const ScopedTrace trace(is_classification ? "classes" : "means");
    const Matrix y = get_column(is_classification ? data.labels : data.y, 0);
    const Model model = is_classification ? fit_classification(data.make_set(), y, options)
                                          : fit_regression(data.make_set(), y, options);
    const Forest& forest = model.forest();
    const Weights weights = TestData(kRows).add_weights().weights;
    std::array<double, TestData::kColumns> expected{};
    for (const auto& tree : forest.trees) {
      // The leaves are pure and the labels are 0 or 1, so misclassification equals squared error.
      const auto compute_loss = [&](Index row, Index column, Index donor) {
        std::array<double, TestData::kColumns> values{};
        std::copy_n(&data.x(row, 0), values.size(), values.begin());
        values[column] = data.x(donor, column);
        const Range members = tree->member_range(find_leaf(*tree, values.data()));
        const Weights leaf = compute_member_weights(forest, *tree, list_indices(members));
        const double mean = sum_weighted(leaf, [&](Index i) { return y(i, 0); });
        return std::pow((is_classification ? mean > 0.5 : mean) - y(row, 0), 2);
      };
      Weights oob_mask(kRows);
      for (Index i = 0; i < kRows; ++i) oob_mask[i] = forest.is_in_bag(*tree, i) ? 0 : 1;
      Weights oob_weights = oob_mask;
      for (Index i = 0; i < kRows; ++i) oob_weights[i] *= weights[i];
      for (Index j = 0; j < TestData::kColumns; ++j) {
        const auto compute_increase = [&](Index row) {
          return sum_weighted(oob_mask, [&](Index donor) { return compute_loss(row, j, donor); }) /
                     sum_values(oob_mask) -
                 compute_loss(row, j, row);
        };
        expected[j] += sum_weighted(oob_weights, compute_increase) / sum_values(oob_weights) / 5;
      }
    }
    const auto check_collector = [&](const TreeLoss& loss) {
      const PermutationCollector collector(forest, data.x, loss);
      std::array<Weights, TestData::kColumns> column_errors;
      for (int seed = 0; seed < kSeedCount; ++seed) {
        const PermutationImportance result =
            collector.compute_importance(weights, seed, false, {1});
        for (Index j = 0; j < TestData::kColumns; ++j) {
          column_errors[j].push_back(result.mean[j] - expected[j]);
        }
      }
      for (const Weights& errors : column_errors) {
        CHECK(std::abs(sum_values(errors)) <=
              4.5 * std::sqrt(sum_weighted(errors, [&](Index i) { return errors[i]; })) + 1e-9);
      }
      CHECK(is_close(column_errors[1][0], 0));
    };
    const std::array units{1.0};
    if (is_classification) {
      check_collector(make_brier_loss(ClassEquation(as_view(y), {2}, {}, true), as_view(y)));
    } else {
      check_collector(make_squared_error_loss(MeanEquation(as_view(y), {}), as_view(y), units));
    }
  }
}

TEST(permutation_importance_is_the_same_on_any_number_of_threads) {
  const TestData data(300);
  const Model model =
      fit_regression(data.make_set(), data.y, make_classic_options(make_honest_options(12)));
  const MeanEquation equation(as_view(data.y), {});
  const std::vector<double> units(data.y.cols(), 1);
  const PermutationCollector collector(model.forest(), data.x,
                                       make_squared_error_loss(equation, as_view(data.y), units));
  const PermutationImportance serial = collector.compute_importance({}, 1, true, {1});
  const PermutationImportance parallel = collector.compute_importance({}, 1, true, {3});
  CHECK(serial.tree_count == 12 && serial.mean == parallel.mean);
  CHECK(have_same_bits(serial.local, parallel.local));
}

TEST(leaf_crps_matches_its_definition) {
  const TestData data = TestData(60).add_weights();
  const Model model = fit_regression(data.make_set(), data.y, make_honest_options(1));
  const Tree& tree = *model.forest().trees[0];
  const LeafLoss loss = make_crps_loss(model.forest(), as_view(data.y))(tree, StopFlag());
  for (Index leaf = 0; leaf < tree.leaf_count(); ++leaf) {
    const Weights weights =
        compute_member_weights(model.forest(), tree, list_indices(tree.member_range(leaf)));
    for (std::uint32_t row = 0; row < 60; ++row) {
      double expected = 0;
      for (Index k = 0; k < data.y.cols(); ++k) {
        const auto compute_distance = [&](Index from) {
          const auto get_distance = [&](Index i) {
            return std::abs(data.y(i, k) - data.y(from, k));
          };
          return sum_weighted(weights, get_distance) / sum_values(weights);
        };
        expected += compute_distance(row) -
                    sum_weighted(weights, compute_distance) / sum_values(weights) / 2;
      }
      CHECK(is_close(loss(row, leaf), expected / static_cast<double>(data.y.cols()), 1e-6));
    }
  }
}

TEST(gain_fractions_read_the_gains_in_preorder) {
  const TestData data(100);
  for (const char* name : {"poisson", "extra_trees"}) {
    const Forest forest = get_fitters()[name](data, make_honest_options(1), {}).forest();
    const std::vector<float>& gains = forest.trees[0]->gains;
    const double total = sum_values({gains.begin(), gains.end()});
    std::vector<double> differences = compute_gain_fractions(forest);
    auto gain = gains.begin();
    forest.trees[0]->visit_preorder([&](const Node& node, Index) {
      if (!node.is_leaf()) differences[forest.trees[0]->get_column(node)] -= *gain++ / total;
    });
    for (const double fraction : differences) CHECK(is_close(fraction, 0));
  }
}

TEST(gain_fractions_match_the_decrease_in_squared_error) {
  const Matrix x = tabulate(8, 3, [](Index i, Index j) { return i >> j & 1; });
  const Matrix y = tabulate(8, 1, [&](Index i, Index) { return x(i, 0) + 3 * x(i, 2); });
  Options options = make_single_tree_options(0);
  options.tree.keep_gains = true;
  const std::vector<double> fractions =
      compute_gain_fractions(fit_regression(Table(x), y, options).forest());
  CHECK(is_close(fractions[0], 0.1, 1e-6) && fractions[1] == 0 &&
        is_close(fractions[2], 0.9, 1e-6));
}

}  // namespace weald::test
