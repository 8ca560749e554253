// Random Fourier features of a Gaussian kernel, with new frequencies in every node.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>
#include <vector>

#include "weald/data/robust_scaling.hpp"
#include "weald/detail/checks.hpp"
#include "weald/detail/simd_math.hpp"
#include "weald/rules/rule.hpp"

namespace weald {

struct KernelOptions {
  /// With 6, a record is one vector of 8 floats.
  Index frequencies = 6;
  /// The kernel's length scale, after any scaling. 0 takes the median distance.
  double bandwidth = 0;
  /// Divide each output by its robust scale, so that its units do not matter.
  bool scale_response = true;
  /// Standardize each output again in every node.
  bool scale_nodes = false;
};

namespace detail {

/// The median distance between rows, from random pairs. If most pairs tie, that of the others.
inline double compute_median_distance(const MatrixView& y, std::uint64_t seed) {
  constexpr Index kPairCount = 8192;
  Random random(derive_seed(seed, Stream::kernel));
  std::vector<double> squares;
  for (Index pair = 0; pair < kPairCount; ++pair) {
    const Index a = random.below(y.rows());
    const Index b = (a + 1 + random.below(y.rows() - 1)) % y.rows();
    double square = 0;
    for (Index k = 0; k < y.cols(); ++k) square += (y(a, k) - y(b, k)) * (y(a, k) - y(b, k));
    if (square > 0) squares.push_back(square);
  }
  if (squares.empty()) return 1;
  const Index tie_count = kPairCount - std::ssize(squares);
  // A median that is only just above the ties would be far too narrow.
  const Index middle =
      tie_count < kPairCount / 4 ? kPairCount / 2 - tie_count : std::ssize(squares) / 2;
  std::ranges::nth_element(squares, squares.begin() + middle);
  return std::sqrt(squares[middle]);
}

/// Each frequency w gives one feature, sin(w'y) + cos(w'y). The mean product of two rows' features
/// is the kernel, as with separate sines and cosines, but it needs half as many slots.
class FourierFeatures {
 public:
  FourierFeatures(const MatrixView& y, const KernelOptions& options, std::uint64_t seed)
      : frequency_count_(options.frequencies),
        scale_nodes_(options.scale_nodes),
        outputs_(y.cols()) {
    require_count(frequency_count_, 1024, "frequencies");
    require(options.bandwidth >= 0 && std::isfinite(options.bandwidth),
            "bandwidth must be finite and >= 0, got ", options.bandwidth);
    double bandwidth = options.bandwidth;
    if (options.scale_response || scale_nodes_) {
      y_ = std::make_shared<const Matrix>(standardize_robustly(y));
    } else {
      const Matrix shrunk = shrink_outliers(y, y);
      const std::vector<Scaling> scalings = compute_common_scalings(as_view(shrunk));
      y_ = std::make_shared<const Matrix>(apply_scalings(as_view(shrunk), scalings));
      bandwidth /= scalings[0].unit;
    }
    if (bandwidth == 0) bandwidth = compute_median_distance(as_view(*y_), seed);
    // An angle beyond the range of a float is infinite, and `reduce_angle` makes it 0.
    turns_per_unit_ = 1 / (2 * std::numbers::pi * bandwidth);
    pitch_ = ceil_div(Labels::kFirst + frequency_count_, simd::kMaxLanes) * simd::kMaxLanes;
    fill_pool(seed);
  }

  [[nodiscard]] Index count() const { return frequency_count_; }
  /// The floats that `write` stores.
  [[nodiscard]] Index pitch() const { return pitch_; }
  /// Turns a squared distance between mean features into the squared MMD.
  [[nodiscard]] double unit() const { return 4.0 / static_cast<double>(frequency_count_); }

  /// Draws a node's frequencies. Returns false if its responses are constant.
  bool prepare(Samples samples, Random& random) {
    const auto get_row = [&](const Sample& sample) { return y_->data() + sample.row * y_->cols(); };
    const double* first = get_row(samples.front());
    const auto equals_first = [&](const Sample& sample) {
      return std::equal(first, first + y_->cols(), get_row(sample));
    };
    if (std::ranges::all_of(samples.subspan(1), equals_first)) return false;
    // Any centre gives the same kernel. One among the responses preserves single precision.
    const double* middle = get_row(samples[samples.size() / 2]);
    const double* last = get_row(samples.back());
    for (Index k = 0; k < y_->cols(); ++k) {
      const double low = std::min(first[k], last[k]);
      const double centre = std::max(low, std::min(middle[k], std::max(first[k], last[k])));
      outputs_[k] = {centre,
                     turns_per_unit_ / (scale_nodes_ ? compute_spread(samples, k, centre) : 1),
                     pool_->data() + random.below(kPoolSize) * pitch_};
    }
    return true;
  }

  /// Writes each sample's record, `stride` floats apart, with zeros up to `pitch()`.
  void write(Samples samples, float* records, Index stride) const {
    simd::dispatch([&]<int kLanes>() WEALD_KERNEL {
      if (outputs_.size() == 1) {
        write<kLanes>(samples, std::array{outputs_[0]}, records, stride);
      } else if (outputs_.size() == 2) {
        write<kLanes>(samples, std::array{outputs_[0], outputs_[1]}, records, stride);
      } else {
        write<kLanes>(samples, std::span(outputs_), records, stride);
      }
    });
  }

 private:
  static constexpr Index kPoolSize = 512;
  static constexpr Index kChunkSize = 128;
  /// In robust scales from the median. Shrunk outliers lie beyond it.
  static constexpr double kMaxInlier = 4;

  struct Output {
    double centre;
    double turns_per_unit;
    const float* frequencies;  // laid out as a record
  };

  /// Precomputes sets of normal variates, of which a node takes one for each output. Each set is
  /// stratified: it has one variate from each equiprobable interval, in random order.
  void fill_pool(std::uint64_t seed) {
    Random random(derive_seed(seed, Stream::kernel, 1));
    std::vector<float> normals(kPoolSize * frequency_count_);
    for (float& normal : normals) normal = static_cast<float>(random.normal());
    std::ranges::sort(normals);
    for (Index f = 0; f < frequency_count_; ++f) {
      random.shuffle_front(std::span(normals).subspan(f * kPoolSize, kPoolSize), kPoolSize);
    }
    std::vector<float> pool(kPoolSize * pitch_);
    for (Index set = 0; set < kPoolSize; ++set) {
      const auto drawn = std::span(pool).subspan(set * pitch_ + Labels::kFirst, frequency_count_);
      for (Index f = 0; f < frequency_count_; ++f) drawn[f] = normals[f * kPoolSize + set];
      random.shuffle_front(drawn, frequency_count_);
    }
    pool_ = std::make_shared<const std::vector<float>>(std::move(pool));
  }

  /// The output's standard deviation in the node, or 1 if it is constant there. It omits outliers
  /// if they are at most a quarter of the node and the other rows vary.
  [[nodiscard]] double compute_spread(Samples samples, Index output, double centre) const {
    for (const double limit : {kMaxInlier, std::numeric_limits<double>::infinity()}) {
      double count = 0;
      double sum = 0;
      double squares = 0;
      for (const Sample& sample : samples) {
        const double value = (*y_)(sample.row, output);
        if (std::abs(value) > limit) continue;
        count += 1;
        sum += value - centre;
        squares += (value - centre) * (value - centre);
      }
      if (4 * count < 3 * static_cast<double>(samples.size())) continue;
      // The threshold is above the rounding error of equal values that differ from `centre`.
      const double centred = squares - sum * sum / count;
      if (centred > 1e-9 * squares) return std::sqrt(centred / count);
    }
    return 1;
  }

  template <int kLanes, class Outputs>
  WEALD_INLINE void write(Samples samples, const Outputs outputs, float* records,
                          Index stride) const {
    using V = simd::Floats<kLanes>;
    const Index count = std::ssize(outputs);
    const double* y = y_->data();
    // In reverse, so that a store past the end of a short record is overwritten later.
    for (Index slot = pitch_ - kLanes; slot >= 0; slot -= kLanes) {
      const V weight_slot = slot == 0 ? V{1} : V{};
      const V count_slot = slot == 0 ? V{0, 1} : V{};
      float* out = records + slot;
      // Two passes with short dependency chains pipeline better than one with a long chain.
      for (Index first = 0; first < std::ssize(samples); first += kChunkSize) {
        const Samples chunk =
            samples.subspan(first, std::min(kChunkSize, std::ssize(samples) - first));
        V angles[kChunkSize];
        V* angle = angles;
        for (const Sample& sample : chunk) {
          const auto compute_turns = [&](Index k) WEALD_KERNEL {
            const double offset = y[sample.row * count + k] - outputs[k].centre;
            return simd::load<V>(outputs[k].frequencies + slot) *
                   static_cast<float>(offset * outputs[k].turns_per_unit);
          };
          V turns = compute_turns(0);
          for (Index k = 1; k < count; ++k) turns += compute_turns(k);
          *angle++ = simd::reduce_angle(turns);
        }
        angle = angles;
        for (const Sample& sample : chunk) {
          simd::store(
              out, (simd::compute_half_cas(*angle++) + weight_slot) * sample.weight + count_slot);
          out += stride;
        }
      }
    }
  }

  Index frequency_count_;
  bool scale_nodes_;
  double turns_per_unit_ = 1;
  Index pitch_ = 0;
  std::shared_ptr<const Matrix> y_;
  std::shared_ptr<const std::vector<float>> pool_;
  std::vector<Output> outputs_;
};

}  // namespace detail
}  // namespace weald
