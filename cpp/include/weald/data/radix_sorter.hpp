// Sorting rows by their keys.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <utility>
#include <vector>

#include "weald/data/key.hpp"
#include "weald/detail/buffer.hpp"

namespace weald::detail {

/// Radix-sorts on the leading 32 bits that vary, then sorts the few remaining ties by comparison.
class RadixSorter {
 public:
  /// A stable sort by ascending key. The low half of each returned entry is a row.
  std::span<const std::uint64_t> sort(std::span<const Key> keys) {
    const Index n = std::ssize(keys);
    if (n == 0) return {};
    entries_.ensure_capacity(n + kPadding);
    const auto [low, high] = std::ranges::minmax(keys);
    const int shift = std::max(0, static_cast<int>(std::bit_width(high - low)) - 32);
    for (Index i = 0; i < n; ++i) entries_[i] = (keys[i] - low) >> shift << 32 | i;
    if (n < 128) {
      std::sort(entries_.data(), entries_.data() + n);
    } else {
      radix_sort(n);
    }
    const std::span<std::uint64_t> entries(entries_.data(), n);
    if (shift > 0) sort_ties(entries, keys);
    return entries;
  }

  static std::uint32_t row(std::uint64_t entry) { return static_cast<std::uint32_t>(entry); }
  /// False only if the keys of two entries differ.
  static bool have_equal_prefix(std::uint64_t a, std::uint64_t b) { return a >> 32 == b >> 32; }

 private:
  static constexpr int kDigitBits = 11;
  static constexpr int kPassCount = 3;
  static constexpr Index kPadding = 8;  // one cache line

  static Index get_digit(std::uint64_t entry, int pass) {
    return static_cast<Index>(entry >> (32 + pass * kDigitBits)) & ((1 << kDigitBits) - 1);
  }

  void radix_sort(Index n) {
    scratch_.ensure_capacity(n + kPadding);
    std::array<std::array<std::uint32_t, 1 << kDigitBits>, kPassCount> starts{};
    for (Index i = 0; i < n; ++i) {
      for (int pass = 0; pass < kPassCount; ++pass) ++starts[pass][get_digit(entries_[i], pass)];
    }
    for (int pass = 0; pass < kPassCount; ++pass) {
      std::uint32_t total = 0;
      for (auto& start : starts[pass]) total += std::exchange(start, total);
      const std::uint64_t* input = entries_.data();
      std::uint64_t* output = scratch_.data();
      for (Index i = 0; i < n; ++i) {
        std::uint64_t* destination = output + starts[pass][get_digit(input[i], pass)]++;
        // The hardware cannot follow this many streams.
        __builtin_prefetch(destination + kPadding, 1, 2);
        *destination = input[i];
      }
      std::swap(entries_, scratch_);
    }
  }

  static void sort_ties(std::span<std::uint64_t> entries, std::span<const Key> keys) {
    const auto is_less = [&](std::uint64_t a, std::uint64_t b) {
      return std::pair(keys[row(a)], a) < std::pair(keys[row(b)], b);
    };
    for (auto run = entries.begin(); run != entries.end();) {
      auto end = run + 1;
      while (end != entries.end() && have_equal_prefix(*end, *run)) ++end;
      if (end - run > 1 && !std::is_sorted(run, end, is_less)) std::sort(run, end, is_less);
      run = end;
    }
  }

  Buffer<std::uint64_t> entries_;
  Buffer<std::uint64_t> scratch_;
};

/// The row indices of `matrix`, sorted by `column`.
inline std::vector<std::uint32_t> argsort_rows(const MatrixView& matrix, Index column) {
  std::vector<Key> keys(matrix.rows());
  for (Index i = 0; i < matrix.rows(); ++i) keys[i] = to_key(matrix(i, column));
  RadixSorter sorter;
  std::vector<std::uint32_t> rows(keys.size());
  std::ranges::transform(sorter.sort(keys), rows.begin(), RadixSorter::row);
  return rows;
}

}  // namespace weald::detail
