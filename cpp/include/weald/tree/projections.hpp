// The linear combinations of columns on which an oblique or a rotated tree splits.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "weald/data/column_scale.hpp"
#include "weald/types.hpp"

namespace weald {

struct ProjectionTerm {
  std::uint32_t column;
  /// It multiplies the standardized value.
  float weight;
  /// The part of the projection's importance that goes to the column.
  float fraction = 0;
};

/// A split's feature is a column or, from the column count on, one of these.
struct Projections {
  /// One for each column. The trees of a fit share them.
  std::shared_ptr<const ColumnScales> scales;
  std::vector<std::uint32_t> starts{0};
  std::vector<ProjectionTerm> terms{};

  [[nodiscard]] Index size() const { return std::ssize(starts) - 1; }
  [[nodiscard]] std::uint32_t column_count() const {
    return static_cast<std::uint32_t>(scales->size());
  }

  [[nodiscard]] std::span<const ProjectionTerm> get_terms(std::uint32_t feature) const {
    const std::uint32_t* start = &starts[feature - column_count()];
    return {terms.data() + start[0], terms.data() + start[1]};
  }

  [[nodiscard]] std::span<ProjectionTerm> get_terms(std::uint32_t feature) {
    const std::uint32_t* start = &starts[feature - column_count()];
    return {terms.data() + start[0], terms.data() + start[1]};
  }

  /// Makes a projection of the terms that were added since the last one, and returns its feature.
  std::uint32_t finish_projection() {
    starts.push_back(static_cast<std::uint32_t>(terms.size()));
    return column_count() + static_cast<std::uint32_t>(size()) - 1;
  }

  /// It is NaN if any of its columns is missing. Training adds the terms in the same order and
  /// precision, so a row reaches the leaf that it was assigned to. The values are floats or vectors
  /// of them.
  template <class GetStandardized>
  [[nodiscard]] auto project(std::uint32_t feature, const GetStandardized& get_standardized) const {
    decltype(get_standardized(0)) sum{};
    for (const auto& [column, weight, fraction] : get_terms(feature))
      sum += get_standardized(column) * weight;
    return sum;
  }
};

}  // namespace weald
