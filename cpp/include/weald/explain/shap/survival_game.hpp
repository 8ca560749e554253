// The game of a survival probability, a cumulative hazard or a risk score.
//
// The hazard at a time is h = d / r, the weight of its events over that at risk. Between the base
// and a row, Δh = (Δd - h·Δr) / r exactly, with the means of both h and of both r. The change in
// the estimate is in turn a weighted sum of the Δh.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <vector>

#include "weald/explain/shap/game.hpp"
#include "weald/prediction/survival.hpp"

namespace weald::detail {

/// Moment 2k is the weight that is at risk at exactly the first k event times, and moment 2k + 1
/// that of the events at the next.
class SurvivalGame final : public TableGame {
 public:
  /// Without a `curve`, the estimate is the risk score. `times` are the distinct event times up to
  /// the time of the curve, ascending.
  SurvivalGame(const Forest& source, const MatrixView& outcomes, bool by_leaf,
               const std::vector<double>& times, std::optional<Curve> curve)
      : TableGame(source, {0, source.size()}, 2 * std::ssize(times) + 1, 1),
        time_count_(std::ssize(times)),
        by_leaf_(by_leaf),
        curve_(curve) {
    for (Index row = 0; row < outcomes.rows(); ++row) {
      const double time = outcomes(row, 0);
      const Index count = std::ranges::upper_bound(times, time) - times.begin();
      const bool is_event = outcomes(row, 1) != 0 && count > 0 && times[count - 1] == time;
      codes_.push_back(2 * count - (is_event ? 1 : 0));
    }
  }

  static std::vector<double> list_event_times(const MatrixView& outcomes, double max_time) {
    std::vector<double> times;
    for (Index row = 0; row < outcomes.rows(); ++row) {
      if (outcomes(row, 1) != 0 && outcomes(row, 0) <= max_time) times.push_back(outcomes(row, 0));
    }
    std::ranges::sort(times);
    times.erase(std::ranges::unique(times).begin(), times.end());
    return times;
  }

  /// With `by_leaf`, the events weigh their leaf's hazard, and each leaf is always at risk.
  void append_moments(const Tree& tree, Index leaf, std::vector<double>& /*scratch*/,
                      std::vector<Moment>& moments) const override {
    const Range members = tree.member_range(leaf);
    const double inverse_mass = 1 / tree.mass(members);
    const Index first = std::ssize(moments);
    for (Index i = members.begin; i < members.end; ++i) {
      const Index row = tree.members[i];
      moments.push_back({codes_[row], tree.mass(i) * inverse_mass * forest.row_weight(row)});
    }
    if (!by_leaf_) return;
    // The members are sorted by time.
    const auto get_time_index = [&](Index i) { return (moments[i].index + 1) / 2; };
    double at_risk = 0;
    for (Index end = std::ssize(moments), begin = end; end > first; end = begin) {
      while (begin > first && get_time_index(begin - 1) == get_time_index(end - 1)) {
        at_risk += moments[--begin].value;
      }
      for (Index i = begin; i < end; ++i) moments[i].value /= at_risk;
    }
    const auto is_no_event = [](Moment moment) { return moment.index % 2 == 0; };
    moments.erase(std::remove_if(moments.begin() + first, moments.end(), is_no_event),
                  moments.end());
    moments.push_back({2 * time_count_, 1});
  }

  void set_base(std::vector<double> sums, std::span<double> base_values) override {
    base_ = compute_hazards(sums.data());
    double value = curve_ == Curve::kaplan_meier ? 1 : 0;
    for (Index i = 0; i < time_count_; ++i) {
      const double hazard = base_.hazards[i];
      value = curve_ == Curve::kaplan_meier
                  ? value * (1 - hazard)
                  : value + hazard * (curve_ ? 1 : static_cast<double>(time_count_ - i));
    }
    base_values[0] += curve_ == Curve::nelson_aalen ? std::exp(-value) : value;
  }

 private:
  struct Hazards {
    std::vector<double> at_risk;
    std::vector<double> hazards;
  };

  [[nodiscard]] Hazards compute_hazards(const double* sums) const {
    Hazards result{std::vector<double>(time_count_), std::vector<double>(time_count_)};
    double at_risk = 0;
    for (Index i = time_count_ - 1; i >= 0; --i) {
      const double events = sums[2 * i + 1];
      at_risk += sums[2 * i + 2] + (by_leaf_ ? 0 : events);
      result.at_risk[i] = at_risk;
      result.hazards[i] = at_risk > 0 ? std::min(1.0, events / at_risk) : 0;
    }
    return result;
  }

  /// The change in the estimate is the sum of these times the changes in the hazards.
  [[nodiscard]] std::vector<double> compute_slopes(const std::vector<double>& hazards) const {
    std::vector<double> slopes(time_count_, curve_ == Curve::cumulative_hazard ? 1 : 0);
    if (!curve_) std::iota(slopes.rbegin(), slopes.rend(), 1.0);
    if (curve_ == Curve::nelson_aalen) {
      const double own = std::accumulate(hazards.begin(), hazards.end(), 0.0);
      const double base = std::accumulate(base_.hazards.begin(), base_.hazards.end(), 0.0);
      const double distance = std::abs(own - base);
      const double ratio = distance > 0 ? std::expm1(-distance) / distance : -1;
      std::ranges::fill(slopes, std::exp(-std::min(own, base)) * ratio);
    }
    if (curve_ != Curve::kaplan_meier) return slopes;
    // The difference of two products telescopes in either order. This takes the mean of both.
    std::vector<double> later_products(time_count_);
    for (const auto& [early, late] :
         {std::pair(&hazards, &base_.hazards), std::pair(&base_.hazards, &hazards)}) {
      double product = 1;
      for (Index i = time_count_ - 1; i >= 0; product *= 1 - (*late)[i--]) {
        later_products[i] = product;
      }
      product = 0.5;
      for (Index i = 0; i < time_count_; product *= 1 - (*early)[i++]) {
        slopes[i] -= product * later_products[i];
      }
    }
    return slopes;
  }

  [[nodiscard]] Matrix compute_coefficients(Index /*row*/, const double* sums) const override {
    const Hazards own = compute_hazards(sums);
    const std::vector<double> slopes = compute_slopes(own.hazards);
    Matrix coefficients = Matrix::Zero(1, moment_count);
    for (Index i = 0; i < time_count_; ++i) {
      const double at_risk = own.at_risk[i] + base_.at_risk[i];
      const double slope = at_risk > 0 ? slopes[i] / at_risk : 0;
      coefficients(2 * i + 2) = coefficients(2 * i) - slope * (own.hazards[i] + base_.hazards[i]);
      coefficients(2 * i + 1) = 2 * slope + (by_leaf_ ? 0 : coefficients(2 * i + 2));
    }
    return coefficients;
  }

  Index time_count_;
  bool by_leaf_;
  std::optional<Curve> curve_;
  /// The moment of each training row.
  std::vector<Index> codes_;
  Hazards base_;
};

}  // namespace weald::detail
