// Up to eight candidate features of a node, one in each lane.
#pragma once

#include <bit>

#include "weald/splitting/feature_batch.hpp"
#include "weald/splitting/feature_table.hpp"
#include "weald/splitting/level_sorter.hpp"

namespace weald::detail {

struct CandidateBatch {
  const FeatureTable* table = nullptr;
  Index lane_count = 0;
  PerLane<std::uint32_t> features{};
  /// A lane's gain is multiplied by its factor, which must be >= 0, before features are compared.
  PerLane<float> gain_factors{1, 1, 1, 1, 1, 1, 1, 1};
  /// The direction of each lane's monotone constraint: 1, -1 or 0.
  PerLane<float> directions{};
  /// Null except in `categorical_lanes`.
  PerLane<const LevelOrder*> orders{};
  unsigned categorical_lanes = 0;
  /// A bit for each lane whose feature can have the large ties that are exempt from `balance`.
  unsigned tied_lanes = 0;
  /// Whether the features are consecutive and `table` is row-major, which allows vector loads.
  bool is_adjacent = false;
  /// Whether only the first feature that varies in the node is eligible.
  bool selects_first = false;
  /// Null, or the entries of each lane, which replace the table's grid. Without them, a batch on a
  /// sparse table has one lane.
  const SparseFeature* sparse_features = nullptr;

  /// A batch of only the feature in `lane`.
  [[nodiscard]] CandidateBatch extract_lane(Index lane) const {
    return {.table = table,
            .lane_count = 1,
            .features = {features[lane]},
            .gain_factors = {gain_factors[lane]},
            .directions = {directions[lane]},
            .orders = {orders[lane]},
            .categorical_lanes = categorical_lanes >> lane & 1,
            .tied_lanes = tied_lanes >> lane & 1,
            .sparse_features = get_sparse_feature(lane)};
  }

  [[nodiscard]] const SparseFeature* get_sparse_feature(Index lane) const {
    return sparse_features != nullptr ? sparse_features + lane : nullptr;
  }

  /// Loads the keys of every `step`-th sample, `row_count` in all.
  void load_keys(const Sample* samples, Index row_count, Index step, FeatureBatch& batch) const {
    if (is_adjacent) {
      batch.gather_adjacent(*table->grid, features[0], samples, row_count, step);
    } else {
      batch.gather(*table->grid, features.data(), samples, row_count, step);
    }
    for (unsigned rest = categorical_lanes; rest != 0; rest &= rest - 1) {
      const int lane = std::countr_zero(rest);
      const std::uint32_t* positions = orders[lane]->positions.data();
      for (Index i = 0; i < row_count; ++i) batch.key(i, lane) = positions[batch.key(i, lane)];
    }
  }

  [[nodiscard]] Index max_key(Index lane) const {
    return orders[lane] != nullptr ? std::ssize(orders[lane]->levels)
                                   : table->max_rank(features[lane]);
  }
};

/// What the visitor of a batch found out about its features.
struct BatchResult {
  /// A bit for each lane whose feature is certainly constant in the node.
  unsigned constant_lanes = 0;
  /// Whether any feature varies.
  bool has_variation = true;
};

}  // namespace weald::detail
