// Forests whose estimates are further columns of final forests (Ishwaran and Malley 2014).
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "weald/forests/classification.hpp"
#include "weald/forests/regression.hpp"
#include "weald/model/combine.hpp"

namespace weald {
namespace detail {

/// Each output has a final forest, except the first of two classes.
inline Index count_final_forests(const ModelState& stages) {
  const Index output_count = stages.predictor->output_count;
  return stages.estimand.type() == Kind::classes && output_count == 2 ? 1 : output_count;
}

class SyntheticPredictor : public Predictor {
 public:
  SyntheticPredictor(const ModelState& state, bool is_classifier)
      : Predictor(state, state.components[0]->predictor->output_count),
        stages_(*state.components[0]),
        finals_(*state.components[1]),
        is_classifier_(is_classifier),
        stage_count_(state.estimand.get_parameter<Index>("stage_count")),
        final_count_(count_final_forests(stages_)),
        tree_indices_(std::max(stages_.forest.size(), finals_.forest.size())) {
    std::iota(tree_indices_.begin(), tree_indices_.end(), 0);
    validate_stages();
    validate_finals();
    for (Index k = 0; k < final_count_; ++k) {
      lower_bounds_.push_back(is_classifier ? 0 : state.targets.col(k).minCoeff());
      upper_bounds_.push_back(is_classifier ? 1 : state.targets.col(k).maxCoeff());
    }
  }

  template <bool kIsClassifier>
  static PredictorPointer make(const ModelState& state, const Context& /*context*/) {
    return std::make_unique<SyntheticPredictor>(state, kIsClassifier);
  }

  void predict(const Query& query, double* out, double* /*std_errors*/,
               const Context& context) const override {
    require(query.trees.empty(), "trees must be empty for a synthetic forest, got ",
            query.trees.size(), " indices");
    SyntheticBuffers own_buffers;
    SyntheticBuffers& buffers =
        query.workspace != nullptr ? query.workspace->synthetic : own_buffers;
    const Index row_count = query.rows();
    if (row_count == 0) return;
    const Index width =
        query.x.has_sparse_rows() ? query.x.count_stored_cells() / row_count : query.x.columns();
    const Index batch_size =
        std::max<Index>(1, kMaxBatchCells / (width + (stage_count_ + 1) * output_count));
    Index first = 0;
    // A nested context allocates, and only a long call has progress to report.
    const bool is_long =
        row_count * (stages_.forest.size() + finals_.forest.size()) > kMinReportedTraversals;
    const Context nested = is_long && context.progress
                               ? context.make_nested("predicting", first, row_count)
                               : Context{context.threads};
    for (; first < row_count; first += batch_size) {
      const Range rows{first, std::min(first + batch_size, row_count)};
      predict_batch(query, rows, buffers, out + first * output_count, nested);
    }
  }

  /// A stage without an estimate for the row gives a missing value, as it did in training.
  [[nodiscard]] bool is_out_of_bag(Index row) const override {
    const Forest& forest = finals_.forest;
    const auto is_held_out = [&](Index tree) {
      return !forest.is_in_bag(*forest.trees[tree], row);
    };
    for (Index k = 0; k < final_count_; ++k) {
      if (std::ranges::none_of(select_trees(finals_, k, final_count_), is_held_out)) return false;
    }
    return true;
  }

  [[nodiscard]] std::string explain_missing(Capability capability) const override {
    for (const ModelState* component : {&stages_, &finals_}) {
      if (capability == Capability::out_of_bag &&
          !contains_all(component->capabilities, capability)) {
        return "as a component, " + detail::explain_missing(*component, capability);
      }
    }
    return {};
  }

 private:
  static constexpr Index kMaxBatchCells = Index{1} << 20;
  static constexpr Index kMinReportedTraversals = Index{1} << 20;

  void validate_stages() const {
    const ModelType& expected = is_classifier_ ? Kind::classes : Kind::mean;
    require(stages_.estimand.type() == expected, "stages must have model type '", expected.name,
            "', got '", stages_.estimand.type().name, "'");
    require(stage_count_ > 0 && stages_.forest.size() % stage_count_ == 0,
            "stage_count must be a positive divisor of the ", stages_.forest.size(), " trees, got ",
            stage_count_);
    if (!is_classifier_) return;
    state_.require_target_columns(1);
    require(state_.estimand.get_parameter<std::vector<Index>>("class_counts") ==
                std::vector{output_count},
            "class_counts must have the one value ", output_count, ", as the stages have");
  }

  void validate_finals() const {
    const Forest& forest = finals_.forest;
    require(finals_.estimand.type() == Kind::mean && finals_.predictor->output_count == 1,
            "the final forests must have model type 'mean' and 1 output, got '",
            finals_.estimand.type().name, "' and ", finals_.predictor->output_count);
    require(forest.size() % final_count_ == 0, "the trees of the ", final_count_,
            " final forests must be a multiple of that count, got ", forest.size());
    const Index column_count = stages_.forest.column_count + stage_count_ * final_count_;
    require(forest.row_count == stages_.forest.row_count && forest.column_count == column_count,
            "the final forests must have a training table of ", stages_.forest.row_count, " x ",
            column_count, ", got ", forest.row_count, " x ", forest.column_count);
  }

  /// The trees of one of a component's `count` equally large forests.
  [[nodiscard]] std::span<const std::uint32_t> select_trees(const ModelState& component,
                                                            Index index, Index count) const {
    const Index size = component.forest.size() / count;
    return std::span(tree_indices_).subspan(index * size, size);
  }

  void predict_batch(const Query& query, Range rows, SyntheticBuffers& buffers, double* out,
                     const Context& context) const {
    buffers.rows.assign(query.x, rows, stage_count_ * final_count_);
    buffers.estimates.resize(rows.size() * output_count);
    buffers.training_rows.resize(query.out_of_bag ? rows.size() : 0);
    for (Index row = 0; row < std::ssize(buffers.training_rows); ++row) {
      buffers.training_rows[row] = static_cast<std::uint32_t>(query.training_row(rows.begin + row));
    }
    Query batch(buffers.rows.get_original_table());
    batch.out_of_bag = query.out_of_bag;
    batch.training_rows = buffers.training_rows;
    batch.workspace = query.workspace;
    const auto predict_forest = [&](const ModelState& component, Index index, Index count) {
      batch.trees = select_trees(component, index, count);
      component.predictor->predict(batch, buffers.estimates.data(), nullptr, context);
      context.report_progress("predicting", 0, 0);
    };
    const Index first_output = output_count - final_count_;
    for (Index stage = 0; stage < stage_count_; ++stage) {
      predict_forest(stages_, stage, stage_count_);
      for (Index row = 0; row < rows.size(); ++row) {
        std::copy_n(&buffers.estimates[row * output_count + first_output], final_count_,
                    buffers.rows.get_added_cells(row) + stage * final_count_);
      }
    }
    batch.x = buffers.rows.get_extended_table();
    for (Index k = 0; k < final_count_; ++k) {
      predict_forest(finals_, k, final_count_);
      for (Index row = 0; row < rows.size(); ++row) {
        out[row * output_count + first_output + k] =
            std::clamp(buffers.estimates[row], lower_bounds_[k], upper_bounds_[k]);
      }
    }
    for (Index row = 0; is_classifier_ && row < rows.size(); ++row) {
      normalize_probabilities({out + row * output_count, out + (row + 1) * output_count});
    }
  }

  /// NaN stays NaN. If no final forest supports its class, all classes are equally probable.
  void normalize_probabilities(std::span<double> values) const {
    double total = 0;
    for (const double value : values.last(final_count_)) total += value;
    if (final_count_ < output_count) {
      values[0] = 1 - total;
      return;
    }
    for (double& value : values) {
      value = total == 0 ? 1 / static_cast<double>(output_count) : value / total;
    }
  }

  const ModelState& stages_;
  const ModelState& finals_;
  bool is_classifier_;
  Index stage_count_;
  Index final_count_;
  std::vector<std::uint32_t> tree_indices_;
  /// The range of each final forest's targets, which rounding could exceed.
  std::vector<double> lower_bounds_;
  std::vector<double> upper_bounds_;
};

}  // namespace detail

namespace Kind {

/// Components: the trees of each stage in turn, and those of each output's final forest in turn.
/// The final trees read the table's columns, followed by each stage's estimates.
inline constexpr ModelType synthetic_mean{
    .name = "synthetic_mean",
    .code = 45,
    .description = "splits on the estimates of other forests",
    .capabilities = Capability::response_mean | Capability::out_of_bag,
    .make_predictor = detail::SyntheticPredictor::make<false>,
    .declare_parameters = [] { return Parameters{{"stage_count", Index{}}}; },
    .component_count = 2};

/// As `synthetic_mean`, for the classes of one response. The final estimates are divided by their
/// sum. Of two classes, only the second has added columns and a final forest.
inline constexpr ModelType synthetic_classes{
    .name = "synthetic_classes",
    .code = 46,
    .description = synthetic_mean.description,
    .capabilities = Capability::classes | Capability::out_of_bag,
    .make_predictor = detail::SyntheticPredictor::make<true>,
    .declare_parameters =
        [] { return Parameters{{"stage_count", Index{}}, {"class_counts", std::vector<Index>{}}}; },
    .component_count = 2};

}  // namespace Kind

/// `stages` is the `merge` of `stage_count` equally large regression or classification forests.
/// `finals` are equally large forests for one number or two classes, on the extended table. They
/// must be monotone in the added columns: a row's out-of-bag estimate falls as its own response
/// rises, so an unconstrained tree recovers the responses from it.
inline Model make_synthetic(const Model& stages, Index stage_count, std::span<const Model> finals,
                            const Context& context = {}) {
  detail::require_size("finals", std::ssize(finals), detail::count_final_forests(stages.state()),
                       "output that needs a forest");
  Forest forest = finals[0].forest();
  forest.trees.clear();
  for (const Model& model : finals) {
    const Forest& part = model.forest();
    detail::require(model.state().has_leaf_values() && part.size() == finals[0].forest().size(),
                    "each of finals must have monotone constraints and ", finals[0].forest().size(),
                    " trees, got a forest of ", part.size());
    detail::require_same_table(forest, part, "finals");
    detail::require(part.unit_count == stages.forest().unit_count &&
                        part.row_units == stages.forest().row_units,
                    "finals must have the clusters and the rows of zero weight of stages");
    forest.trees.insert(forest.trees.end(), part.trees.begin(), part.trees.end());
  }
  // The leaves store their values, so the targets have no effect.
  Matrix targets = Matrix::Zero(forest.row_count, 1);
  const std::array components{
      stages.copy_without_attachments(),
      Model(std::move(forest), Kind::mean, std::move(targets), {}, context)};
  Parameters parameters{{"stage_count", stage_count}};
  if (stages.type() == Kind::classes) {
    parameters["class_counts"] = std::vector{stages.outputs()};
    return {{Kind::synthetic_classes, parameters}, components, context};
  }
  return {{Kind::synthetic_mean, parameters}, components, context};
}

}  // namespace weald
