// The one list of forests, in which the bindings, the C interface and the reader look them up.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <memory>
#include <string_view>
#include <vector>

#include "weald/forests/boosted.hpp"
#include "weald/forests/causal_distribution.hpp"
#include "weald/forests/causal_survival.hpp"
#include "weald/forests/classification.hpp"
#include "weald/forests/conditional_inference.hpp"
#include "weald/forests/distribution.hpp"
#include "weald/forests/effects.hpp"
#include "weald/forests/ferns.hpp"
#include "weald/forests/hedged.hpp"
#include "weald/forests/linear_residuals.hpp"
#include "weald/forests/local_linear.hpp"
#include "weald/forests/quantiles.hpp"
#include "weald/forests/regression.hpp"
#include "weald/forests/regularized.hpp"
#include "weald/forests/residual.hpp"
#include "weald/forests/survival.hpp"
#include "weald/forests/synthetic.hpp"

namespace weald::detail {

using ForestTypes = std::vector<std::unique_ptr<ForestType>>;

/// Each entry has a static array `kModelTypes`. Those that derive from `ForestType` can also be
/// fitted by name. The two lookups are separate, so that loading compiles no training code.
template <class... Entries>
struct ForestList {
  [[gnu::cold]] static ModelTypes list_model_types() {
    ModelTypes types;
    const auto add = [&](std::span<const ModelType* const> entry_types) {
      for (const ModelType* type : entry_types) {
        if (std::ranges::count(types, type) == 0) types.push_back(type);
      }
    };
    (add(Entries::kModelTypes), ...);
    return types;
  }

  /// New instances, with default options.
  [[gnu::cold]] static ForestTypes make_forest_types() {
    ForestTypes types;
    const auto add = [&]<class Entry>(const Entry*) {
      if constexpr (std::derived_from<Entry, ForestType>) types.emplace_back(new Entry());
    };
    (add(static_cast<const Entries*>(nullptr)), ...);
    return types;
  }
};

/// The entry of a model type that is made from other models, and not fitted by name.
template <const ModelType& kType>
struct CompositeType {
  static constexpr std::array kModelTypes{&kType};
};

// clang-format off
using Registry = ForestList<
    DistributionForest,
    RegressionForest</*kClassic=*/false>,
    ClassificationForest</*kClassic=*/false>,
    RegressionForest</*kClassic=*/true>,
    ClassificationForest</*kClassic=*/true>,
    FernForest,
    QuantileForest,
    LocalLinearForest,
    LinearResidualForest,
    EffectForest,
    InstrumentalForest,
    CausalDistributionForest,
    SurvivalForest,
    CausalSurvivalForest,
    ConditionalInferenceRegressionForest,
    ConditionalInferenceClassificationForest,
    RegularizedForest</*kHasClasses=*/false>,
    RegularizedForest</*kHasClasses=*/true>,
    CompositeType<Kind::boosted>,
    CompositeType<Kind::hedged>,
    CompositeType<Kind::synthetic_mean>,
    CompositeType<Kind::synthetic_classes>,
    CompositeType<Kind::residual>>;
// clang-format on

/// The element of `types`, a list of pointers, that has the `name`. `noun` is for the error.
template <class Pointer>
Pointer select_by_name(std::vector<Pointer>&& types, std::string_view name, const char* noun) {
  std::string valid_names;
  for (Pointer& type : types) {
    if (type->name == name) return std::move(type);
    append_name(valid_names, type->name);
  }
  throw std::invalid_argument(
      format_message("unknown ", noun, " '", name, "'; valid names: ", valid_names));
}

}  // namespace weald::detail
