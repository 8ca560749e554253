// Runs a kernel over the trees of a game, on several threads.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "weald/explain/shap/interventional.hpp"
#include "weald/explain/shap/path_dependent.hpp"
#include "weald/explain/shap_options.hpp"

namespace weald::detail {

/// Each row adds fixed chunks of the trees in order. So even one row uses several threads, and its
/// result depends on neither the threads nor the other rows.
class GameSolver {
 public:
  GameSolver(Game& game, ShapMethod method, const std::optional<RowKeys>& background,
             Index output_count)
      : game_(game),
        method_(method),
        background_(background),
        output_count_(output_count),
        width_(game.forest.column_count *
               (method == ShapMethod::interactions ? game.forest.column_count : 1)) {
    for (Index i = game.trees.begin; i < game.trees.end; ++i) {
      node_count_ += std::ssize(game.forest.trees[i]->nodes);
    }
    chunk_count_ = count_chunks(width_ * output_count);
  }

  /// The doubles that `solve_rows` keeps for each row.
  [[nodiscard]] Index count_row_values() const {
    return chunk_count_ * width_ * output_count_ + game_.count_row_values();
  }

  [[nodiscard]] double estimate_row_nanoseconds() const {
    const Index pass_count = background_ ? ceil_div(background_->rows(), kMaskSize) : 1;
    return 4 * static_cast<double>(node_count_) * static_cast<double>(output_count_ * pass_count);
  }

  /// The expected sums of the trees' moments over the rows of `background`.
  [[nodiscard]] std::vector<double> sum_base_moments(const Table& background,
                                                     const Context& context) const {
    std::vector<double> sums(game_.moment_count);
    Workspace workspace;
    Query query(background);
    query.workspace = &workspace;  // one thread, and so one order
    for_each_moment(game_, query, context,
                    [&](Index, Moment moment) { sums[moment.index] += moment.value; });
    for (double& sum : sums) sum /= static_cast<double>(background.rows());
    return sums;
  }

  /// The same where each leaf has the probability of its cover.
  [[nodiscard]] std::vector<double> sum_base_moments(const Context& context) const {
    const Index count = count_chunks(game_.moment_count);
    Matrix sums = Matrix::Zero(count, game_.moment_count);
    const ParallelJob job{"explaining", count, 10 * static_cast<double>(node_count_)};
    run_workers(context, job, [&](const StopFlag& stop) {
      return [&, values = NodeValues(game_)](Index chunk) mutable {
        std::vector<double> masses;
        std::vector<double> chunk_sums(game_.moment_count);
        for_each_tree(chunk, count, stop, [&](const Tree& tree) {
          values.assign(tree);
          compute_leaf_masses(tree, masses);
          const double inverse_mass = 1 / std::accumulate(masses.begin(), masses.end(), 0.0);
          for (Index leaf = 0; leaf < tree.leaf_count(); ++leaf) {
            const double cover = masses[leaf] * inverse_mass;
            for (const auto [index, value] : values.get_moments(leaf)) {
              chunk_sums[index] += cover * value;
            }
          }
        });
        std::ranges::copy(chunk_sums, &sums(chunk, 0));
      };
    });
    for (Index chunk = 1; chunk < count; ++chunk) sums.row(0) += sums.row(chunk);
    return {sums.data(), sums.data() + sums.cols()};
  }

  /// Returns (outputs · width) × rows Shapley values, for the rows of the last `linearize`.
  [[nodiscard]] Matrix solve_rows(const RowKeys& keys, const Context& context) const {
    // Larger blocks share the preparation of a tree, and smaller ones balance the threads.
    const Index min_block_count = ceil_div(Index{4} * context.thread_count(), chunk_count_);
    const Index block_size =
        kMaskSize * std::clamp<Index>(keys.rows() / (kMaskSize * min_block_count), 1, 8);
    const Index block_count = ceil_div(keys.rows(), block_size);
    std::vector<Matrix> sums(chunk_count_, Matrix::Zero(output_count_ * width_, keys.rows()));
    const ParallelJob job{"explaining", block_count * chunk_count_,
                          estimate_row_nanoseconds() * static_cast<double>(keys.rows() + 8)};
    run_workers(context, job, [&](const StopFlag& stop) {
      return [&, worker = Worker(*this)](Index item) mutable {
        const Index chunk = item % chunk_count_;
        const Range rows = Range::make_chunk(item / chunk_count_, block_size, keys.rows());
        for_each_tree(chunk, chunk_count_, stop, [&](const Tree& tree) {
          add_tree(tree, keys, rows, worker, stop, sums[chunk]);
        });
      };
    });
    for (Index chunk = 1; chunk < chunk_count_; ++chunk) sums[0] += sums[chunk];
    return std::move(sums[0]);
  }

 private:
  struct Worker {
    explicit Worker(const GameSolver& solver)
        : paths(solver.game_.forest.column_count),
          values(solver.game_),
          path_dependent(
              solver.method_ == ShapMethod::interactions ? solver.game_.forest.column_count : 0) {
      if (solver.background_) interventional.emplace(*solver.background_);
    }

    PathTree paths;
    NodeValues values;
    PathDependentKernel path_dependent;
    std::optional<InterventionalKernel> interventional;
  };

  /// Each chunk has its own `sum_count` sums, which must cost little time and memory.
  [[nodiscard]] Index count_chunks(Index sum_count) const {
    const Index count = std::min(node_count_ / 16, Index{1} << 16) / sum_count;
    return std::clamp<Index>(count, 1, std::min<Index>(game_.trees.size(), 16));
  }

  /// Skips the trees without members, which predict no row.
  void for_each_tree(Index chunk, Index chunk_count, const StopFlag& stop,
                     FunctionRef<const Tree&> visit) const {
    for (Index i = game_.trees.begin + chunk; i < game_.trees.end; i += chunk_count) {
      stop.throw_if_requested();
      if (!game_.forest.trees[i]->members.empty()) visit(*game_.forest.trees[i]);
    }
  }

  void add_tree(const Tree& tree, const RowKeys& keys, Range rows, Worker& worker,
                const StopFlag& stop, Matrix& sums) const {
    if (tree.nodes.size() == 1) return;
    worker.paths.assign(tree);
    worker.values.assign(tree);
    // The kernels' memory is proportional to the rows times the depth.
    const Index tile_size =
        std::clamp<Index>((Index{1} << 14) / worker.paths.depth(), 1, kMaskSize);
    for (Index output = 0; output < output_count_; ++output) {
      worker.values.select_output(worker.paths, output);
      for (Index first = rows.begin; first < rows.end; first += tile_size) {
        const ShapTile tile{worker.paths,
                            worker.values,
                            keys,
                            {first, std::min(first + tile_size, rows.end)},
                            &sums(output * width_, 0),
                            stop};
        if (worker.interventional) {
          worker.interventional->add_values(tile);
        } else if (method_ == ShapMethod::path_changes) {
          add_path_changes(tile);
        } else {
          worker.path_dependent.add_values(tile);
        }
      }
    }
  }

  Game& game_;
  ShapMethod method_;
  const std::optional<RowKeys>& background_;
  Index output_count_;
  Index width_;
  Index node_count_ = 0;
  Index chunk_count_;
};

}  // namespace weald::detail
