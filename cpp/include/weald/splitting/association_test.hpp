// The permutation test of independence between a feature and a node's labels (Strasser and Weber
// 1999; Hothorn, Hornik and Zeileis 2006).
//
// A numeric feature enters by its ranks and a categorical one by its level indicators. Missing
// values add one more indicator, so all features are tested on the same rows.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "weald/detail/beta_distribution.hpp"
#include "weald/splitting/label_space.hpp"
#include "weald/splitting/sparse_feature.hpp"

namespace weald::detail {

struct Association {
  /// Pillai's trace, the sum of the squared canonical correlations. Times (rows - 1), it is the
  /// quadratic form of the linear statistic in its permutation covariance.
  double trace = 0;
  /// The feature's degrees of freedom; 0 if it is constant.
  Index degrees = 0;
};

class AssociationTest {
 public:
  /// `labels` must stay valid during the tests.
  void start_node(const Labels& labels, std::uint64_t seed) {
    row_count_ = labels.rows();
    space_.reset(labels, seed);
  }

  /// `ranks` has an element for each sample, and 0 is missing.
  Association test_numbers(std::span<const std::uint32_t> ranks) {
    const auto observed = std::ranges::find_if(ranks, [](auto rank) { return rank != 0; });
    if (observed == ranks.end()) return {};
    return test_cells(*observed, [ranks](const auto& visit) {
      for (Index i = 0; i < std::ssize(ranks); ++i) visit(i, ranks[i]);
    });
  }

  Association test_numbers(const SparseFeature& feature) {
    const bool has_zeros = std::ssize(feature.entries) < row_count_;
    const auto origin =
        has_zeros ? feature.zero_key : SparseFeature::get_key(feature.entries.back());
    return test_cells(origin, [&feature](const auto& visit) {
      for (const SparseFeature::Entry entry : feature.entries) {
        visit(SparseFeature::get_sample(entry), SparseFeature::get_key(entry));
      }
    });
  }

  Association test_levels(std::span<const std::uint32_t> ranks, Index max_rank) {
    const Index width = space_.width();
    if (std::ssize(positions_) <= max_rank) positions_.resize(max_rank + 1);
    const Index max_level_count = std::min(max_rank + 1, row_count_);
    sums_.assign(max_level_count * width, 0);
    levels_.clear();
    space_.visit([&](const auto& add) {
      for (Index i = 0; i < row_count_; ++i) {
        std::uint32_t& position = positions_[ranks[i]];
        if (position == 0) {
          levels_.push_back({ranks[i], 0});
          position = static_cast<std::uint32_t>(levels_.size());
        }
        ++levels_[position - 1].row_count;
        add(i, 1, sums_.data() + (position - 1) * width);
      }
    });
    Association result{0, std::ssize(levels_) - 1};
    const double* sums = sums_.data();
    for (const Level& level : levels_) {
      result.trace += space_.compute_squared_norm(sums) / level.row_count;
      positions_[level.rank] = 0;
      sums += width;
    }
    return result;
  }

  /// The mean of the trace over all permutations.
  [[nodiscard]] double compute_expected_trace(Association association) const {
    return static_cast<double>(association.degrees * space_.dimension()) /
           static_cast<double>(row_count_ - 1);
  }

  /// Pillai's beta approximation. Its large-sample limit is the usual chi-squared distribution,
  /// whose excess variance in a small node would disfavour the features of many levels.
  [[nodiscard]] double compute_log_p_value(Association association) const {
    const auto min_degrees = static_cast<double>(std::min(association.degrees, space_.dimension()));
    const auto max_degrees = static_cast<double>(std::max(association.degrees, space_.dimension()));
    const double residual_degrees = static_cast<double>(row_count_ - 1) - max_degrees;
    if (min_degrees == 0 || residual_degrees <= 0) return 0;
    return compute_log_beta_tail(std::min(association.trace / min_degrees, 1 - 1e-10),
                                 min_degrees * max_degrees / 2, min_degrees * residual_degrees / 2);
  }

 private:
  struct Level {
    std::uint32_t rank;
    std::uint32_t row_count;
  };

  /// `for_each_cell(visit)` calls `visit(sample, rank)` at least where the rank is not `origin`,
  /// which must be an observed rank of the node.
  template <class ForEachCell>
  Association test_cells(std::uint32_t origin, const ForEachCell& for_each_cell) {
    const Index width = space_.width();
    double sum = 0;
    double squares = 0;
    Index missing_count = 0;
    const auto add_cells = [&](const auto& add, double* products, double* missing) WEALD_KERNEL {
      for_each_cell([&](Index i, std::uint32_t rank) WEALD_KERNEL {
        if (rank == 0) {
          ++missing_count;
          add(i, 1, missing);
          return;
        }
        const auto value = static_cast<double>(Index{rank} - origin);
        sum += value;
        squares += value * value;
        add(i, value, products);
      });
    };
    double single_product = 0;
    double single_missing = 0;
    if (const double* vector = space_.get_single_vector()) {
      add_cells([=](Index i, double value, double* sums) { *sums += value * vector[i]; },
                &single_product, &single_missing);
      sums_.assign({single_product, single_missing});
    } else {
      sums_.assign(2 * width, 0);
      space_.visit([&](const auto& add) { add_cells(add, sums_.data(), sums_.data() + width); });
    }
    return combine_sums(sum, squares, missing_count);
  }

  /// A missing value counts as the mean rank, which is orthogonal to the indicator.
  Association combine_sums(double sum, double squares, Index missing_count) {
    const Index width = space_.width();
    double* products = sums_.data();
    const double* missing = products + width;
    const auto observed_count = static_cast<double>(row_count_ - missing_count);
    const double mean = sum / observed_count;
    Association result;
    if (missing_count > 0) {
      for (Index k = 0; k < width; ++k) products[k] += mean * missing[k];
      const double indicator_squares =
          static_cast<double>(missing_count) * observed_count / static_cast<double>(row_count_);
      result = {space_.compute_squared_norm(missing) / indicator_squares, 1};
    }
    if (squares == 0) return result;
    return {result.trace + space_.compute_squared_norm(products) / (squares - sum * mean),
            result.degrees + 1};
  }

  Index row_count_ = 0;
  LabelSpace space_;
  std::vector<double> sums_;
  std::vector<Level> levels_;
  /// For each rank, its index in `levels_` plus 1. All are 0 between tests.
  std::vector<std::uint32_t> positions_;
};

}  // namespace weald::detail
