// Runs a collector over a query in blocks of bounded memory. A row's prediction never depends on
// its block, because each row sums its trees in the same order.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "weald/data/extended_rows.hpp"
#include "weald/prediction/held_out_moments.hpp"
#include "weald/prediction/leaf_scatters.hpp"
#include "weald/prediction/leaf_search.hpp"
#include "weald/prediction/little_bags.hpp"
#include "weald/prediction/result_cache.hpp"
#include "weald/prediction/row_weights.hpp"
#include "weald/prediction/smoothing_bias.hpp"

namespace weald {
namespace detail {

/// What a synthetic forest keeps for one batch of rows.
struct SyntheticBuffers {
  ExtendedRows rows;
  std::vector<double> estimates;
  std::vector<std::uint32_t> training_rows;
};

}  // namespace detail

/// The scratch memory of one thread. Any number of calls and models may reuse it, one at a time.
struct Workspace {
  detail::TreeTraverser traverser;
  detail::RowWeights weights;
  detail::BitSorter sorter;
  detail::LittleBags bags;
  detail::HeldOutMoments held_out_moments;
  std::vector<detail::NeighborDeviations> neighbor_deviations;
  std::vector<std::uint32_t> counts;
  std::vector<std::uint32_t> cache_rows;
  std::vector<double> cache;
  std::vector<double> sums;
  std::vector<double> states;
  std::vector<double> scratch;
  /// Whether a call for one row may allocate, to cache its result for rows in the same large
  /// leaves.
  bool caches_one_row = false;
  /// For large leaves.
  detail::LeafSearch search;
  detail::ScatterSum scatter_sum;
  std::vector<detail::WeightedRow> points;
  std::vector<detail::WeightedRow> removed_members;
  std::vector<double> table;
  detail::ResultCache::Result cached_table;
  /// Composite models keep these across the calls on their components.
  std::vector<double> stage_estimates;
  std::vector<double> offsets;
  detail::SyntheticBuffers synthetic;
};

namespace detail {

struct CollectorCost {
  /// Doubles that the collector holds for each row of a block.
  Index width = 1;
  /// Its approximate time for one row in one tree.
  double nanoseconds = 30;
};

/// The body of `for_each_block`, which all collectors share.
[[gnu::noinline]] inline void run_blocks(
    const Forest& forest, const Query& query, const Context& context, CollectorCost cost,
    const std::function<void(const Block&, Workspace&)>& collect) {
  query.validate(forest);
  const Index row_count = query.rows();
  const Index tree_count = query.tree_count(forest);
  const double nanoseconds =
      static_cast<double>(row_count) * (static_cast<double>(tree_count) * cost.nanoseconds +
                                        static_cast<double>(forest.column_count));
  // Large blocks reuse each tree while it is in the cache, but their keys must stay cached too.
  constexpr Index kKeysPerFilteredRow = 512;
  const bool is_filtered =
      query.x.has_sparse_rows() && TreeTraverser::reads_in_place(forest, query);
  const Index keys_per_row = is_filtered ? kKeysPerFilteredRow : forest.column_count;
  const Index max_block_size =
      std::clamp<Index>(std::min({(Index{1} << 18) / keys_per_row, (Index{1} << 21) / tree_count,
                                  (Index{1} << 17) / cost.width}),
                        1, 8192);
  const bool is_serial = query.workspace != nullptr || ParallelJob{"", 1, nanoseconds}.is_small();
  const Index thread_count = is_serial ? 1 : context.thread_count();
  const Index block_count = ceil_div(row_count, max_block_size * thread_count) * thread_count;
  const Index block_size = std::max<Index>(1, ceil_div(row_count, std::max<Index>(1, block_count)));
  const HeldOutIndex* index = query.held_out ? &get_held_out_index(forest, context) : nullptr;
  const auto run_block = [&](Index item, Workspace& workspace, const StopFlag& stop) {
    const Range rows = Range::make_chunk(item, block_size, row_count);
    TreeTraverser& traverser = workspace.traverser;
    collect(index != nullptr ? traverser.look_up_block(forest, *index, query, rows, stop)
                             : traverser.traverse_block(forest, query, rows, stop),
            workspace);
  };
  // One row stays on the calling thread, because starting another takes longer than most rows do.
  const ParallelJob job{"predicting", ceil_div(row_count, block_size),
                        row_count > 1 ? nanoseconds : 0};
  if (query.workspace != nullptr) {
    ThreadTeam team(job);
    team.run_inline(context, [&] {
      team.process_items([&](Index item) { run_block(item, *query.workspace, team.stop()); });
    });
    return;
  }
  run_workers(context, job, [&](const StopFlag& stop) {
    return [&, workspace = Workspace()](Index item) mutable {
      run_block(item, workspace, stop);
      workspace.weights.release_memory(forest);
    };
  });
}

/// Calls `collect(block, workspace)` for each block, from several threads.
template <class Collect>
void for_each_block(const Forest& forest, const Query& query, const Context& context,
                    CollectorCost cost, const Collect& collect) {
  run_blocks(forest, query, context, cost, std::cref(collect));  // a reference never allocates
}

/// Calls `collect(block, row, workspace)` for each row of each block, where `row` starts at 0.
template <class Collect>
void for_each_row(const Forest& forest, const Query& query, const Context& context,
                  CollectorCost cost, const Collect& collect) {
  for_each_block(forest, query, context, cost, [&](const Block& block, Workspace& workspace) {
    for (Index row = 0; row < block.size(); ++row) {
      block.stop.throw_if_requested();
      collect(block, row, workspace);
    }
  });
}

/// Calls `collect(row, workspace)` for each query row, after computing `workspace.weights`.
template <class Collect>
void for_each_weighted_row(const Forest& forest, const Query& query, const Context& context,
                           const Collect& collect) {
  for_each_row(forest, query, context, {1, 100},
               [&](const Block& block, Index row, Workspace& workspace) {
                 workspace.weights.compute_row(block, row);
                 collect(block.rows.begin + row, workspace);
               });
}

/// Writes each row's leaf index in each tree, or -1 where the row is in bag: rows × trees.
inline void find_leaves(const Forest& forest, const Query& query, const Context& context,
                        std::int32_t* out) {
  for_each_block(forest, query, context, {}, [&](const Block& block, Workspace&) {
    for (Index row = 0; row < block.size(); ++row) {
      for (Index slot = 0; slot < block.tree_count; ++slot) {
        const std::uint32_t leaf = block.get_leaves(slot)[row];
        out[(block.rows.begin + row) * block.tree_count + slot] =
            static_cast<std::int32_t>(leaf == ~0U ? leaf : leaf & ~kUnusable);
      }
    }
  });
}

}  // namespace detail
}  // namespace weald
