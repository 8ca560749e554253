// The location model of a centred forest: the mean of several chains, each a sum of trees.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <span>
#include <vector>

#include "weald/model/predictor.hpp"

namespace weald {
namespace detail {

/// Times the root mean square of the chains' deviations, these give the errors of a location.
struct ErrorFactors {
  double sampling;
  double bias;
};

class LocationPredictor : public Predictor {
 public:
  explicit LocationPredictor(const ModelState& state) : Predictor(state, state.targets.cols()) {
    state.require_leaf_values(output_count);
    const auto& trees = state.forest.trees;
    for (std::size_t i = 0; i < trees.size(); ++i) {
      chain_count_ += i == 0 || trees[i]->group != trees[i - 1]->group ? 1 : 0;
    }
  }

  static PredictorPointer make(const ModelState& state, const Context& /*context*/) {
    return std::make_unique<LocationPredictor>(state);
  }

  [[nodiscard]] Index chain_count() const { return chain_count_; }

  void predict(const Query& query, double* out, double* /*std_errors*/,
               const Context& context) const override {
    for_each_chain_set(query, context, [&](Index row, const MatrixView& chains) {
      for (Index k = 0; k < output_count; ++k) out[row * output_count + k] = average(chains, k);
    });
  }

  [[nodiscard]] Decomposition decompose() const override {
    const Forest& forest = state_.forest;
    const double factor = static_cast<double>(forest.size()) / static_cast<double>(chain_count_);
    return {{{&forest, {0, forest.size()}, &leaf_values_, true, factor}}};
  }

  /// Calls `visit(row, output, mean, deviations, factors)` from several threads, with each chain's
  /// deviation from their mean. Out of bag too it uses all chains, since the others are too few.
  template <class Visit>
  void for_each_error(Query query, const Context& context, const Visit& visit) const {
    // The sampling variance and the mean squared error of the chains' mean, over their variance.
    // They were fitted on simulations with 400 to 8,000 rows; `bench.coverage` checks them.
    constexpr double kSamplingRatio = 0.2;
    constexpr double kErrorRatio = 1.2;
    const auto count = static_cast<double>(chain_count_);
    const double averaged_count = query.out_of_bag ? count / kLocationFoldCount : count;
    const double correction = count / std::max(1.0, count - 1);
    const ErrorFactors factors{std::sqrt(correction * (kSamplingRatio + 1 / averaged_count)),
                               std::sqrt(correction * (kErrorRatio - kSamplingRatio))};
    query.out_of_bag = false;
    for_each_chain_set(query, context, [&](Index row, const MatrixView& chains) {
      for (Index k = 0; k < output_count; ++k) {
        const double mean = average(chains, k);
        visit(row, k, mean, chains.col(k).array() - mean, factors);
      }
    });
  }

 private:
  /// Calls `visit(row, chains)` from several threads. `chains` has each chain's prediction of each
  /// output, and NaN where the row is in bag. It ignores `query.trees`.
  template <class Visit>
  void for_each_chain_set(Query query, const Context& context, const Visit& visit) const {
    require(!query.held_out, "held_out must be false for the chains of a location, got true");
    query.trees = {};
    const Index width = chain_count_ * output_count;
    const auto collect = [&](const Block& block, Workspace& workspace) {
      workspace.sums.assign(block.size() * width, 0);
      double* sums = workspace.sums.data();
      for (Index slot = 0; slot < block.tree_count; ++slot) {
        add_tree(block, slot, sums, width);
        if (block.is_group_end(slot)) sums += output_count;
      }
      for (Index row = 0; row < block.size(); ++row) {
        visit(block.rows.begin + row,
              MatrixView(&workspace.sums[row * width], chain_count_, output_count));
      }
    };
    for_each_block(state_.forest, query, context, {width, 15}, collect);
  }

  static double average(const MatrixView& chains, Index output) {
    double sum = 0;
    double count = 0;
    for (const double value : chains.col(output)) {
      sum += std::isnan(value) ? 0 : value;
      count += std::isnan(value) ? 0 : 1;
    }
    return sum / count;
  }

  void add_tree(const Block& block, Index slot, double* sums, Index stride) const {
    block.stop.throw_if_requested(block.size() * output_count);
    const double* values = block.tree(slot).values.data();
    const std::uint32_t* leaves = block.get_leaves(slot);
    const Index width = output_count;
    for (Index row = 0, row_count = block.size(); row < row_count; ++row, sums += stride) {
      if ((leaves[row] & kUnusable) != 0) {
        std::fill_n(sums, width, kNaN);
      } else if (width == 1) {
        *sums += values[leaves[row]];
      } else {
        for (Index k = 0; k < width; ++k) sums[k] += values[leaves[row] * width + k];
      }
    }
  }

  Index chain_count_ = 0;
  EquationAdapter<MeanEquation> leaf_values_{MeanEquation(output_count)};
};

}  // namespace detail

namespace Kind {

/// Targets: each training row's out-of-bag location. A chain is a group of consecutive trees.
inline constexpr ModelType location{
    .name = "location",
    .code = 15,
    .description = "is the location of a centred forest",
    .capabilities = Capability::out_of_bag | Capability::column_splits,
    .make_predictor = detail::LocationPredictor::make,
    .allows_leaf_values = true};

}  // namespace Kind
}  // namespace weald
