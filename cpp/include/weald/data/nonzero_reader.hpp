// Enumerates the cells of a table that are not zero, in time that follows its stored cells.
#pragma once

#include <algorithm>
#include <limits>
#include <span>
#include <vector>

#include "weald/data/table.hpp"
#include "weald/detail/buffer.hpp"
#include "weald/detail/parallel.hpp"

namespace weald::detail {

struct Cell {
  std::uint32_t row;
  std::uint32_t column;
  Key key;
};

/// The cells of one row arrive by ascending column, and those of one column by ascending row.
/// Missing values count as non-zero.
class NonzeroReader {
 public:
  /// Reads the ascending rows `kept` and numbers them from 0, or all rows if `kept` is empty.
  NonzeroReader(const Table& table, std::span<const std::uint32_t> kept)
      : table_(table),
        kept_indices_(kept.empty() ? 0 : table.rows(), kDroppedRow),
        tile_width_(std::min<Index>(table.columns(), 128)),
        keys_(kChunkSize),
        cells_(kChunkSize) {
    for (std::uint32_t i = 0; i < kept.size(); ++i) kept_indices_[kept[i]] = i;
  }

  /// Calls `visit(cells)` on a few thousand cells at a time. Stops and returns false if there are
  /// more than `max_count`.
  [[gnu::noinline]] bool for_each_chunk(const Context& context,
                                        FunctionRef<std::span<const Cell>> visit,
                                        Index max_count = std::numeric_limits<Index>::max()) {
    const Index stored_count = table_.count_stored_cells();
    const Index chunk_count = table_.is_sparse()
                                  ? ceil_div(stored_count, kChunkSize)
                                  : ceil_div(table_.rows(), get_tile_height()) * count_row_tiles();
    const double nanoseconds = 3 * static_cast<double>(std::min(stored_count, max_count));
    run_cancellable(context, "reading", nanoseconds, [&](const StopFlag& stop) {
      for (Index chunk = 0; chunk < chunk_count && max_count >= 0; ++chunk) {
        stop.throw_if_requested();
        cell_count_ = 0;
        table_.is_sparse() ? read_entries(chunk) : read_tile(chunk);
        visit(std::span(cells_.data(), cell_count_));
        max_count -= cell_count_;
      }
    });
    return max_count >= 0;
  }

  template <class Visit>
  void for_each_cell(const Context& context, const Visit& visit) {
    for_each_chunk(context,
                   [&](std::span<const Cell> cells) { std::ranges::for_each(cells, visit); });
  }

 private:
  static constexpr Index kChunkSize = 4096;
  static constexpr std::uint32_t kDroppedRow = ~std::uint32_t{0};

  [[nodiscard]] Index get_tile_height() const { return kChunkSize / tile_width_; }
  [[nodiscard]] Index count_row_tiles() const { return ceil_div(table_.columns(), tile_width_); }

  void append(Index row, Index column, Key key) {
    const auto index = kept_indices_.empty() ? static_cast<std::uint32_t>(row) : kept_indices_[row];
    cells_[cell_count_] = {index, static_cast<std::uint32_t>(column), key};
    cell_count_ += key != kZeroKey && index != kDroppedRow ? 1 : 0;
  }

  [[gnu::noinline]] void read_tile(Index tile) {
    const Range rows =
        Range::make_chunk(tile / count_row_tiles(), get_tile_height(), table_.rows());
    const Range columns =
        Range::make_chunk(tile % count_row_tiles(), tile_width_, table_.columns());
    table_.read(rows, columns, keys_.data(), columns.size(), 1);
    const Key* key = keys_.data();
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (Index column = columns.begin; column < columns.end; ++column)
        append(row, column, *key++);
    }
  }

  [[gnu::noinline]] void read_entries(Index chunk) {
    const Compressed& sparse = table_.sparse();
    const Range range = Range::make_chunk(chunk, kChunkSize, table_.count_stored_cells());
    const Index first = sparse.starts[0] + range.begin;
    sparse.read_keys({first, first + range.size()}, keys_.data());
    const Index line_count = sparse.by_rows ? table_.rows() : table_.columns();
    Index line =
        std::upper_bound(sparse.starts, sparse.starts + line_count, first) - sparse.starts - 1;
    for (Index i = 0; i < range.size(); ++i) {
      while (sparse.starts[line + 1] <= first + i) ++line;
      const Index index = sparse.indices[first + i];
      sparse.by_rows ? append(line, index, keys_[i]) : append(index, line, keys_[i]);
    }
  }

  const Table& table_;
  std::vector<std::uint32_t> kept_indices_;
  Index tile_width_;
  Buffer<Key> keys_;
  Buffer<Cell> cells_;
  Index cell_count_ = 0;
};

}  // namespace weald::detail
