// Finds the leaf of every row of a block in every tree.
#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

#include "weald/data/zero_filter.hpp"
#include "weald/detail/buffer.hpp"
#include "weald/detail/parallel.hpp"
#include "weald/prediction/held_out.hpp"
#include "weald/tree/projection_router.hpp"
#include "weald/tree/traversal_batch.hpp"

namespace weald::detail {

/// Consecutive rows of a query, with their leaves.
struct Block {
  const Forest& forest;
  const Query& query;
  Range rows;
  Index tree_count;
  const std::uint32_t* leaves;
  const StopFlag& stop;
  /// Null unless the query is held out. Collectors then omit `get_unit(row)` from a row's leaves.
  const HeldOutIndex* held_out = nullptr;

  [[nodiscard]] Index size() const { return rows.size(); }
  [[nodiscard]] const Tree& tree(Index slot) const { return *forest.trees[query.tree_index(slot)]; }
  /// A leaf index for each row, with `kUnusable` set if the leaf is empty or the row is in bag.
  [[nodiscard]] const std::uint32_t* get_leaves(Index slot) const { return leaves + slot * size(); }
  [[nodiscard]] Key key(Index row, Index column) const {
    return query.x.key(rows.begin + row, column);
  }
  /// The sampling unit of a training row in the block.
  [[nodiscard]] std::uint32_t get_unit(Index row) const {
    return forest.get_unit(query.training_row(rows.begin + row));
  }
  [[nodiscard]] bool is_group_end(Index slot) const {
    return slot + 1 == tree_count || tree(slot + 1).group != tree(slot).group;
  }
};

/// Starts the traversals of a block in batches: one tree for many rows, or many trees for few.
class TreeTraverser {
 public:
  /// Whether the traversals read the query's table, because a copy of its rows would take longer.
  static bool reads_in_place(const Forest& forest, const Query& query) {
    const bool is_wide = forest.column_count > kKeysPerTraversal * query.tree_count(forest);
    if (!query.x.has_sparse_rows()) return is_wide;
    // Many sparse rows share the cost of writing the zeros.
    return forest.column_count > Node::kMaxColumnCount || (is_wide && query.rows() < 64);
  }

  Block traverse_block(const Forest& forest, const Query& query, Range rows, const StopFlag& stop) {
    const Index tree_count = query.tree_count(forest);
    const Index row_count = rows.size();
    leaves_.ensure_capacity(tree_count * row_count + 1);
    const Block block{forest, query, rows, tree_count, leaves_.data(), stop};
    const bool is_in_place = reads_in_place(forest, query);
    if (query.x.has_sparse_rows() && !is_in_place) {
      keys_.assign_sparse(query.x, rows);
    } else {
      keys_.assign(row_count, is_in_place ? 0 : forest.column_count,
                   [&](Index column_count, Key* out, Index row_step) {
                     if (column_count > 0) query.x.read(rows, {0, column_count}, out, row_step, 1);
                   });
    }
    is_router_assigned_ = false;
    has_zero_filter_ = query.x.has_sparse_rows() && is_in_place;
    if (has_zero_filter_) zero_filter_.assign(query.x, rows);
    const Index trees_per_batch = std::max<Index>(1, kBatchSize / row_count);
    batch_.ensure_capacity(std::max(kBatchSize, row_count));
    for (Index first = 0; first < tree_count; first += trees_per_batch) {
      stop.throw_if_requested();
      traverse_batch(block, {first, std::min(tree_count, first + trees_per_batch)}, is_in_place);
    }
    return block;
  }

  Block look_up_block(const Forest& forest, const HeldOutIndex& index, const Query& query,
                      Range rows, const StopFlag& stop) {
    const Index tree_count = query.tree_count(forest);
    leaves_.ensure_capacity(tree_count * rows.size() + 1);
    find_held_out_leaves(index, query, rows, tree_count, cursors_, leaves_.data());
    return {forest, query, rows, tree_count, leaves_.data(), stop, &index};
  }

 private:
  static constexpr Index kBatchSize = 512;
  /// Fewer rows share too few nodes, and gain more from overlapping their cache misses.
  static constexpr Index kMinRoutedRows = 8;
  /// A traversal that reads the table in place costs about as much as converting this many keys.
  static constexpr Index kKeysPerTraversal = 200;

  void traverse_batch(const Block& block, Range slots, bool is_in_place) {
    const auto row_count = static_cast<std::uint32_t>(block.size());
    std::uint32_t* leaves = &leaves_[slots.begin * row_count];
    if (block.query.out_of_bag) std::fill_n(leaves, slots.size() * row_count, ~std::uint32_t{0});
    const bool can_route =
        row_count >= kMinRoutedRows && !is_in_place && !block.query.x.is_sparse();
    if (can_route && route_projections(block, slots, leaves)) return;
    BatchFeatures features{.has_missing = keys_.has_missing()};
    Index count = 0;
    for (Index slot = slots.begin; slot < slots.end; ++slot) {
      const Tree& tree = block.tree(slot);
      features.add_tree(tree);
      count = start_traversals(block, tree, (slot - slots.begin) * row_count, count);
    }
    const auto locate = [&block, slots, row_count](std::uint32_t output) {
      const std::uint32_t offset = row_count == 1      ? output
                                   : slots.size() == 1 ? 0
                                                       : output / row_count;
      return std::pair(&block.tree(slots.begin + offset), output - offset * row_count);
    };
    const auto find_child = [&](const Node* node, std::uint32_t output) {
      const auto [tree, row] = locate(output);
      return tree->find_child(node, [&, row = row](Index column) {
        const bool is_zero = has_zero_filter_ && zero_filter_.is_zero(row, column);
        return is_zero ? kZeroKey : block.key(row, column);
      });
    };
    if (is_in_place || features.has_projections)
      return batch_.finish_in_place(count, leaves, find_child);
    const auto find_exact_child = [&](const Node* node, std::uint32_t output) {
      const auto [tree, row] = locate(output);
      return tree->find_exact_child(node, [&, row = row](Index column) {
        return keys_.get_key(row, column, [&] { return block.key(row, column); });
      });
    };
    const StepSchedule schedule = StepSchedule::choose(block.tree(slots.begin), row_count);
    std::span<const Node> next_nodes;
    if (slots.size() == 1 && schedule.later_rounds > 1 && slots.end < block.tree_count) {
      const Tree& next = block.tree(slots.end);
      next_nodes = next.nodes;
      for (std::size_t i = 0; i < next.wide_nodes.size(); i += 64 / sizeof(SplitNode)) {
        __builtin_prefetch(&next.wide_nodes[i], 0, 2);
      }
    }
    batch_.finish(count, features, schedule, next_nodes, leaves, std::cref(find_exact_child));
  }

  /// Returns false unless all the trees have projections.
  [[gnu::noinline]] bool route_projections(const Block& block, Range slots, std::uint32_t* leaves) {
    for (Index slot = slots.begin; slot < slots.end; ++slot) {
      if (!block.tree(slot).projections) return false;
    }
    if (!std::exchange(is_router_assigned_, true)) router_.assign(block.query.x, block.rows);
    for (Index slot = slots.begin; slot < slots.end; ++slot, leaves += block.size()) {
      const Tree& tree = block.tree(slot);
      const auto is_selected = [&](Index row) {
        return !block.query.out_of_bag ||
               !block.forest.is_in_bag(tree, block.query.training_row(block.rows.begin + row));
      };
      router_.route_rows(tree, is_selected, leaves);
    }
    return true;
  }

  /// Adds to `count` traversals one for each row that may use the tree, and returns their number.
  Index start_traversals(const Block& block, const Tree& tree, Index first_output, Index count) {
    const Node* root = tree.nodes.data();
    __builtin_prefetch(root);
    const Index row_count = block.size();
    const auto start = [&](Index index, Index row) {
      batch_.start_traversal(index, root, keys_.get_row(row),
                             static_cast<std::uint32_t>(first_output + row));
    };
    if (!block.query.out_of_bag) {
      for (Index row = 0; row < row_count; ++row) start(count + row, row);
      return count + row_count;
    }
    for (Index row = 0; row < row_count; ++row) {
      start(count, row);
      const Index training_row = block.query.training_row(block.rows.begin + row);
      count += block.forest.is_in_bag(tree, training_row) ? 0 : 1;
    }
    return count;
  }

  ShortKeyRows keys_;
  ProjectionRouter router_;
  bool is_router_assigned_ = false;
  ZeroFilter zero_filter_;
  bool has_zero_filter_ = false;
  TraversalBatch batch_;
  Buffer<std::uint32_t> leaves_;
  Buffer<Index> cursors_;
};

}  // namespace weald::detail
