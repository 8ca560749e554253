// Verifies the container of a model file, and finds its arrays.
#pragma once

#include <algorithm>
#include <list>
#include <map>
#include <memory>
#include <string>

#include "weald/detail/parallel.hpp"
#include "weald/io/array_reader.hpp"

namespace weald::detail {

class ArchiveReader {
 public:
  /// `input` has all bytes of the file. Each is read once here, for the checksum.
  ArchiveReader(ArrayReader input, const Context& context) {
    const Index size = input.size();
    ArrayReader whole = input;
    require<FormatError>(input.read_bytes(std::min(size, std::ssize(kMagic))) == kMagic,
                         "this is not a weald model file: it lacks the magic number");
    require_format(input.size() >= 12, "it is truncated to ", size, " bytes");
    version_ = read_integer(input, 4);
    require_format(version_ > 0, "its format version is 0");
    require<FormatError>(version_ <= kFormatVersion, "the model file has format ", version_,
                         ", but this weald reads formats up to ", kFormatVersion,
                         ": upgrade weald to open it");
    verify_checksum(whole, context);
    for (ArrayReader body = input.read_slice(input.size() - 8); !body.empty();) {
      find_next_array(body, size);
    }
  }

  [[nodiscard]] std::uint64_t version() const { return version_; }

  [[nodiscard]] ArrayReader operator[](std::string_view name) const {
    const auto found = arrays_.find(name);
    require_format(found != arrays_.end(), "the array '", name, "' is missing");
    return found->second;
  }

  /// An empty array if it is absent. Borrows the name.
  [[nodiscard]] ArrayReader get_optional(std::string_view name) const {
    return arrays_.contains(name) ? (*this)[name] : ArrayReader(name, "");
  }

  /// Borrows the name.
  void insert_array(std::string_view name, const ArrayReader& array) {
    require_format(arrays_.emplace(name, array).second, "two arrays have the name '", name, "'");
  }

  /// The arrays whose names start with `prefix`, under the rest of their names.
  [[nodiscard]] ArchiveReader select_prefix(std::string_view prefix) const {
    ArchiveReader selected = *this;
    selected.arrays_.clear();
    for (const auto& [name, array] : arrays_) {
      if (name.starts_with(prefix)) selected.insert_array(name.substr(prefix.size()), array);
    }
    return selected;
  }

 private:
  static std::uint64_t read_integer(ArrayReader& bytes, std::size_t size) {
    std::uint64_t value = 0;
    bytes.read_bytes(size).copy(reinterpret_cast<char*>(&value), size);
    return value;
  }

  static void verify_checksum(ArrayReader& bytes, const Context& context) {
    constexpr Index kChunkSize = 2 * ArrayReader::kChunkSize;
    static_assert(kChunkSize % Checksum::kBlockSize == 0);
    Checksum checksum;
    run_cancellable(
        context, "loading", 0.2 * static_cast<double>(bytes.size()), [&](const StopFlag& stop) {
          while (bytes.size() > 8) {
            stop.throw_if_requested();
            checksum.add_bytes(bytes.read_bytes(std::min(kChunkSize, bytes.size() - 8)));
          }
        });
    const std::uint64_t stored = read_integer(bytes, 8);
    require_format(stored == checksum.value(),
                   "it was modified or truncated, since its checksum is ", checksum.value(),
                   ", expected ", stored);
  }

  void find_next_array(ArrayReader& body, Index file_size) {
    const std::string& name = names_->emplace_back(body.read_string(read_integer(body, 4)));
    // Names appear in error messages, which must be valid UTF-8.
    require_format(std::ranges::all_of(name, [](char c) { return c >= ' ' && c <= '~'; }),
                   "the name of array ", arrays_.size(), " is not printable ASCII");
    const auto type = static_cast<std::uint8_t>(read_integer(body, 1));
    const std::uint64_t element_size = type & ~kFloatingPoint;
    require_format(element_size == 4 || element_size == 8 || (type >= 1 && type <= 3), "'", name,
                   "' has the unknown element type ", type);
    const std::uint64_t count = read_integer(body, 8);
    require_format(count <= file_size / element_size, "'", name, "' has ", count,
                   " elements, but the file has ", file_size, " bytes");
    insert_array(name, body.read_array(count * element_size, name, type));
  }

  std::uint64_t version_ = 0;
  /// The arrays borrow these, also in a copy of the archive.
  std::shared_ptr<std::list<std::string>> names_ = std::make_shared<std::list<std::string>>();
  std::map<std::string_view, ArrayReader> arrays_;
};

}  // namespace weald::detail
