// The steps that the constructors of composite models share.
#pragma once

#include <span>

#include "weald/model/edit.hpp"
#include "weald/model/model.hpp"

namespace weald::detail {

/// `name` describes the two forests, as in "all stages".
inline void require_same_table(const Forest& first, const Forest& second, const char* name) {
  require(first.row_count == second.row_count && first.column_count == second.column_count, name,
          " must have the same training table, got ", first.row_count, " x ", first.column_count,
          " and ", second.row_count, " x ", second.column_count);
  require(first.fingerprint == second.fingerprint, name,
          " must have the same training table, got the fingerprints ", first.fingerprint, " and ",
          second.fingerprint);
}

/// The model's forest, in which the leaves of tree i store their estimates times `factors[i]`.
inline Forest scale_leaf_estimates(const Model& model, std::span<const double> factors,
                                   const Context& context) {
  const LeafPredictor& predictor = model.leaf_predictor();
  Forest forest = transform_trees(model.forest(), context, [&](Index tree_index, Tree& tree) {
    const Matrix values = predictor.compute_leaf_estimates(tree) * factors[tree_index];
    tree.values.assign(values.data(), values.data() + values.size());
    tree.held_out_rows = std::vector<std::uint32_t>();
    tree.held_out_leaves = std::vector<std::uint32_t>();
  });
  forest.group_size = 1;
  return forest;
}

}  // namespace weald::detail
