// The registry and the trainers, compiled once for both the C library and the Python extension.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "weald/forests/forest_type.hpp"

namespace weald::compiled {

ModelTypes list_model_types();
std::vector<std::unique_ptr<detail::ForestType>> make_forest_types();
std::optional<Model> fit_location(const TrainingSet& set, const MatrixView& y,
                                  const Options& options, const Context& context);
Model center_distribution(const Model& plain, const Model& location, const Context& context);

}  // namespace weald::compiled
