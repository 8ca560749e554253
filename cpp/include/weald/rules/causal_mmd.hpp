// Splits on how a binary treatment changes the whole distribution (Näf, Park and Susmann 2024).
#pragma once

#include "weald/rules/fourier_features.hpp"

namespace weald::detail {

/// The squared distance between the children's differences of treated and control mean features.
struct ArmContrast {
  template <class Sums>
  static WEALD_INLINE typename Sums::V gain(const Sums& sums) {
    using V = typename Sums::V;
    const Index feature_count = sums.labels() / 2;
    const Index control_weight = Labels::kFirst + sums.labels();
    const V left_control = 1.0F / sums.left(control_weight);
    const V right_control = 1.0F / sums.right(control_weight);
    const V left_treated = 1.0F / sums.left(control_weight + 1);
    const V right_treated = 1.0F / sums.right(control_weight + 1);
    V squares{};
    for (Index control = Labels::kFirst; control < Labels::kFirst + feature_count; ++control) {
      const Index treated = control + feature_count;
      const V left = sums.left(treated) * left_treated - sums.left(control) * left_control;
      const V right = sums.right(treated) * right_treated - sums.right(control) * right_control;
      squares += (left - right) * (left - right);
    }
    return squares * sums.left(Labels::kWeight) * sums.right(Labels::kWeight) /
           sums.total(Labels::kWeight);
  }
};

class CausalMmdRule {
 public:
  using Score = ArmContrast;

  /// Each child keeps at least `min_arm_size` rows of each arm.
  CausalMmdRule(const MatrixView& y, const MatrixView& treatment, const KernelOptions& options,
                Index min_arm_size, std::uint64_t seed)
      : features_(y, options, seed),
        treatment_(std::make_shared<const Matrix>(treatment)),
        min_arm_size_(static_cast<float>(std::max<Index>(1, min_arm_size))) {}

  bool relabel(Samples samples, Random& random, Labels& labels) {
    if (!features_.prepare(samples, random)) return false;
    const Index feature_count = features_.count();
    labels.reset(std::ssize(samples), 2 * feature_count, 2, 2);
    labels.unit = features_.unit();
    labels.set_minimum(0, min_arm_size_);
    labels.set_minimum(1, min_arm_size_);
    unsplit_records_.resize(std::ssize(samples) * features_.pitch());
    features_.write(samples, unsplit_records_.data(), features_.pitch());
    std::fill_n(labels.record(0), std::ssize(samples) * labels.stride(), 0.0F);
    for (Index i = 0; i < std::ssize(samples); ++i) {
      const Index arm = (*treatment_)(samples[i].row, 0) != 0 ? 1 : 0;
      float* out = labels.start(i, samples[i].weight);
      std::copy_n(&unsplit_records_[i * features_.pitch() + Labels::kFirst], feature_count,
                  out + arm * feature_count);
      out[2 * feature_count + arm] = samples[i].weight;
      out[2 * feature_count + 2 + arm] = 1;
    }
    return true;
  }

 private:
  FourierFeatures features_;
  std::shared_ptr<const Matrix> treatment_;
  float min_arm_size_;
  std::vector<float> unsplit_records_;  // the records before their features move to their arm
};

}  // namespace weald::detail
