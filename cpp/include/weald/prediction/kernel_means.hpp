// The mean of a Gaussian kernel under each row's conditional distribution.
#pragma once

#include <algorithm>
#include <numbers>
#include <vector>

#include "weald/detail/simd.hpp"
#include "weald/prediction/distribution_rows.hpp"

namespace weald::detail {

/// exp(x) of doubles up to 0, with a relative error below 1e-13 for results above 1e-300.
template <class V>
WEALD_INLINE V compute_nonpositive_exp(const V& argument) {
  using I = decltype(argument < V{});
  constexpr double kNoFractionBits = 0x1.8p52;
  const V x = simd::max(argument, simd::splat<V>(-700.0));
  const V biased_exponent = x * std::numbers::log2e + (kNoFractionBits + 1023);
  const V r = x - (biased_exponent - (kNoFractionBits + 1023)) * std::numbers::ln2;
  // The Taylor series in Estrin's order, whose terms do not wait for each other.
  const V r2 = r * r;
  const V r4 = r2 * r2;
  const V low = (1 + r) + r2 * (1.0 / 2 + r * (1.0 / 6));
  const V middle = (1.0 / 24 + r * (1.0 / 120)) + r2 * (1.0 / 720 + r * (1.0 / 5040));
  const V high = (1.0 / 40320 + r * (1.0 / 362880)) + r2 * (1.0 / 3628800 + r * (1.0 / 39916800));
  const I power_bits = (simd::load<I>(&biased_exponent) & 0x7ff) << 52;
  return simd::load<V>(&power_bits) * (low + r4 * (middle + r4 * high));
}

/// The kernels exp(-|z - centre|² / 2) of several centres, one in each vector lane.
class GaussianKernels {
 public:
  explicit GaussianKernels(const MatrixView& centres)
      : coordinates_(Matrix::Zero(centres.cols(), ceil_div(centres.rows(), simd::kMaxLanes / 2) *
                                                      (simd::kMaxLanes / 2))) {
    coordinates_.leftCols(centres.rows()) = centres.transpose();
  }

  /// The number of centres, padded to whole vectors.
  [[nodiscard]] Index stride() const { return coordinates_.cols(); }

  /// Writes `stride()` weighted sums over `count` consecutive points.
  void sum_points(const double* points, const double* weights, Index count, const StopFlag& stop,
                  double* sums) const {
    const Index d = coordinates_.rows();
    stop.throw_if_requested(stride() * d);
    simd::dispatch([&]<int kLanes>() WEALD_KERNEL {
      using V = simd::Vector<double, kLanes / 2>;
      for (Index first = 0; first < stride(); first += kLanes / 2) {
        if (count > 1) stop.throw_if_requested(count * d);
        V sum{};
        for (Index i = 0; i < count; ++i) {
          V square{};
          for (Index k = 0; k < d; ++k) {
            const V difference = simd::load<V>(&coordinates_(k, first)) - points[i * d + k];
            square += difference * difference;
          }
          sum += weights[i] * compute_nonpositive_exp(square * -0.5);
        }
        simd::store(sums + first, sum);
      }
    });
  }

 private:
  Matrix coordinates_;
};

/// Writes points × centres values of the kernel.
inline void evaluate_kernels(const MatrixView& points, const MatrixView& centres,
                             const Context& context, double* out) {
  require_size("a centre", centres.cols(), points.cols(), "output");
  const GaussianKernels kernels(centres);
  const auto cost = static_cast<double>(points.rows() * centres.rows() * (3 + points.cols()));
  run_cancellable(context, "predicting", cost, [&](const StopFlag& stop) {
    constexpr double kWeight = 1;
    std::vector<double> values(kernels.stride());
    for (Index row = 0; row < points.rows(); ++row) {
      kernels.sum_points(points.data() + row * points.cols(), &kWeight, 1, stop, values.data());
      std::copy_n(values.begin(), centres.rows(), out + row * centres.rows());
    }
  });
}

/// Writes rows × centres means of exp(-|z - centre|² / 2). A point's coordinate `k` in `z` is
/// `standardize(k, value)`. Equal `parameters` must mean equal functions `standardize`.
template <class Standardize>
void compute_kernel_means(const ResponseIndex& y, const Query& query,
                          const Standardize& standardize, std::span<const double> parameters,
                          const MatrixView& centres, const Context& context, double* out,
                          const Shift& shift = {}) {
  const Index d = y.outputs();
  require_size("a centre", centres.cols(), d, "output");
  const Index count = centres.rows();
  const GaussianKernels kernels(centres);
  const Index stride = kernels.stride();
  const auto collect = [&](const DistributionRow& row, double* result) {
    Workspace& workspace = row.workspace;
    const StopFlag& stop = row.block.stop;
    const RowWeights& weights = workspace.weights;
    const auto members = weights.rows();
    const Index n = std::ssize(members);
    workspace.scratch.resize(stride + n * (d + 1));
    double* sums = workspace.scratch.data();
    double* point_weights = sums + stride;
    double* points = point_weights + n;
    for_each_index(n, d, stop, [&](Index i) {
      point_weights[i] = weights[members[i]];
      for (Index k = 0; k < d; ++k)
        points[i * d + k] = standardize(k, shift.apply(row.index, k, y.values(members[i], k)));
    });
    kernels.sum_points(points, point_weights, n, stop, sums);
    std::copy_n(sums, count, result);
  };
  const std::span<const double> grid(centres.data(), centres.size());
  const CollectorCost cost{1, 100 + 5 * static_cast<double>(stride)};
  fill_distribution_results(
      {y, query, context, shift, "kernel means", {parameters, grid}, true, cost}, count, out,
      collect);
}

}  // namespace weald::detail
