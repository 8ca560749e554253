// Weighted subspaces (Xu, Huang, Williams, Wang and Ye 2012): each node scores all columns, and
// draws its candidates in proportion to the square roots of their gain ratios.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "weald/detail/simd_math.hpp"
#include "weald/splitting/split_finder.hpp"

namespace weald::detail {

class WeightedSubspaceFinder final : public SplitFinder {
 public:
  WeightedSubspaceFinder(const TrainingColumns& columns, const Options& options)
      : candidate_count_(options.columns.per_node),
        options_(include_all_columns(options)),
        source_(columns, options_) {
    const std::vector<double>& weights = options.columns.weights;
    max_column_weight_ = weights.empty() ? 1 : std::ranges::max(weights);
  }

  void start_tree(const TreeSample& sample, Random& random) override {
    source_.start_tree(sample, random);
  }

  const Split* find_split(const NodeData& node, Splitter& splitter) override {
    if (source_.can_split_pair(node)) return source_.split_pair(node, splitter);
    keys_.clear();
    source_.for_each_batch(node, [&](const CandidateBatch& batch) {
      const LaneScores scores = splitter.score(batch);
      draw_keys(batch, scores, node.seed);
      return BatchResult{scores.constant_lanes};
    });
    const Index count = std::min(candidate_count_, std::ssize(keys_));
    std::ranges::partial_sort(keys_, keys_.begin() + count);
    candidates_.resize(count);
    for (Index i = 0; i < count; ++i) candidates_[i] = keys_[i].second;
    source_.for_each_batch(node, candidates_,
                           [&](const CandidateBatch& batch) { return splitter.search(batch); });
    return splitter.finish();
  }

 private:
  static Options include_all_columns(Options options) {
    options.columns.per_node = kMaxColumns;
    return options;
  }

  /// The least of exponential variates over their weights are a weighted sample without replacement
  /// (Efraimidis and Spirakis 2006). The keys are the squares of these ratios.
  void draw_keys(const CandidateBatch& batch, const LaneScores& scores, std::uint64_t seed) {
    using Quad = simd::Floats<4>;
    // A column without a positive gain is drawn only after the others.
    constexpr double kMinGain = 1e-100;
    PerLane<float> numerators{};
    for (Index lane = 0; lane < kBatchLanes; ++lane) {
      numerators[lane] = static_cast<float>((mix_bits(seed + batch.features[lane]) >> 40) + 1);
    }
    for (Index lane = 0; lane < batch.lane_count; lane += 4) {
      const Quad exponential = simd::log(simd::load<Quad>(&numerators[lane]) * 0x1p-24F);
      const Quad left = simd::load<Quad>(&scores.left_fractions[lane]);
      const Quad small = simd::max(simd::min(left, 1.0F - left), simd::splat<Quad>(1e-6F));
      const Quad entropy = -small * simd::log(small) - (1.0F - small) * simd::log(1.0F - small);
      simd::store(&numerators[lane], exponential * exponential * entropy);
    }
    for (Index lane = 0; lane < batch.lane_count; ++lane) {
      if ((scores.constant_lanes >> lane & 1) != 0) continue;
      const std::uint32_t column = batch.features[lane];
      const std::vector<double>& weights = options_.columns.weights;
      const double weight = weights.empty() ? 1 : weights[column] / max_column_weight_;
      const double gain = scores.gains[lane] * batch.gain_factors[lane] * weight * weight;
      keys_.emplace_back(numerators[lane] / std::max(gain, kMinGain), column);
    }
  }

  Index candidate_count_;
  Options options_;
  ColumnSource source_;
  double max_column_weight_;
  std::vector<std::pair<double, std::uint32_t>> keys_;
  std::vector<std::uint32_t> candidates_;
};

}  // namespace weald::detail
