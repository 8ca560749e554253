// Tells in one bit test that most cells of compressed sparse rows are zero, without a search.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "weald/data/table.hpp"

namespace weald::detail {

/// A Bloom filter with one hash function for each row.
class ZeroFilter {
 public:
  /// `table` must have sparse rows.
  void assign(const Table& table, Range rows) {
    const Compressed& sparse = table.sparse();
    words_.assign(rows.size() * kWordsPerRow, 0);
    for (Index row = 0; row < rows.size(); ++row) {
      const std::int64_t* starts = sparse.starts + rows.begin + row;
      for (const std::uint32_t column :
           std::span(sparse.indices + starts[0], sparse.indices + starts[1])) {
        words_[find_word(row, column)] |= std::uint64_t{1} << column % 64;
      }
    }
  }

  /// `row` counts from the first of `rows`. False means that the cell may have any value.
  [[nodiscard]] bool is_zero(Index row, std::uint32_t column) const {
    return (words_[find_word(row, column)] >> column % 64 & 1) == 0;
  }

 private:
  static constexpr Index kWordsPerRow = 64;

  static Index find_word(Index row, std::uint32_t column) {
    return row * kWordsPerRow + column / 64 % kWordsPerRow;
  }

  std::vector<std::uint64_t> words_;
};

}  // namespace weald::detail
