// SHAP values: each column's contribution to an estimate (Lundberg et al. 2020).
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <vector>

#include "weald/explain/shap/equation_games.hpp"
#include "weald/explain/shap/game_solver.hpp"
#include "weald/explain/shap/local_linear_game.hpp"
#include "weald/explain/shap/quantile_game.hpp"
#include "weald/explain/shap/survival_game.hpp"
#include "weald/explain/shap_options.hpp"

namespace weald {
namespace detail {

/// Selects the games of an estimate, and adds up their values for batches of rows.
class ShapExplainer {
 public:
  /// Requires valid `options`.
  ShapExplainer(const Model& model, const ShapOptions& options, ShapMethod method,
                const Context& context)
      : model_(model),
        options_(options),
        column_count_(model.forest().column_count),
        inner_size_(method == ShapMethod::interactions ? column_count_ : 1),
        base_values_(count_shap_outputs(model, options)) {
    list_games(context);
    const std::optional<Table>& background = options.background;
    if (background) background_keys_.emplace(*background, Range{0, background->rows()});
    is_binary_ = model.has_capability(Capability::classes) && model.outputs() == 2 &&
                 model.targets().cols() == 1;
    for (const auto& game : games_) {
      const GameSolver& solver =
          solvers_.emplace_back(*game, method, background_keys_, count_solved_outputs());
      game->set_base(background ? solver.sum_base_moments(*background, context)
                                : solver.sum_base_moments(context),
                     base_values_);
    }
    if (background && has_remainder_ && !is_quantile_) {
      const Matrix estimates = model.predict(*background, context);
      std::ranges::fill(base_values_, 0);
      for (Index i = 0; i < estimates.size(); ++i) {
        base_values_[i % estimates.cols()] += estimates(i) / static_cast<double>(estimates.rows());
      }
    }
  }

  void explain_rows(const Table& x, const Context& context, double* values, double* base_values) {
    const Index batch_size = choose_batch_size(context);
    Index first = 0;
    const Context nested = context.make_nested("explaining", first, x.rows());
    for (; first < x.rows(); first += batch_size) {
      if (first > 0) context.report_progress("explaining", first, x.rows());
      explain_batch(RowKeys(x, {first, std::min(first + batch_size, x.rows())}), nested,
                    values + first * get_width() * outputs(), base_values + first * outputs());
    }
  }

 private:
  [[nodiscard]] Index outputs() const { return std::ssize(base_values_); }
  [[nodiscard]] Index get_width() const { return column_count_ * inner_size_; }
  /// The values of the second of two classes are those of the first, negated.
  [[nodiscard]] Index count_solved_outputs() const { return is_binary_ ? 1 : outputs(); }

  void list_games(const Context& context) {
    const Predictor& predictor = *model_.state().predictor;
    const Decomposition parts = predictor.decompose();
    const Estimand& estimand = model_.estimand();
    is_quantile_ = options_.quantile || (model_.has_capability(Capability::distribution) &&
                                         !model_.has_capability(Capability::response_mean));
    has_remainder_ = is_quantile_ || !parts.is_exact || !parts.min_estimates.empty();
    require(model_.type().component_count == 0 || !parts.terms.empty(),
            "SHAP values require components that estimate means, in this model of type '",
            model_.type().name, "'");
    if (is_quantile_) {
      append_games(std::span(parts.terms).last(parts.location_count), games_);
      games_.push_back(std::make_unique<QuantileGame>(
          predictor.get_responses(),
          options_.quantile ? std::vector{*options_.quantile}
                            : estimand.get_parameter<std::vector<double>>("levels"),
          context));
    } else if (model_.has_capability(Capability::survival_curves)) {
      const MatrixView outcomes = as_view(model_.targets());
      games_.push_back(std::make_unique<SurvivalGame>(
          model_.forest(), outcomes, model_.survival_collector().is_by_leaf(),
          SurvivalGame::list_event_times(outcomes, options_.time.value_or(kInfinity)),
          options_.time ? std::optional(options_.curve) : std::nullopt));
    } else if (const auto* local =
                   model_.find_predictor<CollectorPredictor<LocalLinearCollector>>()) {
      has_remainder_ = options_.background.has_value();
      games_.push_back(std::make_unique<LocalLinearGame>(model_.forest(), local->collector,
                                                         estimand.get_parameter<double>("ridge"),
                                                         options_.background));
    } else {
      require(!parts.terms.empty(), "model type '", model_.type().name, "' has no SHAP values");
      append_games(parts.terms, games_);
    }
  }

  /// Enough rows to keep the threads busy, but few enough to report progress and to save memory.
  [[nodiscard]] Index choose_batch_size(const Context& context) const {
    double nanoseconds = 100;
    Index value_count = 2 * column_count_;
    for (const GameSolver& solver : solvers_) {
      nanoseconds += solver.estimate_row_nanoseconds();
      value_count += solver.count_row_values();
    }
    const Index thread_count = context.thread_count();
    const auto tile_count = static_cast<Index>(1e8 / nanoseconds) / kMaskSize;
    const Index size = std::clamp<Index>(tile_count, 2, 32) * kMaskSize * thread_count;
    const Index max_size = std::max<Index>(1, (Index{1} << 21) * thread_count / value_count);
    return std::min(size, max_size > kMaskSize ? max_size / kMaskSize * kMaskSize : max_size);
  }

  [[nodiscard]] Matrix compute_estimates(const Query& query, const Context& context) const {
    if (options_.quantile) return model_.quantiles(query, {*options_.quantile}, context);
    if (options_.time) {
      return model_.survival_curves(query, {*options_.time}, options_.curve, context);
    }
    return model_.predict(query, context);
  }

  void explain_batch(const RowKeys& keys, const Context& context, double* out, double* bases) {
    const Index row_count = keys.rows();
    const Index width = get_width();
    std::vector<double> cells(row_count * column_count_);
    std::transform(keys.get_column(0), keys.get_column(0) + cells.size(), cells.begin(), to_value);
    const Query query(Table::column_major(cells.data(), row_count, column_count_));
    // Outputs × rows × width, so that the values of one estimate are consecutive.
    Matrix totals = Matrix::Zero(outputs() * row_count, width);
    Matrix part(1, width);
    for (std::size_t i = 0; i < games_.size(); ++i) {
      games_[i]->linearize(query, context);
      const Matrix sums = solvers_[i].solve_rows(keys, context);
      for (Index k = 0; k < count_solved_outputs(); ++k) {
        for (Index row = 0; row < row_count; ++row) {
          for (Index j = 0; j < width; ++j) part(j) = sums(k * width + j, row);
          games_[i]->finish_row(row, k, std::span(part.data(), width));
          totals.row(k * row_count + row) += part;
        }
      }
    }
    if (is_binary_) totals.bottomRows(row_count) -= totals.topRows(row_count);
    const bool is_exact = !has_remainder_ && std::ranges::all_of(games_, &Game::is_linear);
    const Matrix estimates = is_exact ? Matrix() : compute_estimates(query, context);
    for (Index row = 0; row < row_count; ++row) {
      for (Index k = 0; k < outputs(); ++k) {
        const std::span values(&totals(k * row_count + row, 0), width);
        double& base = bases[row * outputs() + k] = base_values_[k];
        if (has_remainder_) spread_remainder(estimates(row, k), values, base);
        if (!is_exact && std::isnan(estimates(row, k))) std::ranges::fill(values, kNaN);
        for (Index j = 0; j < width; ++j) out[(row * width + j) * outputs() + k] = values[j];
      }
    }
  }

  /// Clipping, rounding and the steps of a quantile are in no game. The columns share their effect
  /// in proportion to the sizes of their values. If all are 0, the row's base value takes it.
  void spread_remainder(double estimate, std::span<double> values, double& base) const {
    const auto sum_column = [&](Index column) {
      const auto entries = values.subspan(column * inner_size_, inner_size_);
      return std::accumulate(entries.begin(), entries.end(), 0.0);
    };
    double remainder = estimate - base;
    double total_size = 0;
    for (Index column = 0; column < column_count_; ++column) {
      remainder -= sum_column(column);
      total_size += std::abs(sum_column(column));
    }
    if (total_size == 0) base = estimate;
    for (Index column = 0; column < column_count_ && total_size > 0; ++column) {
      values[column * inner_size_ + column % inner_size_] +=
          remainder * (std::abs(sum_column(column)) / total_size);
    }
  }

  const Model& model_;
  const ShapOptions& options_;
  Index column_count_;
  /// The entries of one column: 1, or one for each other column.
  Index inner_size_;
  std::vector<double> base_values_;
  std::optional<RowKeys> background_keys_;
  Games games_;
  std::vector<GameSolver> solvers_;
  bool is_quantile_ = false;
  bool is_binary_ = false;
  bool has_remainder_ = false;
};

/// Writes rows × columns [× columns] × outputs `values`, and rows × outputs `base_values`.
inline void write_shap_values(const Model& model, const Table& x, const ShapOptions& options,
                              ShapMethod method, const Context& context, double* values,
                              double* base_values) {
  model.validate_query(x, Capability::column_splits);
  count_shap_outputs(model, options);
  if (method != ShapMethod::values) {
    model.require_capability(Capability::sum_of_trees);
    require(!options.background && !options.quantile,
            "interactions and approximate values require no background and no quantile");
  }
  if (x.rows() == 0) return;
  ShapExplainer(model, options, method, context).explain_rows(x, context, values, base_values);
}

}  // namespace detail

struct ShapValues {
  /// Each row has the first column's values for all outputs, then the second's, and so on.
  Matrix values;
  /// Rows × outputs. With a row's values, they add up to its estimates.
  Matrix base_values;
};

/// Explains what `predict` estimates for each row of `x`, or what `options` selects.
inline ShapValues compute_shap_values(const Model& model, const Table& x,
                                      const ShapOptions& options = {},
                                      const Context& context = {}) {
  model.validate_query(x);
  const Index output_count = count_shap_outputs(model, options);
  ShapValues result{Matrix(x.rows(), x.columns() * output_count), Matrix(x.rows(), output_count)};
  detail::write_shap_values(model, x, options, detail::ShapMethod::values, context,
                            result.values.data(), result.base_values.data());
  return result;
}

}  // namespace weald
