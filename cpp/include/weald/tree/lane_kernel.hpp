// The innermost loop of a traversal: a few steps in each of several independent lanes.
#pragma once

#include <functional>
#include <limits>

#include "weald/tree/node.hpp"

namespace weald::detail {

/// With more, x86-64 runs out of registers.
inline constexpr int kLaneCount = 9;

/// Takes a split and a traversal's output index, and returns the child for the row's whole key.
using FindChild = std::function<const Node*(const Node*, std::uint32_t)>;

/// Traversals in progress, each with an element of every array.
struct Traversals {
  const Node** nodes;
  const ShortKey** keys;
  std::uint32_t* outputs;

  [[nodiscard]] Traversals drop(Index count) const {
    return {nodes + count, keys + count, outputs + count};
  }
};

/// Each feature costs instructions in every step.
template <bool kMissing, bool kLongOffsets, bool kWideNodes>
class LaneKernel {
 public:
  static const Node* take_step(const Node* node, const ShortKey* keys, std::uint32_t output,
                               const FindChild& find_child) {
    if (kWideNodes && node->is_wide()) return find_child(node, output);
    const auto result = node->compare<kMissing>(keys[node->key_index(kLongOffsets)]);
    if (result.is_tie()) [[unlikely]]
      return find_child(node, output);
    return node + (result.step() + node->offset_extension(kLongOffsets));
  }

  /// Takes `step_count` steps in each of the first `kLaneCount` traversals.
  static void advance_lanes(const Traversals& lanes, int step_count, const FindChild& find_child) {
    const auto [nodes, keys, outputs] = lanes;
    while (step_count > 0) {
      if constexpr (kWideNodes) {
        --step_count;
      } else {
        step_count = advance_until_tie(nodes, keys, step_count);
        if (step_count == 0) return;
        step_count &= ~kTieFlag;
      }
#pragma GCC unroll 3
      for (int lane = 0; lane < kLaneCount; ++lane) {
        nodes[lane] = take_step(nodes[lane], keys[lane], outputs[lane], find_child);
      }
    }
  }

 private:
  static constexpr int kTieFlag = std::numeric_limits<int>::min();

  /// Returns 0, or the number of remaining steps with `kTieFlag`. A call in this loop would force
  /// the lanes out of the registers, and so would `keys`, were they not loaded in each step.
  [[gnu::noinline]] static int advance_until_tie(const Node** lanes,
                                                 const ShortKey* const volatile* keys,
                                                 int step_count) {
    const Node* nodes[kLaneCount];
#pragma GCC unroll 9
    for (int lane = 0; lane < kLaneCount; ++lane) nodes[lane] = lanes[lane];
    do {
#pragma GCC unroll 9
      for (int lane = 0; lane < kLaneCount; ++lane) {
        const Node node = *nodes[lane];
        const ShortKey key = keys[lane][node.key_index(kLongOffsets)];
        const auto result = node.compare<kMissing>(key);
        if (__builtin_expect(static_cast<long>(result.is_tie()), 0) != 0) {
          step_count |= kTieFlag;
        } else {
          nodes[lane] += result.step() + node.offset_extension(kLongOffsets);
        }
      }
    } while (--step_count > 0);
#pragma GCC unroll 9
    for (int lane = 0; lane < kLaneCount; ++lane) lanes[lane] = nodes[lane];
    return step_count;
  }
};

}  // namespace weald::detail
