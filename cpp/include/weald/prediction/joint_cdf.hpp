// The probability that no output exceeds the coordinates of a corner.
#pragma once

#include <unordered_map>

#include "weald/prediction/moments.hpp"
#include "weald/prediction/response_index.hpp"

namespace weald::detail {

/// For each corner, the mean of the indicator that no output exceeds it.
class JointCdfEquation : public MeanEquation {
 public:
  JointCdfEquation(const ResponseIndex& y, const MatrixView& corners, const Query& query,
                   const Context& context)
      : MeanEquation(corners.rows(), y.forest.row_weights),
        y_(y),
        corners_(corners),
        distinct_(y.get_distinct_leaves(query, context)) {
    if (!distinct_.has_large_leaves()) return;
    key_.add_name("joint cdf");
    key_.add({corners.data(), static_cast<std::size_t>(corners.size())});
    for (Index slot = 0; slot < query.tree_count(y.forest); ++slot) {
      tree_indices_[y.forest.trees[query.tree_index(slot)].get()] = query.tree_index(slot);
    }
  }

  // NOLINTNEXTLINE(*-shadowing-base-method): collectors are templates of the equation
  void compute_leaf_moments(const Tree& tree, Index leaf, double* moments) const {
    const auto add_point = [&](Index row, double weight) {
      const Index d = corners_.cols();
      const double* point = y_.values.data() + row * d;
      for (Index i = 0; i < outputs(); ++i) {
        int is_below = 1;
        for (Index k = 0; k < d; ++k)
          is_below &= static_cast<int>(point[k] <= corners_.data()[i * d + k]);
        moments[i] += weight * is_below;
      }
      if (moment_count() > outputs()) moments[outputs()] += weight;
    };
    const std::span sums(moments, moment_count());
    const auto scan_leaf = [&] {
      average_leaf(tree, leaf, y_.forest.row_weights, sums, add_point);
    };
    if (tree.member_range(leaf).size() <= kMaxSmallLeafSize) return scan_leaf();
    // A held-out query also passes parts of leaves, as trees of their own.
    const auto found = tree_indices_.find(&tree);
    if (found == tree_indices_.end()) return scan_leaf();
    if (const DistinctLeaf* distinct = distinct_.find(found->second, leaf)) {
      for (const auto [row, weight] : distinct->points) add_point(row, weight);
      for (double& sum : sums) sum /= distinct->totals.mass;
      return;
    }
    ResultKey key = key_;
    key.add(found->second << 32 | leaf);
    y_.cache.fill_result(key, sums, scan_leaf);
  }

 private:
  const ResponseIndex& y_;
  MatrixView corners_;
  const DistinctLeaves& distinct_;
  std::unordered_map<const Tree*, Index> tree_indices_;
  ResultKey key_;
};

/// Writes rows × corners probabilities.
inline void compute_joint_cdfs(const ResponseIndex& y, const Query& query,
                               const MatrixView& corners, const Context& context, double* out) {
  require_size("a corner", corners.cols(), y.outputs(), "output");
  if (corners.rows() == 0) return;
  const JointCdfEquation equation(y, corners, query, context);
  MomentCollector(y.forest, equation).predict_rows(query, context, out, nullptr);
}

}  // namespace weald::detail
