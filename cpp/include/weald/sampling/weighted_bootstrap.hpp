// A bootstrap in proportion to weights, in which every row is still out of bag in some trees.
#pragma once

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include "weald/sampling/alias_table.hpp"

namespace weald::detail {

inline constexpr double kMaxHoldoutProbability = 0.2;

/// The probability that a tree excludes a row before it draws. A row that a tree draws 25 times on
/// average would otherwise never be out of bag. With it, a row is out of bag in at least a sixth
/// of the trees. It avoids std::exp, whose last bit depends on the platform.
inline double compute_holdout_probability(double expected_draws) {
  constexpr double kThreshold = 1.5;  // exp(-1.5) = 0.22
  const double ratio = kThreshold / std::max(expected_draws, kThreshold);
  return kMaxHoldoutProbability * (1 - ratio * ratio);
}

class WeightedBootstrap {
 public:
  WeightedBootstrap() = default;

  WeightedBootstrap(std::vector<double> weights, Index draw_count)
      : weights_(std::move(weights)), draw_count_(draw_count) {
    if (std::ranges::adjacent_find(weights_, std::not_equal_to{}) != weights_.end()) {
      const double draws_per_weight = static_cast<double>(draw_count) / sum_weights();
      for (std::uint32_t row = 0; row < weights_.size(); ++row) {
        const double probability = compute_holdout_probability(weights_[row] * draws_per_weight);
        if (probability == 0) continue;
        holdouts_.push_back({row, probability});
        weights_[row] /= 1 - probability;  // preserves the expected number of draws
      }
    }
    total_weight_ = sum_weights();
    table_ = AliasTable(weights_);
  }

  [[nodiscard]] bool empty() const { return table_.empty(); }

  /// Adds `increment`, which must be even, to a row's count for each draw. `counts` starts at 0.
  void draw(Random& random, std::span<std::uint32_t> counts, std::uint32_t increment) const {
    const std::vector<std::uint32_t> excluded = choose_excluded_rows(random);
    double excluded_weight = 0;
    for (const std::uint32_t row : excluded) {
      counts[row] = kExcluded;
      excluded_weight += weights_[row];
    }
    // Rejection is cheaper than a new table, unless it rejects most draws.
    const AliasTable reduced =
        excluded_weight > total_weight_ / 2 ? build_table_without(excluded) : AliasTable();
    const AliasTable& table = reduced.empty() ? table_ : reduced;
    for (Index accepted = 0; accepted < draw_count_;) {
      std::uint32_t& count = counts[table.draw(random)];
      accepted += 1 - (count & kExcluded);
      count += increment;
    }
    for (const std::uint32_t row : excluded) counts[row] = 0;
  }

 private:
  static constexpr std::uint32_t kExcluded = 1;

  struct Holdout {
    std::uint32_t row;
    double probability;
  };

  [[nodiscard]] double sum_weights() const {
    return std::accumulate(weights_.begin(), weights_.end(), 0.0);
  }

  std::vector<std::uint32_t> choose_excluded_rows(Random& random) const {
    std::vector<std::uint32_t> rows;
    for (const auto& [row, probability] : holdouts_) {
      if (random.uniform() < probability) rows.push_back(row);
    }
    if (rows.size() == weights_.size()) rows.clear();
    return rows;
  }

  [[nodiscard]] AliasTable build_table_without(std::span<const std::uint32_t> rows) const {
    std::vector<double> weights = weights_;
    for (const std::uint32_t row : rows) weights[row] = 0;
    return AliasTable(std::move(weights));
  }

  std::vector<double> weights_;
  Index draw_count_ = 0;
  double total_weight_ = 0;
  std::vector<Holdout> holdouts_;
  AliasTable table_;
};

}  // namespace weald::detail
