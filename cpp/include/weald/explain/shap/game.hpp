// A sum of trees whose Shapley values explain one part of an estimate.
#pragma once

#include <algorithm>
#include <memory>
#include <numeric>
#include <span>
#include <vector>

#include "weald/model/decomposition.hpp"
#include "weald/prediction/blocks.hpp"

namespace weald::detail {

/// One entry of a leaf's sparse vector of moments.
struct Moment {
  Index index;
  double value;
};

/// A leaf's value is linear in its moments. Where the estimate is no sum of trees, the coefficients
/// depend on the explained row. The values at that row then exceed their base expectation by the
/// estimate minus the base value.
class Game {
 public:
  Game(const Forest& source, Range tree_range, Index moments, bool linear = false)
      : forest(source), trees(tree_range), moment_count(moments), is_linear(linear) {}
  Game(const Game&) = delete;
  Game& operator=(const Game&) = delete;
  virtual ~Game() = default;

  /// `leaf` has members. `scratch` is empty, or as the previous call left it.
  virtual void append_moments(const Tree& tree, Index leaf, std::vector<double>& scratch,
                              std::vector<Moment>& moments) const = 0;

  /// Takes the expected sum of the trees' moments where no column is known, and adds the estimate
  /// at that sum to `base_values`.
  virtual void set_base(std::vector<double> sums, std::span<double> base_values) = 0;

  /// The doubles that `linearize` keeps for each row.
  [[nodiscard]] virtual Index count_row_values() const { return 0; }

  /// Prepares the calls below, whose rows are those of `query`.
  virtual void linearize(const Query& /*query*/, const Context& /*context*/) {}

  virtual void compute_leaf_values(std::span<const Moment> moments, Index output, Range rows,
                                   double* out) const = 0;

  /// Converts one row's Shapley values to the units of the estimate.
  virtual void finish_row(Index /*row*/, Index /*output*/, std::span<double> /*values*/) const {}

  const Forest& forest;
  const Range trees;
  const Index moment_count;
  /// Whether the leaf values are the same for all rows.
  const bool is_linear;
};

using Games = std::vector<std::unique_ptr<Game>>;

/// Calls `add(row, moment)` for the moments of each row's leaves, in the order of the trees.
/// Different rows may run on different threads.
template <class Add>
void for_each_moment(const Game& game, Query query, const Context& context, const Add& add) {
  std::vector<std::uint32_t> indices(game.trees.size());
  std::iota(indices.begin(), indices.end(), game.trees.begin);
  query.trees = indices;
  for_each_block(game.forest, query, context, {1, 200}, [&](const Block& block, Workspace&) {
    std::vector<Moment> moments;
    std::vector<double> scratch;
    std::vector<std::uint64_t> leaf_rows(block.size());
    for (Index slot = 0; slot < block.tree_count; ++slot) {
      // Sorting lets the rows of a large leaf share its moments.
      for (Index row = 0; row < block.size(); ++row) {
        leaf_rows[row] = std::uint64_t{block.get_leaves(slot)[row]} << 32 | row;
      }
      std::ranges::sort(leaf_rows);
      std::uint64_t last_leaf = kUnusable;
      for (const std::uint64_t leaf_row : leaf_rows) {
        const std::uint64_t leaf = leaf_row >> 32;
        if ((leaf & kUnusable) != 0) break;
        if (std::exchange(last_leaf, leaf) != leaf) {
          moments.clear();
          game.append_moments(block.tree(slot), leaf, scratch, moments);
        }
        block.stop.throw_if_requested(std::ssize(moments));
        const Index row = block.rows.begin + static_cast<std::uint32_t>(leaf_row);
        for (const Moment& moment : moments) add(row, moment);
      }
    }
  });
}

/// A game that stores a coefficient for each output, moment and row.
class TableGame : public Game {
 public:
  TableGame(const Forest& source, Range tree_range, Index moments, Index output_count)
      : Game(source, tree_range, moments), output_count_(output_count) {}

  [[nodiscard]] Index count_row_values() const override {
    return (output_count_ + 1) * moment_count;
  }

  void linearize(const Query& query, const Context& context) override {
    row_count_ = query.rows();
    Matrix sums = Matrix::Zero(row_count_, moment_count);
    for_each_moment(*this, query, context,
                    [&](Index row, Moment moment) { sums(row, moment.index) += moment.value; });
    coefficients_.resize(output_count_ * moment_count, row_count_);
    const double nanoseconds = 20 * static_cast<double>(coefficients_.size());
    parallel_for(context, {"linearizing", row_count_, nanoseconds}, [&](Index row) {
      const Matrix coefficients = compute_coefficients(row, &sums(row, 0));
      coefficients_.col(row) = coefficients.reshaped<Eigen::RowMajor>();
    });
  }

  void compute_leaf_values(std::span<const Moment> moments, Index output, Range rows,
                           double* out) const override {
    simd::dispatch([&]<int>() WEALD_KERNEL {
      double* __restrict values = out;
      const Index count = rows.size();
      std::fill_n(values, count, 0.0);
      for (const auto [index, value] : moments) {
        const double* coefficients = &coefficients_(output * moment_count + index, rows.begin);
        for (Index row = 0; row < count; ++row) values[row] += value * coefficients[row];
      }
    });
  }

 private:
  /// Outputs × moments, from the sums of the row's moments over the trees.
  [[nodiscard]] virtual Matrix compute_coefficients(Index row, const double* sums) const = 0;

  Index output_count_;
  Index row_count_ = 0;
  Matrix coefficients_;
};

}  // namespace weald::detail
