// Finds the best split among the candidate features of a node, for every rule and strategy.
//
// Features are searched eight at a time: exactly in small nodes and wherever the keys fit the
// histogram bins, and otherwise at the bin edges, of which the best is then refined.
#pragma once

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "weald/detail/parallel.hpp"
#include "weald/splitting/random_thresholds.hpp"
#include "weald/splitting/split_comparator.hpp"
#include "weald/splitting/threshold_refiner.hpp"

namespace weald::detail {

/// The node to split.
struct NodeData {
  Samples split_samples;
  /// Empty without honesty. They must have no effect on which features are proposed or selected.
  Samples estimation_samples;
  /// A record for each split sample.
  const Labels& labels;
  const ChildConstraints& constraints;
  /// The tree's stream, and a seed that was drawn from it for this node.
  Random& random;
  std::uint64_t seed;
};

struct LaneScores {
  /// The gain, and the left child's fraction of the weight. Both are 0 without an admissible split.
  PerLane<float> gains{};
  PerLane<float> left_fractions{};
  /// A bit for each lane whose feature is certainly constant in the node.
  unsigned constant_lanes = 0;
};

class Splitter {
 public:
  Splitter(ScorerFinder find_scorer, Index max_row_count, bool is_random, const StopFlag& stop)
      : stop_(stop), is_random_(is_random), search_(find_scorer, max_row_count, is_random) {}

  void start_node(const NodeData& node) {
    node_ = &node;
    samples_ = node.split_samples;
    best_.priority = kNoPriority;
    search_.start_node(node.labels, node.constraints);
  }

  /// Searches the thresholds of `candidates`, and keeps the best split since the last `finish`.
  BatchResult search(const CandidateBatch& candidates) {
    search_lanes(candidates);
    return compare_lanes();
  }

  [[nodiscard]] bool has_best_split_in(const FeatureTable& table) const {
    return best_.priority != kNoPriority && best_.split.table == &table;
  }

  /// Returns the best admissible split, or null. It is valid until the next `search`.
  const Split* finish() {
    if (std::exchange(best_.priority, kNoPriority) == kNoPriority) return nullptr;
    read_keys(best_.split);
    if (best_.state == State::inexact) refine(best_);
    if (best_.state != State::complete) keys_.find_neighbour_keys(best_.split);
    return &best_.split;
  }

  /// Finds each lane's best threshold or bin edge, and keeps no split.
  [[gnu::noinline]] LaneScores score(const CandidateBatch& candidates) {
    search_lanes(candidates);
    LaneScores scores;
    unsigned admissible = 0;
    for (Index lane = 0; lane < candidates.lane_count; ++lane) {
      if (search_.gains()[lane] < 0) continue;
      admissible |= 1U << lane;
      scores.gains[lane] = search_.gains()[lane];
      scores.left_fractions[lane] = search_.compute_left_fraction(lane);
    }
    if (!is_subsampled()) scores.constant_lanes = search_.batch.find_constant_lanes() & ~admissible;
    return scores;
  }

  /// For a selector that works long between searches.
  void throw_if_stopped() const { stop_.throw_if_requested(row_count()); }

  /// The ranks of the split samples in one feature. It overwrites `keys()`.
  std::span<const std::uint32_t> read_ranks(const FeatureTable& table, std::uint32_t feature) {
    keys_.read(table, samples_, feature, nullptr);
    return keys_.all();
  }

  /// Replaces `search` and `finish` in a node of two rows, whose different ranks in a numeric
  /// `feature` were just read.
  const Split* split_pair(const FeatureTable& table, std::uint32_t feature) {
    Split& split = best_.split = {.table = &table, .feature = feature};
    const std::span<const std::uint32_t> keys = keys_.all();
    const Index left = keys[0] - 1 < keys[1] - 1 ? 0 : 1;  // missing wraps to the maximum
    split.gain = search_.score_single_row(node_->labels.record(left));
    split.lower = keys[left];
    split.has_missing = keys[1 - left] == 0;
    split.upper = split.has_missing ? kMaxKey : keys[1 - left];
    if (is_random_ && !split.has_missing) {
      split.threshold = interpolate_threshold(table.values(feature), split.lower, split.upper,
                                              node_->random.uniform());
    }
    return split.gain > kNoGain ? &split : nullptr;
  }

  /// The key of each split sample in the feature of the last returned split.
  [[nodiscard]] const NodeKeys& keys() const { return keys_; }

 private:
  /// An inexact split needs refinement, and an exact one its neighbouring keys.
  enum class State : std::uint8_t { inexact, exact, complete };

  struct PendingSplit {
    Split split;
    Priority priority = kNoPriority;
    State state = State::exact;
    // The inputs of the refinement.
    SearchWindow window;
    float direction = 0;
    unsigned is_tied = 0;
  };

  [[nodiscard]] Index row_count() const { return std::ssize(samples_); }

  WEALD_INLINE void search_lanes(const CandidateBatch& candidates) {
    stop_.throw_if_requested();
    candidates_ = &candidates;
    search_.batch.reset(candidates.lane_count);
    search_.directions = candidates.directions.data();
    search_.tied_lanes = candidates.tied_lanes;
    if (candidates.sparse_features != nullptr) {
      search_sparse_features();
      return;
    }
    candidates.table->load_grid(candidates.features[0], samples_);
    if (!search_.can_sort(row_count())) {
      measure_ranges();
      search_bins();
    } else if (load_keys(0, row_count(), 1); has_few_values()) {
      search_bins();
    } else {
      search_.search_rows(row_count(), node_->labels.record(0), nullptr);
    }
  }

  void load_keys(Index first, Index count, Index step) {
    candidates_->load_keys(&samples_[first], count, step, search_.batch);
  }

  /// Whether the features need fewer bins than even this small node has rows.
  bool has_few_values() {
    if (row_count() <= 12 || candidates_->max_key(0) > 64) return false;
    search_.batch.measure_ranges(row_count(), false);
    return search_.batch.spans_fewer_than(row_count() / 2);
  }

  /// Whether the key ranges are estimated from a subsample of the rows.
  [[nodiscard]] bool is_subsampled() const {
    return row_count() > search_.batch.capacity() && !is_random_;
  }

  [[gnu::noinline]] void measure_ranges() {
    constexpr Index kSubsampleSize = 128;
    if (is_subsampled()) {
      load_keys(0, kSubsampleSize, row_count() / kSubsampleSize);
      search_.batch.measure_ranges(kSubsampleSize, false);
    } else {
      search_.measure_ranges(row_count(), [&](Index first, Index n) { load_keys(first, n, 1); });
    }
  }

  [[gnu::noinline]] void search_bins() {
    FeatureBatch& batch = search_.batch;
    if (is_random_) {
      search_.bins.set_thresholds(
          batch, random_thresholds_.draw(*candidates_, row_count(), node_->random, batch));
    } else {
      const Index bin_count = search_.choose_bin_count(row_count());
      PerLane<Index> max_keys{};
      for (Index lane = 0; is_subsampled() && lane < batch.lane_count(); ++lane) {
        max_keys[lane] = candidates_->max_key(lane);
      }
      search_.bins.set_uniform(batch, bin_count, is_subsampled() ? &max_keys : nullptr,
                               choose_subdivisions(bin_count));
    }
    search_.search_bins(row_count(), node_->labels.record(0), nullptr,
                        [&](Index first, Index n) { load_keys(first, n, 1); });
  }

  [[gnu::noinline]] void search_sparse_features() {
    const SparseFeature* features = candidates_->sparse_features;
    SparseBins::measure_ranges(features, row_count(), search_.batch);
    const std::int32_t* thresholds =
        is_random_ ? random_thresholds_.draw(*candidates_, 0, node_->random, search_.batch).data()
                   : nullptr;
    search_.search_sparse_features(features, thresholds);
  }

  /// The best threshold of an uninformative feature mostly separates a few rows at one end, which
  /// costs the tree far less than a central one. So the end bins are halved down to single rows,
  /// unless the constraints require larger children.
  [[nodiscard]] int choose_subdivisions(Index bin_count) const {
    const Index bin_size = (row_count() >> std::countr_zero(static_cast<unsigned>(bin_count))) + 1;
    if (node_->constraints.min_rows > std::max(1.0F, static_cast<float>(bin_size) / 2)) return 0;
    if (node_->labels.shape().constraint_sums > 0) return 0;
    return static_cast<int>(std::bit_width(static_cast<std::uint32_t>(bin_size))) + 2;
  }

  BatchResult compare_lanes() {
    const FeatureBatch& batch = search_.batch;
    const unsigned admissible = batch.find_lanes(
        [&](int lane) { return simd::load<simd::Floats<4>>(&search_.gains()[lane]) >= 0.0F; });
    const unsigned constant = batch.find_constant_lanes() & ~admissible;
    unsigned eligible = batch.all_lanes() & ~constant;
    if (candidates_->selects_first) eligible &= -eligible;
    const Priority priority = find_max_priority(search_.gains(), eligible & admissible);
    if (priority > best_.priority) {
      copy_lane(priority % kBatchLanes, best_);
      best_.priority = priority;
    }
    const unsigned unresolved =
        eligible & ~admissible & search_.inexact_lanes() & ~candidates_->categorical_lanes;
    if (unresolved != 0) search_unresolved_features(unresolved);
    return {is_subsampled() ? 0 : constant, eligible != 0};
  }

  [[nodiscard]] Priority find_max_priority(const PerLane<float>& gains, unsigned lanes) const {
    const SplitComparator comparator{.gains = gains.data(),
                                     .factors = candidates_->gain_factors.data(),
                                     .features = candidates_->features.data(),
                                     .lanes = lanes,
                                     .salt = static_cast<std::uint32_t>(node_->seed),
                                     .rounds_gains = is_random_};
    return comparator.find_max_priority(best_.priority);
  }

  void copy_lane(Index lane, PendingSplit& pending) {
    Split& split = pending.split;
    split.table = candidates_->table;
    split.feature = candidates_->features[lane];
    split.order = candidates_->orders[lane];
    split.sparse_feature = candidates_->get_sparse_feature(lane);
    ThresholdRefiner::copy_threshold(search_, lane, split);
    if (search_.is_sorted()) {
      split.upper = search_.sorted().key(search_.step(lane), lane);
      split.has_missing = search_.sorted().key(0, lane) == 0;
      pending.state = State::complete;
    } else if ((search_.inexact_lanes() >> lane & 1) == 0) {
      if (is_random_) split.threshold = random_thresholds_.threshold(lane);
      pending.state = State::exact;
    } else {
      pending.window.low = 1;
      pending.window.high = candidates_->max_key(lane);
      search_.narrow_window(lane, pending.window);
      pending.direction = candidates_->directions[lane];
      pending.is_tied = candidates_->tied_lanes >> lane & 1;
      pending.state = State::inexact;
    }
  }

  /// Refines the features whose rows fall in so few bins that no bin edge is admissible.
  [[gnu::noinline]] void search_unresolved_features(unsigned lanes) {
    // Refinement overwrites the batch, so all windows are copied first.
    for (unsigned rest = lanes; rest != 0; rest &= rest - 1) {
      copy_lane(std::countr_zero(rest), unresolved_features_[std::countr_zero(rest)]);
    }
    for (unsigned rest = lanes; rest != 0; rest &= rest - 1) {
      const int lane = std::countr_zero(rest);
      PendingSplit& pending = unresolved_features_[lane];
      if (pending.window.high <= pending.window.low) continue;
      read_keys(pending.split);
      refine(pending);
      if (pending.split.gain < 0) continue;
      PerLane<float> gains{};
      gains[lane] = pending.split.gain;
      pending.priority = find_max_priority(gains, 1U << lane);
      if (pending.priority > best_.priority) std::swap(pending, best_);
    }
  }

  void read_keys(const Split& split) {
    if (split.sparse_feature != nullptr) {
      keys_.read(*split.sparse_feature, row_count());
    } else {
      keys_.read(*split.table, samples_, split.feature, split.order);
    }
  }

  void refine(PendingSplit& pending) {
    search_.directions = &pending.direction;
    search_.tied_lanes = pending.is_tied;
    refiner_.refine(pending.split, pending.window, keys_.all(), node_->labels, search_);
    pending.state = State::exact;
  }

  const StopFlag& stop_;
  bool is_random_;
  const NodeData* node_ = nullptr;
  Samples samples_;
  const CandidateBatch* candidates_ = nullptr;
  PendingSplit best_;
  NodeKeys keys_;
  ThresholdRefiner refiner_;
  RandomThresholds random_thresholds_;
  PerLane<PendingSplit> unresolved_features_;
  ThresholdSearch search_;
};

}  // namespace weald::detail
