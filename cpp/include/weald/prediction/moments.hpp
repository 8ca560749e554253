// The collector of every estimating equation: average the leaves' moments, then solve once.
#pragma once

#include <algorithm>
#include <span>
#include <type_traits>

#include "weald/detail/checks.hpp"
#include "weald/prediction/blocks.hpp"
#include "weald/prediction/leaf_table.hpp"
#include "weald/tree/error_scale.hpp"

namespace weald::detail {

template <Equation E>
class MomentCollector {
 public:
  /// `tables` is empty, or has one entry for each tree of the forest.
  MomentCollector(const Forest& forest, const E& equation, std::span<const LeafTable> tables = {})
      : forest_(forest), equation_(equation), tables_(tables), width_(equation.moment_count()) {}

  /// Writes rows × outputs estimates and, unless `std_errors` is null, their standard errors.
  void predict_rows(const Query& query, const Context& context, double* out,
                    double* std_errors) const {
    require(std_errors == nullptr || !query.held_out, "a held-out query has no standard errors");
    for_each_block(forest_, query, context, cost(), [&](const Block& block, Workspace& workspace) {
      predict_block(block, workspace, out);
      if (std_errors != nullptr)
        compute_std_errors(block, workspace, std_errors + block.rows.begin * equation_.outputs());
    });
  }

  /// Writes the estimates of the block's rows into those of the whole query.
  void predict_block(const Block& block, Workspace& workspace, double* out) const {
    const Index output_count = equation_.outputs();
    const Index state_size = equation_.state_size();
    sum_trees(block, workspace);
    workspace.states.resize(block.size() * state_size);
    for (Index row = 0; row < block.size(); ++row) {
      double* moments = &workspace.sums[row * width_];
      double* result = out + (block.rows.begin + row) * output_count;
      if (workspace.counts[row] == 0) {
        std::fill_n(result, output_count, kNaN);
        continue;
      }
      for (Index k = 0; k < width_; ++k) moments[k] /= workspace.counts[row];
      equation_.solve(moments, result, &workspace.states[row * state_size]);
    }
  }

  /// Each tree's own estimate, or NaN where the tree is unusable: rows × trees × outputs.
  void predict_by_tree(const Query& query, const Context& context, double* out) const {
    const Index output_count = equation_.outputs();
    for_each_block(forest_, query, context, cost(), [&](const Block& block, Workspace& workspace) {
      double* block_out = out + block.rows.begin * block.tree_count * output_count;
      const Index row_size = block.tree_count * output_count;
      for_each_index(block.size(), row_size, block.stop,
                     [&](Index row) { std::fill_n(block_out + row * row_size, row_size, kNaN); });
      workspace.states.resize(equation_.state_size());
      for (Index slot = 0; slot < block.tree_count; ++slot) {
        for_each_leaf(block, slot, workspace, [&](Index row, const double* moments) {
          equation_.solve(moments, block_out + (row * block.tree_count + slot) * output_count,
                          workspace.states.data());
        });
      }
    });
  }

  /// Stores each row's moment sums in `workspace.sums` and usable tree count in `workspace.counts`.
  void sum_trees(const Block& block, Workspace& workspace) const {
    workspace.sums.assign(block.size() * width_, 0);
    workspace.counts.assign(block.size(), 0);
    const bool has_whole_leaves = block.held_out == nullptr;
    const bool is_one_row = has_whole_leaves && block.size() == 1 && !tables_.empty();
    for (Index slot = is_one_row ? sum_one_row(block, workspace) : 0; slot < block.tree_count;
         ++slot) {
      const LeafTable& table = get_table(block, slot);
      if (kHasClasses && has_whole_leaves && !table.classes.empty()) {
        add_classes(block, slot, table, workspace);
      } else if (has_whole_leaves && !table.dense.empty()) {
        if (width_ == 1) {
          add_dense<1>(block, slot, table, workspace);
        } else if (width_ == 2) {
          add_dense<2>(block, slot, table, workspace);
        } else {
          add_dense<0>(block, slot, table, workspace);
        }
      } else if (has_whole_leaves && !table.starts.empty()) {
        add_sparse(block, slot, table, workspace);
      } else if (has_whole_leaves || !std::is_same_v<E, MeanEquation> ||
                 !block.tree(slot).values.empty()) {
        add_leaves(block, slot, 0, workspace);
      } else if constexpr (std::is_same_v<E, MeanEquation>) {
        add_held_out_means(block, slot, workspace);
      }
    }
  }

  [[nodiscard]] CollectorCost cost() const {
    return {width_ + equation_.state_size(), 20 + static_cast<double>(width_)};
  }

 private:
  static constexpr bool kHasClasses = std::is_same_v<E, ClassEquation>;

  [[nodiscard]] const LeafTable& get_table(const Block& block, Index slot) const {
    static const LeafTable kEmptyTable;
    return tables_.empty() ? kEmptyTable : tables_[block.query.tree_index(slot)];
  }

  /// Adds the leading trees whose tables are dense or have classes, and returns their number. The
  /// first loop is short, so that its cache misses overlap.
  Index sum_one_row(const Block& block, Workspace& workspace) const {
    const Index width = width_;
    Index count = 0;
    for (; count < block.tree_count; ++count) {
      const LeafTable& table = tables_[block.query.tree_index(count)];
      const std::uint32_t leaf = (block.leaves[count] & kUnusable) != 0 ? 0 : block.leaves[count];
      if (kHasClasses && !table.classes.empty()) {
        __builtin_prefetch(&table.classes[leaf]);
      } else if (!table.dense.empty()) {
        __builtin_prefetch(&table.dense[leaf * width]);
      } else {
        break;
      }
    }
    double* sums = workspace.sums.data();
    for (Index slot = 0; slot < count; ++slot) {
      const LeafTable& table = tables_[block.query.tree_index(slot)];
      const std::uint32_t leaf = block.leaves[slot];
      if ((leaf & kUnusable) != 0) continue;
      ++workspace.counts[0];
      if (kHasClasses && !table.classes.empty()) {
        sums[table.classes[leaf]] += 1;
      } else {
#pragma GCC unroll 1
        for (Index k = 0; k < width; ++k) sums[k] += table.dense[leaf * width + k];
      }
    }
    return count;
  }

  void add_classes(const Block& block, Index slot, const LeafTable& table,
                   Workspace& workspace) const {
    const std::uint32_t* leaves = block.get_leaves(slot);
    const std::uint16_t* classes = table.classes.data();
    double* sums = workspace.sums.data();
    std::uint32_t* __restrict counts = workspace.counts.data();
    const Index row_count = block.size();
    const Index width = width_;
    std::uint32_t all_tags = 0;
    for (Index row = 0; row < row_count; ++row) {
      all_tags |= leaves[row];
      counts[row] += ~leaves[row] >> 31;
    }
    if ((all_tags & kUnusable) == 0) {
      for (Index row = 0; row < row_count; ++row) sums[row * width + classes[leaves[row]]] += 1;
      return;
    }
    for (Index row = 0; row < row_count; ++row) {
      const std::uint32_t is_usable = ~leaves[row] >> 31;
      sums[row * width + classes[leaves[row] & -is_usable]] += is_usable;
    }
  }

  template <int kWidth>
  void add_dense(const Block& block, Index slot, const LeafTable& table,
                 Workspace& workspace) const {
    const Index width = kWidth > 0 ? kWidth : width_;
    const auto zero_leaf = static_cast<std::uint32_t>(std::ssize(table.dense) / width - 1);
    const std::uint32_t* leaves = block.get_leaves(slot);
    const double* __restrict dense = table.dense.data();
    double* __restrict sums = workspace.sums.data();
    const Index row_count = block.size();
    const auto add_row = [&](Index row) {
      const double* moments = dense + std::min(leaves[row], zero_leaf) * width;
      for (Index k = 0; k < width; ++k) sums[row * width + k] += moments[k];
    };
    // Each row prefetches a cache line of the next tree's table, if the rows will read most of it.
    const std::span<const double> next =
        get_table(block, std::min(slot + 1, block.tree_count - 1)).dense;
    const Index prefetch_count =
        std::ssize(next) <= 16 * row_count ? std::min(row_count, std::ssize(next) / 8) : 0;
    for (Index row = 0; row < prefetch_count; ++row) {
      __builtin_prefetch(&next[8 * row], 0, 2);
      add_row(row);
    }
#pragma GCC unroll 4
    for (Index row = prefetch_count; row < row_count; ++row) add_row(row);
    std::uint32_t* __restrict counts = workspace.counts.data();
    for (Index row = 0; row < row_count; ++row) counts[row] += ~leaves[row] >> 31;
  }

  /// Adds the moments of the leaves that have at least `min_size` members.
  void add_leaves(const Block& block, Index slot, Index min_size, Workspace& workspace) const {
    for_each_leaf(block, slot, workspace, [&](Index row, const double* moments) {
      const std::uint32_t leaf = block.get_leaves(slot)[row];
      if (min_size > 0 && block.tree(slot).member_range(leaf).size() < min_size) return;
      ++workspace.counts[row];
      for (Index k = 0; k < width_; ++k) workspace.sums[row * width_ + k] += moments[k];
    });
  }

  /// A faster `add_leaves` for held-out means, which the intervals of functionals need many of.
  void add_held_out_means(const Block& block, Index slot, Workspace& workspace) const {
    constexpr Index kMinLargeSize = 64;
    block.stop.throw_if_requested(block.size() * width_);
    const Tree& tree = block.tree(slot);
    const std::uint32_t* leaves = block.get_leaves(slot);
    // Most rows have no leaf, and a branch on that would be mispredicted.
    std::vector<std::uint32_t>& rows = workspace.cache_rows;
    if (std::ssize(rows) < block.size()) rows.resize(block.size());
    Index count = 0;
    for (std::uint32_t row = 0; row < block.size(); ++row) {
      rows[count] = row;
      count += ~leaves[row] >> 31;
    }
    bool has_large_leaf = false;
    for (const Index row : std::span(rows).first(count)) {
      const Range members = tree.member_range(leaves[row]);
      if (members.size() >= kMinLargeSize) {
        has_large_leaf = true;
        continue;
      }
      equation_.add_other_units(forest_, tree, members, block.get_unit(row),
                                &workspace.sums[row * width_]);
      ++workspace.counts[row];
    }
    if (has_large_leaf) add_leaves(block, slot, kMinLargeSize, workspace);
  }

  void add_sparse(const Block& block, Index slot, const LeafTable& table,
                  Workspace& workspace) const {
    block.stop.throw_if_requested(block.size() * width_);
    for (Index row = 0; row < block.size(); ++row) {
      const std::uint32_t leaf = block.get_leaves(slot)[row];
      if ((leaf & kUnusable) != 0) continue;
      ++workspace.counts[row];
      add_entries(table, leaf, &workspace.sums[row * width_]);
    }
  }

  static void add_entries(const LeafTable& table, std::uint32_t leaf, double* moments) {
    for (std::uint32_t i = table.starts[leaf]; i < table.starts[leaf + 1]; ++i) {
      moments[table.entries[i].moment_index] += table.entries[i].value;
    }
  }

  /// Calls `visit(row, moments)` where the tree is usable.
  template <class Visit>
  void for_each_leaf(const Block& block, Index slot, Workspace& workspace,
                     const Visit& visit) const {
    if (block.held_out == nullptr) return for_each_whole_leaf(block, slot, workspace, visit);
    HeldOutMoments& held_out = workspace.held_out_moments;
    held_out.clear();
    for_each_whole_leaf(block, slot, workspace, [&](Index row, const double* moments) {
      held_out.add_row(block, slot, row, moments);
    });
    held_out.for_each_row(block, slot, equation_, visit);
  }

  /// Each leaf is computed at most once, and its moments stay valid until the next call.
  template <class Visit>
  void for_each_whole_leaf(const Block& block, Index slot, Workspace& workspace,
                           const Visit& visit) const {
    block.stop.throw_if_requested(block.size() * width_);
    const std::span<const std::uint32_t> leaves(block.get_leaves(slot), block.size());
    const LeafTable& table = get_table(block, slot);
    if (!table.dense.empty()) {
      for (Index row = 0; row < block.size(); ++row) {
        if ((leaves[row] & kUnusable) == 0) visit(row, &table.dense[leaves[row] * width_]);
      }
      return;
    }
    const Tree& tree = block.tree(slot);
    // A cache entry is valid only if it names an earlier row in this leaf, so none needs clearing.
    if (std::ssize(workspace.cache_rows) < tree.leaf_count())
      workspace.cache_rows.resize(tree.leaf_count());
    workspace.cache.resize(block.size() * width_);
    for (std::uint32_t row = 0; row < leaves.size(); ++row) {
      if ((leaves[row] & kUnusable) != 0) continue;
      std::uint32_t& cache_row = workspace.cache_rows[leaves[row]];
      if (cache_row >= row || leaves[cache_row] != leaves[row]) {
        block.stop.throw_if_requested(tree.member_range(leaves[row]).size() * width_);
        cache_row = row;
        double* moments = &workspace.cache[row * width_];
        std::fill_n(moments, width_, 0.0);
        if (!table.classes.empty()) {
          moments[table.classes[leaves[row]]] = 1;
        } else if (const auto* stored = table.large_leaves.find(leaves[row])) {
          std::ranges::copy(*stored, moments);
        } else if (table.starts.empty()) {
          equation_.compute_leaf_moments(tree, leaves[row], moments);
        } else {
          add_entries(table, leaves[row], moments);
        }
      }
      visit(row, &workspace.cache[cache_row * width_]);
    }
  }

  void compute_std_errors(const Block& block, Workspace& workspace, double* out) const {
    const Index output_count = equation_.outputs();
    const Index state_size = equation_.state_size();
    workspace.bags.reset(block.size(), output_count);
    workspace.scratch.resize(output_count);
    double* influence = workspace.scratch.data();
    for (Index slot = 0; slot < block.tree_count; ++slot) {
      for_each_whole_leaf(block, slot, workspace, [&](Index row, const double* moments) {
        equation_.compute_influence(&workspace.states[row * state_size], moments, influence);
        workspace.bags.add(row, influence);
      });
      if (block.is_group_end(slot)) workspace.bags.end_group();
    }
    const double scale = compute_error_scale(forest_);
    for (Index row = 0; row < block.size(); ++row) {
      for (Index k = 0; k < output_count; ++k)
        *out++ = workspace.bags.std_error(row, k) * scale * equation_.unit(k);
    }
  }

  const Forest& forest_;
  const E& equation_;
  std::span<const LeafTable> tables_;
  Index width_;
};

/// The equation of the mean of `y`, which has any columns and a row for each training row.
inline MeanEquation make_mean_equation(const Forest& forest, const MatrixView& y) {
  require(y.rows() == forest.row_count && y.cols() > 0, "y must have ", forest.row_count,
          " rows and at least 1 column, got ", y.rows(), " x ", y.cols());
  return {y, forest.row_weights};
}

inline void predict_means(const Forest& forest, const MatrixView& y, const Query& query,
                          const Context& context, double* out, double* std_errors = nullptr) {
  const MeanEquation equation = make_mean_equation(forest, y);
  MomentCollector(forest, equation).predict_rows(query, context, out, std_errors);
}

}  // namespace weald::detail
