// Reference implementations that follow the definitions directly.
#pragma once

#include <map>
#include <numbers>
#include <numeric>
#include <vector>

#include "data.hpp"

namespace weald::test {

/// `stored` is an element of `tree.nodes`.
inline bool goes_right(const Tree& tree, const Node& stored, double value) {
  const SplitNode node = tree.get_split(&stored);
  if (node.is_categorical()) {
    const std::vector<std::uint32_t> listed = node.levels(tree.level_lists.data());
    return (std::ranges::count(listed, value) > 0) != node.missing_right();
  }
  return std::isnan(value) ? node.missing_right() : value > node.threshold();
}

inline SplitNode get_root_split(const Model& model) {
  const Tree& tree = *model.forest().trees[0];
  return tree.get_split(tree.nodes.data());
}

/// The value of a column or of a projection.
inline double compute_feature(const Tree& tree, const double* row, Index feature) {
  if (!tree.is_projection(feature)) return row[feature];
  float sum = 0;
  for (const auto& [column, weight, fraction] : tree.projections->get_terms(feature)) {
    const auto [center, factor] = (*tree.projections->scales)[column];
    sum += weight * static_cast<float>(std::clamp((row[column] - center) * factor, -8.0, 8.0));
  }
  return sum;
}

inline Index find_leaf(const Tree& tree, const double* row) {
  const Node* node = tree.nodes.data();
  while (!node->is_leaf()) {
    const double value = compute_feature(tree, row, tree.get_column(*node));
    node += tree.get_offset(*node) + (goes_right(tree, *node, value) ? 1 : 0);
  }
  return node->leaf_index();
}

using Weights = std::vector<double>;

template <class Term>
double sum_weighted(const Weights& weights, const Term& term) {
  double sum = 0;
  for (Index i = 0; i < std::ssize(weights); ++i) {
    if (weights[i] != 0) sum += weights[i] * static_cast<double>(term(i));
  }
  return sum;
}

inline double sum_values(const Weights& weights) {
  return std::reduce(weights.begin(), weights.end());
}

/// Each of the `members`' fraction of their total mass, times its sample weight.
inline Weights compute_member_weights(const Forest& forest, const Tree& tree,
                                      const std::vector<Index>& members) {
  double mass = 0;
  for (const Index member : members) mass += tree.mass(member);
  Weights weights(forest.row_count);
  for (const Index member : members) {
    weights[tree.members[member]] +=
        tree.mass(member) / mass * forest.row_weight(tree.members[member]);
  }
  return weights;
}

inline std::vector<Index> list_indices(Range range) {
  std::vector<Index> members(range.size());
  std::iota(members.begin(), members.end(), range.begin);
  return members;
}

/// The forest weights of one query row, in total and for each usable tree.
struct Neighbours {
  Neighbours(const Forest& forest, const Matrix& x, Index row, bool out_of_bag)
      : weights(forest.row_count) {
    for (const auto& tree : forest.trees) {
      const Range members = tree->member_range(find_leaf(*tree, &x(row, 0)));
      if (members.size() == 0 || (out_of_bag && forest.is_in_bag(*tree, row))) continue;
      trees.push_back(tree.get());
      by_tree.push_back(compute_member_weights(forest, *tree, list_indices(members)));
      total += sum_values(by_tree.back());
    }
    for (const Weights& part : by_tree) {
      for (Index i = 0; i < forest.row_count; ++i) weights[i] += part[i] / total;
    }
  }

  template <class Term>
  double mean(const Term& term) const {
    return trees.empty() ? kNaN : sum_weighted(weights, term);
  }

  /// The little-bag standard error of an estimate, from each training row's influence on it.
  template <class Influence>
  double std_error(const Influence& influence) const {
    std::map<std::uint64_t, std::vector<double>> groups;
    const double centre = mean(influence);
    for (std::size_t b = 0; b < trees.size(); ++b) {
      const double sum = sum_weighted(by_tree[b], [&](Index i) { return influence(i) - centre; });
      groups[trees[b]->group].push_back(sum * static_cast<double>(trees.size()) / total);
    }
    std::erase_if(groups, [](const auto& group) { return group.second.size() < 2; });
    if (groups.size() < 2) return kNaN;
    const auto count = static_cast<double>(groups.size());
    double between = 0;
    double noise = 0;
    for (const auto& [group, values] : groups) {
      const auto size = static_cast<double>(values.size());
      const double average = sum_values(values) / size;
      between += average * average / count;
      for (const double r : values) noise += std::pow(r - average, 2) / (size * (size - 1) * count);
    }
    const double error = std::max(between, noise) * std::sqrt(2 / count);
    if (error == 0) return 0;
    const double z = (between - noise) / error;
    const double density = std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi);
    return std::sqrt(between - noise + error * density / (std::erfc(-z / std::numbers::sqrt2) / 2));
  }

  std::vector<const Tree*> trees;
  std::vector<Weights> by_tree;
  double total = 0;
  /// Sums to one, or is all zeros if no tree is usable.
  Weights weights;
};

/// Gauss-Jordan elimination on a matrix whose last column is the right-hand side.
inline std::vector<double> solve_system(Matrix system) {
  const Index n = system.rows();
  for (Index pivot = 0; pivot < n; ++pivot) {
    for (Index i = 0; i < n; ++i) {
      const double factor = i == pivot ? 0 : system(i, pivot) / system(pivot, pivot);
      for (Index j = 0; j <= n; ++j) system(i, j) -= factor * system(pivot, j);
    }
  }
  std::vector<double> solution(n);
  for (Index i = 0; i < n; ++i) solution[i] = system(i, n) / system(i, i);
  return solution;
}

/// Each leaf's members, as a set of sets, so that the order of children does not matter.
inline std::vector<std::vector<std::uint32_t>> get_partition(const Tree& tree) {
  std::vector<std::vector<std::uint32_t>> leaves;
  for (Index leaf = 0; leaf < tree.leaf_count(); ++leaf) {
    const Range members = tree.member_range(leaf);
    leaves.emplace_back(tree.members.begin() + members.begin, tree.members.begin() + members.end);
    std::ranges::sort(leaves.back());
  }
  std::ranges::sort(leaves);
  return leaves;
}

inline bool have_same_partitions(const Model& a, const Model& b) {
  const auto partition = [](const auto& tree) { return get_partition(*tree); };
  return std::ranges::equal(a.forest().trees, b.forest().trees, {}, partition, partition);
}

}  // namespace weald::test
