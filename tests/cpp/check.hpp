// A minimal test framework.
#pragma once

#include <cmath>
#include <cstring>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "weald/types.hpp"

// clang-format off
#define TEST(name)                                                        \
  static void name();                                                     \
  static const bool name##_is_registered = register_test(#name, &(name)); \
  static void name()
// clang-format on

#define CHECK(...) check(static_cast<bool>(__VA_ARGS__), __FILE__, __LINE__, #__VA_ARGS__)

namespace weald::test {

using namespace detail;

inline std::map<std::string, void (*)()> registered_tests;
inline std::vector<std::string> active_traces;
inline Index check_count = 0;
inline Index failure_count = 0;

inline bool register_test(const char* name, void (*run)()) {
  return registered_tests.emplace(name, run).second;
}

/// Adds `name` to the failures that are reported within its scope.
class ScopedTrace {
 public:
  explicit ScopedTrace(const std::string& name) { active_traces.push_back(name); }
  ScopedTrace(const std::string& name, Index index)
      : ScopedTrace(name + " " + std::to_string(index)) {}
  ScopedTrace(const ScopedTrace&) = delete;
  ScopedTrace& operator=(const ScopedTrace&) = delete;
  ~ScopedTrace() {
    if (std::uncaught_exceptions() > 0) std::cerr << "in " << active_traces.back() << '\n';
    active_traces.pop_back();
  }
};

inline constexpr Index kReportedFailures = 6;

inline void check(bool condition, const char* file, int line, const char* text) {
  ++check_count;
  if (condition || ++failure_count > kReportedFailures) return;
  std::cerr << file << ':' << line << ": failed: " << text;
  for (const std::string& name : active_traces) std::cerr << " [" << name << ']';
  std::cerr << '\n';
}

/// NaN is close to NaN only.
inline bool is_close(double actual, double expected, double tolerance = 1e-9) {
  if (std::isnan(actual) && std::isnan(expected)) return true;
  if (std::abs(actual - expected) <= tolerance * (1 + std::abs(expected))) return true;
  if (failure_count < kReportedFailures) std::cerr << actual << " != " << expected << '\n';
  return false;
}

inline bool is_close(const Matrix& actual, const Matrix& expected, double tolerance = 1e-9) {
  bool matches = actual.rows() == expected.rows() && actual.cols() == expected.cols();
  for (Index i = 0; matches && i < actual.size(); ++i) {
    matches = is_close(actual.data()[i], expected.data()[i], tolerance);
  }
  return matches;
}

inline std::string_view get_bytes(const Matrix& matrix) {
  return {reinterpret_cast<const char*>(matrix.data()), matrix.size() * sizeof(double)};
}

inline bool have_same_bits(const Matrix& a, const Matrix& b) {
  return a.rows() == b.rows() && get_bytes(a) == get_bytes(b);
}

/// Whether the call throws an `Error` whose message contains `text`.
template <class Error = std::invalid_argument, class Call>
bool throws(std::string_view text, const Call& call) {
  try {
    (void)call();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(text) != std::string_view::npos) return true;
    std::cerr << "the message was: " << error.what() << '\n';
  }
  return false;
}

}  // namespace weald::test
