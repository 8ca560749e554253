// Reads the cells of a node from sparse ranks, by column or by row, whichever visits fewer.
#pragma once

#include <algorithm>
#include <limits>
#include <span>
#include <vector>

#include "weald/data/rank_grid.hpp"
#include "weald/data/sparse_ranks.hpp"
#include "weald/sampling/sample.hpp"
#include "weald/splitting/sparse_feature.hpp"

namespace weald::detail {

/// One thread's scratch memory.
class SparseReader {
  using Entry = SparseFeature::Entry;

 public:
  explicit SparseReader(const SparseRanks& ranks)
      : ranks_(ranks),
        grid_(sizeof(std::uint32_t), ranks.rows() + 1, 1, 0),
        sample_stamps_(ranks.rows() + 1),
        column_slots_(ranks.columns()) {}

  /// Whatever the feature, it has the column of the last `expand_column`.
  [[nodiscard]] const RankGrid& grid() const { return grid_; }

  /// Puts the ranks of `samples` in `grid()`.
  [[gnu::noinline]] void expand_column(Index column, Samples samples) {
    constexpr Index kEntriesPerSearch = 16;
    std::uint32_t* ranks = nullptr;
    grid_.write([&](void* data) { ranks = static_cast<std::uint32_t*>(data); });
    if (std::ssize(samples) * kEntriesPerSearch < std::ssize(ranks_.get_column(column))) {
      for (const Sample& sample : samples) ranks[sample.row] = ranks_.get_rank(sample.row, column);
      return;
    }
    const std::uint32_t zero_rank = ranks_.zero_rank(column);
    for (const Sample& sample : samples) ranks[sample.row] = zero_rank;
    ranks_.visit_column(column, [=](Index row, std::uint32_t rank) { ranks[row] = rank; });
  }

  /// The number of non-zero cells, which is estimated for a large node.
  [[nodiscard]] Index estimate_nonzero_count(Samples samples) const {
    constexpr Index kMinCountedRows = 16;
    const Index step = std::max<Index>(1, std::ssize(samples) / kMinCountedRows);
    Index count = 0;
    for (Index i = 0; i < std::ssize(samples); i += step) {
      count += std::ssize(ranks_.get_row(samples[i].row));
    }
    return count * step;
  }

  /// Lists the columns in which any of `samples` is not zero.
  void list_nonzero_columns(Samples samples, std::vector<std::uint32_t>& columns) {
    columns.clear();
    for (const Sample& sample : samples) {
      for (const auto& [column, rank] : ranks_.get_row(sample.row)) {
        if (std::exchange(column_slots_[column], 1) == 0) columns.push_back(column);
      }
    }
    for (const std::uint32_t column : columns) column_slots_[column] = 0;
  }

  /// Returns those of `columns` that vary among `samples`. They are valid until the next call.
  std::span<const SparseFeature> read_features(Samples samples, Index nonzero_count,
                                               std::span<const std::uint32_t> columns) {
    features_.clear();
    // In units of the time for one entry of a column.
    constexpr double kScanCost = 1.2;
    constexpr double kSortCost = 16;
    constexpr double kColumnCost = 8;
    const auto cells = static_cast<double>(nonzero_count);
    double column_cost = kColumnCost * static_cast<double>(columns.size());
    if (cells * kScanCost > column_cost) {
      Index entry_count = 0;
      for (const std::uint32_t j : columns) entry_count += std::ssize(ranks_.get_column(j));
      const auto entries = static_cast<double>(entry_count);
      const double fraction = entries / static_cast<double>(ranks_.nonzero_count() + 1);
      column_cost += entries + static_cast<double>(samples.size());
      if (column_cost < cells * (kScanCost + kSortCost * fraction)) {
        entries_.ensure_capacity(entry_count);
        read_by_column(samples, columns);
        return features_;
      }
    }
    read_by_row(samples, columns);
    return features_;
  }

 private:
  struct Match {
    Entry entry;
    std::uint32_t slot;
  };

  /// Gives the rows of `samples` consecutive stamps above all earlier ones, and returns the first.
  std::uint32_t stamp_samples(Samples samples) {
    if (samples.size() > std::numeric_limits<std::uint32_t>::max() - next_stamp_) {
      std::ranges::fill(sample_stamps_, 0);
      next_stamp_ = 1;
    }
    std::uint32_t* stamps = sample_stamps_.data();
    std::uint32_t stamp = next_stamp_;
#pragma GCC unroll 4
    for (const Sample& sample : samples) stamps[sample.row] = stamp++;
    return std::exchange(next_stamp_, stamp);
  }

  [[gnu::noinline]] void read_by_column(Samples samples, std::span<const std::uint32_t> columns) {
    constexpr std::size_t kPrefetchDistance = 4;
    const std::uint32_t first_stamp = stamp_samples(samples);
    const std::uint32_t* stamps = sample_stamps_.data();
    const auto row_count = static_cast<std::uint32_t>(samples.size());
    Entry* end = entries_.data();
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const auto later =
          ranks_.get_column(columns[std::min(i + kPrefetchDistance, columns.size() - 1)]);
      for (std::size_t k = 0; k < std::min<std::size_t>(later.size(), 128); k += 16) {
        __builtin_prefetch(&later[k]);
      }
      const Entry* begin = end;
      ranks_.visit_column(columns[i], [&](Index row, std::uint32_t rank) {
        const std::uint32_t sample = stamps[row] - first_stamp;
        *end = SparseFeature::make_entry(rank, sample);
        end += sample < row_count ? 1 : 0;
      });
      add_feature(columns[i], {begin, end}, samples);
    }
  }

  [[gnu::noinline]] void read_by_row(Samples samples, std::span<const std::uint32_t> columns) {
    constexpr std::size_t kPrefetchDistance = 4;
    std::uint32_t* slots = column_slots_.data();
    for (std::uint32_t i = 0; i < columns.size(); ++i) slots[columns[i]] = i + 1;
    ends_.assign(columns.size() + 1, 0);
    matches_.clear();
    for (std::uint32_t i = 0; i < samples.size(); ++i) {
      const Sample& later = samples[std::min(i + kPrefetchDistance, samples.size() - 1)];
      __builtin_prefetch(ranks_.get_row(later.row).data());
      for (const auto& [column, rank] : ranks_.get_row(samples[i].row)) {
        if (const std::uint32_t slot = slots[column]; slot != 0) {
          matches_.push_back({SparseFeature::make_entry(rank, i), slot});
          ++ends_[slot];
        }
      }
    }
    for (const std::uint32_t column : columns) slots[column] = 0;
    std::exclusive_scan(ends_.begin(), ends_.end(), ends_.begin(), Index{0});
    entries_.ensure_capacity(std::ssize(matches_) + 1);
    for (const auto& [entry, slot] : matches_) entries_[ends_[slot]++] = entry;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const std::span<Entry> entries(&entries_[ends_[i]], &entries_[ends_[i + 1]]);
      if (entries.size() > 1) std::ranges::sort(entries);
      add_feature(columns[i], entries, samples);
    }
  }

  void add_feature(std::uint32_t column, std::span<const Entry> entries, Samples samples) {
    const bool is_constant = entries.empty() || (entries.size() == samples.size() &&
                                                 SparseFeature::get_key(entries.front()) ==
                                                     SparseFeature::get_key(entries.back()));
    if (!is_constant) features_.push_back({column, ranks_.zero_rank(column), entries});
  }

  const SparseRanks& ranks_;
  RankGrid grid_;
  std::vector<std::uint32_t> sample_stamps_;
  std::uint32_t next_stamp_ = 1;
  /// 0 between calls. During one, the index of each requested column, from 1.
  std::vector<std::uint32_t> column_slots_;
  std::vector<Match> matches_;
  std::vector<Index> ends_;
  Buffer<Entry> entries_;
  std::vector<SparseFeature> features_;
};

}  // namespace weald::detail
