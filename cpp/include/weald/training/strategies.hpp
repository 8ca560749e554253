// The parts of the trainer that a forest may replace, beside its rule.
#pragma once

#include <memory>

#include "weald/splitting/projection_finder.hpp"
#include "weald/splitting/weighted_subspace_finder.hpp"
#include "weald/training/pruning_grower.hpp"
#include "weald/training/sequential_trees.hpp"
#include "weald/training/tree_growers.hpp"

namespace weald::detail {

/// Creates each thread's split finder and tree grower. Neither may carry state from one tree to the
/// next, or use other randomness than the tree's stream. The arguments outlive the results.
class Strategies {
 public:
  virtual ~Strategies() = default;

  [[nodiscard]] virtual std::unique_ptr<SplitFinder> make_split_finder(
      const TrainingColumns& columns, const Options& options) const {
    if (options.projections.any()) return std::make_unique<ProjectionSplitFinder>(columns, options);
    if (options.columns.weighted_subspace && options.columns.per_node < columns.set().columns()) {
      return std::make_unique<WeightedSubspaceFinder>(columns, options);
    }
    return make_column_split_finder(columns, options, BestGainSelector());
  }

  [[nodiscard]] virtual TreeGrower make_grower(const Options& options) const {
    const auto add_pruning = [alpha = options.tree.ccp_alpha](const auto& grower) {
      return alpha > 0 ? TreeGrower(PruningGrower(grower, alpha)) : TreeGrower(grower);
    };
    if (options.tree.max_leaves > 0) return add_pruning(BestFirstGrower{options.tree.max_leaves});
    return add_pruning(DepthFirstGrower());
  }

  /// Null, or the one state through which the split finders may depend on the earlier trees.
  [[nodiscard]] virtual SequentialState* get_sequential_state() const { return nullptr; }
};

/// For a forest whose own split finder would ignore these options.
inline void require_plain_candidates(const Options& options, const char* forest) {
  require(!options.columns.weighted_subspace, forest,
          " requires weighted_subspace=false, got true");
  require(!options.columns.with_replacement, forest,
          " requires columns_with_replacement=false, got true");
  require(!options.projections.any(), forest,
          " splits on single columns, got projections or rotation");
}

}  // namespace weald::detail
