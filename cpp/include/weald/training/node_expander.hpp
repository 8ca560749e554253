// The operations on nodes from which a tree grower builds a tree. Estimation samples are
// partitioned together with the split samples, so a subtree that pruning would remove is never
// grown.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "weald/splitting/split_finder.hpp"
#include "weald/training/partitioner.hpp"
#include "weald/training/used_projections.hpp"
#include "weald/training/weight_cap.hpp"
#include "weald/tree/tree_builder.hpp"

namespace weald::detail {

/// A type-erased rule, which costs one indirect call for each node.
struct AnyRule {
  std::function<bool(Samples, Random&, Labels&)> relabel;
  ScorerFinder find_scorer;
  std::span<const std::uint32_t> order;
  std::function<double(Samples, std::vector<double>&)> estimate_values{};
};

/// A node that is not yet a split or a leaf.
struct OpenNode {
  std::span<Sample> split_samples;
  std::span<Sample> estimation_samples;
  Index depth = 0;
  /// The bounds that monotone constraints put on its prediction.
  double min_value = -kInfinity;
  double max_value = kInfinity;
};

struct SplitDecision {
  PartitionResult partition;
  /// Divided by the root's weight, so that nodes are comparable.
  double gain = 0;
  /// Under monotone constraints: the node's prediction as a leaf, and the bound that separates the
  /// predictions of its subtrees.
  double leaf_value = 0;
  double value_bound = 0;
};

class NodeExpander {
 public:
  NodeExpander(const TrainingColumns& columns, const Options& options, AnyRule rule,
               std::unique_ptr<SplitFinder> finder, const StopFlag& stop)
      : set_(columns.set()),
        table_(columns.get_default_layout()),
        options_(options.tree),
        is_honest_(options.rows.honesty),
        is_monotone_(!options_.monotone.empty()),
        prunes_(is_honest_ && options_.prune),
        min_split_rows_(std::max(options_.min_samples_split, 2 * options_.min_samples_leaf)),
        rule_(std::move(rule)),
        constraints_(options_, set_.rows()),
        finder_(std::move(finder)),
        used_projections_(finder_->get_projections()),
        splitter_(rule_.find_scorer, set_.rows(), options_.random_thresholds, stop) {
    require(
        !options.projections.any() || finder_->get_projections() != nullptr,
        "this forest selects among single columns, so projections and rotation must be disabled");
  }

  /// Sorts `sample` by leaf. The tree has no members yet, and is valid until the next call.
  template <class Grower>
  const Tree& grow_tree(Grower&& grow, const TreeSample& sample, Random& random) {
    random_ = &random;
    finder_->start_tree(sample, random);
    partitioner_.start_tree(
        std::max(std::ssize(sample.split_samples), std::ssize(sample.estimation_samples)));
    const WeightSummary weights(sample.split_samples);
    has_dominant_weights_ = weights.has_unresolved_weights();
    inverse_root_weight_ = 1 / weights.total;
    constraints_.start_tree(weights.total, std::ssize(sample.split_samples));
    tree_.gains.clear();
    tree_.values.clear();
    tree_.projections = used_projections_.start_tree();
    builder_.emplace(tree_, 1, set_.columns());
    grow(OpenNode{sample.split_samples, sample.estimation_samples}, *this);
    resolve_thresholds();
    used_projections_.finish_tree();
    return tree_;
  }

  /// The samples of a node that become the members of its leaves.
  [[nodiscard]] std::span<Sample> OpenNode::* get_member_field() const {
    return is_honest_ ? &OpenNode::estimation_samples : &OpenNode::split_samples;
  }

  /// Converts `SplitDecision::gain` to the caller's units, once a node has been split.
  [[nodiscard]] double get_response_unit() const { return labels_.response_unit; }

  /// Finds the node's split and partitions its samples. Returns false for a leaf. With pruning, a
  /// split that leaves a child without estimation samples is dropped, and the other child replaces
  /// `node`.
  bool split_node(OpenNode& node, SplitDecision& decision) {
    while (true) {
      const bool may_split = std::ssize(node.split_samples) >= min_split_rows_ &&
                             (options_.max_depth == 0 || node.depth < options_.max_depth) &&
                             (!prunes_ || node.estimation_samples.size() > 1);
      if (!may_split && !is_monotone_) return false;
      const Split* split = try_split(node, node.split_samples, may_split, decision);
      if (split == nullptr && has_dominant_weights_ && may_split) {
        split = try_split_with_capped_weights(node, decision);
      }
      if (split == nullptr) return false;
      const Index left_count = decision.partition.left_estimation_count;
      if (!prunes_ || (left_count > 0 && left_count < std::ssize(node.estimation_samples))) {
        return true;
      }
      descend(node, decision, left_count == 0);
    }
  }

  /// Replaces a partitioned node by one of its children.
  void descend(OpenNode& node, const SplitDecision& decision, bool is_right) const {
    const PartitionResult& partition = decision.partition;
    const auto get_child = [=](std::span<Sample> samples, Index left_count) {
      return is_right ? samples.subspan(left_count) : samples.first(left_count);
    };
    node.split_samples = get_child(node.split_samples, partition.left_split_count);
    node.estimation_samples = get_child(node.estimation_samples, partition.left_estimation_count);
    ++node.depth;
    const bool is_constrained = partition.column < options_.monotone.size();
    if (const int direction = is_constrained ? options_.monotone[partition.column] : 0) {
      (is_right == (direction > 0) ? node.min_value : node.max_value) = decision.value_bound;
    }
  }

  void add_split(const SplitDecision& decision) {
    const PartitionResult& split = decision.partition;
    if (split.is_categorical) {
      builder_->add_split(split.column, split.levels, split.missing_right);
    } else {
      const auto node = builder_->add_split(used_projections_.use_feature(split.column),
                                            split.threshold, split.missing_right);
      if (std::isnan(split.threshold)) {
        pending_thresholds_.push_back({node, split.lower, split.upper});
      }
    }
    if (pending_thresholds_.size() == kMaxPendingThresholds) resolve_thresholds();
    if (options_.keep_gains) tree_.gains.push_back(static_cast<float>(decision.gain));
  }

  void add_leaf(const OpenNode& node, const SplitDecision& decision) {
    builder_->add_leaf(std::ssize(node.*get_member_field()));
    if (is_monotone_) {
      tree_.values.push_back(decision.leaf_value);
    } else if (rule_.estimate_values) {
      estimate_node_values(node.split_samples);
      tree_.values.insert(tree_.values.end(), values_.begin(), values_.end());
    }
  }

 private:
  static constexpr std::size_t kMaxPendingThresholds = 256;

  /// A node whose threshold is the midpoint of the values of two ranks.
  struct PendingThreshold {
    std::uint32_t node;
    RankedRow lower;
    RankedRow upper;
  };

  /// Each lookup misses the cache in a large table, and a separate loop lets the misses overlap.
  void resolve_thresholds() {
    for (const auto& [index, lower, upper] : pending_thresholds_) {
      const std::uint32_t column = tree_.get_column(tree_.nodes[index]);
      builder_->set_threshold(index, compute_midpoint(table_.get_value(column, lower),
                                                      table_.get_value(column, upper)));
    }
    pending_thresholds_.clear();
  }

  [[gnu::noinline]] const Split* try_split_with_capped_weights(const OpenNode& node,
                                                               SplitDecision& decision) {
    const double uncapped_value = decision.leaf_value;
    capped_samples_.assign(node.split_samples.begin(), node.split_samples.end());
    const Split* split = nullptr;
    while (split == nullptr && cap_dominant_weights(capped_samples_)) {
      split = try_split(node, capped_samples_, true, decision);
    }
    decision.leaf_value = uncapped_value;
    return split;
  }

  /// `weighted` has the node's split samples, with the weights that the rule is to use.
  [[gnu::noinline]] const Split* try_split(const OpenNode& node, Samples weighted, bool may_split,
                                           SplitDecision& decision) {
    const bool varies = rule_.relabel(weighted, *random_, labels_);
    const bool can_split =
        (varies || is_monotone_) && labels_.compute_totals() && varies && may_split;
    if (is_monotone_) decision.leaf_value = compute_leaf_value(node, weighted);
    if (!can_split) return nullptr;
    constraints_.start_node(labels_, node.min_value, node.max_value);
    const NodeData data{node.split_samples, node.estimation_samples, labels_, constraints_,
                        *random_,           random_->bits()};
    splitter_.start_node(data);
    const Split* split = finder_->find_split(data, splitter_);
    if (split == nullptr) return nullptr;
    // Capped weights could fall below `min_weight_fraction_leaf`, and lose the split altogether.
    if (has_dominant_weights_ && options_.min_weight_fraction_leaf == 0 &&
        can_unresolved_rows_exceed(split->gain, weighted, labels_)) {
      return nullptr;
    }
    decision.gain = split->gain * labels_.unit * inverse_root_weight_;
    if (rule_.estimate_values) estimate_children(node, weighted, *split, decision);
    if (options_.min_gain > 0 && decision.gain * labels_.response_unit < options_.min_gain) {
      return nullptr;
    }
    if (is_monotone_ && !rule_.estimate_values) {
      decision.value_bound = compute_value_bound(node, *split);
    }
    partitioner_.partition_samples(*split, splitter_.keys(), node.split_samples,
                                   node.estimation_samples, decision.partition);
    const Index left_count = decision.partition.left_split_count;
    return left_count > 0 && left_count < std::ssize(node.split_samples) ? split : nullptr;
  }

  [[nodiscard]] double clamp_value(const OpenNode& node, double label_mean) const {
    return std::clamp(labels_.origin + labels_.scale * label_mean, node.min_value, node.max_value);
  }

  [[gnu::noinline]] double compute_leaf_value(const OpenNode& node, Samples weighted) {
    if (!rule_.estimate_values) return clamp_value(node, labels_.means()[Labels::kFirst]);
    estimate_node_values(weighted);
    return std::clamp(values_[0], node.min_value, node.max_value);
  }

  void estimate_node_values(Samples samples) {
    values_.clear();
    rule_.estimate_values(samples, values_);
  }

  /// The search only approximates the children's values. Where an option depends on the gain or on
  /// `value_bound`, this computes them from the exact values.
  [[gnu::noinline]] void estimate_children(const OpenNode& node, Samples weighted,
                                           const Split& split, SplitDecision& decision) {
    const bool compares_gains =
        options_.min_gain > 0 || options_.ccp_alpha > 0 || options_.max_leaves > 0;
    if (!compares_gains && !is_monotone_) return;
    estimate_node_values(weighted);
    decision.gain = decision.value_bound = 0;
    for (const bool is_right : {false, true}) {
      child_samples_.clear();
      for (Index i = 0; i < std::ssize(weighted); ++i) {
        if (split.key_threshold().is_right(splitter_.keys().all()[i]) == is_right) {
          child_samples_.push_back(weighted[i]);
        }
      }
      if (child_samples_.empty()) return;  // the partition rejects this split
      child_values_ = values_;
      decision.gain += rule_.estimate_values(child_samples_, child_values_) * inverse_root_weight_;
      decision.value_bound += child_values_[0] / 2;
    }
    decision.value_bound = std::clamp(decision.value_bound, node.min_value, node.max_value);
  }

  /// The midpoint of the children's predictions.
  [[gnu::noinline]] double compute_value_bound(const OpenNode& node, const Split& split) const {
    std::array<double, 2> sums{};
    std::array<double, 2> weights{};
    for (Index i = 0; i < labels_.rows(); ++i) {
      const int child = split.key_threshold().is_right(splitter_.keys().all()[i]) ? 1 : 0;
      sums[child] += labels_.record(i)[Labels::kFirst];
      weights[child] += labels_.record(i)[Labels::kWeight];
    }
    return clamp_value(node, (sums[0] / weights[0] + sums[1] / weights[1]) / 2);
  }

  const TrainingSet& set_;
  const FeatureTable& table_;
  const TreeOptions& options_;
  bool is_honest_;
  bool is_monotone_;
  bool prunes_;
  Index min_split_rows_;
  AnyRule rule_;
  ChildConstraints constraints_;
  Labels labels_;
  Partitioner partitioner_;

  Random* random_ = nullptr;
  std::optional<TreeBuilder> builder_;
  double inverse_root_weight_ = 0;
  bool has_dominant_weights_ = false;
  std::vector<Sample> capped_samples_;
  std::vector<Sample> child_samples_;
  std::vector<double> values_;
  std::vector<double> child_values_;
  std::vector<PendingThreshold> pending_thresholds_;
  Tree tree_;

  std::unique_ptr<SplitFinder> finder_;
  UsedProjections used_projections_;
  Splitter splitter_;
};

}  // namespace weald::detail
