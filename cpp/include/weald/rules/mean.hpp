// CART: splits on the mean of one or several responses.
#pragma once

#include <memory>

#include "weald/data/scaling.hpp"
#include "weald/rules/rule.hpp"

namespace weald::detail {

class MeanRule {
 public:
  using Score = SquaredSums;

  explicit MeanRule(const MatrixView& y)
      : scalings_(compute_common_scalings(y)),
        y_(std::make_shared<const Matrix>(apply_scalings(y, scalings_))) {}

  bool relabel(Samples samples, Random& /*random*/, Labels& labels) const {
    const double* y = y_->data();
    const Index output_count = y_->cols();
    const bool varies =
        output_count == 1
            ? labels.assign(samples, kOne, [=](Index i, Index) { return y[samples[i].row]; })
            : labels.assign(samples, output_count,
                            [=](Index i, Index k) { return y[samples[i].row * output_count + k]; });
    const Scaling& scaling = scalings_[0];
    labels.origin = scaling.undo(labels.origin);
    labels.scale *= scaling.unit;
    labels.response_unit = scaling.unit * scaling.unit / static_cast<double>(output_count);
    return varies;
  }

 private:
  std::vector<Scaling> scalings_;
  std::shared_ptr<const Matrix> y_;
};

}  // namespace weald::detail
