// A fitted forest. Trees are immutable and shared, so copies and merges are cheap.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "weald/data/training_set.hpp"
#include "weald/detail/checks.hpp"
#include "weald/detail/lazy_value.hpp"
#include "weald/detail/pool.hpp"
#include "weald/detail/sparse_accumulator.hpp"
#include "weald/tree/held_out_index.hpp"
#include "weald/tree/tree.hpp"

namespace weald {

struct Forest {
  std::vector<std::shared_ptr<const Tree>> trees;
  Index row_count = 0;
  Index column_count = 0;
  /// The number of trees in a half-sample group; 1 if there are no groups.
  Index group_size = 1;
  /// Sample weights that multiply the forest weights. Empty if equal, or if leaves hold them.
  std::vector<double> row_weights;
  /// Each training row's cluster, perhaps with `kDropped`, or `kNoUnit`. Empty if the rows are
  /// the sampling units.
  std::vector<std::uint32_t> row_units;
  /// The number of sampling units; 0 if the trees saw different data, so nothing is out of bag.
  Index unit_count = 0;
  std::uint64_t fingerprint = 0;
  /// Whether the leaf members are disjoint from the rows that chose the splits.
  bool honest = false;
  /// Built by the first held-out query. To modify a forest after that, copy it.
  detail::LazyValue<detail::HeldOutIndex> held_out_index{};
  /// Scratch memory for forest weights, with an element for each training row.
  detail::Pool<detail::SparseAccumulator> accumulators{};

  [[nodiscard]] Index size() const { return std::ssize(trees); }

  [[nodiscard]] bool has_projections() const {
    return std::ranges::any_of(trees,
                               [](const auto& tree) { return tree->projections != nullptr; });
  }

  void require_rows(Index response_rows) const {
    detail::require_size("the responses", response_rows, row_count, "training row");
  }

  void require_out_of_bag() const {
    detail::require(unit_count > 0,
                    "the forest has no out-of-bag rows, because it merges forests that were "
                    "trained on different data");
  }

  [[nodiscard]] bool is_in_bag(const Tree& tree, Index row) const {
    const auto unit = row_units.empty() ? static_cast<std::uint32_t>(row) : row_units[row];
    return unit != detail::kNoUnit && tree.in_bag.contains(unit & ~detail::kDropped);
  }

  /// Equal for the rows of one cluster, and otherwise distinct among the kept rows.
  [[nodiscard]] std::uint32_t get_unit(Index row) const {
    return row_units.empty() ? static_cast<std::uint32_t>(row) : row_units[row] & ~detail::kDropped;
  }

  /// Whether the row had a positive weight.
  [[nodiscard]] bool is_kept(Index row) const {
    return (row_units.empty() || (row_units[row] & detail::kDropped) == 0) && row_weight(row) > 0;
  }

  [[nodiscard]] double row_weight(Index row) const {
    return row_weights.empty() ? 1.0 : row_weights[row];
  }

  /// The total over all leaves, which estimates the cost of one pass over the forest.
  [[nodiscard]] double member_count() const {
    double count = 0;
    for (const auto& tree : trees) count += static_cast<double>(tree->members.size());
    return count;
  }
};

}  // namespace weald
