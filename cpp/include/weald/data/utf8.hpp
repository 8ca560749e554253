// Validation of the names and levels that a model stores.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "weald/detail/checks.hpp"

namespace weald::detail {

/// The offset of the first invalid sequence, or `npos`. Overlong forms, surrogates and code points
/// above U+10FFFF are invalid.
constexpr std::size_t find_invalid_utf8(std::string_view text) {
  for (std::size_t offset = 0; offset < text.size();) {
    const auto lead = static_cast<std::uint8_t>(text[offset]);
    if (lead < 0x80) {
      ++offset;
      continue;
    }
    const std::size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    if (lead < 0xC2 || lead > 0xF4 || length > text.size() - offset) return offset;
    std::uint32_t code_point = lead & (0x7FU >> length);
    for (const char byte : text.substr(offset + 1, length - 1)) {
      if ((static_cast<std::uint8_t>(byte) & 0xC0U) != 0x80) return offset;
      code_point = (code_point << 6) | (static_cast<std::uint8_t>(byte) & 0x3FU);
    }
    const bool is_overlong =
        (length == 3 && code_point < 0x800) || (length == 4 && code_point < 0x10000);
    const bool is_surrogate = code_point >= 0xD800 && code_point <= 0xDFFF;
    if (is_overlong || is_surrogate || code_point > 0x10FFFF) return offset;
    offset += length;
  }
  return std::string_view::npos;
}

/// `text` with each non-ASCII byte as `\xNN`, so that an error message is itself valid UTF-8.
inline std::string escape_non_ascii(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string escaped;
  for (const char character : text) {
    const auto byte = static_cast<std::uint8_t>(character);
    if (byte < 0x80) {
      escaped += character;
    } else {
      escaped += {'\\', 'x', kDigits[byte / 16], kDigits[byte % 16]};
    }
  }
  return escaped;
}

/// Allocates nothing if `text` is valid.
inline void require_utf8(std::string_view text, std::string_view name) {
  const std::size_t offset = find_invalid_utf8(text);
  if (offset == std::string_view::npos) return;
  throw std::invalid_argument(format_message(name, " must be valid UTF-8, got '",
                                             escape_non_ascii(text),
                                             "' with an invalid sequence at byte ", offset));
}

}  // namespace weald::detail
