// The keys of consecutive rows by column, for explanations that send many rows down one tree.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "weald/detail/simd.hpp"
#include "weald/tree/tree.hpp"

namespace weald::detail {

/// Bit i stands for row i of a range of up to `kMaskSize` rows.
using RowMask = std::uint64_t;
inline constexpr Index kMaskSize = 64;

inline RowMask make_full_mask(Index row_count) { return ~RowMask{0} >> (kMaskSize - row_count); }

template <class Function>
WEALD_INLINE void for_each_bit(RowMask mask, const Function& function) {
  for (; mask != 0; mask &= mask - 1) function(Index{std::countr_zero(mask)});
}

class RowKeys {
 public:
  RowKeys(const Table& x, Range rows)
      : row_count_(rows.size()), keys_(row_count_ * x.columns() + kVectorSize) {
    x.read(rows, {0, x.columns()}, keys_.data(), 1, row_count_);
  }

  [[nodiscard]] Index rows() const { return row_count_; }
  [[nodiscard]] const Key* get_column(Index column) const { return &keys_[column * row_count_]; }

  /// Those of `candidates`, a mask of `rows`, that the split sends right.
  [[nodiscard]] WEALD_INLINE RowMask select_right(const Tree& tree, const SplitNode& split,
                                                  Range rows, RowMask candidates) const {
    const Key* keys = get_column(split.column()) + rows.begin;
    if (split.is_categorical()) {
      RowMask right = 0;
      for_each_bit(candidates, [&](Index row) WEALD_KERNEL {
        right |= RowMask{split.goes_right(keys[row], tree.level_lists.data())} << row;
      });
      return right;
    }
    using Keys = simd::Vector<Key, kVectorSize>;
    Keys right{};
    Keys bits{1, 2, 4, 8};
    for (Index row = 0; row < rows.size(); row += kVectorSize, bits <<= kVectorSize) {
      right |=
          __builtin_convertvector(split.exceeds_threshold(simd::load<Keys>(keys + row)), Keys) &
          bits;
    }
    return (right[0] | right[1] | right[2] | right[3]) & candidates;
  }

 private:
  static constexpr int kVectorSize = 4;

  Index row_count_;
  std::vector<Key> keys_;
};

}  // namespace weald::detail
