// Argument checks whose messages include the offending values.
#pragma once

#include <charconv>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include "weald/types.hpp"

namespace weald::detail {

/// A borrowed string or a number. Erasing the type lets all messages share one formatter.
class MessagePart {
 public:
  explicit MessagePart(std::string_view text) : text_(text) {}
  explicit MessagePart(const char* text) : text_(text) {}
  explicit MessagePart(std::integral auto value)
      : format_(value > 0 ? Format::unsigned_integer : Format::integer),
        integer_(static_cast<std::uint64_t>(value)) {}
  explicit MessagePart(std::floating_point auto value)
      : format_(Format::real), real_(std::isnan(value) ? kNaN : value) {}

  [[gnu::cold, gnu::noinline]] static std::string join(std::initializer_list<MessagePart> parts) {
    std::string message;
    for (const MessagePart& part : parts) {
      char digits[32];
      message += part.format(digits, std::end(digits));
    }
    return message;
  }

 private:
  enum class Format : std::uint8_t { text, integer, unsigned_integer, real };

  std::string_view format(char* first, char* last) const {
    if (format_ == Format::text) return text_;
    if (format_ == Format::real) {
      return {first, std::to_chars(first, last, real_, std::chars_format::general).ptr};
    }
    return {first, format_ == Format::integer
                       ? std::to_chars(first, last, static_cast<std::int64_t>(integer_)).ptr
                       : std::to_chars(first, last, integer_).ptr};
  }

  Format format_ = Format::text;
  union {
    std::string_view text_;
    std::uint64_t integer_;
    double real_;
  };
};

/// Concatenates strings and numbers.
template <class... Parts>
std::string format_message(const Parts&... parts) {
  return MessagePart::join({MessagePart(parts)...});
}

template <class Error>
[[noreturn, gnu::cold, gnu::noinline]] void throw_error(std::initializer_list<MessagePart> parts) {
  throw Error(MessagePart::join(parts));
}

/// Throws `Error` with the concatenated `parts` unless `condition` holds, as in
/// `require(size >= 0, "group_size must be >= 0, got ", size)`. The parts are evaluated in any
/// case, but are formatted only on failure.
template <class Error = std::invalid_argument, class... Parts>
[[gnu::always_inline]] inline void require(bool condition, const Parts&... parts) {
  if (!condition) throw_error<Error>({MessagePart(parts)...});
}

/// Requires `min <= value <= max`, which NaN fails.
template <class T>
void require_in_range(const char* name, T value, std::type_identity_t<T> min,
                      std::type_identity_t<T> max) {
  require(value >= min && value <= max, name, " must be in [", min, ", ", max, "], got ", value);
}

template <class T>
void require_at_least(const char* name, T value, std::type_identity_t<T> min) {
  require(value >= min, name, " must be >= ", min, ", got ", value);
}

/// Requires that `name` has one entry for each of `expected_size` items, named by a singular noun.
inline void require_size(const char* name, Index size, Index expected_size, const char* item) {
  require(size == expected_size, name, " must have one entry for each ", item, ": expected ",
          expected_size, ", got ", size);
}

/// Requires between 1 and `max_count` of `items`, a plural noun.
inline void require_count(Index count, Index max_count, const char* items) {
  require(count >= 1 && count <= max_count, "the number of ", items, " must be between 1 and ",
          max_count, ", got ", count);
}

}  // namespace weald::detail
