// Concatenates the rows of a sparse result. The copy may take gigabytes, so it can be cancelled.
#pragma once

#include <vector>

#include "weald/detail/parallel.hpp"
#include "weald/detail/ragged_array.hpp"

namespace weald::detail {

template <class T>
std::vector<T> concatenate_rows(const RaggedArray<T>& rows, const Context& context) {
  std::vector<T> values;
  reserve_large(values, compute_row_offsets(rows).back());
  ThreadTeam team({"predicting", 1, 0});
  team.run_inline(context, [&] {
    for (const auto& row : rows) {
      team.stop().throw_if_requested(std::ssize(row));
      values.insert(values.end(), row.begin(), row.end());
    }
  });
  return values;
}

}  // namespace weald::detail
