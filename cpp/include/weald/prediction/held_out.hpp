// Finds the leaves of training rows without their covariates; see `Query::held_out`.
#pragma once

#include <algorithm>
#include <limits>
#include <numeric>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "weald/detail/parallel.hpp"
#include "weald/prediction/query.hpp"

namespace weald::detail {

/// Calls `visit(row, leaf)` for each row that the tree can predict without the row's sampling unit.
template <class Visit>
void for_each_held_out_row(const Forest& forest, const Tree& tree, const Visit& visit) {
  const auto has_other_unit = [&](Index leaf, std::uint32_t row) {
    return std::ranges::any_of(tree.get_members(leaf), [&](std::uint32_t member) {
      return forest.get_unit(member) != forest.get_unit(row);
    });
  };
  for (std::size_t i = 0; i < tree.held_out_rows.size(); ++i) {
    const std::uint32_t row = tree.held_out_rows[i];
    if (has_other_unit(tree.held_out_leaves[i], row)) visit(row, tree.held_out_leaves[i]);
  }
  for (std::uint32_t leaf = 0; forest.honest && leaf < tree.leaf_count(); ++leaf) {
    const auto members = tree.get_members(leaf);
    if (members.empty() || !has_other_unit(leaf, members[0])) continue;
    for (const std::uint32_t row : members) visit(row, leaf);
  }
}

/// Whether a held-out row is the only member of its sampling unit in its leaf, with a mass of 1.
inline bool has_plain_members(const Forest& forest, const Tree& tree) {
  return forest.honest && forest.row_units.empty() && tree.masses.empty();
}

inline auto index_large_leaves(const Forest& forest, const Tree& tree) {
  const auto index_leaf = [&](Index leaf) {
    std::optional result(HeldOutIndex::LargeLeaf{tree.mass(tree.member_range(leaf)), {}});
    if (has_plain_members(forest, tree)) return result;
    std::vector<std::uint64_t> keys;
    for (const std::uint32_t row : tree.get_members(leaf)) {
      keys.push_back(std::uint64_t{forest.get_unit(row)} << 32 | keys.size());
    }
    if (std::ranges::is_sorted(keys)) return result;
    std::ranges::sort(keys);
    result->order = PackedArray::generate(std::ssize(keys), [&](Index i) { return keys[i]; });
    return result;
  };
  return LeafMap<HeldOutIndex::LargeLeaf>::from_large_leaves(tree, kMaxSmallLeafSize, index_leaf);
}

/// A counting sort by row, in which each thread takes a range of trees.
[[gnu::noinline]] inline HeldOutIndex build_held_out_index(const Forest& forest,
                                                           const Context& context) {
  constexpr Index kMaxLeafCount = std::numeric_limits<std::uint32_t>::max();
  HeldOutIndex index;
  index.first_leaves.assign(1, 0);
  for (const auto& tree : forest.trees) {
    const Index end = index.first_leaves.back() + tree->leaf_count();
    require(end < kMaxLeafCount, "a held-out query requires a forest of fewer than ", kMaxLeafCount,
            " leaves, got at least ", end);
    index.first_leaves.push_back(static_cast<std::uint32_t>(end));
  }
  index.large_leaves.resize(forest.size());

  // Each chunk has a cursor for each row, so it must have many more members than there are rows.
  const double member_count = forest.member_count();
  const Index chunk_size = ceil_div(
      forest.size(), std::clamp<Index>(static_cast<Index>(member_count) / (16 * forest.row_count),
                                       1, context.thread_count()));
  std::vector cursors(ceil_div(forest.size(), chunk_size), std::vector<Index>(forest.row_count));
  const auto for_each_tree = [&](const auto& visit) {
    const ParallelJob job{"indexing", std::ssize(cursors), 5 * member_count};
    run_workers(context, job, [&](const StopFlag& stop) {
      return [&](Index chunk) {
        const Range trees = Range::make_chunk(chunk, chunk_size, forest.size());
        for (Index tree = trees.begin; tree < trees.end; ++tree) {
          stop.throw_if_requested();
          visit(tree, cursors[chunk].data());
        }
      };
    });
  };
  for_each_tree([&](Index tree, Index* counts) {
    index.large_leaves[tree] = index_large_leaves(forest, *forest.trees[tree]);
    for_each_held_out_row(forest, *forest.trees[tree], [=](Index row, Index) { ++counts[row]; });
  });
  index.row_starts.assign(1, 0);
  for (Index row = 0; row < forest.row_count; ++row) {
    Index end = index.row_starts.back();
    for (std::vector<Index>& chunk : cursors) end += std::exchange(chunk[row], end);
    index.row_starts.push_back(end + 1);
  }
  const std::uint32_t end_marker = index.first_leaves.back();
  index.leaves = PackedArray(index.row_starts.back(), end_marker);
  for (const Index end : index.row_starts | std::views::drop(1))
    index.leaves.set(end - 1, end_marker);
  for_each_tree([&](Index tree, Index* next) {
    const std::uint32_t first_leaf = index.first_leaves[tree];
    for_each_held_out_row(forest, *forest.trees[tree], [&](Index row, std::uint32_t leaf) {
      index.leaves.set(next[row]++, first_leaf + leaf);
    });
  });
  return index;
}

inline const HeldOutIndex& get_held_out_index(const Forest& forest, const Context& context) {
  return forest.held_out_index.get_or_compute(
      [&] { return build_held_out_index(forest, context); });
}

/// Writes trees × rows leaf indices, with all bits set where a tree has no leaf for the row.
[[gnu::noinline]] inline void find_held_out_leaves(const HeldOutIndex& index, const Query& query,
                                                   Range rows, Index tree_count,
                                                   Buffer<Index>& cursors, std::uint32_t* out) {
  const auto get_start = [&](Index row, Index offset) {
    return index.row_starts[query.training_row(rows.begin + row) + offset];
  };
  const auto leaves = index.leaves.begin();
  cursors.ensure_capacity(rows.size());
  for (Index row = 0; row < rows.size(); ++row) cursors[row] = get_start(row, 0);
  for (Index slot = 0; slot < tree_count; ++slot) {
    const std::uint32_t begin = index.first_leaves[query.tree_index(slot)];
    const std::uint32_t end = index.first_leaves[query.tree_index(slot) + 1];
    for (Index row = 0; row < rows.size(); ++row) {
      Index cursor = cursors[row];
      if (leaves[cursor] < begin) {
        cursor = std::ranges::lower_bound(leaves + cursor, leaves + get_start(row, 1), begin).index;
      }
      const auto is_found = static_cast<std::uint32_t>(leaves[cursor] < end);
      *out++ = (leaves[cursor] - begin) | (is_found - 1);
      cursors[row] = cursor + is_found;
    }
  }
}

/// Calls `visit(row, mass)` for the members of a leaf of the held-out `training_row` that belong to
/// its sampling unit. Returns the mass of the whole leaf.
template <class Visit>
double for_each_unit_member(const Forest& forest, const HeldOutIndex& index, Index tree_index,
                            Index leaf, Index training_row, const Visit& visit) {
  const Tree& tree = *forest.trees[tree_index];
  const Range range = tree.member_range(leaf);
  if (has_plain_members(forest, tree)) {
    visit(static_cast<std::uint32_t>(training_row), 1.0);
    return tree.mass(range);
  }
  const std::uint32_t unit = forest.get_unit(training_row);
  const HeldOutIndex::LargeLeaf* large = index.large_leaves[tree_index].find(leaf);
  const auto get_member = [&](Index position) {
    return range.begin +
           (large == nullptr || large->order.empty() ? position : large->order[position]);
  };
  const auto get_unit = [&](Index position) {
    return forest.get_unit(tree.members[get_member(position)]);
  };
  const auto positions = std::views::iota(0, static_cast<int>(range.size()));
  Index position = 0;
  if (large != nullptr)
    position = std::ranges::lower_bound(positions, unit, {}, get_unit) - positions.begin();
  for (; position < range.size(); ++position) {
    if (get_unit(position) == unit) {
      visit(tree.members[get_member(position)], tree.mass(get_member(position)));
    } else if (large != nullptr) {
      break;
    }
  }
  return large != nullptr ? large->mass : tree.mass(range);
}

}  // namespace weald::detail
