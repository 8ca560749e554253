// Regularized and guided regularized forests (Deng and Runger 2012, 2013), which select columns.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <vector>

#include "weald/detail/portable_math.hpp"
#include "weald/forests/classification.hpp"
#include "weald/forests/regression.hpp"
#include "weald/splitting/regularized_selector.hpp"
#include "weald/tree/summaries.hpp"

namespace weald {

struct Regularization {
  /// Multiply the gains of the columns that the forest has not used: one value in [0, 1], or one
  /// for each column. Empty means 0.8, or 1 with `guidance`.
  std::vector<double> factors{};
  /// Moves each factor by this fraction towards its column's impurity importance in a random
  /// forest, relative to the largest.
  double guidance = 0;
  /// What a column's first split must gain, in variances of one row. 0 leaves only the factors,
  /// under which the small nodes of deep trees select most columns by chance.
  double min_evidence = kAutomatic;
  /// The columns that count as used from the start, such as those of an earlier batch of trees.
  std::vector<Index> initial_columns{};
};

/// Breiman's defaults, with larger nodes: full trees on few columns would fit the noise.
inline Options make_regularized_options() {
  Options options = detail::make_classic_defaults();
  options.tree.min_samples_split = 6;
  return options;
}

/// The selection of a regularized forest: the columns that any tree splits on, in ascending order.
inline std::vector<Index> list_selected_columns(const Model& model) {
  return detail::list_split_columns(model.forest());
}

namespace detail {

/// The columns on which the accepted trees split.
class UsedColumns final : public SequentialState {
 public:
  explicit UsedColumns(Index column_count) : is_used(column_count) {}

  [[nodiscard]] bool is_changed_by(const Tree& tree) const override {
    return std::ranges::any_of(
        tree.nodes, [&](Node node) { return !node.is_leaf() && !is_used[tree.get_column(node)]; });
  }
  void add_tree(const Tree& tree) override { mark_split_columns(tree, is_used); }

  std::vector<bool> is_used;
};

class RegularizedStrategies final : public Strategies {
 public:
  RegularizedStrategies(std::vector<float> factors, double min_evidence, UsedColumns& used)
      : factors_(std::move(factors)), min_evidence_(min_evidence), used_(used) {}

  [[nodiscard]] std::unique_ptr<SplitFinder> make_split_finder(
      const TrainingColumns& columns, const Options& options) const override {
    return make_column_split_finder(columns, options,
                                    RegularizedSelector(factors_, min_evidence_, used_.is_used));
  }
  [[nodiscard]] SequentialState* get_sequential_state() const override { return &used_; }

 private:
  std::vector<float> factors_;
  double min_evidence_;
  UsedColumns& used_;
};

/// More rows give more nodes in which a column may pass by chance. The gains of classes have
/// heavier tails, but among few columns a missed one costs more than a false one.
inline double choose_min_evidence(const TrainingSet& set, bool has_classes) {
  const double log_rows = compute_log(static_cast<double>(set.rows()));
  if (!has_classes) return 2 * log_rows;
  return std::min(3 * log_rows, std::max(10.0, static_cast<double>(set.columns())));
}

using StrategyFitter = std::function<Model(const Options&, const Strategies&)>;

/// The guide does not depend on the range of trees, so batches of trees equal one fit.
inline std::vector<double> compute_guide_importance(const TrainingSet& set, Options options,
                                                    const StrategyFitter& fit_model) {
  options.trees = std::clamp<Index>(1'000'000 / set.rows(), 100, 500);
  options.first_tree = 0;
  options.seed = mix_bits(options.seed, 1);
  options.tree.keep_gains = true;
  std::vector<double> importance = compute_gain_fractions(fit_model(options, {}).forest());
  const double max_importance = std::ranges::max(importance);
  for (double& value : importance) value = max_importance > 0 ? value / max_importance : 1;
  return importance;
}

inline Model fit_regularized(const TrainingSet& set, Options options,
                             const Regularization& regularization, bool has_classes,
                             const StrategyFitter& fit_model) {
  // A new column must not win a tie with a used one by rounding error.
  constexpr double kMaxFactor = 0.9999;
  const double guidance = regularization.guidance;
  require_plain_candidates(options, "a regularized forest");
  require_in_range("guidance", guidance, 0, 1);
  const double min_evidence = regularization.min_evidence == kAutomatic
                                  ? choose_min_evidence(set, has_classes)
                                  : regularization.min_evidence;
  require_at_least("min_evidence", min_evidence, 0);
  if (options.columns.per_node == 0)
    options.columns.per_node = count_breiman_candidates(set.columns(), has_classes);
  std::vector<double> factors = regularization.factors;
  if (factors.empty()) factors = {guidance > 0 ? 1 : 0.8};
  if (factors.size() == 1) factors.resize(set.columns(), double{factors[0]});
  require_size("regularization_factors", std::ssize(factors), set.columns(), "column");
  for (const double factor : factors) require_in_range("regularization_factors", factor, 0, 1);
  UsedColumns used(set.columns());
  for (const Index column : regularization.initial_columns) {
    require_in_range("initial_columns", column, 0, set.columns() - 1);
    used.is_used[column] = true;
  }
  const std::vector<double> importance = guidance > 0
                                             ? compute_guide_importance(set, options, fit_model)
                                             : std::vector<double>(set.columns());
  std::vector<float> guided_factors(set.columns());
  for (Index j = 0; j < set.columns(); ++j) {
    const double factor = (1 - guidance) * factors[j] + guidance * importance[j];
    guided_factors[j] = static_cast<float>(std::min(factor, kMaxFactor));
  }
  return fit_model(options, RegularizedStrategies(std::move(guided_factors), min_evidence, used));
}

}  // namespace detail

/// A column enters the forest only where its penalized gain exceeds that of every used column.
/// Each tree depends on the earlier ones; the result is still the same on any number of threads.
inline Model fit_regularized_regression(const TrainingSet& set, const Responses& y,
                                        const Options& options = make_regularized_options(),
                                        const Regularization& regularization = {},
                                        const Context& context = {}) {
  return detail::fit_regularized(
      set, options, regularization, /*has_classes=*/false,
      [&](const Options& resolved, const detail::Strategies& strategies) {
        return fit_regression(set, y, resolved, 0, context, strategies);
      });
}

inline Model fit_regularized_classification(const TrainingSet& set, const Responses& labels,
                                            const Options& options = make_regularized_options(),
                                            const Regularization& regularization = {},
                                            const ClassOptions& settings = {},
                                            const Context& context = {}) {
  return detail::fit_regularized(
      set, options, regularization, /*has_classes=*/true,
      [&](const Options& resolved, const detail::Strategies& strategies) {
        return fit_classification(set, labels, resolved, settings, context, strategies);
      });
}

namespace detail {

template <bool kHasClasses, class Base = std::conditional_t<kHasClasses, ClassificationForest<true>,
                                                            RegressionForest<true>>>
struct RegularizedForest : Base {
  Regularization regularization;

  RegularizedForest()
      : Base(kHasClasses ? "regularized_classification" : "regularized_regression") {
    this->options_ = make_regularized_options();
  }
  NamedOptions list_own_options() override {
    NamedOptions options = Base::list_own_options();
    options.push_back({"regularization_factors", &regularization.factors});
    options.push_back({"guidance", &regularization.guidance});
    options.push_back({"min_evidence", &regularization.min_evidence});
    options.push_back({"initial_columns", &regularization.initial_columns});
    return options;
  }
  Model train(const TrainingSet& set, const Inputs& inputs, const Context& context) const override {
    return fit_regularized(set, this->options_, regularization, kHasClasses,
                           [&](const Options& options, const Strategies& strategies) {
                             return this->train_with(set, inputs, options, context, strategies);
                           });
  }
};

}  // namespace detail
}  // namespace weald
