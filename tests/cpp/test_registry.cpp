// The descriptors of all registered forests and model types.
#include <set>

#include "check.hpp"
#include "fitters.hpp"
#include "reference.hpp"

namespace weald::test {
namespace {

std::unique_ptr<ForestType> make_forest(std::string_view name) {
  auto forest = select_by_name(Registry::make_forest_types(), name, "forest");
  *std::get<Index*>(find_option(forest->list_options(), "trees")) = 4;
  return forest;
}

/// Whether `call` succeeds if the model has the capability, and otherwise throws its explanation.
template <class Call>
bool follows_capability(const Model& model, Capability capability, const Call& call) {
  const std::string explanation = model.explain_missing(capability);
  if (!model.has_capability(capability)) return !explanation.empty() && throws(explanation, call);
  static_cast<void>(call());
  return explanation.empty();
}

}  // namespace

TEST(model_types_have_unique_names_and_codes_and_a_test_model) {
  std::set<std::string> names;
  std::set<int> codes;
  for (const ModelType* type : Registry::list_model_types()) {
    CHECK(names.insert(type->name).second && codes.insert(type->code).second);
  }
  std::set<std::string> tested_names;
  for (const auto& [name, model] : make_small_models()) {
    tested_names.insert(model.type().name);
    for (const Model& component : model.components()) tested_names.insert(component.type().name);
  }
  CHECK(tested_names == names);
}

TEST(every_forest_fits_by_name_with_its_defaults) {
  const TestData data(40);
  const std::map<std::string, Matrix> columns{{"y", get_column(data.labels, 0)},
                                              {"treatment", get_column(data.w, 0)},
                                              {"instrument", data.z},
                                              {"event", data.event},
                                              {"linear", get_column(data.x, 0)}};
  std::set<std::string> names;
  for (const auto& type : Registry::make_forest_types()) {
    const ScopedTrace trace(type->name);
    CHECK(names.insert(type->name).second);
    const auto forest = make_forest(type->name);
    std::set<std::string> option_names;
    for (const NamedOption& option : forest->list_options()) {
      CHECK(option_names.insert(option.name).second);
    }
    CHECK(throws("unknown option 'tres'",
                 [&] { return find_option(forest->list_options(), "tres"); }));
    CHECK(throws("requires the input y", [&] { return forest->fit(data.make_set(), {}); }));
    Inputs inputs;
    if (std::string_view(type->name) == "causal_survival") inputs.emplace("y", as_view(data.terms));
    for (const std::string& name : type->input_names)
      inputs.emplace(name, as_view(columns.at(name)));
    const Model model = forest->fit(data.make_set(), inputs);
    CHECK(model.forest().size() == 4);
    CHECK(have_same_bits(from_bytes(to_bytes(model)).predict(data.x), model.predict(data.x)));
    inputs.emplace("extra", as_view(data.y));
    CHECK(
        throws("not accept the input extra", [&] { return forest->fit(data.make_set(), inputs); }));
  }
}

TEST(local_linear_by_name_recovers_its_columns_from_the_training_set) {
  TestData data = TestData(40).add_weights();
  data.weights[5] = 0;
  const Model regression = fit_regression(data.make_set(), data.time, {.trees = 4});
  CHECK(to_bytes(make_forest("local_linear")->fit(data.make_set(), {{"y", as_view(data.time)}})) ==
        to_bytes(make_local_linear(regression, data.x, {{0, 1, 2}})));
}

TEST(capabilities_match_the_supported_calls) {
  const Matrix x = TestData(5, 2).x;
  for (const auto& [name, small_model] : make_small_models()) {
    const ScopedTrace trace(name);
    const Model& model = small_model;
    const Matrix training = TestData(model.forest().row_count).x;
    const auto follows = [&](Capability capability, const auto& call) {
      return follows_capability(model, capability, call);
    };
    CHECK(follows(Capability::weights, [&] { return model.weights(x); }));
    CHECK(follows(Capability::influence, [&] { return model.predict_with_std_error(x); }));
    CHECK(
        follows(Capability::out_of_bag, [&] { return model.predict(model.out_of_bag(training)); }));
    CHECK(follows(Capability::merging, [&] { return truncate_forest(model, 1); }));
    CHECK(follows(Capability::distribution, [&] { return model.quantiles(x, {0.5}); }));
    CHECK(follows(Capability::survival_curves, [&] { return model.survival_curves(x, {1}); }));
    CHECK(follows(Capability::arm_distributions, [&] { return arm_distribution(model, true); }));
    CHECK(follows(Capability::sum_of_trees, [&] { return FlatTreeEnsemble(model, {}); }));
    // A centred model sums two forests, which test_centering.cpp checks.
    if (!model.has_capability(Capability::sum_of_trees) || model.type() == Kind::centered) continue;
    const Forest& forest = model.forest();
    Matrix expected = Matrix::Zero(x.rows(), model.outputs());
    for (const auto& tree : forest.trees) {
      const Matrix values = model.leaf_predictor().compute_leaf_estimates(*tree);
      for (Index row = 0; row < x.rows(); ++row) {
        expected.row(row) += values.row(find_leaf(*tree, &x(row, 0))) / forest.size();
      }
    }
    CHECK(is_close(model.predict(x), expected));
  }
}

TEST(estimand_requires_exactly_the_declared_parameters) {
  CHECK(throws("requires the parameter 'levels'", [] { return Estimand(Kind::quantiles); }));
  CHECK(throws("no parameter 'levels' of this type",
               [] { return Estimand(Kind::quantiles, {{"levels", 0.5}}); }));
  CHECK(throws("no parameter 'ridge'", [] { return Estimand(Kind::mean, {{"ridge", 0.5}}); }));
}

}  // namespace weald::test
