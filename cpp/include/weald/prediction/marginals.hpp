// Collectors on each output's conditional distribution, streamed row by row. They write NaN for a
// row that has no usable tree.
#pragma once

#include <algorithm>
#include <span>

#include "weald/detail/checks.hpp"
#include "weald/prediction/distribution_rows.hpp"

namespace weald::detail {

/// One output's weighted atoms, in ascending order of value.
struct Marginal {
  /// The row's weights must have been computed.
  Marginal(const DistributionRow& source, const SortedResponses& y, const Shift& row_shift, Index k)
      : ranks(y.sort_ranks(k, source.workspace.weights.rows(), source.workspace.sorter)),
        atoms(y.atoms(k).data()),
        weights(source.workspace.weights),
        stop(source.block.stop),
        shift(row_shift),
        row(source.index),
        output(k) {
    stop.throw_if_requested(size());
  }

  [[nodiscard]] Index size() const { return std::ssize(ranks); }
  [[nodiscard]] double value(Index i) const {
    return shift.apply(row, output, atoms[ranks[i]].value);
  }
  [[nodiscard]] double weight(Index i) const { return weights[atoms[ranks[i]].row]; }

  std::span<const std::uint32_t> ranks;
  const SortedResponses::Atom* atoms;
  const RowWeights& weights;
  const StopFlag& stop;
  const Shift& shift;
  Index row;
  Index output;
};

/// Writes rows × outputs × `grid` values. `scan(marginal, result)` writes those of one output.
/// Where the sorted leaves have more than `search_cost` members for each grid point,
/// `search(leaves, point, shift_atom, atoms)` returns each instead.
template <class Scan, class Search>
void evaluate_marginals(const DistributionCall& call, std::span<const double> grid,
                        Index search_cost, double* out, const Scan& scan, const Search& search) {
  const ResponseIndex& y = call.responses;
  const Shift& shift = call.shift;
  const SortedResponses& sorted = y.get_sorted(call.context);
  // An offset that preserves the mean depends on all points.
  const SortedLeaves* leaves =
      shift.locations == nullptr ? &y.get_sorted_leaves(call.query, call.context) : nullptr;
  const Index width = std::ssize(grid);
  const auto search_row = [&](const DistributionRow& row, double* result) {
    Workspace& workspace = row.workspace;
    row.sum_points();
    for (Index k = 0; k < y.outputs(); ++k) {
      workspace.search.select_output(sorted, k, workspace.weights, workspace.sorter);
      const auto shift_atom = [&](SortedResponses::Atom atom) {
        return shift.apply(row.index, k, atom.value);
      };
      for (const double point : grid) {
        row.block.stop.throw_if_requested(search_cost * row.block.tree_count);
        *result++ = search(workspace.search, point, shift_atom, sorted.atoms(k));
      }
    }
  };
  for_each_distribution(call, [&](const DistributionRow& row) {
    const std::span result(out + row.index * y.outputs() * width, y.outputs() * width);
    row.fill_result(result, [&] {
      if (leaves != nullptr && shift.has_location(row.index) &&
          row.workspace.search.take_leaves(row.block, row.block_row, *leaves, search_cost * width,
                                           row.workspace.weights)) {
        search_row(row, result.data());
      } else if (row.compute_weights()) {
        for (Index k = 0; k < y.outputs(); ++k)
          scan(Marginal(row, sorted, shift, k), result.data() + k * width);
      } else {
        std::ranges::fill(result, kNaN);
      }
    });
  });
}

inline void require_levels(std::span<const double> levels) {
  for (const double level : levels) require_in_range("quantile levels", level, 0, 1);
}

/// The first value whose cumulative weight reaches each level: rows × outputs × levels.
/// Ascending levels take one pass.
inline void compute_quantiles(const ResponseIndex& y, const Query& query,
                              std::span<const double> levels, const Context& context, double* out,
                              const Shift& shift = {}) {
  require_levels(levels);
  const auto get_target = [](double level) {
    constexpr double kTolerance = 1e-12;  // rounding error of the cumulative weights
    return level == 1 ? 2 : level * (1 - kTolerance);
  };
  const auto scan = [&](const Marginal& marginal, double* result) {
    Index index = 0;
    double cumulative_weight = 0;
    for (const double level : levels) {
      const double target = get_target(level);
      if (cumulative_weight >= target) {
        marginal.stop.throw_if_requested(index);
        index = 0;
        cumulative_weight = 0;
      }
      while (index + 1 < marginal.size() && cumulative_weight + marginal.weight(index) < target) {
        cumulative_weight += marginal.weight(index++);
      }
      *result++ = marginal.value(index);
    }
  };
  const auto search = [&](LeafSearch& leaves, double level, const auto& shift_atom, auto atoms) {
    return shift_atom(atoms[leaves.find_rank(get_target(level))]);
  };
  // A search at an extreme level could find a member that is held out.
  const auto is_extreme = [](double level) { return std::min(level, 1 - level) < 1e-9; };
  const Index search_cost =
      query.held_out && std::ranges::any_of(levels, is_extreme) ? kMaxRows : 64;
  evaluate_marginals({y, query, context, shift, "quantiles", {levels}}, levels, search_cost, out,
                     scan, search);
}

/// The weight at or below each of the ascending `thresholds`: rows × outputs × thresholds.
inline void compute_cdfs(const ResponseIndex& y, const Query& query,
                         std::span<const double> thresholds, const Context& context, double* out,
                         const Shift& shift = {}) {
  require_ascending("thresholds", thresholds);
  const auto scan = [&](const Marginal& marginal, double* result) {
    Index index = 0;
    double cumulative_weight = 0;
    for (const double threshold : thresholds) {
      while (index < marginal.size() && marginal.value(index) <= threshold) {
        cumulative_weight += marginal.weight(index++);
      }
      *result++ = index == marginal.size() ? 1 : std::min(cumulative_weight, 1.0);
    }
  };
  const auto search = [](LeafSearch& leaves, double threshold, const auto& shift_atom, auto atoms) {
    return leaves.compute_fraction_below(
        std::ranges::upper_bound(atoms, threshold, {}, shift_atom) - atoms.begin());
  };
  evaluate_marginals({y, query, context, shift, "cdfs", {thresholds}}, thresholds, 16, out, scan,
                     search);
}

}  // namespace weald::detail
