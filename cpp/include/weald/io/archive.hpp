// The container of a model file: magic, version, named little-endian arrays, and a checksum.
#pragma once

#include <array>
#include <bit>
#include <cstring>
#include <string_view>

#include "weald/detail/checks.hpp"
#include "weald/detail/hash.hpp"

namespace weald::detail {

static_assert(std::endian::native == std::endian::little, "model files are little-endian");

inline constexpr std::string_view kMagic{"\x89WEALD\r\n", 8};
inline constexpr std::uint32_t kFormatVersion = 2;

/// An element type's code is its size in bytes, plus this flag for floating point.
inline constexpr std::uint8_t kFloatingPoint = 0x80;

/// Every step is a bijection, so a change within any one word always changes the result.
class Checksum {
 public:
  static constexpr std::size_t kBlockSize = 32;

  /// Only the last call may pass a size that is no multiple of `kBlockSize`.
  void add_bytes(std::string_view bytes) {
    size_ += bytes.size();
    Words lanes = lanes_;
    for (std::size_t offset = 0; offset < bytes.size(); offset += kBlockSize) {
      Words words{};
      if (bytes.size() - offset >= kBlockSize) {
        std::memcpy(words.data(), &bytes[offset], kBlockSize);
      } else {
        std::memcpy(words.data(), &bytes[offset], bytes.size() - offset);
      }
      for (std::size_t k = 0; k < lanes.size(); ++k) lanes[k] = mix_bits(lanes[k] ^ words[k]);
    }
    lanes_ = lanes;
  }

  [[nodiscard]] std::uint64_t value() const {
    std::uint64_t checksum = size_;
    for (const std::uint64_t lane : lanes_) checksum = mix_bits(checksum, lane);
    return checksum;
  }

 private:
  using Words = std::array<std::uint64_t, kBlockSize / 8>;

  Words lanes_{1, 2, 3, 4};
  std::uint64_t size_ = 0;
};

template <class... Parts>
[[gnu::always_inline]] inline void require_format(bool condition, const Parts&... parts) {
  require<FormatError>(condition, "the model file is damaged: ", parts...);
}

}  // namespace weald::detail
