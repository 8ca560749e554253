// The output of a rule for one node: a record of floats for each sample.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "weald/data/key.hpp"
#include "weald/detail/buffer.hpp"
#include "weald/detail/simd.hpp"
#include "weald/sampling/sample.hpp"

namespace weald {
namespace detail {

/// Longer single-precision sums are computed in chunks, to limit the rounding error.
inline constexpr Index kMaxFloatSumLength = 512;

}  // namespace detail

/// The number of each kind of slot in a record.
struct Shape {
  Index labels = 0;
  Index extras = 0;
  Index constraint_sums = 0;

  constexpr bool operator==(const Shape&) const = default;
  [[nodiscard]] constexpr Index first_constraint_slot() const { return 2 + labels + extras; }
  [[nodiscard]] constexpr Index end_slot() const {
    return first_constraint_slot() + constraint_sums;
  }
  [[nodiscard]] constexpr Index width() const { return (end_slot() + 3) & ~Index{3}; }
};

/// A record is [weight, 1, labels..., extras..., constraint sums...], padded to a multiple of four
/// floats. The splitter only sums records. Labels are premultiplied by the weight; extras are
/// further sums for the rule's score; each child must reach the minimum of each constraint sum.
class Labels {
  using Quad = detail::simd::Floats<4>;

 public:
  static constexpr Index kWeight = 0;
  static constexpr Index kCount = 1;
  static constexpr Index kFirst = 2;

  /// A gain times `unit` is comparable between nodes, and times `response_unit` as well it is in
  /// the caller's units. They are separate because their product may overflow.
  double unit = 1;
  double response_unit = 1;
  /// For monotone constraints: a node predicts `origin` plus `scale` times the mean of the first
  /// label, even where `relabel` returns false. A rule without support leaves `scale` at 0.
  double origin = 0;
  double scale = 0;
  /// If not empty, a child predicts one of these or 0, in place of its mean label: extra k is the
  /// decrease in loss if it predicts candidate k, and not 0.
  std::vector<float> candidates;
  /// False if the rule's constraint sums replace the minimum row fraction, `balance`.
  bool balance_rows = true;
  /// The constraint sum whose minimum enforces `balance`, and whether `parameters` do. They count
  /// as 0 at the thresholds that are exempt from it.
  std::optional<Index> balance_constraint;
  bool has_balance_parameters = false;
  /// Further inputs of the rule's score.
  std::vector<float> parameters;

  void reset(Index row_count, Index labels, Index extras = 0, Index constraint_sums = 0) {
    reshape(row_count, {labels, extras, constraint_sums}, false);
  }

  /// One-hot labels, stored as a class index. Set them with `set_class`.
  void reset_one_hot(Index row_count, Index classes) { reshape(row_count, {classes}, true); }

  /// Starts sample `i`'s record, with its first two labels at zero, and returns its labels.
  float* start(Index i, float weight) {
    detail::simd::store(record(i), Quad{weight, 1, 0, 0});
    return record(i) + kFirst;
  }

  void set_class(Index i, float weight, Index label) {
    detail::simd::store(record(i), Quad{weight, 1, static_cast<float>(kFirst + label), 0});
  }

  /// Adds a record that `set_class` wrote to a sum of `width()` floats.
  static WEALD_INLINE void add_one_hot(const Quad& record, float* sum) {
    using Pair = detail::simd::Floats<2>;
    detail::simd::store(sum, detail::simd::load<Pair>(sum) + Pair{record[kWeight], record[kCount]});
    sum[static_cast<Index>(record[kFirst])] += record[kWeight];
  }

  void set_minimum(Index constraint, float minimum) {
    minimums_[first_constraint_slot() + constraint] = minimum;
  }

  /// Sets label k of sample i to `get_value(i, k)`, centred and scaled in double precision. Returns
  /// false if all labels are constant.
  template <class Count, class GetValue>
  bool assign(Samples samples, Count labels, const GetValue get_value, Index extras = 0,
              Index constraint_sums = 0) {
    const Index n = std::ssize(samples);
    reset(n, labels, extras, constraint_sums);
    centres_.resize(labels);
    double max_deviation = 0;
    for (Index k = 0; k < labels; ++k) {
      // Rows are processed in pairs. If `n` is odd, row 0 contributes only its weight.
      using Pair = detail::simd::Vector<double, 2>;
      const double first = get_value(0, k);
      Pair weights{samples[0].weight * static_cast<float>(n % 2)};
      Pair sums{};
      Pair max_deviations{};
      for (Index i = n % 2; i < n; i += 2) {
        const Pair offsets =
            Pair{static_cast<double>(get_value(i, k)), static_cast<double>(get_value(i + 1, k))} -
            first;
        const Pair pair_weights{samples[i].weight, samples[i + 1].weight};
        weights += pair_weights;
        sums += pair_weights * offsets;
        max_deviations = detail::simd::max(max_deviations, detail::simd::max(offsets, -offsets));
      }
      max_deviation = std::max({max_deviation, +max_deviations[0], +max_deviations[1]});
      centres_[k] = first + (sums[0] + sums[1]) / (weights[0] + weights[1]);
    }
    const double first_centre = origin = centres_[0];
    scale = std::max(max_deviation, 1e-300);
    unit = scale * scale;
    const double inverse = 1 / scale;
    const double* centres = centres_.data();
    float* out = record(0);
    for (Index i = 0, stride = stride_; i < n; ++i, out += stride) {
      const float weight = samples[i].weight;
      const auto compute_label = [&](Index k, double centre) {
        return weight * static_cast<float>((get_value(i, k) - centre) * inverse);
      };
      detail::simd::store(out, Quad{weight, 1, compute_label(0, first_centre), 0});
      for (Index k = 1; k < labels; ++k) out[kFirst + k] = compute_label(k, centres[k]);
    }
    return max_deviation > 0;
  }

  /// Sums the records. Returns false if no split can satisfy the constraint sums.
  bool compute_totals() {
    if (is_one_hot_) {
      sum_one_hot();
    } else if (width_ == 4) {
      sum_dense<1>(0);
    } else {
      for (Index slot = 0; slot < width_; slot += 8) sum_dense<2>(std::min(slot, width_ - 8));
    }
    const float inverse = 1 / totals_[kWeight];
    for (Index slot = 0; slot < width_; slot += 4) {
      detail::simd::store(&means_[slot], detail::simd::load<Quad>(&totals_[slot]) * inverse);
    }
    for (Index slot = first_constraint_slot(); slot < shape_.end_slot(); ++slot) {
      if (totals_[slot] < 2 * minimums_[slot]) return false;
    }
    return totals_[kWeight] > 0;
  }

  [[nodiscard]] Index rows() const { return row_count_; }
  [[nodiscard]] Index label_count() const { return shape_.labels; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] Index width() const { return width_; }
  /// The floats between stored records.
  [[nodiscard]] Index stride() const { return stride_; }
  [[nodiscard]] bool is_one_hot() const { return is_one_hot_; }
  [[nodiscard]] Index first_constraint_slot() const { return shape_.first_constraint_slot(); }
  [[nodiscard]] float* record(Index i) { return records_.data() + i * stride_; }
  [[nodiscard]] const float* record(Index i) const { return records_.data() + i * stride_; }
  /// The weighted means that `assign` subtracted.
  [[nodiscard]] const double* centres() const { return centres_.data(); }
  [[nodiscard]] const float* totals() const { return totals_.data(); }
  [[nodiscard]] const float* means() const { return means_.data(); }
  [[nodiscard]] const float* minimums() const { return minimums_.data(); }

 private:
  void reshape(Index row_count, Shape shape, bool is_one_hot) {
    row_count_ = row_count;
    shape_ = shape;
    is_one_hot_ = is_one_hot;
    width_ = shape.width();
    stride_ = is_one_hot ? 4 : width_;
    // The padding lets a rule store full vectors.
    const Index float_count = row_count * stride_ + detail::simd::kMaxLanes;
    if (float_count > records_.capacity() || width_ > std::ssize(totals_)) reallocate(float_count);
  }

  [[gnu::noinline]] void reallocate(Index float_count) {
    records_.ensure_capacity(float_count);
    std::fill_n(records_.data(), float_count, 0.0F);
    for (auto* sums : {&totals_, &means_, &minimums_}) {
      sums->resize(std::max<std::size_t>(width_, sums->size()));
    }
  }

  /// Sums `4 * kQuads` slots, starting at `slot`.
  template <int kQuads>
  void sum_dense(Index slot) {
    const Index stride = stride_;
    const float* source = record(0) + slot;
    std::array<Quad, kQuads> totals{};
    if (row_count_ % 2 != 0) {
      for (int q = 0; q < kQuads; ++q) totals[q] = detail::simd::load<Quad>(source + 4 * q);
      source += stride;
    }
    for (Index pairs = row_count_ / 2; pairs > 0; pairs -= detail::kMaxFloatSumLength) {
      std::array<Quad, kQuads> partial_sums{};
      for (Index remaining = std::min(pairs, detail::kMaxFloatSumLength); remaining > 0;
           --remaining, source += 2 * stride) {
        for (int q = 0; q < kQuads; ++q) {
          partial_sums[q] += detail::simd::load<Quad>(source + 4 * q) +
                             detail::simd::load<Quad>(source + stride + 4 * q);
        }
      }
      for (int q = 0; q < kQuads; ++q) totals[q] += partial_sums[q];
    }
    for (int q = 0; q < kQuads; ++q) detail::simd::store(&totals_[slot + 4 * q], totals[q]);
  }

  void sum_one_hot() {
    centres_.assign(width_, 0);
    double weight = 0;
    for (Index i = 0; i < row_count_; ++i) {
      weight += record(i)[kWeight];
      centres_[static_cast<Index>(record(i)[kFirst])] += record(i)[kWeight];
    }
    centres_[kWeight] = weight;
    centres_[kCount] = static_cast<double>(row_count_);
    std::ranges::transform(centres_, totals_.begin(),
                           [](double x) { return static_cast<float>(x); });
  }

  Index row_count_ = 0;
  Shape shape_;
  Index width_ = 0;
  Index stride_ = 0;
  bool is_one_hot_ = false;
  detail::Buffer<float> records_;
  std::vector<float> totals_;
  std::vector<float> means_;
  std::vector<float> minimums_;
  std::vector<double> centres_;
};

}  // namespace weald
