// The thresholds that are exempt from `balance`.
//
// `balance` moves a threshold away from the ends of a column. It cannot move one into a block of
// tied rows, so beside a large block it would forbid the split altogether, as in a 0/1 column that
// marks few rows. Such thresholds, and the split of missing from observed values, are scored again
// without the constraint.
#pragma once

#include <algorithm>
#include <vector>

#include "weald/data/training_set.hpp"
#include "weald/splitting/child_constraints.hpp"
#include "weald/splitting/prefix_sums.hpp"
#include "weald/splitting/sorted_keys.hpp"

namespace weald::detail {

/// A bit for each lane whose column is categorical or has a large tie in the training set.
/// Continuous columns are never searched for any.
inline unsigned find_tied_lanes(const TrainingSet& set, const std::uint32_t* columns,
                                Index lane_count) {
  const double min_count = std::max(2.0, kMinTieFraction * static_cast<double>(set.rows()));
  unsigned lanes = 0;
  for (Index lane = 0; lane < lane_count; ++lane) {
    const bool is_tied = set.is_categorical(columns[lane]) ||
                         set.ranks().column(columns[lane]).max_tie_count >= min_count;
    lanes |= (is_tied ? 1U : 0U) << lane;
  }
  return lanes;
}

/// The exempt thresholds of one batch, each as its index `(step - 1) * lanes + lane`.
class TiedThresholds {
 public:
  void clear() { indices_.clear(); }
  [[nodiscard]] bool empty() const { return indices_.empty(); }

  /// Adds both edges of each large bin. `end_count` is the row count after the last bin.
  void add_bin_edges(PrefixSums& sums, Index lane, Index lane_count, Index step_count,
                     float end_count, float min_tie_rows) {
    float before = sums.rows(0, lane);
    for (Index step = 1; end_count - before >= min_tie_rows; ++step) {
      const float after = step <= step_count ? sums.rows(step, lane) : end_count;
      if (after - before >= min_tie_rows) add_edges(step - 1, step, lane, lane_count, step_count);
      before = after;
    }
  }

  /// Adds both edges of each long run of one observed key.
  void add_run_edges(const SortedKeys& sorted, Index lane, Index lane_count, Index step_count,
                     Index row_count, float min_tie_rows) {
    for (Index begin = 0, end = 0; begin < row_count; begin = end) {
      const std::uint32_t key = sorted.key(begin, lane);
      while (sorted.key(end, lane) == key) ++end;
      if (key != 0 && static_cast<float>(end - begin) >= min_tie_rows) {
        add_edges(begin, end, lane, lane_count, step_count);
      }
    }
  }

  /// Adds the last step of each lane, which has all observed values on its left.
  void add_last_step(Index lane_count, Index step_count) {
    for (Index lane = 0; lane < lane_count; ++lane) {
      indices_.push_back((step_count - 1) * lane_count + lane);
    }
  }

  /// Replaces the gains of those that `balanced` rejected by their gains without `balance`.
  [[gnu::noinline]] void rescore(const ScoreArguments& balanced, ScoreFunction score,
                                 float min_rows) {
    const Labels& labels = *balanced.labels;
    const Index width = labels.width();
    const float max_rows = static_cast<float>(labels.rows()) - min_rows;
    rejected_.clear();
    sums_.ensure_capacity((std::ssize(indices_) + simd::kMaxLanes) * width);
    for (const Index index : indices_) {
      const float* left = balanced.left_sums + index * width;
      const float left_rows = left[Labels::kCount];
      if (balanced.gains[index] >= 0 || left_rows < min_rows || left_rows > max_rows) continue;
      simd::copy(left, width, &sums_[std::ssize(rejected_) * width]);
      rejected_.push_back(index);
    }
    if (rejected_.empty()) return;
    minimums_.assign(labels.minimums(), labels.minimums() + width);
    if (labels.balance_constraint) {
      minimums_[labels.first_constraint_slot() + *labels.balance_constraint] = 0;
    }
    gains_.ensure_capacity(std::ssize(rejected_) + simd::kMaxLanes);
    ScoreArguments exempt = balanced;
    exempt.min_rows = min_rows;
    exempt.minimums = minimums_.data();
    if (labels.has_balance_parameters) {
      zeros_.resize(labels.parameters.size());
      exempt.parameters = zeros_.data();
    }
    exempt.left_sums = sums_.data();
    exempt.gains = gains_.data();
    exempt.count = std::ssize(rejected_);
    score(exempt);
    for (Index i = 0; i < exempt.count; ++i) balanced.gains[rejected_[i]] = gains_[i];
  }

 private:
  void add_edges(Index first, Index last, Index lane, Index lane_count, Index step_count) {
    for (const Index step : {first, last}) {
      if (step >= 1 && step <= step_count) indices_.push_back((step - 1) * lane_count + lane);
    }
  }

  std::vector<Index> indices_;
  std::vector<Index> rejected_;
  Buffer<float> sums_;
  Buffer<float> gains_;
  std::vector<float> minimums_;
  std::vector<float> zeros_;
};

}  // namespace weald::detail
