// The part of a forest that held-out queries of a few rows need.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "weald/detail/hash.hpp"
#include "weald/prediction/held_out.hpp"

namespace weald::detail {

/// A forest without nodes, whose only leaves are those of the held-out `rows`. A leaf with more
/// than `max_leaf_size` members keeps those rows and a random sample of that expected size.
inline Forest extract_held_out_leaves(Forest forest, std::span<const std::uint32_t> rows,
                                      Index max_leaf_size, const Context& context) {
  std::vector<bool> is_selected(forest.row_count);
  for (const std::uint32_t row : rows) is_selected[row] = true;
  parallel_for(context, {"indexing", forest.size(), 3 * forest.member_count()}, [&](Index index) {
    const Tree& source = *forest.trees[index];
    auto tree = std::make_shared<Tree>();
    Index previous_leaf = -1;
    for_each_held_out_row(forest, source, [&](std::uint32_t row, Index leaf) {
      if (!is_selected[row]) return;
      if (!forest.honest) {
        tree->held_out_rows.push_back(row);
        tree->held_out_leaves.push_back(static_cast<std::uint32_t>(tree->leaf_count()));
      } else if (std::exchange(previous_leaf, leaf) == leaf) {
        return;
      }
      const Range members = source.member_range(leaf);
      for (Index i = members.begin; i < members.end; ++i) {
        // One priority for each row makes the samples of overlapping leaves overlap too.
        const std::uint32_t member = source.members[i];
        const auto priority = static_cast<Index>(mix_bits(member) >> 32);
        if (priority * members.size() >> 32 >= max_leaf_size && !is_selected[member]) continue;
        tree->members.push_back(member);
        if (!source.masses.empty()) tree->masses.push_back(source.masses[i]);
      }
      tree->leaf_starts.push_back(static_cast<std::uint32_t>(tree->members.size()));
    });
    if (tree->leaf_count() == 0) tree->leaf_starts.push_back(0);
    forest.trees[index] = std::move(tree);
  });
  return forest;
}

}  // namespace weald::detail
