// What the allowance for smoothing bias derives from a model once; see `smoothing_bias.hpp`.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "weald/prediction/neighbors.hpp"
#include "weald/prediction/smoothing_bias.hpp"

namespace weald::detail {

/// The part that depends only on the forest, and so serves any statistic.
struct Neighborhoods {
  Neighborhoods(const Forest& forest, const Context& context) : sampler(forest) {
    constexpr Index kSampleSize = 64;
    const std::vector<Index>& starts = get_held_out_index(forest, context).row_starts;
    std::vector<std::uint32_t> members;
    double total_weight = 0;
    double squared_weights = 0;
    for (std::uint32_t row = 0; row < forest.row_count; ++row) {
      if (starts[row + 1] == starts[row] + 1) continue;  // no leaf, only the end marker
      members.push_back(row);
      total_weight += forest.row_weight(row);
      squared_weights += forest.row_weight(row) * forest.row_weight(row);
    }
    std::vector<std::uint32_t> rows = select_evenly(kSampleSize, std::ssize(members));
    for (std::uint32_t& row : rows) row = members[row];
    std::vector<double> squares(rows.size());
    const auto sum_squares = [&](Index index, Workspace& workspace) {
      for (const std::uint32_t row : workspace.weights.rows()) {
        squares[index] += workspace.weights[row] * workspace.weights[row];
      }
    };
    for_each_weighted_row(forest, Query::make_held_out(rows), context, sum_squares);
    std::erase_if(squares, [](double sum) { return !(sum > 0); });
    if (squares.empty()) return;
    for (const double sum : squares) effective_size += 1 / sum;
    effective_size /= static_cast<double>(squares.size());
    size_fraction = effective_size * squared_weights / (total_weight * total_weight);
  }

  NeighborSampler sampler;
  /// The mean effective sample size of a row's weights; 0 if no row can be held out.
  double effective_size = 0;
  /// The same over the effective size of the whole sample.
  double size_fraction = 0;
};

/// The held-out estimates of the training rows.
class HeldOutEstimates {
 public:
  /// `predict(query, out)` writes `output_count` values for each row. If those of all rows would
  /// take more memory than the forest, as with thousands of classes, it keeps a random subset.
  template <class Predict>
  HeldOutEstimates(const Forest& forest, Index output_count, const Predict& predict) {
    const std::uint64_t step = compute_row_step(forest, output_count);
    std::vector<std::uint32_t> rows;
    if (step > 1) indices_.assign(forest.row_count, kAbsent);
    for (std::uint32_t row = 0; row < forest.row_count; ++row) {
      if (mix_bits(row) % step != 0) continue;
      if (step > 1) indices_[row] = static_cast<std::uint32_t>(rows.size());
      rows.push_back(row);
    }
    values_.resize(std::ssize(rows), output_count);
    predict(Query::make_held_out(rows), values_.data());
  }

  /// One row in this many is kept.
  static Index compute_row_step(const Forest& forest, Index output_count) {
    const Index max_size =
        std::max({Index{1} << 22, forest.row_count, static_cast<Index>(forest.member_count())});
    return ceil_div(forest.row_count * output_count, max_size);
  }

  /// The row's estimates, which are NaN if no tree can predict it, or null if it was not kept.
  [[nodiscard]] const double* find_row(std::uint32_t row) const {
    const std::uint32_t index = indices_.empty() ? row : indices_[row];
    return index == kAbsent ? nullptr : values_.data() + index * values_.cols();
  }

 private:
  static constexpr std::uint32_t kAbsent = ~0U;

  /// Each training row's index in `values_`. Empty if all rows are kept, as they are for 1 output.
  std::vector<std::uint32_t> indices_;
  Matrix values_;
};

/// Replaces rows × `output_count` sampling errors by total errors.
inline void add_smoothing_bias(const Forest& forest, const Neighborhoods& neighborhoods,
                               const HeldOutEstimates& held_out, const Query& query,
                               Index output_count, const Context& context, const double* estimates,
                               double* std_errors) {
  const double noise_ratio = compute_noise_ratio(neighborhoods.size_fraction);
  const auto collect = [&](const Block& block, Workspace& workspace) {
    const Index offset = block.rows.begin * output_count;
    std::vector<NeighborDeviations>& deviations = workspace.neighbor_deviations;
    deviations.assign(block.size() * output_count, {});
    for (Index slot = 0; slot < block.tree_count; ++slot) {
      block.stop.throw_if_requested(std::ssize(deviations));
      for (Index row = 0; row < block.size(); ++row) {
        const auto add_neighbor = [&](std::uint32_t neighbor, double weight) {
          const double* values = held_out.find_row(neighbor);
          for (Index k = 0; values != nullptr && k < output_count; ++k) {
            const Index index = row * output_count + k;
            deviations[index].add(values[k] - estimates[offset + index], weight);
          }
        };
        NeighborSampler::for_each_neighbor(block, slot, row, add_neighbor);
      }
    }
    for (Index index = 0; index < std::ssize(deviations); ++index) {
      double& error = std_errors[offset + index];
      error = deviations[index].compute_total_error(error, noise_ratio);
    }
  };
  const CollectorCost cost{5 * output_count, 40 + 4 * static_cast<double>(output_count)};
  for_each_block(forest, neighborhoods.sampler.restrict_query(query), context, cost, collect);
}

}  // namespace weald::detail
