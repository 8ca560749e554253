// The nodes on each row's decision path, by their indices in `Tree::nodes`.
#pragma once

#include <bit>
#include <utility>
#include <vector>

#include "weald/detail/checks.hpp"
#include "weald/detail/parallel.hpp"
#include "weald/detail/ragged_array.hpp"
#include "weald/limits.hpp"
#include "weald/prediction/concatenate_rows.hpp"
#include "weald/prediction/query.hpp"

namespace weald {

/// Compressed sparse rows: query rows × the nodes of the query's trees, one tree after another.
struct Paths {
  std::vector<std::int64_t> starts;
  std::vector<std::int32_t> nodes;
};

namespace detail {

/// The node of each leaf, from left to right.
inline std::vector<Index> get_leaf_nodes(const Tree& tree) {
  // Splits write to an extra element, because a branch on each node would be mispredicted.
  const Index extra_index = tree.leaf_count();
  std::vector<Index> nodes(extra_index + 1);
  for (Index i = 0; i < std::ssize(tree.nodes); ++i) {
    const Index is_leaf = tree.nodes[i].is_leaf() ? 1 : 0;
    nodes[extra_index + is_leaf * (tree.nodes[i].leaf_index() - extra_index)] = i;
  }
  nodes.pop_back();
  return nodes;
}

/// Appends one tree, whose root has the index `root_index`, to the paths of `rows`. The traversals
/// are interleaved, so that none stalls on the load of its next node.
inline void extend_paths(const Tree& tree, Index root_index, const Table& x, Range rows,
                         RaggedArray<std::int32_t>& paths) {
  std::vector<std::pair<Index, const Node*>> states(rows.size());
  for (Index i = 0; i < rows.size(); ++i) states[i] = {rows.begin + i, tree.nodes.data()};
  while (!states.empty()) {
    std::size_t active_count = 0;
    for (const auto& state : states) {
      const auto [row, node] = state;  // a copy, because its element may be overwritten next
      paths[row].push_back(static_cast<std::int32_t>(root_index + (node - tree.nodes.data())));
      states[active_count] = {
          row, tree.find_child(node, [&, row = row](Index column) { return x.key(row, column); })};
      active_count += node->is_leaf() ? 0 : 1;
    }
    states.resize(active_count);
  }
}

}  // namespace detail

inline Paths decision_paths(const Forest& forest, const Query& query, const Context& context = {}) {
  constexpr Index kChunkSize = 128;
  query.validate(forest);
  detail::require(!query.out_of_bag, "decision paths require out_of_bag=false, got true");
  const Index row_count = query.rows();
  const Index tree_count = query.tree_count(forest);
  const auto get_tree = [&](Index slot) -> const Tree& {
    return *forest.trees[query.tree_index(slot)];
  };
  std::vector<Index> root_indices{0};
  Index typical_length = 0;
  for (Index slot = 0; slot < tree_count; ++slot) {
    root_indices.push_back(root_indices.back() + std::ssize(get_tree(slot).nodes));
    typical_length += static_cast<Index>(std::bit_width(get_tree(slot).nodes.size())) + 2;
  }
  detail::require_count(root_indices.back(), kMaxRows, "nodes");
  detail::RaggedArray<std::int32_t> paths(row_count);
  const detail::ParallelJob job{"predicting", detail::ceil_div(row_count, kChunkSize),
                                5 * static_cast<double>(row_count * typical_length)};
  detail::run_workers(context, job, [&](const detail::StopFlag& stop) {
    return [&](Index item) {
      const Range rows = Range::make_chunk(item, kChunkSize, row_count);
      for (Index row = rows.begin; row < rows.end; ++row) paths[row].reserve(typical_length);
      for (Index slot = 0; slot < tree_count; ++slot) {
        stop.throw_if_requested(16 * rows.size());
        detail::extend_paths(get_tree(slot), root_indices[slot], query.x, rows, paths);
      }
    };
  });
  return {detail::compute_row_offsets(paths), detail::concatenate_rows(paths, context)};
}

}  // namespace weald
