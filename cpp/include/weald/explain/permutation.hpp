// Breiman's permutation importance: the increase in each tree's out-of-bag loss when a column is
// permuted among its out-of-bag rows.
#pragma once

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "weald/detail/checks.hpp"
#include "weald/detail/parallel.hpp"
#include "weald/explain/conditional_permutation.hpp"
#include "weald/explain/permuted_traversal.hpp"
#include "weald/explain/tree_losses.hpp"
#include "weald/prediction/query.hpp"

namespace weald::detail {

struct PermutationImportance {
  /// For each column, the mean over trees of the increase in loss, and of its square.
  std::vector<double> mean;
  std::vector<double> mean_square;
  /// The number of trees that had out-of-bag rows.
  Index tree_count = 0;
  /// With `is_local`, rows × columns: the mean increase over the trees where the row is out of bag.
  Matrix local;
};

class PermutationCollector {
 public:
  /// `training` has all training rows, and may select trees. A tree that has over `max_rows`
  /// out-of-bag rows is scored on a random sample of that size.
  PermutationCollector(const Forest& forest, const Query& training, TreeLoss loss,
                       Index max_rows = kMaxRows)
      : forest_(forest), query_(training), loss_(std::move(loss)), max_rows_(max_rows) {
    query_.out_of_bag = true;
    query_.validate(forest);
    require(query_.rows() == forest.row_count, "x must have the ", forest.row_count,
            " training rows, got ", query_.rows());
    require_at_least("max_rows", max_rows, 1);
  }

  /// Permutes each column only among rows that are similar in its associated columns.
  /// `schema` says which columns are categorical.
  void enable_conditioning(const Schema& schema, const Context& context) {
    require(!forest_.has_projections(),
            "conditional importance requires splits on single columns, got projections");
    conditioning_ = ConditioningSearch(forest_, query_.x, schema).find_sets(context);
  }

  /// `weights` is empty, or has each row's weight in a tree's mean loss.
  [[nodiscard]] PermutationImportance compute_importance(std::span<const double> weights,
                                                         std::uint64_t seed, bool is_local,
                                                         const Context& context) const {
    const Index tree_count = query_.tree_count(forest_);
    if (!weights.empty())
      require_size("weights", std::ssize(weights), forest_.row_count, "training row");
    PermutationImportance result{
        std::vector<double>(forest_.column_count), std::vector<double>(forest_.column_count), 0,
        Matrix::Zero(is_local ? forest_.row_count : 0, forest_.column_count)};
    std::vector<double> oob_counts(result.local.rows());
    std::vector<double> increases(forest_.column_count);
    const Index batch_size =
        std::max<Index>(context.thread_count(), (Index{1} << 19) / forest_.row_count);
    std::vector<TreeResult> tree_results(std::min(batch_size, tree_count));
    Index first_tree = 0;
    const Context nested_context = context.make_nested("permuting", first_tree, tree_count);
    for (; first_tree < tree_count; first_tree += batch_size) {
      context.report_progress("permuting", first_tree, tree_count);
      const Index count = std::min(batch_size, tree_count - first_tree);
      const ParallelJob job{"permuting", count,
                            300.0 * static_cast<double>(count * forest_.row_count)};
      run_workers(nested_context, job, [&](const StopFlag& stop) {
        return [&](Index i) {
          const Index tree = query_.tree_index(first_tree + i);
          Random random(derive_seed(seed, Stream::permutation, tree));
          permute_columns(*forest_.trees[tree], weights, random, stop, tree_results[i]);
        };
      });
      // Added in the order of the trees, so that threads do not change the sums.
      for (Index i = 0; i < count; ++i)
        add_tree_result(tree_results[i], weights, increases, oob_counts, result);
    }
    for (Index j = 0; j < forest_.column_count; ++j) {
      result.mean[j] /= static_cast<double>(result.tree_count);
      result.mean_square[j] /= static_cast<double>(result.tree_count);
    }
    for (Index row = 0; row < result.local.rows(); ++row) result.local.row(row) /= oob_counts[row];
    return result;
  }

 private:
  struct LossIncrease {
    std::uint32_t row;
    std::uint32_t column;
    double value;
  };

  struct TreeResult {
    std::vector<std::uint32_t> rows;  // out of bag, shuffled
    std::vector<LossIncrease> increases;
  };

  void permute_columns(const Tree& tree, std::span<const double> weights, Random& random,
                       const StopFlag& stop, TreeResult& tree_result) const {
    std::vector<std::uint32_t>& rows = tree_result.rows;
    rows.clear();
    tree_result.increases.clear();
    for (std::uint32_t row = 0; row < forest_.row_count; ++row) {
      if (!forest_.is_in_bag(tree, row) && (weights.empty() || weights[row] > 0))
        rows.push_back(row);
    }
    const Index oob_row_count = std::min(std::ssize(rows), max_rows_);
    random.shuffle_front(std::span(rows), oob_row_count);
    rows.resize(oob_row_count);
    PermutedTraversal traversal(tree, query_.x, rows, random.bits());
    const LeafLoss compute_loss = loss_(tree, stop);
    constexpr Index kBatchSize = PermutedTraversal::kBatchSize;
    std::array<double, kBatchSize> original_losses{};
    for (Index begin = 0; begin < oob_row_count; begin += kBatchSize) {
      stop.throw_if_requested();
      const Range batch{begin, std::min(begin + kBatchSize, oob_row_count)};
      traversal.traverse_batch(batch);
      for (Index i = 0; i < batch.size(); ++i) {
        original_losses[i] =
            compute_loss(rows[batch.begin + i], traversal.original_leaf(i)->leaf_index());
      }
      for (const PermutedTraversal::TraversalState& state : traversal.permuted_states()) {
        const std::uint32_t row = rows[batch.begin + state.lane];
        const double increase =
            compute_loss(row, state.node->leaf_index()) - original_losses[state.lane];
        if (increase != 0 && !std::isnan(increase))
          tree_result.increases.push_back({row, state.column, increase});
      }
    }
    if (conditioning_.empty()) return;
    std::erase_if(tree_result.increases,
                  [&](const LossIncrease& other) { return !conditioning_[other.column].empty(); });
    const auto add_change = [&](std::uint32_t row, std::uint32_t column, Index from, Index to) {
      const double increase = compute_loss(row, to) - compute_loss(row, from);
      if (!std::isnan(increase)) tree_result.increases.push_back({row, column, increase});
    };
    ConditionalPermutation(tree, query_.x, rows).for_each_change(conditioning_, stop, add_change);
  }

  static void add_tree_result(const TreeResult& tree_result, std::span<const double> weights,
                              std::vector<double>& increases, std::vector<double>& oob_counts,
                              PermutationImportance& result) {
    if (tree_result.rows.empty()) return;
    ++result.tree_count;
    double total_weight = 0;
    for (const std::uint32_t row : tree_result.rows) {
      total_weight += weights.empty() ? 1 : weights[row];
      if (!oob_counts.empty()) ++oob_counts[row];
    }
    for (const LossIncrease& increase : tree_result.increases) {
      increases[increase.column] += increase.value * (weights.empty() ? 1 : weights[increase.row]);
      if (!oob_counts.empty()) result.local(increase.row, increase.column) += increase.value;
    }
    for (std::size_t j = 0; j < increases.size(); ++j) {
      const double increase = std::exchange(increases[j], 0) / total_weight;
      result.mean[j] += increase;
      result.mean_square[j] += increase * increase;
    }
  }

  const Forest& forest_;
  Query query_;
  TreeLoss loss_;
  Index max_rows_;
  ConditioningSets conditioning_;
};

}  // namespace weald::detail
