// Rank-encodes every cell of a table.
#pragma once

#include <atomic>
#include <functional>
#include <span>
#include <vector>

#include "weald/data/column_ranker.hpp"
#include "weald/data/fingerprint.hpp"
#include "weald/data/rank_grid.hpp"

namespace weald::detail {

class DenseEncoder {
 public:
  RankGrid grid;
  RankedColumns ranked;
  std::uint64_t fingerprint = 0;

  /// Stores the values of the columns that `needs_values`, and of those that have few.
  DenseEncoder(const Table& table, std::span<const std::uint32_t> kept,
               const std::function<bool(Index)>& needs_values, const Context& context)
      : row_count_(kept.empty() ? table.rows() : std::ssize(kept)), column_count_(table.columns()) {
    ranked.columns.resize(column_count_);
    ranked.storage.resize(column_count_);
    int bytes = probe_bytes(table);
    while (true) {
      const int required_bytes = encode(table, kept, needs_values, bytes, context);
      if (required_bytes == bytes) break;
      bytes = required_bytes;
    }
    if (grid.is_row_major()) transpose_blocks(context);
  }

 private:
  /// A row-major grid is first written in column-major blocks of this many rows.
  static constexpr Index kBlockSize = 256;
  /// A table of up to this many cells is cheap to store in both layouts, and with all its values.
  static constexpr Index kSmallCellCount = Index{1} << 19;

  static int count_bytes(Index max_rank) {
    return max_rank >> 8 == 0 ? 1 : max_rank >> 16 == 0 ? 2 : 4;
  }

  /// The size that the start of a long first column requires, which mostly saves a restart.
  [[nodiscard]] int probe_bytes(const Table& table) const {
    constexpr Index kProbeSize = 80'000;
    if (row_count_ < 4 * kProbeSize) return 1;
    std::vector<Key> keys(kProbeSize);
    table.read({0, kProbeSize}, {0, 1}, keys.data(), 1, 0);
    return count_bytes(ColumnRanker().rank_column(keys).max_rank);
  }

  /// Most nodes of a tall table read their candidates by row, so that layout often suffices.
  [[nodiscard]] bool prefers_row_major(int bytes) const {
    return column_count_ > 1 && column_count_ * bytes <= 256 &&
           row_count_ * column_count_ > kSmallCellCount;
  }

  [[nodiscard]] bool has_few_values(const RankedColumn& column) const {
    return column.max_rank <= std::max(kSmallCellCount / column_count_, row_count_ / 16);
  }

  /// Returns `bytes`, or stops at the first column that overflows and returns its required size.
  int encode(const Table& table, std::span<const std::uint32_t> kept,
             const std::function<bool(Index)>& needs_values, int bytes, const Context& context) {
    struct RankOverflow : std::exception {
      explicit RankOverflow(int required_bytes) : bytes(required_bytes) {}
      int bytes;
    };
    const Index cell_count = row_count_ * column_count_;
    grid = {};
    grid = prefers_row_major(bytes) ? RankGrid(bytes, cell_count, column_count_, 1)
                                    : RankGrid(bytes, cell_count, 1, row_count_);
    std::atomic<std::uint64_t> sum{0};
    try {
      for_each_column(table, context, 20, [&] {
        return [&, ranker = ColumnRanker()](Index index, std::span<Key> keys) mutable {
          sum += compute_column_fingerprint(index, keys);
          for (Index i = 0; i < std::ssize(kept); ++i) keys[i] = keys[kept[i]];
          keys = keys.first(row_count_);
          RankedColumn& column = ranked.columns[index] = ranker.rank_column(keys);
          const Index max_rank = column.max_rank;
          if (count_bytes(max_rank) > bytes) throw RankOverflow{count_bytes(max_rank)};
          write_column(index, ranker.ranks());
          if (!has_few_values(column) && !needs_values(index)) return;
          ranked.storage[index].ensure_capacity(max_rank + 1);
          column.values = ranked.storage[index].data();
          ranker.write_values(keys, column.values);
        };
      });
    } catch (const RankOverflow& overflow) {
      return overflow.bytes;
    }
    fingerprint = sum;
    return bytes;
  }

  void write_column(Index column, const std::uint32_t* ranks) {
    const Index block_size = grid.is_row_major() ? kBlockSize : row_count_;
    grid.write([&](auto* destination) {
      for (Index first = 0; first < row_count_; first += block_size) {
        const Index size = std::min(block_size, row_count_ - first);
        std::copy_n(ranks + first, size, destination + first * column_count_ + column * size);
      }
    });
  }

  void transpose_blocks(const Context& context) {
    const Index p = column_count_;
    const ParallelJob job{"reading", ceil_div(row_count_, kBlockSize),
                          static_cast<double>(row_count_ * p)};
    grid.write([&]<class Rank>(Rank* ranks) {
      run_workers(context, job, [&](const StopFlag& /*stop*/) {
        return [&, copy = Buffer<Rank>(kBlockSize * p)](Index item) mutable {
          const Range rows = Range::make_chunk(item, kBlockSize, row_count_);
          Rank* block = ranks + rows.begin * p;
          std::copy_n(block, rows.size() * p, copy.data());
          RankGrid::transpose_tile(copy.data(), rows.size(), rows.size(), p, block, p);
        };
      });
    });
  }

  Index row_count_;
  Index column_count_;
};

}  // namespace weald::detail
