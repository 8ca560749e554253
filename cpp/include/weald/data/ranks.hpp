// The training covariates as integer ranks, stored densely or sparsely.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "weald/data/dense_encoder.hpp"
#include "weald/data/sparse_ranks.hpp"

namespace weald::detail {

/// The storage depends on the table's values and not on its format, so that a sparse matrix and a
/// dense copy of it give the same forest.
class Ranks {
 public:
  using ColumnFilter = std::function<bool(Index)>;

  /// Ranks the ascending rows `kept` of the table, or all rows if `kept` is empty. It stores at
  /// least the values of the columns that `needs_values`.
  Ranks(const Table& table, std::span<const std::uint32_t> kept, const ColumnFilter& needs_values,
        const Context& context)
      : rows_(kept.empty() ? table.rows() : std::ssize(kept)) {
    if (const Index cell_count = rows_ * table.columns(); cell_count >= kMinSparseCells) {
      NonzeroReader reader(table, kept);
      ranked_.columns.resize(table.columns());
      sparse_ = SparseRanks::try_encode(reader, rows_, ranked_.columns,
                                        cell_count / kMinCellsPerNonzero, context);
    }
    if (sparse_) {
      fingerprint_ = compute_fingerprint(table, context);
      ranked_ = read_values(table, kept, needs_values, context);
      return;
    }
    DenseEncoder encoder(table, kept, needs_values, context);
    grid_ = std::move(encoder.grid);
    ranked_ = std::move(encoder.ranked);
    fingerprint_ = encoder.fingerprint;
  }

  [[nodiscard]] Index rows() const { return rows_; }
  [[nodiscard]] Index columns() const { return std::ssize(ranked_.columns); }
  [[nodiscard]] std::uint64_t fingerprint() const { return fingerprint_; }
  /// Empty if the storage is sparse.
  [[nodiscard]] const RankGrid& grid() const { return grid_; }
  /// Null if the storage is dense.
  [[nodiscard]] const SparseRanks* sparse() const { return sparse_.get(); }
  [[nodiscard]] const RankedColumn& column(Index index) const { return ranked_.columns[index]; }

  [[nodiscard]] std::uint32_t get_rank(Index row, Index column) const {
    return sparse_ ? sparse_->get_rank(row, column) : grid_.get_rank(row, column);
  }

  /// A copy of the columns, in which all that `needs_values` have them. It shares those that are
  /// stored, and reads the others from the constructor's `table` and `kept`.
  [[nodiscard]] RankedColumns read_values(const Table& table, std::span<const std::uint32_t> kept,
                                          const ColumnFilter& needs_values,
                                          const Context& context) const {
    RankedColumns result{ranked_.columns};
    std::vector<std::uint32_t> added;
    Index value_count = 0;
    for (std::uint32_t j = 0; j < columns(); ++j) {
      if (column(j).values != nullptr || !needs_values(j)) continue;
      added.push_back(j);
      value_count += column(j).max_rank + 1;
    }
    if (added.empty()) return result;
    double* values = result.storage.emplace_back(value_count).data();
    for (const std::uint32_t j : added) {
      result.columns[j].values = values;
      values[0] = kNaN;
      if (sparse_) values[sparse_->zero_rank(j)] = 0;
      values += column(j).max_rank + 1;
    }
    sparse_ ? read_sparse_values(table, kept, result.columns, context)
            : read_dense_values(table, kept, result.columns, context);
    return result;
  }

 private:
  static constexpr Index kMinSparseCells = Index{1} << 16;
  /// From this ratio on, the sparse search is as fast as the dense one.
  static constexpr Index kMinCellsPerNonzero = 16;

  /// Where to write a column's values, or null if they are stored already or not needed.
  [[nodiscard]] double* find_destination(std::span<const RankedColumn> result, Index j) const {
    return column(j).values == nullptr ? result[j].values : nullptr;
  }

  void read_dense_values(const Table& table, std::span<const std::uint32_t> kept,
                         std::span<const RankedColumn> result, const Context& context) const {
    // A tile shares cache lines of both the table and the grid, whatever their layouts.
    constexpr Index kTileHeight = 128;
    constexpr Index kMaxTileWidth = 8;
    const Index width = std::min(kMaxTileWidth, ceil_div(columns(), context.thread_count()));
    const ParallelJob job{"reading", ceil_div(columns(), width),
                          10 * static_cast<double>(rows_ * columns())};
    run_workers(context, job, [&](const StopFlag& stop) {
      return [&, keys = Buffer<Key>(kTileHeight * width)](Index item) mutable {
        const Range tile_columns = Range::make_chunk(item, width, columns());
        const auto get_original = [&](Index row) { return kept.empty() ? row : Index{kept[row]}; };
        for (Index begin = 0, end = 0; begin < rows_; begin = end) {
          stop.throw_if_requested(kTileHeight * width);
          const Index first = get_original(begin);
          while (end < rows_ && get_original(end) < first + kTileHeight) ++end;
          table.read({first, get_original(end - 1) + 1}, tile_columns, keys.data(), 1, kTileHeight);
          for (Index j = tile_columns.begin; j < tile_columns.end; ++j) {
            double* values = find_destination(result, j);
            const Key* column_keys = &keys[(j - tile_columns.begin) * kTileHeight];
            for (Index row = begin; values != nullptr && row < end; ++row) {
              values[grid_.get_rank(row, j)] = to_value(column_keys[get_original(row) - first]);
            }
          }
        }
      };
    });
  }

  void read_sparse_values(const Table& table, std::span<const std::uint32_t> kept,
                          std::span<const RankedColumn> result, const Context& context) const {
    std::vector<std::uint32_t> cursors(rows_);
    NonzeroReader(table, kept).for_each_cell(context, [&](const Cell& cell) {
      const auto entries = sparse_->get_row(cell.row);
      // The bounds hold unless the caller has changed a borrowed table.
      if (cursors[cell.row] == entries.size()) return;
      const auto [j, rank] = entries[cursors[cell.row]++];
      if (double* values = find_destination(result, j)) values[rank] = to_value(cell.key);
    });
  }

  Index rows_;
  RankedColumns ranked_;
  RankGrid grid_;
  std::unique_ptr<const SparseRanks> sparse_;
  std::uint64_t fingerprint_ = 0;
};

}  // namespace weald::detail
