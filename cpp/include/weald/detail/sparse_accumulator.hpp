// A sum of sparse vectors, whose cost follows their non-zeros and not their length.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "weald/detail/buffer.hpp"
#include "weald/detail/simd.hpp"

namespace weald::detail {

class SparseAccumulator {
 public:
  /// Resets to a zero vector of at least `size` elements.
  void clear(Index size) {
    for (const std::uint32_t index : indices()) dense_[index] = 0;
    count_ = 0;
    indices_.ensure_capacity(size + 1);
    if (std::ssize(dense_) >= size) return;
    reserve_large(dense_, size);
    dense_.resize(size);
  }

  /// Adds the positive `get_value(i)` to element `indices[i]`, for each `i`.
  template <class Indices, class GetValue>
  void add(const Indices indices, const GetValue get_value) {
    double* dense = dense_.data();
    std::uint32_t* listed = indices_.data();
    Index count = count_;
    for (Index i = 0; i < std::ssize(indices); ++i) {
      const std::uint32_t index = indices[i];
      const auto previous_bits = simd::load<std::uint64_t>(dense + index);
      dense[index] += get_value(i);
      listed[count] = index;
      count += previous_bits == 0 ? 1 : 0;
    }
    count_ = count;
  }

  /// Ignores a value that is not positive.
  void add(std::uint32_t index, double value) {
    if (value > 0) add(std::span(&index, 1), [=](Index) { return value; });
  }

  /// Replaces each non-zero by `get_value(index, value)`, and removes those that become zero.
  template <class GetValue>
  void update(const GetValue& get_value) {
    for (const std::uint32_t index : std::span(indices_.data(), std::exchange(count_, 0))) {
      dense_[index] = get_value(index, dense_[index]);
      indices_[count_] = index;
      count_ += dense_[index] != 0 ? 1 : 0;
    }
  }

  /// The non-zeros, in the order in which they were first added.
  [[nodiscard]] std::span<const std::uint32_t> indices() const {
    return {indices_.data(), static_cast<std::size_t>(count_)};
  }
  double operator[](std::uint32_t index) const { return dense_[index]; }
  /// Only one of `indices()` may be modified.
  double& operator[](std::uint32_t index) { return dense_[index]; }

 private:
  std::vector<double> dense_;
  Buffer<std::uint32_t> indices_;
  Index count_ = 0;
};

}  // namespace weald::detail
