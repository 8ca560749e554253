// The strategy that chooses among a node's candidate features, and its default.
#pragma once

#include <concepts>

#include "weald/splitting/candidate_source.hpp"

namespace weald::detail {

/// - `start_tree()` precedes the nodes of each tree.
/// - `select(node, source, splitter)` calls `source.for_each_batch` once, and returns the last
///   result of `splitter.finish()`, or null for a leaf. In between it may copy batches, change
///   their `gain_factors`, test features through `splitter.read_ranks`, and pass any of them to
///   `splitter.search`.
template <class Selector, class Source>
concept FeatureSelector =
    requires(Selector selector, const NodeData& node, Source& source, Splitter& splitter) {
      selector.start_tree();
      { selector.select(node, source, splitter) } -> std::same_as<const Split*>;
    };

/// Selects the feature whose best threshold has the largest gain.
struct BestGainSelector {
  static void start_tree() {}

  template <CandidateSource Source>
  static const Split* select(const NodeData& node, Source& source, Splitter& splitter) {
    if constexpr (std::same_as<Source, ColumnSource>) {
      if (source.can_split_pair(node)) return source.split_pair(node, splitter);
    }
    source.for_each_batch(node,
                          [&](const CandidateBatch& batch) { return splitter.search(batch); });
    return splitter.finish();
  }
};

}  // namespace weald::detail
