// Pruning, columns drawn with replacement, absolute error and ferns, where Python cannot reach.
#include "check.hpp"
#include "data.hpp"
#include "reference.hpp"

namespace weald::test {

TEST(pruning_keeps_the_members_of_each_leaf_in_the_order_of_the_rule) {
  const TestData data(300);
  for (const bool honesty : {false, true}) {
    Options options = make_honest_options(2);
    options.rows.honesty = honesty;
    options.tree.keep_gains = true;
    const Model full = fit_quantiles(data.make_set(), data.time, options);
    options.tree.ccp_alpha = 0.9 * full.forest().trees[0]->gains[0];
    const Model pruned = fit_quantiles(data.make_set(), data.time, options);
    const Tree& tree = *pruned.forest().trees[0];
    CHECK(tree.leaf_count() > 1 && tree.leaf_count() < full.forest().trees[0]->leaf_count());
    CHECK(tree.members.size() == full.forest().trees[0]->members.size());
    for (Index leaf = 0; leaf < tree.leaf_count(); ++leaf) {
      const auto members = tree.get_members(leaf);
      CHECK(std::ranges::is_sorted(members, {}, [&](Index row) { return data.time(row); }));
      for (const Index row : members) CHECK(find_leaf(tree, &data.x(row, 0)) == leaf);
    }
  }
}

TEST(columns_with_replacement_default_to_four_thirds_of_the_columns) {
  const TestData data(60);
  Options options = Options::classic(0);
  options.trees = 2;
  options.columns.with_replacement = true;
  const auto fit_model = [&] { return to_bytes(fit_regression(data.make_set(), data.y, options)); };
  CHECK(throws("requires random_thresholds", fit_model));
  options.tree.random_thresholds = true;
  const std::string expected = fit_model();
  options.columns.per_node = 6;
  CHECK(fit_model() == expected);
}

TEST(absolute_error_and_ferns_reject_unsupported_options) {
  const TestData data(40);
  const Matrix labels = get_column(data.labels, 0);
  CHECK(throws("requires honesty=false",
               [&] { return fit_absolute_error(data.make_set(), data.y, {}); }));
  Options options = make_fern_options();
  options.tree.max_leaves = 4;
  CHECK(throws("option max_leaves", [&] { return fit_ferns(data.make_set(), labels, options); }));
  CHECK(
      throws("max_depth", [&] { return fit_ferns(data.make_set(), labels, Options::classic(1)); }));
}

TEST(ferns_never_split_on_a_column_of_zero_weight) {
  const TestData data(40);
  Options options = make_fern_options();
  options.trees = 20;
  options.columns.weights = {1, 0, 2, 1};
  const Model model = fit_ferns(data.make_set(), get_column(data.labels, 0), options);
  const std::vector<Index> counts = compute_fern_importance(model).fern_counts;
  CHECK(counts[0] > 0 && counts[1] == 0 && counts[2] > 0 && counts[3] > 0);
}

}  // namespace weald::test
