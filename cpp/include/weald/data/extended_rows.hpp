// A copy of some rows of a table, with further columns at the end.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "weald/data/table.hpp"

namespace weald::detail {

/// Sparse rows stay sparse. The tables that it returns are valid until the next `assign`.
class ExtendedRows {
 public:
  void assign(const Table& table, Range rows, Index added_count) {
    table_ = &table;
    rows_ = rows;
    added_count_ = added_count;
    starts_.resize(rows.size() + 1);
    for (Index row = 0; row < rows.size(); ++row) {
      const Index count = table.has_sparse_rows() ? get_entries(row).size() : table.columns();
      starts_[row + 1] = starts_[row] + count + added_count;
    }
    values_.resize(starts_.back());
    table.has_sparse_rows() ? copy_entries() : copy_cells();
  }

  /// The cells of one row in the added columns, which the caller must write.
  [[nodiscard]] double* get_added_cells(Index row) {
    return values_.data() + starts_[row + 1] - added_count_;
  }

  [[nodiscard]] Table get_original_table() const {
    const Index column_count = table_->columns();
    if (!table_->has_sparse_rows()) {
      return {Column::of(values_.data(), column_count + added_count_), rows_.size(), column_count,
              1};
    }
    Compressed sparse = table_->sparse();
    sparse.starts += rows_.begin;
    return {sparse, rows_.size(), column_count};
  }

  [[nodiscard]] Table get_extended_table() const {
    const Index column_count = table_->columns() + added_count_;
    if (!table_->has_sparse_rows()) {
      return Table::row_major(values_.data(), rows_.size(), column_count);
    }
    return {Compressed{starts_.data(), indices_.data(), values_.data(), true}, rows_.size(),
            column_count};
  }

 private:
  [[nodiscard]] Range get_entries(Index row) const {
    const std::int64_t* starts = table_->sparse().starts + rows_.begin;
    return {starts[row], starts[row + 1]};
  }

  void copy_cells() {
    for (Index row = 0; row < rows_.size(); ++row) {
      for (Index column = 0; column < table_->columns(); ++column) {
        values_[starts_[row] + column] = to_value(table_->key(rows_.begin + row, column));
      }
    }
  }

  void copy_entries() {
    const Compressed& sparse = table_->sparse();
    indices_.resize(values_.size());
    for (Index row = 0; row < rows_.size(); ++row) {
      const Range entries = get_entries(row);
      sparse.values.visit([&](const auto* data) {
        std::transform(data + entries.begin, data + entries.end, values_.data() + starts_[row],
                       [](auto value) { return static_cast<double>(value); });
      });
      std::int32_t* added =
          std::copy_n(sparse.indices + entries.begin, entries.size(), &indices_[starts_[row]]);
      std::iota(added, added + added_count_, static_cast<std::int32_t>(table_->columns()));
    }
  }

  const Table* table_ = nullptr;
  Range rows_{};
  Index added_count_ = 0;
  std::vector<std::int64_t> starts_;
  std::vector<std::int32_t> indices_;
  std::vector<double> values_;
};

}  // namespace weald::detail
