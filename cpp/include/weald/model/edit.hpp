// Modifying trees, which are shared and therefore copied first.
#pragma once

#include <memory>
#include <vector>

#include "weald/detail/parallel.hpp"
#include "weald/tree/forest.hpp"

namespace weald::detail {

/// Replaces each tree by a copy that `modify(tree_index, tree)` has changed.
template <class Modify>
Forest transform_trees(Forest forest, const Context& context, const Modify& modify) {
  parallel_for(context, {"filling", forest.size(), 5 * forest.member_count()}, [&](Index index) {
    auto tree = std::make_shared<Tree>(*forest.trees[index]);
    modify(index, *tree);
    forest.trees[index] = std::move(tree);
  });
  return forest;
}

/// Replaces each training row index by `get_index(row)`.
template <class GetIndex>
void renumber_rows(Tree& tree, const GetIndex& get_index) {
  tree.members = PackedArray::generate(std::ssize(tree.members),
                                       [&](Index i) { return get_index(tree.members[i]); });
  for (std::uint32_t& row : tree.held_out_rows) row = get_index(row);
}

/// Keeps in each leaf only the members for which `predicate(leaf, row)` holds.
template <class Predicate>
void filter_members(Tree& tree, const Predicate& predicate) {
  const std::vector<std::uint32_t> starts = tree.leaf_starts;
  std::vector<std::uint32_t> members;
  std::vector<float> masses;
  for (Index leaf = 0; leaf < tree.leaf_count(); ++leaf) {
    for (std::uint32_t i = starts[leaf]; i < starts[leaf + 1]; ++i) {
      if (!predicate(leaf, tree.members[i])) continue;
      members.push_back(tree.members[i]);
      if (!tree.masses.empty()) masses.push_back(tree.masses[i]);
    }
    tree.leaf_starts[leaf + 1] = static_cast<std::uint32_t>(members.size());
  }
  tree.members = members;
  tree.masses = masses;
  for (Node& node : tree.nodes) {
    if (!node.is_leaf()) continue;
    node = Node::make_leaf(node.leaf_index(), tree.member_range(node.leaf_index()).size() == 0);
  }
}

}  // namespace weald::detail
