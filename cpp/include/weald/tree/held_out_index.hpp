// The leaves from which each training row can be predicted without its own response.
#pragma once

#include <vector>

#include "weald/tree/large_leaves.hpp"

namespace weald::detail {

/// Derived from a forest by `prediction/held_out.hpp`. It takes 2 to 4 bytes for each leaf member.
struct HeldOutIndex {
  struct LargeLeaf {
    double mass;
    /// Positions in the leaf, sorted by sampling unit. Empty if the members are sorted so, or if
    /// `has_plain_members` makes a search unnecessary.
    PackedArray order;
  };

  /// Leaf `l` of tree `t` has the forest-wide index `first_leaves[t] + l`.
  std::vector<std::uint32_t> first_leaves;
  /// Row `i` has the ascending forest-wide indices from `leaves[row_starts[i]]`. The total leaf
  /// count ends each row's list.
  std::vector<Index> row_starts;
  PackedArray leaves;
  /// For each tree.
  std::vector<LeafMap<LargeLeaf>> large_leaves;
};

}  // namespace weald::detail
