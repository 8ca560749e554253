// The game of a local linear estimate.
//
// With the row's slopes b, the estimate is b·x plus the forest's mean of y - b·X. A column gets its
// part of the first term directly, and the trees play for the second.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "weald/explain/shap/game.hpp"
#include "weald/prediction/local_linear.hpp"

namespace weald::detail {

/// Its moments are the collector's design: 1, the standardized columns, and the scaled response.
class LocalLinearGame final : public TableGame {
 public:
  LocalLinearGame(const Forest& source, const LocalLinearCollector& collector, double ridge,
                  const std::optional<Table>& background)
      : TableGame(source, {0, source.size()}, std::ssize(collector.columns()) + 2, 1),
        collector_(collector),
        ridge_(ridge) {
    if (!background) return;
    const Matrix values = standardize_rows(*background);
    centre_.resize(values.cols());
    for (Index i = 0; i < values.size(); ++i) {
      centre_[i % values.cols()] += values(i) / static_cast<double>(values.rows());
    }
  }

  void append_moments(const Tree& tree, Index leaf, std::vector<double>& scratch,
                      std::vector<Moment>& moments) const override {
    scratch.assign(moment_count, 0);
    average_leaf(tree, leaf, forest.row_weights, scratch, [&](Index row, double weight) {
      for (Index k = 0; k < moment_count; ++k) scratch[k] += weight * collector_.design()(row, k);
    });
    for (Index k = 0; k < moment_count; ++k) moments.push_back({k, scratch[k]});
  }

  void set_base(std::vector<double> sums, std::span<double> base_values) override {
    total_weight_ = sums[0];
    base_values[0] += collector_.response_scaling().undo(sums.back() / total_weight_);
    if (!centre_.empty()) return;
    for (Index k = 1; k + 1 < moment_count; ++k) centre_.push_back(sums[k] / total_weight_);
  }

  [[nodiscard]] Index count_row_values() const override { return 4 * moment_count; }

  void linearize(const Query& query, const Context& context) override {
    standardized_ = standardize_rows(query.x);
    slopes_.resize(query.rows(), standardized_.cols());
    std::vector<double> estimates(query.rows());
    collector_.predict_rows(query, {&ridge_, 1}, context, estimates.data(), nullptr,
                            slopes_.data());
    TableGame::linearize(query, context);
  }

  void finish_row(Index row, Index /*output*/, std::span<double> values) const override {
    for (Index k = 0; k < slopes_.cols(); ++k) {
      values[collector_.columns()[k]] += slopes_(row, k) * (standardized_(row, k) - centre_[k]) *
                                         collector_.response_scaling().unit;
    }
  }

 private:
  [[nodiscard]] Matrix standardize_rows(const Table& x) const {
    Matrix values(x.rows(), moment_count - 2);
    for (Index row = 0; row < values.rows(); ++row) {
      for (Index k = 0; k < values.cols(); ++k) {
        values(row, k) = collector_.standardize(k, x.key(row, collector_.columns()[k]));
      }
    }
    return values;
  }

  /// The intercept makes the row's own mean 0, so that the total weight does not matter.
  [[nodiscard]] Matrix compute_coefficients(Index row, const double* sums) const override {
    Matrix coefficients = Matrix::Ones(1, moment_count);
    coefficients.middleCols(1, slopes_.cols()) = -slopes_.row(row);
    coefficients(0) = 0;
    for (Index k = 1; k < moment_count; ++k) coefficients(0) -= coefficients(k) * sums[k] / sums[0];
    return coefficients * (collector_.response_scaling().unit / total_weight_);
  }

  const LocalLinearCollector& collector_;
  double ridge_;
  double total_weight_ = 0;
  /// The mean of each standardized column where it is unknown.
  std::vector<double> centre_;
  Matrix standardized_;
  Matrix slopes_;
};

}  // namespace weald::detail
