// The game of a conditional quantile.
//
// A leaf's value is the mean of its responses, clipped to an interval from the base quantile to the
// row's. That is its CDF, integrated over the interval. The CDF at the row's quantile alone would
// saturate under a strong signal, and give weak columns as much as strong ones.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "weald/explain/shap/game.hpp"
#include "weald/prediction/marginals.hpp"

namespace weald::detail {

/// Its outputs are responses × levels, and its moments the weights of the training rows.
class QuantileGame final : public Game {
 public:
  QuantileGame(const ResponseIndex& responses, std::vector<double> levels, const Context& context)
      : Game(responses.forest, {0, responses.forest.size()}, responses.forest.row_count),
        responses_(responses),
        sorted_(responses.get_sorted(context)),
        levels_(std::move(levels)),
        output_count_(responses.outputs() * std::ssize(levels_)) {}

  void append_moments(const Tree& tree, Index leaf, std::vector<double>& /*scratch*/,
                      std::vector<Moment>& moments) const override {
    const Range members = tree.member_range(leaf);
    const double inverse_mass = 1 / tree.mass(members);
    for (Index i = members.begin; i < members.end; ++i) {
      const Index row = tree.members[i];
      moments.push_back({row, tree.mass(i) * inverse_mass * forest.row_weight(row)});
    }
  }

  void set_base(std::vector<double> sums, std::span<double> base_values) override {
    base_cdfs_.resize(responses_.outputs(), moment_count + 1);
    for (Index k = 0; k < responses_.outputs(); ++k) {
      double* cdf = &base_cdfs_(k, 0);
      *cdf = 0;
      for (const auto& atom : sorted_.atoms(k)) {
        cdf[1] = *cdf + sums[atom.row];
        ++cdf;
      }
      total_weight_ = *cdf;
      base_cdfs_.row(k) /= total_weight_;
      for (const double level : levels_) {
        const double margin = kMargin * std::min(level, 1 - level);
        bases_.push_back({find_base_quantile(k, level), find_base_quantile(k, level - margin),
                          find_base_quantile(k, level + margin)});
        base_values[bases_.size() - 1] += bases_.back().quantile;
      }
    }
  }

  [[nodiscard]] Index count_row_values() const override { return 6 * output_count_; }

  void linearize(const Query& query, const Context& context) override {
    quantiles_.resize(query.rows(), output_count_);
    compute_quantiles(responses_, query, levels_, context, quantiles_.data());
    for (Matrix* matrix : {&lower_, &upper_, &means_, &slopes_}) {
      matrix->setZero(output_count_, query.rows());
    }
    for_each_weighted_row(forest, query, context, [&](Index row, Workspace& workspace) {
      for (Index k = 0; k < output_count_ && !workspace.weights.empty(); ++k) {
        linearize_row(row, k, workspace.weights);
      }
    });
  }

  void compute_leaf_values(std::span<const Moment> moments, Index output, Range rows,
                           double* out) const override {
    simd::dispatch([&]<int>() WEALD_KERNEL {
      double* __restrict values = out;
      const double* lower = &lower_(output, rows.begin);
      const double* upper = &upper_(output, rows.begin);
      const double* means = &means_(output, rows.begin);
      const Index count = rows.size();
      const Index response = get_response(output);
      std::fill_n(values, count, 0.0);
      for (const auto [member, weight] : moments) {
        const double y = responses_.values(member, response);
        for (Index row = 0; row < count; ++row) {
          values[row] += weight * (simd::min(simd::max(y, lower[row]), upper[row]) - means[row]);
        }
      }
    });
  }

  /// Divides by the change in the clipped mean over that in the quantile. Where both are small,
  /// that ratio is noise, and the probability of the interval replaces it.
  void finish_row(Index row, Index output, std::span<double> values) const override {
    const Base& base = bases_[output];
    const double change = quantiles_(row, output) - base.quantile;
    const double margin = base.upper - base.lower;
    const double unit = std::max(std::abs(change), margin);
    if (unit == 0) return;  // The interval is a point, so all values are 0.
    const double total = std::accumulate(values.begin(), values.end(), 0.0) / total_weight_;
    const auto multiply = [unit](double a, double b) { return (a / unit) * (b / unit); };
    const double local_slope = slopes_(output, row);
    const double slope = (multiply(total, change) + multiply(margin, margin) * local_slope) /
                         (multiply(change, change) + multiply(margin, margin));
    for (double& value : values) value /= total_weight_ * std::max(slope, local_slope / 4);
  }

 private:
  /// Every interval includes this fraction of the nearer tail, on each side of the base quantile.
  static constexpr double kMargin = 0.25;

  struct Base {
    double quantile;
    double lower;
    double upper;
  };

  [[nodiscard]] Index get_response(Index output) const { return output / std::ssize(levels_); }

  [[nodiscard]] double find_base_quantile(Index response, double level) const {
    const std::span cdf(&base_cdfs_(response, 1), moment_count);
    const double target = std::max(level * (1 - 1e-12), std::numeric_limits<double>::min());
    return sorted_.atoms(response)[std::ranges::lower_bound(cdf, target) - cdf.begin()].value;
  }

  void linearize_row(Index row, Index output, const RowWeights& weights) {
    const Index response = get_response(output);
    const double lower = std::min(quantiles_(row, output), bases_[output].lower);
    const double upper = std::max(quantiles_(row, output), bases_[output].upper);
    double excess = 0;
    double probability = 0;
    for (const std::uint32_t member : weights.rows()) {
      const double y = responses_.values(member, response);
      excess += weights[member] * (std::clamp(y, lower, upper) - lower);
      probability += y > lower && y <= upper ? weights[member] : 0;
    }
    const auto get_base_cdf = [&, atoms = sorted_.atoms(response)](double value) {
      const auto end = std::ranges::upper_bound(atoms, value, {}, &SortedResponses::Atom::value);
      return base_cdfs_(response, end - atoms.begin());
    };
    lower_(output, row) = lower;
    upper_(output, row) = upper;
    means_(output, row) = lower + excess;
    slopes_(output, row) = (probability + get_base_cdf(upper) - get_base_cdf(lower)) / 2;
  }

  const ResponseIndex& responses_;
  const SortedResponses& sorted_;
  std::vector<double> levels_;
  Index output_count_;
  double total_weight_ = 0;
  /// For each response, the base weight of its i smallest values.
  Matrix base_cdfs_;
  std::vector<Base> bases_;
  /// Rows × outputs.
  Matrix quantiles_;
  /// Outputs × rows: the interval, the row's clipped mean, and the interval's probability.
  Matrix lower_;
  Matrix upper_;
  Matrix means_;
  Matrix slopes_;
};

}  // namespace weald::detail
