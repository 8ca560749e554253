// Reads one array of a model file, from memory or through a small buffer from a file.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "weald/detail/buffer.hpp"
#include "weald/io/archive.hpp"
#include "weald/io/file_system.hpp"

namespace weald::detail {

/// Consumes the array from the front. Allocates only for elements that the file holds.
class ArrayReader {
 public:
  /// The bytes that one read from a file fetches.
  static constexpr Index kChunkSize = 1 << 15;
  /// The elements that `read_chunks` passes at once.
  static constexpr Index kMaxChunkCount = 512;

  ArrayReader() = default;
  /// Borrows the name and the bytes.
  ArrayReader(std::string_view name, std::string_view bytes, std::uint8_t type = 1)
      : name_(name), type_(type), memory_(bytes.data()), end_(std::ssize(bytes)) {}
  /// All bytes of the file. Borrows the name and the file.
  ArrayReader(std::string_view name, const File& file)
      : name_(name), file_(&file), end_(file.size()) {}

  /// The number of remaining elements.
  [[nodiscard]] Index size() const { return (end_ - position_) / element_size(); }
  [[nodiscard]] bool empty() const { return position_ == end_; }
  [[nodiscard]] Index element_size() const { return type_ & ~kFloatingPoint; }

  void require_elements(std::uint64_t count) const {
    if (count <= std::uint64_t{1} << 59 &&
        static_cast<Index>(count) * element_size() <= end_ - position_)
      return;
    require_format(false, "'", name_, "' has ", size(), " elements left, expected at least ",
                   count);
  }

  void skip(std::uint64_t count) {
    require_elements(count);
    position_ += static_cast<Index>(count) * element_size();
  }

  /// The bytes of the next `count` elements, which are valid until the next read.
  std::string_view read_bytes(std::uint64_t count) {
    const Index begin = position_;
    skip(count);
    const auto size = static_cast<std::size_t>(position_ - begin);
    if (file_ == nullptr) return {memory_ + begin, size};
    if (position_ > buffer_offset_ + std::ssize(buffer_)) fill_buffer(begin);
    return {buffer_.data() + (begin - buffer_offset_), size};
  }

  /// The next `count` elements as a separate array.
  ArrayReader read_slice(std::uint64_t count) {
    const Index begin = position_;
    skip(count);
    return make_slice(begin);
  }

  /// The next `count` bytes as an array of another name and type.
  ArrayReader read_array(std::uint64_t count, std::string_view name, std::uint8_t type) {
    ArrayReader array = read_slice(count);
    array.name_ = name;
    array.type_ = type;
    return array;
  }

  /// The elements that were consumed since the last call, as a separate array.
  ArrayReader slice_consumed() { return make_slice(std::exchange(slice_begin_, position_)); }

  /// Integers may be read as `float`, but no value may be narrowed.
  template <class T>
  [[gnu::noinline]] void read_into(std::span<T> out) {
    require_elements(out.size());
    do {
      const std::span<T> chunk = out.first(std::min(out.size(), kChunkSize / sizeof(T)));
      convert_elements(read_bytes(chunk.size()), chunk);
      out = out.subspan(chunk.size());
    } while (!out.empty());
  }

  template <class T>
  void read_vector(std::uint64_t count, std::vector<T>& out) {
    require_elements(count);
    out.resize(count);
    read_into(std::span(out));
  }

  /// Calls `visit(chunk)` with spans that together hold the next `count` elements.
  template <class T, class Visit>
  void read_chunks(std::uint64_t count, const Visit& visit) {
    T values[kMaxChunkCount];
    while (count > 0) {
      const std::span<T> chunk(values, std::min<std::uint64_t>(count, std::size(values)));
      read_into(chunk);
      visit(std::span<const T>(chunk));
      count -= chunk.size();
    }
  }

  std::string read_string(std::uint64_t size) {
    require_elements(size);
    std::string text;
    reserve_large(text, size);
    text.resize(size);
    read_into(std::span(reinterpret_cast<std::uint8_t*>(text.data()), size));
    return text;
  }

  template <class T>
  T read_value() {
    T value{};
    read_into(std::span(&value, 1));
    return value;
  }

  template <class T>
  std::vector<T> read_all() {
    std::vector<T> values;
    read_vector(size(), values);
    return values;
  }

 private:
  [[nodiscard]] ArrayReader make_slice(Index begin) const {
    ArrayReader slice(name_, {}, type_);
    slice.memory_ = memory_;
    slice.file_ = file_;
    slice.position_ = slice.slice_begin_ = slice.buffer_offset_ = begin;
    slice.end_ = position_;
    return slice;
  }

  [[gnu::noinline]] void fill_buffer(Index begin) {
    buffer_offset_ = begin;
    buffer_.resize(std::clamp(kChunkSize, position_ - begin, end_ - begin));
    require_format(file_->read_at(begin, buffer_) == buffer_.size(),
                   "it was truncated while it was being read");
  }

  /// Reads elements of `kSize` bytes, which fit `Stored`.
  template <class Stored, std::size_t kSize = sizeof(Stored), class T>
  void copy_elements(const char* __restrict bytes, std::span<T> out) const {
    if constexpr (sizeof(Stored) > sizeof(T) ||
                  (std::is_integral_v<T> != std::is_integral_v<Stored> &&
                   !std::is_same_v<T, float>)) {
      require_format(false, "'", name_, "' must not have the element type ", type_);
    } else if constexpr (kSize == 3) {
      for (std::size_t i = 0; i < out.size(); ++i, bytes += kSize) {
        std::uint16_t low = 0;
        std::memcpy(&low, bytes, sizeof low);
        out[i] = static_cast<T>(low | static_cast<std::uint8_t>(bytes[2]) << 16);
      }
    } else {
      for (std::size_t i = 0; i < out.size(); ++i) {
        Stored stored;
        std::memcpy(&stored, bytes + i * kSize, kSize);
        out[i] = static_cast<T>(stored);
      }
    }
  }

  template <class T>
  void convert_elements(std::span<const char> source, std::span<T> out) const {
    const char* bytes = source.data();
    switch (type_) {
      case 1:
        return copy_elements<std::uint8_t>(bytes, out);
      case 2:
        return copy_elements<std::uint16_t>(bytes, out);
      case 3:
        return copy_elements<std::uint32_t, 3>(bytes, out);
      case 4:
        return copy_elements<std::uint32_t>(bytes, out);
      case 8:
        return copy_elements<std::uint64_t>(bytes, out);
      case 4 + kFloatingPoint:
        return copy_elements<float>(bytes, out);
      default:
        return copy_elements<double>(bytes, out);
    }
  }

  std::string_view name_;
  std::uint8_t type_ = 1;
  /// The source is one of these two. The offsets below count its bytes.
  const char* memory_ = nullptr;
  const File* file_ = nullptr;
  Index position_ = 0;
  Index end_ = 0;
  Index slice_begin_ = 0;
  Index buffer_offset_ = 0;
  std::vector<char> buffer_;
};

}  // namespace weald::detail
