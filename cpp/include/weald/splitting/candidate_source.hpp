// The strategy that proposes a node's candidate features, and its default.
#pragma once

#include <algorithm>
#include <bit>
#include <functional>
#include <memory>
#include <utility>

#include "weald/sampling/column_sampler.hpp"
#include "weald/sampling/row_sampler.hpp"
#include "weald/splitting/constant_columns.hpp"
#include "weald/splitting/level_orders.hpp"
#include "weald/splitting/sparse_candidates.hpp"
#include "weald/splitting/splitter.hpp"

namespace weald::detail {

/// - `start_tree(sample, random)` precedes the nodes of each tree.
/// - `for_each_batch(node, visit)` calls `visit(batch)` on the node's candidates, and may use the
///   returned `BatchResult`. What a batch points to must stay valid until the next node.
template <class Source>
concept CandidateSource = requires(Source source, const TreeSample& sample, const NodeData& node,
                                   BatchResult (*visit)(const CandidateBatch&)) {
  source.start_tree(sample, node.random);
  source.for_each_batch(node, visit);
};

/// Proposes training columns, drawn as `ColumnSampling` specifies.
class ColumnSource {
 public:
  ColumnSource(const TrainingColumns& columns, const Options& options, ColumnMask mask = {})
      : columns_(columns),
        set_(columns.set()),
        options_(options),
        // Weighted extra-trees must consume the same random draws as they would for repeated rows.
        has_pair_shortcut_(set_.ranks().sparse() == nullptr && options.tree.monotone.empty() &&
                           (!options.tree.random_thresholds || set_.weights().empty())),
        sampler_(options.columns, set_.columns(), std::move(mask)),
        sparse_(set_.ranks().sparse() != nullptr
                    ? std::make_unique<SparseCandidates>(columns, options.columns)
                    : nullptr),
        constants_(sparse_ ? 0 : set_.columns()),
        orders_(set_, options.columns.with_replacement) {}

  void start_tree(const TreeSample& /*sample*/, Random& random) {
    sampler_.start_tree(random);
    constants_.start_tree();
    orders_.start_tree();
    // With many more categorical columns than candidates, ordering all would dominate the cost.
    const Index categorical_count = std::ssize(set_.schema().levels);
    needs_root_orders_ = categorical_count > 0 && categorical_count <= 16 * sampler_.per_node() &&
                         !options_.tree.random_thresholds;
    if (sparse_) return;
    candidates_.ensure_capacity(sampler_.size() + kBatchLanes);
    std::fill_n(std::ranges::copy(sampler_.columns(), candidates_.data()).out, kBatchLanes, 0);
  }

  template <class Visit>
  void for_each_batch(const NodeData& node, const Visit& visit) {
    start_node();
    if (sparse_) {
      sampler_.start_node(node.seed);
      sparse_->start_node(node.split_samples, node.labels.width(), sampler_);
      while (sparse_->fill_batch(batch_)) visit_batch(node, visit);
    } else if (sampler_.per_node() == sampler_.size() && !options_.columns.with_replacement) {
      const Index count = list_all_columns(node.split_samples);
      for (Index first = 0; first < count; first += kBatchLanes) {
        batch_.features = simd::load<PerLane<std::uint32_t>>(&candidates_[first]);
        batch_.lane_count = std::min<Index>(kBatchLanes, count - first);
        visit_batch(node, visit);
      }
    } else {
      visit_drawn_columns(node, visit);
    }
    complete_root_orders(node);
  }

  /// Visits the given distinct `columns` instead, and returns whether any varies. A node may call
  /// it repeatedly; each call invalidates the earlier batches.
  bool for_each_batch(const NodeData& node, std::span<const std::uint32_t> columns,
                      const std::function<BatchResult(const CandidateBatch&)>& visit) {
    start_node();
    bool has_variation = false;
    if (sparse_) {
      sparse_->start_node(node.split_samples, node.labels.width(), columns);
      while (sparse_->fill_batch(batch_)) has_variation |= visit_batch(node, visit);
    } else {
      batch_.table = &columns_.choose_layout(std::ssize(node.split_samples), std::ssize(columns));
      for (auto column = columns.begin(); column != columns.end();) {
        Index lane_count = 0;
        for (; column != columns.end() && lane_count < kBatchLanes; ++column) {
          batch_.features[lane_count] = *column;
          lane_count += constants_.contains(*column, node.split_samples) ? 0 : 1;
        }
        batch_.lane_count = lane_count;
        has_variation |= lane_count > 0 && visit_batch(node, visit);
      }
    }
    complete_root_orders(node);
    return has_variation;
  }

  /// For a selector that draws its own candidates from the tree's columns.
  [[nodiscard]] ColumnSampler& sampler() { return sampler_; }

  [[nodiscard]] bool can_split_pair(const NodeData& node) const {
    return node.split_samples.size() == 2 && has_pair_shortcut_ && !node.labels.is_one_hot();
  }

  /// A third of a full tree's splits separate two rows. All columns in which those differ have the
  /// same gain, so this takes the first one drawn.
  const Split* split_pair(const NodeData& node, Splitter& splitter) {
    start_node();
    choose_layout(node.split_samples);
    std::uint32_t& feature = batch_.features[0];
    const Index max_count = options_.columns.skip_constant ? sampler_.size() : sampler_.per_node();
    sampler_.start_node(node.seed);
    sampler_.draw_while(max_count, [&](std::uint32_t column) {
      const auto ranks = splitter.read_ranks(*batch_.table, feature = column);
      return ranks[0] == ranks[1];
    });
    if (splitter.keys().all()[0] == splitter.keys().all()[1]) return nullptr;
    if (!set_.is_categorical(feature)) return splitter.split_pair(*batch_.table, feature);
    batch_.lane_count = 1;
    visit_batch(node, [&](const CandidateBatch& batch) { return splitter.search(batch); });
    return splitter.finish();
  }

 private:
  void start_node() {
    orders_.start_node();
    batch_.is_adjacent = batch_.selects_first = false;
  }

  void complete_root_orders(const NodeData& node) {
    if (!std::exchange(needs_root_orders_, false)) return;
    const FeatureTable& table = sparse_ ? sparse_->table() : columns_.get_default_layout();
    orders_.complete_root(sampler_.columns(), table, node.split_samples, node.labels);
  }

  void choose_layout(Samples samples) {
    batch_.table = batch_.is_adjacent
                       ? columns_.by_row()
                       : &columns_.choose_layout(std::ssize(samples), sampler_.per_node());
  }

  /// Puts the tree's columns in `candidates_`, except known constant ones, and returns their count.
  Index list_all_columns(Samples samples) {
    Index count = sampler_.size();
    batch_.is_adjacent = count == set_.columns() && columns_.by_row() != nullptr;
    if (constants_.any()) {
      count = 0;
      for (const std::uint32_t column : sampler_.columns()) {
        candidates_[count] = column;
        count += constants_.contains(column, samples) ? 0 : 1;
      }
      // Adjacent columns load faster, so constant ones are kept unless they are at least 1 in 8.
      batch_.is_adjacent &= 8 * count > 7 * sampler_.size();
      if (batch_.is_adjacent) {
        std::ranges::copy(sampler_.columns(), candidates_.data());
        count = sampler_.size();
      }
    }
    choose_layout(samples);
    return count;
  }

  template <class Visit>
  void visit_drawn_columns(const NodeData& node, const Visit& visit) {
    choose_layout(node.split_samples);
    sampler_.start_node(node.seed);
    bool has_variation = false;
    const bool repeats = options_.columns.with_replacement && sampler_.size() > 0;
    for (Index remaining = repeats ? options_.columns.per_node : sampler_.per_node();
         remaining > 0;) {
      remaining -= repeats ? draw_repeating_batch(node.split_samples, remaining)
                           : draw_batch(node.split_samples, remaining);
      has_variation |= batch_.lane_count > 0 && visit_batch(node, visit);
    }
    batch_.selects_first = true;
    while (!has_variation && options_.columns.skip_constant && sampler_.remaining() > 0) {
      draw_batch(node.split_samples, sampler_.remaining());
      has_variation = batch_.lane_count > 0 && visit_batch(node, visit);
    }
  }

  /// Fills the batch with columns that are not known to be constant. Returns the number of draws.
  Index draw_batch(Samples samples, Index max_count) {
    Index lane_count = 0;
    const Index draw_count = sampler_.draw_while(max_count, [&](std::uint32_t column) {
      batch_.features[lane_count] = column;
      lane_count += constants_.contains(column, samples) ? 0 : 1;
      return lane_count < kBatchLanes;
    });
    batch_.lane_count = lane_count;
    return draw_count;
  }

  /// As `draw_batch`, with replacement.
  [[gnu::noinline]] Index draw_repeating_batch(Samples samples, Index max_count) {
    Index draw_count = 0;
    for (batch_.lane_count = 0; draw_count < max_count && batch_.lane_count < kBatchLanes;
         ++draw_count) {
      const std::uint32_t column = sampler_.draw_with_replacement();
      batch_.features[batch_.lane_count] = column;
      batch_.lane_count += constants_.contains(column, samples) ? 0 : 1;
    }
    return draw_count;
  }

  /// Completes the batch from its features and visits it. Returns whether any of them varies.
  template <class Visit>
  bool visit_batch(const NodeData& node, const Visit& visit) {
    if (!set_.schema().levels.empty()) order_levels(node);
    if (node.constraints.has_exemptions) {
      batch_.tied_lanes = find_tied_lanes(set_, batch_.features.data(), batch_.lane_count);
    }
    for (Index lane = 0; node.constraints.is_monotone && lane < batch_.lane_count; ++lane) {
      batch_.directions[lane] = options_.tree.monotone[batch_.features[lane]];
    }
    const BatchResult result = visit(std::as_const(batch_));
    for (unsigned rest = result.constant_lanes; rest != 0 && !sparse_; rest &= rest - 1) {
      constants_.add(batch_.features[std::countr_zero(rest)], node.split_samples);
    }
    return result.has_variation;
  }

  [[gnu::noinline]] void order_levels(const NodeData& node) {
    const FeatureTable& table = *batch_.table;
    batch_.categorical_lanes = 0;
    for (Index lane = 0; lane < batch_.lane_count; ++lane) {
      const Index column = batch_.features[lane];
      const LevelOrder* order = nullptr;
      if (set_.is_categorical(column)) {
        batch_.categorical_lanes |= 1U << lane;
        order = options_.tree.random_thresholds
                    ? &orders_.shuffle_levels(column, table, node.split_samples, node.random)
                    : &orders_.sort_levels(column, table, node.split_samples, node.labels);
      }
      batch_.orders[lane] = order;
      batch_.gain_factors[lane] = order != nullptr ? order->reliability : 1;
    }
  }

  const TrainingColumns& columns_;
  const TrainingSet& set_;
  const Options& options_;
  bool has_pair_shortcut_;
  bool needs_root_orders_ = false;
  ColumnSampler sampler_;
  std::unique_ptr<SparseCandidates> sparse_;  // null for dense ranks
  ConstantColumns constants_;
  LevelOrders orders_;
  Buffer<std::uint32_t> candidates_;
  CandidateBatch batch_;
};

}  // namespace weald::detail
