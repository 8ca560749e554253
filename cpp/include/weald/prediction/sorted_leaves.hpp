// Large leaves with many distinct responses, sorted so that quantiles and CDFs can search them.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "weald/prediction/bit_sorter.hpp"
#include "weald/prediction/distinct_leaves.hpp"
#include "weald/prediction/sorted_responses.hpp"

namespace weald::detail {

struct SortedLeaf {
  struct Output {
    /// The members' indices in `SortedResponses::atoms`, ascending.
    PackedArray ranks;
    /// The weight before each position and the end. Empty if each weight is 1.
    std::vector<double> cumulative_weights;
  };

  LeafTotals totals;
  std::vector<Output> outputs;
};

class SortedLeaves : public LargeLeafIndex<SortedLeaf> {
 public:
  /// Each output takes as much memory as the leaves, so none is sorted if there are many.
  SortedLeaves(const Forest& forest, Index output_count, Index max_small_size)
      : LargeLeafIndex(forest, output_count > kMaxOutputCount
                                   ? kMaxRows
                                   : std::max(max_small_size, kMaxMergedSize)) {}

  /// `distinct` must be prepared for the query.
  [[gnu::noinline]] void prepare(const Query& query, const SortedResponses& y,
                                 const DistinctLeaves& distinct, const Context& context) const {
    LargeLeafIndex::prepare(query, context, [&] {
      return [&, weights = SparseAccumulator(), sorter = BitSorter()](
                 Index tree, Index leaf, const StopFlag&) mutable -> std::optional<SortedLeaf> {
        const DistinctLeaf* merged = distinct.find(tree, leaf);
        if (merged != nullptr && std::ssize(merged->points) <= kMaxMergedSize) return {};
        SortedLeaf result{sum_members(forest(), *forest().trees[tree], leaf, {}, weights), {}};
        if (weights.indices().empty()) return {};
        for (Index k = 0; k < y.outputs(); ++k)
          result.outputs.push_back(sort_output(y, k, weights, sorter));
        return result;
      };
    });
  }

 private:
  static constexpr Index kMaxOutputCount = 8;
  /// A leaf with no more points than this is merged faster than it is searched.
  static constexpr Index kMaxMergedSize = 256;

  static SortedLeaf::Output sort_output(const SortedResponses& y, Index output,
                                        const SparseAccumulator& weights, BitSorter& sorter) {
    const auto ranks = y.sort_ranks(output, weights.indices(), sorter);
    SortedLeaf::Output result{
        PackedArray::generate(std::ssize(ranks), [&](Index i) { return ranks[i]; }), {}};
    if (std::ranges::all_of(weights.indices(),
                            [&](std::uint32_t row) { return weights[row] == 1; })) {
      return result;
    }
    std::vector<double>& sums = result.cumulative_weights;
    sums.reserve(ranks.size() + 1);
    sums.push_back(0);
    for (const std::uint32_t rank : ranks)
      sums.push_back(sums.back() + weights[y.atoms(output)[rank].row]);
    return result;
  }
};

}  // namespace weald::detail
