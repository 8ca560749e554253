// Up to eight projections of a few columns, and their keys for the threshold search.
#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <memory>
#include <numeric>

#include "weald/splitting/candidate_batch.hpp"

namespace weald::detail {

/// Eight components of a rotation have at most this many columns.
inline constexpr Index kMaxBatchColumns = 24;

struct ProjectionBatch {
  Index lane_count = 0;
  Index column_count = 0;
  std::array<std::uint32_t, kMaxBatchColumns> columns{};
  /// For each of `columns`, its weight in each lane. 0 leaves it out.
  std::array<PerLane<float>, kMaxBatchColumns> weights{};
  PerLane<float> gain_factors{1, 1, 1, 1, 1, 1, 1, 1};
  /// The feature of each lane that is already in the finder's list, and otherwise 0.
  PerLane<std::uint32_t> features{};
};

/// The standardized values of a batch's columns.
struct BatchCells {
  const float* cells;
  Index stride;
  const std::uint32_t* offsets;
  bool has_missing;

  [[nodiscard]] const float* get_row(Index row) const { return cells + row * stride; }
};

/// One thread's access to the standardized columns, whether their ranks are dense or sparse.
class CellReader {
 public:
  explicit CellReader(const TrainingColumns& columns)
      : set_(columns.set()), standardized_(columns.standardized()) {
    if (set_.ranks().sparse() == nullptr) return;
    sparse_reader_ = std::make_unique<SparseReader>(*set_.ranks().sparse());
    expanded_.ensure_capacity(set_.rows() * kMaxBatchColumns);
    std::iota(positions_.begin(), positions_.end(), 0U);
  }

  /// The result holds the rows of `samples`, until the next call or a change of `batch.columns`.
  BatchCells read_cells(const ProjectionBatch& batch, Samples samples) {
    const Index count = batch.column_count;
    const bool has_missing = std::any_of(
        batch.columns.begin(), batch.columns.begin() + count,
        [&](Index column) { return standardized_.get_summary(column).missing_fraction > 0; });
    if (!sparse_reader_)
      return {standardized_.cells(), set_.columns(), batch.columns.data(), has_missing};
    for (Index k = 0; k < count; ++k) {
      sparse_reader_->expand_column(batch.columns[k], samples);
      const float* values = standardized_.get_rank_values(batch.columns[k]);
      for (const Sample& sample : samples) {
        expanded_[sample.row * count + k] = values[sparse_reader_->grid().get_rank(sample.row, 0)];
      }
    }
    return {expanded_.data(), count, positions_.data(), has_missing};
  }

  [[nodiscard]] float read_cell(Index row, Index column) const {
    return sparse_reader_
               ? standardized_.get_rank_values(column)[set_.ranks().get_rank(row, column)]
               : standardized_.cells()[row * set_.columns() + column];
  }

 private:
  const TrainingSet& set_;
  const StandardizedColumns& standardized_;
  std::unique_ptr<SparseReader> sparse_reader_;
  Buffer<float> expanded_;
  std::array<std::uint32_t, kMaxBatchColumns> positions_{};
};

/// The keys of a batch, as a table of eight features. A key divides the lane's range in the node
/// into equal steps, which is much faster than ranking. Rows that share one are separated in a
/// descendant, whose range is narrower.
class ProjectionKeys {
 public:
  explicit ProjectionKeys(Index row_count)
      : grid_(sizeof(std::uint16_t), row_count * kBatchLanes, kBatchLanes, 1) {
    features_.fill({.max_rank = kMaxProjectionKey});
    grid_.write([&](void* data) { keys_ = static_cast<std::uint16_t*>(data); });
  }
  ProjectionKeys(const ProjectionKeys&) = delete;
  ProjectionKeys& operator=(const ProjectionKeys&) = delete;

  [[nodiscard]] const FeatureTable& table() const { return table_; }

  void set_key(Index row, Index lane, std::uint32_t key) {
    keys_[row * kBatchLanes + lane] = static_cast<std::uint16_t>(key);
  }

  /// `values` is scratch memory.
  CandidateBatch project_samples(const ProjectionBatch& batch, const BatchCells& cells,
                                 Samples samples, Buffer<float>& values) {
    values.ensure_capacity((std::ssize(samples) + kRowBlock) * kBatchLanes);
    simd::dispatch([&]<int kLanes>() WEALD_KERNEL {
      for (Index lane = 0; lane < kBatchLanes; lane += kLanes) {
        if (cells.has_missing) {
          project_lanes<kLanes, true>(batch, cells, samples, lane, &values[lane]);
        } else {
          project_lanes<kLanes, false>(batch, cells, samples, lane, &values[lane]);
        }
      }
    });
    return {.table = &table_,
            .lane_count = batch.lane_count,
            .features = {0, 1, 2, 3, 4, 5, 6, 7},
            .gain_factors = batch.gain_factors,
            .is_adjacent = true};
  }

 private:
  static constexpr std::uint32_t kMaxProjectionKey = std::numeric_limits<std::uint16_t>::max();
  /// These rows share each load of the weights, and their additions overlap.
  static constexpr Index kRowBlock = 4;

  template <int kLanes, bool kHasMissing>
  WEALD_INLINE void project_lanes(const ProjectionBatch& batch, const BatchCells& cells,
                                  Samples samples, Index lane, float* values) {
    using V = simd::Floats<kLanes>;
    using I = simd::Ints<kLanes>;
    const Index row_count = std::ssize(samples);
    V low = simd::splat<V>(std::numeric_limits<float>::max());
    V high = -low;
    for (Index first = 0; first < row_count; first += kRowBlock) {
      const float* rows[kRowBlock];
      V sums[kRowBlock]{};
#pragma GCC unroll 4
      for (Index i = 0; i < kRowBlock; ++i)
        rows[i] = cells.get_row(samples[std::min(first + i, row_count - 1)].row);
      for (Index k = 0; k < batch.column_count; ++k) {
        const auto weights = simd::load<V>(&batch.weights[k][lane]);
        const std::uint32_t offset = cells.offsets[k];
#pragma GCC unroll 4
        for (Index i = 0; i < kRowBlock; ++i) {
          const V terms = rows[i][offset] * weights;
          sums[i] += kHasMissing ? (weights != 0 ? terms : V{}) : terms;
        }
      }
#pragma GCC unroll 4
      for (Index i = 0; i < kRowBlock; ++i) {
        // In this order of the arguments, NaN is ignored.
        low = simd::min(sums[i], low);
        high = simd::max(sums[i], high);
        simd::store(values + (first + i) * kBatchLanes, sums[i]);
      }
    }
    const V max_step = simd::splat<V>(float{kMaxProjectionKey - 1});
    const V factor = max_step / simd::max(high - low, simd::splat<V>(1e-30F));
    std::uint16_t* keys = keys_ + lane;
    for (const Sample& sample : samples) {
      V steps = (simd::load<V>(values) - low) * factor;
      if constexpr (kHasMissing) steps = simd::max(steps, simd::splat<V>(-1.0F));  // NaN gets key 0
      const I wide_keys = __builtin_convertvector(simd::min(steps, max_step), I) + 1;
      simd::store(keys + Index{sample.row} * kBatchLanes,
                  __builtin_convertvector(wide_keys, simd::Vector<std::uint16_t, kLanes>));
      values += kBatchLanes;
    }
  }

  RankGrid grid_;
  std::uint16_t* keys_ = nullptr;
  PerLane<RankedColumn> features_;
  FeatureTable table_{&grid_, features_.data()};
};

}  // namespace weald::detail
