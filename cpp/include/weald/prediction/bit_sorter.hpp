// Sorting the distinct indices or ranks of some training rows.
#pragma once

#include <algorithm>
#include <bit>
#include <span>
#include <utility>
#include <vector>

#include "weald/detail/buffer.hpp"

namespace weald::detail {

/// Sorts distinct integers below a bound by marking them in a two-level bitmap.
class BitSorter {
 public:
  /// Allocates for up to `count` integers below `bound`.
  void reserve(Index count, Index bound) {
    if (std::ssize(words_) * 64 < bound) {
      words_.resize(ceil_div(bound, 64));
      summary_.resize(ceil_div(std::ssize(words_), 64));
    }
    if (count > sorted_.capacity()) sorted_.ensure_capacity(std::min(2 * count, bound));
  }

  /// Returns `get_key(row)` for each of `rows`, ascending.
  template <class GetKey>
  std::span<const std::uint32_t> sort(std::span<const std::uint32_t> rows, Index bound,
                                      const GetKey& get_key) {
    reserve(std::ssize(rows), bound);
    const bool is_dense = std::ssize(words_) <= std::ssize(rows);
    for (const std::uint32_t row : rows) {
      const std::uint32_t key = get_key(row);
      words_[key / 64] |= std::uint64_t{1} << key % 64;
      if (!is_dense) summary_[key / 4096] |= std::uint64_t{1} << key / 64 % 64;
    }
    std::uint32_t* out = sorted_.data();
    const auto extract_word = [&](std::uint32_t word) {
      for (auto bits = std::exchange(words_[word], 0); bits != 0; bits &= bits - 1) {
        *out++ = word * 64 + std::countr_zero(bits);
      }
    };
    for (std::uint32_t word = 0; is_dense && word < words_.size(); ++word) extract_word(word);
    for (std::uint32_t i = 0; !is_dense && i < summary_.size(); ++i) {
      for (auto bits = std::exchange(summary_[i], 0); bits != 0; bits &= bits - 1) {
        extract_word(i * 64 + std::countr_zero(bits));
      }
    }
    return {sorted_.data(), out};
  }

 private:
  std::vector<std::uint64_t> words_;
  std::vector<std::uint64_t> summary_;
  Buffer<std::uint32_t> sorted_;
};

}  // namespace weald::detail
