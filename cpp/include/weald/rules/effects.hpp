// Splits on the slopes of y = c(x) + w'b(x), by each row's influence on them (Athey, Tibshirani
// and Wager 2019). It serves causal, instrumental, multi-arm and linear-model forests.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <vector>

#include "weald/data/scaling.hpp"
#include "weald/detail/invert.hpp"
#include "weald/rules/stabilized.hpp"

namespace weald::detail {

class EffectRule {
 public:
  using Score = StabilizedSums;

  /// Without instruments, pass the treatments `w` as `z` too.
  EffectRule(const MatrixView& y, const MatrixView& w, const MatrixView& z,
             Stabilization stabilization)
      : y_count_(y.cols()), w_count_(w.cols()), stabilization_(stabilization) {
    const std::vector<Scaling> y_scalings = compute_common_scalings(y);
    const std::vector<Scaling> w_scalings = compute_column_scalings(w);
    Matrix data(y.rows(), y_count_ + 2 * w_count_);
    data << apply_scalings(y, y_scalings), apply_scalings(w, w_scalings),
        apply_scalings(z, compute_column_scalings(z));
    data_ = std::make_shared<const Matrix>(std::move(data));
    effect_unit_ = y_scalings[0].unit / w_scalings[0].unit;
  }

  bool relabel(Samples samples, Random& /*random*/, Labels& labels) const {
    if (stabilization_.is_too_small(samples) || std::ssize(samples) <= w_count_) return false;
    if (y_count_ == 1 && w_count_ == 1) return write_influences<1>(samples, labels);
    if (y_count_ == 1 && w_count_ == 2) return write_influences<2>(samples, labels);
    return write_influences<0>(samples, labels);
  }

 private:
  /// With `kTreatments` known and one output, all sums stay in registers. 0 means dynamic sizes.
  template <Index kTreatments>
  bool write_influences(Samples samples, Labels& labels) const {
    const Index y_count = kTreatments > 0 ? 1 : y_count_;
    const Index w_count = kTreatments > 0 ? kTreatments : w_count_;
    const Index z_offset = y_count + w_count;
    const Index column_count = z_offset + w_count;
    const auto make_zeros = [](Index size) {
      if constexpr (kTreatments > 0) {
        return std::array<double, kTreatments*(kTreatments + 2)>{};
      } else {
        return std::vector<double>(size);
      }
    };
    // Offsets from the first row preserve precision, and make a constant exactly zero.
    const double* first = data_->data() + samples[0].row * column_count;
    auto offsets = make_zeros(column_count);
    const auto read_offsets = [&](const Sample& sample) {
      const double* row = data_->data() + sample.row * column_count;
      for (Index k = 0; k < column_count; ++k) offsets[k] = row[k] - first[k];
    };

    auto means = make_zeros(column_count);
    auto moments = make_zeros(w_count * z_offset);  // of each z with y and w
    auto squares = make_zeros(w_count);
    double weight = 0;
    double moment_scale = 0;
    double max_y = 0;
    for (const Sample& sample : samples) {
      read_offsets(sample);
      weight += sample.weight;
      for (Index k = 0; k < column_count; ++k) means[k] += sample.weight * offsets[k];
      for (Index a = 0; a < w_count; ++a) {
        const double z = sample.weight * offsets[z_offset + a];
        for (Index k = 0; k < z_offset; ++k) moments[a * z_offset + k] += z * offsets[k];
        squares[a] += z * offsets[z_offset + a];
      }
      moment_scale += std::abs(sample.weight * offsets[z_offset] * offsets[y_count]);
      for (Index k = 0; k < y_count; ++k) max_y = std::max(max_y, std::abs(offsets[k]));
    }
    for (Index k = 0; k < column_count; ++k) means[k] /= weight;
    const auto centre_moment = [&](Index a, Index k) {
      return moments[a * z_offset + k] - weight * means[z_offset + a] * means[k];
    };
    auto inverse = make_zeros(w_count * w_count);
    for (Index a = 0; a < w_count; ++a) {
      for (Index b = 0; b < w_count; ++b) inverse[a * w_count + b] = centre_moment(a, y_count + b);
    }
    if (max_y < kNegligible || !invert_matrix(inverse.data(), w_count, moment_scale)) return false;

    auto slopes = make_zeros(y_count * w_count);
    double max_coefficient = 0;
    labels.reset(std::ssize(samples), y_count * w_count, stabilization_.slot_count(w_count),
                 stabilization_.slot_count(w_count));
    stabilization_.start(labels);
    for (Index b = 0; b < w_count; ++b) {
      const double information = squares[b] - weight * means[z_offset + b] * means[z_offset + b];
      stabilization_.add_constraints(information, labels);
      for (Index a = 0; a < w_count; ++a) {
        const double entry = inverse[a * w_count + b];
        max_coefficient =
            std::max(max_coefficient, std::abs(entry) * std::sqrt(squares[b] / weight));
        for (Index k = 0; k < y_count; ++k) slopes[k * w_count + a] += entry * centre_moment(b, k);
      }
    }
    // Influences sum to zero, so they need scaling but no centring.
    const double size = max_coefficient * max_y;
    for (Index k = 0; k < w_count * w_count; ++k) inverse[k] /= size;
    labels.unit = (size * weight) * (size * weight);
    labels.response_unit = effect_unit_ * effect_unit_;

    auto influence_coefficients = make_zeros(w_count);  // of a row's residual
    for (Index i = 0; i < std::ssize(samples); ++i) {
      read_offsets(samples[i]);
      for (Index k = 0; k < column_count; ++k) offsets[k] -= means[k];
      float* out = labels.start(i, samples[i].weight);
      for (Index a = 0; a < w_count; ++a) {
        influence_coefficients[a] = 0;
        for (Index b = 0; b < w_count; ++b) {
          influence_coefficients[a] += inverse[a * w_count + b] * offsets[z_offset + b];
        }
      }
      for (Index k = 0; k < y_count; ++k) {
        double residual = offsets[k];
        for (Index a = 0; a < w_count; ++a) {
          residual -= slopes[k * w_count + a] * offsets[y_count + a];
        }
        for (Index a = 0; a < w_count; ++a) {
          *out++ = samples[i].weight * static_cast<float>(influence_coefficients[a] * residual);
        }
      }
      stabilization_.write(samples[i].weight, &offsets[z_offset], w_count, out);
    }
    return true;
  }

  Index y_count_;
  Index w_count_;
  Stabilization stabilization_;
  std::shared_ptr<const Matrix> data_;
  double effect_unit_;
};

}  // namespace weald::detail
