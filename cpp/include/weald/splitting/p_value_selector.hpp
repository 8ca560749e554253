// The feature selector of conditional inference trees.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "weald/splitting/association_test.hpp"
#include "weald/splitting/candidate_source.hpp"

namespace weald::detail {

/// Searches the thresholds of only the feature with the least p-value, so that the number of a
/// feature's thresholds gives it no advantage. If none is admissible, the next feature follows.
class PValueSelector {
 public:
  /// Below 1, `significance_level` bounds the p-value times the number of tested features.
  explicit PValueSelector(double significance_level) : significance_level_(significance_level) {}

  static void start_tree() {}

  const Split* select(const NodeData& node, ColumnSource& source, Splitter& splitter) {
    // Two rows have the p-value 1 in every feature.
    if (significance_level_ == 1 && source.can_split_pair(node)) {
      return source.split_pair(node, splitter);
    }
    test_.start_node(node.labels, node.seed);
    batches_.clear();
    candidates_.clear();
    source.for_each_batch(
        node, [&](const CandidateBatch& batch) { return test_batch(batch, node.seed, splitter); });
    if (candidates_.empty()) return nullptr;
    Candidate* best = candidates_.data();
    for (Candidate& candidate : std::span(candidates_).subspan(1)) {
      if (is_more_significant(candidate, *best)) best = &candidate;
    }
    if (!is_significant(*best)) return nullptr;
    if (const Split* split = search_thresholds(*best, splitter)) return split;
    return search_other_features(*best, splitter);
  }

 private:
  struct Candidate {
    Association association;
    /// Breaks ties at random. It is distinct for each feature.
    std::uint64_t hash;
    Index batch;
    Index lane;
    double log_p_value = kNaN;  // until it is needed
  };

  BatchResult test_batch(const CandidateBatch& batch, std::uint64_t seed, Splitter& splitter) {
    BatchResult result{0, false};
    for (Index lane = 0; lane < batch.lane_count; ++lane) {
      splitter.throw_if_stopped();
      const Association association = test_feature(batch, lane, splitter);
      if (association.degrees == 0) {
        result.constant_lanes |= 1U << lane;
        continue;
      }
      const std::uint64_t hash = mix_bits(seed + batch.features[lane]);
      candidates_.push_back({association, hash, std::ssize(batches_), lane});
      result.has_variation = true;
      if (batch.selects_first) break;
    }
    batches_.push_back(batch);
    return result;
  }

  Association test_feature(const CandidateBatch& batch, Index lane, Splitter& splitter) {
    if (const auto* feature = batch.get_sparse_feature(lane)) return test_.test_numbers(*feature);
    const auto ranks = splitter.read_ranks(*batch.table, batch.features[lane]);
    return batch.orders[lane] != nullptr
               ? test_.test_levels(ranks, batch.table->max_rank(batch.features[lane]))
               : test_.test_numbers(ranks);
  }

  double get_log_p_value(Candidate& candidate) const {
    if (std::isnan(candidate.log_p_value)) {
      candidate.log_p_value = test_.compute_log_p_value(candidate.association);
    }
    return candidate.log_p_value;
  }

  /// With equal degrees of freedom, the traces order the p-values.
  bool is_more_significant(Candidate& left, Candidate& right) const {
    if (left.association.degrees == right.association.degrees) {
      return std::pair(right.association.trace, left.hash) <
             std::pair(left.association.trace, right.hash);
    }
    return std::pair(get_log_p_value(left), left.hash) <
           std::pair(get_log_p_value(right), right.hash);
  }

  bool is_significant(Candidate& candidate) const {
    return significance_level_ == 1 ||
           compute_exp(get_log_p_value(candidate)) * static_cast<double>(candidates_.size()) <=
               significance_level_;
  }

  const Split* search_thresholds(const Candidate& candidate, Splitter& splitter) const {
    const CandidateBatch batch = batches_[candidate.batch].extract_lane(candidate.lane);
    splitter.search(batch);
    return splitter.finish();
  }

  [[gnu::noinline]] const Split* search_other_features(Candidate searched, Splitter& splitter) {
    for (Candidate& candidate : candidates_) get_log_p_value(candidate);
    std::ranges::sort(candidates_, {}, [](const Candidate& candidate) {
      return std::pair(candidate.log_p_value, candidate.hash);
    });
    for (Candidate& candidate : candidates_) {
      if (candidate.hash == searched.hash) continue;
      if (!is_significant(candidate)) break;
      if (const Split* split = search_thresholds(candidate, splitter)) return split;
    }
    return nullptr;
  }

  double significance_level_;
  AssociationTest test_;
  std::vector<CandidateBatch> batches_;
  std::vector<Candidate> candidates_;
};

}  // namespace weald::detail
