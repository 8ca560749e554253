// Splits on ordinal classes, by the squared error of a score for each class.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "weald/data/standardize_response.hpp"
#include "weald/rules/mean.hpp"

namespace weald::detail {

/// `codes` has a column for each response, and indexes `scores`. An ordinal response becomes its
/// standardized scores. A response whose scores are all 0 is nominal, and becomes its indicators.
inline MeanRule make_class_score_rule(const Matrix& codes, std::span<const Index> class_counts,
                                      std::span<const double> scores) {
  require_finite({scores.data(), std::ssize(scores), 1}, "class_scores");
  std::vector<bool> is_nominal;
  Index width = 0;
  for (std::span rest = scores; const Index count : class_counts) {
    is_nominal.push_back(std::ranges::count(rest.first(count), 0.0) == count);
    width += is_nominal.back() ? count : 1;
    rest = rest.subspan(count);
  }
  Matrix labels = Matrix::Zero(codes.rows(), width);
  for (Index k = 0, column = 0, first_code = 0; k < codes.cols(); ++k) {
    for (Index row = 0; row < codes.rows(); ++row) {
      const auto code = static_cast<Index>(codes(row, k));
      labels(row, column + (is_nominal[k] ? code - first_code : 0)) =
          is_nominal[k] ? 1 : scores[code];
    }
    if (!is_nominal[k]) standardize_response(labels, column);
    column += is_nominal[k] ? class_counts[k] : 1;
    first_code += class_counts[k];
  }
  return MeanRule(as_view(labels));
}

}  // namespace weald::detail
