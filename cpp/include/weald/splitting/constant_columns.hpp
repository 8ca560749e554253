// Caches the nodes in which columns are constant, so that their descendants skip those columns.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "weald/splitting/sample_range.hpp"
#include "weald/types.hpp"

namespace weald::detail {

class ConstantColumns {
 public:
  explicit ConstantColumns(Index column_count) : constant_ranges_(column_count) {}

  void start_tree() {
    if (std::exchange(any_, false)) std::ranges::fill(constant_ranges_, SampleRange());
  }

  /// Whether any column was found constant in this tree.
  [[nodiscard]] bool any() const { return any_; }

  void add(std::uint32_t column, Samples samples) {
    any_ = true;
    if (!contains(column, samples)) constant_ranges_[column] = SampleRange(samples);
  }

  [[nodiscard]] bool contains(std::uint32_t column, Samples samples) const {
    return any_ && constant_ranges_[column].contains(samples);
  }

 private:
  std::vector<SampleRange> constant_ranges_;
  bool any_ = false;
};

}  // namespace weald::detail
