// Fits a location model, and centres those outputs of a forest for which it lowers the CRPS.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "weald/forests/responses.hpp"
#include "weald/model/make_centered.hpp"
#include "weald/prediction/held_out_forest.hpp"
#include "weald/prediction/held_out_summary.hpp"
#include "weald/prediction/neighbors.hpp"
#include "weald/training/location_trainer.hpp"

namespace weald::detail {

/// Empty if no output is both continuous and predictable. `options` are those of the forest.
inline std::optional<Model> fit_location(const TrainingSet& set, const Responses& y,
                                         const Options& options, const Context& context) {
  const Options resolved = resolve_options(options, set, nullptr);
  const Matrix kept = kept_rows(set, y, "y");
  const std::vector<ContinuousOutput> outputs = find_continuous_outputs(as_view(kept));
  if (outputs.empty() || set.unit_count() < kLocationFoldCount) return {};
  auto [forest, out_of_bag] =
      LocationTrainer(set, as_view(kept), outputs, resolved, context).train();
  if (forest.trees.empty()) return {};
  return Model(std::move(forest), Kind::location,
               set.expand_to_original_rows(std::move(out_of_bag)), {}, context);
}

/// Compares a forest with and without centring, on a sample of its training rows and trees.
class CenteringTest {
 public:
  CenteringTest(const Model& plain, const Context& context)
      : forest_(plain.forest()),
        context_(context),
        has_several_outputs_(plain.outputs() > 1),
        kept_rows_(list_kept_rows(forest_)) {
    select_trees();
    select_rows();
    forest_ = extract_held_out_leaves(forest_, rows_, kMaxLeafSize, context);
  }

  /// Whether the CRPS of one output falls by a margin, and by more than its sampling error.
  [[nodiscard]] bool is_improved(Matrix y, Matrix locations) const {
    constexpr double kMinGain = 0.01;
    constexpr double kMinStandardErrors = 1.5;
    // On this scale no square overflows, and no outlier decides the comparison.
    const auto output = ContinuousOutput::from_column(as_view(select_cells(y, kept_rows_)), 0);
    for (Matrix* values : {&y, &locations}) {
      *values = values->unaryExpr([&](double value) { return output.standardize(value); });
    }
    const Scores plain = compute_scores(y, Matrix::Zero(y.rows(), 1));
    const Scores centered = compute_scores(y, locations);
    const auto [gain, std_error] = compare_losses(plain.losses, centered.losses);
    // The spread of the means also makes outputs look dependent, which their own CRPS cannot show.
    // So narrower distributions count as a gain, up to about the pessimism of the held-out score.
    const double credit = has_several_outputs_ ? (1 - centered.spread / plain.spread) / 3 : 0;
    return gain + std::clamp(credit, 0.0, 0.04) >
           std::max(kMinGain, kMinStandardErrors * std_error);
  }

 private:
  static constexpr Index kMaxTrees = 256;
  static constexpr Index kMaxRows = 1000;
  /// More members would not make the scores more precise.
  static constexpr Index kMaxLeafSize = 256;

  struct Scores {
    /// Each row's CRPS.
    Matrix losses;
    /// The sum of the rows' interquartile ranges, if there are several outputs.
    double spread = 0;
  };

  /// The relative fall in the loss, and its standard error over the sampling units.
  [[nodiscard]] std::pair<double, double> compare_losses(const Matrix& plain,
                                                         const Matrix& centered) const {
    std::map<std::uint32_t, std::pair<double, double>> gains_and_counts;
    double loss = 0;
    double total_gain = 0;
    double total_count = 0;
    for (Index i = 0; i < plain.rows(); ++i) {
      if (std::isnan(plain(i))) continue;
      auto& [gain, count] = gains_and_counts[forest_.get_unit(rows_[i])];
      gain += plain(i) - centered(i);
      total_gain += plain(i) - centered(i);
      loss += plain(i);
      ++count;
      ++total_count;
    }
    double variance = 0;
    for (const auto& [unit, sums] : gains_and_counts) {
      const double deviation = sums.first - sums.second * total_gain / total_count;
      variance += deviation * deviation;
    }
    return {total_gain / loss, std::sqrt(variance) / loss};
  }

  /// Evenly spaced, so that they come from all half-samples.
  void select_trees() {
    const auto indices = select_evenly(kMaxTrees, forest_.size());
    for (std::size_t i = 0; i < indices.size(); ++i) forest_.trees[i] = forest_.trees[indices[i]];
    forest_.trees.resize(indices.size());
  }

  /// A stratified sample by weight, in which a heavy row may repeat.
  void select_rows() {
    std::vector<std::uint32_t> rows = kept_rows_;
    if (!forest_.honest) {
      const std::vector<std::uint8_t> has_leaf =
          summarize_held_out_rows(forest_, context_).has_leaf;
      std::erase_if(rows, [&](Index row) { return has_leaf[row] == 0; });
    }
    std::vector<double> cumulative_weights;
    cumulative_weights.reserve(rows.size());
    double total = 0;
    for (const Index row : rows) cumulative_weights.push_back(total += forest_.row_weight(row));
    const Index count = std::min(kMaxRows, std::ssize(rows));
    Random random(0);
    for (Index i = 0; i < count; ++i) {
      const double level =
          (static_cast<double>(i) + 1 - random.uniform()) / static_cast<double>(count);
      const auto found = std::ranges::lower_bound(cumulative_weights, level * total);
      rows_.push_back(rows[found - cumulative_weights.begin()]);
    }
  }

  [[nodiscard]] Scores compute_scores(const Matrix& y, const Matrix& locations) const {
    const Matrix differences = y - locations;
    const ResponseIndex residuals(forest_, as_view(differences), kReadOnce);
    const Query query = Query::make_held_out(rows_);
    const Matrix observed = select_cells(y, rows_);
    Matrix offsets = select_cells(locations, rows_);
    const std::array bounds{y.minCoeff(), y.maxCoeff()};
    const Shift shift{offsets.data(), std::span(bounds).first(1), std::span(bounds).last(1)};
    Scores scores{Matrix(query.rows(), 1)};
    compute_crps(residuals, query, as_view(observed), context_, scores.losses.data(), shift);
    if (!has_several_outputs_) return scores;
    Matrix quartiles(query.rows(), 2);
    compute_quantiles(residuals, query, std::array{0.25, 0.75}, context_, quartiles.data(), shift);
    for (Index i = 0; i < query.rows(); ++i) {
      scores.spread += std::fmax(quartiles(i, 1) - quartiles(i, 0), 0);
    }
    return scores;
  }

  Forest forest_;
  const Context& context_;
  bool has_several_outputs_;
  std::vector<std::uint32_t> kept_rows_;
  std::vector<std::uint32_t> rows_;
};

/// `plain`, with those outputs centred whose held-out CRPS improves.
inline Model center_distribution(const Model& plain, const Model& location,
                                 const Context& context) {
  require_location(plain.state(), location.state());
  // Without splits the caller asked for the marginal distribution.
  const auto has_split = [](const auto& tree) { return tree->leaf_count() > 1; };
  if (std::ranges::none_of(plain.forest().trees, has_split)) return plain;
  const CenteringTest test(plain, context);
  std::vector<Index> is_centered(location.outputs());
  for (Index k = 0; k < location.outputs(); ++k) {
    if (location.targets().col(k).isZero(0)) continue;
    is_centered[k] = test.is_improved(plain.targets().col(k), location.targets().col(k)) ? 1 : 0;
  }
  return make_centered(plain, location, is_centered, context);
}

}  // namespace weald::detail
