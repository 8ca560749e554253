// Forests for class probabilities.
#pragma once

#include <array>
#include <cmath>
#include <vector>

#include "weald/forests/fit.hpp"
#include "weald/rules/class_scores.hpp"
#include "weald/rules/classes.hpp"

namespace weald {
namespace detail {

/// Checks that column k of `codes` holds the `class_counts[k]` integers that follow those of the
/// previous columns, and returns the end of each column's range.
inline std::vector<Index> validate_class_codes(const Matrix& codes,
                                               const std::vector<Index>& class_counts) {
  std::vector<Index> ends;
  Index begin = 0;
  for (Index k = 0; k < codes.cols(); ++k) {
    require_count(begin + class_counts[k], kMaxClasses, "classes");
    for (const double code : codes.col(k)) {
      const double label = code - static_cast<double>(begin);
      require(
          label >= 0 && label < static_cast<double>(class_counts[k]) && label == std::floor(label),
          "the class labels in column ", k, " of y must be integers in [0, ", class_counts[k],
          "), got ", label);
    }
    ends.push_back(begin += class_counts[k]);
  }
  return ends;
}

/// The largest label in a column, plus 1.
inline Index count_classes(const Matrix& labels, Index column) {
  const double max_label = labels.col(column).maxCoeff();
  require_in_range("the largest class label", max_label, 0, kMaxClasses - 1);
  return static_cast<Index>(max_label) + 1;
}

template <bool kHardVoting>
PredictorPointer make_class_predictor(const ModelState& state, const Context& /*context*/) {
  const auto& class_counts = state.estimand.get_parameter<std::vector<Index>>("class_counts");
  state.require_target_columns(std::ssize(class_counts));
  const bool is_binary = class_counts == std::vector<Index>{2};
  state.require_leaf_values(is_binary && state.has_leaf_values() ? 1 : 0);
  ClassEquation equation(as_view(state.targets), validate_class_codes(state.targets, class_counts),
                         state.forest.row_weights, kHardVoting);
  return make_equation_predictor(state, std::move(equation));
}

}  // namespace detail

namespace Kind {

/// Targets: class codes, numbered consecutively across the responses. Under monotone constraints,
/// each leaf stores the probability of the second of two classes.
inline constexpr ModelType classes{
    .name = "classes",
    .code = 3,
    .description = "estimates class probabilities",
    .capabilities = detail::kForestCapabilities | Capability::influence | Capability::classes |
                    Capability::leaf_averages | Capability::sum_of_trees,
    .make_predictor = detail::make_class_predictor<false>,
    .declare_parameters = [] { return Parameters{{"class_counts", std::vector<Index>{}}}; },
    .allows_leaf_values = true};

/// As `classes`, but each tree votes for one class.
inline constexpr ModelType votes{.name = "votes",
                                 .code = 4,
                                 .description = "counts the class votes of its trees",
                                 .capabilities = classes.capabilities,
                                 .make_predictor = detail::make_class_predictor<true>,
                                 .declare_parameters = classes.declare_parameters,
                                 .allows_leaf_values = true};

}  // namespace Kind

struct ClassOptions {
  bool entropy = false;
  /// Each tree votes for one class, instead of contributing its leaf's class fractions.
  bool hard_voting = false;
  /// The number of classes of each response. If empty, its largest label plus 1.
  std::vector<Index> counts{};
  /// Empty, or a score for each class of each response, whose squared error then decides the splits
  /// of ordinal classes. A response whose scores are all 0 stays nominal.
  std::vector<double> scores{};
};

/// Labels are 0, 1, ... An estimate has the probabilities of the first response's classes, then
/// those of the second, and so on.
inline Model fit_classification(const TrainingSet& set, const Responses& labels,
                                const Options& options = {}, const ClassOptions& settings = {},
                                const Context& context = {},
                                const detail::Strategies& strategies = {}) {
  Matrix codes = kept_rows(set, labels, "y");
  std::vector<Index> counts = settings.counts;
  if (!counts.empty()) {
    detail::require_size("class_counts", std::ssize(counts), codes.cols(), "column of y");
  }
  double offset = 0;
  for (Index k = 0; k < codes.cols(); ++k) {
    if (settings.counts.empty()) counts.push_back(detail::count_classes(codes, k));
    detail::require_count(counts[k], kMaxClasses, "classes");
    codes.col(k).array() += offset;
    offset += static_cast<double>(counts[k]);
  }
  const Index class_count = detail::validate_class_codes(codes, counts).back();
  detail::require(options.tree.monotone.empty() || (class_count == 2 && codes.cols() == 1),
                  "monotone constraints require 1 response with 2 classes, got ", codes.cols(),
                  " with ", class_count);
  const Estimand estimand{settings.hard_voting ? Kind::votes : Kind::classes,
                          {{"class_counts", counts}}};
  if (!settings.scores.empty()) {
    detail::require_size("class_scores", std::ssize(settings.scores), class_count, "class");
    detail::require(!settings.entropy && options.tree.monotone.empty(),
                    "class_scores require entropy=false and no monotone constraints, got entropy=",
                    settings.entropy, " and ", options.tree.monotone.size(), " constraints");
    const detail::MeanRule rule = detail::make_class_score_rule(codes, counts, settings.scores);
    return fit(set, rule, estimand, std::move(codes), options, context, strategies);
  }
  if (settings.entropy) {
    const detail::ClassRule<detail::Entropy> rule(as_view(codes));
    return fit(set, rule, estimand, std::move(codes), options, context, strategies);
  }
  const detail::ClassRule<> rule(as_view(codes));
  return fit(set, rule, estimand, std::move(codes), options, context, strategies);
}

namespace detail {

template <bool kClassic>
struct ClassificationForest : ForestType {
  static constexpr std::array kModelTypes{&Kind::classes, &Kind::votes};
  ClassOptions settings{};

  explicit ClassificationForest(const char* type_name = kClassic ? "classic_classification"
                                                                 : "classification")
      : ForestType(type_name, {"y"}) {
    if (kClassic) options_ = make_classic_defaults();
  }
  NamedOptions list_own_options() override {
    return {{"entropy", &settings.entropy},
            {"hard_voting", &settings.hard_voting},
            {"class_counts", &settings.counts},
            {"class_balance", &options_.rows.class_balance}};
  }
  Model train(const TrainingSet& set, const Inputs& inputs, const Context& context) const override {
    return train_with(set, inputs, resolve_defaults(set), context, {});
  }

 protected:
  [[nodiscard]] Options resolve_defaults(const TrainingSet& set) const {
    Options options = options_;
    if (kClassic && options.columns.per_node == 0 && !options.columns.with_replacement) {
      options.columns.per_node = static_cast<Index>(std::sqrt(set.columns()));
    }
    return options;
  }

  [[nodiscard]] Model train_with(const TrainingSet& set, const Inputs& inputs,
                                 const Options& options, const Context& context,
                                 const Strategies& strategies) const {
    // The names of the outputs, if there are any, give the default number of classes.
    const MatrixView& y = inputs.at("y");
    ClassOptions resolved = settings;
    const Index name_count = std::ssize(set.schema().output_names);
    if (resolved.counts.empty() && y.cols() == 1 && name_count > 0) resolved.counts = {name_count};
    return fit_classification(set, y, options, resolved, context, strategies);
  }
};

}  // namespace detail
}  // namespace weald
