// Unsigned integers in as few whole bytes as the largest of them needs.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <ranges>
#include <span>
#include <vector>

#include "weald/detail/buffer.hpp"

namespace weald::detail {

static_assert(std::endian::native == std::endian::little);

/// Iterates over the values `decoder[0]`, `decoder[1]` and so on.
template <class Decoder>
struct DecodingIterator {
  using value_type = decltype(Decoder()[0]);
  using difference_type = Index;
  using iterator_category = std::random_access_iterator_tag;

  Decoder decoder;
  Index index = 0;

  value_type operator*() const { return decoder[index]; }
  value_type operator[](Index offset) const { return decoder[index + offset]; }
  DecodingIterator& operator+=(Index offset) {
    index += offset;
    return *this;
  }
  DecodingIterator& operator-=(Index offset) { return *this += -offset; }
  DecodingIterator& operator++() { return *this += 1; }
  DecodingIterator& operator--() { return *this -= 1; }
  DecodingIterator operator++(int) { return {decoder, index++}; }
  DecodingIterator operator--(int) { return {decoder, index--}; }
  DecodingIterator operator+(Index offset) const { return {decoder, index + offset}; }
  DecodingIterator operator-(Index offset) const { return {decoder, index - offset}; }
  friend DecodingIterator operator+(Index offset, DecodingIterator other) { return other + offset; }
  Index operator-(const DecodingIterator& other) const { return index - other.index; }
  bool operator==(const DecodingIterator& other) const { return index == other.index; }
  auto operator<=>(const DecodingIterator& other) const { return index <=> other.index; }
};

/// Reads elements of `width` bytes. Each read takes four bytes, and masks the excess.
struct PackedDecoder {
  const std::uint8_t* bytes = nullptr;
  std::uint32_t width = 1;
  std::uint32_t mask = 0xff;

  static PackedDecoder make(const std::uint8_t* bytes, std::uint32_t width) {
    return {bytes, width, ~0U >> (32 - 8 * width)};
  }

  std::uint32_t operator[](Index index) const {
    std::uint32_t word = 0;
    std::memcpy(&word, bytes + index * width, sizeof word);
    return word & mask;
  }
};

using PackedSpan = std::ranges::subrange<DecodingIterator<PackedDecoder>>;

class PackedArray {
 public:
  using value_type = std::uint32_t;

  /// Unless the array is empty, this many elements beyond its end can be read.
  static constexpr Index kPadding = 8;

  PackedArray() = default;

  /// Zeros, which `set` can replace by values up to `max_value`.
  PackedArray(Index size, std::uint32_t max_value)
      : size_(size),
        format_(PackedDecoder::make(nullptr, (std::bit_width(max_value | 1) + 7) / 8)) {
    if (size == 0) return;
    reserve_large(bytes_, count_bytes());
    bytes_.resize(count_bytes());
  }

  /// Calls `get_value(index)` twice for each index.
  template <class GetValue>
  static PackedArray generate(Index size, const GetValue& get_value) {
    std::uint32_t bits = 0;
    for (Index i = 0; i < size; ++i) bits |= static_cast<std::uint32_t>(get_value(i));
    PackedArray array(size, bits);
    std::uint8_t* out = array.bytes_.data();
    const Index width = array.format_.width;
    for (Index i = 0; i < size; ++i, out += width) {
      const auto value = static_cast<std::uint32_t>(get_value(i));
      std::memcpy(out, &value, sizeof value);  // the next value overwrites the excess
    }
    return array;
  }

  // NOLINTNEXTLINE(*-explicit-*): it stands in for the vector
  PackedArray(const std::vector<std::uint32_t>& values)
      : PackedArray(
            generate(std::ssize(values), [data = values.data()](Index i) { return data[i]; })) {}

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] PackedDecoder decoder() const {
    return {bytes_.data(), format_.width, format_.mask};
  }
  std::uint32_t operator[](Index index) const { return decoder()[index]; }
  [[nodiscard]] DecodingIterator<PackedDecoder> begin() const { return {decoder(), 0}; }
  [[nodiscard]] DecodingIterator<PackedDecoder> end() const { return {decoder(), size_}; }
  [[nodiscard]] PackedSpan slice(Range range) const {
    return {begin() + range.begin, begin() + range.end};
  }
  [[nodiscard]] std::vector<std::uint32_t> to_vector() const { return {begin(), end()}; }

  /// Threads may set different elements at once.
  void set(Index index, std::uint32_t value) {
    const Index width = format_.width;
    std::uint8_t* out = &bytes_[index * width];
    if (width == 1) {
      *out = static_cast<std::uint8_t>(value);
      return;
    }
    // The two pairs of bytes overlap unless the width is 4.
    const auto high = static_cast<std::uint16_t>(value >> 8 * (width - 2));
    std::memcpy(out, &value, 2);
    std::memcpy(out + width - 2, &high, 2);
  }

  /// Sets the elements from `first` on, and may overwrite those that follow them.
  void fill_from(Index first, std::span<const std::uint32_t> values) {
    const Index width = format_.width;
    std::uint8_t* out = bytes_.data() + first * width;
    const auto fill = [&]<class Word>(Word, Index step) {
      for (const std::uint32_t value : values) {
        const auto word = static_cast<Word>(value);
        std::memcpy(out, &word, sizeof word);
        out += step;
      }
    };
    // The first two vectorize.
    if (width == 1) return fill(std::uint8_t(), 1);
    if (width == 2) return fill(std::uint16_t(), 2);
    fill(std::uint32_t(), width);
  }

  /// Widens all elements if the value needs more bytes.
  void push_back(std::uint32_t value) {
    if (value > format_.mask) {
      *this = generate(size_ + 1, [&](Index i) { return i < size_ ? (*this)[i] : value; });
      return;
    }
    ++size_;
    if (bytes_.size() < count_bytes()) bytes_.resize(count_bytes());
    set(size_ - 1, value);
  }

  /// Keeps the width and the memory.
  void clear() { size_ = 0; }

 private:
  [[nodiscard]] std::size_t count_bytes() const { return (size_ + kPadding) * format_.width + 3; }

  std::vector<std::uint8_t> bytes_;
  Index size_ = 0;
  PackedDecoder format_;  // without its pointer, which a copy would invalidate
};

}  // namespace weald::detail
