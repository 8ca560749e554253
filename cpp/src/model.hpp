// The model handle: a model, and its schema as C structs.
#pragma once

#include <vector>

#include "compiled/registry.hpp"
#include "errors.hpp"

struct weald_model {
  explicit weald_model(weald::Model fitted);
  weald_model(const weald_model&) = delete;
  weald_model& operator=(const weald_model&) = delete;

  const weald::Model model;
  std::vector<std::vector<const char*>> levels;
  std::vector<weald_column> columns;
  std::vector<const char*> output_names;
};

namespace weald::c {

inline const Model& get_model(const weald_model* handle) {
  return require_non_null(handle, "model")->model;
}

}  // namespace weald::c
