// Stores in trees without honesty the leaves that held-out queries need, since a model has no X.
#pragma once

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "weald/sampling/row_sampler.hpp"
#include "weald/tree/forest.hpp"
#include "weald/tree/traversal_batch.hpp"

namespace weald::detail {

inline bool draws_all_units(const SamplingPlan& plan) {
  return !plan.options.bootstrap && plan.draw_count == plan.set.unit_count();
}

/// The kept rows whose leaves are stored, ascending: all if the trees form half-sample groups, and
/// otherwise a priority sample (Duffield, Lund and Thorup 2007). It does not depend on the seed, so
/// forests of one table store the same rows and can be merged.
inline std::vector<std::uint32_t> select_held_out_rows(const SamplingPlan& plan) {
  // 3,000 rows estimate a coverage of 90% with a standard error of 0.55 points.
  const Index max_count = draws_all_units(plan) ? 1000 : 3000;
  std::vector<std::uint32_t> rows(plan.set.rows());
  std::iota(rows.begin(), rows.end(), 0U);
  if (plan.options.group_size > 1 || std::ssize(rows) <= max_count) return rows;
  std::vector<std::pair<double, std::uint32_t>> priorities;
  priorities.reserve(rows.size());
  Random random(0);
  for (const std::uint32_t row : rows) {
    priorities.emplace_back(plan.set.weight(row) / (1 - random.uniform()), row);
  }
  for (const auto& cluster : plan.clusters) {
    if (!plan.options.equalize_clusters) break;
    for (const auto row : cluster) priorities[row].first /= static_cast<double>(cluster.size());
  }
  std::ranges::nth_element(priorities, priorities.begin() + max_count, std::greater());
  rows.resize(max_count);
  rows.shrink_to_fit();
  for (Index i = 0; i < max_count; ++i) rows[i] = priorities[i].second;
  release_pages(priorities.data(), priorities.size() * sizeof(priorities[0]));
  std::ranges::sort(rows);
  return rows;
}

/// The selected rows and their covariates, which all threads share.
struct HeldOutTable {
  /// More keys are not copied: trees are then slow to grow, and the copy would be large.
  static constexpr Index kMaxKeyCount = Index{1} << 22;

  HeldOutTable(const SamplingPlan& plan, std::vector<std::uint32_t> selected_rows)
      : set(plan.set), rows(std::move(selected_rows)), is_in_bag(draws_all_units(plan)) {
    if (rows.empty()) return;
    if (is_in_bag) indices.assign(set.original_row_count(), static_cast<std::uint32_t>(size()));
    for (std::uint32_t i = 0; is_in_bag && i < size(); ++i) indices[set.original_row(rows[i])] = i;
    has_keys = size() * set.columns() <= kMaxKeyCount;
    keys.assign(size(), has_keys ? set.columns() : 0,
                [&](Index column_count, Key* out, Index step) {
                  for (Index column = 0; column < column_count; ++column) {
                    for (Index i = 0; i < size(); ++i) out[i * step + column] = read_key(i, column);
                  }
                });
  }

  [[nodiscard]] Index size() const { return std::ssize(rows); }

  [[nodiscard]] Key read_key(Index index, Index column) const {
    return to_key(set.read_value(rows[index], column));
  }

  const TrainingSet& set;
  std::vector<std::uint32_t> rows;
  /// Whether every tree draws every unit.
  bool is_in_bag;
  /// If `is_in_bag`: each original row's index in `rows`, or else `size()`.
  std::vector<std::uint32_t> indices;
  bool has_keys = false;
  ShortKeyRows keys;
};

/// One thread's scratch memory.
class HeldOutRouter {
 public:
  HeldOutRouter(const HeldOutTable& table, const Forest& forest) : table_(table), forest_(forest) {}

  /// Stores the leaves of the selected rows that are out of bag, or of all if none ever is.
  [[gnu::noinline]] void store_leaves(Tree& tree) {
    if (table_.rows.empty()) return;
    rows_.ensure_capacity(table_.size());
    std::uint32_t count = 0;
    for (std::uint32_t i = 0; i < table_.size(); ++i) {
      rows_[count] = i;
      const bool is_in_bag = forest_.is_in_bag(tree, table_.set.original_row(table_.rows[i]));
      count +=
          static_cast<std::uint32_t>(table_.is_in_bag) | static_cast<std::uint32_t>(!is_in_bag);
    }
    tree.held_out_rows.resize(count);
    batch_.ensure_capacity(count + 1);
    for (std::uint32_t i = 0; i < count; ++i) {
      tree.held_out_rows[i] = table_.set.original_row(table_.rows[rows_[i]]);
      batch_.start_traversal(i, tree.nodes.data(), table_.keys.get_row(rows_[i]), i);
    }
    if (table_.is_in_bag) start_beside_own_leaves(tree);
    tree.held_out_leaves.resize(count);
    finish_traversals(tree, count, tree.held_out_leaves.data());
    for (std::uint32_t& leaf : tree.held_out_leaves) leaf &= ~kUnusable;
  }

 private:
  void finish_traversals(const Tree& tree, Index count, std::uint32_t* leaves) {
    const auto find_child = [&](const Node* node, std::uint32_t output) {
      return tree.find_child(node,
                             [&](Index column) { return table_.read_key(rows_[output], column); });
    };
    if (!table_.has_keys || tree.projections)
      return batch_.finish_in_place(count, leaves, find_child);
    BatchFeatures features{.has_missing = table_.keys.has_missing()};
    features.add_tree(tree);
    const StepSchedule schedule =
        table_.is_in_bag ? StepSchedule{2, 4} : StepSchedule::choose(tree, count);
    batch_.finish(count, features, schedule, {}, leaves, std::cref(find_child));
  }

  /// Without its unit, a row would be in its own leaf if that has another unit, and otherwise below
  /// the leaf's sibling. This is optimistic, because the row has influenced the other splits.
  void start_beside_own_leaves(const Tree& tree) {
    const auto leaf_count = static_cast<std::uint32_t>(tree.leaf_count());
    leaf_nodes_.ensure_capacity(leaf_count + 1);
    for (std::uint32_t i = 0; i < tree.nodes.size(); ++i) {
      leaf_nodes_[leaf_count -
                  (leaf_count - tree.nodes[i].leaf_index()) * tree.nodes[i].is_leaf()] = i;
    }
    for (Index leaf = 0; leaf_count > 1 && leaf < leaf_count; ++leaf) {
      const auto members = tree.get_members(leaf);
      const bool is_one_unit = members.size() == 1 || std::ranges::all_of(members, [&](Index row) {
                                 return forest_.get_unit(row) == forest_.get_unit(members[0]);
                               });
      const std::uint32_t node = leaf_nodes_[leaf];
      const Node* start = &tree.nodes[is_one_unit ? ((node - 1) ^ 1) + 1 : node];
      for (const std::uint32_t row : members) {
        const std::uint32_t index = table_.indices[row];  // beyond the batch if not selected
        batch_.start_traversal(index, start, table_.keys.get_row(index), index);
      }
    }
  }

  const HeldOutTable& table_;
  const Forest& forest_;
  TraversalBatch batch_;
  Buffer<std::uint32_t> rows_;  // the index in the table of each traversal's row
  Buffer<std::uint32_t> leaf_nodes_;
};

}  // namespace weald::detail
