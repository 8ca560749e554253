// The split search against brute force, through trees of one split.
#include "brute_force.hpp"
#include "check.hpp"
#include "reference.hpp"

namespace weald::test {
namespace {

Model fit_mean_stump(const BruteForce& node) {
  return fit_regression(node.make_set(), node.labels, node.make_stump_options());
}

Matrix make_column(const std::vector<double>& values) {
  return tabulate(std::ssize(values), 1, [&](Index i, Index) { return values[i]; });
}

TrainingSet make_categorical_set(const BruteForce& node, Index levels) {
  Schema schema;
  schema.levels[0].resize(levels);
  return {node.x, {node.weights, {}, schema}};
}

}  // namespace

TEST(small_nodes_get_the_best_split) {
  for (int seed = 0; seed < 240; ++seed) {
    const ScopedTrace numbered("seed", seed);
    const BruteForce node = make_random_node(2 + seed % 47, 1 + seed % 11, seed % 5 == 0 ? 3 : 1000,
                                             1 + seed % 3, seed);
    CHECK(node.compute_gain_ratio(fit_mean_stump(node)) > kSameSplit);
  }
}

TEST(columns_of_few_values_get_the_best_split) {
  for (int seed = 0; seed < 48; ++seed) {
    const ScopedTrace numbered("seed", seed);
    const Index rows = seed % 3 == 0 ? 1100 : 45 + 7 * seed;
    const BruteForce node =
        make_random_node(rows, 1 + seed % 10, 2 + seed % 15, 1 + seed % 7, seed);
    CHECK(node.compute_gain_ratio(fit_mean_stump(node)) > kSameSplit);
  }
}

TEST(columns_of_two_values_get_the_best_split) {
  for (int seed = 0; seed < 40; ++seed) {
    const ScopedTrace numbered("seed", seed);
    const BruteForce node = make_random_node(13 + 11 * seed, 1 + seed % 11, 2, 1 + seed % 7, seed);
    CHECK(node.compute_gain_ratio(fit_mean_stump(node)) > kSameSplit);
  }
}

TEST(every_node_of_a_small_tree_gets_its_best_split) {
  for (int seed = 0; seed < 24; ++seed) {
    const ScopedTrace numbered("seed", seed);
    const BruteForce root = make_random_node(40, 9, seed % 3 == 0 ? 3 : 1000, 1, seed & 3);
    const Model model = fit_regression(root.make_set(), root.labels, make_single_tree_options(0));
    const Tree& tree = *model.forest().trees[0];
    std::map<const Node*, std::vector<Index>> rows_in;
    for (Index row = 0; row < 40; ++row) {
      const Node* node = tree.nodes.data();
      for (; !node->is_leaf();
           node = tree.child(node, to_key(root.x(row, tree.get_column(*node))))) {
        rows_in[node].push_back(row);
      }
    }
    for (const auto& [split, rows] : rows_in) {
      BruteForce node{root.x(rows, Eigen::indexing::all), root.labels(rows, Eigen::indexing::all)};
      for (const Index row : rows) node.weights.push_back(seed % 2 == 0 ? 1 : root.weights[row]);
      Sums left = node.make_zero_sums();
      for (Index i = 0; i < node.x.rows(); ++i) {
        if (!goes_right(tree, *split, node.x(i, tree.get_column(*split)))) node.add_row(i, left);
      }
      CHECK(node.compute_gain(left, node.sum_all_rows()) >= kSameSplit * node.find_best_gain());
    }
  }
}

TEST(random_thresholds_partition_the_rows_as_prediction_does) {
  Random random(3);
  const Matrix x = tabulate(1500, 4, [&](Index i, Index j) {
    const double value =
        j == 0 ? random.uniform() : std::exp(9 * static_cast<double>(j) * random.normal());
    if (j == 2 && i % 9 == 0) return i % 2 == 0 ? kInfinity : -kInfinity;
    return j == 3 && i % 7 == 0 ? kNaN : value;
  });
  const Matrix y = tabulate(x.rows(), 1, [&](Index, Index) { return random.normal(); });
  Options options = make_single_tree_options(0);
  options.tree.random_thresholds = true;
  CHECK(is_close(fit_regression(Table(x), y, options).predict(x), y));
}

TEST(large_nodes_get_nearly_the_best_split) {
  constexpr int kNodes = 40;
  double mean = 0;
  for (int seed = 0; seed < kNodes; ++seed) {
    const ScopedTrace numbered("seed", seed);
    BruteForce node = make_random_node(seed % 5 == 0 ? 3000 : 100 + 20 * seed, 3, 100000, 1, seed);
    node.tree_options.balance = 0.05;
    const double ratio = node.compute_gain_ratio(fit_mean_stump(node));
    CHECK(ratio > 0.8);
    mean += ratio / kNodes;
  }
  CHECK(mean > 0.98);
}

TEST(a_clean_step_is_found_exactly_among_many_values) {
  for (int seed = 0; seed < 12; ++seed) {
    const ScopedTrace numbered("seed", seed);
    BruteForce node = make_random_node(200 + 250 * seed, 2, 100000, 1, seed % 2 + 8 * seed);
    node.labels = tabulate(node.x.rows(), 1,
                           [&](Index i, Index) { return node.x(i, 1) > node.x(0, 1) ? 1 : 0; });
    CHECK(is_close(fit_mean_stump(node).predict(node.x), node.labels));
  }
}

TEST(the_best_split_respects_size_constraints_and_the_penalty) {
  for (int seed = 0; seed < 90; ++seed) {
    const ScopedTrace numbered("seed", seed);
    const bool has_penalty = seed % 3 == 0;
    BruteForce node = make_random_node(20 + seed, 3, 12, 1, has_penalty ? 2 * seed : seed);
    if (has_penalty) node.tree_options.imbalance_penalty = seed;
    if (seed % 3 == 1) node.tree_options.min_samples_leaf = 9 + seed / 3;
    if (seed % 3 == 2) node.tree_options.min_weight_fraction_leaf = 0.4137;
    CHECK(node.compute_gain_ratio(fit_mean_stump(node)) > kSameSplit);
  }
}

TEST(thresholds_beside_large_ties_are_exempt_from_balance) {
  for (int seed = 0; seed < 96; ++seed) {
    const ScopedTrace numbered("seed", seed);
    BruteForce node =
        make_random_node(seed % 5 == 0 ? 20 + seed / 4 : 30 + 17 * seed, 3, 100000, 1, seed);
    node.tree_options.balance = 0.2;
    // The marked rows have a second value, missing values, or many values above or below the tie.
    for (Index i = 0; i < node.x.rows(); ++i) {
      const bool is_marked = i < 3 || i % 30 == 0;
      const auto distinct = static_cast<double>(i + 1);
      node.x(i, 1) = is_marked ? std::array{1.0, kNaN, distinct, -distinct}[seed / 8 % 4] : 0;
      node.labels(i, 0) += is_marked ? 50 : 0;
    }
    const Model stump = fit_mean_stump(node);
    CHECK(get_root_split(stump).column() == 1);
    CHECK(node.compute_gain_ratio(stump) > kSameSplit);
  }
}

TEST(a_dominant_weight_keeps_nearly_the_best_split) {
  for (int seed = 0; seed < 40; ++seed) {
    const ScopedTrace numbered("seed", seed);
    BruteForce node = make_random_node(2 + 7 * seed, 3, 12, 1, 8 * seed + 1);
    node.weights[0] = std::pow(10.0, 7 + seed % 4);
    CHECK(node.compute_gain_ratio(fit_mean_stump(node)) > 0.98);
  }
}

TEST(a_narrow_range_of_admissible_thresholds_is_found) {
  for (int seed = 0; seed < 6; ++seed) {
    const ScopedTrace numbered("seed", seed);
    BruteForce node = make_random_node(701 + 200 * seed, 2, 100000000, 1, 8 * seed);
    node.tree_options.min_samples_leaf = node.x.rows() / 2;
    const double gain = node.compute_gain(fit_mean_stump(node));
    CHECK(gain >= 0 && gain <= node.find_best_gain() + 1e-9);
  }
}

TEST(missing_values_may_go_left_right_or_alone) {
  const Matrix x = make_column({1, 2, 3, 4, kNaN, kNaN});
  for (const Matrix& y : {make_column({0, 0, 1, 1, 0, 0}), make_column({0, 0, 1, 1, 1, 1}),
                          make_column({0, 0, 0, 0, 1, 1})}) {
    CHECK(is_close(fit_regression(Table(x), y, make_single_tree_options(1)).predict(x), y));
  }
  const Matrix one_value = make_column({7, 7, 7, 7, kNaN, kNaN});
  const Model missing_split = fit_regression(Table(one_value), make_column({0, 0, 0, 0, 1, 1}),
                                             make_single_tree_options(1));
  CHECK(is_close(missing_split.predict(make_column({-kInfinity, 7, kInfinity, kNaN})),
                 make_column({0, 0, 0, 1})));
}

TEST(missing_values_unseen_in_training_go_to_the_larger_child) {
  const Matrix x = make_column({1, 2, 3, 4, 5});
  for (const Matrix& y : {make_column({9, 9, 9, 0, 0}), make_column({0, 0, 9, 9, 9})}) {
    CHECK(is_close(
        fit_regression(Table(x), y, make_single_tree_options(1)).predict(make_column({kNaN})),
        make_column({9})));
  }
}

TEST(turning_one_side_of_a_split_into_nan_keeps_the_split) {
  for (int seed = 0; seed < 32; ++seed) {
    const ScopedTrace numbered("seed", seed);
    BruteForce node = make_random_node(20 + 9 * seed, 3, 14, 2, seed & ~2);
    // A clear step, since missing values may also join the far end of the other side.
    for (Index i = 0; i < node.x.rows(); ++i) node.labels(i, 0) += node.x(i, 1) > 200 ? 9 : 0;
    const Model before = fit_mean_stump(node);
    const SplitNode root = get_root_split(before);
    for (Index i = 0; i < node.x.rows(); ++i) {
      double& value = node.x(i, root.column());
      if ((value > root.threshold()) == (seed % 3 == 0)) value = kNaN;
    }
    CHECK(have_same_partitions(before, fit_mean_stump(node)));
  }
}

TEST(thresholds_separate_adjacent_and_extreme_values) {
  constexpr double kLargest = std::numeric_limits<double>::max();
  const Matrix x = make_column({-kInfinity, -kLargest, 0, 5e-324, 1e-9, 1, std::nextafter(1.0, 2.0),
                                0x1p24, 0x1p24 + 1, kLargest / 1.5, kLargest, kInfinity});
  const Matrix y = tabulate(x.rows(), 1, [](Index i, Index) { return i; });
  for (const bool is_random : {false, true}) {
    Options options = make_single_tree_options(0);
    options.tree.random_thresholds = is_random;
    CHECK(is_close(from_bytes(to_bytes(fit_regression(Table(x), y, options))).predict(x), y));
  }
  const Model halves =
      fit_regression(Table(make_column({2, 8})), make_column({0, 1}), make_single_tree_options(1));
  CHECK(get_root_split(halves).threshold() == 5);
}

TEST(categories_get_nearly_the_best_subset) {
  for (int seed = 0; seed < 24; ++seed) {
    const ScopedTrace numbered("seed", seed);
    const int levels = 2 + seed % 5;
    const Index outputs = seed % 3 == 0 ? 2 : 1;
    BruteForce node = make_random_node(160, 1, 5, outputs, seed & ~4);
    Random random(seed);
    const Matrix effects = tabulate(levels, outputs, [&](Index, Index) { return random.normal(); });
    for (Index i = 0; i < node.x.rows(); ++i) {
      const Index level = random.below(levels);
      if (!std::isnan(node.x(i, 0))) node.x(i, 0) = static_cast<double>(level);
      for (Index k = 0; k < outputs; ++k) node.labels(i, k) += 2 * effects(level, k);
    }
    const Model stump =
        fit_regression(make_categorical_set(node, levels), node.labels, node.make_stump_options());
    CHECK(node.compute_gain(stump) / node.find_best_subset_gain(levels) >
          (outputs == 1 ? 0.98 : 0.85));
  }
}

TEST(two_groups_of_many_levels_are_separated_and_a_new_level_is_missing) {
  for (const Index levels : {3, 64, 65, 300}) {
    const ScopedTrace numbered("levels", levels);
    BruteForce node;
    node.x = tabulate(3 * levels, 1, [&](Index i, Index) { return i % levels; });
    node.labels = tabulate(3 * levels, 1, [&](Index i, Index) { return i % levels % 3 == 1; });
    const TrainingSet set = make_categorical_set(node, levels + 1);
    const Model stump = fit_regression(set, node.labels, node.make_stump_options());
    const double max_gain = node.labels.sum() * (1 - node.labels.mean());
    CHECK(node.compute_gain(stump) / max_gain > 0.85);  // beyond the bins, the search is inexact
    CHECK(is_close(fit_regression(set, node.labels, make_single_tree_options(0)).predict(node.x),
                   node.labels));
    const Matrix unknown =
        stump.predict(make_column({kNaN, static_cast<double>(levels), 1e9, -1, 1.5}));
    for (Index i = 0; i < unknown.rows(); ++i) CHECK(unknown(i, 0) == stump.predict(node.x)(0, 0));
  }
}

TEST(a_small_node_inherits_the_level_order_of_its_ancestor) {
  // The second column separates a few rows of only the lowest and highest of six levels.
  const std::vector<double> codes{3, 0, 5, 1, 4, 2};
  const auto get_position = [](Index i) { return i < 600 ? i % 6 : 5 * (i % 2); };
  BruteForce node;
  node.x = tabulate(606, 2,
                    [&](Index i, Index j) { return j == 0 ? codes[get_position(i)] : i >= 600; });
  node.labels =
      tabulate(606, 1, [&](Index i, Index) { return get_position(i) + (i < 600 ? 0 : 20); });
  const Model tree =
      fit_regression(make_categorical_set(node, 7), node.labels, make_single_tree_options(0));
  const Matrix absent_levels =
      tabulate(6, 2, [&](Index i, Index j) { return j == 0 ? codes[i] : 1; });
  CHECK(is_close(tree.predict(absent_levels), make_column({20, 20, 20, 25, 25, 25})));
}

TEST(ties_between_columns_are_broken_uniformly) {
  constexpr Index kCopies = 10;
  const TestData data(30);
  const Matrix x = tabulate(30, kCopies, [&](Index i, Index) { return data.x(i, 0); });
  Options options = make_single_tree_options(1);
  options.trees = 1000;
  const Matrix counts = count_splits(fit_regression(Table(x), data.y, options).forest(), 1);
  for (Index j = 0; j < kCopies; ++j) CHECK(std::abs(counts(0, j) - 100) < 45);  // 4.7 deviations
}

}  // namespace weald::test
