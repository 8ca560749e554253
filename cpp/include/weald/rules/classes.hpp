// Splits on class labels, by Gini impurity or entropy.
#pragma once

#include <memory>
#include <vector>

#include "weald/detail/simd_math.hpp"
#include "weald/rules/rule.hpp"

namespace weald::detail {

/// The decrease in entropy, in bits, times the node's weight.
struct Entropy {
  static constexpr std::array kShapes{Shape{2}};

  template <class Sums>
  static WEALD_INLINE typename Sums::V gain(const Sums& sums) {
    using V = typename Sums::V;
    const V min_ratio = simd::splat<V>(1e-30F);
    const V inverse_left = 1.0F / sums.left(Labels::kWeight);
    const V inverse_right = 1.0F / sums.right(Labels::kWeight);
    V sum{};
    for (Index slot = Labels::kFirst; slot < Labels::kFirst + sums.labels(); ++slot) {
      const float inverse_fraction = 1 / sums.mean(slot);
      sum += sums.left(slot) *
             simd::log(simd::max(sums.left(slot) * inverse_left * inverse_fraction, min_ratio));
      sum += sums.right(slot) *
             simd::log(simd::max(sums.right(slot) * inverse_right * inverse_fraction, min_ratio));
    }
    return simd::max(sum, V{}) * std::numbers::log2e_v<float>;
  }
};

/// Writes one-hot labels for `get_class(i)`, which is below `classes`.
template <class GetClass>
void assign_classes(Samples samples, Index classes, Labels& labels, const GetClass& get_class) {
  using Quad = simd::Floats<4>;
  const Index n = std::ssize(samples);
  if (classes > 6) {
    labels.reset_one_hot(n, classes);
    for (Index i = 0; i < n; ++i) labels.set_class(i, samples[i].weight, get_class(i));
    return;
  }
  // Vector stores, because scalar stores would stall store-to-load forwarding.
  static constexpr float kPatterns[6][8] = {
      {1, 0, 1},          {1, 0, 0, 1},          {1, 0, 0, 0, 1},
      {1, 0, 0, 0, 0, 1}, {1, 0, 0, 0, 0, 0, 1}, {1, 0, 0, 0, 0, 0, 0, 1}};
  labels.reset(n, classes);
  float* record = labels.record(0);
  const Index stride = labels.stride();
  for (Index i = 0; i < n; ++i, record += stride) {
    const float* pattern = kPatterns[get_class(i)];
    const float weight = samples[i].weight;
    simd::store(record, simd::load<Quad>(pattern) * weight + Quad{0, 1, 0, 0});
    if (classes > 2) simd::store(record + 4, simd::load<Quad>(pattern + 4) * weight);
  }
}

/// On one-hot labels, `SquaredSums` is the decrease in Gini impurity.
template <class Impurity = SquaredSums>
class ClassRule {
 public:
  using Score = Impurity;

  /// `classes` has a column for each output; no two outputs share a class index.
  explicit ClassRule(const MatrixView& classes)
      : output_count_(classes.cols()),
        classes_(std::make_shared<const std::vector<std::uint16_t>>(
            classes.data(), classes.data() + classes.size())),
        label_by_class_(static_cast<std::size_t>(classes.maxCoeff()) + 1, kAbsent) {}

  bool relabel(Samples samples, Random& /*random*/, Labels& labels) {
    labels.unit = 1 / static_cast<double>(output_count_);
    if (label_by_class_.size() <= 2 && output_count_ == 1) return relabel_binary(samples, labels);
    // Deep nodes hold few classes, so index only those that are present.
    const std::uint16_t* classes = classes_->data();
    for (const Sample& sample : samples) {
      for (Index k = 0; k < output_count_; ++k) {
        const std::uint16_t code = classes[sample.row * output_count_ + k];
        if (label_by_class_[code] != kAbsent) continue;
        label_by_class_[code] = static_cast<std::int32_t>(present_.size());
        present_.push_back(code);
      }
    }
    const bool is_mixed = std::ssize(present_) > output_count_;
    if (is_mixed) write_present(samples, labels);
    for (const std::uint16_t code : present_) label_by_class_[code] = kAbsent;
    present_.clear();
    return is_mixed;
  }

 private:
  static constexpr std::int32_t kAbsent = -1;

  bool relabel_binary(Samples samples, Labels& labels) const {
    const std::uint16_t* classes = classes_->data();
    Index positives = 0;
    assign_classes(samples, 2, labels, [&](Index i) {
      const Index code = classes[samples[i].row];
      positives += code;
      return 1 - code;  // the positive class first, for monotone constraints
    });
    labels.scale = 1;
    return positives > 0 && positives < std::ssize(samples);
  }

  void write_present(Samples samples, Labels& labels) const {
    const std::uint16_t* classes = classes_->data();
    const Index count = std::ssize(present_);
    if (output_count_ == 1) {
      assign_classes(samples, count, labels,
                     [&](Index i) { return label_by_class_[classes[samples[i].row]]; });
      return;
    }
    labels.reset(std::ssize(samples), count);
    for (Index i = 0; i < std::ssize(samples); ++i) {
      float* out = labels.start(i, samples[i].weight);
      std::fill_n(out, count, 0.0F);
      for (Index k = 0; k < output_count_; ++k) {
        out[label_by_class_[classes[samples[i].row * output_count_ + k]]] = samples[i].weight;
      }
    }
  }

  Index output_count_;
  std::shared_ptr<const std::vector<std::uint16_t>> classes_;
  std::vector<std::int32_t> label_by_class_;
  std::vector<std::uint16_t> present_;
};

}  // namespace weald::detail
