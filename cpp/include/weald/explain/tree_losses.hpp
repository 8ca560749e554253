// The losses by which permutation importance scores one tree on its out-of-bag rows.
//
// Each loss borrows its arguments, and is the mean over the responses.
#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "weald/detail/parallel.hpp"
#include "weald/prediction/equations.hpp"

namespace weald::detail {

/// The loss of a training row in a leaf of one tree, or NaN if the leaf predicts nothing.
using LeafLoss = std::function<double(std::uint32_t row, Index leaf)>;
/// Summarizes the leaves of a tree. Several threads call it at once.
using TreeLoss = std::function<LeafLoss(const Tree&, const StopFlag&)>;

/// The error in column k of `y` is in multiples of `units[k]`.
inline TreeLoss make_squared_error_loss(const MeanEquation& equation, const MatrixView& y,
                                        std::span<const double> units) {
  require_size("a row of y", y.cols(), equation.outputs(), "output");
  require_size("units", std::ssize(units), y.cols(), "output");
  return [&equation, y, units](const Tree& tree, const StopFlag& /*stop*/) -> LeafLoss {
    Matrix means = Matrix::Constant(tree.leaf_count(), y.cols(), kNaN);
    for_each_leaf_estimate(tree, equation, [&](Index leaf, std::span<const double> estimate) {
      for (Index k = 0; k < y.cols(); ++k) means(leaf, k) = estimate[k] / units[k];
    });
    return [means = std::move(means), y, units](std::uint32_t row, Index leaf) {
      double sum = 0;
      for (Index k = 0; k < y.cols(); ++k) {
        const double error = means(leaf, k) - y(row, k) / units[k];
        sum += error * error;
      }
      return sum / static_cast<double>(y.cols());
    };
  };
}

/// Half the squared distance between the class probabilities and the indicators of `codes`. If the
/// equation has hard voting, that is the misclassification rate.
inline TreeLoss make_brier_loss(const ClassEquation& equation, const MatrixView& codes) {
  return [&equation, codes](const Tree& tree, const StopFlag& stop) -> LeafLoss {
    // Only positive probabilities are stored, since there may be thousands of classes.
    std::vector<std::pair<Index, double>> probabilities;
    std::vector<Range> ranges(tree.leaf_count());
    std::vector<double> squared_norms(tree.leaf_count(), kNaN);
    for_each_leaf_estimate(tree, equation, [&](Index leaf, std::span<const double> estimate) {
      stop.throw_if_requested(std::ssize(estimate));
      const Index begin = std::ssize(probabilities);
      squared_norms[leaf] = 0;
      for (Index code = 0; code < std::ssize(estimate); ++code) {
        if (estimate[code] == 0) continue;
        probabilities.emplace_back(code, estimate[code]);
        squared_norms[leaf] += estimate[code] * estimate[code];
      }
      ranges[leaf] = {begin, std::ssize(probabilities)};
    });
    return [probabilities = std::move(probabilities), ranges = std::move(ranges),
            squared_norms = std::move(squared_norms), codes](std::uint32_t row, Index leaf) {
      const auto entries =
          std::span(probabilities).subspan(ranges[leaf].begin, ranges[leaf].size());
      double sum = squared_norms[leaf] / 2;
      for (Index k = 0; k < codes.cols(); ++k) {
        const auto code = static_cast<Index>(codes(row, k));
        const auto found =
            std::ranges::lower_bound(entries, code, {}, &std::pair<Index, double>::first);
        sum += 0.5 - (found != entries.end() && found->first == code ? found->second : 0);
      }
      return sum / static_cast<double>(codes.cols());
    };
  };
}

/// The CRPS of the distribution of a leaf's members: E|Y - y| - E|Y - Y'| / 2.
class LeafCrps {
 public:
  LeafCrps(const Forest& forest, const Tree& tree, const MatrixView& y, const StopFlag& stop)
      : tree_(tree), y_(y), points_(tree.members.size() * y.cols()), spreads_(tree.leaf_count()) {
    for (Index leaf = 0; leaf < tree.leaf_count(); ++leaf) {
      const Range members = tree.member_range(leaf);
      stop.throw_if_requested(members.size() * y.cols());
      for (Index k = 0; k < y.cols(); ++k) {
        const std::span points(points_.data() + get_offset(members, k), members.size());
        double total_weight = 0;
        for (Index i = members.begin; i < members.end; ++i) {
          const double weight = tree.mass(i) * forest.row_weight(tree.members[i]);
          points[i - members.begin] = {y(tree.members[i], k), weight, 0};
          total_weight += weight;
        }
        std::ranges::sort(points, {}, &Point::value);
        Point previous{};
        for (Point& point : points) {
          const double weight = point.cumulative_weight / total_weight;
          spreads_[leaf] +=
              weight * (point.value * previous.cumulative_weight - previous.cumulative_sum);
          point.cumulative_weight = previous.cumulative_weight + weight;
          point.cumulative_sum = previous.cumulative_sum + weight * point.value;
          previous = point;
        }
      }
    }
  }

  double operator()(std::uint32_t row, Index leaf) const {
    const Range members = tree_.member_range(leaf);
    if (members.size() == 0) return kNaN;
    double sum = -spreads_[leaf];
    for (Index k = 0; k < y_.cols(); ++k) {
      const std::span points(points_.data() + get_offset(members, k), members.size());
      const auto above = std::ranges::upper_bound(points, y_(row, k), {}, &Point::value);
      const Point below = above == points.begin() ? Point{} : above[-1];
      sum += y_(row, k) * (2 * below.cumulative_weight - 1) + points.back().cumulative_sum -
             2 * below.cumulative_sum;
    }
    return sum / static_cast<double>(y_.cols());
  }

 private:
  struct Point {
    double value;
    double cumulative_weight;
    double cumulative_sum;
  };

  [[nodiscard]] Index get_offset(Range members, Index output) const {
    return members.begin * y_.cols() + output * members.size();
  }

  const Tree& tree_;
  MatrixView y_;
  std::vector<Point> points_;
  std::vector<double> spreads_;  // E|Y - Y'| / 2 of each leaf, summed over the responses
};

inline TreeLoss make_crps_loss(const Forest& forest, const MatrixView& y) {
  forest.require_rows(y.rows());
  return [&forest, y](const Tree& tree, const StopFlag& stop) -> LeafLoss {
    return LeafCrps(forest, tree, y, stop);
  };
}

}  // namespace weald::detail
