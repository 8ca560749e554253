// A faster traversal of trees whose nodes at each depth share one split, as those of ferns do. It
// applies each split to a whole column of keys, and looks the leaves up by the resulting bits.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "weald/prediction/blocks.hpp"

namespace weald::detail {

class ObliviousTrees {
 public:
  explicit ObliviousTrees(const Forest& forest)
      : forest_(forest),
        has_masks_(forest.column_count),
        is_valid_(forest.column_count <= kMaxColumnCount) {
    for (const auto& tree : forest.trees) is_valid_ = is_valid_ && add_tree(*tree);
  }

  /// Whether the forest has such trees, and `query` gains from them.
  [[nodiscard]] bool can_serve(const Query& query) const {
    return is_valid_ && query.rows() >= 32 && query.workspace == nullptr && !query.held_out;
  }

  /// As the function of this name. `Collect` takes a block and a workspace.
  template <class Collect>
  void for_each_block(const Query& query, const Context& context, CollectorCost cost,
                      const Collect& collect) const {
    const Index tree_count = query.tree_count(forest_);
    const Index block_size =
        std::clamp<Index>(std::min({(Index{1} << 18) / tree_count, (Index{1} << 17) / cost.width,
                                    ceil_div(query.rows(), context.thread_count())}),
                          1, kMaxBlockSize);
    const ParallelJob job{"predicting", ceil_div(query.rows(), block_size),
                          5 * static_cast<double>(query.rows() * tree_count)};
    run_workers(context, job, [&](const StopFlag& stop) {
      return [&, workspace = Workspace(), keys = BlockKeys(),
              leaves = Buffer<std::uint32_t>(block_size * tree_count)](Index item) mutable {
        const Range rows = Range::make_chunk(item, block_size, query.rows());
        read_keys(query.x, rows, keys);
        for (Index slot = 0; slot < tree_count; ++slot) {
          find_leaves(query, query.tree_index(slot), rows, keys, &leaves[slot * rows.size()]);
        }
        collect(Block{forest_, query, rows, tree_count, leaves.data(), stop}, workspace);
      };
    });
  }

 private:
  static constexpr Index kMaxDepth = 10;
  static constexpr Index kMaxColumnCount = 1024;
  static constexpr Index kMaxBlockSize = 256;

  struct Level {
    SplitNode split;
    /// Of a split on categories.
    std::vector<std::uint32_t> categories;
    /// A bit for each of them, or 0 if they do not fit.
    std::uint64_t mask = 0;
  };

  struct CodedTree {
    std::vector<Level> levels;
    /// For each code, whose highest bit is the root's direction.
    std::vector<std::uint32_t> leaf_tags;
  };

  /// Columns × rows.
  struct BlockKeys {
    std::vector<Key> keys;
    /// In the columns with masks: the bit of the row's category, or 0.
    std::vector<std::uint64_t> category_bits;
  };

  /// Returns false if the tree is of another kind.
  bool add_tree(const Tree& tree) {
    if (tree.projections != nullptr) return false;
    CodedTree& coded = trees_.emplace_back();
    std::vector<const Node*> nodes{tree.nodes.data()};  // of each code so far
    std::vector<const Node*> children;
    std::vector<std::uint32_t> categories;
    while (!std::ranges::all_of(nodes, &Node::is_leaf)) {
      if (std::ssize(coded.levels) == kMaxDepth) return false;
      std::optional<Level> level;
      children.clear();
      for (const Node* node : nodes) {
        children.push_back(node + tree.get_offset(*node));
        children.push_back(children.back() + (node->is_leaf() ? 0 : 1));
        if (node->is_leaf()) continue;
        const SplitNode split = tree.get_split(node);
        categories.clear();
        if (split.is_categorical()) split.append_levels(tree.level_lists.data(), categories);
        if (!level) level = Level{split, categories};
        const SplitNode& first = level->split;
        if (split.column() != first.column() || split.missing_right() != first.missing_right() ||
            categories != level->categories ||
            (categories.empty() && split.threshold() != first.threshold())) {
          return false;
        }
      }
      if (!level->categories.empty() && level->categories.back() < 64) {
        for (const std::uint32_t code : level->categories) level->mask |= std::uint64_t{1} << code;
        has_masks_[level->split.column()] = true;
      }
      coded.levels.push_back(std::move(*level));
      nodes.swap(children);
    }
    for (const Node* leaf : nodes) coded.leaf_tags.push_back(leaf->leaf_tag());
    return true;
  }

  void read_keys(const Table& x, Range rows, BlockKeys& block) const {
    block.keys.resize(x.columns() * rows.size());
    block.category_bits.resize(block.keys.size());
    x.read(rows, {0, x.columns()}, block.keys.data(), 1, rows.size());
    for (Index column = 0; column < x.columns(); ++column) {
      for (Index i = column * rows.size(); has_masks_[column] && i < (column + 1) * rows.size();
           ++i) {
        const double code = to_value(block.keys[i]);
        const bool is_valid = code >= 0 && code < 64 && code == static_cast<int>(code);
        block.category_bits[i] = is_valid ? std::uint64_t{1} << static_cast<int>(code) : 0;
      }
    }
  }

  void find_leaves(const Query& query, Index tree_index, Range rows, const BlockKeys& block,
                   std::uint32_t* leaves) const {
    const Tree& tree = *forest_.trees[tree_index];
    const CodedTree& coded = trees_[tree_index];
    const Index row_count = rows.size();
    simd::dispatch([&]<int>() WEALD_KERNEL {
      std::uint64_t codes[kMaxBlockSize];
      std::fill_n(codes, row_count, 0);
      for (const Level& level : coded.levels) {
        const SplitNode split = level.split;
        const auto append_bits = [&](const std::uint64_t* values, const auto goes_right)
                                     WEALD_KERNEL {
                                       values += split.column() * row_count;
                                       for (Index i = 0, count = row_count; i < count; ++i)
                                         codes[i] = 2 * codes[i] + (goes_right(values[i]) ? 1 : 0);
                                     };
        if (level.categories.empty()) {
          append_bits(block.keys.data(), [=](Key key) { return split.exceeds_threshold(key); });
        } else if (const std::uint64_t mask = level.mask; mask == 0) {
          append_bits(block.keys.data(),
                      [&](Key key) { return split.goes_right(key, tree.level_lists.data()); });
        } else if (split.missing_right()) {
          append_bits(block.category_bits.data(),
                      [=](std::uint64_t bit) { return (bit & mask) == 0; });
        } else {
          append_bits(block.category_bits.data(),
                      [=](std::uint64_t bit) { return (bit & mask) != 0; });
        }
      }
      const std::uint32_t* tags = coded.leaf_tags.data();
      for (Index i = 0; i < row_count; ++i) leaves[i] = tags[codes[i]];
    });
    for (Index i = 0; query.out_of_bag && i < row_count; ++i) {
      leaves[i] |=
          -static_cast<std::uint32_t>(forest_.is_in_bag(tree, query.training_row(rows.begin + i)));
    }
  }

  const Forest& forest_;
  std::vector<bool> has_masks_;  // for each column
  std::vector<CodedTree> trees_;
  bool is_valid_;
};

}  // namespace weald::detail
