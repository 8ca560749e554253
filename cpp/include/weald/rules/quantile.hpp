// Splits on where responses lie among the node's quantiles (Athey, Tibshirani and Wager 2019).
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "weald/data/radix_sorter.hpp"
#include "weald/rules/classes.hpp"

namespace weald::detail {

class QuantileRule {
 public:
  using Score = SquaredSums;

  QuantileRule(const MatrixView& y, std::vector<double> levels)
      : levels_(std::move(levels)),
        y_(std::make_shared<const Matrix>(y)),
        order_(std::make_shared<const std::vector<std::uint32_t>>(argsort_rows(y, 0))) {
    std::ranges::sort(levels_);
  }

  [[nodiscard]] std::span<const std::uint32_t> order() const { return *order_; }

  bool relabel(Samples samples, Random& /*random*/, Labels& labels) {
    const Index n = std::ssize(samples);
    const auto get_y = [&](const Sample& sample) { return y_->data()[sample.row]; };
    if (get_y(samples.front()) == get_y(samples.back())) return false;
    double total = 0;
    for (const Sample& sample : samples) total += sample.weight;
    ends_.clear();
    Index count = 0;
    double weight_sum = 0;
    for (const double level : levels_) {
      while (count < n && (count == 0 || weight_sum < level * total)) {
        weight_sum += samples[count++].weight;
      }
      const double quantile = get_y(samples[count - 1]);
      Index end = count;
      if (end < n && get_y(samples[end]) == quantile) {
        end = std::ranges::upper_bound(samples, quantile, {}, get_y) - samples.begin();
      }
      // A quantile at the maximum separates nothing, so it moves to the next lower value.
      if (end == n) end = std::ranges::lower_bound(samples, quantile, {}, get_y) - samples.begin();
      if (ends_.empty() || end > ends_.back()) ends_.push_back(end);
    }
    ends_.push_back(n);
    Index current = 0;
    assign_classes(samples, std::ssize(ends_), labels, [&](Index i) {
      current += i == ends_[current] ? 1 : 0;
      return current;
    });
    return true;
  }

 private:
  std::vector<double> levels_;
  std::shared_ptr<const Matrix> y_;
  std::shared_ptr<const std::vector<std::uint32_t>> order_;
  std::vector<Index> ends_;
};

}  // namespace weald::detail
