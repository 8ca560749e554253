// The barrier that translates exceptions to a status and a message.
#pragma once

#include <stdexcept>

#include "weald/detail/checks.hpp"
#include "weald/weald.h"

namespace weald::c {

using namespace detail;

struct BufferTooSmall : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Stores the message of the exception that is being handled, and returns its status.
weald_status record_current_exception() noexcept;

template <class Function>
weald_status translate_exceptions(const Function& function) noexcept {
  try {
    function();
    return WEALD_OK;
  } catch (...) {
    return record_current_exception();
  }
}

template <class T>
T* require_non_null(T* pointer, const char* name) {
  require(pointer != nullptr, name, " is null");
  return pointer;
}

/// Sets `*handle` to a new object constructed from `make()`, or to null on failure.
template <class Handle, class Make>
weald_status create_handle(Handle** handle, const char* name, const Make& make) noexcept {
  return translate_exceptions([&] {
    *require_non_null(handle, name) = nullptr;
    *handle = new Handle(make());  // NOLINT(*-unhandled-exception-at-new): it is translated
  });
}

}  // namespace weald::c
