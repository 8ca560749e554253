// Writes the container of a model file through a small buffer.
#pragma once

#include <algorithm>
#include <functional>
#include <ranges>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "weald/detail/buffer.hpp"
#include "weald/detail/packed_array.hpp"
#include "weald/detail/parallel.hpp"
#include "weald/io/archive.hpp"

namespace weald::detail {

/// Receives a file's bytes in order.
using ByteSink = FunctionRef<std::string_view>;

class ArchiveOutput {
 public:
  ArchiveOutput(ByteSink sink, const StopFlag& stop) : sink_(sink), stop_(stop) {}

  void write_bytes(const void* data, std::size_t size) {
    for (const auto* bytes = static_cast<const char*>(data); size > 0;) {
      const std::size_t count = std::min(size, kMaxWriteSize);
      std::memcpy(&buffer_[size_], bytes, count);
      commit(static_cast<Index>(count));
      bytes += count;
      size -= count;
    }
  }

  template <class T>
  void write_value(T value) {
    write_bytes(&value, sizeof value);
  }

  /// Writes the lowest `size` bytes of each of `values`, after a conversion to `T`.
  template <class T, class Values>
  void write_values(const Values& values, Index size) {
    const Index count = std::ssize(values);
    if constexpr (std::ranges::contiguous_range<Values> &&
                  (std::is_same_v<T, std::ranges::range_value_t<Values>> ||
                   sizeof(std::ranges::range_value_t<Values>) == 1)) {
      if (size == sizeof(values[0])) return write_bytes(std::data(values), count * size);
    } else if constexpr (std::is_same_v<Values, PackedArray>) {
      const PackedDecoder decoder = values.decoder();
      if (size == decoder.width) return write_bytes(decoder.bytes, count * size);
    }
    constexpr Index kChunkSize = kMaxWriteSize / 8;
    const auto input = std::begin(values);
    for (Index begin = 0; begin < count; begin += kChunkSize) {
      const Index end = std::min(count, begin + kChunkSize);
      char* out = &buffer_[size_];
      for (Index i = begin; i < end; ++i, out += size) {
        const auto value = static_cast<T>(input[i]);
        std::memcpy(out, &value, sizeof value);  // the next value overwrites any excess
      }
      commit((end - begin) * size);
    }
  }

  void finish() {
    checksum_.add_bytes({buffer_.data(), static_cast<std::size_t>(size_)});
    const std::uint64_t value = checksum_.value();
    std::memcpy(&buffer_[size_], &value, sizeof value);
    sink_({buffer_.data(), size_ + sizeof value});
  }

 private:
  static constexpr Index kFlushSize = 1 << 16;
  static constexpr std::size_t kMaxWriteSize = 1 << 13;
  static_assert(kFlushSize % Checksum::kBlockSize == 0);

  void commit(Index size) {
    size_ += size;
    if (size_ >= kFlushSize) flush();
  }

  [[gnu::noinline]] void flush() {
    stop_.throw_if_requested();
    const std::string_view bytes(buffer_.data(), kFlushSize);
    checksum_.add_bytes(bytes);
    sink_(bytes);
    size_ -= kFlushSize;
    std::memcpy(buffer_.data(), &buffer_[kFlushSize], size_);
  }

  ByteSink sink_;
  const StopFlag& stop_;
  Checksum checksum_;
  Buffer<char> buffer_{kFlushSize + kMaxWriteSize};
  Index size_ = 0;
};

/// Collects the descriptions of arrays, so that the file's size is known before a byte is written.
/// The functions that produce the elements are kept, so what they refer to must outlive the writer.
class ArchiveWriter {
 public:
  using WriteElements = std::function<void(ArchiveOutput&)>;

  /// The bytes that an unsigned integer up to `max_value` takes in the file.
  static std::uint8_t count_bytes(std::uint64_t max_value) {
    const auto size = static_cast<std::uint8_t>((std::bit_width(max_value | 1) + 7) / 8);
    return size > 4 ? 8 : size;
  }

  /// Prepended to the names of the arrays that are added from now on.
  void set_prefix(std::string prefix) { prefix_ = std::move(prefix); }

  /// `write` must write exactly `count` elements of the `type`.
  [[gnu::noinline]] void add_elements(std::string_view name, std::uint8_t type, std::uint64_t count,
                                      WriteElements write) {
    arrays_.push_back({prefix_ + std::string(name), type, count, std::move(write)});
    size_ += 4 + arrays_.back().name.size() + 1 + 8 + count * (type & ~kFloatingPoint);
  }

  /// Stores as `T` what `produce(append)` passes to `append`, which takes ranges of numbers.
  template <class T, class Produce>
  void add_array(std::string_view name, Produce produce) {
    constexpr std::uint8_t kFlag = std::is_floating_point_v<T> ? kFloatingPoint : 0;
    add_converted<T>(name, sizeof(T) | kFlag, std::move(produce));
  }

  /// As `add_array`, in the narrowest type that holds `max_value`.
  template <class Produce>
  void add_integers(std::string_view name, std::uint64_t max_value, Produce produce) {
    add_converted<std::uint64_t>(name, count_bytes(max_value), std::move(produce));
  }

  /// As `add_array`, in the narrowest type that holds the values.
  template <class Produce>
  void add_integers(std::string_view name, Produce produce) {
    std::uint64_t bits = 0;
    produce([&](const auto& values) {
      std::ranges::range_value_t<decltype(values)> range_bits = 0;
      for (const auto value : values) range_bits |= value;
      bits |= range_bits;
    });
    add_integers(name, bits, std::move(produce));
  }

  /// The size of the file in bytes.
  [[nodiscard]] std::size_t size() const { return size_; }

  [[gnu::noinline]] void write(ByteSink sink, const Context& context) const {
    run_cancellable(context, "saving", static_cast<double>(size_), [&](const StopFlag& stop) {
      ArchiveOutput output(sink, stop);
      output.write_bytes(kMagic.data(), kMagic.size());
      output.write_value(kFormatVersion);
      for (const Array& array : arrays_) {
        output.write_value(static_cast<std::uint32_t>(array.name.size()));
        output.write_bytes(array.name.data(), array.name.size());
        output.write_value(array.type);
        output.write_value(array.count);
        array.write(output);
      }
      output.finish();
    });
  }

  /// Fills `size()` bytes.
  void write_to_memory(char* out, const Context& context) const {
    write([&](std::string_view bytes) { out = std::ranges::copy(bytes, out).out; }, context);
  }

 private:
  struct Array {
    std::string name;
    std::uint8_t type;
    std::uint64_t count;
    WriteElements write;
  };

  template <class T, class Produce>
  void add_converted(std::string_view name, std::uint8_t type, Produce produce) {
    std::uint64_t count = 0;
    produce([&](const auto& values) { count += std::size(values); });
    const Index size = type & ~kFloatingPoint;
    add_elements(name, type, count, [size, produce = std::move(produce)](ArchiveOutput& output) {
      produce([&](const auto& values) { output.write_values<T>(values, size); });
    });
  }

  std::vector<Array> arrays_;
  std::string prefix_;
  std::size_t size_ = kMagic.size() + sizeof kFormatVersion + sizeof(std::uint64_t);
};

/// An argument for `ArchiveWriter` that appends one range, which it keeps: a container or a view.
template <class Values>
auto make_producer(Values values) {
  return [values = std::move(values)](const auto& append) { append(values); };
}

/// Each value after the first minus the previous one, modulo 2^32.
inline auto view_differences(std::span<const std::uint32_t> values) {
  struct Decoder {
    const std::uint32_t* values;
    std::uint32_t operator[](Index i) const { return values[i + 1] - values[i]; }
  };
  const DecodingIterator<Decoder> begin{{values.data()}};
  return std::ranges::subrange(begin, begin + std::max<Index>(std::ssize(values) - 1, 0));
}

}  // namespace weald::detail
