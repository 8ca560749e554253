// The values of one tree's leaves in a game.
#pragma once

#include <ranges>
#include <span>
#include <vector>

#include "weald/explain/shap/game.hpp"
#include "weald/explain/shap/path_tree.hpp"

namespace weald::detail {

class NodeValues {
 public:
  explicit NodeValues(const Game& game) : game_(game) {}

  void assign(const Tree& tree) {
    tree_ = &tree;
    starts_.assign(1, 0);
    moments_.clear();
    for (Index leaf = 0; leaf < tree.leaf_count(); ++leaf) {
      if (tree.member_range(leaf).size() > 0) game_.append_moments(tree, leaf, scratch_, moments_);
      starts_.push_back(std::ssize(moments_));
    }
  }

  [[nodiscard]] std::span<const Moment> get_moments(Index leaf) const {
    return {moments_.data() + starts_[leaf], moments_.data() + starts_[leaf + 1]};
  }

  void select_output(const PathTree& paths, Index output) {
    output_ = output;
    const Index node_count = std::ssize(tree_->nodes);
    is_terminal_.resize(node_count);
    means_.resize(game_.is_linear ? node_count : 0);
    for (Index node = 0; node < node_count; ++node) {
      is_terminal_[node] = static_cast<std::uint8_t>(tree_->nodes[node].is_leaf());
    }
    if (!game_.is_linear) return;
    leaf_values_.resize(tree_->leaf_count());
    for (Index leaf = 0; leaf < tree_->leaf_count(); ++leaf) {
      game_.compute_leaf_values(get_moments(leaf), output, {0, 1}, &leaf_values_[leaf]);
    }
    for (Index node = 0; node < node_count; ++node) {
      means_[node] =
          leaf_values_[tree_->nodes[node].leaf_index() & -std::uint32_t{is_terminal_[node]}];
    }
    for (const PathSplit& split : std::views::reverse(paths.splits())) {
      const Index left = split.get_child(0);
      const double difference = means_[left] - means_[left + 1];
      means_[split.node] = means_[left + 1] + split.fractions[0] * difference;
      is_terminal_[split.node] =
          is_terminal_[left] & is_terminal_[left + 1] & static_cast<int>(difference == 0);
    }
  }

  /// Whether all leaves of the subtree have one value, as most have for one of many classes.
  [[nodiscard]] bool is_terminal(Index node) const { return is_terminal_[node] != 0; }

  /// The cover-weighted mean of the subtree, in a linear game.
  [[nodiscard]] double get_mean(Index node) const { return means_[node]; }

  /// Writes the value of a terminal node for each row.
  WEALD_INLINE void fill(Index node, Range rows, double* out) const {
    if (game_.is_linear) {
      std::fill_n(out, rows.size(), +means_[node]);
    } else {
      game_.compute_leaf_values(get_moments(tree_->nodes[node].leaf_index()), output_, rows, out);
    }
  }

 private:
  const Game& game_;
  const Tree* tree_ = nullptr;
  Index output_ = 0;
  std::vector<Index> starts_;
  std::vector<Moment> moments_;
  std::vector<double> scratch_;
  std::vector<std::uint8_t> is_terminal_;
  std::vector<double> leaf_values_;
  std::vector<double> means_;
};

/// One tree and output, and up to `kMaskSize` rows: the work of one call of a kernel.
struct ShapTile {
  PathTree& paths;
  const NodeValues& values;
  const RowKeys& keys;
  Range rows;
  /// The sums of the first row of `keys`. Those of one column are consecutive.
  double* sums;
  const StopFlag& stop;

  [[nodiscard]] double* get_sums(Index column) const {
    return sums + column * keys.rows() + rows.begin;
  }
};

}  // namespace weald::detail
