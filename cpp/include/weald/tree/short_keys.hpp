// Rows of covariates in the form that nodes compare.
#pragma once

#include <algorithm>
#include <vector>

#include "weald/data/table.hpp"
#include "weald/detail/buffer.hpp"
#include "weald/tree/node.hpp"

namespace weald::detail {

class ShortKeyRows {
 public:
  /// `read(column_count, out, row_step)` writes the keys of the first columns of each row. Splits
  /// on any others are wide, and do not use short keys.
  template <class Read>
  void assign(Index row_count, Index column_count, const Read& read) {
    column_count = std::min<Index>(column_count, Node::kMaxColumnCount);
    stride_ = column_count + 1;
    zeroed_row_count_ = 0;
    keys_.ensure_capacity(row_count * stride_ + 1);
    read(column_count, keys_.data() + 1, stride_);
    std::uint64_t borrows = 0;  // only the 0 of a missing value sets the top bit
    for (Index row = 0; row < row_count; ++row) {
      ShortKey* keys = &keys_[row * stride_];
      keys[0] = 0;
      for (Index i = 1; i <= column_count; ++i) {
        keys[i] = Node::shorten_key(keys[i]);
        borrows |= keys[i] - 1;
      }
    }
    has_missing_ = borrows >> 63 != 0;
  }

  /// For a table that has sparse rows and at most `Node::kMaxColumnCount` columns. It rewrites only
  /// the stored entries of these rows and of the previous call's.
  void assign_sparse(const Table& table, Range rows) {
    const ShortKey zero = Node::shorten_key(kZeroKey);
    if (rows.size() > zeroed_row_count_ || stride_ != table.columns() + 1) {
      zeroed_row_count_ = 0;  // in case the allocation fails
      stride_ = table.columns() + 1;
      keys_.ensure_capacity(rows.size() * stride_);
      std::fill_n(keys_.data(), rows.size() * stride_, zero);
      for (Index row = 0; row < rows.size(); ++row) keys_[row * stride_] = 0;
      zeroed_row_count_ = rows.size();
    } else {
      for (const Index index : written_indices_) keys_[index] = zero;
    }
    written_indices_.clear();
    const Compressed& sparse = table.sparse();
    const Range entries{sparse.starts[rows.begin], sparse.starts[rows.end]};
    entry_keys_.ensure_capacity(entries.size());
    sparse.read_keys(entries, entry_keys_.data());
    has_missing_ = false;
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (Index entry = sparse.starts[row]; entry < sparse.starts[row + 1]; ++entry) {
        const Key key = entry_keys_[entry - entries.begin];
        written_indices_.push_back((row - rows.begin) * stride_ + 1 + sparse.indices[entry]);
        keys_[written_indices_.back()] = Node::shorten_key(key);
        has_missing_ |= key == kMissingKey;
      }
    }
  }

  [[nodiscard]] const ShortKey* get_row(Index row) const { return keys_.data() + row * stride_; }
  /// Returns `read_key()` unless the short key is the whole key.
  template <class ReadKey>
  [[nodiscard]] Key get_key(Index row, Index column, const ReadKey& read_key) const {
    const ShortKey key = column + 1 < stride_ ? get_row(row)[column + 1] : 1;
    return Node::is_whole_key(key) ? Node::restore_whole_key(key) : read_key();
  }
  [[nodiscard]] bool has_missing() const { return has_missing_; }

 private:
  Buffer<ShortKey> keys_;
  Index stride_ = 0;
  bool has_missing_ = false;
  /// These leading rows are zero, except at `written_indices_`.
  Index zeroed_row_count_ = 0;
  std::vector<Index> written_indices_;
  Buffer<Key> entry_keys_;
};

}  // namespace weald::detail
