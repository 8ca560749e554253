// Rank-encodes one column: 0 for missing, then 1, 2, ... for its distinct values.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "weald/data/radix_sorter.hpp"
#include "weald/data/ranked_column.hpp"
#include "weald/detail/hash.hpp"

namespace weald::detail {

class ColumnRanker {
 public:
  /// Leaves each row's rank in `ranks()`. The result has no `values`.
  RankedColumn rank_column(std::span<const Key> keys) {
    ranks_.ensure_capacity(std::ssize(keys));
    RankedColumn column;
    is_hashed_ = rank_by_hashing(keys, column);
    return is_hashed_ ? column : rank_by_sorting(keys);
  }

  /// Writes the value of each rank. `keys` are those of the last `rank_column`.
  void write_values(std::span<const Key> keys, double* values) const {
    values[0] = kNaN;
    if (is_hashed_) {
      for (const std::uint32_t row : first_rows_) values[ranks_[row]] = to_value(keys[row]);
    } else {
      for (Index row = 0; row < std::ssize(keys); ++row) values[ranks_[row]] = to_value(keys[row]);
    }
  }

  [[nodiscard]] const std::uint32_t* ranks() const { return ranks_.data(); }

 private:
  static constexpr int kSlotBits = 10;
  static constexpr std::uint32_t kSlotCount = 1U << kSlotBits;
  static constexpr std::size_t kMaxHashedValues = 256;
  static constexpr Key kEmptySlot = ~Key{0};

  // Faster than sorting for low-cardinality columns. Returns false if there are too many values.
  bool rank_by_hashing(std::span<const Key> keys, RankedColumn& column) {
    std::array<Key, kSlotCount> slots;
    slots.fill(kEmptySlot);
    std::array<std::uint32_t, kSlotCount> counts;
    first_rows_.clear();
    std::uint32_t* ranks = ranks_.data();
    for (Index i = 0; i < std::ssize(keys); ++i) {
      const Key key = keys[i];
      auto slot = static_cast<std::uint32_t>((key ^ key >> 32) * kGoldenRatio >> (64 - kSlotBits));
      while (slots[slot] != key) {
        if (slots[slot] != kEmptySlot) {
          slot = (slot + 1) % kSlotCount;
          continue;
        }
        if (first_rows_.size() == kMaxHashedValues) return false;
        slots[slot] = key;
        counts[slot] = 0;
        first_rows_.push_back(static_cast<std::uint32_t>(i));
      }
      ranks[i] = slot;
      ++counts[slot];
    }
    std::ranges::sort(first_rows_, {}, [&](std::uint32_t row) { return keys[row]; });
    std::array<std::uint32_t, kSlotCount> rank_of_slot;
    for (const std::uint32_t row : first_rows_) {
      if (keys[row] != kMissingKey) {
        ++column.max_rank;
        column.max_tie_count = std::max(column.max_tie_count, counts[ranks[row]]);
      }
      rank_of_slot[ranks[row]] = column.max_rank;
    }
    for (Index i = 0; i < std::ssize(keys); ++i) ranks[i] = rank_of_slot[ranks[i]];
    return true;
  }

  RankedColumn rank_by_sorting(std::span<const Key> keys) {
    const std::span<const std::uint64_t> entries = sorter_.sort(keys);
    std::uint32_t* ranks = ranks_.data();
    const auto get_key = [&](std::size_t i) { return keys[RadixSorter::row(entries[i])]; };
    RankCounter counter;
    ranks[RadixSorter::row(entries[0])] = counter.add_row(get_key(0) != kMissingKey);
    for (std::size_t i = 1; i < entries.size(); ++i) {
      __builtin_prefetch(ranks + RadixSorter::row(entries[std::min(i + 48, entries.size() - 1)]),
                         1);
      // Reading a key misses the cache, and only equal prefixes need it.
      const bool is_new = !RadixSorter::have_equal_prefix(entries[i - 1], entries[i]) ||
                          get_key(i - 1) != get_key(i);
      ranks[RadixSorter::row(entries[i])] = counter.add_row(is_new);
    }
    return counter.column;
  }

  RadixSorter sorter_;
  Buffer<std::uint32_t> ranks_;
  bool is_hashed_ = false;
  std::vector<std::uint32_t> first_rows_;  // of each hashed key
};

}  // namespace weald::detail
