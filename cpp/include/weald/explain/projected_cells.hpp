// A tree's cells when its splits on some columns are ignored (Bénard, Da Veiga and Scornet 2022).
//
// From the first ignored split on its path, a query follows both children of every ignored split,
// a level at a time. Its cell is the rows that take its direction at every other split it reaches,
// down to the last level at which any row is left.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "weald/detail/parallel.hpp"
#include "weald/tree/tree.hpp"

namespace weald::detail {

class ProjectedCells {
 public:
  ProjectedCells(const Table& training, const Table& queries, const StopFlag& stop)
      : training_(training), queries_(queries), stop_(stop), key_ranges_(training.columns()) {}

  /// Calls `visit(cell, cell_queries)` so that each query below `root` is visited once. A cell is a
  /// span of indices into `tree.members`. Both `members` and `queries` are reordered.
  template <class IsIgnored, class Visit>
  void for_each_cell(const Tree& tree, const Node* root, std::span<std::uint32_t> members,
                     std::span<std::uint32_t> queries, const IsIgnored& is_ignored,
                     const Visit& visit) {
    nodes_.assign(1, {root, 0});
    pending_subsets_.assign(1, {members, queries, members, 0, 1});
    while (!pending_subsets_.empty()) {
      Subset subset = pending_subsets_.back();
      pending_subsets_.pop_back();
      nodes_.resize(subset.end);
      while (apply_next_split(tree, subset, is_ignored)) {
      }
      visit(subset.members.empty() ? subset.level_members : subset.members, subset.queries);
    }
  }

 private:
  struct PendingSplit {
    const Node* node;
    Index level;
  };

  /// Rows and queries that have taken the same directions so far. Their frontier is the queue
  /// `nodes_[next, end)`, which starts with the remaining splits of `level`.
  struct Subset {
    std::span<std::uint32_t> members;
    std::span<std::uint32_t> queries;
    std::span<std::uint32_t> level_members;  // `members` at the start of the level
    std::size_t next;
    std::size_t end;
    Index level = -1;
    /// The splits since the last pruning that sent all rows and queries the same way.
    Index idle_count = 0;
  };

  /// The keys of a subset in one column.
  struct KeyRange {
    Index pruning = -1;  // for which it is valid
    Key min = 0;
    Key max = 0;
    bool has_missing = false;
  };

  /// Applies the next split of the frontier. Returns false once the cell is final.
  template <class IsIgnored>
  bool apply_next_split(const Tree& tree, Subset& subset, const IsIgnored& is_ignored) {
    if (subset.members.empty()) return false;
    if (is_worth_pruning(subset)) prune_frontier(tree, subset, is_ignored);
    if (subset.next == nodes_.size()) return false;
    if (nodes_[subset.next].level != subset.level) {
      if (subset.members.size() == 1) return false;
      sort_frontier(subset);
      subset.level_members = subset.members;
      subset.level = nodes_[subset.next].level;
    }
    const Node* node = nodes_[subset.next++].node;
    const Node* left = node + tree.get_offset(*node);
    if (is_ignored(tree.get_column(*node))) {
      enqueue_split(left, subset);
      enqueue_split(left + 1, subset);
      return true;
    }
    stop_.throw_if_requested(std::ssize(subset.members) + std::ssize(subset.queries));
    const SplitNode split = tree.get_split(node);
    const std::size_t left_query_count =
        partition_items(tree, split, queries_, subset.queries, [](Index query) { return query; });
    const std::size_t left_member_count =
        partition_items(tree, split, training_, subset.members,
                        [rows = tree.members.decoder()](Index member) { return rows[member]; });
    const std::size_t left_count = left_query_count + left_member_count;
    if (left_count == 0 || left_count == subset.queries.size() + subset.members.size())
      ++subset.idle_count;
    Subset right = subset;
    right.queries = subset.queries.subspan(left_query_count);
    right.members = subset.members.subspan(left_member_count);
    if (left_query_count == 0) {
      subset = right;
      enqueue_split(left + 1, subset);
      return true;
    }
    if (!right.queries.empty()) defer_subset(right, left + 1, subset);
    subset.queries = subset.queries.first(left_query_count);
    subset.members = subset.members.first(left_member_count);
    enqueue_split(left, subset);
    return true;
  }

  /// The `pending` subset keeps the queue, and `current` continues with a copy appended to it.
  void defer_subset(Subset pending, const Node* child, Subset& current) {
    const std::size_t shared_end = nodes_.size();
    enqueue_split(child, pending);
    pending.end = nodes_.size();
    pending_subsets_.push_back(pending);
    for (std::size_t i = pending.next; i < shared_end; ++i) {
      const PendingSplit split = nodes_[i];
      nodes_.push_back(split);
    }
    current.next = pending.end;
  }

  void enqueue_split(const Node* node, const Subset& subset) {
    if (!node->is_leaf()) nodes_.push_back({node, subset.level + 1});
  }

  void sort_frontier(const Subset& subset) {
    const auto frontier = std::span(nodes_).subspan(subset.next);
    if (std::ranges::is_sorted(frontier, {}, &PendingSplit::level)) return;
    std::ranges::sort(frontier, {}, &PendingSplit::level);
  }

  /// Pruning reads the subset once for each column, as an idle split does for one.
  [[nodiscard]] bool is_worth_pruning(const Subset& subset) const {
    constexpr Index kMinFrontierSize = 8;
    const auto size = static_cast<Index>(nodes_.size() - subset.next);
    return size >= kMinFrontierSize && subset.idle_count >= std::min(size, training_.columns());
  }

  /// Replaces each split that cannot divide the subset by its first descendants that can. With few
  /// columns that is most of a wide frontier, which each part of the subset would otherwise visit.
  template <class IsIgnored>
  void prune_frontier(const Tree& tree, Subset& subset, const IsIgnored& is_ignored) {
    ++pruning_;
    subset.idle_count = 0;
    stack_.assign(nodes_.begin() + static_cast<Index>(subset.next), nodes_.end());
    nodes_.resize(subset.next);
    while (!stack_.empty()) {
      const auto [node, level] = stack_.back();
      stack_.pop_back();
      if (node->is_leaf()) continue;
      if (is_ignored(tree.get_column(*node))) {
        stack_.push_back({node + tree.get_offset(*node), level + 1});
        stack_.push_back({node + tree.get_offset(*node) + 1, level + 1});
      } else if (const Node* child = find_common_child(tree, *node, subset)) {
        stack_.push_back({child, level + 1});
      } else {
        nodes_.push_back({node, level});
      }
    }
    sort_frontier(subset);
  }

  /// Null unless the subset's range of keys shows that all of it goes to one child.
  const Node* find_common_child(const Tree& tree, const Node& node, const Subset& subset) {
    const SplitNode split = tree.get_split(&node);
    KeyRange& range = key_ranges_[split.column()];
    if (range.pruning != pruning_) range = find_key_range(tree, split.column(), subset);
    if (split.is_categorical() && range.min != range.max) return nullptr;
    const Node* child = tree.child(&node, range.min);
    const bool is_common = child == tree.child(&node, range.max) &&
                           (!range.has_missing || child == tree.child(&node, kMissingKey));
    return is_common ? child : nullptr;
  }

  [[nodiscard]] KeyRange find_key_range(const Tree& tree, Index column,
                                        const Subset& subset) const {
    stop_.throw_if_requested(std::ssize(subset.members) + std::ssize(subset.queries));
    KeyRange range{pruning_, ~Key{0}, kMissingKey};
    const auto add_key = [&](Key key) {
      range.has_missing |= key == kMissingKey;
      if (key != kMissingKey) range.min = std::min(range.min, key);
      range.max = std::max(range.max, key);
    };
    for (const Index member : subset.members) add_key(training_.key(tree.members[member], column));
    for (const Index query : subset.queries) add_key(queries_.key(query, column));
    range.min = std::min(range.min, range.max);
    return range;
  }

  template <class GetRow>
  static std::size_t partition_items(const Tree& tree, const SplitNode& node, const Table& table,
                                     std::span<std::uint32_t> items, const GetRow& get_row) {
    return table.visit_column(node.column(), [&, node](const auto& get_key) {
      std::size_t left_count = 0;
      for (std::uint32_t& item : items) {
        const bool is_right = node.goes_right(get_key(get_row(item)), tree.level_lists.data());
        std::swap(item, items[left_count]);
        left_count += is_right ? 0 : 1;
      }
      return left_count;
    });
  }

  const Table& training_;
  const Table& queries_;
  const StopFlag& stop_;
  std::vector<PendingSplit> nodes_;
  std::vector<PendingSplit> stack_;
  std::vector<KeyRange> key_ranges_;
  Index pruning_ = 0;
  std::vector<Subset> pending_subsets_;
};

}  // namespace weald::detail
