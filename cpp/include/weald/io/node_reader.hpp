// Reads the nodes of a tree from a model file, and checks that they form one.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>
#include <vector>

#include "weald/io/array_reader.hpp"
#include "weald/io/layout.hpp"
#include "weald/limits.hpp"
#include "weald/tree/tree_builder.hpp"

namespace weald::detail {

struct SplitArrays {
  ArrayReader flags, columns, thresholds, level_sets;
};

inline void require_indices_below(const char* name, std::span<const std::uint32_t> indices,
                                  Index bound) {
  // The comparisons vectorize better than a maximum does.
  const auto limit = static_cast<std::uint32_t>(bound - 1);
  std::uint32_t has_excess = 0;
  for (const std::uint32_t index : indices) has_excess |= static_cast<std::uint32_t>(index > limit);
  if (has_excess == 0) return;
  require_format(false, name, " must be below ", bound, ", got ", std::ranges::max(indices));
}

inline std::uint32_t count_thresholds(std::span<const std::uint8_t> flags) {
  std::uint32_t count = 0;
  for (const std::uint8_t node_flags : flags) count += node_flags & kThresholdSplit;
  return count;
}

inline void skip_nodes(SplitArrays& input, Index node_count) {
  Index threshold_count = 0;
  input.flags.read_chunks<std::uint8_t>(
      node_count, [&](auto flags) { threshold_count += count_thresholds(flags); });
  input.columns.skip(node_count / 2);
  input.thresholds.skip(threshold_count);
  for (Index split = threshold_count; split < node_count / 2; ++split) {
    input.level_sets.skip(input.level_sets.read_value<std::uint32_t>());
  }
}

/// Takes the nodes in chunks. It separates a chunk's leaves from its splits without a branch.
class NodeReader {
 public:
  /// `tree` has its `leaf_starts`.
  NodeReader(SplitArrays& input, Index column_count, Tree& tree)
      : input_(input), column_count_(column_count), tree_(tree), encoder_(tree, column_count) {}

  void read_nodes() {
    const Index node_count = 2 * tree_.leaf_count() - 1;
    input_.flags.require_elements(node_count);
    tree_.nodes.resize(node_count);
    tree_.threshold_suffixes.resize(node_count / 2);
    input_.flags.read_chunks<std::uint8_t>(node_count, [&](auto flags) { read_chunk(flags); });
    tree_.wide_nodes.shrink_to_fit();
    tree_.level_lists.shrink_to_fit();
  }

 private:
  static constexpr Index kMaxCount = ArrayReader::kMaxChunkCount;

  void read_chunk(std::span<const std::uint8_t> flags) {
    std::uint32_t split_indices[kMaxCount];
    std::uint32_t leaf_indices[kMaxCount];
    std::uint8_t split_flags[kMaxCount];
    Index split_count = 0;
    Index leaf_count = 0;
    PreorderIndexer indexer = std::move(indexer_);  // a local stays in registers
    for (const std::uint8_t node_flags : flags) {
      require_format(!indexer.is_complete(), "a tree is complete before its last node");
      split_indices[split_count] = leaf_indices[leaf_count] = indexer.add_node(node_flags != 0);
      split_flags[split_count] = node_flags;
      split_count += static_cast<Index>(node_flags != 0);
      leaf_count += static_cast<Index>(node_flags == 0);
    }
    indexer_ = std::move(indexer);
    require_format(split_rank_ + split_count < tree_.leaf_count(), "a tree of ", tree_.nodes.size(),
                   " nodes must have ", tree_.leaf_count() - 1, " splits, got at least ",
                   split_rank_ + split_count);
    store_leaves(std::span(leaf_indices, leaf_count));
    store_splits(split_indices, std::span(split_flags, split_count));
  }

  void store_leaves(std::span<const std::uint32_t> indices) {
    auto leaf = static_cast<std::uint32_t>(leaf_count_);
    leaf_count_ += std::ssize(indices);
    const std::uint32_t* starts = tree_.leaf_starts.data();
    for (Node* nodes = tree_.nodes.data(); const std::uint32_t index : indices) {
      nodes[index] = Node::make_leaf(leaf, starts[leaf] == starts[leaf + 1]);
      ++leaf;
    }
  }

  void store_splits(const std::uint32_t* indices, std::span<const std::uint8_t> flags) {
    std::uint32_t column_buffer[kMaxCount];
    double threshold_buffer[kMaxCount];
    const std::span columns(column_buffer, flags.size());
    input_.columns.read_into(columns);
    require_indices_below("split_columns", columns, column_count_);
    input_.thresholds.read_into(std::span(threshold_buffer, count_thresholds(flags)));
    const double* threshold = threshold_buffer;
    auto rank = static_cast<std::uint32_t>(split_rank_);
    split_rank_ += std::ssize(flags);
    const SplitEncoder encoder = encoder_;
    for (std::size_t i = 0; i < flags.size(); ++i, ++rank) {
      const bool missing_right = (flags[i] & kMissingGoesRight) != 0;
      if ((flags[i] & ~kMissingGoesRight) == kThresholdSplit) {
        require_format(!std::isnan(*threshold), "thresholds must not be NaN");
        encoder.store_split(indices[i], rank, columns[i], *threshold++, missing_right);
      } else {
        require_format((flags[i] & ~kMissingGoesRight) == kLevelSplit,
                       "nodes must be 0, 1, 2, 5 or 6, got ", flags[i]);
        encoder_.store_split(indices[i], rank, columns[i], read_level_set(), missing_right);
      }
    }
  }

  std::span<const std::uint32_t> read_level_set() {
    input_.level_sets.read_vector(input_.level_sets.read_value<std::uint32_t>(), levels_);
    require_format(!levels_.empty() &&
                       std::ranges::adjacent_find(levels_, std::greater_equal()) == levels_.end(),
                   "a set of ", levels_.size(), " levels is empty or not strictly ascending");
    require_indices_below("level_sets", levels_, kMaxLevels);
    return levels_;
  }

  SplitArrays& input_;
  Index column_count_;
  Tree& tree_;
  SplitEncoder encoder_;
  PreorderIndexer indexer_;
  Index split_rank_ = 0;
  Index leaf_count_ = 0;
  std::vector<std::uint32_t> levels_;
};

}  // namespace weald::detail
