// Basic types and exceptions.
#pragma once

#include <Eigen/Core>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <string>

namespace weald {

using Index = std::ptrdiff_t;
using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using MatrixView = Eigen::Map<const Matrix>;

inline MatrixView as_view(const Matrix& matrix) {
  return {matrix.data(), matrix.rows(), matrix.cols()};
}

/// The bytes are not a complete model in a supported format.
struct FormatError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The progress callback returned false.
struct Cancelled : std::runtime_error {
  Cancelled() : std::runtime_error("cancelled by the progress callback") {}
};

inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Range {
  Index begin = 0;
  Index end = 0;

  bool operator==(const Range&) const = default;
  [[nodiscard]] Index size() const { return end - begin; }
  /// Chunk `index` of the chunks that cover [0, total).
  static Range make_chunk(Index index, Index chunk_size, Index total) {
    return {index * chunk_size, std::min(total, (index + 1) * chunk_size)};
  }
};

namespace detail {

constexpr Index ceil_div(Index value, Index divisor) { return (value + divisor - 1) / divisor; }

}  // namespace detail
}  // namespace weald
