// The training columns on a common scale and in single precision, as projections read them.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "weald/data/column_scale.hpp"
#include "weald/data/training_set.hpp"
#include "weald/detail/ragged_array.hpp"

namespace weald::detail {

/// A distinct value of a column, and the number of its rows.
struct ValueCount {
  double value = 0;
  double count = 0;
};

/// Centres on the median. The scale is the standard deviation, with the outer percent on each side
/// clipped so that outliers do not set it. `values` are ascending.
inline ColumnScale fit_column_scale(std::span<const ValueCount> values) {
  while (!values.empty() && std::isinf(values.front().value)) values = values.subspan(1);
  while (!values.empty() && std::isinf(values.back().value))
    values = values.first(values.size() - 1);
  if (values.size() < 2) return {values.empty() ? 0 : values[0].value};
  double total = 0;
  for (const ValueCount& entry : values) total += entry.count;
  const auto find_value = [&](double position) {
    const ValueCount* entry = values.data();
    while ((position -= entry->count) >= 0) ++entry;
    return entry->value;
  };
  const double clipped_count = std::floor(total / 100 + 0.75);
  double low = find_value(clipped_count);
  double high = find_value(total - 1 - clipped_count);
  if (low == high) {
    low = values.front().value;
    high = values.back().value;
  }
  const double median = find_value(std::floor(total / 2));
  // Differences of halves cannot overflow.
  const double unit = std::max(high / 2 - low / 2, std::numeric_limits<double>::min());
  double sum = 0;
  double squares = 0;
  for (const auto& [value, count] : values) {
    const double offset = (std::clamp(value, low, high) / 2 - median / 2) / unit;
    sum += count * offset / total;
    squares += count * offset * offset / total;
  }
  const double factor = 0.5 / std::sqrt(std::max(squares - sum * sum, 0.0)) / unit;
  return {median, std::min(factor, std::numeric_limits<double>::max())};
}

struct ColumnSummary {
  double missing_fraction = 0;
  bool is_clipped = false;
  /// Whether it has two finite values, without which it has no scale.
  bool has_spread = false;
};

class StandardizedColumns {
 public:
  StandardizedColumns(const TrainingSet& set, const Context& context)
      : scales_(std::make_shared<ColumnScales>(set.columns())),
        rank_values_(set.columns()),
        summaries_(set.columns()) {
    const SparseRanks* sparse = set.ranks().sparse();
    const Index cell_count =
        sparse != nullptr ? sparse->nonzero_count() : set.rows() * set.columns();
    const double nanoseconds = 10 * static_cast<double>(cell_count);
    parallel_for(context, {"reading", set.columns(), nanoseconds},
                 [&](Index column) { standardize_column(set, column); });
    if (sparse != nullptr) return;
    cells_.ensure_capacity(cell_count);
    parallel_for_rows(context, {"reading", set.rows(), nanoseconds}, [&](Index row) {
      for (Index column = 0; column < set.columns(); ++column) {
        cells_[row * set.columns() + column] =
            rank_values_[column][set.ranks().get_rank(row, column)];
      }
    });
    rank_values_ = {};
  }

  [[nodiscard]] std::shared_ptr<const ColumnScales> scales() const { return scales_; }
  [[nodiscard]] const ColumnSummary& get_summary(Index column) const { return summaries_[column]; }
  /// Kept rows × columns, if the ranks are dense.
  [[nodiscard]] const float* cells() const { return cells_.data(); }
  /// The value of each rank, if the ranks are sparse.
  [[nodiscard]] const float* get_rank_values(Index column) const {
    return rank_values_[column].data();
  }

 private:
  void standardize_column(const TrainingSet& set, Index column) {
    std::vector<ValueCount> values(set.ranks().column(column).max_rank + 1);
    const auto add_row = [&](Index row, std::uint32_t rank) {
      if (values[rank].count++ == 0 && row < set.rows())
        values[rank].value = set.read_value(row, column);
    };
    if (const SparseRanks* sparse = set.ranks().sparse()) {
      sparse->visit_column(column, add_row);
      // One entry stands for all zeros.
      const Index zero_count = set.rows() + 1 - std::ssize(sparse->get_column(column));
      values[sparse->zero_rank(column)].count = static_cast<double>(zero_count);
    } else {
      for (Index row = 0; row < set.rows(); ++row) add_row(row, set.ranks().get_rank(row, column));
    }
    ColumnSummary& summary = summaries_[column];
    summary.missing_fraction = values[0].count / static_cast<double>(set.rows());
    values[0].value = kNaN;
    summary.has_spread = std::ranges::count_if(values, [](const ValueCount& entry) {
                           return std::isfinite(entry.value);
                         }) > 1;
    const ColumnScale scale = (*scales_)[column] = fit_column_scale(std::span(values).subspan(1));
    rank_values_[column].reserve(values.size());
    for (const ValueCount& entry : values) {
      const float value = rank_values_[column].emplace_back(scale.standardize(entry.value));
      summary.is_clipped |= std::abs(value) == ColumnScale::kMaxMagnitude;
    }
  }

  std::shared_ptr<ColumnScales> scales_;
  RaggedArray<float> rank_values_;
  std::vector<ColumnSummary> summaries_;
  Buffer<float> cells_;
};

}  // namespace weald::detail
