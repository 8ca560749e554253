// One node of a fitted tree, in 8 bytes.
#pragma once

#include <cstdint>

#include "weald/data/key.hpp"

namespace weald {
namespace detail {

/// Set in a leaf index if the leaf is empty or the query row is in the bag.
inline constexpr std::uint32_t kUnusable = 1U << 31;

/// The upper half of a key, aligned with a node's bound. It is 0 for a missing value.
using ShortKey = std::uint64_t;

}  // namespace detail

/// Children are adjacent, `offset` nodes after their parent. `Tree` decodes splits.
///
///     bits    63..49   48..17                        16              15..0
///     split   offset   minus the threshold's prefix  missing right   column + 1
///     leaf    0        the complement of its tag     0               0
///     wide    all 1    its index in `wide_nodes`     0               0
///
/// Adding a short key carries into the offset if the row goes right, so one addition compares and
/// selects the child. A leaf reads the 0 that precedes each row's keys, so it loops to itself.
/// In a tree with long offsets, the columns need only 8 bits, and bits 15..8 extend the offset.
class Node {
  using Key = detail::Key;
  using ShortKey = detail::ShortKey;

 public:
  static constexpr std::uint32_t kMaxColumnCount = 0xfffe;
  static constexpr std::uint32_t kMaxOffset = 0x7ffd;
  static constexpr std::uint32_t kMaxColumnCountWithLongOffsets = 0xff;
  static constexpr std::uint32_t kMaxLongOffset = 0xff << 14;

  /// The sum of a node and a short key.
  template <std::uint64_t kMask>
  struct Comparison {
    std::uint64_t sum;

    /// The key has the threshold's prefix, so only the whole threshold can decide.
    [[nodiscard]] bool is_tie() const { return (sum & kMask) == 0; }
    /// The distance to the child, without the extension of a long offset.
    [[nodiscard]] std::uint64_t step() const { return sum >> kOffsetShift; }
  };

  Node() = default;

  static constexpr Node make_leaf(std::uint32_t index, bool is_empty) {
    return {0, ~(index | (is_empty ? detail::kUnusable : 0)), 0};
  }

  static Node make_wide(std::uint32_t wide_index) { return {kWideMarker, wide_index, 0}; }

  /// Keeps the upper half of `threshold`.
  static Node make_split(std::uint32_t column, Key threshold, bool missing_right,
                         std::uint32_t offset) {
    const std::uint32_t extension = offset > kMaxOffset ? (offset - 1) >> kExtensionUnitBits : 0;
    return {offset - (extension << kExtensionUnitBits),
            ~static_cast<std::uint32_t>(threshold >> 32),
            (missing_right ? kMissingRight : 0) | extension << 8 | (column + 1)};
  }

  /// Rounds up, so that a value equal to a short threshold, such as an integer, is no tie. The
  /// lowest bit is set if that changed the key. It never carries out of a node's column.
  static ShortKey shorten_key(Key key) {
    const Key rounded = (key + 0xffffffff) >> 32;
    return rounded << kBoundShift | (rounded - (key >> 32));
  }
  /// True for missing values and for the integers from 0 to 2^21, such as the codes of levels.
  static bool is_whole_key(ShortKey key) { return (key & 1) == 0; }
  static Key restore_whole_key(ShortKey key) { return key << (32 - kBoundShift); }

  [[nodiscard]] bool is_leaf() const { return word_ >> kOffsetShift == 0; }
  /// The leaf's index in left-to-right order, with `kUnusable` set if it is empty.
  [[nodiscard]] std::uint32_t leaf_tag() const { return ~bound(); }
  [[nodiscard]] std::uint32_t leaf_index() const { return leaf_tag() & ~detail::kUnusable; }

  [[nodiscard]] bool is_wide() const { return word_ >> kOffsetShift == kWideMarker; }
  [[nodiscard]] std::uint32_t wide_index() const { return bound(); }

  // The rest is for nodes that are not wide.

  [[nodiscard]] bool missing_right() const { return (word_ & kMissingRight) != 0; }
  [[nodiscard]] Key restore_threshold(std::uint32_t lower_half) const {
    return Key{~bound()} << 32 | lower_half;
  }
  /// The index in a row of short keys: the column plus 1, or 0 for a leaf.
  [[nodiscard]] std::uint32_t key_index(bool has_long_offsets) const {
    return word_ & (has_long_offsets ? 0xff : 0xffff);
  }
  [[nodiscard]] std::uint32_t offset_extension(bool has_long_offsets) const {
    return (word_ & (has_long_offsets ? 0xff00 : 0)) << (kExtensionUnitBits - 8);
  }
  [[nodiscard]] std::uint32_t offset(bool has_long_offsets) const {
    return (word_ >> kOffsetShift) + offset_extension(has_long_offsets);
  }

  template <bool kMayBeMissing>
  [[nodiscard]] auto compare(ShortKey key) const {
    constexpr std::uint64_t kMask = kBoundMask | (kMayBeMissing ? kMissingRight : 0);
    // This cancels the flag, and wraps the key of a missing value so that it carries.
    if constexpr (kMayBeMissing) key = (key - (word_ & kMissingRight)) & kMask;
    return Comparison<kMask>{word_ + key};
  }

 private:
  static constexpr int kBoundShift = 17;
  static constexpr int kOffsetShift = 49;
  static constexpr int kExtensionUnitBits = 14;
  static constexpr std::uint32_t kMissingRight = 1U << 16;
  static constexpr std::uint32_t kWideMarker = 0x7fff;
  static constexpr std::uint64_t kBoundMask = std::uint64_t{0xffffffff} << kBoundShift;

  constexpr Node(std::uint64_t offset, std::uint64_t bound, std::uint64_t low_bits)
      : word_(offset << kOffsetShift | bound << kBoundShift | low_bits) {}

  [[nodiscard]] std::uint32_t bound() const {
    return static_cast<std::uint32_t>(word_ >> kBoundShift);
  }

  std::uint64_t word_ = 0;
};

}  // namespace weald
