#include "compiled/registry.hpp"

#include "weald/forests/registry.hpp"

namespace weald::compiled {

ModelTypes list_model_types() { return detail::Registry::list_model_types(); }

detail::ForestTypes make_forest_types() { return detail::Registry::make_forest_types(); }

std::optional<Model> fit_location(const TrainingSet& set, const MatrixView& y,
                                  const Options& options, const Context& context) {
  return detail::fit_location(set, y, options, context);
}

Model center_distribution(const Model& plain, const Model& location, const Context& context) {
  return detail::center_distribution(plain, location, context);
}

}  // namespace weald::compiled
