// Summaries of the leaves that are too large to scan for each query row.
#pragma once

#include <algorithm>
#include <vector>

#include "weald/tree/leaf_lists.hpp"

namespace weald::detail {

/// Finding the summary of a leaf takes about as long as scanning this many members.
inline constexpr Index kMaxSmallLeafSize = 64;
/// A subtraction from a summary that shrinks it by more than this factor is too inexact.
inline constexpr double kMaxCancellation = 1024;

/// A value for some of the leaves of one tree.
template <class T>
class LeafMap {
 public:
  /// Has the result of `summarize(leaf)`, a `std::optional`, for each leaf above the size.
  template <class Summarize>
  static LeafMap from_large_leaves(const LeafLists& lists, Index max_small_size,
                                   const Summarize& summarize) {
    LeafMap map;
    for (std::uint32_t leaf = 0; leaf < lists.leaf_count(); ++leaf) {
      if (lists.member_range(leaf).size() <= max_small_size) continue;
      if (auto summary = summarize(leaf)) {
        map.leaves_.push_back(leaf);
        map.values_.push_back(std::move(*summary));
      }
    }
    return map;
  }

  [[nodiscard]] bool empty() const { return leaves_.empty(); }

  /// Null if the leaf has no value.
  [[nodiscard]] const T* find(Index leaf) const {
    const auto found = std::ranges::lower_bound(leaves_, leaf);
    return found != leaves_.end() && *found == leaf ? &values_[found - leaves_.begin()] : nullptr;
  }

 private:
  std::vector<std::uint32_t> leaves_;
  std::vector<T> values_;
};

}  // namespace weald::detail
