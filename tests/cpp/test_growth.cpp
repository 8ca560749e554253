// Row sampling, stopping criteria and input validation.
#include <set>

#include "check.hpp"
#include "fitters.hpp"
#include "reference.hpp"

namespace weald::test {
namespace {

std::set<Index> get_drawn_rows(const Forest& forest, const Tree& tree) {
  std::set<Index> rows;
  for (Index row = 0; row < forest.row_count; ++row) {
    if (forest.is_in_bag(tree, row)) rows.insert(row);
  }
  return rows;
}

Index compute_depth(const Tree& tree) {
  Index max_depth = 0;
  tree.visit_preorder([&](const Node&, Index depth) { max_depth = std::max(max_depth, depth); });
  return max_depth;
}

}  // namespace

TEST(estimation_samples_do_not_affect_the_splits) {
  for (const char* name : {"mean", "classes", "quantiles", "causal", "survival", "tweedie"}) {
    const ScopedTrace named(name);
    const TestData data = TestData(200).add_weights().add_clusters();
    const Model before = get_fitters()[name](data, make_honest_options(1), {});
    const Tree& tree = *before.forest().trees[0];
    std::vector<Index> unused_rows;
    for (Index row = 0; row < 200; ++row) {
      const bool is_member = std::ranges::count(tree.members, row) > 0;
      if (is_member || !before.forest().is_in_bag(tree, row)) unused_rows.push_back(row);
    }
    // Rotating the responses preserves their range, and therefore their scaling.
    TestData changed = data;
    for (const auto part :
         {&TestData::y, &TestData::w, &TestData::labels, &TestData::time, &TestData::event}) {
      for (std::size_t i = 0; i < unused_rows.size(); ++i) {
        for (Index k = 0; k < (data.*part).cols(); ++k) {
          (changed.*part)(unused_rows[i], k) =
              (data.*part)(unused_rows[(i + 1) % unused_rows.size()], k);
        }
      }
    }
    CHECK(tree.leaf_count() > 2);
    CHECK(have_same_partitions(before, get_fitters()[name](changed, make_honest_options(1), {})));
  }
}

TEST(pruning_leaves_no_leaf_empty) {
  const TestData data(200);
  for (const bool prune : {true, false}) {
    Options options = make_honest_options(8);
    options.tree.prune = prune;
    Index empty = 0;
    const Model model = fit_regression(data.make_set(), data.y, options);
    for (const auto& tree : model.forest().trees) {
      CHECK(tree->members.size() == 50);
      for (Index leaf = 0; leaf < tree->leaf_count(); ++leaf)
        empty += tree->member_range(leaf).size() == 0;
    }
    CHECK((empty == 0) == prune);
  }
}

TEST(a_group_of_trees_draws_from_one_half_of_the_rows) {
  const TestData data(101);
  Options options = make_honest_options(40);
  options.rows.group_size = 10;
  options.rows.fraction = 0.3;
  const Forest forest = fit_regression(data.make_set(), data.y, options).forest();
  std::map<std::uint64_t, std::set<Index>> half_samples;
  for (Index b = 0; b < forest.size(); ++b) {
    const Tree& tree = *forest.trees[b];
    CHECK(tree.group == forest.trees[b / 10 * 10]->group);
    std::set<Index> rows = get_drawn_rows(forest, tree);
    CHECK(rows.size() == 30 && tree.members.size() == 15);
    half_samples[tree.group].merge(rows);
  }
  CHECK(half_samples.size() == 4 && half_samples.begin()->second != half_samples.rbegin()->second);
  for (const auto& half : half_samples) CHECK(half.second.size() > 45 && half.second.size() <= 50);
}

TEST(a_group_of_trees_shares_a_sample_of_over_half_of_the_rows) {
  const TestData data(101);
  Options options = make_honest_options(8);
  const Model half = fit_regression(data.make_set(), data.y, options);
  options.rows.fraction = 0.8;
  options.seed += 1;
  const Model model = fit_regression(data.make_set(), data.y, options);
  const Forest& forest = model.forest();
  for (Index b = 0; b < forest.size(); ++b) {
    CHECK(get_drawn_rows(forest, *forest.trees[b]).size() == 80);
    CHECK((forest.trees[b]->in_bag == forest.trees[0]->in_bag) == (b < 4));
  }
  CHECK(detail::compute_error_scale(half.forest()) == 1);
  CHECK(detail::compute_error_scale(forest) == std::sqrt(80.0 / 21));
  CHECK(model.has_capability(Capability::standard_errors));
  CHECK(!merge(std::vector{half, model}).has_capability(Capability::standard_errors));
}

TEST(a_cluster_is_sampled_as_one_unit) {
  const TestData data = TestData(150).add_clusters();
  std::map<std::uint32_t, Index> sizes;
  for (const std::uint32_t cluster : data.clusters) ++sizes[cluster];
  Index min_size = 150;
  for (const auto& entry : sizes) min_size = std::min(min_size, entry.second);
  for (const bool equalize : {false, true}) {
    Options options = make_honest_options(8);
    options.rows.equalize_clusters = equalize;
    const Forest forest = fit_regression(data.make_set(), data.y, options).forest();
    for (const auto& tree : forest.trees) {
      std::map<std::uint32_t, Index> drawn;
      std::map<std::uint32_t, Index> members;
      for (const Index row : get_drawn_rows(forest, *tree)) ++drawn[data.clusters[row]];
      for (const Index row : tree->members) ++members[data.clusters[row]];
      CHECK(drawn.size() == 11 && members.size() == 5);
      for (const auto& [cluster, count] : drawn) CHECK(count == sizes[cluster]);
      for (const auto& [cluster, count] : members) {
        CHECK(count == (equalize ? min_size : sizes[cluster]));
      }
    }
  }
}

TEST(the_bootstrap_draws_rows_in_proportion_to_their_weights) {
  const TestData data = TestData(20).add_weights();
  Options options = make_classic_options(make_honest_options(300));
  options.tree.max_depth = 1;
  Weights draws(20);
  const Model model = fit_regression(data.make_set(), data.y, options);
  for (const auto& tree : model.forest().trees) {
    const Range all{0, std::ssize(tree->members)};
    CHECK(tree->mass(all) == 20);
    for (const Index member : list_indices(all)) draws[tree->members[member]] += tree->mass(member);
  }
  for (Index row = 0; row < 20; ++row) {
    const double expected = 6000 * data.weights[row] / sum_values(data.weights);
    CHECK(std::abs(draws[row] - expected) < 5 * std::sqrt(expected));
  }
}

TEST(balanced_trees_give_all_classes_equal_weight) {
  const TestData data(100);
  const Matrix rare = tabulate(100, 1, [](Index i, Index) { return i % 5 == 0; });
  for (const ClassBalance balance : {ClassBalance::reweight, ClassBalance::resample}) {
    Options options = make_classic_options(make_honest_options(4));
    options.rows.class_balance = balance;
    const Model model = fit_classification(data.make_set(), rare, options);
    for (const auto& tree : model.forest().trees) {
      std::array<double, 2> masses{};
      for (const Index member : list_indices({0, std::ssize(tree->members)})) {
        masses[tree->members[member] % 5 == 0 ? 1 : 0] += tree->mass(member);
      }
      CHECK(is_close(masses[0], masses[1], 1e-6));
    }
  }
}

TEST(trees_stop_at_their_limits) {
  const TestData data(200);
  const Matrix y = get_column(data.y, 0);
  const auto grow_tree = [&](const TreeOptions& tree_options) {
    Options options = make_single_tree_options(0);
    options.tree = tree_options;
    return *fit_regression(data.make_set(), y, options).forest().trees[0];
  };
  CHECK(grow_tree({.min_samples_split = 2, .balance = 0}).leaf_count() == 200);
  CHECK(grow_tree({.min_samples_split = 201}).leaf_count() == 1);
  CHECK(grow_tree({.min_samples_split = 200}).leaf_count() == 2);
  CHECK(grow_tree({.max_leaves = 7}).leaf_count() == 7);
  CHECK(compute_depth(grow_tree({.max_depth = 3})) == 3);
  for (const auto& leaf : get_partition(grow_tree({.min_samples_leaf = 9})))
    CHECK(leaf.size() >= 9);
  const Tree stump = grow_tree({.max_depth = 1, .keep_gains = true});
  double gain = 0;
  for (const auto& leaf : get_partition(stump)) {
    double deviation = 0;
    for (const Index row : leaf) deviation += y(row, 0) - y.mean();
    gain += deviation * deviation / static_cast<double>(leaf.size()) / 200;
  }
  CHECK(grow_tree({.min_gain = 0.99 * gain}).leaf_count() > 1);
  CHECK(grow_tree({.min_gain = 1.01 * gain}).leaf_count() == 1);
}

TEST(a_very_deep_tree_fits_predicts_saves_and_loads) {
  constexpr Index kRows = 400;
  const Matrix x = tabulate(kRows, 1, [](Index i, Index) { return i; });
  const Matrix y = tabulate(kRows, 1, [](Index i, Index) { return std::ldexp(1.0, 2 * i); });
  const Model model = fit_regression(Table(x), y, make_single_tree_options(0));
  CHECK(compute_depth(*model.forest().trees[0]) > kRows / 3);
  CHECK(is_close(model.predict(x), y));

  // Deeper than any fit on doubles, and deep enough to overflow the stack in a recursion.
  constexpr std::uint32_t kDepth = 100000;
  auto chain = std::make_shared<Tree>();
  TreeBuilder builder(*chain, kDepth + 1, 1);
  for (std::uint32_t row = 0; row <= kDepth; ++row) {
    if (row < kDepth) builder.add_split(0, row + 0.5, false);
    builder.add_leaf(1);
    chain->members.push_back(row);
  }
  Forest forest;
  forest.trees = {chain};
  forest.row_count = kDepth + 1;
  forest.column_count = 1;
  const Matrix rows = tabulate(kDepth + 1, 1, [](Index i, Index) { return i; });
  const Matrix last = get_rows(rows, {kDepth - 1, kDepth + 1});
  CHECK(is_close(from_bytes(to_bytes(Model(forest, Kind::mean, rows))).predict(last), last));
}

TEST(every_layout_of_a_table_gives_the_same_model) {
  Random random(1);
  const Matrix x = tabulate(60, 3, [&](Index, Index) { return random.below(5) - 2; });
  const Matrix y = TestData(60).y;
  std::vector<float> by_column;
  std::vector<std::int8_t> by_row(x.data(), x.data() + x.size());
  std::vector<std::int64_t> starts{0};
  std::vector<std::int32_t> indices;
  std::vector<double> values;
  for (Index j = 0; j < 3; ++j) {
    for (std::int32_t i = 0; i < 60; ++i) {
      by_column.push_back(static_cast<float>(x(i, j)));
      if (x(i, j) != 0) indices.push_back(i), values.push_back(x(i, j));
    }
    starts.push_back(std::ssize(values));
  }
  const std::array columns{Column::of(by_column.data()), Column::of(&by_row[1], 3),
                           Column::of(&x(0, 2), 3)};
  const Model expected = fit_regression(Table(x), y, make_honest_options(4));
  for (const Table& table :
       {Table::column_major(by_column.data(), 60, 3), Table::row_major(by_row.data(), 60, 3),
        Table(columns, 60), Table({starts.data(), indices.data(), values.data(), false}, 60, 3)}) {
    CHECK(to_bytes(fit_regression(table, y, make_honest_options(4))) == to_bytes(expected));
    CHECK(have_same_bits(expected.predict(table), expected.predict(x)));
  }
}

TEST(the_progress_callback_cancels_a_fit) {
  const TestData data(2000);
  const Context cancelling{
      2, [](const char* stage, Index, Index) { return std::string_view(stage) != "growing"; }};
  CHECK(throws<Cancelled>("cancelled", [&] {
    return fit_regression(data.make_set(), data.y, make_honest_options(100000), 0, cancelling);
  }));
}

TEST(errors_name_the_input_and_its_value) {
  TestData data(20);
  const auto fit = [&] { return fit_regression(data.make_set(), data.y, make_honest_options(4)); };
  const Model model = fit();
  CHECK(throws("has 2 columns", [&] { return model.predict(data.y); }));
  CHECK(throws("not the table", [&] { return model.out_of_bag(TestData(20, 2).x); }));
  CHECK(throws("y has 5 rows", [&] { return fit_regression(data.make_set(), TestData(5).y); }));
  CHECK(throws("trees",
               [&] { return fit_regression(data.make_set(), data.y, make_honest_options(0)); }));
  CHECK(throws("event", [&] { return fit_survival(data.make_set(), data.time, data.time); }));
  CHECK(throws("monotone", [&] {
    return fit_distribution(data.make_set(), data.y, make_monotone_options(make_honest_options(1)));
  }));
  data.y(7, 1) = kInfinity;
  CHECK(throws("y must be finite, got inf in row 7", fit));
  data.x(0, 3) = 71;
  CHECK(throws("column 3 must hold integer codes in [0, 71), got 71", fit));
  data.add_weights().weights[3] = -1;
  CHECK(throws("weights must be >= 0, got -1 in row 3", fit));
  data.weights.assign(20, 0);
  CHECK(throws("all 20 are zero", fit));
}

TEST(errors_name_the_option_and_its_value) {
  const TestData data(20);
  const auto rejects = [&](const Options& options, std::string_view message) {
    return throws(message, [&] { return fit_regression(data.make_set(), data.y, options); });
  };
  CHECK(rejects({.rows = {.group_size = -3}}, "group_size must be >= 0, got -3"));
  CHECK(rejects({.rows = {.fraction = 1, .group_size = 2}}, "got fraction=1"));
  CHECK(rejects({.rows = {.honesty_fraction = kNaN}}, "must be in (0, 1), got nan"));
  CHECK(rejects({.columns = {.weights = {1, 2}}}, "for each column: expected 4, got 2"));
  CHECK(rejects({.tree = {.balance = 0.6}}, "balance must be in [0, 0.5], got 0.6"));
  CHECK(format_message(~std::uint64_t{0}, std::string(" "), -1e300) ==
        "18446744073709551615 -1e+300");
}

}  // namespace weald::test
