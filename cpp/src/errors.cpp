#include "errors.hpp"

#include <array>
#include <cstdio>
#include <filesystem>
#include <new>

#include "weald/types.hpp"

namespace weald::c {
namespace {

// A fixed size lets it report a failed allocation too.
thread_local std::array<char, 2048> last_error{};

weald_status record_error(weald_status status, const char* message) {
  static_cast<void>(std::snprintf(last_error.data(), last_error.size(), "%s", message));
  return status;
}

}  // namespace

weald_status record_current_exception() noexcept {
  try {
    throw;
  } catch (const std::invalid_argument& error) {
    return record_error(WEALD_INVALID_ARGUMENT, error.what());
  } catch (const BufferTooSmall& error) {
    return record_error(WEALD_BUFFER_TOO_SMALL, error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    return record_error(WEALD_FILE_ERROR, error.what());
  } catch (const FormatError& error) {
    return record_error(WEALD_FORMAT_ERROR, error.what());
  } catch (const std::bad_alloc&) {
    return record_error(WEALD_OUT_OF_MEMORY, "out of memory");
  } catch (const std::length_error&) {
    return record_error(WEALD_OUT_OF_MEMORY, "out of memory");
  } catch (const Cancelled& error) {
    return record_error(WEALD_CANCELLED, error.what());
  } catch (const std::exception& error) {
    return record_error(WEALD_INTERNAL_ERROR, error.what());
  } catch (...) {
    return record_error(WEALD_INTERNAL_ERROR, "an exception of unknown type");
  }
}

}  // namespace weald::c

const char* weald_last_error() { return weald::c::last_error.data(); }
