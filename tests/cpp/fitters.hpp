// A fit function for every model type and every rule, for the tests of their common properties.
#pragma once

#include <map>
#include <string>

#include "data.hpp"

namespace weald::test {

using Fitter = Model (*)(const TestData&, const Options&, const Context&);

inline Matrix make_counts(const TestData& data) {
  return tabulate(data.y.rows(), 1, [&](Index i, Index) { return std::abs(data.y(i, 1)); });
}

inline Options make_monotone_options(const Options& base) {
  Options options = make_classic_options(base);
  options.tree.monotone = {1, 0, -1, 0};
  return options;
}

/// The models of a single forest.
inline std::map<std::string, Fitter> get_fitters() {
  using D = const TestData&;
  using O = const Options&;
  using C = const Context&;
  return {
      {"mmd", [](D d, O o,
                 C c) { return fit_distribution(d.make_set(c), d.y, o, {.centering = false}, c); }},
      {"mmd_scaled_nodes",
       [](D d, O o, C c) {
         return fit_distribution(d.make_set(c), d.y, o,
                                 {.kernel = {10, 0, true, true}, .centering = false}, c);
       }},
      {"cart",
       [](D d, O o, C c) {
         return fit_distribution(d.make_set(c), d.y, o, {.cart = true, .centering = false}, c);
       }},
      {"mean", [](D d, O o, C c) { return fit_regression(d.make_set(c), d.y, o, 0, c); }},
      {"unpruned",
       [](D d, O o, C c) {
         Options options = o;
         options.tree.prune = false;
         options.tree.imbalance_penalty = 0.01;
         return fit_regression(d.make_set(c), d.time, options, 0, c);
       }},
      {"poisson",
       [](D d, O o, C c) {
         return fit_regression(d.make_set(c), make_counts(d), make_classic_options(o), 1, c);
       }},
      {"tweedie", [](D d, O o, C c) { return fit_regression(d.make_set(c), d.time, o, 2.5, c); }},
      {"extra_trees",
       [](D d, O o, C c) {
         Options options = make_classic_options(o);
         options.tree.random_thresholds = true;
         options.tree.max_leaves = 9;
         options.columns.per_tree = 3;
         options.columns.weights = {1, 2, 3, 4};
         return fit_regression(d.make_set(c), d.y, options, 0, c);
       }},
      {"oblique",
       [](D d, O o, C c) {
         Options options = o;
         options.projections = {.sparse = true, .ridge = true};
         return fit_regression(d.make_set(c), d.y, options, 0, c);
       }},
      {"rotation",
       [](D d, O o, C c) {
         Options options = make_classic_options(o);
         options.projections.rotation = true;
         return fit_classification(d.make_set(c), get_column(d.labels, 1), options, {.counts = {9}},
                                   c);
       }},
      {"absolute_error",
       [](D d, O o, C c) {
         Options options = make_classic_options(o);
         options.tree.random_thresholds = options.columns.with_replacement = true;
         options.tree.ccp_alpha = 1e-3;
         return fit_absolute_error(d.make_set(c), d.y, options, c);
       }},
      {"conditional_inference",
       [](D d, O o, C c) {
         return fit_conditional_inference_regression(d.make_set(c), d.y, make_classic_options(o), 1,
                                                     c);
       }},
      {"monotone_mean",
       [](D d, O o, C c) {
         return fit_regression(d.make_set(c), d.time, make_monotone_options(o), 0, c);
       }},
      {"monotone_classes",
       [](D d, O o, C c) {
         return fit_classification(d.make_set(c), get_column(d.labels, 0), make_monotone_options(o),
                                   {.counts = {2}}, c);
       }},
      {"classes",
       [](D d, O o, C c) {
         return fit_classification(d.make_set(c), get_column(d.labels, 1), o, {.counts = {9}}, c);
       }},
      {"balanced_votes",
       [](D d, O o, C c) {
         Options options = make_classic_options(o);
         options.rows.class_balance = ClassBalance::reweight;
         return fit_classification(d.make_set(c), d.labels, options, {true, true, {2, 9}}, c);
       }},
      {"quantiles",
       [](D d, O o, C c) {
         return fit_quantiles(d.make_set(c), d.time, o, {0.2, 0.9}, {0.3, 0.7}, c);
       }},
      {"local_linear",
       [](D d, O o, C c) {
         const Model plain = fit_regression(d.make_set(c), get_column(d.y, 0), o, 0, c);
         return make_local_linear(plain, d.x, {{0, 1}}, c);
       }},
      {"linear_residuals",
       [](D d, O o, C c) {
         const Matrix y = get_column(d.y, 0);
         const Model plain = fit_linear_residuals(d.make_set(c), y, get_column(d.x, 0), o, {}, c);
         return make_local_linear(plain, d.x, {{0, 2}, 0.5, true}, c);
       }},
      {"causal",
       [](D d, O o, C c) {
         return fit_effects(d.make_set(c), get_column(d.y, 0), get_column(d.w, 0), o, true, c);
       }},
      {"linear_model",
       [](D d, O o, C c) { return fit_effects(d.make_set(c), d.y, d.w, o, false, c); }},
      {"instrumental",
       [](D d, O o, C c) {
         return fit_instrumental(d.make_set(c), d.y, get_column(d.w, 0), d.z, o, true, 0.25, c);
       }},
      {"causal_distribution",
       [](D d, O o, C c) { return fit_causal_distribution(d.make_set(c), d.y, d.z, o, {}, c); }},
      {"survival",
       [](D d, O o, C c) { return fit_survival(d.make_set(c), d.time, d.event, o, false, c); }},
      {"leaf_hazards",
       [](D d, O o, C c) {
         return fit_survival(d.make_set(c), d.time, d.event, make_classic_options(o), true, c);
       }},
      {"causal_survival",
       [](D d, O o, C c) { return fit_causal_survival(d.make_set(c), d.terms, o, true, c); }},
  };
}

/// Centres a continuous output with a strong signal, and not the discrete one beside it.
inline Model fit_centered(const TestData& data, const Options& options, const Context& context) {
  Matrix y = data.y;
  y.col(0) = y.col(0) / 4 + data.labels.col(1);
  const TrainingSet set = data.make_set(context);
  const Model plain = fit_distribution(set, y, options, {.centering = false}, context);
  const std::optional<Model> location = fit_location(set, y, options, context);
  return location ? make_centered(plain, *location, {1, 0}, context) : plain;
}

/// The trees of two stages, and the models of their final forests.
struct SyntheticParts {
  SyntheticParts(const TestData& data, const Options& base, bool is_classifier,
                 const Context& context) {
    const TrainingSet set = data.make_set(context);
    // Three classes, or two responses.
    const Matrix y = !is_classifier ? data.y : tabulate(data.y.rows(), 1, [&](Index i, Index) {
      return data.labels(i, 0) + data.z(i, 0);
    });
    Options options = make_classic_options(base);
    for (const Index leaf_size : {1, 4}) {
      options.tree.min_samples_leaf = leaf_size;
      ++options.seed;
      stages.push_back(is_classifier ? fit_classification(set, y, options, {.counts = {3}}, context)
                                     : fit_regression(set, y, options, 0, context));
    }
    const Matrix x = extend_table(data.x, true);
    Annotations annotations{data.weights, data.clusters, {.levels = data.schema.levels}};
    const TrainingSet extended(x, std::move(annotations), context);
    ++options.seed;
    options.tree.min_samples_leaf = 2;
    options.tree.monotone.assign(x.cols(), 1);
    std::fill_n(options.tree.monotone.begin(), TestData::kColumns, 0);
    for (Index k = 0; k < stages[0].outputs(); ++k) {
      const Matrix targets = tabulate(y.rows(), 1, [&](Index i, Index) {
        return is_classifier ? static_cast<double>(y(i, 0) == static_cast<double>(k)) : y(i, k);
      });
      finals.push_back(fit_regression(extended, targets, options, 0, context));
    }
  }

  [[nodiscard]] Matrix extend_table(const Matrix& x, bool out_of_bag) const {
    Matrix extended = x;
    for (const Model& stage : stages) {
      const Matrix estimates = stage.predict(out_of_bag ? stage.out_of_bag(x) : Query(x));
      extended = tabulate(x.rows(), extended.cols() + estimates.cols(), [&](Index i, Index j) {
        return j < extended.cols() ? extended(i, j) : estimates(i, j - extended.cols());
      });
    }
    return extended;
  }

  [[nodiscard]] Model make_model() const { return make_synthetic(merge(stages), 2, finals); }

  std::vector<Model> stages;
  std::vector<Model> finals;
};

inline std::map<std::string, Fitter> get_composite_fitters() {
  using D = const TestData&;
  using O = const Options&;
  using C = const Context&;
  // The second response is not a real residual. Its scale makes the residual model clip.
  static constexpr auto fit_second_stage = [](D d, Options options, C c) {
    options.seed += 1;
    return fit_regression(d.make_set(c), Matrix(4 * d.w), options, 0, c);
  };
  return {
      {"boosted",
       [](D d, O o, C c) {
         const Model first = fit_regression(d.make_set(c), d.y, o, 0, c);
         return make_boosted(std::array{first, fit_second_stage(d, o, c)}, c);
       }},
      {"centered", fit_centered},
      {"ferns",
       [](D d, O o, C c) {
         Options options = make_classic_options(o);
         options.tree.max_depth = 3;
         return fit_ferns(d.make_set(c), get_column(d.labels, 1), options, 9, c);
       }},
      {"hedged",
       [](D d, O o, C c) {
         std::vector weights(o.trees, 0.5);
         weights[0] = -0.25;
         return make_hedged(fit_regression(d.make_set(c), d.y, make_classic_options(o), 0, c),
                            weights, c);
       }},
      {"regularized",
       [](D d, O o, C c) {
         return fit_regularized_regression(d.make_set(c), d.y, make_classic_options(o), {}, c);
       }},
      {"residual",
       [](D d, O o, C c) {
         const Model location = get_fitters()["mmd"](d, o, c);
         return make_residual(location, fit_second_stage(d, o, c), c);
       }},
      {"synthetic_classes",
       [](D d, O o, C c) { return SyntheticParts(d, o, true, c).make_model(); }},
      {"synthetic_mean", [](D d, O o, C c) { return SyntheticParts(d, o, false, c).make_model(); }},
  };
}

inline std::map<std::string, Fitter> get_all_fitters() {
  std::map<std::string, Fitter> fitters = get_fitters();
  fitters.merge(get_composite_fitters());
  return fitters;
}

/// Models of a few kilobytes that together use every model type and every array of the file.
inline std::map<std::string, Model> make_small_models() {
  std::map<std::string, Model> models;
  for (const auto& [name, fitter] : get_all_fitters()) {
    TestData data(32);
    if (models.size() % 2 == 0) data.add_weights().weights[5] = 0;
    if (models.size() % 3 == 0) data.add_clusters();
    Options options = make_honest_options(4);
    options.rows.group_size = 2;
    models.emplace(name, fitter(data, options, {}));
  }
  const std::array parts{models.at("mean"),
                         get_fitters()["mean"](TestData(9, 2), make_honest_options(1, 1), {})};
  models.emplace("merged", merge(parts));
  models.at("residual").schema.output_names = {"a", ""};
  models.at("residual").attachments = {{"note", std::string("\0\xff", 2)}};
  return models;
}

}  // namespace weald::test
