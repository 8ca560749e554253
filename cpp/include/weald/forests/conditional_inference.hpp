// Conditional inference forests (Hothorn, Hornik and Zeileis 2006; Strobl et al. 2007).
#pragma once

#include <algorithm>
#include <memory>

#include "weald/forests/classification.hpp"
#include "weald/forests/regression.hpp"
#include "weald/splitting/p_value_selector.hpp"

namespace weald {

/// Subsamples without replacement, because repeated rows bias the tests.
inline Options make_conditional_inference_options(bool has_classes) {
  Options options = detail::make_classic_defaults();
  options.rows.bootstrap = false;
  options.rows.fraction = 0.632;
  options.tree.min_samples_split = has_classes ? 6 : 10;
  options.tree.min_samples_leaf = has_classes ? 2 : 3;
  return options;
}

namespace detail {

/// The default is Breiman's number of candidates, but at least 5.
inline Options resolve_test_candidates(Options options, const TrainingSet& set, bool has_classes) {
  if (options.columns.per_node == 0) {
    options.columns.per_node =
        std::max<Index>(5, count_breiman_candidates(set.columns(), has_classes));
  }
  return options;
}

class ConditionalInferenceStrategies final : public Strategies {
 public:
  ConditionalInferenceStrategies(const Options& options, double significance_level)
      : significance_level_(significance_level) {
    require(significance_level > 0 && significance_level <= 1,
            "significance_level must be in (0, 1], got ", significance_level);
    require_plain_candidates(options, "a conditional inference forest");
  }

  [[nodiscard]] std::unique_ptr<SplitFinder> make_split_finder(
      const TrainingColumns& columns, const Options& options) const override {
    return make_column_split_finder(columns, options, PValueSelector(significance_level_));
  }

 private:
  double significance_level_;
};

}  // namespace detail

/// Each node splits on the column that a permutation test finds most significant. It is a leaf if
/// that p-value, with Bonferroni's correction, exceeds a `significance_level` below 1. The splits
/// see several responses standardized.
inline Model fit_conditional_inference_regression(
    const TrainingSet& set, const Responses& y,
    const Options& requested = make_conditional_inference_options(false),
    double significance_level = 1, const Context& context = {}) {
  const Options options = detail::resolve_test_candidates(requested, set, false);
  const detail::ConditionalInferenceStrategies strategies(options, significance_level);
  if (y.cols() == 1 || !options.tree.monotone.empty()) {
    return fit_regression(set, y, options, 0, context, strategies);
  }
  Matrix targets = kept_rows(set, y, "y");
  Matrix labels = targets;
  for (Index k = 0; k < labels.cols(); ++k) detail::standardize_response(labels, k);
  return fit(set, detail::MeanRule(as_view(labels)), Kind::mean, std::move(targets), options,
             context, strategies);
}

/// The same for classes, which `settings.scores` makes ordinal.
inline Model fit_conditional_inference_classification(
    const TrainingSet& set, const Responses& labels,
    const Options& options = make_conditional_inference_options(true),
    double significance_level = 1, const ClassOptions& settings = {}, const Context& context = {}) {
  return fit_classification(set, labels, detail::resolve_test_candidates(options, set, true),
                            settings, context,
                            detail::ConditionalInferenceStrategies(options, significance_level));
}

namespace detail {

struct ConditionalInferenceRegressionForest : RegressionForest</*kClassic=*/true> {
  double significance_level = 1;

  ConditionalInferenceRegressionForest() : RegressionForest("conditional_inference_regression") {
    options_ = make_conditional_inference_options(false);
  }
  NamedOptions list_own_options() override {
    NamedOptions options = RegressionForest::list_own_options();
    options.push_back({"significance_level", &significance_level});
    return options;
  }
  Model train(const TrainingSet& set, const Inputs& inputs, const Context& context) const override {
    if (power != 0 || absolute_error) {
      return train_with(set, inputs, resolve_test_candidates(options_, set, false), context,
                        ConditionalInferenceStrategies(options_, significance_level));
    }
    return fit_conditional_inference_regression(set, inputs.at("y"), options_, significance_level,
                                                context);
  }
};

struct ConditionalInferenceClassificationForest : ClassificationForest</*kClassic=*/true> {
  double significance_level = 1;

  ConditionalInferenceClassificationForest()
      : ClassificationForest("conditional_inference_classification") {
    options_ = make_conditional_inference_options(true);
  }
  NamedOptions list_own_options() override {
    NamedOptions options = ClassificationForest::list_own_options();
    options.push_back({"class_scores", &settings.scores});
    options.push_back({"significance_level", &significance_level});
    return options;
  }
  Model train(const TrainingSet& set, const Inputs& inputs, const Context& context) const override {
    return train_with(set, inputs, resolve_test_candidates(options_, set, true), context,
                      ConditionalInferenceStrategies(options_, significance_level));
  }
};

}  // namespace detail
}  // namespace weald
