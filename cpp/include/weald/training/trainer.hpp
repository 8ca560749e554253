// Trains a forest. Each tree depends only on the seed and its index, never on the threads.
#pragma once

#include <algorithm>
#include <memory>

#include "weald/rules/rule.hpp"
#include "weald/training/held_out_leaves.hpp"
#include "weald/training/resolve_options.hpp"
#include "weald/training/strategies.hpp"
#include "weald/tree/forest.hpp"

namespace weald::detail {

/// Its trees are still null. `options` must be resolved.
inline Forest make_empty_forest(const TrainingSet& set, const Options& options) {
  return {.trees = std::vector<std::shared_ptr<const Tree>>(options.trees),
          .row_count = set.original_row_count(),
          .column_count = set.columns(),
          .group_size = options.rows.group_size,
          .row_weights = options.rows.weigh_in_leaves ? std::vector<double>() : set.weights(),
          .row_units = set.row_units(),
          .unit_count = set.unit_count(),
          .fingerprint = set.ranks().fingerprint(),
          .honest = options.rows.honesty};
}

inline void store_members(const TrainingSet& set, Samples samples, bool has_masses, Tree& tree) {
  tree.members = PackedArray::generate(std::ssize(samples),
                                       [&](Index i) { return set.original_row(samples[i].row); });
  if (!has_masses || std::ranges::all_of(samples, [](auto sample) { return sample.weight == 1; })) {
    return;
  }
  tree.masses =
      MassArray::generate(std::ssize(samples), [&](Index i) { return samples[i].weight; });
}

/// `classes` has the kept rows' class indices, for `class_balance` and rotations. With
/// `stores_held_out`, trees without honesty store the leaves that held-out queries need.
[[gnu::noinline]] inline Forest train_forest(const TrainingSet& set, const AnyRule& rule,
                                             const Options& requested, const Context& context,
                                             const Matrix* classes, const Strategies& strategies,
                                             bool stores_held_out) {
  const Options options = resolve_options(requested, set, classes);
  const SamplingPlan plan(set, options.rows, rule.order, classes);
  const TrainingColumns columns(set, options, context, classes);
  Forest forest = make_empty_forest(set, options);
  const HeldOutTable held_out(plan, stores_held_out && !forest.honest
                                        ? select_held_out_rows(plan)
                                        : std::vector<std::uint32_t>());
  const Index candidate_count = std::min(options.columns.per_node, set.columns());
  const auto cell_count = static_cast<double>(set.rows() * (candidate_count + 8));
  const double nanoseconds = 10 * cell_count * static_cast<double>(options.trees);
  const ParallelJob job{"growing", options.trees, nanoseconds};
  SequentialState* const state = strategies.get_sequential_state();
  // An arena would retain the trees that are grown again.
  const auto arena = state == nullptr ? std::make_shared<Arena>() : nullptr;
  const auto make_worker = [&](const StopFlag& stop) {
    return [&, sampler = RowSampler(plan), router = HeldOutRouter(held_out, forest),
            grower = strategies.make_grower(options),
            expander = std::make_unique<NodeExpander>(
                columns, options, rule, strategies.make_split_finder(columns, options), stop)](
               Index item) mutable {
      const Index index = options.first_tree + item;
      const auto seed = derive_seed(options.seed, Stream::tree, index);
      const auto group = derive_seed(options.seed, Stream::half_sample, index / forest.group_size);
      Random random(seed);
      TreeSample sample = sampler.draw(random, group);
      auto tree = make_tree(arena);
      *tree = expander->grow_tree(grower, sample, random);  // the copy has no spare capacity
      tree->seed = seed;
      tree->group = group;
      store_members(set, forest.honest ? sample.estimation_samples : sample.split_samples,
                    options.rows.weigh_in_leaves, *tree);
      tree->in_bag = Bag::from_bitmap(std::move(sample.in_bag));
      router.store_leaves(*tree);
      forest.trees[item] = std::move(tree);
    };
  };
  if (state == nullptr) {
    run_workers(context, job, make_worker);
  } else {
    grow_sequential_trees(*state, forest.trees, context, job, make_worker);
  }
  return forest;
}

template <SplittingRule Rule>
Forest train_forest(const TrainingSet& set, const Rule& rule, const Options& options,
                    const Context& context = {}, const Matrix* classes = nullptr,
                    const Strategies& strategies = {}, bool stores_held_out = false) {
  AnyRule erased{[copy = rule](Samples samples, Random& random, Labels& labels) mutable {
                   return copy.relabel(samples, random, labels);
                 },
                 &find_scorer<typename Rule::Score>,
                 {}};
  if constexpr (requires { rule.order(); }) erased.order = rule.order();
  if constexpr (requires { &Rule::estimate_values; }) {
    erased.estimate_values = std::bind_front(&Rule::estimate_values, rule);
  }
  return train_forest(set, erased, options, context, classes, strategies, stores_held_out);
}

}  // namespace weald::detail
