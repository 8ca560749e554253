// Takes many rows or trees to their leaves at once.
#pragma once

#include <algorithm>
#include <bit>
#include <span>

#include "weald/tree/lane_kernel.hpp"
#include "weald/tree/short_keys.hpp"
#include "weald/tree/tree.hpp"

namespace weald::detail {

/// The steps of the first round, and of the later ones.
struct StepSchedule {
  int first_round;
  int later_rounds;

  /// Few traversals end before the depth of a balanced tree. But if a tree has far more leaves than
  /// there are rows, its lower nodes are not cached, and each is prefetched one round earlier.
  static StepSchedule choose(const Tree& tree, Index row_count) {
    const auto compute_depth = [](Index leaf_count) {
      return static_cast<int>(std::bit_width(static_cast<std::uint32_t>(leaf_count)));
    };
    if (tree.leaf_count() < 12 * row_count + 256)
      return {compute_depth(tree.leaf_count()) * 5 / 4 + 1, 4};
    return {std::max(compute_depth(row_count) + 2, 7), 1};
  }
};

/// What a batch may meet. Each costs instructions in every step.
struct BatchFeatures {
  bool has_missing = false;
  bool has_long_offsets = false;
  bool has_wide_nodes = false;
  /// The kernels cannot serve such a batch.
  bool has_projections = false;

  void add_tree(const Tree& tree) {
    has_long_offsets |= tree.has_long_offsets;
    has_projections |= tree.projections != nullptr;
    has_wide_nodes |= !tree.wide_nodes.empty();
  }
};

/// A traversal is a chain of dependent loads, and its exit branch is hard to predict. So traversals
/// are interleaved in rounds of a few branchless steps, and those that have ended are then removed.
/// Each writes the tag of its leaf to `leaves[output]`.
class TraversalBatch {
 public:
  void ensure_capacity(Index count) {
    nodes_.ensure_capacity(count + kLaneCount);
    keys_.ensure_capacity(count + kLaneCount);
    outputs_.ensure_capacity(count + kLaneCount);
  }

  void start_traversal(Index index, const Node* node, const ShortKey* keys, std::uint32_t output) {
    nodes_[index] = node;
    keys_[index] = keys;
    outputs_[index] = output;
  }

  /// Finishes the first `count` traversals, and meanwhile prefetches `next_nodes`. `find_child`
  /// serves ties and wide nodes.
  [[gnu::noinline]] void finish(Index count, BatchFeatures features, StepSchedule schedule,
                                std::span<const Node> next_nodes, std::uint32_t* leaves,
                                const FindChild& find_child) {
    const Kernel kernel =
        features.has_long_offsets ? choose_kernel<true>(features) : choose_kernel<false>(features);
    const Index prefetch_count = std::ssize(next_nodes) * kLaneCount / (count + 1) + 1;
    const auto advance_all = [&](Traversals chunk, Index size, int step_count) {
      pad_lanes(chunk, size);
      for (Index first = 0; first < size; first += kLaneCount) {
        prefetch_nodes(next_nodes, prefetch_count);
        kernel.advance_lanes(chunk.drop(first), step_count, find_child);
      }
    };
    if (schedule.later_rounds == 1) {
      advance_all(get_traversals(), count, schedule.first_round);
      return kernel.finish_singly(get_traversals(), count, leaves, find_child);
    }
    for (Index first = 0; first < count; first += kChunkSize) {
      const Traversals chunk = get_traversals().drop(first);
      Index size = std::min(kChunkSize, count - first);
      int later_rounds = schedule.later_rounds;
      for (int step_count = schedule.first_round; size > 0; step_count = later_rounds) {
        advance_all(chunk, size, step_count);
        const Index active_count = remove_finished(chunk, size, leaves);
        // Deep, unbalanced trees would spend their time on the removal.
        if (8 * active_count > 7 * size) later_rounds = std::min(2 * later_rounds, kMaxStepCount);
        size = active_count;
      }
    }
  }

  /// For rows without short keys: `find_child(node, output)` takes every step.
  template <class Function>
  [[gnu::noinline]] void finish_in_place(Index count, std::uint32_t* leaves,
                                         const Function& find_child) {
    take_single_steps(get_traversals(), count, leaves,
                      [&](const Node* node, const ShortKey*, std::uint32_t output) {
                        return find_child(node, output);
                      });
  }

 private:
  /// The keys of so many rows stay cached from one round to the next.
  static constexpr Index kChunkSize = Index{29} * kLaneCount;
  static constexpr int kMaxStepCount = 16;

  struct Kernel {
    void (*advance_lanes)(const Traversals&, int, const FindChild&);
    void (*finish_singly)(Traversals, Index, std::uint32_t*, const FindChild&);
  };

  template <class Lanes>
  static Kernel make_kernel() {
    return {Lanes::advance_lanes, [](Traversals traversals, Index count, std::uint32_t* leaves,
                                     const FindChild& find_child) {
              take_single_steps(traversals, count, leaves,
                                [&](const Node* node, const ShortKey* keys, std::uint32_t output) {
                                  return Lanes::take_step(node, keys, output, find_child);
                                });
            }};
  }

  template <bool kLongOffsets>
  static Kernel choose_kernel(BatchFeatures features) {
    if (features.has_wide_nodes) return make_kernel<LaneKernel<true, kLongOffsets, true>>();
    return features.has_missing ? make_kernel<LaneKernel<true, kLongOffsets, false>>()
                                : make_kernel<LaneKernel<false, kLongOffsets, false>>();
  }

  Traversals get_traversals() { return {nodes_.data(), keys_.data(), outputs_.data()}; }

  static void pad_lanes(Traversals traversals, Index count) {
    static constexpr Node kLeaf = Node::make_leaf(0, true);
    static constexpr ShortKey kKey = 0;
    for (Index i = count; i % kLaneCount != 0; ++i) {
      traversals.nodes[i] = &kLeaf;
      traversals.keys[i] = &kKey;
      traversals.outputs[i] = 0;
    }
  }

  /// Prefetches up to `count` of the `nodes`, and removes them.
  static void prefetch_nodes(std::span<const Node>& nodes, std::size_t count) {
    count = std::min(count, nodes.size());
    for (std::size_t i = 0; i < count; i += 64 / sizeof(Node)) __builtin_prefetch(&nodes[i], 0, 2);
    nodes = nodes.subspan(count);
  }

  /// For steps that miss the cache: each node is prefetched a whole round before it is read.
  template <class Advance>
  static void take_single_steps(Traversals traversals, Index count, std::uint32_t* leaves,
                                const Advance& advance) {
    const auto step = [&](const Node* node, const ShortKey* keys, std::uint32_t output) {
      node = advance(node, keys, output);
      __builtin_prefetch(node);
      return node;
    };
    while (count > 0) count = advance_and_remove(traversals, count, leaves, step);
  }

  [[gnu::noinline]] static Index remove_finished(Traversals traversals, Index count,
                                                 std::uint32_t* leaves) {
    return advance_and_remove(
        traversals, count, leaves,
        [](const Node* node, const ShortKey*, std::uint32_t) { return node; });
  }

  /// Removes the traversals that are at a leaf, and returns the number of the others.
  template <class Advance>
  static Index advance_and_remove(Traversals traversals, Index count, std::uint32_t* leaves,
                                  const Advance& advance) {
    const auto [nodes, keys, outputs] = traversals;
    Index active_count = 0;
#pragma GCC unroll 2
    for (Index i = 0; i < count; ++i) {
      const Node node = *nodes[i];
      const ShortKey* row_keys = keys[i];
      const std::uint32_t output = outputs[i];
      nodes[active_count] = advance(nodes[i], row_keys, output);
      keys[active_count] = row_keys;
      outputs[active_count] = output;
      leaves[output] = node.leaf_tag();
      active_count += static_cast<Index>(!node.is_leaf());
    }
    return active_count;
  }

  Buffer<const Node*> nodes_;
  Buffer<const ShortKey*> keys_;
  Buffer<std::uint32_t> outputs_;
};

}  // namespace weald::detail
