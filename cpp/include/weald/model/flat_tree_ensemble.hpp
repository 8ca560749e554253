// A forest in the form that other libraries use: arrays with an entry for each node of each tree.
#pragma once

#include <utility>
#include <vector>

#include "weald/model/model.hpp"
#include "weald/tree/summaries.hpp"

namespace weald::detail {

/// Omits the trees without members, which predict no row.
struct FlatTreeEnsemble {
  template <class T>
  using Array = Eigen::Array<T, Eigen::Dynamic, 1>;

  /// The offset of each tree's nodes, followed by the total node count.
  std::vector<std::int64_t> starts{0};
  /// The left child's index within its tree; the right child follows it. Both are -1 at a leaf.
  Array<std::int32_t> left;
  Array<std::int32_t> column;
  /// 0 at leaves and at categorical splits.
  Array<double> threshold;
  Array<bool> missing_right;
  /// The total weight of the training rows in the node's subtree.
  Array<double> cover;
  /// Nodes × outputs, with zeros at splits.
  Matrix values;
  /// Pairs of a split node and a level that it sends opposite to missing values, sorted by node.
  std::vector<std::int64_t> level_nodes;
  std::vector<std::uint32_t> levels;

  FlatTreeEnsemble(const Model& model, const Context& context) {
    model.require_capability(Capability::sum_of_trees);
    const std::vector<ScaledTree> trees = list_trees(model);
    for (const ScaledTree& source : trees)
      starts.push_back(starts.back() + std::ssize(source.tree->nodes));
    const Index node_count = starts.back();
    const auto allocate = [&](auto&... arrays) {
      (arrays.resize(node_count, arrays.cols()), ...);
      (prefer_huge_pages(arrays.data(), arrays.size() * sizeof *arrays.data()), ...);
    };
    values.resize(0, model.outputs());
    allocate(left, column, threshold, missing_right, cover, values);
    parallel_for(context, {"exporting", std::ssize(trees), 20 * static_cast<double>(node_count)},
                 [&](Index i) { write_nodes(trees[i], starts[i]); });
    for (std::size_t i = 0; i < trees.size(); ++i) {
      if (!trees[i].tree->wide_nodes.empty()) append_levels(*trees[i].tree, starts[i]);
    }
  }

 private:
  struct ScaledTree {
    const Tree* tree;
    const AnyEquation* equation;
    double factor;
  };

  /// The factors convert the sum of the terms' means to one mean over all trees.
  static std::vector<ScaledTree> list_trees(const Model& model) {
    std::vector<ScaledTree> trees;
    std::vector<double> term_sizes;
    for (const Term& term : model.state().predictor->decompose().terms) {
      for (Index i = term.trees.begin; i < term.trees.end; ++i) {
        const Tree& tree = *term.forest->trees[i];
        if (!tree.members.empty()) trees.push_back({&tree, term.equation, term.factor});
      }
      term_sizes.resize(trees.size(), static_cast<double>(trees.size() - term_sizes.size()));
    }
    for (std::size_t i = 0; i < trees.size(); ++i) {
      trees[i].factor *= static_cast<double>(trees.size()) / term_sizes[i];
    }
    return trees;
  }

  void write_nodes(const ScaledTree& source, Index offset) {
    const Tree& tree = *source.tree;
    const Matrix estimates = source.equation->compute_leaf_estimates(tree) * source.factor;
    const Index node_count = std::ssize(tree.nodes);
    Matrix masses = Matrix::Zero(node_count, 1);
    values.middleRows(offset, node_count).setZero();
    for (Index i = 0; i < node_count; ++i) {
      const Node& node = tree.nodes[i];
      const Index index = offset + i;
      if (!node.is_leaf()) {
        const SplitNode split = tree.get_split(&node);
        left[index] = static_cast<std::int32_t>(i + split.offset());
        column[index] = static_cast<std::int32_t>(split.column());
        threshold[index] = split.is_categorical() ? 0 : split.threshold();
        missing_right[index] = split.missing_right();
        continue;
      }
      left[index] = column[index] = -1;
      threshold[index] = 0;
      missing_right[index] = false;
      masses(i, 0) = tree.mass(tree.member_range(node.leaf_index()));
      values.row(index) = estimates.row(node.leaf_index());
    }
    cover.segment(offset, node_count) = compute_subtree_sums(tree, std::move(masses)).col(0);
  }

  void append_levels(const Tree& tree, Index offset) {
    for (Index i = 0; i < std::ssize(tree.nodes); ++i) {
      if (!tree.nodes[i].is_wide()) continue;
      const SplitNode split = tree.get_split(&tree.nodes[i]);
      if (!split.is_categorical()) continue;
      split.append_levels(tree.level_lists.data(), levels);
      level_nodes.resize(levels.size(), offset + i);
    }
  }
};

}  // namespace weald::detail
