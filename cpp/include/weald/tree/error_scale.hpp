// The ratio of a standard error to the standard deviation between the groups of trees.
#pragma once

#include <algorithm>
#include <cmath>

#include "weald/tree/forest.hpp"

namespace weald::detail {

/// The sampling units that the group of `tree` drew. It drew half of them unless the tree has more.
inline Index count_group_units(const Forest& forest, const Tree& tree) {
  return std::max(tree.in_bag.size(), forest.unit_count / 2);
}

/// Groups that draw a fraction f > 0.5 overlap more than half-samples do, so their variance must be
/// multiplied by f / (1 - f), as in the delete-d jackknife. Returns the square root of that factor,
/// or 1. A forest has standard errors only if the factor is the same for all its groups.
inline double compute_error_scale(const Forest& forest) {
  if (forest.group_size < 2 || forest.trees.empty()) return 1;
  const Index drawn = count_group_units(forest, *forest.trees[0]);
  const Index omitted = forest.unit_count - drawn;
  if (drawn <= omitted || omitted <= 0) return 1;
  return std::sqrt(static_cast<double>(drawn) / static_cast<double>(omitted));
}

}  // namespace weald::detail
