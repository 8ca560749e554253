// Responses with each output sorted once, so that any row's weights can be sorted quickly.
#pragma once

#include <span>
#include <vector>

#include "weald/data/radix_sorter.hpp"
#include "weald/detail/checks.hpp"
#include "weald/detail/parallel.hpp"
#include "weald/prediction/bit_sorter.hpp"

namespace weald::detail {

inline void require_ascending(const char* name, std::span<const double> grid) {
  for (Index i = 0; i < std::ssize(grid); ++i) {
    // The first value is compared with itself, which only NaN fails.
    require(grid[i] >= grid[i > 0 ? i - 1 : 0], name, " must be ascending and not NaN, got ",
            grid[i], " at index ", i);
  }
}

class SortedResponses {
 public:
  struct Atom {
    double value;
    std::uint32_t row;
  };

  /// Sorts the first `output_count` columns.
  SortedResponses(const MatrixView& y, Index output_count, const Context& context)
      : row_count_(y.rows()),
        output_count_(output_count),
        atoms_(row_count_ * output_count),
        ranks_(row_count_ * output_count) {
    const ParallelJob job{"sorting", output_count, 20.0 * static_cast<double>(atoms_.size())};
    parallel_for(context, job, [&](Index k) {
      std::uint32_t rank = 0;
      for (const std::uint32_t row : argsort_rows(y, k)) {
        atoms_[k * row_count_ + rank] = {y(row, k), row};
        ranks_[k * row_count_ + row] = rank++;
      }
    });
  }

  [[nodiscard]] Index rows() const { return row_count_; }
  [[nodiscard]] Index outputs() const { return output_count_; }
  [[nodiscard]] std::span<const Atom> atoms(Index output) const {
    return std::span(atoms_).subspan(output * row_count_, row_count_);
  }

  /// The row's index in `atoms(output)`.
  [[nodiscard]] std::uint32_t get_rank(Index output, Index row) const {
    return ranks_[output * row_count_ + row];
  }

  /// The ranks of distinct rows, ascending.
  std::span<const std::uint32_t> sort_ranks(Index output, std::span<const std::uint32_t> rows,
                                            BitSorter& sorter) const {
    return sorter.sort(rows, row_count_,
                       [ranks = &ranks_[output * row_count_]](Index row) { return ranks[row]; });
  }

 private:
  Index row_count_ = 0;
  Index output_count_ = 0;
  std::vector<Atom> atoms_;
  std::vector<std::uint32_t> ranks_;
};

}  // namespace weald::detail
