// The driver of the collectors on conditional distributions. It merges tied responses, and lets
// rows that reach the same large leaves share one result.
#pragma once

#include <algorithm>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "weald/prediction/blocks.hpp"
#include "weald/prediction/response_index.hpp"
#include "weald/prediction/shift.hpp"

namespace weald::detail {

/// One call of a collector.
struct DistributionCall {
  const ResponseIndex& responses;
  const Query& query;
  const Context& context;
  const Shift& shift;
  /// These two identify the function whose results are cached.
  std::string_view name;
  std::initializer_list<std::span<const double>> arguments{};
  /// False if the result depends on how a response's weight is spread over its rows.
  bool merges_ties = true;
  CollectorCost cost{1, 100};
};

/// One query row, whose leaves `workspace.weights` has selected.
class DistributionRow {
 public:
  DistributionRow(const DistributionCall& call, const DistinctLeaves& distinct,
                  const ResultKey& key, const Block& source, Index row, Workspace& buffers)
      : block(source),
        block_row(row),
        index(source.rows.begin + row),
        workspace(buffers),
        call_(call),
        distinct_(distinct),
        key_(key) {}

  /// Sets `workspace.weights` to those of the leaves that are not skipped, without normalizing
  /// them. A row may then stand for other rows with the same responses.
  [[gnu::noinline]] void sum_points() const {
    RowWeights& weights = workspace.weights;
    workspace.points.clear();
    for (LargeLeaf& leaf : weights.large_leaves()) {
      if (call_.merges_ties && !leaf.is_skipped && append_points(leaf)) weights.skip(leaf);
    }
    weights.sum_leaves(block, block_row);
    for (const auto [row, weight] : workspace.points) weights.add_weight(row, weight);
  }

  /// Appends a leaf's distinct points to `workspace.points`, or returns false if it has no list.
  [[nodiscard]] bool append_points(const LargeLeaf& leaf) const {
    return distinct_.append_points(block, block_row, leaf, workspace.removed_members,
                                   workspace.points);
  }

  /// Computes the weights and the shift. Returns false if the row has no distribution.
  [[nodiscard]] bool compute_weights() const {
    sum_points();
    workspace.weights.normalize();
    return call_.shift.start_row(index, workspace.weights);
  }

  /// Calls `compute()`, which fills `out`, unless the result is cached.
  template <class Compute>
  void fill_result(std::span<double> out, const Compute& compute) const {
    const std::optional<ResultKey> key = make_key();
    if (!key) return compute();
    call_.responses.cache.fill_result(*key, out, compute);
  }

  /// The cached values, or else those that `compute(table)` puts into an empty vector. They stay
  /// valid until the next row.
  template <class Compute>
  std::span<const double> get_table(const Compute& compute) const {
    const std::optional<ResultKey> key = make_key();
    workspace.cached_table = key ? call_.responses.cache.find(*key) : nullptr;
    if (workspace.cached_table) return *workspace.cached_table;
    workspace.table.clear();
    compute(workspace.table);
    if (key) call_.responses.cache.insert(*key, workspace.table);
    return workspace.table;
  }

  /// Whether the row is expensive, and other rows are likely to have its leaves.
  [[nodiscard]] bool is_cacheable() const {
    constexpr Index kMinPointCount = 512;
    // Over all trees, each training row has its own subset of them.
    if ((block.query.out_of_bag || block.query.held_out) && block.query.trees.empty()) return false;
    if (!distinct_.has_large_leaves()) return false;
    Index count = 0;
    for (const LargeLeaf& leaf : workspace.weights.large_leaves()) {
      count += call_.merges_ties ? distinct_.count_points(leaf) : leaf.size;
      if (count >= kMinPointCount) return true;
    }
    return false;
  }

  const Block& block;
  const Index block_row;
  /// In the query.
  const Index index;
  Workspace& workspace;

 private:
  [[nodiscard]] [[gnu::noinline]] std::optional<ResultKey> make_key() const {
    const Workspace* own = block.query.workspace;
    const bool may_allocate = own == nullptr || own->caches_one_row || block.query.rows() > 1;
    if (!may_allocate || !is_cacheable()) return {};
    ResultKey key = key_;
    key.add(call_.shift.get_inputs(index));
    key.add(block.held_out != nullptr ? block.get_unit(block_row) : ~std::uint64_t{0});
    for (Index slot = 0; slot < block.tree_count; ++slot) {
      const std::uint32_t leaf = block.get_leaves(slot)[block_row];
      if ((leaf & kUnusable) == 0) key.add(block.query.tree_index(slot) << 32 | leaf);
    }
    return key;
  }

  const DistributionCall& call_;
  const DistinctLeaves& distinct_;
  const ResultKey& key_;
};

/// Calls `collect(row)` for each query row, from several threads.
[[gnu::noinline]] inline void for_each_distribution(const DistributionCall& call,
                                                    FunctionRef<const DistributionRow&> collect) {
  const DistinctLeaves& distinct = call.responses.get_distinct_leaves(call.query, call.context);
  ResultKey key;
  if (distinct.has_large_leaves()) {
    const Shift& shift = call.shift;
    key.add_name(call.name);
    for (const auto values : call.arguments) key.add(values);
    for (const auto values :
         {shift.lower_bounds, shift.upper_bounds, shift.min_means, shift.max_means})
      key.add(values);
    for (const Index flag : shift.is_rounded) key.add(flag);
    if (call.query.workspace != nullptr && call.query.trees.empty()) {
      call.query.workspace->points.reserve(distinct.get_max_point_count());
    }
  }
  for_each_row(call.responses.forest, call.query, call.context, call.cost,
               [&](const Block& block, Index row, Workspace& workspace) {
                 workspace.weights.select_row(block, row);
                 collect(DistributionRow(call, distinct, key, block, row, workspace));
               });
}

/// For a collector that writes `width` values for each row, from its weights: `collect(row,
/// result)`. A row without a distribution gets NaN.
template <class Collect>
void fill_distribution_results(const DistributionCall& call, Index width, double* out,
                               const Collect& collect) {
  for_each_distribution(call, [&](const DistributionRow& row) {
    const std::span result(out + row.index * width, width);
    row.fill_result(result, [&] {
      if (row.compute_weights()) {
        collect(row, result.data());
      } else {
        std::ranges::fill(result, kNaN);
      }
    });
  });
}

}  // namespace weald::detail
