// The leaves of rows in a tree, with their original values and with each column permuted in turn.
#pragma once

#include <array>
#include <numeric>
#include <span>
#include <vector>

#include "weald/sampling/random.hpp"
#include "weald/tree/tree.hpp"

namespace weald::detail {

/// Interleaves the traversals of a batch of rows, so that their cache misses overlap.
class PermutedTraversal {
 public:
  static constexpr Index kBatchSize = 64;  // the bits of a word of `diverged_masks_`

  struct TraversalState {
    const Node* node;
    Key key;  // the permuted value of `column`
    std::uint32_t column;
    std::uint32_t lane;  // the row's index in the batch
  };

  /// `rows` are in random order. A random rotation of them gives each column its own permutation.
  PermutedTraversal(const Tree& tree, const Table& x, std::span<const std::uint32_t> rows,
                    std::uint64_t seed)
      : tree_(tree),
        x_(x),
        rows_(rows),
        seed_(seed),
        rotations_(x.columns(), -1),
        diverged_masks_(x.columns()) {}

  /// `batch` is a range of at most `kBatchSize` indices into `rows`.
  void traverse_batch(Range batch) {
    permuted_states_.clear();
    traverse_original(batch);
    for (const TraversalState& state : permuted_states_) diverged_masks_[state.column] = 0;
    interleave_steps(std::ssize(permuted_states_), [&](std::uint32_t index) {
      TraversalState& state = permuted_states_[index];
      if (state.node->is_leaf()) return false;
      state.node =
          find_permuted_child(state.node, rows_[batch.begin + state.lane], state.column, state.key);
      __builtin_prefetch(state.node);
      return true;
    });
  }

  [[nodiscard]] const Node* original_leaf(Index lane) const { return original_nodes_[lane]; }
  /// The leaves reached with one column permuted, where they differ from the original leaf.
  [[nodiscard]] std::span<const TraversalState> permuted_states() const { return permuted_states_; }

 private:
  /// A permuted column matters only from the first split at which it changes the row's direction.
  void traverse_original(Range batch) {
    original_nodes_.fill(tree_.nodes.data());
    interleave_steps(batch.size(), [&](std::uint32_t lane) {
      const Node* node = original_nodes_[lane];
      if (node->is_leaf()) return false;
      const Index row = rows_[batch.begin + lane];
      const Node* child = original_nodes_[lane] =
          tree_.find_child(node, [&](Index column) { return x_.key(row, column); });
      __builtin_prefetch(child);
      tree_.visit_columns(*node, [&](std::uint32_t column, double /*fraction*/) {
        const Key key = x_.key(find_donor_row(batch.begin + lane, column), column);
        const Node* permuted_child = find_permuted_child(node, row, column, key);
        const std::uint64_t bit = static_cast<std::uint64_t>(permuted_child != child) << lane;
        if ((bit & ~diverged_masks_[column]) != 0)
          permuted_states_.push_back({permuted_child, key, column, lane});
        diverged_masks_[column] |= bit;
      });
      return true;
    });
  }

  [[nodiscard]] const Node* find_permuted_child(const Node* node, Index row, Index permuted_column,
                                                Key key) const {
    return tree_.find_child(node, [&](Index column) {
      const Key original_key = x_.key(row, column);
      return column == permuted_column ? key : original_key;
    });
  }

  /// Calls `step` on each of `count` indices in rounds, and drops an index once it returns false.
  template <class Step>
  void interleave_steps(Index count, const Step& step) {
    active_.resize(count);
    std::iota(active_.begin(), active_.end(), 0);
    while (!active_.empty()) {
      std::size_t active_count = 0;
      for (const std::uint32_t index : active_) {
        if (step(index)) active_[active_count++] = index;
      }
      active_.resize(active_count);
    }
  }

  Index find_donor_row(Index i, std::uint32_t column) {
    const Index row_count = std::ssize(rows_);
    if (rotations_[column] < 0) rotations_[column] = Random(seed_ + column).below(row_count);
    i += rotations_[column];
    return rows_[i < row_count ? i : i - row_count];
  }

  const Tree& tree_;
  Table x_;
  std::span<const std::uint32_t> rows_;
  std::uint64_t seed_;
  std::vector<Index> rotations_;               // of each column, or -1 until it is needed
  std::vector<std::uint64_t> diverged_masks_;  // for each column, the lanes that have diverged
  std::array<const Node*, kBatchSize> original_nodes_{};
  std::vector<TraversalState> permuted_states_;
  std::vector<std::uint32_t> active_;
};

}  // namespace weald::detail
