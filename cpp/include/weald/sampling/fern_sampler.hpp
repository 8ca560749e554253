// The rows of each fern. A fern costs less than a bootstrap sample of `RowSampler`, so equally
// weighted rows get independent Poisson counts instead, from one random byte each.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <vector>

#include "weald/sampling/row_sampler.hpp"

namespace weald::detail {

/// A row's mass in a fern's sample, and its weight if it is out of bag.
using FernRecord = simd::Vector<double, 2>;

/// One thread's state.
class FernSampler {
 public:
  static constexpr int kDrawn = 0;
  static constexpr int kOutOfBag = 1;

  explicit FernSampler(const SamplingPlan& plan)
      : set_(plan.set),
        sampler_(plan),
        is_poisson_(plan.options.bootstrap && plan.draw_count == set_.rows() &&
                    set_.weights().empty() && !set_.is_clustered()),
        drawn_rows_(8 * ceil_div(set_.rows(), 64)),
        random_bytes_(is_poisson_ ? 8 * ceil_div(set_.rows(), 8) : 0) {
    for (int byte = 0; byte < 256; ++byte) {
      const auto count = std::ranges::upper_bound(kPoissonBounds, byte) - kPoissonBounds.begin();
      poisson_records_[byte] = FernRecord{static_cast<double>(count), count == 0 ? 1.0 : 0.0};
    }
  }

  /// Returns a bit for each sampling unit.
  std::vector<std::uint8_t> draw(Random& random) {
    if (is_poisson_) {
      while (!draw_poisson_counts(random)) {
      }
      return {drawn_rows_.begin(), drawn_rows_.begin() + ceil_div(set_.rows(), 8)};
    }
    TreeSample sample = sampler_.draw(random, 0);
    samples_ = sample.split_samples;
    std::ranges::fill(drawn_rows_, 0);
    for (const Sample& entry : samples_) drawn_rows_[entry.row / 8] |= 1U << entry.row % 8;
    return std::move(sample.in_bag);
  }

  /// A bit for each of the 64 rows from `64 * index` on.
  [[nodiscard]] std::uint64_t get_drawn_rows(Index index) const {
    return simd::load<std::uint64_t>(&drawn_rows_[8 * index]);
  }

  /// Calls `visit(row, record)` for each row.
  template <class Visit>
  void for_each_record(const Visit visit) const {
    const Index row_count = set_.rows();
    if (is_poisson_) {
      const std::uint8_t* bytes = random_bytes_.data();
#pragma GCC unroll 8
      for (Index row = 0; row < row_count; ++row) visit(row, poisson_records_[bytes[row]]);
      return;
    }
    for (const Sample& sample : samples_) visit(sample.row, FernRecord{sample.weight, 0});
    for (Index first = 0; first < row_count; first += 64) {
      for (std::uint64_t rest = ~get_drawn_rows(first / 64); rest != 0; rest &= rest - 1) {
        const Index row = first + std::countr_zero(rest);
        if (row < row_count) visit(row, FernRecord{0, to_sample_weight(set_.weight(row))});
      }
    }
  }

 private:
  /// 256 times the distribution function of Poisson(1).
  static constexpr std::array kPoissonBounds{94, 188, 235, 251, 255};

  /// Returns false if it drew no row.
  bool draw_poisson_counts(Random& random) {
    constexpr std::uint64_t kOnes = 0x0101010101010101;
    constexpr std::uint64_t kHighBits = 128 * kOnes;
    Random local = random;  // which the stores of bytes cannot alias
    std::uint8_t* bytes = random_bytes_.data();
    std::uint8_t* drawn = drawn_rows_.data();
    const Index count = ceil_div(set_.rows(), 8);
    for (Index i = 0; i < count; ++i) {
      const std::uint64_t word = local.bits();
      simd::store(bytes + 8 * i, word);
      // Compares eight bytes with the first bound, and gathers the results in the top byte.
      const std::uint64_t flags = ((word | kHighBits) - kPoissonBounds[0] * kOnes) | word;
      drawn[i] = static_cast<std::uint8_t>((flags & kHighBits) * 0x0002040810204081 >> 56);
    }
    random = local;
    drawn[count - 1] &= 0xff >> (8 * count - set_.rows());
    return std::ranges::any_of(drawn_rows_, [](std::uint8_t bits) { return bits != 0; });
  }

  const TrainingSet& set_;
  RowSampler sampler_;
  bool is_poisson_;
  std::vector<std::uint8_t> drawn_rows_;  // a bitmap
  std::vector<std::uint8_t> random_bytes_;
  std::array<FernRecord, 256> poisson_records_{};
  Samples samples_;
};

}  // namespace weald::detail
