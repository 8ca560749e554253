// What SHAP values explain.
#pragma once

#include <cmath>
#include <optional>

#include "weald/model/model.hpp"

namespace weald {

/// The kernel keeps a dense copy of the background.
inline constexpr Index kMaxBackgroundCells = Index{1} << 28;

struct ShapOptions {
  /// Rows that supply the values of unknown columns (interventional values). Without them, an
  /// unknown column follows both children of a split, by their training rows (path-dependent).
  std::optional<Table> background{};
  /// Explains this quantile of each response.
  std::optional<double> quantile{};
  /// Explains a survival model's `curve` at this time.
  std::optional<double> time{};
  Curve curve = Curve::kaplan_meier;
};

/// Validates the options, and returns the number of estimates that they select for each row.
inline Index count_shap_outputs(const Model& model, const ShapOptions& options) {
  const Forest& forest = model.forest();
  detail::require(forest.member_count() > 0, "all ", forest.size(),
                  " trees are empty, so the model has no estimate; refit on more rows");
  if (const std::optional<Table>& background = options.background) {
    detail::require(background->columns() == forest.column_count, "background has ",
                    background->columns(), " columns, but the forest was fitted on ",
                    forest.column_count);
    detail::require(background->rows() > 0, "background must have at least one row, got ",
                    background->rows());
    detail::require(background->rows() <= kMaxBackgroundCells / forest.column_count,
                    "background must have at most ", kMaxBackgroundCells, " cells, got ",
                    background->rows(), " x ", forest.column_count, "; about 100 rows are usual");
  }
  if (options.time) {
    model.require_capability(Capability::survival_curves);
    detail::require(!std::isnan(*options.time), "time must not be NaN");
  }
  if (!options.quantile) return model.outputs();
  model.require_capability(Capability::distribution);
  detail::require_in_range("quantile", *options.quantile, 0, 1);
  return model.targets().cols();
}

namespace detail {

/// The last two require a sum of trees, and no background.
enum class ShapMethod : std::uint8_t { values, interactions, path_changes };

}  // namespace detail
}  // namespace weald
