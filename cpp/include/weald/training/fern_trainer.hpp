// Trains random ferns, and sums the out-of-bag scores that calibrate them.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <numeric>
#include <vector>

#include "weald/training/fern_grower.hpp"
#include "weald/training/softmax_calibration.hpp"
#include "weald/training/trainer.hpp"

namespace weald::detail {

/// The sums of some rows' scores over ferns. They are integers, so threads can add them in any
/// order. If every fern draws every row, the in-bag scores have to serve.
class FernScoreSums {
 public:
  /// Later ferns could overflow the sums, and would barely change the means.
  static constexpr Index kMaxFernCount = Index{1} << 14;

  FernScoreSums(const SamplingPlan& plan, const FernClasses& classes)
      : classes_(classes),
        undrawn_bits_(draws_all_units(plan) ? 0 : ~std::uint64_t{0}),
        width_((classes.size() + 4) & ~3) {
    // A class's rows are sampled in proportion to their weights, and all classes equally often.
    const Index max_count = std::clamp<Index>((Index{1} << 20) / classes.size(), 64, 1000);
    const auto row_count = static_cast<double>(plan.set.rows());
    Random random(0);
    for (std::uint32_t row = 0; row < plan.set.rows(); ++row) {
      const double fraction = to_sample_weight(plan.set.weight(row)) / classes.total_weight;
      const double expected_count = fraction / classes.fractions[classes.by_row[row]] *
                                    static_cast<double>(max_count) /
                                    static_cast<double>(classes.size());
      const double probability = plan.set.rows() <= max_count ? 1 : std::min(1.0, expected_count);
      if (random.uniform() >= probability) continue;
      if (blocks_.empty() || blocks_.back().index != row / 64) blocks_.push_back({row / 64});
      blocks_.back().rows |= std::uint64_t{1} << row % 64;
      blocks_.back().offsets[row % 64] = static_cast<std::uint32_t>(rows_.size() * width_);
      rows_.push_back(row);
      weights_.push_back(fraction * row_count / probability);
    }
    sums_.resize(rows_.size() * width_);
  }

  [[gnu::noinline]] void add_fern(const FernGrower& fern, const FernSampler& sample) {
    const Index class_count = classes_.size();
    const Index width = width_;
    table_.resize(std::max<std::size_t>(table_.size(), fern.count_codes() * width));
    std::int32_t* const table = table_.data();
    const float* scores = fern.scores().data();
    for (Index code = 0, code_count = fern.count_codes(); code < code_count; ++code) {
      std::int32_t* entries = table + code * width;
#pragma GCC unroll 1
      for (Index k = 0; k < class_count; ++k) {
        entries[k] = static_cast<std::int32_t>(simd::max(*scores++, -31.0F) * kScoreUnit);
      }
      entries[class_count] = fern.has_drawn_rows(code, code + 1) ? 1 : 0;  // counts the ferns
    }
    const std::uint16_t* codes = fern.codes().data();
    std::int32_t* const sums = sums_.data();
    for (const RowBlock& block : blocks_) {
      const std::uint64_t rows = block.rows & (sample.get_drawn_rows(block.index) ^ undrawn_bits_);
      for (std::uint64_t rest = rows; rest != 0; rest &= rest - 1) {
        const int bit = std::countr_zero(rest);
        add_integers(table + codes[64 * block.index + bit] * width, width,
                     sums + block.offsets[bit]);
      }
    }
  }

  void add_sums(const FernScoreSums& other) {
    std::ranges::transform(sums_, other.sums_, sums_.begin(), std::plus());
  }

  /// The rows that have any scores. Each row's have the mean 0.
  [[nodiscard]] ScoredRows compute_means() const {
    const Index class_count = classes_.size();
    ScoredRows result{Matrix(std::ssize(rows_), class_count), {}, {}};
    for (Index i = 0; i < std::ssize(rows_); ++i) {
      const std::int32_t* sums = &sums_[i * width_];
      if (sums[class_count] == 0) continue;
      const double mean =
          std::accumulate(sums, sums + class_count, 0.0) / static_cast<double>(class_count);
      for (Index k = 0; k < class_count; ++k) {
        result.scores(std::ssize(result.classes), k) =
            (sums[k] - mean) / kScoreUnit / sums[class_count];
      }
      result.classes.push_back(classes_.by_row[rows_[i]]);
      result.weights.push_back(weights_[i]);
    }
    result.scores.conservativeResize(std::ssize(result.classes), class_count);
    return result;
  }

 private:
  static constexpr float kScoreUnit = 4096;

  /// The selected ones of the 64 rows from `64 * index` on, and the offsets of their sums.
  struct RowBlock {
    Index index;
    std::uint64_t rows = 0;
    std::array<std::uint32_t, 64> offsets{};
  };

  /// `count` is a positive multiple of four.
  static void add_integers(const std::int32_t* source, Index count, std::int32_t* sums) {
    using Quad = simd::Ints<4>;
    simd::store(sums, simd::load<Quad>(sums) + simd::load<Quad>(source));
#pragma GCC unroll 1
    for (Index k = 4; k < count; k += 4) {
      simd::store(sums + k, simd::load<Quad>(sums + k) + simd::load<Quad>(source + k));
    }
  }

  const FernClasses& classes_;
  std::uint64_t undrawn_bits_;  // converts the drawn rows to those that are scored
  Index width_;
  std::vector<std::uint32_t> rows_;
  std::vector<double> weights_;
  std::vector<std::int32_t> sums_;
  std::vector<std::int32_t> table_;  // the scores of the fern's codes
  std::vector<RowBlock> blocks_;
};

struct TrainedFerns {
  Forest forest;
  std::vector<double> class_factors;
  Calibration calibration;
};

/// `options` must be resolved. `codes` has the class of each kept row.
[[gnu::noinline]] inline TrainedFerns train_ferns(const TrainingSet& set, const Matrix& codes,
                                                  Index class_count, const Options& options,
                                                  const Context& context) {
  const SamplingPlan plan(set, options.rows, {}, nullptr);
  const FernColumns columns(set, options, context);
  const FernClasses classes(plan, codes, class_count);
  Forest forest = make_empty_forest(set, options);
  FernScoreSums total(plan, classes);
  std::deque<FernScoreSums> thread_sums;
  std::mutex mutex;
  const auto arena = std::make_shared<Arena>();
  const Index work = set.rows() + 4 * (class_count << options.tree.max_depth);
  const ParallelJob job{"growing", options.trees, 8 * static_cast<double>(options.trees * work)};
  run_workers(context, job, [&](const StopFlag& /*stop*/) {
    const std::scoped_lock lock(mutex);
    return [&, sampler = FernSampler(plan), grower = FernGrower(columns, classes, options.tree),
            &sums = thread_sums.emplace_back(total)](Index item) mutable {
      const Index index = options.first_tree + item;
      const auto seed = derive_seed(options.seed, Stream::tree, index);
      Random random(seed);
      std::vector<std::uint8_t> in_bag = sampler.draw(random);
      auto tree = make_tree(arena);
      grower.grow_fern(sampler, random, *tree);
      if (item < FernScoreSums::kMaxFernCount) sums.add_fern(grower, sampler);
      tree->seed = tree->group = seed;
      tree->in_bag = Bag::from_bitmap(std::move(in_bag));
      forest.trees[item] = std::move(tree);
    };
  });
  for (const FernScoreSums& sums : thread_sums) total.add_sums(sums);
  // The plain sum of the scores treats the ferns as independent, so it bounds the scale.
  const Calibration calibration = SoftmaxCalibrator(total.compute_means(), classes.fractions)
                                      .fit_calibration(static_cast<double>(options.trees), context);
  return {std::move(forest), classes.factors, calibration};
}

}  // namespace weald::detail
