// A simulated table with each type of column, and a response for each type of forest.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "weald/weald.hpp"

namespace weald::test {

using namespace detail;

template <class Cell>
Matrix tabulate(Index rows, Index columns, const Cell& cell) {
  Matrix matrix(rows, columns);
  double* out = matrix.data();
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j) *out++ = static_cast<double>(cell(i, j));
  }
  return matrix;
}

inline Matrix get_column(const Matrix& matrix, Index column) {
  return tabulate(matrix.rows(), 1, [&](Index i, Index) { return matrix(i, column); });
}

inline Matrix get_rows(const Matrix& matrix, Range rows) {
  return tabulate(rows.size(), matrix.cols(),
                  [&](Index i, Index j) { return matrix(rows.begin + i, j); });
}

/// Columns 0 and 1 are continuous, 2 has ties and NaN, and 3 has categories and NaN. The first
/// rows are the same whatever the number of rows.
struct TestData {
  static constexpr Index kColumns = 4;

  explicit TestData(Index n, std::uint64_t seed = 1)
      : x(n, kColumns),
        y(n, 2),
        w(n, 2),
        z(n, 1),
        labels(n, 2),
        time(n, 1),
        event(n, 1),
        terms(n, 4) {
    // Codes on both sides of 64, because nodes store them differently.
    constexpr std::array kCodes{0.0, 1.0, 2.0, 70.0, kNaN};
    schema.column_names = {"first", "second", "tied", "größe"};
    schema.levels[3].resize(71);
    schema.levels[3][70] = "中";
    Random random(seed);
    for (Index i = 0; i < n; ++i) {
      const double a = x(i, 0) = 2 * random.uniform() - 1;
      const double b = x(i, 1) = 2 * random.uniform() - 1;
      x(i, 2) = random.below(5) == 0 ? kNaN : static_cast<double>(random.below(4));
      const Index level = random.below(kCodes.size());
      x(i, 3) = kCodes[level];
      z(i, 0) = static_cast<double>(random.below(2));
      w(i, 0) = random.below(5) == 0 ? 1 - z(i, 0) : z(i, 0);
      w(i, 1) = random.normal();
      y(i, 0) =
          a + static_cast<double>(level % 2) + (b > 0 ? 2 * w(i, 0) : 0) + random.normal() / 2;
      y(i, 1) = std::round((b > 0 ? 4 : 1) * random.normal());
      labels(i, 0) = y(i, 0) > 1 ? 1 : 0;
      labels(i, 1) = std::floor(3 * (a + 1)) + static_cast<double>(random.below(4));
      time(i, 0) = std::ceil(-4 * std::log(1 - random.uniform()) * std::exp(a));
      event(i, 0) = random.below(4) > 0 ? 1 : 0;
      terms(i, 2) = w(i, 0) - 0.5;
      terms(i, 0) = terms(i, 2) * y(i, 0);
      terms(i, 1) = 0.2 + random.uniform() / 10;
      terms(i, 3) = event(i, 0);
    }
  }

  TestData& add_weights() {
    for (Index i = 0; i < x.rows(); ++i) weights.push_back(0.25 + static_cast<double>(i * 7 % 11));
    return *this;
  }

  /// Clusters of unequal sizes, whose rows are not adjacent.
  TestData& add_clusters() {
    for (Index i = 0; i < x.rows(); ++i) clusters.push_back(5 * (i % (i % 3 == 0 ? 7 : 22)));
    return *this;
  }

  [[nodiscard]] double weight(Index row) const { return weights.empty() ? 1 : weights[row]; }
  [[nodiscard]] TrainingSet make_set(const Context& context = {}) const {
    return {x, {weights, clusters, schema}, context};
  }

  Matrix x, y, w, z, labels, time, event, terms;
  std::vector<double> weights;
  std::vector<std::uint32_t> clusters;
  Schema schema;
};

/// Honest trees in groups of four, deep enough to have several levels on little data.
inline Options make_honest_options(Index trees, std::uint64_t seed = 0) {
  return {
      .trees = trees, .seed = seed, .rows = {.group_size = 4}, .tree = {.min_samples_split = 3}};
}

/// Breiman's options, with the tree count and seed of `base`.
inline Options make_classic_options(const Options& base) {
  Options options = Options::classic(2);
  options.trees = base.trees;
  options.first_tree = base.first_tree;
  options.seed = base.seed;
  return options;
}

/// One deterministic tree on all rows and columns.
inline Options make_single_tree_options(Index max_depth) {
  return {.trees = 1,
          .rows = {.fraction = 1, .group_size = 1, .honesty = false},
          .columns = {.per_node = kMaxColumns},
          .tree = {.min_samples_split = 2, .max_depth = max_depth, .balance = 0}};
}

}  // namespace weald::test
