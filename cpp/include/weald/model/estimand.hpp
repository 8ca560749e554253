// What a model estimates: the descriptor of its type, and the values of that type's parameters.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "weald/context.hpp"
#include "weald/model/capability.hpp"
#include "weald/model/parameters.hpp"

namespace weald {
namespace detail {

class Predictor;
struct ModelState;
using PredictorPointer = std::unique_ptr<const Predictor>;

}  // namespace detail

/// The descriptor of a model type. The headers in forests/ add theirs to the namespace `Kind`.
struct ModelType {
  const char* name;
  /// Identifies the type in the model file, so it never changes.
  std::uint8_t code;
  /// Completes "it ...", to explain a missing capability.
  const char* description;
  Capability capabilities;
  /// Validates the targets and the parameter values, which may come from an untrusted file.
  detail::PredictorPointer (*make_predictor)(const detail::ModelState&, const Context&);
  /// Returns each parameter's name, with any value of its type.
  Parameters (*declare_parameters)() = [] { return Parameters{}; };
  bool allows_leaf_values = false;
  /// If positive, the model consists of this many models, which have no components themselves.
  Index component_count = 0;

  bool operator==(const ModelType& other) const { return code == other.code; }
};

using ModelTypes = std::vector<const ModelType*>;

class Estimand {
 public:
  // NOLINTNEXTLINE(*-explicit-*): most types have no parameters
  Estimand(const ModelType& type, Parameters parameters = {})
      : type_(&type), parameters_(std::move(parameters)) {
    const Parameters declared = type.declare_parameters();
    for (const auto& [name, value] : parameters_) {
      const auto found = declared.find(name);
      detail::require(found != declared.end() && found->second.index() == value.index(),
                      "model type '", type.name, "' has no parameter '", name, "' of this type");
    }
    for (const auto& [name, value] : declared) {
      detail::require(parameters_.contains(name), "model type '", type.name,
                      "' requires the parameter '", name, "'");
    }
  }

  [[nodiscard]] const ModelType& type() const { return *type_; }
  [[nodiscard]] const Parameters& parameters() const { return parameters_; }

  template <class T>
  [[nodiscard]] const T& get_parameter(const std::string& name) const {
    return std::get<T>(parameters_.at(name));
  }

 private:
  const ModelType* type_;
  Parameters parameters_;
};

}  // namespace weald
