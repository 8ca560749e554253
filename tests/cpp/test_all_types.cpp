// Properties of every model type.
#include <thread>

#include "check.hpp"
#include "fitters.hpp"
#include "reference.hpp"

namespace weald::test {
namespace {

/// The estimates, followed by their standard errors if the model has any.
Matrix predict_all(const Model& model, const Query& query, const Context& context = {}) {
  if (!model.has_capability(Capability::influence)) return model.predict(query, context);
  const Prediction prediction = model.predict_with_std_error(query, context);
  return concatenate_columns(prediction.estimate, prediction.std_error);
}

}  // namespace

TEST(members_are_in_the_leaf_that_their_row_reaches) {
  const TestData data = TestData(150).add_weights();
  for (const auto& [name, fitter] : get_fitters()) {
    const ScopedTrace trace(name);
    const Model model = fitter(data, make_honest_options(4), {});
    const Forest& forest = model.forest();
    std::vector<std::int32_t> leaves(forest.row_count * forest.size());
    find_leaves(forest, data.x, {}, leaves.data());
    Index split_count = 0;
    for (Index b = 0; b < forest.size(); ++b) {
      const Tree& tree = *forest.trees[b];
      split_count += tree.leaf_count() - 1;
      for (Index row = 0; row < forest.row_count; ++row) {
        CHECK(leaves[row * forest.size() + b] == find_leaf(tree, &data.x(row, 0)));
      }
      for (Index leaf = 0; leaf < tree.leaf_count(); ++leaf) {
        for (const Index member : list_indices(tree.member_range(leaf))) {
          CHECK(leaves[tree.members[member] * forest.size() + b] == leaf);
          CHECK(forest.is_in_bag(tree, tree.members[member]));
        }
      }
    }
    CHECK(split_count >= forest.size());
  }
}

TEST(paths_lead_from_each_root_to_the_leaf) {
  const TestData data(300);
  const Forest forest = fit_regression(data.make_set(), data.y, make_honest_options(3)).forest();
  const Paths paths = decision_paths(forest, data.x, {2});
  for (Index row = 0; row < forest.row_count; ++row) {
    Index position = paths.starts[row];
    Index first = 0;
    for (const auto& tree : forest.trees) {
      Index node = 0;
      for (; !tree->nodes[node].is_leaf(); ++position) {
        CHECK(paths.nodes[position] == first + node);
        const Node& split = tree->nodes[node];
        node += tree->get_offset(split) +
                (goes_right(*tree, split, data.x(row, tree->get_column(split))) ? 1 : 0);
      }
      CHECK(paths.nodes[position++] == first + node);
      CHECK(get_leaf_nodes(*tree)[find_leaf(*tree, &data.x(row, 0))] == node);
      first += std::ssize(tree->nodes);
    }
    CHECK(position == paths.starts[row + 1]);
  }
}

TEST(subtree_sums_of_ones_count_the_nodes) {
  const TestData data(80);
  const Forest forest = fit_regression(data.make_set(), data.y, make_honest_options(1)).forest();
  const Tree& tree = *forest.trees[0];
  const Index nodes = std::ssize(tree.nodes);
  const Matrix sums = compute_subtree_sums(tree, Matrix::Ones(nodes, 2));
  CHECK(nodes > 3 && sums(0, 1) == static_cast<double>(nodes));
  CHECK(sums(get_leaf_nodes(tree)[0], 0) == 1);
}

TEST(drawn_rows_repeat_as_often_as_they_were_drawn) {
  const TestData data(40);
  Options options = make_classic_options(make_honest_options(1));
  options.rows.count = 150;
  const Forest forest = fit_regression(data.make_set(), data.y, options).forest();
  const Tree& tree = *forest.trees[0];
  const std::vector<Index> rows = get_drawn_rows(forest, tree, true);
  CHECK(rows.size() == 150 && std::ranges::is_sorted(rows));
  for (Index i = 0; i < std::ssize(tree.members); ++i) {
    CHECK(static_cast<double>(std::ranges::count(rows, tree.members[i])) == tree.mass(i));
  }
  CHECK(get_drawn_rows(forest, tree, false).size() == tree.members.size());
}

TEST(out_of_bag_weights_sum_to_one_and_exclude_the_own_cluster) {
  const TestData data = TestData(80).add_weights().add_clusters();
  for (const auto& [name, fitter] : get_fitters()) {
    const ScopedTrace trace(name);
    const Model model = fitter(data, make_honest_options(12), {});
    const SparseWeights weights = model.weights(model.out_of_bag(data.x));
    CHECK(!weights.values.empty());
    for (Index row = 0; row < data.x.rows(); ++row) {
      double sum = 0;
      for (Index i = weights.starts[row]; i < weights.starts[row + 1]; ++i) {
        CHECK(weights.values[i] > 0 && data.clusters[weights.rows[i]] != data.clusters[row]);
        sum += weights.values[i];
      }
      CHECK(sum == 0 || is_close(sum, 1));
    }
  }
}

TEST(results_are_independent_of_thread_count_and_simd_level) {
  // Large enough for threads to start, and for the histograms to take several passes.
  const TestData data = TestData(2400).add_weights();
  const Matrix x = TestData(40, 2).x;
  for (const auto& [name, fitter] : get_all_fitters()) {
    const ScopedTrace trace(name);
    Options options = make_honest_options(4);
    options.rows.group_size = 2;
    options.tree.min_samples_split = 20;
    const auto run = [&, fit = fitter](simd::Level level, int threads) {
      simd::limit_level(level);
      const Model model = fit(data, options, {threads});
      return std::pair(to_bytes(model), predict_all(model, x, {threads}));
    };
    const auto baseline = run(simd::Level::baseline, 1);
    const auto vectorized = run(simd::detect_best_level(), 3);
    CHECK(baseline.first == vectorized.first);
    CHECK(have_same_bits(baseline.second, vectorized.second));
  }
}

TEST(predictions_are_independent_of_batch_and_thread) {
  const TestData data = TestData(80).add_weights();
  const Matrix x = TestData(1100, 2).x;
  Workspace shared;
  for (const auto& [name, fitter] : get_all_fitters()) {
    const ScopedTrace trace(name);
    const Model model = fitter(data, make_honest_options(16), {});
    const Matrix all = predict_all(model, x, {3});
    for (const Range rows : {Range{0, 0}, Range{1099, 1100}, Range{360, 377}}) {
      const Matrix subset = get_rows(x, rows);
      Query query(subset);
      Matrix concurrent;
      std::thread other([&, &fitted = model] { concurrent = predict_all(fitted, subset); });
      query.workspace = &shared;
      CHECK(have_same_bits(predict_all(model, query), get_rows(all, rows)));
      other.join();
      CHECK(have_same_bits(concurrent, get_rows(all, rows)));
    }
  }
}

TEST(merged_tree_batches_equal_one_forest) {
  const TestData data = TestData(60).add_clusters();
  for (const auto& [name, fitter] : get_fitters()) {
    const ScopedTrace trace(name);
    Options second_batch = make_honest_options(5);
    second_batch.first_tree = 3;
    const std::array batches{fitter(data, make_honest_options(3), {}),
                             fitter(data, second_batch, {})};
    CHECK(to_bytes(merge(batches)) == to_bytes(fitter(data, make_honest_options(8), {})));
  }
}

TEST(zero_weight_rows_have_no_effect) {
  const TestData kept = TestData(60).add_weights();
  TestData padded = TestData(90).add_weights();
  for (Index i = 60; i < 90; ++i) {
    padded.weights[i] = 0;
    padded.x(i, 0) = padded.y(i, 0) = padded.time(i, 0) = padded.terms(i, 0) = 1e200;
  }
  for (const auto& [name, fitter] : get_all_fitters()) {
    const ScopedTrace trace(name);
    CHECK(is_close(predict_all(fitter(padded, make_honest_options(8), {}), kept.x),
                   predict_all(fitter(kept, make_honest_options(8), {}), kept.x)));
  }
}

TEST(results_are_invariant_to_the_scale_of_columns_and_weights) {
  const TestData data = TestData(80).add_weights();
  TestData rescaled = data;
  for (Index i = 0; i < data.x.rows(); ++i) {
    rescaled.x(i, 0) *= 0x1p600;
    rescaled.x(i, 1) *= 0x1p-600;
    rescaled.weights[i] *= 0x1p-700;
  }
  for (const auto& [name, fitter] : get_all_fitters()) {
    const ScopedTrace trace(name);
    CHECK(have_same_bits(predict_all(fitter(rescaled, make_honest_options(8), {}), rescaled.x),
                         predict_all(fitter(data, make_honest_options(8), {}), data.x)));
  }
}

TEST(tables_too_small_to_split_give_a_valid_model) {
  for (const Index rows : {1, 2, 3}) {
    const TestData data(rows);
    for (const auto& [name, fitter] : get_all_fitters()) {
      const ScopedTrace trace(name, rows);
      const Model model = from_bytes(to_bytes(fitter(data, make_honest_options(4), {})));
      CHECK(predict_all(model, data.x).rows() == rows);
      if (!model.has_capability(Capability::out_of_bag)) continue;
      CHECK(predict_all(model, model.out_of_bag(data.x)).rows() == rows);
    }
  }
}

}  // namespace weald::test
