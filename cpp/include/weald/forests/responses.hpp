// Callers pass responses for all training rows, and rules take the rows of positive weight.
#pragma once

#include "weald/data/training_set.hpp"
#include "weald/detail/checks.hpp"

namespace weald {

/// Any dense matrix or vector of doubles, borrowed if it is row-major and copied otherwise.
using Responses = Eigen::Ref<const Matrix>;

/// The rows of `values` that have a positive weight. Error messages call it `name`.
inline Matrix kept_rows(const TrainingSet& set, const Responses& values, const char* name) {
  if (values.outerStride() == values.cols()) {
    return set.select_kept_rows({values.data(), values.rows(), values.cols()}, name);
  }
  return set.select_kept_rows(as_view(Matrix(values)), name);
}

namespace detail {

inline Matrix concatenate_columns(const Matrix& left, const Matrix& right) {
  Matrix result(left.rows(), left.cols() + right.cols());
  result << left, right;
  return result;
}

inline Matrix get_kept_column(const TrainingSet& set, const Responses& values, const char* name) {
  require(values.cols() == 1, name, " must have 1 column, got ", values.cols());
  return kept_rows(set, values, name);
}

inline Matrix get_kept_flags(const TrainingSet& set, const Responses& values, const char* name) {
  Matrix flags = get_kept_column(set, values, name);
  for (Index i = 0; i < flags.rows(); ++i) {
    require(flags(i) == 0 || flags(i) == 1, name, " must be 0 or 1, got ", flags(i), " in row ",
            set.original_row(i));
  }
  return flags;
}

}  // namespace detail
}  // namespace weald
