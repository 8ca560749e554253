// Collectors on the joint conditional distribution of all outputs.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "weald/data/scaling.hpp"
#include "weald/detail/checks.hpp"
#include "weald/detail/simd.hpp"
#include "weald/prediction/distribution_rows.hpp"

namespace weald::detail {

/// Weighted covariances: rows × outputs × outputs, or only their diagonals as rows × outputs.
/// `units` is empty, or has a divisor for each output that keeps the squares from overflowing.
inline void compute_covariances(const ResponseIndex& y, const Query& query, bool diagonal_only,
                                const Context& context, double* out, const Shift& shift = {},
                                std::span<const double> units = {}) {
  const Index d = y.outputs();
  require(units.empty() || std::ssize(units) == d, "units must have 0 or ", d, " values, got ",
          units.size());
  const Index width = diagonal_only ? d : d * d;
  // Clipping would change a leaf's scatter.
  const LeafScatters* scatters =
      shift.offsets == nullptr ? &y.get_leaf_scatters(query, context) : nullptr;
  const auto compute_row = [&](const DistributionRow& row, double* result) {
    Workspace& workspace = row.workspace;
    const RowWeights& weights = workspace.weights;
    const Scatter& large = workspace.scatter_sum.total;
    const double large_weight =
        scatters == nullptr ? 0
                            : scatters
                                  ->sum_large_leaves(row.block, row.block_row, workspace.weights,
                                                     workspace.scatter_sum)
                                  .weight;
    row.sum_points();
    const double inverse_total = workspace.weights.normalize(large_weight);
    const bool is_missing = large_weight == 0 && !shift.start_row(row.index, weights);
    std::fill_n(result, width, is_missing ? kNaN : 0);
    if (is_missing) return;
    workspace.scratch.assign(4 * d, 0);
    double* mean = workspace.scratch.data();
    double* centred = mean + d;
    double* inverse_units = centred + d;
    double* origin = inverse_units + d;  // subtracted, so that a constant has exactly zero variance
    const auto get_point = [&](Index member, Index k) {
      return shift.apply(row.index, k, y.values(member, k)) * inverse_units[k];
    };
    const auto get_large_unit = [&](Index k) { return inverse_units[k] / scatters->get_factor(k); };
    const auto add_products = [&](const auto& get_product) {
      for (Index a = 0; a < d; ++a) {
        if (diagonal_only) {
          result[a] += get_product(a, a);
          continue;
        }
        for (Index b = 0; b < d; ++b) result[a * d + b] += get_product(a, b);
      }
    };
    const auto members = weights.rows();
    for (Index k = 0; k < d; ++k) {
      inverse_units[k] = units.empty() ? 1 : 1 / units[k];
      origin[k] = large_weight > 0 ? large.mean[k] * get_large_unit(k) : get_point(members[0], k);
    }
    for_each_index(std::ssize(members), d, row.block.stop, [&](Index i) {
      const std::uint32_t member = members[i];
      for (Index k = 0; k < d; ++k) mean[k] += weights[member] * (get_point(member, k) - origin[k]);
    });
    for_each_index(std::ssize(members), width, row.block.stop, [&](Index i) {
      const std::uint32_t member = members[i];
      for (Index k = 0; k < d; ++k) centred[k] = get_point(member, k) - origin[k] - mean[k];
      add_products([&, weight = weights[member]](Index a, Index b) {
        return weight * (centred[a] * centred[b]);
      });
    });
    if (large_weight == 0) return;
    add_products([&](Index a, Index b) {
      return inverse_total * (large.get_product(a, b) * get_large_unit(a) * get_large_unit(b) +
                              large_weight * (mean[a] * mean[b]));
    });
  };
  for_each_distribution(
      {y, query, context, shift, diagonal_only ? "variances" : "covariances", {units}},
      [&](const DistributionRow& row) {
        const std::span result(out + row.index * width, width);
        row.fill_result(result, [&] { compute_row(row, result.data()); });
      });
}

/// The weighted sum of the distances from a point to the first `count` others. `table` has the
/// weights and then each coordinate, `stride` values apart. `distances` is scratch memory.
template <class GetCoordinate>
double sum_distances(const double* table, Index stride, Index d, Index count,
                     const GetCoordinate& get_coordinate, double* distances) {
  simd::Vector<double, 4> sums{};
  simd::dispatch([&]<int>() WEALD_KERNEL {
    std::fill_n(distances, count, 0.0);
    for (Index k = 0; k < d; ++k) {
      const double* coordinates = table + (k + 1) * stride;
      const double coordinate = get_coordinate(k);
      for (Index b = 0; b < count; ++b)
        distances[b] += (coordinates[b] - coordinate) * (coordinates[b] - coordinate);
    }
    for (Index b = 0; b < count; ++b) distances[b] = table[b] * std::sqrt(distances[b]);
    simd::Vector<double, 4> lanes{};
    Index b = 0;
    for (; b + 4 <= count; b += 4) lanes += simd::load<decltype(lanes)>(distances + b);
    for (; b < count; ++b) lanes[0] += distances[b];
    sums = lanes;
  });
  return sums[0] + sums[1] + sums[2] + sums[3];
}

/// The energy score of each observed vector: E|Y - y| - E|Y - Y'| / 2. One value for each row.
inline void compute_energy_scores(const ResponseIndex& y, const Query& query,
                                  const MatrixView& observed, const Context& context, double* out,
                                  const Shift& shift = {}) {
  const Index d = y.outputs();
  validate_observed(observed, query, d);
  double unit = std::ranges::max(y.get_scalings(), {}, &Scaling::unit).unit;
  for (Index k = 0; k < std::ssize(shift.lower_bounds); ++k) {
    unit = std::max(unit, floor_power_of_two(shift.upper_bounds[k] - shift.lower_bounds[k]));
  }
  // The table has the weights, each coordinate of the points, and last E|Y - Y'| / 2.
  const auto fill_table = [&](const DistributionRow& row, std::vector<double>& table) {
    if (!row.compute_weights()) return;
    const auto members = row.workspace.weights.rows();
    const Index n = std::ssize(members);
    table.resize((d + 1) * n + 1);
    row.workspace.scratch.resize(n);
    for (Index a = 0; a < n; ++a) {
      row.block.stop.throw_if_requested((a + 1) * d);
      table[a] = row.workspace.weights[members[a]];
      for (Index k = 0; k < d; ++k)
        table[(k + 1) * n + a] = shift.apply(row.index, k, y.values(members[a], k)) / unit;
      const auto get_coordinate = [&](Index k) { return table[(k + 1) * n + a]; };
      table.back() += table[a] * sum_distances(table.data(), n, d, a, get_coordinate,
                                               row.workspace.scratch.data());
    }
  };
  const auto score_row = [&](const DistributionRow& row) {
    const auto table = row.get_table([&](std::vector<double>& values) { fill_table(row, values); });
    const Index n = std::ssize(table) / (d + 1);
    row.block.stop.throw_if_requested(n * d);
    row.workspace.scratch.resize(n);
    const auto get_coordinate = [&](Index k) { return observed(row.index, k) / unit; };
    out[row.index] = n == 0 ? kNaN
                            : unit * (sum_distances(table.data(), n, d, n, get_coordinate,
                                                    row.workspace.scratch.data()) -
                                      table.back());
  };
  for_each_distribution({y, query, context, shift, "energy", {}, true, {1, 1000}}, score_row);
}

}  // namespace weald::detail
