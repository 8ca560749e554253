// A splitting rule from outside the library, which finds a change in spread that means miss.
#pragma once

#include <weald/weald.hpp>

/// Splits where the response's distance from the node's mean changes.
class SpreadRule {
 public:
  using Score = weald::SquaredSums;

  /// Each thread copies the rule, so it only borrows the responses.
  explicit SpreadRule(const weald::Matrix& y) : y_(y.data()) {}

  bool relabel(weald::Samples samples, weald::Random& /*random*/, weald::Labels& labels) const {
    double sum = 0;
    double weight = 0;
    for (const weald::Sample& sample : samples) {
      sum += sample.weight * y_[sample.row];
      weight += sample.weight;
    }
    const double mean = sum / weight;
    return labels.assign(samples, 1, [&](weald::Index i, weald::Index /*label*/) {
      return std::abs(y_[samples[i].row] - mean);
    });
  }

 private:
  const double* y_;
};

inline weald::Model fit_spread(const weald::TrainingSet& set, const weald::Matrix& y) {
  const weald::Matrix kept = weald::kept_rows(set, y, "y");  // without the rows of zero weight
  return weald::fit(set, SpreadRule(kept), {weald::Kind::distribution}, kept, {.trees = 100});
}
