// Conditional means with a group of columns left out, from the same forest.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include "weald/detail/checks.hpp"
#include "weald/detail/simd.hpp"
#include "weald/explain/projected_cells.hpp"
#include "weald/prediction/moments.hpp"

namespace weald::detail {

using ColumnGroups = std::vector<std::vector<std::uint32_t>>;

/// Starts from the unprojected sums, and corrects only the queries whose path splits on a group.
class ProjectedMeans {
 public:
  /// `training` is the table that the forest was fitted on; `y` has any columns to average.
  ProjectedMeans(const Forest& forest, const Table& training, const MatrixView& y,
                 const Query& query, const ColumnGroups& groups)
      : forest_(forest),
        training_(training),
        query_(query),
        equation_(make_mean_equation(forest, y)),
        column_groups_(forest.column_count),
        group_count_(std::ssize(groups)),
        stride_(ceil_div(equation_.moment_count(), 4) * 4),
        moments_(Matrix::Zero(forest.row_count, stride_)) {
    require(training.rows() == forest.row_count && training.columns() == forest.column_count,
            "training must have the forest's shape ", forest.row_count, " x ", forest.column_count,
            ", got ", training.rows(), " x ", training.columns());
    query.validate(forest);
    require(!forest.has_projections(), "a projected forest requires splits on single columns");
    for (std::uint32_t group = 0; group < groups.size(); ++group) {
      for (const std::uint32_t column : groups[group]) {
        require_in_range("the columns in groups", Index{column}, 0, forest.column_count - 1);
        auto& column_groups = column_groups_[column];
        if (column_groups.empty() || column_groups.back() != group) column_groups.push_back(group);
      }
    }
    for (Index row = 0; row < forest.row_count; ++row) {
      equation_.add_row(row, forest.row_weight(row), &moments_(row, 0));
    }
  }

  /// Writes groups × rows × outputs means.
  void compute_means(const Context& context, double* out) {
    const Index row_count = query_.rows();
    if (row_count == 0) return;
    const Index size = group_count_ * row_count * stride_;
    corrections_.ensure_capacity(size);
    parallel_for_rows(context, {"projecting", size, static_cast<double>(size)},
                      [corrections = corrections_.data()](Index i) { corrections[i] = 0; });
    const Index tree_count = query_.tree_count(forest_);
    const Index tree_bytes = 8 * (forest_.trees[0]->leaf_count() * stride_ + row_count);
    const Index batch_size =
        std::clamp<Index>((Index{1} << 24) / tree_bytes, context.thread_count(), 1024);
    Index first_slot = 0;
    const Context nested_context = context.make_nested("projecting", first_slot, tree_count);
    for (; first_slot < tree_count; first_slot += batch_size) {
      context.report_progress("projecting", first_slot, tree_count);
      add_trees({first_slot, std::min(tree_count, first_slot + batch_size)}, nested_context);
    }
    const MomentCollector unprojected(forest_, equation_);
    const auto solve_block = [&](const Block& block, Workspace& workspace) {
      unprojected.sum_trees(block, workspace);
      solve_means(block, workspace, out);
    };
    for_each_block(forest_, query_, context, unprojected.cost(), solve_block);
  }

 private:
  /// The data of one tree that all groups share.
  struct TreeData {
    const Tree* tree = nullptr;
    std::vector<std::uint32_t> query_leaves;
    std::vector<std::uint32_t> queries;       // those with a usable leaf, sorted by leaf
    std::vector<std::uint32_t> query_starts;  // of each leaf
    std::vector<double> leaf_moments;
    std::vector<Range> leaf_ranges;  // of each node
    /// (group, node) for each split on the group that has no ancestor on the same group.
    std::vector<std::pair<std::uint32_t, std::uint32_t>> first_splits;
  };

  void add_trees(Range slots, const Context& context) {
    std::vector<std::uint32_t> tree_indices(slots.size());
    tree_data_.resize(slots.size());
    for (Index i = 0; i < slots.size(); ++i) {
      tree_indices[i] = static_cast<std::uint32_t>(query_.tree_index(slots.begin + i));
      tree_data_[i].tree = forest_.trees[tree_indices[i]].get();
      tree_data_[i].query_leaves.resize(query_.rows());
    }
    Query batch = query_;
    batch.trees = tree_indices;
    for_each_block(forest_, batch, context, {}, [&](const Block& block, Workspace&) {
      for (Index i = 0; i < block.tree_count; ++i) {
        std::copy_n(block.get_leaves(i), block.size(),
                    &tree_data_[i].query_leaves[block.rows.begin]);
      }
    });
    const double nanoseconds =
        30.0 * static_cast<double>(slots.size() * (forest_.row_count + query_.rows()));
    run_workers(context, {"projecting", slots.size(), nanoseconds}, [&](const StopFlag&) {
      return [&, subtree_ends = std::vector<std::uint32_t>(group_count_)](Index i) mutable {
        sort_queries(tree_data_[i]);
        find_first_splits(tree_data_[i], subtree_ends);
      };
    });
    run_workers(context, {"projecting", group_count_, 10 * nanoseconds}, [&](const StopFlag& stop) {
      return [&, cells = ProjectedCells(training_, query_.x, stop)](Index group) mutable {
        for (const TreeData& data : tree_data_) {
          stop.throw_if_requested();
          correct_sums(data, static_cast<std::uint32_t>(group), cells, stop);
        }
      };
    });
  }

  void sort_queries(TreeData& data) const {
    const Tree& tree = *data.tree;
    data.query_starts.assign(tree.leaf_count() + 2, 0);
    for (const std::uint32_t leaf : data.query_leaves) {
      if ((leaf & kUnusable) == 0) ++data.query_starts[leaf + 2];
    }
    std::partial_sum(data.query_starts.begin(), data.query_starts.end(), data.query_starts.begin());
    data.queries.resize(data.query_starts.back());
    for (std::uint32_t query = 0; query < data.query_leaves.size(); ++query) {
      const std::uint32_t leaf = data.query_leaves[query];
      if ((leaf & kUnusable) == 0) data.queries[data.query_starts[leaf + 1]++] = query;
    }
    data.leaf_moments.assign(tree.leaf_count() * stride_, 0);
    for (Index leaf = 0; leaf < tree.leaf_count(); ++leaf) {
      if (data.query_starts[leaf] == data.query_starts[leaf + 1]) continue;
      equation_.compute_leaf_moments(tree, leaf, &data.leaf_moments[leaf * stride_]);
    }
  }

  void find_first_splits(TreeData& data, std::vector<std::uint32_t>& subtree_ends) const {
    const std::span<const Node> nodes = data.tree->nodes;
    std::vector<Range>& ranges = data.leaf_ranges;
    ranges.resize(nodes.size());
    for (Index i = std::ssize(nodes) - 1; i >= 0; --i) {
      const Index left = i + data.tree->get_offset(nodes[i]);
      ranges[i] = nodes[i].is_leaf()
                      ? Range{nodes[i].leaf_index(), Index{nodes[i].leaf_index()} + 1}
                      : Range{ranges[left].begin, ranges[left + 1].end};
    }
    // In preorder, a node descends from an earlier one iff its leaves start before that one's end.
    data.first_splits.clear();
    data.tree->visit_preorder([&](const Node& node, Index) {
      if (node.is_leaf()) return;
      const auto node_index = static_cast<std::uint32_t>(&node - nodes.data());
      for (const std::uint32_t group : column_groups_[data.tree->get_column(node)]) {
        if (ranges[node_index].begin < subtree_ends[group]) continue;
        subtree_ends[group] = static_cast<std::uint32_t>(ranges[node_index].end);
        data.first_splits.emplace_back(group, node_index);
      }
    });
    for (const auto& split : data.first_splits) subtree_ends[split.first] = 0;
    std::ranges::sort(data.first_splits);
  }

  void correct_sums(const TreeData& data, std::uint32_t group, ProjectedCells& cells,
                    const StopFlag& stop) {
    const Tree& tree = *data.tree;
    const auto is_ignored = [&](std::uint32_t column) {
      return std::ranges::find(column_groups_[column], group) != column_groups_[column].end();
    };
    std::vector<std::uint32_t> members;
    std::vector<std::uint32_t> queries;
    auto split = std::ranges::lower_bound(data.first_splits, std::pair(group, 0U));
    for (; split != data.first_splits.end() && split->first == group; ++split) {
      const Range leaves = data.leaf_ranges[split->second];
      queries.assign(data.queries.begin() + data.query_starts[leaves.begin],
                     data.queries.begin() + data.query_starts[leaves.end]);
      if (queries.empty()) continue;
      members.resize(tree.leaf_starts[leaves.end] - tree.leaf_starts[leaves.begin]);
      std::iota(members.begin(), members.end(), tree.leaf_starts[leaves.begin]);
      const auto correct_cell = [&](auto cell, auto cell_queries) {
        stop.throw_if_requested((std::ssize(cell) + std::ssize(cell_queries)) * stride_);
        replace_leaves(data, group, cell, cell_queries);
      };
      cells.for_each_cell(tree, &tree.nodes[split->second], members, queries, is_ignored,
                          correct_cell);
    }
  }

  void replace_leaves(const TreeData& data, Index group, std::span<const std::uint32_t> cell,
                      std::span<const std::uint32_t> queries) {
    using Lanes = simd::Vector<double, 4>;
    const Tree& tree = *data.tree;
    double total_mass = 0;
    for (const std::uint32_t member : cell) total_mass += tree.mass(member);
    simd::dispatch([&, stride = stride_, inverse_mass = 1 / total_mass]<int>() WEALD_KERNEL {
      constexpr Index kChunkSize = 64;
      double* corrections = &corrections_[group * query_.rows() * stride];
      for (Index first = 0; first < stride; first += kChunkSize) {
        const Index count = std::min(kChunkSize, stride - first);
        double mean[kChunkSize];
        for (Index k = 0; k < count; k += 4) simd::store(mean + k, Lanes{});
        for (const std::uint32_t member : cell) {
          const double* moments = moments_.data() + tree.members[member] * stride + first;
          const double weight = tree.mass(member) * inverse_mass;
          for (Index k = 0; k < count; k += 4) {
            simd::store(mean + k,
                        simd::load<Lanes>(mean + k) + simd::load<Lanes>(moments + k) * weight);
          }
        }
        for (const std::uint32_t query : queries) {
          const double* leaf = &data.leaf_moments[data.query_leaves[query] * stride + first];
          double* correction = corrections + query * stride + first;
          for (Index k = 0; k < count; k += 4) {
            const Lanes difference = simd::load<Lanes>(mean + k) - simd::load<Lanes>(leaf + k);
            simd::store(correction + k, simd::load<Lanes>(correction + k) + difference);
          }
        }
      }
    });
  }

  void solve_means(const Block& block, Workspace& workspace, double* out) {
    const Index width = equation_.moment_count();
    workspace.states.resize(equation_.state_size());
    for (Index group = 0; group < group_count_; ++group) {
      block.stop.throw_if_requested(block.size() * width);
      for (Index row = 0; row < block.size(); ++row) {
        const Index index = group * query_.rows() + block.rows.begin + row;
        double* moments = &corrections_[index * stride_];
        const double usable_count = workspace.counts[row] > 0 ? workspace.counts[row] : kNaN;
        for (Index k = 0; k < width; ++k)
          moments[k] = (moments[k] + workspace.sums[row * width + k]) / usable_count;
        equation_.solve(moments, out + index * equation_.outputs(), workspace.states.data());
      }
    }
  }

  const Forest& forest_;
  Table training_;
  Query query_;
  MeanEquation equation_;
  ColumnGroups column_groups_;  // of each column
  Index group_count_;
  Index stride_;
  Matrix moments_;  // of each training row
  Buffer<double> corrections_;
  std::vector<TreeData> tree_data_;
};

}  // namespace weald::detail
