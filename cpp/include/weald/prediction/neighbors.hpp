// Deterministic samples of the training rows on which a query row has forest weight.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <span>
#include <vector>

#include "weald/detail/hash.hpp"
#include "weald/prediction/blocks.hpp"

namespace weald::detail {

/// `count` of the indices below `size`, evenly spaced and ascending; all if `count` is larger.
inline std::vector<std::uint32_t> select_evenly(Index count, Index size) {
  std::vector<std::uint32_t> indices(std::min(count, size));
  for (Index i = 0; i < std::ssize(indices); ++i) {
    indices[i] = static_cast<std::uint32_t>(i * size / std::ssize(indices));
  }
  return indices;
}

/// A statistic other than the model's estimate is evaluated at each row's neighbours in each call,
/// on this many trees. They are the first, because consecutive trees are fastest to look up.
inline Index count_neighbor_trees(const Forest& forest) {
  return std::min(forest.size(), 50 + forest.size() / 4);
}

/// Whether a valid query is held out and has exactly those trees.
inline bool is_neighbor_query(const Forest& forest, const Query& query) {
  const Index count = count_neighbor_trees(forest);
  return query.held_out && std::ssize(query.trees) == count && query.trees.back() == count - 1;
}

/// Reads a few members of each leaf in some of the trees, so that its cost is a fraction of one
/// prediction's, whatever the leaf sizes.
class NeighborSampler {
 public:
  explicit NeighborSampler(const Forest& forest)
      : trees_(select_evenly(std::clamp<Index>(forest.size() / 4, 12, 128), forest.size())) {}

  /// The query on the sampled trees. Its blocks are the input of `for_each_neighbor`.
  [[nodiscard]] Query restrict_query(Query query) const {
    query.trees = trees_;
    return query;
  }

  /// Calls `visit(training_row, weight)` for one row in one tree. The weights are not normalized.
  template <class Visit>
  static void for_each_neighbor(const Block& block, Index slot, Index row, const Visit& visit) {
    constexpr Index kMaxCount = 4;
    const std::uint32_t leaf = block.get_leaves(slot)[row];
    if ((leaf & kUnusable) != 0) return;
    const Tree& tree = block.tree(slot);
    Range members = tree.member_range(leaf);
    Index step = 1;
    if (const Index size = members.size(); size > kMaxCount) {
      // A systematic sample with a pseudorandom start, because the members may be sorted.
      step = ceil_div(size, kMaxCount);
      members.begin += static_cast<Index>((mix_bits(tree.seed, leaf) >> 32) * step >> 32);
    }
    double mass = 0;
    for (Index i = members.begin; i < members.end; i += step) mass += tree.mass(i);
    for (Index i = members.begin; i < members.end; i += step) {
      visit(tree.members[i], tree.mass(i) / mass * block.forest.row_weight(tree.members[i]));
    }
  }

  /// Writes rows × `count` training rows, drawn by weight, or -1 for a row without neighbours.
  void draw_neighbors(const Forest& forest, const Query& query, Index count, const Context& context,
                      std::int32_t* out) const {
    const auto draw_row = [&](const Block& block, Index row, Workspace& workspace) {
      std::vector<std::uint32_t>& candidates = workspace.counts;
      std::vector<double>& cumulative = workspace.sums;
      candidates.clear();
      cumulative.clear();
      double total = 0;
      for (Index slot = 0; slot < block.tree_count; ++slot) {
        for_each_neighbor(block, slot, row, [&](std::uint32_t neighbor, double weight) {
          candidates.push_back(neighbor);
          cumulative.push_back(total += weight);
        });
      }
      std::int32_t* result = out + (block.rows.begin + row) * count;
      std::fill_n(result, count, -1);
      for (Index k = 0; k < count && total > 0; ++k) {
        // One draw from each stratum. A fixed offset would select the same member of each leaf.
        const auto stratum = static_cast<double>(k);
        const double offset = std::fmod((stratum + 1) * std::numbers::phi, 1);
        const double level = (stratum + offset) / static_cast<double>(count) * total;
        const Index index = std::ranges::lower_bound(cumulative, level) - cumulative.begin();
        result[k] = static_cast<std::int32_t>(candidates[index]);
      }
    };
    for_each_row(forest, restrict_query(query), context, {1, 60}, draw_row);
  }

 private:
  std::vector<std::uint32_t> trees_;
};

}  // namespace weald::detail
