// Forests on tables that are stored sparsely, against brute force and across input formats.
#include <set>

#include "brute_force.hpp"
#include "check.hpp"

namespace weald::test {
namespace {

constexpr Index kSparseRows = 300;
constexpr Index kSparseColumns = 220;

/// Column 0 has few zeros, and column 1 the codes 0 to 4. The seed's three low bits enable sample
/// weights, missing values and a balance rule.
BruteForce make_sparse_node(Index output_count, int seed) {
  Random random(seed);
  BruteForce node = make_random_node(kSparseRows, 1, 2, 1, seed);
  node.x = tabulate(kSparseRows, kSparseColumns, [&](Index, Index j) {
    if (j == 1) return static_cast<double>(random.below(5));
    if (random.below(j + 2) >= (j < 10 ? 2 : 1)) return 0.0;
    if ((seed & 2) != 0 && random.below(4) == 0) return kNaN;
    return j % 3 == 0 ? random.normal() : static_cast<double>(random.below(5) - j % 3);
  });
  const Index column = random.below(16);
  node.labels = tabulate(kSparseRows, output_count, [&](Index i, Index) {
    const double value = node.x(i, column);
    return random.normal() + (std::isnan(value) || value < 0 ? 1.5 : value / 2);
  });
  return node;
}

struct CompressedCopy {
  CompressedCopy(const Matrix& x, bool is_by_rows)
      : rows(x.rows()), columns(x.cols()), by_rows(is_by_rows) {
    for (Index line = 0; line < (by_rows ? rows : columns); ++line) {
      for (Index i = 0; i < (by_rows ? columns : rows); ++i) {
        const double value = by_rows ? x(line, i) : x(i, line);
        if (value == 0 && (line + i) % 97 != 0) continue;  // some zeros are stored
        indices.push_back(static_cast<std::int32_t>(i));
        values.push_back(value);
      }
      starts.push_back(std::ssize(values));
    }
  }

  [[nodiscard]] Table make_table() const {
    return {Compressed{starts.data(), indices.data(), values.data(), by_rows}, rows, columns};
  }

  Index rows, columns;
  bool by_rows;
  std::vector<std::int64_t> starts{0};
  std::vector<std::int32_t> indices;
  std::vector<double> values;
};

}  // namespace

TEST(a_sparse_stump_has_the_best_split) {
  for (int seed = 0; seed < 24; ++seed) {
    const ScopedTrace trace("seed", seed);
    const BruteForce node = make_sparse_node(1 + 2 * (seed / 8), seed);
    const TrainingSet set = node.make_set();
    CHECK(set.ranks().sparse() != nullptr);
    CHECK(node.compute_gain_ratio(fit_regression(set, node.labels, node.make_stump_options())) >=
          kSameSplit);
  }
}

TEST(a_sparse_stump_has_the_best_split_of_many_classes) {
  for (int seed = 0; seed < 4; ++seed) {
    BruteForce node = make_sparse_node(1, seed);
    const Matrix classes = tabulate(kSparseRows, 1, [&](Index i, Index) {
      return std::clamp(std::floor(2 * node.labels(i, 0) + 4), 0.0, 9.0);
    });
    node.labels = tabulate(kSparseRows, 10, [&](Index i, Index k) { return classes(i, 0) == k; });
    const Model stump = fit_classification(node.make_set(), classes, node.make_stump_options());
    CHECK(node.compute_gain_ratio(stump) >= kSameSplit);
  }
}

TEST(sparse_forests_do_not_depend_on_the_input_format) {
  for (int variant = 0; variant < 8; ++variant) {
    const ScopedTrace trace("variant", variant);
    BruteForce node = make_sparse_node(1, 3);
    node.weights[7] = 0;
    Options options =
        variant % 2 == 0 ? make_honest_options(2) : make_classic_options({.trees = 2});
    options.tree.random_thresholds = (variant & 2) != 0;
    Annotations annotations{node.weights};
    if (variant >= 4) annotations.schema.levels[1].resize(5);
    options.columns.per_node = variant >= 4 ? 100 : 15;
    const Model expected = fit_regression({node.x, annotations}, node.labels, options);
    const auto& trees = expected.forest().trees;
    CHECK(trees[0]->leaf_count() + trees[1]->leaf_count() > 6);
    for (const auto& tree : trees) {
      for (Index leaf = 0; leaf < tree->leaf_count(); ++leaf) {
        for (const Index member : list_indices(tree->member_range(leaf))) {
          CHECK(find_leaf(*tree, &node.x(tree->members[member], 0)) == leaf);
        }
      }
    }
    annotations.borrows_table = true;
    const CompressedCopy copy(node.x, variant % 3 == 0);
    const Model actual = fit_regression({copy.make_table(), annotations}, node.labels, options);
    CHECK(have_same_partitions(actual, expected));
    CHECK(have_same_bits(actual.predict(copy.make_table()), expected.predict(node.x)));
    CHECK(actual.forest().fingerprint == expected.forest().fingerprint);
  }
}

TEST(a_full_sparse_tree_separates_all_rows_that_differ_in_its_columns) {
  const BruteForce node = make_sparse_node(1, 2);
  for (const Index candidate_count : {Index{1}, Index{30}, kSparseColumns}) {
    Options options = make_single_tree_options(0);
    options.columns = {.per_node = candidate_count, .skip_constant = true};
    // Only the odd columns from 11 on are usable.
    for (Index j = 0; j < kSparseColumns; ++j) {
      options.columns.weights.push_back(j < 10 || j % 2 == 0 ? 0 : candidate_count == 1 ? j : 1);
    }
    std::set<std::vector<Key>> distinct_rows;
    for (Index i = 0; i < kSparseRows; ++i) {
      std::vector<Key> keys;
      for (Index j = 11; j < kSparseColumns; j += 2) keys.push_back(to_key(node.x(i, j)));
      distinct_rows.insert(keys);
    }
    const Model model = fit_regression(node.make_set(), node.labels, options);
    CHECK(model.forest().trees[0]->leaf_count() == std::ssize(distinct_rows));
  }
}

TEST(selection_sampling_includes_each_column_as_often_as_a_full_draw) {
  const ColumnSampling options{.per_node = 30};
  ColumnSampler sampler(options, 100);
  Random random(0);
  sampler.start_tree(random);
  std::map<std::uint32_t, double> counts;
  double pair_count = 0;
  constexpr int kDrawCount = 10000;
  for (int draw = 0; draw < kDrawCount; ++draw) {
    std::vector<std::uint32_t> columns{70, 3};
    sampler.start_node(random.bits());
    sampler.keep_drawn_columns(columns);
    for (const std::uint32_t column : columns) ++counts[column];
    pair_count += columns.size() == 2 ? 1 : 0;
  }
  CHECK(is_close(counts[70] / kDrawCount, 0.3, 0.012));
  CHECK(is_close(counts[3] / kDrawCount, 0.3, 0.012));
  CHECK(is_close(pair_count / kDrawCount, 0.3 * 29 / 99, 0.01));
}

}  // namespace weald::test
