// Splits on the absolute error about each child's weighted median.
//
// A median is no function of sums, but the error about a fixed value is. So a record has the row's
// decrease in error for each of several candidate medians, and a child takes its largest sum. That
// is exact if the candidates are all of the node's distinct values. Larger nodes use quantiles.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <memory>
#include <span>
#include <vector>

#include "weald/data/radix_sorter.hpp"
#include "weald/data/scaling.hpp"
#include "weald/rules/rule.hpp"

namespace weald::detail {

/// The decrease in absolute error. Each output has one label, and an equal part of the extras.
struct AbsoluteError {
  static constexpr std::array kShapes{Shape{1, 1}, Shape{1, 5}, Shape{1, 9}};

  template <class Sums>
  static WEALD_INLINE typename Sums::V gain(const Sums& sums) {
    using V = typename Sums::V;
    const Index candidate_count =
        sums.labels() == 1 ? sums.extras() : sums.extras() / sums.labels();
    Index slot = Labels::kFirst + sums.labels();
    V gain{};
    for (Index output = 0; output < sums.labels(); ++output) {
      V left{};
      V right{};
#pragma GCC unroll 9
      for (Index k = 0; k < candidate_count; ++k, ++slot) {
        left = simd::max(sums.left(slot), left);
        right = simd::max(sums.right(slot), right);
      }
      gain += left + right;
    }
    // If no threshold moves a median, the first one would split off a single row in every node.
    // The labels decide instead, at a negligible scale.
    return simd::max(gain, SquaredSums::gain(sums) * 0x1p-60F);
  }
};

/// The distinct values of one output in a node, in ascending order.
class WeightedValues {
 public:
  struct Point {
    double value;
    double weight_below;
  };

  /// `y` points to the output's value in row 0, and rows are `stride` apart.
  void assign(Samples samples, const double* y, Index stride, bool is_sorted) {
    const Index n = std::ssize(samples);
    const auto get_value = [&](Index i) { return y[samples[i].row * stride]; };
    if (!is_sorted) {
      order_.resize(n);
      for (std::uint32_t i = 0; i < n; ++i) order_[i] = {get_value(i), i};
      std::ranges::sort(order_);
    }
    points_.ensure_capacity(n + 1);
    points_[0].weight_below = 0;
    indices_.ensure_capacity(n);
    Index last = -1;
    double previous = kNaN;
    double weight = 0;
    for (Index position = 0; position < n; ++position) {
      const Index i = is_sorted ? position : order_[position].second;
      const double value = get_value(i);
      last += value != std::exchange(previous, value) ? 1 : 0;
      points_[last].value = value;
      points_[last + 1].weight_below = weight += samples[i].weight;
      indices_[i] = static_cast<std::uint32_t>(last);
    }
    size_ = last + 1;
    median_index_ = find_index(weight / 2);
  }

  [[nodiscard]] Index size() const { return size_; }
  [[nodiscard]] double value(Index index) const { return points_[index].value; }
  /// One more point follows them, with the total weight.
  [[nodiscard]] const Point* points() const { return points_.data(); }
  /// The point of each sample.
  [[nodiscard]] const std::uint32_t* indices() const { return indices_.data(); }
  /// The weight of the values below `index`, which may be `size()`.
  [[nodiscard]] double get_weight_below(Index index) const { return points_[index].weight_below; }
  /// The first value whose cumulative weight reaches `weight`.
  [[nodiscard]] Index find_index(double weight) const {
    Index index = 0;
    for (Index size = size_; size > 1; size -= size / 2) {  // a branch-free binary search
      index += get_weight_below(index + size / 2) < weight ? size / 2 : 0;
    }
    return index;
  }
  /// The lowest value that minimizes the absolute error.
  [[nodiscard]] Index median_index() const { return median_index_; }

  /// The midpoint of the values that minimize the absolute error.
  [[nodiscard]] double compute_median() const {
    const bool is_tie = 2 * get_weight_below(median_index_ + 1) == get_weight_below(size_);
    return is_tie ? (value(median_index_) + value(median_index_ + 1)) / 2 : value(median_index_);
  }

  /// The absolute error about `previous` minus that about `median`. No outlier cancels in it.
  [[nodiscard]] double compute_decrease(double previous, double median) const {
    const double low = std::min(previous, median);
    const double high = std::max(previous, median);
    double decrease = 0;
    for (Index i = 0; i < size_; ++i) {
      const double clamped = std::clamp(value(i), low, high);
      decrease += (get_weight_below(i + 1) - get_weight_below(i)) *
                  (std::abs(clamped - previous) - std::abs(clamped - median));
    }
    return decrease;
  }

 private:
  std::vector<std::pair<double, std::uint32_t>> order_;
  Buffer<Point> points_;
  Buffer<std::uint32_t> indices_;
  Index size_ = 0;
  Index median_index_ = 0;
};

/// The labels are the centred ranks of the responses. They order the levels of a category, and
/// serve the strategies that regress on labels.
class AbsoluteErrorRule {
 public:
  using Score = AbsoluteError;

  explicit AbsoluteErrorRule(const MatrixView& y)
      : unit_(floor_power_of_two(y.cwiseAbs().maxCoeff())),
        y_(std::make_shared<const Matrix>(y / unit_)),
        order_(std::make_shared<const std::vector<std::uint32_t>>(argsort_rows(y, 0))) {}
  /// Copies no scratch memory.
  AbsoluteErrorRule(const AbsoluteErrorRule& other)
      : unit_(other.unit_), y_(other.y_), order_(other.order_) {}

  [[nodiscard]] std::span<const std::uint32_t> order() const { return *order_; }

  bool relabel(Samples samples, Random& /*random*/, Labels& labels) {
    const Index n = std::ssize(samples);
    const Index output_count = y_->cols();
    read_outputs(samples);
    Index max_size = 0;
    for (const WeightedValues& values : outputs_) max_size = std::max(max_size, values.size());
    const Index max_count = n <= kMaxExactRows ? n : kQuantileCount;
    Index count = std::clamp<Index>(max_size - 1, 1, max_count);
    if (output_count == 1) count += (1 - count) & 3;  // it fills the record
    offsets_.ensure_capacity(output_count * count);
    double max_offset = 0x1p-1000;
    for (Index k = 0; k < output_count; ++k) {
      const std::span offsets(&offsets_[k * count], count);
      choose_candidates(outputs_[k], n, offsets);
      for (const double offset : offsets) max_offset = std::max(max_offset, std::abs(offset));
    }
    // The next power of two, so that a candidate equals a bound at the same value.
    const double scale =
        2 * std::bit_cast<double>(std::bit_cast<std::uint64_t>(max_offset) >> 52 << 52);
    const double inverse_scale = 1 / scale;
    labels.reset(n, output_count, output_count * count);
    // The padding lets full vectors be read.
    labels.candidates.resize(
        std::max<std::size_t>(labels.candidates.size(), labels.width() + simd::kMaxLanes));
    for (Index k = 0; k < output_count * count; ++k) {
      labels.candidates[k] = static_cast<float>(offsets_[k] * inverse_scale);
    }
    labels.unit = scale;
    labels.response_unit = unit_ / static_cast<double>(output_count);
    labels.origin = outputs_[0].value(outputs_[0].median_index()) * unit_;
    labels.scale = std::clamp(scale * unit_, 0x1p-1022, 0x1p1023);
    simd::dispatch([&]<int kLanes>() WEALD_KERNEL {
      for (Index k = 0; k < output_count; ++k)
        write_output<kLanes>(samples, k, count, inverse_scale, labels);
    });
    return max_size > 1;
  }

  double estimate_values(Samples samples, std::vector<double>& values) {
    const bool has_previous = !values.empty();
    if (!has_previous && samples.size() == 1) {  // most leaves of a full tree
      for (const double y : y_->row(samples[0].row)) values.push_back(y * unit_);
      return 0;
    }
    read_outputs(samples);
    values.resize(outputs_.size());
    double decrease = 0;
    for (std::size_t k = 0; k < values.size(); ++k) {
      const double median = outputs_[k].compute_median();
      if (has_previous) decrease += outputs_[k].compute_decrease(values[k] / unit_, median);
      values[k] = median * unit_;
    }
    return decrease;
  }

 private:
  /// Up to this size the threshold search is exact too.
  static constexpr Index kMaxExactRows = 48;
  /// With one output, a record is then two vectors of eight floats.
  static constexpr Index kQuantileCount = 13;

  void read_outputs(Samples samples) {
    outputs_.resize(y_->cols());
    for (Index k = 0; k < y_->cols(); ++k) {
      outputs_[k].assign(samples, y_->data() + k, y_->cols(), k == 0);
    }
  }

  /// Writes the candidates minus the node's median. They are all other values if those fit.
  static void choose_candidates(const WeightedValues& values, Index row_count,
                                std::span<double> offsets) {
    const Index median = values.median_index();
    const Index count = std::ssize(offsets);
    if (values.size() - 1 <= count) {
      for (Index k = 0; k < count; ++k) {
        const Index index = k + (k >= median ? 1 : 0);
        offsets[k] = values.value(index < values.size() ? index : median) - values.value(median);
      }
      return;
    }
    const Index lower_count = std::clamp(count / 2, count - (values.size() - 1 - median), count);
    // The larger the node, the smaller the shift of a median that is more than noise.
    const double uniformity = std::min(1.0, 10 / std::sqrt(static_cast<double>(row_count)));
    double* out = offsets.data();
    for (const Index step : {-1, 1}) {
      const Index side_size = step < 0 ? median : values.size() - 1 - median;
      const Index side_count =
          step < 0 ? std::min(lower_count, median) : count - (out - offsets.data());
      const double start = values.get_weight_below(step < 0 ? median : median + 1);
      const double end = values.get_weight_below(step < 0 ? 0 : values.size());
      for (Index k = 1, distance = 0; k <= side_count; ++k) {
        const double uniform = static_cast<double>(k) / (static_cast<double>(side_count) + 0.5);
        const double fraction = uniform * (uniformity + (1 - uniformity) * uniform);
        const Index index = values.find_index(start + fraction * (end - start));
        distance = std::clamp((index - median) * step, distance + 1, side_size - (side_count - k));
        *out++ = values.value(median + step * distance) - values.value(median);
      }
    }
  }

  /// A row at `y` lowers the error by |y| - |y - c| if the median moves from 0 to the candidate c.
  /// The clamped form of that stays accurate for outliers.
  template <int kLanes>
  WEALD_INLINE void write_output(Samples samples, Index output, Index count, double inverse_scale,
                                 Labels& labels) const {
    using V = simd::Floats<kLanes>;
    // Copies, which the stores cannot alias.
    const WeightedValues& values = outputs_[output];
    const WeightedValues::Point* const points = values.points();
    const std::uint32_t* const indices = values.indices();
    const double median = values.value(values.median_index());
    const double inverse_total = 1 / values.get_weight_below(values.size());
    const float* const candidates = &labels.candidates[output * count];
    const Index first_slot = Labels::kFirst + labels.label_count() + output * count;
    const Index width = labels.width();
    // With one output the records are written in order, so a vector may spill into the next.
    const Index vector_end = labels.label_count() == 1 ? count : count - count % kLanes;
    float* record = labels.record(0);
    for (Index i = 0; i < std::ssize(samples); ++i, record += width) {
      const WeightedValues::Point* point = points + indices[i];
      const float weight = samples[i].weight;
      const double rank = point[0].weight_below + point[1].weight_below;
      const double y = (point->value - median) * inverse_scale;
      const auto twice_y = static_cast<float>(2 * simd::max(simd::min(y, 1.0), -1.0));
      const auto compute_decrease = [=]<class T>(const T& candidate) WEALD_KERNEL {
        const T size = simd::max(candidate, -candidate);
        const T decrease = candidate < 0.0F ? candidate - twice_y : twice_y - candidate;
        return weight * simd::max(simd::min(decrease, size), -size);
      };
      record[Labels::kWeight] = weight;
      record[Labels::kCount] = 1;
      record[Labels::kFirst + output] = weight * static_cast<float>(rank * inverse_total - 1);
      Index k = 0;
      for (; k < vector_end; k += kLanes) {
        simd::store(record + first_slot + k, compute_decrease(simd::load<V>(candidates + k)));
      }
#pragma GCC unroll 1
      for (; k < count; ++k) record[first_slot + k] = compute_decrease(candidates[k]);
    }
  }

  double unit_;
  std::shared_ptr<const Matrix> y_;
  std::shared_ptr<const std::vector<std::uint32_t>> order_;
  std::vector<WeightedValues> outputs_;
  Buffer<double> offsets_;
};

}  // namespace weald::detail
