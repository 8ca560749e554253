// The contract of a splitting rule.
#pragma once

#include <array>
#include <concepts>
#include <type_traits>

#include "weald/rules/labels.hpp"
#include "weald/sampling/random.hpp"

namespace weald {

/// A rule defines the labels that splits should separate. The splitter handles ordering, ties,
/// child sizes, missing values and categories.
///
/// - `relabel(samples, random, labels)` writes a record for each sample of a node, most easily
///   through `labels.assign`, and returns false to make the node a leaf. It may draw from
///   `random` and must use no other randomness. Rows are those that the `TrainingSet` kept.
/// - `Score` computes a threshold's gain from its summed records; see `SquaredSums`.
/// - Each thread works on its own copy of the rule, so members may serve as scratch space, and
///   large data should be shared.
/// - An optional `order()` returns a span of all rows. Every node then has its samples in that
///   order, and otherwise in ascending row order.
/// - With an optional `estimate_values(samples, values)`, leaves store their predictions. It
///   replaces the vector `values` by the prediction for `samples`. If that held another, it returns
///   the decrease in their loss, in the units of a gain times `labels.unit`.
template <class Rule>
concept SplittingRule = std::copy_constructible<Rule> &&
                        requires(Rule rule, Samples samples, Random& random, Labels& labels) {
                          typename Rule::Score;
                          { rule.relabel(samples, random, labels) } -> std::same_as<bool>;
                        };

/// A compile-time count of one, which eliminates loops over it.
inline constexpr std::integral_constant<Index, 1> kOne{};

/// The usual score: |sum of left labels|² / left weight, plus the same on the right, minus the
/// same for the node.
///
/// A score evaluates one threshold in each lane of the vector type `Sums::V`. `sums.left(s)` and
/// `sums.right(s)` are the children's sums of record slot `s`; `sums.total(s)` and `sums.mean(s)`
/// are the node's. A negative gain rejects the threshold. `gain` must be `WEALD_INLINE`.
struct SquaredSums {
  /// Optional: the record shapes that get specialized kernels.
  static constexpr std::array kShapes{Shape{1}, Shape{2}, Shape{3},
                                      Shape{4}, Shape{6}, Shape{1, 0, 1}};

  template <class Sums>
  static WEALD_INLINE typename Sums::V gain(const Sums& sums) {
    const auto left_weight = sums.left(Labels::kWeight);
    const auto add_squared_deviation = [&](Index label, auto& squares) WEALD_KERNEL {
      const Index slot = Labels::kFirst + label;
      const auto deviation = sums.left(slot) - left_weight * sums.mean(slot);
      squares += deviation * deviation;
    };
    // Two sums halve the chain of dependent additions.
    typename Sums::V even{};
    typename Sums::V odd{};
    Index label = 0;
    for (; label + 1 < sums.labels(); label += 2) {
      add_squared_deviation(label, even);
      add_squared_deviation(label + 1, odd);
    }
    if (label < sums.labels()) add_squared_deviation(label, even);
    return (even + odd) *
           (sums.total(Labels::kWeight) / (left_weight * sums.right(Labels::kWeight)));
  }
};

}  // namespace weald
