// The ranks of a table's non-zero cells, by column and by row.
#pragma once

#include <algorithm>
#include <memory>
#include <numeric>
#include <span>
#include <vector>

#include "weald/data/nonzero_reader.hpp"
#include "weald/data/radix_sorter.hpp"
#include "weald/data/ranked_column.hpp"

namespace weald::detail {

/// Zero has a rank in every column, even if no row is zero there.
class SparseRanks {
 public:
  /// Set in a column's entry if its rank is one above that of the previous entry, or above 0 for
  /// the first. The other bits are the row.
  static constexpr std::uint32_t kNextRank = 1U << 31;

  struct RowEntry {
    std::uint32_t column;
    std::uint32_t rank;
  };

  /// Returns null if more than `max_count` cells are not zero. Otherwise it also fills `columns`.
  static std::unique_ptr<SparseRanks> try_encode(NonzeroReader& reader, Index row_count,
                                                 std::span<RankedColumn> columns, Index max_count,
                                                 const Context& context) {
    std::vector<Index> counts(columns.size());
    const auto count_cells = [&](std::span<const Cell> cells) {
      for (const Cell& cell : cells) ++counts[cell.column];
    };
    if (!reader.for_each_chunk(context, count_cells, max_count)) return nullptr;
    auto ranks = std::make_unique<SparseRanks>();
    ranks->row_count_ = row_count;
    ranks->encode_columns(reader, std::move(counts), columns, context);
    ranks->encode_rows(context);
    return ranks;
  }

  [[nodiscard]] Index rows() const { return row_count_; }
  [[nodiscard]] Index columns() const { return std::ssize(zero_ranks_); }
  [[nodiscard]] Index nonzero_count() const { return row_starts_.back(); }
  [[nodiscard]] std::uint32_t zero_rank(Index column) const { return zero_ranks_[column]; }

  /// By ascending rank. One entry, of the row `rows()`, stands for all zeros.
  [[nodiscard]] std::span<const std::uint32_t> get_column(Index column) const {
    return {&column_entries_[column_starts_[column]],
            column_entries_.data() + column_starts_[column + 1]};
  }

  /// Calls `visit(row, rank)` for each entry of `get_column(column)`.
  template <class Visit>
  void visit_column(Index column, const Visit& visit) const {
    std::uint32_t rank = 0;
    for (const std::uint32_t entry : get_column(column)) {
      visit(entry & ~kNextRank, rank += entry / kNextRank);
    }
  }

  /// By ascending column.
  [[nodiscard]] std::span<const RowEntry> get_row(Index row) const {
    return {row_entries_.data() + row_starts_[row], row_entries_.data() + row_starts_[row + 1]};
  }

  [[nodiscard]] std::uint32_t get_rank(Index row, Index column) const {
    const std::span<const RowEntry> entries = get_row(row);
    const auto entry = std::ranges::lower_bound(entries, column, {}, &RowEntry::column);
    return entry != entries.end() && entry->column == column ? entry->rank : zero_rank(column);
  }

 private:
  /// Without prefetching, the scattered stores of a transposition miss the cache one at a time.
  static constexpr Index kPrefetchDistance = 16;

  void encode_columns(NonzeroReader& reader, std::vector<Index> counts,
                      std::span<RankedColumn> columns, const Context& context) {
    const Index p = std::ssize(columns);
    column_starts_.assign(p + 1, 0);
    for (Index j = 0; j < p; ++j) column_starts_[j + 1] = column_starts_[j] + counts[j] + 1;
    const Index entry_count = column_starts_.back();
    column_entries_.ensure_capacity(entry_count);
    Buffer<Key> keys(entry_count);
    std::vector<Index>& ends = counts;
    std::copy_n(column_starts_.begin(), p, ends.begin());
    const auto append = [&](const Cell& cell) {
      keys[ends[cell.column]] = cell.key;
      column_entries_[ends[cell.column]++] = cell.row;
    };
    row_starts_.assign(row_count_ + 2, 0);
    reader.for_each_chunk(context, [&](std::span<const Cell> cells) {
      for (Index i = 0; i < std::ssize(cells); ++i) {
        const Index later =
            ends[cells[std::min(i + kPrefetchDistance, std::ssize(cells) - 1)].column];
        __builtin_prefetch(&keys[later], 1);
        __builtin_prefetch(&column_entries_[later], 1);
        append(cells[i]);
        ++row_starts_[cells[i].row + 1];
      }
    });
    zero_ranks_.resize(p);
    const Index chunk_size = 1 + p / 256;
    const ParallelJob job{"reading", ceil_div(p, chunk_size),
                          30 * static_cast<double>(entry_count)};
    run_workers(context, job, [&](const StopFlag& /*stop*/) {
      return [&, sorter = RadixSorter(), rows = std::vector<std::uint32_t>()](Index item) mutable {
        const Range chunk = Range::make_chunk(item, chunk_size, p);
        for (auto j = static_cast<std::uint32_t>(chunk.begin); j < chunk.end; ++j) {
          append({static_cast<std::uint32_t>(row_count_), j, kZeroKey});
          rows.assign(get_column(j).begin(), get_column(j).end());
          columns[j] = sort_column(j, {&keys[column_starts_[j]], rows.size()}, rows, sorter);
        }
      };
    });
  }

  RankedColumn sort_column(Index column, std::span<const Key> keys,
                           std::span<const std::uint32_t> rows, RadixSorter& sorter) {
    std::uint32_t* entry = &column_entries_[column_starts_[column]];
    const auto zero_count = static_cast<std::uint32_t>(row_count_ + 1 - std::ssize(keys));
    RankCounter counter;
    Key previous = kMissingKey;
    for (const std::uint64_t sorted : sorter.sort(keys)) {
      const std::uint32_t i = RadixSorter::row(sorted);
      const bool is_new = keys[i] != std::exchange(previous, keys[i]);
      const std::uint32_t rank = counter.add_row(is_new);
      if (keys[i] == kZeroKey) zero_ranks_[column] = rank;
      *entry++ = rows[i] | (is_new ? kNextRank : 0);
    }
    counter.column.max_tie_count = std::max(counter.column.max_tie_count, zero_count);
    return counter.column;
  }

  /// On entry, `row_starts_` has the count of each row at the index after it.
  void encode_rows(const Context& context) {
    // Each row's start is kept one index later, where the appends advance it to the row's end.
    std::exclusive_scan(row_starts_.begin(), row_starts_.end(), row_starts_.begin(), Index{0});
    const Index nonzero_count = row_starts_.back();
    row_starts_.pop_back();
    row_entries_.ensure_capacity(nonzero_count + 1);
    const double nanoseconds = 10 * static_cast<double>(nonzero_count);
    run_cancellable(context, "reading", nanoseconds, [&](const StopFlag& stop) {
      const Index last_entry = column_starts_.back() - 1;
      Index later = kPrefetchDistance;
      for (std::uint32_t column = 0; column < columns(); ++column) {
        stop.throw_if_requested(std::ssize(get_column(column)));
        visit_column(column, [&](Index row, std::uint32_t rank) {
          const Index later_row = column_entries_[std::min(later++, last_entry)] & ~kNextRank;
          __builtin_prefetch(&row_entries_[row_starts_[std::min(later_row + 1, row_count_)]], 1);
          if (row < row_count_) row_entries_[row_starts_[row + 1]++] = {column, rank};
        });
      }
    });
  }

  Index row_count_ = 0;
  std::vector<std::uint32_t> zero_ranks_;
  std::vector<Index> column_starts_;
  Buffer<std::uint32_t> column_entries_;
  std::vector<Index> row_starts_;
  Buffer<RowEntry> row_entries_;
};

}  // namespace weald::detail
