// The moments of a leaf without the members of one sampling unit.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <tuple>
#include <vector>

#include "weald/prediction/equations.hpp"
#include "weald/prediction/traversal.hpp"

namespace weald::detail {

/// An equation whose leaf values derive from the members defines `update_leaf_values(tree)`, and
/// `subtract_members(tree, leaf, subset, moments)`, which may return false. Other leaf values come
/// from the split samples, and are kept. An equation whose moments are not always means over the
/// members defines `is_linear()`.
class HeldOutMoments {
 public:
  /// Queues a row of the block, with the moments of its whole leaf in the current tree.
  void add_row(const Block& block, Index slot, Index row, const double* moments) {
    rows_.push_back({block.get_leaves(slot)[row], block.get_unit(row), row, moments});
  }

  void clear() { rows_.clear(); }

  /// Calls `visit(row, moments)` for each queued row whose leaf remains usable.
  template <Equation E, class Visit>
  void for_each_row(const Block& block, Index slot, const E& equation, const Visit& visit) {
    const auto get_key = [](const QueuedRow& row) { return std::tuple(row.leaf, row.unit); };
    // The rows of a cluster that share a large leaf then share one computation.
    const auto& large = block.held_out->large_leaves[block.query.tree_index(slot)];
    if (!block.forest.row_units.empty() && !large.empty()) {
      std::ranges::sort(rows_, {}, get_key);
    }
    const double* moments = nullptr;
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      if (i == 0 || get_key(rows_[i]) != get_key(rows_[i - 1])) {
        moments = remove_unit(block, slot, equation, rows_[i]);
      }
      if (moments != nullptr) visit(rows_[i].index, moments);
    }
  }

 private:
  /// The moments of a larger leaf are corrected by subtraction.
  static constexpr Index kMaxRecomputedSize = 16;

  struct QueuedRow {
    std::uint32_t leaf;
    std::uint32_t unit;
    Index index;
    const double* moments;
  };

  /// Returns null if the rest of the leaf has no estimate.
  template <Equation E>
  const double* remove_unit(const Block& block, Index slot, const E& equation,
                            const QueuedRow& row) {
    const Tree& tree = block.tree(slot);
    constexpr bool kUpdatesValues = requires(Tree& subset) { equation.update_leaf_values(subset); };
    if (!kUpdatesValues && !tree.values.empty()) return row.moments;
    bool is_linear = !kUpdatesValues;
    if constexpr (requires { equation.is_linear(); }) is_linear = equation.is_linear();
    const Range members = tree.member_range(row.leaf);
    if (members.size() > (kUpdatesValues ? kMaxSmallLeafSize : kMaxRecomputedSize) &&
        (is_linear || kUpdatesValues)) {
      clear_subset();
      [[maybe_unused]] const double leaf_mass = for_each_unit_member(
          block.forest, *block.held_out, block.query.tree_index(slot), row.leaf,
          block.query.training_row(block.rows.begin + row.index),
          [&](std::uint32_t member, double mass) { append_member(tree, member, mass); });
      if (subset_->members.empty()) return row.moments;
      if constexpr (kUpdatesValues) {
        moments_.resize(equation.moment_count());
        if (equation.subtract_members(tree, row.leaf, *subset_, moments_.data()))
          return moments_.data();
      } else {
        compute_subset_moments(block, equation);
        if (subtract_subset(row.moments, leaf_mass)) return moments_.data();
      }
    }
    clear_subset();
    for (Index i = members.begin; i < members.end; ++i) {
      if (block.forest.get_unit(tree.members[i]) != row.unit)
        append_member(tree, tree.members[i], tree.mass(i));
    }
    if constexpr (kUpdatesValues) equation.update_leaf_values(*subset_);
    if (subset_->members.empty()) return nullptr;
    compute_subset_moments(block, equation);
    return moments_.data();
  }

  void clear_subset() {
    if (!subset_) subset_.emplace();
    subset_->members.clear();
    subset_->masses.clear();
    subset_->values.clear();
    subset_->leaf_starts.assign(2, 0);
  }

  void append_member(const Tree& tree, std::uint32_t row, double mass) {
    subset_->members.push_back(row);
    if (!tree.masses.empty()) subset_->masses.push_back(static_cast<float>(mass));
    ++subset_->leaf_starts[1];
  }

  template <Equation E>
  void compute_subset_moments(const Block& block, const E& equation) {
    block.stop.throw_if_requested(std::ssize(subset_->members) * equation.moment_count());
    moments_.assign(equation.moment_count(), 0);
    equation.compute_leaf_moments(*subset_, 0, moments_.data());
  }

  /// Replaces the subset's moments by those of the rest of the leaf, or returns false if inexact.
  bool subtract_subset(const double* leaf_moments, double leaf_mass) {
    const double fraction = subset_->mass(subset_->member_range(0)) / leaf_mass;
    bool is_exact = (1 - fraction) * kMaxCancellation >= 1;
    for (std::size_t k = 0; is_exact && k < moments_.size(); ++k) {
      const double difference = leaf_moments[k] - fraction * moments_[k];
      is_exact = std::abs(difference) * kMaxCancellation >= std::abs(fraction * moments_[k]);
      moments_[k] = difference / (1 - fraction);
    }
    return is_exact;
  }

  std::vector<QueuedRow> rows_;
  /// A tree of one leaf, which the equation reads like any other.
  std::optional<Tree> subset_;
  std::vector<double> moments_;
};

}  // namespace weald::detail
