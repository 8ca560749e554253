// Finds the best threshold in each lane of a batch, between sorted rows or at histogram bin edges.
//
// Missing values are tried on both sides of each threshold (MIA; Twala, Jones and Hand 2008). The
// last threshold separates all observed values from the missing ones.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "weald/splitting/child_constraints.hpp"
#include "weald/splitting/histogram.hpp"
#include "weald/splitting/sorted_keys.hpp"
#include "weald/splitting/sparse_bins.hpp"
#include "weald/splitting/tied_thresholds.hpp"

namespace weald::detail {

/// A key range that may hold a better threshold, with the sums of the rows outside it.
struct SearchWindow {
  Index low = 1;
  Index high = kMaxKey;
  /// The sums of the missing rows and of all rows below `low`.
  std::vector<float> before;
  std::vector<float> missing;
};

class ThresholdSearch {
 public:
  FeatureBatch batch;
  HistogramBins bins;
  /// The direction of each lane's monotone constraint.
  const float* directions = nullptr;
  /// A bit for each lane whose column can have large ties. Read only if the node has exemptions.
  unsigned tied_lanes = 0;

  /// Random thresholds need the exact range first, so a larger batch avoids a second load.
  ThresholdSearch(ScorerFinder find_scorer, Index max_row_count, bool is_random)
      : batch(std::min(max_row_count, is_random ? 4096 : kCachedRows)),
        find_scorer_(find_scorer),
        max_sorted_rows_(max_row_count < SortedKeys::kSentinelKey && !is_random ? kMaxSortedRows
                                                                                : 0) {}

  void start_node(const Labels& labels, const ChildConstraints& constraints) {
    if (labels.shape() != shape_) reshape(labels.shape());
    labels_ = scoring_.labels = &labels;
    constraints_ = &constraints;
    scoring_.min_rows = constraints.min_rows;
    scoring_.min_weight = constraints.min_weight;
    scoring_.minimums = labels.minimums();
    scoring_.parameters = labels.parameters.data();
    exempt_.clear();
  }

  [[nodiscard]] bool can_sort(Index row_count) const { return row_count <= max_sorted_rows_; }

  /// More bins than this would push the sums out of the first-level cache.
  [[nodiscard]] Index choose_bin_count(Index row_count) const {
    return labels_->width() <= 4 && row_count > kCachedRows ? 128 : row_count > 128 ? 64 : 32;
  }

  /// Finds the lanes' ranges. `load(first, count)` puts keys in the batch.
  template <class Load>
  void measure_ranges(Index row_count, const Load& load) {
    for (Index first = 0; first < row_count; first += batch.capacity()) {
      const Index count = std::min(batch.capacity(), row_count - first);
      load(first, count);
      batch.measure_ranges(count, first > 0);
    }
  }

  /// Scores every threshold between the rows in the batch. With a `window` there is one lane.
  void search_rows(Index row_count, const float* records, const SearchWindow* window) {
    simd::dispatch([=, this]<int kLanes>()
                       WEALD_KERNEL { search_rows<kLanes>(row_count, records, window); });
  }

  /// Scores the edges of the `bins`, after `measure_ranges`.
  template <class Load>
  void search_bins(Index row_count, const float* records, const SearchWindow* window,
                   const Load& load) {
    histogram_.start(batch, bins, *labels_, sums_);
    for (Index first = 0; first < row_count; first += batch.capacity()) {
      const Index count = std::min(batch.capacity(), row_count - first);
      if (row_count > batch.capacity()) load(first, count);
      histogram_.add(batch, bins, *labels_, records + first * labels_->stride(), count, sums_);
    }
    histogram_.finish(sums_);
    if (window != nullptr) std::ranges::copy(window->before, sums_.at(0));
    is_sparse_ = false;
    search_edges(row_count, bins.count(), window);
  }

  /// Scores every threshold of each lane's feature, or only its one in `thresholds` if that is not
  /// null. The batch must have the ranges.
  void search_sparse_features(const SparseFeature* features, const std::int32_t* thresholds) {
    sparse_bins_.sum_records(features, thresholds, batch, *labels_, sums_);
    all_gains_.ensure_capacity((sparse_bins_.count() + 1) * kBatchLanes);
    is_sparse_ = true;
    search_edges(labels_->rows(), sparse_bins_.count(), nullptr);
  }

  /// The gain of sending one row left, for any feature.
  float score_single_row(const float* record) {
    batch.reset(1);
    sums_.reset(1, labels_->width(), 1);
    simd::copy(record, labels_->width(), sums_.at(1));
    score(1);
    return all_gains_[0];
  }

  [[nodiscard]] const PerLane<float>& gains() const { return gains_; }
  [[nodiscard]] bool is_missing_left(Index lane) const { return choices_[lane] % 2 != 0; }
  [[nodiscard]] bool is_sorted() const { return is_sorted_; }
  [[nodiscard]] const SortedKeys& sorted() const { return sorted_; }
  /// The number of rows or bins to the left of the lane's best threshold.
  [[nodiscard]] Index step(Index lane) const { return choices_[lane] / 2; }
  /// A bit for each lane that may have a better threshold inside a bin.
  [[nodiscard]] unsigned inexact_lanes() const {
    return is_sorted_ || is_sparse_ ? 0 : bins.inexact_lanes();
  }

  /// The highest key that the lane's best threshold sends left.
  [[nodiscard]] Index threshold(Index lane) const {
    if (is_sorted_) return sorted_.key(step(lane) - 1, lane);
    return is_sparse_ ? sparse_bins_.get_edge(lane, step(lane)) : bins.get_edge(lane, step(lane));
  }

  /// The fraction of the node's weight that the lane's best threshold sends left.
  [[nodiscard]] float compute_left_fraction(Index lane) {
    const Index slot = Labels::kWeight;
    const float missing = is_missing_left(lane) ? missing_[lane * labels_->width() + slot] : 0;
    return (sums_.at(step(lane), lane)[slot] + missing) / labels_->totals()[slot];
  }

  /// Narrows `window` to the two bins at the lane's best edge. If no edge is admissible, any
  /// admissible threshold must lie in the bin of the median.
  void narrow_window(Index lane, SearchWindow& window) {
    const Index width = labels_->width();
    const float* missing = has_missing_ ? &missing_[lane * width] : zeros_.data();
    Index first = step(lane);
    Index last = first + 1;
    if (gains_[lane] < 0) {
      const float half = (static_cast<float>(labels_->rows()) - missing[Labels::kCount]) / 2;
      for (first = 1; first < bins.count() && sums_.rows(first, lane) < half;) ++first;
      last = first;
    }
    window.high = std::min(window.high, bins.get_edge(lane, last));
    window.missing.assign(missing, missing + width);
    const float* before = sums_.at(first - 1, lane);
    window.before.assign(before, before + width);
    if (first == 1) return;
    window.low = bins.get_edge(lane, first - 1) + 1;
    for (Index slot = 0; has_missing_ && slot < width; ++slot) window.before[slot] += missing[slot];
  }

 private:
  /// Up to this size, sorting is faster than binning and refining.
  static constexpr Index kMaxSortedRows = 48;
  static constexpr Index kCachedRows = 512;
  static constexpr Index kMaxSteps = 256;

  static bool has_rows(const std::vector<float>& sums) { return sums[Labels::kCount] > 0; }

  [[gnu::noinline]] void reshape(const Shape& shape) {
    shape_ = shape;
    score_ = find_scorer_(shape);
    const std::size_t float_count = shape.width() * kBatchLanes;
    if (float_count <= zeros_.size()) return;
    for (auto* sums : {&zeros_, &missing_, &scratch_}) sums->resize(float_count);
    scoring_.scratch = scratch_.data();
  }

  template <int kLanes>
  WEALD_INLINE void search_rows(Index row_count, const float* records, const SearchWindow* window) {
    is_sorted_ = true;
    sorted_.sort<kLanes>(batch, row_count, labels_->stride());
    sums_.reset(batch.lane_count(), labels_->width(), row_count);
    const bool has_missing = batch.has_missing();
    const bool tries_missing = window != nullptr ? has_rows(window->missing) : has_missing;
    const Index step_count = tries_missing ? row_count : row_count - 1;
    const float* start = window != nullptr ? window->before.data() : zeros_.data();
    if (labels_->is_one_hot()) {
      sums_.accumulate_one_hot<kLanes>(step_count, start, records, sorted_.offsets());
    } else {
      sums_.accumulate_rows<kLanes>(step_count, start, records, sorted_.offsets());
    }
    if (constraints_->has_exemptions) find_exempt_thresholds(row_count, step_count, window);
    if (tries_missing) {
      search_with_missing(step_count, window);
    } else {
      score(step_count);
      select_best<kLanes, true, false>(step_count, 0);
    }
  }

  void search_edges(Index row_count, Index bin_count, const SearchWindow* window) {
    is_sorted_ = false;
    has_missing_ = window != nullptr ? has_rows(window->missing) : batch.has_missing();
    const Index step_count = bin_count - (has_missing_ ? 0 : 1);
    simd::dispatch([=, this]<int kLanes>() WEALD_KERNEL {
      sums_.accumulate_bins<kLanes>(step_count);
      if (constraints_->has_exemptions) find_exempt_thresholds(row_count, step_count, window);
      if (has_missing_) {
        search_with_missing(step_count, window);
      } else {
        score(step_count);
        select_best<kLanes, false, false>(step_count, 0);
      }
    });
  }

  [[gnu::noinline]] void find_exempt_thresholds(Index row_count, Index step_count,
                                                const SearchWindow* window) {
    const Index lane_count = batch.lane_count();
    const float end_count =
        static_cast<float>(row_count) + (window != nullptr ? window->before[Labels::kCount] : 0);
    exempt_.clear();
    for (unsigned rest = tied_lanes; rest != 0; rest &= rest - 1) {
      const int lane = std::countr_zero(rest);
      if (is_sorted_) {
        exempt_.add_run_edges(sorted_, lane, lane_count, step_count, row_count,
                              constraints_->min_tie_rows);
      } else {
        exempt_.add_bin_edges(sums_, lane, lane_count, step_count, end_count,
                              constraints_->min_tie_rows);
      }
    }
    if (window == nullptr && batch.has_missing()) exempt_.add_last_step(lane_count, step_count);
  }

  /// The sums include the missing rows on entry, and exclude them on return.
  [[gnu::noinline]] void search_with_missing(Index step_count, const SearchWindow* window) {
    simd::dispatch([=, this]<int kLanes>() WEALD_KERNEL {
      if (window != nullptr) {
        std::ranges::copy(window->missing, missing_.data());
      } else if (is_sorted_) {
        sum_missing_rows<kLanes>(step_count);
      } else {
        std::copy_n(sums_.at(0), sums_.pitch(), missing_.data());
      }
      if (window != nullptr || !is_sorted_) count_missing_bins(step_count);
      for (const int missing_left : {1, 0}) {
        if (missing_left == 0) sums_.subtract<kLanes>(missing_.data(), step_count);
        score(step_count);
        is_sorted_ ? select_best<kLanes, true, true>(step_count, missing_left)
                   : select_best<kLanes, false, true>(step_count, missing_left);
      }
    });
  }

  template <int kLanes>
  WEALD_INLINE void sum_missing_rows(Index row_count) {
    const Index width = labels_->width();
    for (Index lane = 0; lane < batch.lane_count(); lane += kLanes) {
      simd::Ints<kLanes> count{};
      for (Index i = 0; i < row_count; ++i) count -= sorted_.load_keys<kLanes>(i, lane) == 0;
      simd::store(&missing_steps_[lane], count);
    }
    for (Index lane = 0; lane < batch.lane_count(); ++lane) {
      const float* sums =
          missing_steps_[lane] > 0 ? sums_.at(missing_steps_[lane], lane) : zeros_.data();
      simd::copy<kLanes>(sums, width, &missing_[lane * width]);
    }
  }

  void count_missing_bins(Index step_count) {
    for (Index lane = 0; lane < batch.lane_count(); ++lane) {
      const float missing = missing_[lane * labels_->width() + Labels::kCount];
      std::int32_t& empty = missing_steps_[lane] = 0;
      while (empty < step_count && sums_.rows(empty + 1, lane) <= missing) ++empty;
    }
  }

  WEALD_INLINE void score(Index step_count) {
    scoring_.left_sums = sums_.at(1);
    scoring_.gains = all_gains_.data();
    scoring_.count = step_count * batch.lane_count();
    score_(scoring_);
    if (!exempt_.empty()) exempt_.rescore(scoring_, score_, constraints_->exempt_rows);
    if (constraints_->adjusts_gains()) {
      constraints_->adjust_gains(scoring_, directions, batch.lane_count());
    }
  }

  /// A threshold must separate different keys, and have an observed key on its left.
  template <int kLanes, bool kSorted, bool kMissing>
  WEALD_INLINE void select_best(Index step_count, int missing_left) {
    using V = simd::Floats<kLanes>;
    using I = simd::Ints<kLanes>;
    const Index lane_count = batch.lane_count();
    const bool is_second_pass = kMissing && missing_left == 0;
    for (Index lane = 0; lane < lane_count; lane += kLanes) {
      V best = is_second_pass ? simd::load<V>(&gains_[lane]) : simd::splat<V>(kNoGain);
      I best_choice = is_second_pass ? simd::load<I>(&choices_[lane]) : I{} + 2;
      const I last_missing_choice = 2 * simd::load<I>(&missing_steps_[lane]) + 1;
      I choice = I{} + missing_left;
      I key = sorted_.load_keys<kLanes>(0, lane);
      const float* gains = &all_gains_[lane];
      for (Index step = 1; step <= step_count; ++step, gains += lane_count) {
        choice += 2;
        const auto gain = simd::load<V>(gains);
        I is_better = gain > best;
        if constexpr (kSorted) {
          const I next = sorted_.load_keys<kLanes>(step, lane);
          is_better &= key < next;
          key = next;
        }
        if constexpr (kMissing) is_better &= choice > last_missing_choice;
        best = is_better ? gain : best;
        best_choice = is_better ? choice : best_choice;
      }
      simd::store(&gains_[lane], best);
      simd::store(&choices_[lane], best_choice);
    }
  }

  ScorerFinder find_scorer_;
  Index max_sorted_rows_;
  ScoreFunction score_ = nullptr;
  Shape shape_{-1};
  const Labels* labels_ = nullptr;
  const ChildConstraints* constraints_ = nullptr;
  ScoreArguments scoring_{};

  SortedKeys sorted_;
  Histogram histogram_;
  SparseBins sparse_bins_;
  PrefixSums sums_;
  TiedThresholds exempt_;
  bool is_sorted_ = false;
  bool is_sparse_ = false;    // whether the bins are `sparse_bins_`
  bool has_missing_ = false;  // among the bins
  std::vector<float> zeros_;
  std::vector<float> missing_;  // each lane's sums
  std::vector<float> scratch_;
  /// The number of leading steps of each lane that have no observed row.
  PerLane<std::int32_t> missing_steps_{};

  Buffer<float> all_gains_{(kMaxSteps + 1) * kBatchLanes};
  PerLane<float> gains_{};
  /// Twice the step, plus one if missing values go left.
  PerLane<std::int32_t> choices_{};
};

}  // namespace weald::detail
