// Summaries of a forest's large leaves, with which a row's cost does not follow their sizes.
#pragma once

#include <algorithm>
#include <atomic>
#include <span>
#include <vector>

#include "weald/prediction/row_weights.hpp"

namespace weald::detail {

struct WeightedRow {
  std::uint32_t row;
  double weight;
};

/// Sums over a leaf's members. A member's weight is its mass times its sample weight.
struct LeafTotals {
  double mass = 0;
  double weight = 0;
};

/// Sets `weights` to those of the leaf's members.
inline LeafTotals sum_members(const Forest& forest, const Tree& tree, Index leaf,
                              std::span<const std::uint32_t> substitutes,
                              SparseAccumulator& weights) {
  weights.clear(forest.row_count);
  LeafTotals totals;
  for (Index i = tree.member_range(leaf).begin; i < tree.member_range(leaf).end; ++i) {
    const std::uint32_t row = tree.members[i];
    const double weight = tree.mass(i) * forest.row_weight(row);
    weights.add(substitutes.empty() ? row : substitutes[row], weight);
    totals.mass += tree.mass(i);
    totals.weight += weight;
  }
  return totals;
}

/// Sets `removed` to the members of a large leaf that a held-out row must not use. Returns the
/// factor that converts the other members' weights to forest weights, or 0 if a subtraction from
/// the leaf's summary would be too inexact.
inline double find_removed_members(const Block& block, Index row, const LargeLeaf& leaf,
                                   LeafTotals totals, std::vector<WeightedRow>& removed) {
  removed.clear();
  if (block.held_out == nullptr) return 1 / totals.mass;
  LeafTotals rest = totals;
  for_each_unit_member(block.forest, *block.held_out, leaf.tree_index, leaf.index,
                       block.query.training_row(block.rows.begin + row),
                       [&](std::uint32_t member, double mass) {
                         removed.push_back({member, mass * block.forest.row_weight(member)});
                         rest.mass -= mass;
                         rest.weight -= removed.back().weight;
                       });
  const bool is_exact = rest.mass * kMaxCancellation >= totals.mass &&
                        rest.weight * kMaxCancellation >= totals.weight;
  return is_exact ? 1 / rest.mass : 0;
}

/// A tree is summarized by the first query that uses it. Thread-safe.
template <class Summary>
class LargeLeafIndex {
 public:
  LargeLeafIndex(const Forest& forest, Index max_small_size)
      : forest_(forest), max_small_size_(max_small_size), maps_(forest.size()) {}

  /// `make_summarizer()` runs on the calling thread if there is work, and then once on each thread.
  /// Its result maps a tree index, a leaf index and a `StopFlag` to an optional summary.
  template <class MakeSummarizer>
  void prepare(const Query& query, const Context& context,
               const MakeSummarizer& make_summarizer) const {
    if (is_complete_.load()) return;
    const std::vector<Index> trees = list_pending_trees(query);
    double member_count = 0;
    for (const Index tree : trees)
      member_count += static_cast<double>(forest_.trees[tree]->members.size());
    if (!trees.empty()) std::ignore = make_summarizer();
    run_workers(context, {"indexing", std::ssize(trees), 10 * member_count},
                [&](const StopFlag& stop) {
                  return [&, summarize = make_summarizer()](Index item) mutable {
                    const Index tree = trees[item];
                    maps_[tree].get_or_compute([&] {
                      return LeafMap<Summary>::from_large_leaves(
                          *forest_.trees[tree], max_small_size_, [&](Index leaf) {
                            stop.throw_if_requested();
                            return summarize(tree, leaf, stop);
                          });
                    });
                  };
                });
    if (query.trees.empty()) is_complete_.store(true);
  }

  /// Whether a prepared tree has a large leaf, with or without a summary.
  [[nodiscard]] bool has_large_leaves() const { return has_large_leaves_.load(); }

  /// Null if the leaf has no summary, or if its tree was not prepared.
  [[nodiscard]] const Summary* find(Index tree_index, Index leaf) const {
    const LeafMap<Summary>* map = maps_[tree_index].find();
    return map != nullptr ? map->find(leaf) : nullptr;
  }
  [[nodiscard]] const Summary* find(const LargeLeaf& leaf) const {
    return find(leaf.tree_index, leaf.index);
  }

 protected:
  [[nodiscard]] const Forest& forest() const { return forest_; }

 private:
  /// Marks the query's trees without large leaves as prepared, and returns the others that are not.
  [[gnu::noinline]] std::vector<Index> list_pending_trees(const Query& query) const {
    query.validate(forest_);
    std::vector<Index> trees;
    for (Index slot = 0; slot < query.tree_count(forest_); ++slot) {
      const Index tree = query.tree_index(slot);
      if (maps_[tree].find() != nullptr) continue;
      if (forest_.trees[tree]->find_max_leaf_size() > max_small_size_) {
        has_large_leaves_.store(true);
        trees.push_back(tree);
      } else {
        maps_[tree].get_or_compute([] { return LeafMap<Summary>(); });
      }
    }
    return trees;
  }

  const Forest& forest_;
  Index max_small_size_;
  std::vector<LazyValue<LeafMap<Summary>>> maps_;
  mutable std::atomic<bool> has_large_leaves_{false};
  mutable std::atomic<bool> is_complete_{false};
};

}  // namespace weald::detail
