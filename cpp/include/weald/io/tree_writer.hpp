// Adds the arrays that a forest's trees share to a model file.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <vector>

#include "weald/io/bags.hpp"
#include "weald/io/layout.hpp"
#include "weald/io/projections.hpp"

namespace weald::detail {

/// An argument for `ArchiveWriter` that appends `get_values(tree)` for each tree.
template <class GetValues>
auto make_tree_producer(const Forest& forest, GetValues get_values) {
  return [&forest, get_values](const auto& append) {
    for (const auto& tree : forest.trees) append(std::invoke(get_values, *tree));
  };
}

using SplitChunk = std::span<const Tree::SplitPosition>;

inline void write_node_flags(const Forest& forest, ArchiveOutput& output) {
  std::vector<std::uint8_t> flags;
  for (const auto& tree : forest.trees) {
    flags.assign(tree->nodes.size(), 0);
    tree->visit_split_chunks([&](SplitChunk splits) {
      const Node* nodes = tree->nodes.data();
      std::uint8_t* out = flags.data();
      for (const auto [index, position] : splits) {
        const Node node = nodes[index];
        const SplitNode* wide = node.is_wide() ? &tree->wide_nodes[node.wide_index()] : nullptr;
        const bool missing_right = wide != nullptr ? wide->missing_right() : node.missing_right();
        const bool has_levels = wide != nullptr && wide->is_categorical();
        out[position] = (has_levels ? kLevelSplit : kThresholdSplit) |
                        kMissingGoesRight * static_cast<int>(missing_right);
      }
    });
    output.write_bytes(flags.data(), flags.size());
  }
}

inline void write_thresholds(const Forest& forest, ArchiveOutput& output) {
  for (const auto& tree : forest.trees) {
    const std::uint32_t* suffix = tree->threshold_suffixes.data();
    tree->visit_split_chunks([&](SplitChunk splits) {
      double thresholds[Tree::kMaxSplitChunkSize];
      double* out = thresholds;
      for (const auto& split : splits) {
        if (const Node node = tree->nodes[split.index]; !node.is_wide()) {
          *out++ = to_value(node.restore_threshold(*suffix));
        } else if (const SplitNode& wide = tree->wide_nodes[node.wide_index()];
                   !wide.is_categorical()) {
          *out++ = wide.threshold();
        }
        ++suffix;
      }
      output.write_bytes(thresholds, (out - thresholds) * sizeof(double));
    });
  }
}

inline void write_columns(const Forest& forest, Index element_size, ArchiveOutput& output) {
  for (const auto& tree : forest.trees) {
    tree->visit_split_chunks([&](SplitChunk splits) {
      std::uint32_t columns[Tree::kMaxSplitChunkSize];
      std::uint32_t* out = columns;
      for (const auto& split : splits) *out++ = tree->get_column(tree->nodes[split.index]);
      output.write_values<std::uint32_t>(std::span(columns, out), element_size);
    });
  }
}

inline void write_splits(ArchiveWriter& archive, const Forest& forest) {
  std::uint64_t split_count = 0;
  std::uint64_t level_split_count = 0;
  Index max_projection_count = 0;
  for (const auto& tree : forest.trees) {
    if (tree->projections)
      max_projection_count = std::max(max_projection_count, tree->projections->size());
    split_count += tree->nodes.size() / 2;
    level_split_count += std::ranges::count_if(tree->wide_nodes, &SplitNode::is_categorical);
  }
  const std::uint8_t column_size =
      ArchiveWriter::count_bytes(forest.column_count + max_projection_count - 1);
  archive.add_elements("thresholds", 8 | kFloatingPoint, split_count - level_split_count,
                       std::bind_front(write_thresholds, std::cref(forest)));
  archive.add_elements("nodes", 1, 2 * split_count + forest.size(),
                       std::bind_front(write_node_flags, std::cref(forest)));
  archive.add_elements("split_columns", column_size, split_count,
                       std::bind_front(write_columns, std::cref(forest), column_size));
  archive.add_integers("level_sets", [&forest](const auto& append) {
    std::vector<std::uint32_t> level_sets;
    for (const auto& tree : forest.trees) {
      level_sets.clear();
      for (const SplitNode& split : tree->wide_nodes) {
        if (!split.is_categorical()) continue;
        level_sets.push_back(static_cast<std::uint32_t>(split.level_count()));
        split.append_levels(tree->level_lists.data(), level_sets);
      }
      append(level_sets);
    }
  });
  archive.add_array<float>("gains", make_tree_producer(forest, &Tree::gains));
}

inline void write_leaves(ArchiveWriter& archive, const Forest& forest) {
  const auto get_sizes = [](const Tree& tree) { return view_differences(tree.leaf_starts); };
  archive.add_integers("leaf_sizes", make_tree_producer(forest, get_sizes));
  archive.add_integers("members", forest.row_count - 1, make_tree_producer(forest, &Tree::members));
  if (std::ranges::all_of(forest.trees,
                          [](const auto& tree) { return tree->masses.has_counts(); })) {
    const auto get_counts = [](const Tree& tree) -> auto& { return tree.masses.counts(); };
    std::uint32_t max_count = 0;
    for (const auto& tree : forest.trees) max_count |= get_counts(*tree).decoder().mask;
    archive.add_integers("masses", max_count, make_tree_producer(forest, get_counts));
  } else {
    archive.add_array<float>("masses", make_tree_producer(forest, &Tree::masses));
  }
  archive.add_array<double>("values", make_tree_producer(forest, &Tree::values));
}

inline void write_held_out_leaves(ArchiveWriter& archive, const Forest& forest) {
  const auto has_none = [](const auto& tree) { return tree->held_out_rows.empty(); };
  if (std::ranges::all_of(forest.trees, has_none)) return;
  const auto get_count = [](const Tree& tree) { return std::array{tree.held_out_rows.size()}; };
  archive.add_integers("held_out_counts", make_tree_producer(forest, get_count));
  archive.add_integers("held_out_gaps", [&forest](const auto& append) {
    for (const auto& tree : forest.trees) {
      if (tree->held_out_rows.empty()) continue;
      append(std::span(tree->held_out_rows).first(1));
      append(view_differences(tree->held_out_rows));
    }
  });
  archive.add_integers("held_out_leaves", make_tree_producer(forest, &Tree::held_out_leaves));
}

inline void write_trees(ArchiveWriter& archive, const Forest& forest) {
  const auto get_header = [](const Tree& tree) {
    return std::array<std::uint64_t, 6>{tree.seed,          tree.group,         tree.nodes.size(),
                                        tree.masses.size(), tree.values.size(), tree.gains.size()};
  };
  archive.add_array<std::uint64_t>("trees", make_tree_producer(forest, get_header));
  write_splits(archive, forest);
  write_projections(archive, forest);
  write_leaves(archive, forest);
  write_held_out_leaves(archive, forest);
  write_bags(archive, forest);
}

}  // namespace weald::detail
