// Splits on censored times by the log-rank statistic, in its form that needs only sums:
// (events - expected)² (1 / expected on the left + 1 / expected on the right).
#pragma once

#include <cmath>
#include <memory>
#include <span>
#include <vector>

#include "weald/data/radix_sorter.hpp"
#include "weald/rules/rule.hpp"

namespace weald::detail {

/// Sets the events that each child needs, which `constraint` counts. A fraction of the rows would
/// forbid every split where events are rare.
inline void set_min_events(Index constraint, double balance, Index event_count, Labels& labels) {
  const double min_events = std::max(1.0, std::ceil(balance * static_cast<double>(event_count)));
  labels.set_minimum(constraint, static_cast<float>(min_events));
  labels.balance_constraint = constraint;
}

/// With a row's expected events as its weight, the statistic is `SquaredSums`.
class LogRankRule {
 public:
  using Score = SquaredSums;

  /// `outcomes` has the columns time and event (0 or 1).
  LogRankRule(const MatrixView& outcomes, double balance)
      : balance_(balance),
        outcomes_(std::make_shared<const Matrix>(outcomes)),
        order_(std::make_shared<const std::vector<std::uint32_t>>(argsort_rows(outcomes, 0))) {}

  [[nodiscard]] std::span<const std::uint32_t> order() const { return *order_; }

  bool relabel(Samples samples, Random& /*random*/, Labels& labels) const {
    const Index n = std::ssize(samples);
    const auto get_time = [&](Index i) { return (*outcomes_)(samples[i].row, 0); };
    const auto get_event = [&](Index i) { return (*outcomes_)(samples[i].row, 1); };
    labels.reset(n, 1, 0, 1);
    labels.balance_rows = false;
    double at_risk = 0;
    for (const Sample& sample : samples) at_risk += sample.weight;
    double hazard = 0;
    Index event_rows = 0;
    for (Index begin = 0, end = 0; begin < n; begin = end) {
      double events = 0;
      double exiting_weight = 0;
      for (; end < n && get_time(end) == get_time(begin); ++end) {
        events += samples[end].weight * get_event(end);
        exiting_weight += samples[end].weight;
      }
      hazard += events / std::max(at_risk, exiting_weight);
      at_risk -= exiting_weight;
      for (Index i = begin; i < end; ++i) {
        const auto expected = samples[i].weight * static_cast<float>(hazard);
        const auto observed = static_cast<float>(get_event(i));
        event_rows += observed != 0 ? 1 : 0;
        simd::store(
            labels.record(i),
            simd::Floats<4>{expected, 1, samples[i].weight * observed - expected, observed});
      }
    }
    set_min_events(0, balance_, event_rows, labels);
    if (event_rows == 0) return false;
    // All residuals are zero unless a row that is at risk at the first event time survives it.
    Index first_event = 0;
    while (get_event(first_event) == 0) ++first_event;
    if (get_time(n - 1) > get_time(first_event)) return true;
    return event_rows < n - first_event ||
           (first_event > 0 && get_time(first_event - 1) == get_time(first_event));
  }

 private:
  double balance_;
  std::shared_ptr<const Matrix> outcomes_;
  std::shared_ptr<const std::vector<std::uint32_t>> order_;
};

}  // namespace weald::detail
