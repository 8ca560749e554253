// Combines a distributional forest and a location model.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "weald/model/centered.hpp"

namespace weald::detail {

inline std::vector<std::uint32_t> list_kept_rows(const Forest& forest) {
  std::vector<std::uint32_t> rows;
  for (std::uint32_t row = 0; row < forest.row_count; ++row) {
    if (forest.is_kept(row)) rows.push_back(row);
  }
  return rows;
}

/// Some rows of one column.
inline Matrix select_cells(const Matrix& matrix, std::span<const std::uint32_t> rows,
                           Index column = 0) {
  Matrix cells(std::ssize(rows), 1);
  for (Index i = 0; i < cells.rows(); ++i) cells(i) = matrix(rows[i], column);
  return cells;
}

/// Whether `y` has only integers, and most residuals are small enough for that to matter. So it
/// holds for counts, and not for prices in whole units.
inline bool is_count(const Matrix& y, const Matrix& locations) {
  constexpr double kMaxMedianResidual = 50;
  Index small_count = 0;
  for (Index i = 0; i < y.size(); ++i) {
    if (y(i) != std::floor(y(i))) return false;
    small_count += std::abs(y(i) - locations(i)) <= kMaxMedianResidual ? 1 : 0;
  }
  return 2 * small_count > y.size();
}

/// The smallest mean that a row may have. A mean on the smallest response would put all points
/// there, so it keeps a distance that is proportional to the residuals of the lowest locations.
inline double find_min_mean(const Matrix& y, const Matrix& locations) {
  constexpr Index kRowCount = 16;
  std::vector<std::pair<double, double>> rows;
  rows.reserve(y.size());
  for (Index i = 0; i < y.size(); ++i)
    rows.emplace_back(locations(i), std::abs(y(i) - locations(i)));
  const auto end = rows.begin() + std::min(kRowCount, y.size());
  std::ranges::partial_sort(rows, end);
  std::ranges::sort(rows.begin(), end, {}, &std::pair<double, double>::second);
  const double median_residual = rows[(end - rows.begin()) / 2].second;
  return y.minCoeff() + std::min(median_residual, y.maxCoeff() - y.minCoeff()) / 3;
}

/// The location model with a location of 0 for each output that is not to be centred.
inline Model mask_location(const Model& location, std::span<const Index> is_centered,
                           const Context& context) {
  Matrix targets = location.targets();
  const auto mask = [&](double* values, Index row_count) {
    for (Index k = 0; k < targets.cols(); ++k) {
      if (is_centered[k] == 0)
        Eigen::Map<Matrix>(values, row_count, targets.cols()).col(k).setZero();
    }
  };
  mask(targets.data(), targets.rows());
  Forest forest = transform_trees(location.forest(), context, [&](Index, Tree& tree) {
    mask(tree.values.data(), tree.leaf_count());
  });
  return {std::move(forest), Kind::location, std::move(targets), {}, context};
}

/// Centres the outputs of `plain` whose flag is 1. If there are none, the result is `plain`.
inline Model make_centered(const Model& plain, const Model& location,
                           const std::vector<Index>& is_centered, const Context& context) {
  require_location(plain.state(), location.state());
  require_size("is_centered", std::ssize(is_centered), location.outputs(), "output");
  const Index plain_count = std::ranges::count(is_centered, 0);
  if (plain_count == location.outputs()) return plain;
  const std::vector<std::uint32_t> rows = list_kept_rows(plain.forest());
  require(!rows.empty(), "the forest to centre must have a row of positive weight, got none");
  CenteringParameters parameters{is_centered};
  for (Index k = 0; k < location.outputs(); ++k) {
    const Matrix y = select_cells(plain.targets(), rows, k);
    const Matrix locations = select_cells(location.targets(), rows, k);
    const bool is_moved = is_centered[k] != 0;
    parameters.is_rounded.push_back(is_moved && is_count(y, locations) ? 1 : 0);
    parameters.min_means.push_back(is_moved ? find_min_mean(y, locations) : y.minCoeff());
    parameters.max_means.push_back(is_moved ? -find_min_mean(-y, -locations) : y.maxCoeff());
  }
  const std::array components{
      plain.copy_without_attachments(),
      plain_count > 0 ? mask_location(location, is_centered, context) : location};
  return {{Kind::centered, parameters.to_map()}, components, context};
}

}  // namespace weald::detail
