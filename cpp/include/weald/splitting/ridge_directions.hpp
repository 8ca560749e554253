// The directions of ridge regressions of a node's labels on a few columns (Menze et al. 2011).
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "weald/data/ridge.hpp"
#include "weald/splitting/projection_batch.hpp"
#include "weald/splitting/splitter.hpp"

namespace weald::detail {

class RidgeDirections {
 public:
  static constexpr Index kMaxColumnCount = 10;

  /// Adds lanes to `batch`, whose columns have the `cells`.
  void add_lanes(const NodeData& node, const BatchCells& cells, ProjectionBatch& batch) {
    const Index column_count = batch.column_count;
    // The last of a node's class indicators adds nothing to the others.
    const Index label_count = std::clamp<Index>(node.labels.label_count() - 1, 1, kMaxLabels);
    const Index row_count = load_rows(node, cells, column_count, label_count);
    sum_products(row_count, column_count, column_count + label_count);
    const float penalty =
        0.01F + 0.5F * static_cast<float>(column_count) / static_cast<float>(row_count);
    system_.resize(column_count, column_count);
    slopes_.resize(column_count);
    for (Index j = 0; j < column_count; ++j) {
      factors_[j] = products_[j][j] > 1e-20F ? 1 / std::sqrt(products_[j][j]) : 0;
      for (Index k = 0; k < j; ++k) system_(j, k) = products_[k][j] * factors_[j] * factors_[k];
      system_(j, j) = 1 + penalty;
    }
    Eigen::Ref<Eigen::MatrixXd> system = system_;
    const Ridge::Factor factorization(system);
    for (Index label = 0; label < label_count; ++label) {
      for (Index j = 0; j < column_count; ++j)
        slopes_[j] = products_[j][column_count + label] * factors_[j];
      factorization.solveInPlace(slopes_);
      add_lane(node.labels.rows(), batch);
    }
  }

 private:
  static constexpr Index kMaxLabels = 4;
  static constexpr Index kWidth = 16;
  static constexpr Index kMaxRowCount = 512;

  /// Drops small slopes, which are mostly noise. One slope alone would only repeat its column.
  void add_lane(Index row_count, ProjectionBatch& batch) const {
    double max_slope = 0;
    for (Index j = 0; j < batch.column_count; ++j)
      max_slope = std::max(max_slope, std::abs(slopes_[j]));
    std::array<float, kMaxColumnCount> weights{};
    float max_weight = 0;
    Index term_count = 0;
    for (Index j = 0; j < batch.column_count; ++j) {
      if (std::abs(slopes_[j]) > 0.15 * max_slope) {
        weights[j] = static_cast<float>(slopes_[j] / max_slope) * factors_[j];
        max_weight = std::max(max_weight, std::abs(weights[j]));
        ++term_count;
      }
    }
    if (term_count < 2) return;
    const Index lane = batch.lane_count++;
    for (Index j = 0; j < batch.column_count; ++j) batch.weights[j][lane] = weights[j] / max_weight;
    // The slopes were fitted to the rows that score them.
    batch.gain_factors[lane] =
        static_cast<float>(row_count) / static_cast<float>(row_count + term_count);
  }

  /// Copies the columns and the labels of evenly spaced samples, and returns their count.
  Index load_rows(const NodeData& node, const BatchCells& cells, Index column_count,
                  Index label_count) {
    const Labels& labels = node.labels;
    const Index step = ceil_div(labels.rows(), kMaxRowCount);
    const Index row_count = ceil_div(labels.rows(), step);
    const Index offset = node.random.below(labels.rows() - (row_count - 1) * step);
    const Index first_label =
        node.random.below(labels.label_count() - label_count + 1) + Labels::kFirst;
    for (Index i = 0; i < row_count; ++i) {
      const float* row = cells.get_row(node.split_samples[offset + i * step].row);
      const float* record = labels.record(offset + i * step);
      float* out = rows_[i].data();
      // The padding of the last vector would otherwise decay to slow subnormal numbers.
      simd::store(out + (column_count + label_count - 1) / 8 * 8, PerLane<float>{});
      for (Index j = 0; j < column_count; ++j) out[j] = row[cells.offsets[j]];
      weights_[i] = record[Labels::kWeight] / labels.totals()[Labels::kWeight];
      for (Index k = 0; k < label_count; ++k) {
        const Index slot = first_label + k;
        out[column_count + k] =
            labels.is_one_hot()
                ? static_cast<float>(record[Labels::kFirst] == static_cast<float>(slot))
                : record[slot] / record[Labels::kWeight];
      }
    }
    return row_count;
  }

  /// Sets the upper triangle of the weighted covariance. A missing value counts as the mean.
  void sum_products(Index row_count, Index column_count, Index width) {
    simd::dispatch([=, this]<int kLanes>() WEALD_KERNEL {
      using V = simd::Floats<kLanes>;
      for (Index first = 0; first < width; first += kLanes) {
        V sums{};
        V totals = simd::splat<V>(1e-30F);
        for (Index i = 0; i < row_count; ++i) {
          const auto values = simd::load<V>(&rows_[i][first]);
          const auto is_observed = values <= std::numeric_limits<float>::max();
          sums += is_observed ? values * weights_[i] : V{};
          totals += is_observed ? simd::splat<V>(weights_[i]) : V{};
        }
        const V means = sums / totals;
        for (Index i = 0; i < row_count; ++i) {
          const auto values = simd::load<V>(&rows_[i][first]);
          simd::store(&rows_[i][first], values <= std::numeric_limits<float>::max()
                                            ? (values - means) * std::sqrt(weights_[i])
                                            : V{});
        }
      }
      for (Index j = 0; j < column_count; j += 4) {
        for (Index first = j / kLanes * kLanes; first < width; first += kLanes) {
          V sums[4]{};
          for (Index i = 0; i < row_count; ++i) {
            const auto values = simd::load<V>(&rows_[i][first]);
#pragma GCC unroll 4
            for (Index k = 0; k < 4; ++k) sums[k] += rows_[i][j + k] * values;
          }
#pragma GCC unroll 4
          for (Index k = 0; k < 4; ++k) simd::store(&products_[j + k][first], sums[k]);
        }
      }
    });
  }

  std::vector<std::array<float, kWidth>> rows_ =
      std::vector<std::array<float, kWidth>>(kMaxRowCount);
  std::array<float, kMaxRowCount> weights_{};
  std::array<std::array<float, kWidth>, kWidth> products_{};
  /// They scale the columns to unit variance in the node.
  std::array<float, kMaxColumnCount> factors_{};
  Eigen::MatrixXd system_;
  Eigen::VectorXd slopes_;
};

}  // namespace weald::detail
