// Splits on an effect that is a ratio of two means of censoring-adjusted terms (Cui, Kosorok,
// Sverdrup, Wager and Zhu 2023).
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>

#include "weald/data/scaling.hpp"
#include "weald/rules/log_rank.hpp"
#include "weald/rules/stabilized.hpp"

namespace weald::detail {

class CausalSurvivalRule {
 public:
  using Score = StabilizedSums;

  /// `terms` has the columns numerator, denominator, centred treatment and event (0 or 1).
  CausalSurvivalRule(Matrix terms, Stabilization stabilization) : stabilization_(stabilization) {
    const auto compute_unit = [&](Index k) {
      return floor_power_of_two(terms.col(k).cwiseAbs().maxCoeff());
    };
    effect_unit_ = compute_unit(kNumerator) / compute_unit(kDenominator);
    for (Index k = 0; k < kEvent; ++k) terms.col(k) /= compute_unit(k);
    terms_ = std::make_shared<const Matrix>(std::move(terms));
  }

  bool relabel(Samples samples, Random& /*random*/, Labels& labels) const {
    if (stabilization_.is_too_small(samples)) return false;
    const Index n = std::ssize(samples);
    const auto get_terms = [&](const Sample& sample) {
      return terms_->data() + sample.row * kTerms;
    };
    const double first = get_terms(samples[0])[kTreatment];
    double weight = 0;
    double numerator = 0;
    double denominator = 0;
    double treatment = 0;
    double squares = 0;
    double max_numerator = 0;
    Index event_count = 0;
    for (const Sample& sample : samples) {
      const double* terms = get_terms(sample);
      const double offset = terms[kTreatment] - first;
      weight += sample.weight;
      numerator += sample.weight * terms[kNumerator];
      denominator += sample.weight * terms[kDenominator];
      treatment += sample.weight * offset;
      squares += sample.weight * offset * offset;
      max_numerator = std::max(max_numerator, std::abs(terms[kNumerator]));
      event_count += terms[kEvent] != 0 ? 1 : 0;
    }
    if (denominator <= 0 || max_numerator < kNegligible) return false;
    const double effect = numerator / denominator;
    const double mean = treatment / weight;
    const Index slot_count = stabilization_.slot_count(1);
    labels.reset(n, 1, slot_count, stabilization_.enabled ? slot_count + 1 : 0);
    stabilization_.start(labels);
    stabilization_.add_constraints(squares - mean * treatment, labels);
    if (stabilization_.enabled) {
      set_min_events(slot_count, stabilization_.balance, event_count, labels);
    }
    // Influences sum to zero, so they need scaling but no centring.
    const double label_scale = max_numerator * weight / denominator;
    const double inverse = 1 / max_numerator;
    labels.unit = label_scale * label_scale;
    labels.response_unit = effect_unit_ * effect_unit_;
    for (Index i = 0; i < n; ++i) {
      const double* terms = get_terms(samples[i]);
      const double influence = (terms[kNumerator] - effect * terms[kDenominator]) * inverse;
      const double centred = terms[kTreatment] - first - mean;
      float* out = labels.start(i, samples[i].weight);
      *out++ = samples[i].weight * static_cast<float>(influence);
      stabilization_.write(samples[i].weight, &centred, 1, out);
      if (stabilization_.enabled) out[2 * slot_count] = static_cast<float>(terms[kEvent]);
    }
    return true;
  }

 private:
  static constexpr Index kNumerator = 0;
  static constexpr Index kDenominator = 1;
  static constexpr Index kTreatment = 2;
  static constexpr Index kEvent = 3;
  static constexpr Index kTerms = 4;

  Stabilization stabilization_;
  std::shared_ptr<const Matrix> terms_;
  double effect_unit_;
};

}  // namespace weald::detail
