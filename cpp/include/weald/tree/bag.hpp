// The sampling units that a tree drew.
#pragma once

#include <bit>
#include <cstring>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "weald/types.hpp"

namespace weald {

/// An immutable set, whose copies share their memory. It is a bitmap, or a list if that is less
/// than half as large.
class Bag {
 public:
  /// A list stores each unit as its offset in a block of this many units.
  static constexpr std::uint32_t kBlockSize = 256;

  /// The bag of a tree whose forest has no sampling units.
  Bag() = default;

  /// `bits` has a bit for each sampling unit, lowest bit first.
  static Bag from_bitmap(std::vector<std::uint8_t> bits) {
    Index size = 0;
    for_each_word(bits, [&](Index, std::uint64_t word) { size += std::popcount(word); });
    const Index block_count = detail::ceil_div(8 * std::ssize(bits), kBlockSize);
    if (2 * (size + 4 * (block_count + 1)) >= std::ssize(bits)) {
      return Bag({size, std::move(bits), {}});
    }
    std::vector<std::uint8_t> offsets;
    offsets.reserve(size);
    std::vector<std::uint32_t> block_starts(block_count + 1);
    for_each_word(bits, [&](Index first_unit, std::uint64_t word) {
      for (; word != 0; word &= word - 1) {
        offsets.push_back(static_cast<std::uint8_t>(first_unit + std::countr_zero(word)));
      }
      block_starts[first_unit / kBlockSize + 1] = static_cast<std::uint32_t>(offsets.size());
    });
    return from_list(std::move(offsets), std::move(block_starts));
  }

  /// Block `b` has `offsets[block_starts[b]]` up to `offsets[block_starts[b + 1]]`.
  static Bag from_list(std::vector<std::uint8_t> offsets, std::vector<std::uint32_t> block_starts) {
    const Index size = std::ssize(offsets);
    return Bag({size, std::move(offsets), std::move(block_starts)});
  }

  /// The number of units in the bag.
  [[nodiscard]] Index size() const { return contents_ ? contents_->size : 0; }

  [[nodiscard]] bool contains(std::uint32_t unit) const {
    if (block_starts_ == nullptr) return (bytes_[unit / 8] >> unit % 8 & 1) != 0;
    const std::uint32_t* block = block_starts_ + unit / kBlockSize;
    return std::memchr(bytes_ + block[0], static_cast<std::uint8_t>(unit), block[1] - block[0]) !=
           nullptr;
  }

  /// The bitmap, or the offsets of a list.
  [[nodiscard]] std::span<const std::uint8_t> bytes() const {
    return contents_ ? contents_->bytes : std::span<const std::uint8_t>();
  }
  /// Empty unless the bag is a list.
  [[nodiscard]] std::span<const std::uint32_t> block_starts() const {
    return contents_ ? contents_->block_starts : std::span<const std::uint32_t>();
  }

  bool operator==(const Bag& other) const {
    return contents_ == other.contents_ ||
           (contents_ && other.contents_ && *contents_ == *other.contents_);
  }

 private:
  struct Contents {
    Index size;
    std::vector<std::uint8_t> bytes;
    std::vector<std::uint32_t> block_starts;

    bool operator==(const Contents&) const = default;
  };

  explicit Bag(Contents contents) : contents_(std::make_shared<Contents>(std::move(contents))) {
    static constexpr std::uint8_t kNoBytes = 0;  // `memchr` never accepts a null pointer
    bytes_ = contents_->bytes.empty() ? &kNoBytes : contents_->bytes.data();
    if (!contents_->block_starts.empty()) block_starts_ = contents_->block_starts.data();
  }

  /// Calls `visit(first_unit, word)` for each 64 bits.
  template <class Visit>
  static void for_each_word(std::span<const std::uint8_t> bits, const Visit& visit) {
    Index offset = 0;
    for (std::uint64_t word = 0; offset + 8 <= std::ssize(bits); offset += 8) {
      std::memcpy(&word, &bits[offset], 8);
      visit(8 * offset, word);
    }
    for (; offset < std::ssize(bits); ++offset) visit(8 * offset, bits[offset]);
  }

  std::shared_ptr<const Contents> contents_;
  // Copies of the pointers in `contents_`, which save `contains` a dependent load.
  const std::uint8_t* bytes_ = nullptr;
  const std::uint32_t* block_starts_ = nullptr;
};

}  // namespace weald
