// Rows of different lengths, which threads fill independently.
#pragma once

#include <cstdint>
#include <vector>

#include "weald/detail/buffer.hpp"

namespace weald::detail {

template <class T>
using RaggedArray = std::vector<std::vector<T>>;

/// The offset of each row in their concatenation, followed by the total size.
template <class T>
std::vector<std::int64_t> compute_row_offsets(const RaggedArray<T>& rows) {
  std::vector<std::int64_t> starts{0};
  starts.reserve(rows.size() + 1);
  for (const auto& row : rows) starts.push_back(starts.back() + std::ssize(row));
  return starts;
}

}  // namespace weald::detail
