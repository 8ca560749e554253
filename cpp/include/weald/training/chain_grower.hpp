// One step of gradient boosting on a bag of rows, which also updates the rows outside the bag.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "weald/data/continuous_outputs.hpp"
#include "weald/training/location_plan.hpp"
#include "weald/training/trainer.hpp"

namespace weald::detail {

/// Bounds the influence of a residual, in robust standard deviations of its output. That of a gross
/// outlier, such as a fill value, is 0.
inline float clip_residual(float residual) {
  constexpr float kLimit = 5;
  constexpr float kOutlierLimit = 20;
  return std::abs(residual) > kOutlierLimit ? 0 : std::min(std::max(residual, -kLimit), kLimit);
}

/// Trees whose sum predicts the responses.
struct Chain {
  std::uint64_t seed;
  Bag in_bag;
  /// Kept rows × continuous outputs, standardized.
  std::vector<float> residuals;
  /// Each leaf has one member, whose mass is the weight of all its rows.
  std::vector<std::shared_ptr<Tree>> trees{};

  [[nodiscard]] int contains(std::uint32_t unit) const { return in_bag.contains(unit) ? 1 : 0; }
};

/// What all chains of a location model share.
struct ChainData {
  const TrainingColumns& columns;
  const LocationPlan& plan;
  std::span<const ContinuousOutput> outputs;
  /// The number of all outputs. A leaf has a value for each, which is 0 unless it is continuous.
  Index output_count;
  /// Each kept row's sampling unit and weight.
  std::vector<std::uint32_t> units{};
  std::vector<float> weights{};
  /// The indices in `outputs` of those that are still being fitted.
  std::vector<Index> active_outputs{};
};

/// One thread's state. It forwards a tree grower's calls to the expander, to see each leaf's rows.
class ChainGrower {
 public:
  ChainGrower(const ChainData& data, const StopFlag& stop)
      : data_(data),
        stride_(std::ssize(data.outputs)),
        expanders_{make_expander(data.plan.best_thresholds, stop),
                   make_expander(data.plan.random_thresholds, stop)},
        split_samples_(std::ssize(data.units)),
        other_samples_(std::ssize(data.units)) {}

  void extend_chain(Chain& chain, bool has_random_thresholds) {
    const std::uint64_t seed = derive_seed(chain.seed, Stream::tree, std::ssize(chain.trees));
    Random random(seed);
    labelled_outputs_ = data_.active_outputs;
    if (std::ssize(labelled_outputs_) > kMaxLabels) {
      random.shuffle_front(std::span(labelled_outputs_), kMaxLabels);
      labelled_outputs_.resize(kMaxLabels);
    }
    expander_ = expanders_[has_random_thresholds ? 1 : 0].get();
    residuals_ = chain.residuals.data();
    leaves_ = {};
    const TreeSample sample = draw_sample(chain, random);
    Tree& tree = *chain.trees.emplace_back(new Tree(expander_->grow_tree(*this, sample, random)));
    tree.members = leaves_.members;
    tree.masses = leaves_.masses;
    tree.values = leaves_.values;
    tree.in_bag = chain.in_bag;
    tree.seed = seed;
    tree.group = chain.seed;
  }

  void operator()(const OpenNode& root, NodeExpander& /*expander*/) { grower_(root, *this); }
  bool split_node(OpenNode& node, SplitDecision& decision) {
    return expander_->split_node(node, decision);
  }
  void add_split(const SplitDecision& decision) { expander_->add_split(decision); }
  void descend(OpenNode& node, const SplitDecision& decision, bool is_right) const {
    expander_->descend(node, decision, is_right);
  }

  /// Stores a step towards the leaf's mean residual, and applies it to all rows in the leaf.
  void add_leaf(OpenNode node, const SplitDecision& decision) {
    double weight = 0;
    for (const Sample& sample : node.split_samples) weight += sample.weight;
    // One extra row with a residual of 0 shrinks the steps of small leaves.
    const auto count = static_cast<double>(node.split_samples.size());
    const double factor = data_.plan.learning_rate * count / (count + 1) / weight;
    const std::size_t first_value = leaves_.values.size();
    leaves_.values.resize(first_value + data_.output_count);
    for (const Index j : data_.active_outputs) {
      double sum = 0;
      for (const Sample& sample : node.split_samples) sum += sample.weight * get_label(sample, j);
      const auto step = static_cast<float>(factor * sum);
      for (const std::span<Sample> samples : {node.split_samples, node.estimation_samples}) {
        for (const Sample& sample : samples) residuals_[sample.row * stride_ + j] -= step;
      }
      leaves_.values[first_value + data_.outputs[j].column] = step * data_.outputs[j].scale;
    }
    leaves_.members.push_back(data_.columns.set().original_row(node.split_samples[0].row));
    leaves_.masses.push_back(static_cast<float>(weight));
    node.estimation_samples = node.split_samples.first(1);
    expander_->add_leaf(node, decision);
  }

 private:
  /// With the weight and the count, this many labels fill one vector.
  static constexpr Index kMaxLabels = 6;

  [[nodiscard]] float get_label(const Sample& sample, Index output) const {
    return clip_residual(residuals_[sample.row * stride_ + output]);
  }

  std::unique_ptr<NodeExpander> make_expander(const Options& options, const StopFlag& stop) const {
    const auto relabel = [this](Samples samples, Random& /*random*/, Labels& labels) {
      const auto get_value = [samples, this](Index i, Index k) {
        return get_label(samples[i], labelled_outputs_[k]);
      };
      const Index label_count = std::ssize(labelled_outputs_);
      return label_count == 1 ? labels.assign(samples, kOne, get_value)
                              : labels.assign(samples, label_count, get_value);
    };
    return std::make_unique<NodeExpander>(
        data_.columns, options, AnyRule{relabel, &find_scorer<SquaredSums>, {}},
        make_column_split_finder(data_.columns, options, BestGainSelector()), stop);
  }

  /// All rows that the tree does not learn from follow its splits as estimation samples.
  TreeSample draw_sample(const Chain& chain, Random& random) {
    const Index row_count = std::ssize(data_.units);
    Index count = 0;
    for (double fraction = data_.plan.row_fraction; count == 0; fraction = 1) {
      for (std::uint32_t row = 0; row < row_count; ++row) {
        split_samples_[count] = other_samples_[row - count] = {row, data_.weights[row]};
        count += chain.contains(data_.units[row]) & static_cast<int>(random.uniform() < fraction);
      }
    }
    return {std::span(split_samples_.data(), count),
            std::span(other_samples_.data(), row_count - count),
            {}};
  }

  const ChainData& data_;
  Index stride_;
  std::array<std::unique_ptr<NodeExpander>, 2> expanders_;
  Buffer<Sample> split_samples_;
  Buffer<Sample> other_samples_;
  DepthFirstGrower grower_;

  NodeExpander* expander_ = nullptr;
  float* residuals_ = nullptr;
  std::vector<Index> labelled_outputs_;
  /// The members, masses and values of the tree that is being grown.
  Tree leaves_;
};

}  // namespace weald::detail
