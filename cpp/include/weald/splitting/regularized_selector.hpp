// The feature selector of regularized trees (Deng and Runger 2012).
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "weald/splitting/candidate_source.hpp"
#include "weald/splitting/split_evidence.hpp"

namespace weald::detail {

/// Multiplies the gain of a column that the forest has not used by a factor. Such a column is
/// selected only if it then exceeds every used column, and its split has `min_evidence`. Otherwise
/// the node splits on the best of a random subset of the used columns, as a random forest does.
class RegularizedSelector {
 public:
  /// `factors` and `is_used` have an element for each column, and must not change during a tree.
  RegularizedSelector(std::span<const float> factors, double min_evidence,
                      const std::vector<bool>& is_used)
      : factors_(factors), min_evidence_(min_evidence), is_used_by_forest_(is_used) {}

  void start_tree() { is_root_ = true; }

  const Split* select(const NodeData& node, ColumnSource& source, Splitter& splitter) {
    const bool is_root = std::exchange(is_root_, false);
    ColumnSampler& sampler = source.sampler();
    if (is_root) list_used_columns(sampler);
    const auto search_columns = [&](std::span<const std::uint32_t> columns) {
      source.for_each_batch(node, columns, [&](CandidateBatch batch) {
        for (Index lane = 0; lane < batch.lane_count; ++lane) {
          const std::uint32_t column = batch.features[lane];
          if (!is_used_[column]) batch.gain_factors[lane] *= factors_[column];
        }
        return splitter.search(batch);
      });
      return splitter.finish();
    };
    std::span<std::uint32_t> undrawn = used_;
    const auto draw_used_columns = [&] {
      const Index count = std::min(sampler.per_node(), std::ssize(undrawn));
      node.random.shuffle_front(undrawn, count);
      return std::exchange(undrawn, undrawn.subspan(count)).first(count);
    };
    std::span<const std::uint32_t> drawn = draw_used_columns();
    if (can_add_column(node, sampler, is_root)) {
      candidates_.assign(drawn.begin(), drawn.end());
      // The first column needs no evidence, so it is the best of all.
      draw_unused_columns(sampler, used_.empty() ? sampler.size() : sampler.per_node(), node.seed);
      const Split* split = search_columns(candidates_);
      if (split != nullptr && is_used_[split->feature]) return split;
      if (split != nullptr && (used_.empty() || has_evidence(*split, node, splitter))) {
        candidates_ = used_;
        candidates_.push_back(split->feature);
        split = search_columns(candidates_);
        if (split != nullptr && !is_used_[split->feature]) {
          is_used_[split->feature] = true;
          used_.push_back(split->feature);
        }
        return split;
      }
    }
    // As with `skip_constant`, the draws continue until a column can split the node.
    for (; !drawn.empty(); drawn = draw_used_columns()) {
      if (const Split* split = search_columns(drawn)) return split;
    }
    return nullptr;
  }

 private:
  void list_used_columns(const ColumnSampler& sampler) {
    is_used_ = is_used_by_forest_;
    used_.clear();
    for (const std::uint32_t column : sampler.columns()) {
      if (is_used_[column]) used_.push_back(column);
    }
  }

  bool can_add_column(const NodeData& node, const ColumnSampler& sampler, bool is_root) {
    if (std::ssize(used_) == sampler.size()) return false;
    if (min_evidence_ == 0) return true;
    if (!is_root && static_cast<double>(node.labels.rows() - 1) < min_evidence_) return false;
    return evidence_.start_node(node.labels, is_root) >= min_evidence_ || used_.empty();
  }

  bool has_evidence(const Split& split, const NodeData& node, const Splitter& splitter) {
    return min_evidence_ == 0 ||
           evidence_.compute_evidence(split, splitter.keys().all(), node.labels) >= min_evidence_;
  }

  /// Appends up to `count` columns to the candidates.
  void draw_unused_columns(ColumnSampler& sampler, Index count, std::uint64_t seed) {
    const Index max_size = std::ssize(candidates_) + count;
    sampler.start_node(seed);
    sampler.draw_while(sampler.size(), [&](std::uint32_t column) {
      if (!is_used_[column] && factors_[column] > 0) candidates_.push_back(column);
      return std::ssize(candidates_) < max_size;
    });
  }

  std::span<const float> factors_;
  double min_evidence_;
  const std::vector<bool>& is_used_by_forest_;
  bool is_root_ = true;
  /// These include the columns of the current tree.
  std::vector<bool> is_used_;
  std::vector<std::uint32_t> used_;
  std::vector<std::uint32_t> candidates_;
  SplitEvidence evidence_;
};

}  // namespace weald::detail
