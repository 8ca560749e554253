// A model's estimates for rows in which one or two columns take each point of a grid.
//
// The rows go down each tree together. A split on a grid column sends all of them to both children,
// with the part of the grid that each child takes, so no row is predicted once for each point.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <span>
#include <vector>

#include "weald/detail/buffer.hpp"
#include "weald/model/model.hpp"

namespace weald::detail {

struct GridAxis {
  Index column = -1;
  /// Ascending points are fastest.
  std::vector<Key> points{kMissingKey};
};

/// The second axis varies fastest. A curve leaves the first at its default.
using Grid = std::array<GridAxis, 2>;

inline Index count_cells(const Grid& grid) {
  return std::ssize(grid[0].points) * std::ssize(grid[1].points);
}

/// By row, so that a subtree reuses the cache lines of its few rows for every column.
class RowMajorKeys {
 public:
  RowMajorKeys(const Table& x, Range rows)
      : row_count_(rows.size()), column_count_(x.columns()), keys_(row_count_ * column_count_) {
    x.read(rows, {0, column_count_}, keys_.data(), column_count_, 1);
  }

  [[nodiscard]] Index rows() const { return row_count_; }
  [[nodiscard]] Index columns() const { return column_count_; }
  [[nodiscard]] const Key* data() const { return keys_.data(); }

 private:
  Index row_count_;
  Index column_count_;
  Buffer<Key> keys_;
};

/// Sums the moments of one term's leaves, for each row or for all rows together.
class GridAccumulator {
 public:
  GridAccumulator(const Grid& grid, const RowMajorKeys& keys, const Term& term, bool pools_rows)
      : grid_(grid),
        keys_(keys),
        equation_(*term.equation),
        is_linear_(term.is_linear),
        pools_rows_(pools_rows),
        cell_count_(count_cells(grid)),
        moments_(equation_.moment_count + (is_linear_ ? 0 : 1)),
        pending_moments_(moments_.size()),
        sums_(Matrix::Zero(pools_rows ? 1 : keys.rows(), std::ssize(moments_) * cell_count_)),
        rows_(keys.rows() + kPrefetchDistance),
        right_rows_(keys.rows()) {}

  void add_tree(const Tree& tree) {
    if (tree.members.empty()) return;
    tree_count_ += 1;
    std::iota(rows_.begin(), rows_.end() - kPrefetchDistance, 0);
    stack_.push_back({tree.nodes.data(),
                      {0, keys_.rows()},
                      {{{0, std::ssize(grid_[0].points)}, {0, std::ssize(grid_[1].points)}}}});
    while (!stack_.empty()) {
      Visit visit = stack_.back();
      stack_.pop_back();
      if (descend(tree, visit)) add_leaf(tree, visit);
    }
    flush_pending_moments({});
  }

  void merge(const GridAccumulator& other) {
    sums_ += other.sums_;
    tree_count_ += other.tree_count_;
  }

  /// Adds `factor` times the solutions to `out`: rows × cells × outputs.
  void add_estimates(double factor, double* out) const {
    std::vector<double> means(equation_.moment_count);
    std::vector<double> state(equation_.state_size);
    std::vector<double> estimate(equation_.output_count);
    const double row_count = pools_rows_ ? static_cast<double>(keys_.rows()) : 1;
    for (Index row = 0; row < sums_.rows(); ++row) {
      for (Index cell = 0; cell < cell_count_; ++cell) {
        const auto get_sum = [&](Index k) { return sums_(row, k * cell_count_ + cell); };
        const double count = is_linear_ ? tree_count_ * row_count : get_sum(std::ssize(means));
        for (Index k = 0; k < std::ssize(means); ++k) means[k] = get_sum(k) / count;
        equation_.solve(means.data(), estimate.data(), state.data());
        for (const double value : estimate) *out++ += factor * value;
      }
    }
  }

 private:
  static constexpr Index kPrefetchDistance = 16;
  using Points = std::array<Range, 2>;

  struct Visit {
    const Node* node;
    /// In `rows_`. A subtree permutes them, so they stay the same set.
    Range rows;
    Points points;
  };

  /// Follows one child of each split, and leaves the others on the stack. Returns whether any row
  /// reached the leaf.
  bool descend(const Tree& tree, Visit& visit) {
    const std::uint32_t* levels = tree.level_lists.data();
    while (!visit.node->is_leaf()) {
      const SplitNode split = tree.get_split(visit.node);
      const Node* left = visit.node + split.offset();
      if (split.column() == grid_[0].column || split.column() == grid_[1].column) {
        const Index axis = split.column() == grid_[0].column ? 0 : 1;
        const auto get_child = [&](Index i) {
          return left + static_cast<Index>(split.goes_right(grid_[axis].points[i], levels));
        };
        Range& points = visit.points[axis];
        visit.node = get_child(points.begin);
        for (Index i = points.begin + 1; i < points.end; ++i) {
          if (get_child(i) == visit.node) continue;
          stack_.push_back(visit);
          stack_.back().points[axis].end = points.begin = i;
          visit.node = get_child(i);
        }
        continue;
      }
      const Index middle =
          split.is_categorical()
              ? partition_rows(split, visit.rows,
                               [&](Key key) { return split.goes_right(key, levels); })
              : partition_rows(split, visit.rows,
                               [split](Key key) { return split.exceeds_threshold(key); });
      visit.node = left + static_cast<Index>(middle == visit.rows.begin);
      if (middle > visit.rows.begin && middle < visit.rows.end) {
        stack_.push_back({left + 1, {middle, visit.rows.end}, visit.points});
        visit.rows.end = middle;
      }
    }
    return (visit.node->leaf_tag() & kUnusable) == 0;
  }

  /// Returns the index of the first row that goes right.
  template <class GoesRight>
  Index partition_rows(const SplitNode& split, Range range, const GoesRight& goes_right) {
    const Key* keys = keys_.data() + split.column();
    const Index stride = keys_.columns();
    std::uint32_t* rows = rows_.data();
    std::uint32_t* right_rows = right_rows_.data();
    Index right_count = 0;
    for (Index i = range.begin; i < range.end; ++i) {
      const std::uint32_t row = rows[i];
      __builtin_prefetch(keys + rows[i + kPrefetchDistance] * stride);
      rows[i - right_count] = right_rows[right_count] = row;
      right_count += static_cast<Index>(goes_right(keys[row * stride]));
    }
    std::copy_n(right_rows, right_count, rows + range.end - right_count);
    return range.end - right_count;
  }

  void add_leaf(const Tree& tree, const Visit& visit) {
    std::ranges::fill(moments_, 0);
    if (!is_linear_) moments_.back() = 1;
    equation_.compute_leaf_moments(tree, visit.node->leaf_index(), moments_.data());
    if (!pools_rows_) {
      for (Index i = visit.rows.begin; i < visit.rows.end; ++i) {
        add_moments(moments_, rows_[i], visit.points);
      }
      return;
    }
    if (visit.points != pending_points_) flush_pending_moments(visit.points);
    for (std::size_t k = 0; k < moments_.size(); ++k) {
      pending_moments_[k] += moments_[k] * static_cast<double>(visit.rows.size());
    }
  }

  void flush_pending_moments(const Points& next_points) {
    add_moments(pending_moments_, 0, std::exchange(pending_points_, next_points));
    std::ranges::fill(pending_moments_, 0);
  }

  void add_moments(const std::vector<double>& moments, Index row, const Points& points) {
    const auto [lines, indices] = points;
    const Index line_size = std::ssize(grid_[1].points);
    double* cells = &sums_(row, 0);
    for (const double value : moments) {
      for (Index line = lines.begin; line < lines.end && value != 0; ++line) {
        for (Index j = indices.begin; j < indices.end; ++j) cells[line * line_size + j] += value;
      }
      cells += cell_count_;
    }
  }

  const Grid& grid_;
  const RowMajorKeys& keys_;
  const AnyEquation& equation_;
  bool is_linear_;
  bool pools_rows_;
  Index cell_count_;
  double tree_count_ = 0;
  /// Unless the term is linear, the last counts the usable trees.
  std::vector<double> moments_;
  /// Of pooled rows: the sum over consecutive leaves that have the same points.
  std::vector<double> pending_moments_;
  Points pending_points_{};
  /// Rows × (moments · cells).
  Matrix sums_;
  std::vector<std::uint32_t> rows_;
  std::vector<std::uint32_t> right_rows_;
  std::vector<Visit> stack_;
};

/// Whether `predict_on_grid` supports the model.
inline bool has_grid_estimates(const Decomposition& parts) {
  return parts.is_exact && !parts.terms.empty() &&
         std::ranges::none_of(parts.terms,
                              [](const Term& term) { return term.forest->has_projections(); });
}

/// Whether `average_on_grid` does.
inline bool has_grid_averages(const Decomposition& parts) {
  return has_grid_estimates(parts) && parts.min_estimates.empty() &&
         std::ranges::all_of(parts.terms, &Term::is_linear);
}

/// Writes rows × cells × outputs estimates.
inline void predict_on_grid(const Model& model, const Table& x, const Grid& grid,
                            const Context& context, double* out) {
  const Decomposition parts = model.state().predictor->decompose();
  require(has_grid_estimates(parts), "model type '", model.type().name,
          "' is no sum of terms on single columns");
  const Index cell_count = count_cells(grid);
  const Index width = cell_count * model.outputs();
  const Index values_per_row =
      x.columns() + cell_count * (parts.terms[0].equation->moment_count + 1);
  const Index block_size = std::max<Index>(
      1, std::min(ceil_div(x.rows(), context.thread_count()), (Index{1} << 18) / values_per_row));
  const ParallelJob job{"predicting", ceil_div(x.rows(), block_size),
                        100 * static_cast<double>(x.rows() * model.forest().size())};
  run_workers(context, job, [&](const StopFlag& stop) {
    return [&](Index block) {
      const Range rows = Range::make_chunk(block, block_size, x.rows());
      const RowMajorKeys keys(x, rows);
      const std::span estimates(out + rows.begin * width, rows.size() * width);
      std::ranges::fill(estimates, 0);
      for (const Term& term : parts.terms) {
        GridAccumulator accumulator(grid, keys, term, false);
        for (Index i = term.trees.begin; i < term.trees.end; ++i) {
          stop.throw_if_requested();
          accumulator.add_tree(*term.forest->trees[i]);
        }
        accumulator.add_estimates(term.factor, estimates.data());
      }
      for (Index i = 0; i < std::ssize(estimates); ++i) {
        estimates[i] = parts.clip(i % model.outputs(), estimates[i]);
      }
    };
  });
}

/// Returns the mean over the rows of `predict_on_grid`: cells × outputs.
inline Matrix average_on_grid(const Model& model, const Table& x, const Grid& grid,
                              const Context& context) {
  constexpr Index kMaxChunkCount = 16;
  const Decomposition parts = model.state().predictor->decompose();
  require(has_grid_averages(parts), "model type '", model.type().name, "' is no sum of trees");
  Matrix means = Matrix::Zero(count_cells(grid), model.outputs());
  // Neither the batches nor the chunks of trees depend on the threads.
  const Index batch_size = std::max<Index>(16, (Index{1} << 21) / x.columns());
  Index first = 0;
  const Context nested = context.make_nested("predicting", first, x.rows());
  for (; first < x.rows(); first += batch_size) {
    const RowMajorKeys keys(x, {first, std::min(first + batch_size, x.rows())});
    for (const Term& term : parts.terms) {
      const Index count = std::min(kMaxChunkCount, term.trees.size());
      std::vector chunks(count, GridAccumulator(grid, keys, term, true));
      const ParallelJob job{"predicting", count,
                            50 * static_cast<double>(keys.rows() * term.trees.size())};
      run_workers(nested, job, [&](const StopFlag& stop) {
        return [&](Index chunk) {
          for (Index i = term.trees.begin + chunk; i < term.trees.end; i += count) {
            stop.throw_if_requested();
            chunks[chunk].add_tree(*term.forest->trees[i]);
          }
        };
      });
      for (Index chunk = 1; chunk < count; ++chunk) chunks[0].merge(chunks[chunk]);
      const double fraction = static_cast<double>(keys.rows()) / static_cast<double>(x.rows());
      chunks[0].add_estimates(term.factor * fraction, means.data());
    }
  }
  return means;
}

}  // namespace weald::detail
