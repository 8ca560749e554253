// A split at full width: any column, threshold, set of levels and distance to its children.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "weald/data/key.hpp"
#include "weald/limits.hpp"

namespace weald {

/// Children are adjacent, `offset` nodes after their parent.
class SplitNode {
  using Key = detail::Key;

 public:
  /// Values above the threshold go right.
  static SplitNode make_threshold_split(std::uint32_t column, double threshold, bool missing_right,
                                        std::uint32_t offset) {
    return make_key_split(column, detail::to_key(threshold), missing_right, offset);
  }

  static SplitNode make_key_split(std::uint32_t column, Key threshold, bool missing_right,
                                  std::uint32_t offset) {
    return {threshold, column, missing_right ? kMissingRight : 0, offset};
  }

  /// The `levels` go to the opposite child from missing values and all other levels.
  /// Codes that do not fit a 64-bit mask are appended to the tree's `level_lists`.
  static SplitNode make_level_split(std::uint32_t column, std::span<const std::uint32_t> levels,
                                    bool missing_right, std::uint32_t offset,
                                    std::vector<std::uint32_t>& level_lists) {
    const std::uint32_t flags = missing_right ? kMissingRight : 0;
    if (std::ranges::max(levels) < 64) {
      Key mask = 0;
      for (const std::uint32_t level : levels) mask |= Key{1} << level;
      return {mask, column, flags | kMask, offset};
    }
    const Key list_location = Key{level_lists.size()} << kListSizeBits | levels.size();
    const auto listed = level_lists.insert(level_lists.end(), levels.begin(), levels.end());
    std::sort(listed, level_lists.end());
    return {list_location, column, flags | kList, offset};
  }

  [[nodiscard]] bool is_categorical() const { return (packed_ & (kMask | kList)) != 0; }
  [[nodiscard]] bool missing_right() const { return (packed_ & kMissingRight) != 0; }
  [[nodiscard]] std::uint32_t offset() const { return offset_; }
  [[nodiscard]] std::uint32_t column() const { return packed_ >> kFlagBits; }
  [[nodiscard]] double threshold() const { return detail::to_value(bound_); }

  [[nodiscard]] std::size_t level_count() const {
    return (packed_ & kList) != 0 ? bound_ % (Key{1} << kListSizeBits) : std::popcount(bound_);
  }

  void append_levels(const std::uint32_t* level_lists, std::vector<std::uint32_t>& codes) const {
    if ((packed_ & kList) != 0) {
      codes.insert(codes.end(), list(level_lists).begin(), list(level_lists).end());
      return;
    }
    for (Key mask = bound_; mask != 0; mask &= mask - 1) codes.push_back(std::countr_zero(mask));
  }

  [[nodiscard]] std::vector<std::uint32_t> levels(const std::uint32_t* level_lists) const {
    std::vector<std::uint32_t> codes;
    append_levels(level_lists, codes);
    return codes;
  }

  [[nodiscard]] bool goes_right(Key key, const std::uint32_t* level_lists) const {
    if (is_categorical()) return is_listed(detail::to_value(key), level_lists) != missing_right();
    return exceeds_threshold(key);
  }

  /// `goes_right` of a split on a threshold, for a key or a vector of keys.
  template <class Keys>
  [[nodiscard, gnu::always_inline]] auto exceeds_threshold(const Keys& keys) const
      -> decltype(keys > keys) {
    // Subtracting one wraps the missing key to the maximum.
    const Key wrap = packed_ & kMissingRight;
    return keys - wrap > bound_ - wrap;
  }

 private:
  static constexpr std::uint32_t kMissingRight = 1;
  static constexpr std::uint32_t kMask = 2;
  static constexpr std::uint32_t kList = 4;
  static constexpr int kFlagBits = 3;
  static constexpr int kListSizeBits = 24;

  SplitNode(Key bound, std::uint32_t column, std::uint32_t flags, std::uint32_t offset)
      : bound_(bound), offset_(offset), packed_(column << kFlagBits | flags) {}

  [[nodiscard]] std::span<const std::uint32_t> list(const std::uint32_t* level_lists) const {
    return {level_lists + (bound_ >> kListSizeBits), bound_ % (Key{1} << kListSizeBits)};
  }

  [[nodiscard]] bool is_listed(double value, const std::uint32_t* level_lists) const {
    const bool in_range = value >= 0 && value <= kMaxLevels;
    if (!in_range) return false;
    const auto code = static_cast<std::uint32_t>(value);
    if (code != value) return false;
    if ((packed_ & kMask) != 0) return code < 64 && (bound_ >> code & 1) != 0;
    return std::ranges::binary_search(list(level_lists), code);
  }

  Key bound_;
  std::uint32_t offset_;
  std::uint32_t packed_;
};

}  // namespace weald
