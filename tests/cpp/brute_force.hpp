// The best split of a node, by exhaustive search.
#pragma once

#include <functional>
#include <map>

#include "reference.hpp"

namespace weald::test {

/// A child's number of rows, its weight, and then its weighted labels.
using Sums = std::vector<double>;

/// The score of CART, Gini impurity and all relabelling rules.
inline double sum_squares(const Sums& sums) {
  double total = 0;
  for (std::size_t k = 2; k < sums.size(); ++k) total += sums[k] * sums[k] / sums[1];
  return total;
}

struct BruteForce {
  Matrix x;
  Matrix labels;
  Weights weights{};
  TreeOptions tree_options{.balance = 0};
  /// A split's gain is the score of both children minus that of the node. -infinity rejects it.
  std::function<double(const Sums&)> score = sum_squares;
  /// For a rule whose `score` enforces `balance` in place of the row counts: the score without it.
  std::function<double(const Sums&)> exempt_score{};
  bool balances_events = false;

  [[nodiscard]] Sums make_zero_sums() const { return Sums(2 + labels.cols()); }

  void add_row(Index row, Sums& sums) const {
    const double weight = weights.empty() ? 1 : weights[row];
    sums[0] += 1;
    sums[1] += weight;
    for (Index k = 0; k < labels.cols(); ++k) sums[2 + k] += weight * labels(row, k);
  }

  [[nodiscard]] Sums sum_all_rows() const {
    Sums totals = make_zero_sums();
    for (Index row = 0; row < x.rows(); ++row) add_row(row, totals);
    return totals;
  }

  /// Whether `balance` does not apply beside a block of `tie_count` rows with one value.
  [[nodiscard]] bool is_large_tie(Index tie_count) const {
    const double fraction =
        std::max(0.1, std::min(2 * tree_options.balance, 1 - 2 * tree_options.balance));
    return static_cast<double>(tie_count) >= fraction * static_cast<double>(x.rows());
  }

  [[nodiscard]] bool has_large_tie(Index column, double value) const {
    return is_large_tie((x.col(column).array() == value).count());
  }

  [[nodiscard]] double compute_gain(const Sums& left, const Sums& totals,
                                    bool is_exempt = false) const {
    Sums right = totals;
    for (std::size_t k = 0; k < totals.size(); ++k) right[k] -= left[k];
    const auto min_leaf = static_cast<double>(tree_options.min_samples_leaf);
    const double exempt_rows = std::max(min_leaf, 3.0);
    is_exempt &=
        std::min(left[0], right[0]) >= exempt_rows &&
        (tree_options.balance * totals[0] > exempt_rows || (balances_events && totals[0] >= 32));
    const double minimum =
        std::max(min_leaf, is_exempt || exempt_score ? 0 : tree_options.balance * totals[0]);
    const auto& child_score = is_exempt && exempt_score ? exempt_score : score;
    if (std::min(left[0], right[0]) < minimum ||
        std::min(left[1], right[1]) < tree_options.min_weight_fraction_leaf * totals[1]) {
      return -kInfinity;
    }
    return child_score(left) + child_score(right) - child_score(totals) -
           tree_options.imbalance_penalty * (1 / left[0] + 1 / right[0]);
  }

  /// Every threshold, with the missing values on either side, and alone.
  [[nodiscard]] double find_best_gain() const {
    const Sums totals = sum_all_rows();
    double best = -kInfinity;
    for (Index column = 0; column < x.cols(); ++column) {
      std::map<double, std::vector<Index>> rows_by_value;
      Sums observed = make_zero_sums();
      Sums with_missing = make_zero_sums();
      for (Index row = 0; row < x.rows(); ++row) {
        const double value = x(row, column);
        std::isnan(value) ? add_row(row, with_missing) : rows_by_value[value].push_back(row);
      }
      for (auto next = rows_by_value.begin(); next != rows_by_value.end();) {
        const std::vector<Index>& rows = (next++)->second;
        for (const Index row : rows) add_row(row, observed), add_row(row, with_missing);
        const bool is_exempt = next == rows_by_value.end() || is_large_tie(std::ssize(rows)) ||
                               is_large_tie(std::ssize(next->second));
        best = std::max({best, compute_gain(observed, totals, is_exempt),
                         compute_gain(with_missing, totals, is_exempt)});
      }
    }
    return best;
  }

  /// Every subset of the codes below `level_count` in the first column.
  [[nodiscard]] double find_best_subset_gain(int level_count) const {
    const Sums totals = sum_all_rows();
    double best = -kInfinity;
    for (int subset = 1; subset < 1 << level_count; ++subset) {
      Sums left = make_zero_sums();
      for (Index row = 0; row < x.rows(); ++row) {
        if (!std::isnan(x(row, 0)) && (subset >> static_cast<int>(x(row, 0)) & 1) != 0) {
          add_row(row, left);
        }
      }
      best = std::max(best, compute_gain(left, totals));
    }
    return best;
  }

  /// The gain of the root's split, from the leaves that the rows reach.
  [[nodiscard]] double compute_gain(const Tree& tree) const {
    if (tree.leaf_count() == 1) return -kInfinity;
    const Index column = tree.get_column(tree.nodes[0]);
    Sums left = make_zero_sums();
    double left_max = -kInfinity;
    double right_min = kInfinity;
    for (Index row = 0; row < x.rows(); ++row) {
      if (find_leaf(tree, &x(row, 0)) == 0) {
        add_row(row, left);
        left_max = std::fmax(left_max, x(row, column));
      } else {
        right_min = std::fmin(right_min, x(row, column));
      }
    }
    const bool is_exempt = right_min == kInfinity || has_large_tie(column, left_max) ||
                           has_large_tie(column, right_min);
    return compute_gain(left, sum_all_rows(), is_exempt);
  }

  [[nodiscard]] double compute_gain(const Model& stump) const {
    return compute_gain(*stump.forest().trees[0]);
  }

  /// The stump's gain divided by the best gain. If no split is admissible, 1 for a single leaf.
  [[nodiscard]] double compute_gain_ratio(const Model& stump) const {
    const double best = find_best_gain();
    if (best >= 0) return compute_gain(stump) / best;
    return stump.forest().trees[0]->leaf_count() == 1 ? 1 : 0;
  }

  [[nodiscard]] TrainingSet make_set() const { return {x, {weights}}; }
  [[nodiscard]] Options make_stump_options() const {
    Options options = make_single_tree_options(1);
    options.tree = tree_options;
    options.tree.min_samples_split = 2;
    options.tree.max_depth = 1;
    return options;
  }
};

/// Single precision may swap two splits whose gains differ by less than this.
inline constexpr double kSameSplit = 1 - 1e-4;

/// A node whose columns have at most `value_count` values. The seed's three low bits enable sample
/// weights, missing values and a balance rule. The labels are noise around a step.
inline BruteForce make_random_node(Index row_count, Index column_count, Index value_count,
                                   Index output_count, int seed) {
  Random random(seed);
  BruteForce node;
  node.x = tabulate(row_count, column_count, [&](Index, Index) {
    const double value = std::pow(static_cast<double>(random.below(value_count)), 3) - 8;
    return (seed & 2) != 0 && random.below(5) == 0 ? kNaN : value;
  });
  const Index column = random.below(column_count);
  const double step = node.x(0, column);
  node.labels = tabulate(row_count, output_count, [&](Index i, Index) {
    return random.normal() + (node.x(i, column) > step ? 0.5 : 0);
  });
  node.weights.resize((seed & 1) != 0 ? row_count : 0);
  for (double& weight : node.weights) weight = 0.1 + random.uniform();
  if ((seed & 4) != 0) node.tree_options.balance = 0.125;
  return node;
}

}  // namespace weald::test
