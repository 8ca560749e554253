// The squared error of y = z'b(x), with slopes b from a tree's members. For residualized outcomes
// and treatments it is the R-loss.
//
// One leaf's own slopes are noisy or undefined, so each node is shrunk towards its parent. Their
// remaining variance is largest where z varies least, and would count as importance of every column
// that predicts z. So two halves of the members give separate slopes, and the loss is the product
// of their residuals, whose expectation has no variance term.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "weald/detail/hash.hpp"
#include "weald/detail/invert.hpp"
#include "weald/explain/tree_losses.hpp"

namespace weald::detail {

/// Each matrix has a row for each training row.
struct SlopeData {
  MatrixView y;
  /// `regressor_count` columns for all responses, or that many for each response in turn.
  MatrixView z;
  Index regressor_count;
  /// The weight of each training row as a member.
  std::span<const double> weights;
  /// The penalty on a node's difference from its parent. The root is shrunk towards 0.
  double ridge;

  [[nodiscard]] const double* get_regressors(Index row, Index response) const {
    return z.data() + row * z.cols() +
           (z.cols() == regressor_count ? 0 : response * regressor_count);
  }
};

class LeafSlopes {
 public:
  LeafSlopes(const Forest& forest, const Tree& tree, const SlopeData& data, const StopFlag& stop)
      : data_(data), slopes_(tree.leaf_count(), 2 * data.y.cols() * data.regressor_count) {
    const std::vector<Range> ranges = find_member_ranges(tree);
    for (Index response = 0; response < data.y.cols(); ++response) {
      fit_response(forest, tree, ranges, response, stop);
    }
  }

  double operator()(std::uint32_t row, Index leaf) const {
    const Index count = data_.regressor_count;
    const double* slopes = &slopes_(leaf, 0);
    double sum = 0;
    for (Index response = 0; response < data_.y.cols(); ++response) {
      const double* z = data_.get_regressors(row, response);
      double product = 1;
      for (Index half = 0; half < 2; ++half) {
        double residual = data_.y(row, response);
        for (Index k = 0; k < count; ++k) residual -= z[k] * *slopes++;
        product *= residual;
      }
      sum += product;
    }
    return sum / static_cast<double>(data_.y.cols());
  }

 private:
  /// For each node, the members of its subtree, which are consecutive.
  static std::vector<Range> find_member_ranges(const Tree& tree) {
    std::vector<Range> ranges(tree.nodes.size());
    for (Index index = std::ssize(ranges) - 1; index >= 0; --index) {
      const Node node = tree.nodes[index];
      const Index left = index + tree.get_offset(node);
      ranges[index] = node.is_leaf() ? tree.member_range(node.leaf_index())
                                     : Range{ranges[left].begin, ranges[left + 1].end};
    }
    return ranges;
  }

  void fit_response(const Forest& forest, const Tree& tree, std::span<const Range> ranges,
                    Index response, const StopFlag& stop) {
    const Index count = data_.regressor_count;
    // In the order of the members, because each is read once for each of its ancestors.
    Matrix records(std::ssize(tree.members), count + 1);
    std::vector<std::uint8_t> halves(tree.members.size());
    for (Index i = 0; i < records.rows(); ++i) {
      const std::uint32_t row = tree.members[i];
      const double factor = std::sqrt(data_.weights[row]);
      const double* z = data_.get_regressors(row, response);
      for (Index k = 0; k < count; ++k) records(i, k) = factor * z[k];
      records(i, count) = factor * data_.y(row, response);
      halves[i] = mix_bits(tree.seed, forest.get_unit(row)) & 1;
    }
    std::vector<double> grams(2 * count * count);
    std::vector<double> products(2 * count);
    // The slopes of both halves: zeros, and then those of each node on the path from the root.
    std::vector<double> path(2 * count);
    tree.visit_preorder([&](const Node& node, Index depth) {
      const Range members = ranges[&node - tree.nodes.data()];
      stop.throw_if_requested((members.size() + count) * count * count);
      path.resize(2 * count * (depth + 2));
      double* slopes = &path[2 * count * (depth + 1)];
      std::ranges::fill(grams, 0);
      for (Index i = 0; i < 2 * count; ++i) {
        grams[i * count + i % count] = data_.ridge;
        products[i] = data_.ridge * slopes[i - 2 * count];
      }
      for (Index i = members.begin; i < members.end; ++i) {
        const double* record = &records(i, 0);
        for (Index a = 0, slot = halves[i] * count; a < count; ++a, ++slot) {
          products[slot] += record[a] * record[count];
          for (Index b = 0; b < count; ++b) grams[slot * count + b] += record[a] * record[b];
        }
      }
      for (Index first = 0; first < 2 * count; first += count) {
        const bool is_invertible = invert_matrix(&grams[first * count], count, 0);
        for (Index a = first; a < first + count; ++a) {
          double slope = 0;
          for (Index b = 0; b < count; ++b) slope += grams[a * count + b] * products[first + b];
          slopes[a] = is_invertible ? slope : slopes[a - 2 * count];
        }
      }
      if (node.is_leaf()) {
        std::copy_n(slopes, 2 * count, &slopes_(node.leaf_index(), 2 * count * response));
      }
    });
  }

  SlopeData data_;
  Matrix slopes_;  // leaves × (responses × halves × regressors)
};

inline TreeLoss make_slope_loss(const Forest& forest, const SlopeData& data) {
  forest.require_rows(data.y.rows());
  require_count(data.regressor_count, kMaxTreatments, "regressors");
  require_size("z", data.z.rows(), forest.row_count, "training row");
  require_size("member_weights", std::ssize(data.weights), forest.row_count, "training row");
  require(data.z.cols() == data.regressor_count ||
              data.z.cols() == data.regressor_count * data.y.cols(),
          "z must have ", data.regressor_count, " columns, or that many for each response, got ",
          data.z.cols());
  return [&forest, data](const Tree& tree, const StopFlag& stop) -> LeafLoss {
    return LeafSlopes(forest, tree, data, stop);
  };
}

}  // namespace weald::detail
