// Each tree's rows: subsamples, half-samples, the bootstrap, clusters and the honest split.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "weald/data/training_set.hpp"
#include "weald/options.hpp"
#include "weald/sampling/draw_states.hpp"
#include "weald/sampling/sample.hpp"
#include "weald/sampling/weighted_bootstrap.hpp"

namespace weald::detail {

/// The floor keeps squared sums of weights within the range of a float.
inline float to_sample_weight(double weight) {
  return static_cast<float>(std::max(weight, 0x1p-40));
}

/// The sampling settings that all trees of a forest share.
struct SamplingPlan {
  SamplingPlan(const TrainingSet& training_set, const RowSampling& sampling,
               std::span<const std::uint32_t> row_order, const Matrix* class_codes)
      : set(training_set), options(sampling), order(row_order), classes(class_codes) {
    const bool is_half = options.fraction <= 0.5 || options.count > 0;
    pool_size =
        options.group_size > 1 ? count_units(is_half ? 0.5 : options.fraction) : set.unit_count();
    draw_count = options.count > 0 ? options.count : compute_draw_count();
    if (!options.bootstrap) draw_count = std::min(draw_count, pool_size);
    if (set.is_clustered()) {
      clusters = group_rows([&](Index row) { return set.row_units()[set.original_row(row)]; });
    } else if (options.class_balance == ClassBalance::resample) {
      strata =
          group_rows([&](Index row) { return static_cast<std::uint32_t>((*classes)(row, 0)); });
    }
    if (!set.weights().empty()) read_weights();
    is_sparse = set.unit_count() > kMaxDenseUnits && 8 * draw_count <= set.unit_count() &&
                options.class_balance == ClassBalance::none && weighted_bootstrap.empty();
    positions.resize(is_sparse ? order.size() : 0);
    for (std::uint32_t i = 0; i < positions.size(); ++i) positions[order[i]] = i;
  }

  using RowLists = std::vector<std::vector<std::uint32_t>>;

  static Index find_min_size(const RowLists& lists) {
    return std::ssize(*std::ranges::min_element(lists, {}, &RowLists::value_type::size));
  }

  const TrainingSet& set;
  RowSampling options;
  std::span<const std::uint32_t> order;  // of the samples; empty means ascending rows
  const Matrix* classes;                 // only for `class_balance`
  Index pool_size = 0;
  Index draw_count = 0;
  RowLists clusters;
  RowLists strata;
  WeightedBootstrap weighted_bootstrap;
  std::vector<float> weights;  // empty if equal, or if they act through `weighted_bootstrap`
  /// Whether a tree draws so few of so many units that it must not visit them all.
  bool is_sparse = false;
  std::vector<std::uint32_t> positions;  // of each row in `order`, if `is_sparse`

 private:
  static constexpr Index kMaxDenseUnits = Index{1} << 17;

  void read_weights() {
    std::vector<double> row_weights(set.rows());
    for (Index i = 0; i < set.rows(); ++i) row_weights[i] = set.weight(i);
    if (options.bootstrap && clusters.empty() && strata.empty()) {
      weighted_bootstrap = WeightedBootstrap(std::move(row_weights), draw_count);
      return;
    }
    for (const double weight : row_weights) weights.push_back(to_sample_weight(weight));
  }

  [[nodiscard]] Index count_units(double fraction) const {
    return std::max<Index>(1, static_cast<Index>(fraction * static_cast<double>(set.unit_count())));
  }

  [[nodiscard]] Index compute_draw_count() const {
    if (options.group_size <= 1 || options.fraction > 0.5) return count_units(options.fraction);
    return std::llround(std::ceil(2 * options.fraction * static_cast<double>(pool_size)));
  }

  template <class GetLabel>
  RowLists group_rows(const GetLabel& get_label) const {
    RowLists lists;
    for (std::uint32_t row = 0; row < set.rows(); ++row) {
      const std::size_t label = get_label(row);
      if (label >= lists.size()) lists.resize(label + 1);
      lists[label].push_back(row);
    }
    std::erase_if(lists, [](const auto& rows) { return rows.empty(); });
    return lists;
  }
};

struct TreeSample {
  std::span<Sample> split_samples;
  std::span<Sample> estimation_samples;  // empty without honesty
  std::vector<std::uint8_t> in_bag;      // a bit for each sampling unit
};

/// One thread's sampler. The returned spans are valid until the next `draw`.
class RowSampler {
 public:
  explicit RowSampler(const SamplingPlan& plan) : plan_(plan) {}

  TreeSample draw(Random& random, std::uint64_t half_sample_seed) {
    draw_states_.reset(plan_.set.unit_count(), plan_.is_sparse);
    if (plan_.options.bootstrap) {
      draw_with_replacement(random);
    } else if (plan_.is_sparse) {
      draw_by_rejection(random, half_sample_seed);
    } else {
      draw_without_replacement(random, half_sample_seed);
    }
    TreeSample sample;
    sample.in_bag = draw_states_.pack_bits();
    if (!plan_.clusters.empty()) expand_clusters(random);
    collect_samples(sample);
    if (plan_.options.class_balance == ClassBalance::reweight) {
      balance_classes(sample.split_samples);
      balance_classes(sample.estimation_samples);
    }
    return sample;
  }

 private:
  // A draw state is twice the number of draws, plus one for an estimation unit.
  static constexpr std::uint32_t kEstimation = 1;
  static constexpr std::uint32_t kDrawn = 2;

  void draw_without_replacement(Random& random, std::uint64_t half_sample_seed) {
    const Index n = plan_.set.unit_count();
    if (plan_.draw_count == n && !plan_.options.honesty) {
      std::fill_n(draw_states_.array().begin(), n, kDrawn);
      return;
    }
    if (pool_.empty() || (plan_.pool_size < n && half_sample_seed != pool_seed_)) {
      pool_.resize(n);
      std::iota(pool_.begin(), pool_.end(), 0U);
      if (plan_.pool_size < n) {
        Random(half_sample_seed).shuffle_front(std::span(pool_), plan_.pool_size);
      }
      pool_seed_ = half_sample_seed;
    }
    units_.assign(pool_.begin(), pool_.begin() + plan_.pool_size);
    const std::span<std::uint32_t> all(units_);
    if (plan_.draw_count < plan_.pool_size) random.shuffle_front(all, plan_.draw_count);
    for (const std::uint32_t unit : all.first(plan_.draw_count)) draw_states_.add(unit, kDrawn);
    if (plan_.options.honesty) choose_estimation_units(all.first(plan_.draw_count), random);
  }

  /// Shuffling all units would take longer than growing the tree. So each unit is in the pool
  /// independently, by a hash, and the pool has its size on average.
  void draw_by_rejection(Random& random, std::uint64_t half_sample_seed) {
    const Index n = plan_.set.unit_count();
    std::vector<bool> is_drawn(n);
    units_.clear();
    while (std::ssize(units_) < plan_.draw_count) {
      const auto unit = static_cast<std::uint32_t>(random.below(n));
      const Index position = Random::scale_to_range(mix_bits(half_sample_seed, unit), n);
      if (position >= plan_.pool_size || is_drawn[unit]) continue;
      is_drawn[unit] = true;
      units_.push_back(unit);
      draw_states_.add(unit, kDrawn);
    }
    if (plan_.options.honesty) choose_estimation_units(units_, random);
  }

  void draw_with_replacement(Random& random) {
    const Index n = plan_.set.unit_count();
    if (!plan_.strata.empty()) {
      const Index count = ceil_div(SamplingPlan::find_min_size(plan_.strata) * plan_.draw_count, n);
      for (bool has_rows = false; !has_rows;) {
        for (const auto& rows : plan_.strata) has_rows |= draw_from_stratum(rows, count, random);
      }
    } else if (!plan_.weighted_bootstrap.empty()) {
      plan_.weighted_bootstrap.draw(random, draw_states_.array(), kDrawn);
    } else {
      for (Index i = 0; i < plan_.draw_count; ++i) draw_states_.add(random.below(n), kDrawn);
    }
    if (!plan_.options.honesty) return;
    units_.clear();
    draw_states_.for_each_unit([&](std::uint32_t unit, std::uint32_t state) {
      if (state != 0) units_.push_back(unit);
    });
    choose_estimation_units(units_, random);
  }

  /// Returns false if all of `rows` were held out, so that none was drawn.
  bool draw_from_stratum(std::span<const std::uint32_t> rows, Index count, Random& random) {
    const double expected_draws = static_cast<double>(count) / static_cast<double>(rows.size());
    const double holdout_probability =
        rows.size() == 1 ? kMaxHoldoutProbability : compute_holdout_probability(expected_draws);
    if (holdout_probability > 0) {
      units_.clear();
      for (const std::uint32_t row : rows) {
        if (random.uniform() >= holdout_probability) units_.push_back(row);
      }
      rows = units_;
    }
    if (rows.empty()) return false;
    for (Index i = 0; i < count; ++i)
      draw_states_.add(rows[random.below(std::ssize(rows))], kDrawn);
    return true;
  }

  void choose_estimation_units(std::span<std::uint32_t> drawn, Random& random) {
    const double split_count = plan_.options.honesty_fraction * static_cast<double>(drawn.size());
    const Index estimation_count =
        std::max<Index>(1, std::ssize(drawn) - std::llround(std::ceil(split_count)));
    random.shuffle_front(drawn, estimation_count);
    for (const auto unit : drawn.first(estimation_count)) draw_states_.add(unit, kEstimation);
  }

  void expand_clusters(Random& random) {
    std::swap(other_states_, draw_states_);
    draw_states_.reset(plan_.set.rows(), plan_.is_sparse);
    const bool equalize = plan_.options.equalize_clusters;
    const Index min_size = equalize ? SamplingPlan::find_min_size(plan_.clusters) : 0;
    other_states_.for_each_unit([&](std::uint32_t cluster, std::uint32_t state) {
      if (state == 0) return;
      std::span<const std::uint32_t> rows = plan_.clusters[cluster];
      if (equalize) {
        units_.assign(rows.begin(), rows.end());
        random.shuffle_front(std::span(units_), min_size);
        rows = std::span(units_).first(min_size);
      }
      for (const std::uint32_t row : rows) draw_states_.add(row, state);
    });
  }

  void collect_samples(TreeSample& sample) {
    const Index n = draw_states_.max_drawn_count();
    split_samples_.ensure_capacity(n + 1);
    estimation_samples_.ensure_capacity(plan_.options.honesty ? n + 1 : 1);
    Sample* split_samples = split_samples_.data();
    Sample* estimation_samples = estimation_samples_.data();
    const auto append = [&](std::uint32_t row, std::uint32_t state) {
      split_samples->row = estimation_samples->row = row;
      split_samples->weight = estimation_samples->weight =
          static_cast<float>(static_cast<std::int32_t>(state / kDrawn));
      split_samples += (state != 0 ? 1 : 0) - static_cast<int>(state & kEstimation);
      estimation_samples += state & kEstimation;
    };
    if (plan_.order.empty()) {
      draw_states_.for_each_unit(append);
    } else if (plan_.is_sparse) {
      other_states_.reset(plan_.set.rows(), true);
      draw_states_.for_each_unit([&](std::uint32_t row, std::uint32_t state) {
        other_states_.add(plan_.positions[row], state);
      });
      other_states_.for_each_unit([&](std::uint32_t position, std::uint32_t state) {
        append(plan_.order[position], state);
      });
    } else {
      const std::uint32_t* states = draw_states_.array().data();
      for (const std::uint32_t row : plan_.order) append(row, states[row]);
    }
    sample.split_samples = {split_samples_.data(), split_samples};
    sample.estimation_samples = {estimation_samples_.data(), estimation_samples};
    if (plan_.weights.empty()) return;
    for (const std::span<Sample> part : {sample.split_samples, sample.estimation_samples}) {
      for (Sample& entry : part) entry.weight *= plan_.weights[entry.row];
    }
  }

  void balance_classes(std::span<Sample> samples) {
    const Matrix& classes = *plan_.classes;
    for (Index output = 0; output < classes.cols(); ++output) {
      std::vector<double> counts;
      double total = 0;
      for (const Sample& sample : samples) {
        const auto code = static_cast<std::size_t>(classes(sample.row, output));
        if (code >= counts.size()) counts.resize(code + 1);
        const std::uint32_t draw_count = draw_states_.array()[sample.row] / kDrawn;
        counts[code] += draw_count;
        total += draw_count;
      }
      const double mean_count = total / static_cast<double>(counts.size());
      for (Sample& sample : samples) {
        const double count = counts[static_cast<std::size_t>(classes(sample.row, output))];
        sample.weight =
            std::clamp(sample.weight * static_cast<float>(mean_count / count), 0x1p-40F, 0x1p30F);
      }
    }
  }

  const SamplingPlan& plan_;
  DrawStates draw_states_;
  DrawStates other_states_;  // of the clusters, or of the positions in the order
  std::vector<std::uint32_t> units_;
  std::vector<std::uint32_t> pool_;  // kept for the next tree of the same half-sample
  std::uint64_t pool_seed_ = 0;
  Buffer<Sample> split_samples_;
  Buffer<Sample> estimation_samples_;
};

}  // namespace weald::detail
