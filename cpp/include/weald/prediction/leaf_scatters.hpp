// The means and the scatter matrices of large leaves, for covariances and local regressions.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "weald/prediction/large_leaf_index.hpp"

namespace weald::detail {

/// The weight and the mean of some points, and the weighted products of their deviations from it.
struct Scatter {
  double weight = 0;
  std::vector<double> mean;
  /// Row-major. Only the lower triangle is set.
  std::vector<double> products;

  [[nodiscard]] Index size() const { return std::ssize(mean); }
  [[nodiscard]] double get_product(Index a, Index b) const {
    return products[std::max(a, b) * size() + std::min(a, b)];
  }

  /// Adds points of total weight `added` whose mean is `get_mean(k)`, but not their own scatter.
  /// A negative weight removes them (Chan, Golub and LeVeque 1979).
  template <class GetMean>
  void add_mean(double added, const GetMean& get_mean) {
    const double fraction = added / (weight + added);
    for (Index a = size() - 1; a >= 0; --a) {
      const double deviation = get_mean(a) - mean[a];
      const double factor = deviation * weight * fraction;
      for (Index b = 0; b <= a; ++b) products[a * size() + b] += factor * (get_mean(b) - mean[b]);
      mean[a] += fraction * deviation;
    }
    weight += added;
  }

  void reset(Index dimension) {
    weight = 0;
    mean.assign(dimension, 0);
    products.assign(dimension * dimension, 0);
  }
};

struct ScatterLeaf {
  LeafTotals totals;
  Scatter scatter;
};

/// The scratch memory of `LeafScatters::sum_large_leaves`, and its result.
struct ScatterSum {
  Scatter total;
  Scatter leaf;
  std::vector<WeightedRow> removed;
};

class LeafScatters : public LargeLeafIndex<ScatterLeaf> {
 public:
  /// A point is the first columns of a row of `data`, times `factors`. A leaf is summarized only if
  /// it has more members than its matrix has entries.
  LeafScatters(const Forest& forest, const MatrixView& data, std::vector<double> factors,
               Index max_small_size)
      : LargeLeafIndex(forest, std::max(max_small_size, std::ssize(factors) * std::ssize(factors))),
        data_(data),
        factors_(std::move(factors)) {}

  [[gnu::noinline]] void prepare(const Query& query, const Context& context) const {
    LargeLeafIndex::prepare(query, context, [this] {
      return [this](Index tree, Index leaf, const StopFlag& stop) {
        return summarize_leaf(*forest().trees[tree], leaf, stop);
      };
    });
  }

  [[nodiscard]] double get_factor(Index column) const { return factors_[column]; }

  /// Skips the selected row's summarized leaves, and returns their sum in forest weights.
  [[gnu::noinline]] const Scatter& sum_large_leaves(const Block& block, Index row,
                                                    RowWeights& weights, ScatterSum& sum) const {
    sum.total.reset(has_large_leaves() ? std::ssize(factors_) : 0);
    for (LargeLeaf& leaf : weights.large_leaves()) {
      const ScatterLeaf* summary = find(leaf);
      if (summary == nullptr) continue;
      block.stop.throw_if_requested(std::ssize(summary->scatter.products));
      const double factor = find_removed_members(block, row, leaf, summary->totals, sum.removed);
      if (factor == 0 || (!sum.removed.empty() && !remove_members(summary->scatter, sum))) continue;
      const Scatter& scatter = sum.removed.empty() ? summary->scatter : sum.leaf;
      sum.total.add_mean(factor * scatter.weight, [&](Index k) { return scatter.mean[k]; });
      for (std::size_t i = 0; i < scatter.products.size(); ++i) {
        sum.total.products[i] += factor * scatter.products[i];
      }
      weights.skip(leaf);
    }
    return sum.total;
  }

 private:
  void add_row(Index row, double weight, Scatter& scatter) const {
    const double* values = data_.data() + row * data_.cols();
    scatter.add_mean(weight, [&](Index k) { return values[k] * factors_[k]; });
  }

  [[nodiscard]] std::optional<ScatterLeaf> summarize_leaf(const Tree& tree, Index leaf,
                                                          const StopFlag& stop) const {
    const Range members = tree.member_range(leaf);
    ScatterLeaf result{{tree.mass(members)}, {}};
    Scatter& scatter = result.scatter;
    scatter.reset(std::ssize(factors_));
    for_each_index(members.size(), std::ssize(scatter.products), stop, [&](Index i) {
      const std::uint32_t row = tree.members[members.begin + i];
      const double weight = tree.mass(members.begin + i) * forest().row_weight(row);
      if (weight > 0) add_row(row, weight, scatter);
    });
    result.totals.weight = scatter.weight;
    return scatter.weight > 0 ? std::optional(std::move(result)) : std::nullopt;
  }

  /// Sets `sum.leaf` to the scatter without `sum.removed`. Returns false if that is too inexact.
  bool remove_members(const Scatter& whole, ScatterSum& sum) const {
    sum.leaf = whole;
    for (const auto [row, weight] : sum.removed) add_row(row, -weight, sum.leaf);
    for (Index k = 0; k < whole.size(); ++k) {
      if (sum.leaf.get_product(k, k) * kMaxCancellation < whole.get_product(k, k)) return false;
    }
    return true;
  }

  MatrixView data_;
  std::vector<double> factors_;
};

}  // namespace weald::detail
