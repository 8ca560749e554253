// Orders the levels of a categorical column by a node's labels, so that the threshold search
// applies. It reads only split samples, which preserves honesty and out-of-bag estimates.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "weald/limits.hpp"
#include "weald/rules/labels.hpp"
#include "weald/sampling/random.hpp"
#include "weald/sampling/sample.hpp"

namespace weald::detail {

struct LevelOrder {
  /// The ranks of the levels in the node, in their new order.
  std::vector<std::uint32_t> levels;
  /// For each rank, its position in `levels`, from 1. Rank 0 (missing) has position 0.
  std::vector<std::uint32_t> positions;
  /// The fraction of the column's gain that chance does not explain.
  float reliability = 1;
};

class LevelSorter {
 public:
  void start_node() { total_squares_ = -1; }

  /// `ranks` has each sample's level, which is at most `max_rank`.
  static void shuffle(std::span<const std::uint32_t> ranks, Index max_rank, Random& random,
                      LevelOrder& order) {
    clear_order(max_rank, order);
    for (const std::uint32_t rank : ranks) insert_level(rank, order, [] {});
    random.shuffle_front(std::span(order.levels), std::ssize(order.levels));
    assign_positions(order);
  }

  /// Sorts the levels along the leading principal direction of their mean labels.
  /// Given the node's samples as `strict_samples`, the reliability is a lower confidence bound.
  void sort(std::span<const std::uint32_t> ranks, Index max_rank, const Labels& labels,
            LevelOrder& order, Samples strict_samples = {}) {
    clear_order(max_rank, order);
    strict_samples_ = strict_samples;
    const Index quads = labels.width() / 4;
    if (quads == 1) {
      sort(ranks, max_rank, labels, std::integral_constant<Index, 1>(), order);
    } else if (quads == 2) {
      sort(ranks, max_rank, labels, std::integral_constant<Index, 2>(), order);
    } else {
      sort(ranks, max_rank, labels, quads, order);
    }
  }

 private:
  using Quad = simd::Floats<4>;

  static float reduce_sum(const Quad& quad) { return (quad[0] + quad[2]) + (quad[1] + quad[3]); }

  static void clear_order(Index max_rank, LevelOrder& order) {
    for (const std::uint32_t level : order.levels) order.positions[level] = 0;
    order.levels.clear();
    order.reliability = 1;
    if (std::ssize(order.positions) <= max_rank) order.positions.resize(max_rank + 1);
  }

  /// Returns the position of `rank`. A new level is appended, and `on_new()` is called.
  template <class OnNew>
  static Index insert_level(std::uint32_t rank, LevelOrder& order, const OnNew& on_new) {
    if (order.positions[rank] == 0 && rank != 0) {
      order.levels.push_back(rank);
      order.positions[rank] = static_cast<std::uint32_t>(order.levels.size());
      on_new();
    }
    return order.positions[rank];
  }

  static void assign_positions(LevelOrder& order) {
    std::uint32_t position = 0;
    for (const std::uint32_t level : order.levels) order.positions[level] = ++position;
  }

  /// A record is `quads` vectors of four floats.
  template <class Count>
  void sort(std::span<const std::uint32_t> ranks, Index max_rank, const Labels& labels, Count quads,
            LevelOrder& order) {
    sum_levels(ranks, max_rank, labels, quads, order);
    const Index level_count = std::ssize(order.levels);
    if (level_count <= 2) return;
    if (total_squares_ < 0) compute_total_squares(labels, quads);
    const double between = centre_levels(level_count, labels, quads);
    order.reliability = compute_reliability(between, level_count, labels.rows());
    find_direction(level_count, labels.label_count(), quads);
    // A rare level's mean is mostly noise, so it is shrunk towards the node's mean.
    const float prior = (1 - order.reliability) * labels.totals()[Labels::kWeight] /
                        static_cast<float>(level_count);
    keys_.resize(level_count);
    for (Index position = 1; position <= level_count; ++position) {
      const float weight = weights_[position] + prior;
      const float score = weight > 0 ? project_level(position, quads) / weight : 0.0F;
      // A float leaves the low bits of its key free for the level.
      keys_[position - 1] = (to_key(score) & ~Key{kMaxLevels}) | order.levels[position - 1];
    }
    sort_levels(order);
    assign_positions(order);
  }

  template <class Count>
  void sum_levels(std::span<const std::uint32_t> ranks, Index max_rank, const Labels& labels,
                  Count quads, LevelOrder& order) {
    sums_.ensure_capacity((std::min(max_rank, std::ssize(ranks)) + 1) * quads);
    Quad* const sums = sums_.data();
    const auto clear_last = [&] {
      for (Index q = 0; q < quads; ++q) sums[std::ssize(order.levels) * quads + q] = Quad{};
    };
    clear_last();
    const bool is_one_hot = labels.is_one_hot();
    const Index stride = labels.stride();
    const float* record = labels.record(0);
    for (const std::uint32_t rank : ranks) {
      Quad* sum = sums + insert_level(rank, order, clear_last) * quads;
      if (is_one_hot) {
        const auto slot = static_cast<Index>(record[Labels::kFirst]);
        sum[0][Labels::kWeight] += record[Labels::kWeight];
        sum[slot / 4][slot % 4] += record[Labels::kWeight];
      } else {
        for (Index q = 0; q < quads; ++q) sum[q] += simd::load<Quad>(record + 4 * q);
      }
      record += stride;
    }
  }

  /// Quad `q` of a record or a sum of them, about the node's mean, with only its labels kept.
  [[nodiscard]] Quad centre_labels(const Quad& quad, float weight, Index q,
                                   const Labels& labels) const {
    const Quad offset = quad - weight * simd::load<Quad>(labels.means() + 4 * q);
    return is_label_[q] != 0 ? offset : Quad{};
  }

  /// Runs once in a node, for all columns.
  template <class Count>
  void compute_total_squares(const Labels& labels, Count quads) {
    is_label_.ensure_capacity(quads);
    for (Index q = 0; q < quads; ++q) {
      const auto slots =
          simd::Ints<4>{0, 1, 2, 3} + static_cast<std::int32_t>(4 * q - Labels::kFirst);
      is_label_[q] = (slots >= 0) & (slots < static_cast<std::int32_t>(labels.label_count()));
    }
    total_squares_ = 0;
    if (labels.is_one_hot()) {
      for (Index slot = Labels::kFirst; slot < Labels::kFirst + labels.label_count(); ++slot) {
        total_squares_ += labels.totals()[slot] * (1 - labels.means()[slot]);
      }
      return;
    }

    for (Index first = 0; first < labels.rows(); first += kMaxFloatSumLength) {
      Quad partial_sums{};
      for (Index i = first; i < std::min(labels.rows(), first + kMaxFloatSumLength); ++i) {
        const float* record = labels.record(i);
        const float weight = record[Labels::kWeight];
        Quad squares{};
        for (Index q = 0; q < quads; ++q) {
          const Quad offset = centre_labels(simd::load<Quad>(record + 4 * q), weight, q, labels);
          squares += offset * offset;
        }
        if (weight > 0) partial_sums += squares / weight;
      }
      total_squares_ += reduce_sum(partial_sums);
    }
  }

  /// Leaves each level's labels summed about the node's mean, and returns their sum of squares.
  template <class Count>
  double centre_levels(Index level_count, const Labels& labels, Count quads) {
    weights_.ensure_capacity(level_count + 1);
    double between = 0;
    float max_squares = -1;
    for (Index position = 1; position <= level_count; ++position) {
      Quad* sum = &sums_[position * quads];
      const float weight = weights_[position] = sum[0][Labels::kWeight];
      Quad squares{};
      for (Index q = 0; q < quads; ++q) {
        sum[q] = centre_labels(sum[q], weight, q, labels);
        squares += sum[q] * sum[q];
      }
      const float level_squares = weight > 0 ? reduce_sum(squares) / weight : 0;
      between += level_squares;
      most_distinct_ = level_squares > max_squares ? position : most_distinct_;
      max_squares = std::max(max_squares, level_squares);
    }
    return between;
  }

  /// The James-Stein factor of the level means: near 1 for a real signal, and near 0 for noise,
  /// so that an identifier is not selected in every node.
  [[nodiscard]] float compute_reliability(double between, Index level_count,
                                          Index row_count) const {
    const auto rows = static_cast<double>(row_count);
    const auto levels = static_cast<double>(level_count);
    const double within = std::max(0.0, total_squares_ - between) + total_squares_ / (rows - 1);
    const double chance = strict_samples_.empty() ? (levels - 2) * within / (rows - levels + 1)
                                                  : bound_chance_squares(between, levels, rows);
    return static_cast<float>(std::max(between > 0 ? 1 - chance / between : 0, 1 / rows));
  }

  /// An upper bound of the sum of squares between levels that noise gives.
  [[nodiscard]] double bound_chance_squares(double between, double levels, double rows) const {
    double weight = 0;
    double squared_weight = 0;
    for (const Sample& sample : strict_samples_) {
      weight += sample.weight;
      squared_weight += static_cast<double>(sample.weight) * sample.weight;
    }
    // Unequal weights, such as bootstrap counts, add noise to the mean of a level of several rows.
    const double repeat_fraction = 1 - levels / rows;
    const double design_effect =
        1 + (rows * squared_weight / (weight * weight) - 1) * repeat_fraction;
    const double degrees = std::min((levels - 2) * design_effect, rows - 2);
    // Few repeats say little about the variance within levels, so it is pooled with the total.
    const double within = std::max(0.0, total_squares_ - between);
    const double variance = (within + degrees * total_squares_ / (rows - 1)) / (rows - 1);
    constexpr double kStandardDeviations = 2.5;
    return degrees * variance * (1 + kStandardDeviations * std::sqrt(2 * repeat_fraction / levels));
  }

  template <class Count>
  [[nodiscard]] float project_level(Index position, Count quads) const {
    Quad products{};
    for (Index q = 0; q < quads; ++q) products += sums_[position * quads + q] * direction_[q];
    return reduce_sum(products);
  }

  /// Power iteration, from the level that differs most.
  template <class Count>
  void find_direction(Index level_count, Index label_count, Count quads) {
    direction_.ensure_capacity(2 * quads);
    Quad* const next = &direction_[quads];
    for (Index q = 0; q < quads; ++q) next[q] = sums_[most_distinct_ * quads + q];
    for (Index rounds = std::min<Index>(label_count - 1, 2);; --rounds) {
      Quad sizes{1e-30F};
      for (Index q = 0; q < quads; ++q) sizes += simd::max(next[q], -next[q]);
      const float inverse = 1 / reduce_sum(sizes);
      for (Index q = 0; q < quads; ++q) direction_[q] = std::exchange(next[q], Quad{}) * inverse;
      if (rounds <= 0) return;
      for (Index position = 1; position <= level_count; ++position) {
        if (weights_[position] <= 0) continue;
        const float coefficient = project_level(position, quads) / weights_[position];
        for (Index q = 0; q < quads; ++q) next[q] += coefficient * sums_[position * quads + q];
      }
    }
  }

  /// For few levels, a branch-free count of the smaller keys is faster than a sort.
  void sort_levels(LevelOrder& order) {
    constexpr std::size_t kMaxCountedLevels = 24;
    const bool is_small = keys_.size() <= kMaxCountedLevels;
    if (!is_small) std::ranges::sort(keys_);
    for (std::size_t i = 0; i < keys_.size(); ++i) {
      std::size_t position = is_small ? 0 : i;
      for (std::size_t j = 0; is_small && j < keys_.size(); ++j) position += keys_[j] < keys_[i];
      order.levels[position] = static_cast<std::uint32_t>(keys_[i] & kMaxLevels);
    }
  }

  Samples strict_samples_;
  Index most_distinct_ = 0;
  double total_squares_ = -1;
  Buffer<Quad> sums_;
  Buffer<float> weights_;
  Buffer<simd::Ints<4>> is_label_;
  Buffer<Quad> direction_;  // followed by the next iterate
  std::vector<Key> keys_;
};

}  // namespace weald::detail
