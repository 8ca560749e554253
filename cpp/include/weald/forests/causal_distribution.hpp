// Forests for the distribution of a response in each of two treatment arms.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <unordered_map>
#include <vector>

#include "weald/forests/distribution.hpp"
#include "weald/forests/effects.hpp"
#include "weald/model/edit.hpp"
#include "weald/rules/causal_mmd.hpp"

namespace weald {
namespace detail {

/// Stores in each leaf the mean of its treated members minus that of its controls, and empties the
/// leaves that lack an arm.
inline void store_arm_contrasts(Tree& tree, const Matrix& targets,
                                const std::vector<Scaling>& scalings) {
  const Index output_count = targets.cols() - 1;
  std::vector<std::array<double, 2>> masses(tree.leaf_count());
  tree.values.assign(tree.leaf_count() * output_count, 0);
  const auto get_arm = [&](Index i) { return targets(tree.members[i], output_count) != 0 ? 1 : 0; };
  for (Index leaf = 0; leaf < tree.leaf_count(); ++leaf) {
    const Range members = tree.member_range(leaf);
    for (Index i = members.begin; i < members.end; ++i) masses[leaf][get_arm(i)] += tree.mass(i);
    for (Index i = members.begin; i < members.end; ++i) {
      const double weight = (2 * get_arm(i) - 1) * tree.mass(i) / masses[leaf][get_arm(i)];
      for (Index k = 0; k < output_count; ++k) {
        tree.values[leaf * output_count + k] +=
            weight * (targets(tree.members[i], k) - scalings[k].origin);
      }
    }
  }
  filter_members(tree, [&](Index leaf, Index) { return std::ranges::min(masses[leaf]) > 0; });
}

/// The mean of the contrasts that the leaves store.
class ContrastEquation : public MeanEquation {
 public:
  ContrastEquation(const Forest& forest, const Matrix& targets, const Context& context)
      : MeanEquation(targets.cols() - 1),
        targets_(targets),
        target_scalings_(compute_column_scalings(as_view(targets))) {
    run_cancellable(context, "filling", forest.member_count(), [&](const StopFlag& stop) {
      for (const auto& tree : forest.trees) {
        stop.throw_if_requested();
        large_leaves_[tree.get()] = LeafMap<Matrix>::from_large_leaves(
            *tree, kMaxSmallLeafSize,
            [&](Index leaf) { return std::optional(sum_arms(*tree, leaf)); });
      }
    });
  }

  /// Writes the contrast of a large leaf without the one leaf of `subset`, unless that is inexact.
  bool subtract_members(const Tree& tree, Index leaf, const Tree& subset, double* contrast) const {
    const Matrix& whole = *large_leaves_.at(&tree).find(leaf);
    const Matrix removed = sum_arms(subset, 0);
    const auto get_rest = [&](Index arm, Index k) { return whole(arm, k) - removed(arm, k); };
    for (Index arm = 0; arm < 2; ++arm) {
      for (Index k = 0; k <= outputs(); ++k) {
        if (std::abs(get_rest(arm, k)) * kMaxCancellation < std::abs(removed(arm, k))) return false;
      }
    }
    for (Index k = 0; k < outputs(); ++k) {
      const double difference =
          get_rest(1, k) / get_rest(1, outputs()) - get_rest(0, k) / get_rest(0, outputs());
      contrast[k] = difference * target_scalings_[k].unit;
    }
    return true;
  }

  void update_leaf_values(Tree& tree) const {
    store_arm_contrasts(tree, targets_, target_scalings_);
  }

 private:
  /// For each arm, the sums of the scaled responses and then of the masses.
  [[nodiscard]] Matrix sum_arms(const Tree& tree, Index leaf) const {
    Matrix sums = Matrix::Zero(2, outputs() + 1);
    for (Index i = tree.member_range(leaf).begin; i < tree.member_range(leaf).end; ++i) {
      const Index row = tree.members[i];
      const Index arm = targets_(row, outputs()) != 0 ? 1 : 0;
      for (Index k = 0; k < outputs(); ++k)
        sums(arm, k) += tree.mass(i) * target_scalings_[k].apply(targets_(row, k));
      sums(arm, outputs()) += tree.mass(i);
    }
    return sums;
  }

  const Matrix& targets_;
  std::vector<Scaling> target_scalings_;
  std::unordered_map<const Tree*, LeafMap<Matrix>> large_leaves_;
};

inline PredictorPointer make_contrast_predictor(const ModelState& state, const Context& context) {
  const Index output_count = state.targets.cols() - 1;
  require_count(output_count, kMaxOutputs, "responses");
  state.require_leaf_values(output_count);
  return make_equation_predictor(state, ContrastEquation(state.forest, state.targets, context));
}

}  // namespace detail

namespace Kind {

/// Targets: the responses, then the arm as 0 or 1. The leaves store the contrast of the arms.
inline constexpr ModelType arm_contrast{
    .name = "arm_contrast",
    .code = 8,
    .description = "contrasts two treatment arms, and skips the leaves that lack one",
    .capabilities = effects.capabilities | Capability::arm_distributions,
    .make_predictor = detail::make_contrast_predictor,
    .allows_leaf_values = true};

}  // namespace Kind

/// One forest for both arms of a treatment `w` of 0 or 1. It predicts the difference in means, and
/// `arm_distribution` gives each arm's distribution.
inline Model fit_causal_distribution(const TrainingSet& set, const Responses& y, const Responses& w,
                                     Options options = {}, const KernelOptions& kernel = {},
                                     const Context& context = {}) {
  const Matrix outcomes = kept_rows(set, y, "y");
  const Matrix arms = detail::get_kept_flags(set, w, "treatment");
  detail::require(options.tree.monotone.empty(), "monotone must be empty for a causal forest, got ",
                  options.tree.monotone.size(), " values");
  options.rows.weigh_in_leaves = true;
  const detail::CausalMmdRule rule(as_view(outcomes), as_view(arms), kernel,
                                   detail::make_stabilization(set, options, true).min_arm_size,
                                   options.seed);
  Matrix targets = set.expand_to_original_rows(detail::concatenate_columns(outcomes, arms));
  const std::vector<detail::Scaling> scalings = detail::compute_column_scalings(as_view(targets));
  Forest forest = detail::transform_trees(
      detail::train_forest(set, rule, options, context, nullptr, {}, true), context,
      [&](Index, Tree& tree) { detail::store_arm_contrasts(tree, targets, scalings); });
  return {std::move(forest), Kind::arm_contrast, std::move(targets), set.schema(), context};
}

/// The distribution of the response in one arm of a model from `fit_causal_distribution`.
inline Model arm_distribution(const Model& model, bool treated, const Context& context = {}) {
  model.require_capability(Capability::arm_distributions);
  const Matrix& targets = model.targets();
  Forest forest = detail::transform_trees(model.forest(), context, [&](Index, Tree& tree) {
    tree.values = {};
    detail::filter_members(
        tree, [&](Index, Index row) { return (targets(row, model.outputs()) != 0) == treated; });
  });
  return {std::move(forest), Kind::distribution, targets.leftCols(model.outputs()), model.schema,
          context};
}

namespace detail {

struct CausalDistributionForest : ForestType {
  static constexpr std::array kModelTypes{&Kind::arm_contrast};
  KernelOptions kernel{};

  CausalDistributionForest() : ForestType("causal_distribution", {"y", "treatment"}) {}
  NamedOptions list_own_options() override { return list_kernel_options(kernel); }
  Model train(const TrainingSet& set, const Inputs& inputs, const Context& context) const override {
    return fit_causal_distribution(set, inputs.at("y"), inputs.at("treatment"), options_, kernel,
                                   context);
  }
};

}  // namespace detail
}  // namespace weald
