// Converts prefix sums to gains. This is the only code that is instantiated for each score.
#pragma once

#include <limits>

#include "weald/rules/labels.hpp"

namespace weald::detail {

/// Admissible gains exceed this. They include zero, because the first split of an XOR gains
/// nothing.
inline constexpr float kNoGain = -std::numeric_limits<float>::min();

struct ScoreArguments {
  const Labels* labels;
  /// The minimums of each child.
  float min_rows;
  float min_weight;
  /// The rule's own, except at thresholds that are exempt from `balance`.
  const float* minimums;
  const float* parameters;
  /// Space for one record in each vector lane.
  float* scratch;
  /// A summed record and a gain for each of `count` thresholds. Both are padded by one vector.
  const float* left_sums;
  float* gains;
  Index count;
};

/// The argument of a score: one threshold in each lane. With a static `kShape` the sums stay in
/// registers; `Shape{}` selects the dynamic shape.
template <int kLanes, Shape kShape>
class ChildSums {
 public:
  using V = simd::Floats<kLanes>;
  static constexpr bool kIsStatic = kShape.labels > 0;

  WEALD_INLINE explicit ChildSums(const ScoreArguments& scoring)
      : shape_(scoring.labels->shape()),
        totals_(scoring.labels->totals()),
        means_(scoring.labels->means()),
        parameters_(scoring.parameters),
        scratch_(scoring.scratch) {}

  [[nodiscard]] WEALD_INLINE Shape shape() const { return kIsStatic ? kShape : shape_; }
  [[nodiscard]] WEALD_INLINE Index labels() const { return shape().labels; }
  [[nodiscard]] WEALD_INLINE Index extras() const { return shape().extras; }
  [[nodiscard]] WEALD_INLINE Index width() const { return shape().width(); }
  [[nodiscard]] WEALD_INLINE float total(Index slot) const { return totals_[slot]; }
  [[nodiscard]] WEALD_INLINE float mean(Index slot) const { return means_[slot]; }
  [[nodiscard]] WEALD_INLINE float parameter(Index k) const { return parameters_[k]; }
  [[nodiscard]] WEALD_INLINE V right(Index slot) const { return total(slot) - left(slot); }
  [[nodiscard]] WEALD_INLINE V left(Index slot) const {
    if constexpr (kIsStatic) return sums_[slot];
    return simd::load<V>(scratch_ + slot * kLanes);
  }

  WEALD_INLINE void load(const float* left_sums) {
    const Index slot_count = width();
#pragma GCC unroll 3
    for (Index slot = 0; slot < slot_count; slot += 4) {
      if constexpr (kIsStatic) {
        simd::load_transposed<kLanes>(left_sums + slot, slot_count, &sums_[slot]);
      } else {
        V quad[4];
        simd::load_transposed<kLanes>(left_sums + slot, slot_count, quad);
#pragma GCC unroll 4
        for (int k = 0; k < 4; ++k) simd::store(scratch_ + (slot + k) * kLanes, quad[k]);
      }
    }
  }

 private:
  V sums_[kShape.width()];
  Shape shape_;
  const float* totals_;
  const float* means_;
  const float* parameters_;
  float* scratch_;
};

template <class Score, int kLanes, Shape kShape>
WEALD_INLINE void score_shape(const ScoreArguments& scoring) {
  using V = simd::Floats<kLanes>;
  ChildSums<kLanes, kShape> child_sums(scoring);
  const auto both_reach = [&](Index slot, float minimum) WEALD_KERNEL {
    return simd::min(child_sums.left(slot), child_sums.right(slot)) >= minimum;
  };
  const float* minimums = scoring.minimums;
  const float min_rows = scoring.min_rows;
  const float min_weight = scoring.min_weight;
  const float* sums = scoring.left_sums;
  float* __restrict gains = scoring.gains;
  for (Index i = 0, count = scoring.count; i < count;
       i += kLanes, sums += kLanes * child_sums.width()) {
    child_sums.load(sums);
    auto allowed = both_reach(Labels::kCount, min_rows) & both_reach(Labels::kWeight, min_weight);
    for (Index slot = child_sums.shape().first_constraint_slot();
         slot < child_sums.shape().end_slot(); ++slot) {
      allowed &= both_reach(slot, minimums[slot]);
    }
    const V gain = Score::gain(child_sums);
    simd::store(gains + i, allowed ? gain : simd::splat<V>(kNoGain));
  }
}

template <class Score, Shape kShape>
void score_thresholds(const ScoreArguments& scoring) {
  simd::dispatch([&]<int kLanes>() WEALD_KERNEL { score_shape<Score, kLanes, kShape>(scoring); });
}

using ScoreFunction = void (*)(const ScoreArguments&);

/// The kernel for a shape of records.
template <class Score, std::size_t kNext = 0>
ScoreFunction find_scorer([[maybe_unused]] const Shape& shape) {
  if constexpr (requires { requires kNext < Score::kShapes.size(); }) {
    return shape == Score::kShapes[kNext] ? &score_thresholds<Score, Score::kShapes[kNext]>
                                          : find_scorer<Score, kNext + 1>(shape);
  } else {
    return &score_thresholds<Score, Shape{}>;
  }
}

using ScorerFinder = ScoreFunction (*)(const Shape&);

}  // namespace weald::detail
