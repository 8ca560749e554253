// The splits of a fern. They are drawn without the response, and each applies to all rows, so a
// row's leaf is a code of one bit for each split.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "weald/data/training_set.hpp"
#include "weald/detail/simd.hpp"
#include "weald/sampling/column_sampler.hpp"
#include "weald/splitting/thresholds.hpp"

namespace weald::detail {

struct FernSplit {
  std::uint32_t column = 0;
  bool missing_right = false;
  double threshold = 0;
  /// If not empty: the levels that go to the opposite child from missing values.
  std::vector<std::uint32_t> levels{};
};

/// The training columns as ferns read them, shared by all threads.
struct FernColumns {
  FernColumns(const TrainingSet& training_set, const Options& options, const Context& context)
      : set(training_set), ranked(set.read_all_values(context)), sampling(options.columns) {
    const RankGrid& grid = set.ranks().grid();
    if (grid.is_row_major()) copy = grid.transpose(set.rows(), set.columns(), context);
    sampling.weights.resize(set.columns(), 1);
    for (Index j = 0; j < set.columns(); ++j) {
      const RankedColumn& column = ranked.columns[j];
      if (column.max_rank == 0 || column.max_tie_count == set.rows()) sampling.weights[j] = 0;
    }
  }

  const TrainingSet& set;
  RankedColumns ranked;
  /// Constant columns have no weight.
  ColumnSampling sampling;
  /// Column-major, if the set's ranks are row-major.
  RankGrid copy;
};

/// One thread's state.
class FernSplitter {
 public:
  FernSplitter(const FernColumns& columns, const TreeOptions& options)
      : columns_(columns),
        options_(options),
        row_count_(columns.set.rows()),
        sampler_(columns.sampling, columns.set.columns()),
        codes_(row_count_),
        next_codes_(row_count_) {
    Random unused(0);  // there is no subspace to draw
    sampler_.start_tree(unused);
  }

  /// Draws up to `max_depth` splits that leave `min_samples_leaf` training rows on each side.
  void draw_splits(Random& random) {
    constexpr Index kAttemptsPerSplit = 8;
    splits_.clear();
    std::ranges::fill(codes_, 0);
    sampler_.start_node(random.bits());
    for (Index attempts = sampler_.size() > 0 ? kAttemptsPerSplit * options_.max_depth : 0;
         attempts > 0 && std::ssize(splits_) < options_.max_depth; --attempts) {
      FernSplit split{sampler_.draw_with_replacement()};
      Index right_count = 0;
      visit_ranks(split.column, [&](const auto* ranks) {
        right_count = columns_.set.is_categorical(split.column)
                          ? split_levels(ranks, random, split)
                          : split_values(ranks, random, split);
      });
      if (std::min(right_count, row_count_ - right_count) < options_.min_samples_leaf) continue;
      splits_.push_back(std::move(split));
      codes_.swap(next_codes_);
    }
  }

  [[nodiscard]] std::span<const FernSplit> splits() const { return splits_; }
  /// For each row. The highest bit is set if it goes right at the first split.
  [[nodiscard]] std::span<const std::uint16_t> codes() const { return codes_; }

 private:
  /// Every node stores its split's levels, so a split lists at most about half as many as this.
  static constexpr Index kMaxPartitionedLevels = 256;

  template <class Visit>
  void visit_ranks(std::uint32_t column, const Visit& visit) {
    if (const SparseRanks* sparse = columns_.set.ranks().sparse()) {
      expanded_.assign(row_count_ + 1, sparse->zero_rank(column));
      sparse->visit_column(column, [&](Index row, std::uint32_t rank) { expanded_[row] = rank; });
      return visit(expanded_.data());
    }
    const RankGrid& grid = columns_.copy.empty() ? columns_.set.ranks().grid() : columns_.copy;
    grid.visit([&](const auto* ranks) { visit(ranks + column * grid.column_stride()); });
  }

  /// Separates the missing values about half as often as a row has one.
  template <class Rank>
  bool draws_missing_split(const Rank* ranks, Index max_rank, Random& random) const {
    return max_rank == 1 || (ranks[random.below(row_count_)] == 0 && random.below(2) == 0);
  }

  /// The rank of a random row. A missing value is replaced by a uniform rank.
  template <class Rank>
  Index draw_rank(const Rank* ranks, Index max_rank, Random& random) const {
    const Index rank = ranks[random.below(row_count_)];
    return rank != 0 ? rank : 1 + random.below(max_rank);
  }

  /// The threshold is the midpoint of two random rows (Kursa 2014), or beside them if they tie.
  /// Writes `next_codes_`, and returns the number of rows that go right.
  template <class Rank>
  Index split_values(const Rank* ranks, Random& random, FernSplit& split) {
    const RankedColumn& column = columns_.ranked.columns[split.column];
    Index last_left = column.max_rank;
    split.threshold = kInfinity;
    split.missing_right = true;
    if (!draws_missing_split(ranks, column.max_rank, random)) {
      Index low = draw_rank(ranks, column.max_rank, random);
      Index high = draw_rank(ranks, column.max_rank, random);
      if (low > high) std::swap(low, high);
      if (low == high) {
        low = std::clamp<Index>(low - random.below(2), 1, column.max_rank - 1);
        high = low + 1;
      }
      const double* values = column.values;
      split.threshold = compute_midpoint(values[low], values[high]);
      last_left = std::upper_bound(values + low, values + high, split.threshold) - values - 1;
      split.missing_right = random.below(2) == 0;
    }
    // Subtracting one wraps the missing rank to the maximum.
    const Rank wrap = split.missing_right ? 1 : 0;
    const auto bound = static_cast<Rank>(last_left - wrap);
    const auto [right_count, has_missing] =
        append_bits(ranks, [=](Rank rank) { return static_cast<Rank>(rank - wrap) > bound; });
    if (!has_missing) split.missing_right = 2 * right_count > row_count_;
    return right_count;
  }

  /// As `split_values`, with a random subset of the levels.
  template <class Rank>
  Index split_levels(const Rank* ranks, Random& random, FernSplit& split) {
    const RankedColumn& column = columns_.ranked.columns[split.column];
    const Index level_count = column.max_rank;
    const bool lists_any_side = level_count <= kMaxPartitionedLevels;
    is_right_.assign(level_count + 1, 0);
    if (!lists_any_side) {
      for (Index i = 0; i < kMaxPartitionedLevels / 2; ++i) {
        is_right_[draw_rank(ranks, level_count, random)] = 1;
      }
    } else if (draws_missing_split(ranks, level_count, random)) {
      std::fill_n(&is_right_[1], level_count, 1);
    } else {
      for (Index rank = 1; rank <= level_count; ++rank) is_right_[rank] = random.bits() & 1;
      const Index first = random.below(level_count);
      is_right_[1 + first] = 1;
      is_right_[1 + (first + 1 + random.below(level_count - 1)) % level_count] = 0;
    }
    // A shift vectorizes, and a lookup does not.
    std::uint32_t mask = 0;
    for (Index rank = 1; rank <= level_count && rank < 32; ++rank)
      mask |= std::uint32_t{is_right_[rank]} << rank;
    const auto [right_count, has_missing] =
        level_count < 32
            ? append_bits(
                  ranks, [=](std::uint32_t rank) { return mask >> rank & 1; })
            : append_bits(
                  ranks, [is_right = is_right_.data()](Rank rank) { return is_right[rank]; });
    split.missing_right = lists_any_side && !has_missing && 2 * right_count > row_count_;
    for (Index rank = 1; rank <= level_count; ++rank) {
      if ((is_right_[rank] != 0) == split.missing_right) continue;
      split.levels.push_back(static_cast<std::uint32_t>(column.values[rank]));
    }
    return right_count;
  }

  /// Returns the number of rows that go right, and whether any is missing.
  template <class Rank, class GoesRight>
  std::pair<Index, bool> append_bits(const Rank* ranks, const GoesRight goes_right) {
    std::pair<Index, bool> result{0, false};
    simd::dispatch([&]<int>() WEALD_KERNEL {
      // Counts of 16 bits keep all of the loop in narrow lanes.
      constexpr Index kChunkSize = Index{1} << 15;
      const std::uint16_t* __restrict codes = codes_.data();
      std::uint16_t* __restrict next_codes = next_codes_.data();
      const Rank* __restrict source = ranks;
      const GoesRight test = goes_right;
      Rank min_rank = 1;
      for (Index first = 0; first < row_count_; first += kChunkSize) {
        std::uint16_t count = 0;
        for (Index i = first, end = std::min(row_count_, first + kChunkSize); i < end; ++i) {
          const std::uint16_t bit = test(source[i]);
          next_codes[i] = static_cast<std::uint16_t>(2 * codes[i] + bit);
          count = static_cast<std::uint16_t>(count + bit);
          min_rank = simd::min(min_rank, source[i]);
        }
        result.first += count;
      }
      result.second = min_rank == 0;
    });
    return result;
  }

  const FernColumns& columns_;
  const TreeOptions& options_;
  Index row_count_;
  ColumnSampler sampler_;
  std::vector<FernSplit> splits_;
  std::vector<std::uint16_t> codes_;
  std::vector<std::uint16_t> next_codes_;
  std::vector<std::uint32_t> expanded_;  // a sparse column
  std::vector<std::uint8_t> is_right_;   // for each rank of a categorical column
};

}  // namespace weald::detail
