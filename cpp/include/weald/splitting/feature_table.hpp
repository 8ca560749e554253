// The rank-encoded features that the splitter reads.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "weald/data/standardized_columns.hpp"
#include "weald/data/training_set.hpp"
#include "weald/options.hpp"
#include "weald/splitting/rank_lookup_table.hpp"
#include "weald/splitting/sparse_reader.hpp"

namespace weald::detail {

/// A rank of a feature, and a kept row that has it.
struct RankedRow {
  std::uint32_t rank = 0;
  std::uint32_t row = 0;
};

/// A view of ranked features: the training columns, or features that a candidate source derives.
struct FeatureTable {
  /// Indexed by kept row and feature. Only the rows of the current node are read.
  const RankGrid* grid;
  /// Derived, categorical and randomly split features must have their `values`.
  const RankedColumn* features;
  /// The source of the values that `features` lacks.
  const TrainingSet* set = nullptr;
  /// Null, or one for each feature, to speed up random thresholds.
  const RankLookupTable* lookup_tables = nullptr;
  /// If set, `grid` holds only the feature of the last `load_grid`.
  SparseReader* sparse_reader = nullptr;

  [[nodiscard]] const double* values(Index feature) const { return features[feature].values; }
  [[nodiscard]] Index max_rank(Index feature) const { return features[feature].max_rank; }

  /// `cell.row` is read only if the feature has no `values`.
  [[nodiscard]] double get_value(Index feature, RankedRow cell) const {
    const double* stored = values(feature);
    return stored != nullptr ? stored[cell.rank] : set->read_value(cell.row, feature);
  }

  /// Returns `grid`, which then has the ranks of `samples` in `feature`.
  const RankGrid& load_grid(Index feature, Samples samples) const {
    if (sparse_reader != nullptr) sparse_reader->expand_column(feature, samples);
    return *grid;
  }
};

/// The training columns in the memory layouts that a forest benefits from, shared by all threads.
class TrainingColumns {
 public:
  /// `classes` has the kept rows' class indices, if the forest classifies.
  TrainingColumns(const TrainingSet& set, const Options& options, const Context& context,
                  const Matrix* classes = nullptr)
      : set_(set),
        classes_(classes),
        lines_per_column_((set.rows() * set.ranks().grid().bytes() >> 6) + 1),
        lines_per_row_((set.columns() * set.ranks().grid().bytes() >> 6) + 1) {
    if (options.projections.any())
      standardized_ = std::make_unique<StandardizedColumns>(set, context);
    const RankGrid& grid = set.ranks().grid();
    FeatureTable table{&grid, &set.ranks().column(0), &set};
    if (options.tree.random_thresholds) {
      complete_columns_ = set.read_all_values(context);
      table.features = complete_columns_.columns.data();
      if (!grid.empty()) lookup_tables_ = build_lookup_tables(complete_columns_.columns, context);
      table.lookup_tables = lookup_tables_.data();
    }
    by_column_ = by_row_ = table;
    if (grid.empty() || !benefits_from_copy(options)) return;
    copy_ = grid.transpose(set.rows(), set.columns(), context);
    (grid.is_row_major() ? by_column_ : by_row_).grid = &copy_;
  }
  TrainingColumns(const TrainingColumns&) = delete;
  TrainingColumns& operator=(const TrainingColumns&) = delete;

  [[nodiscard]] const TrainingSet& set() const { return set_; }
  [[nodiscard]] const Matrix* classes() const { return classes_; }
  /// Valid if the options have projections.
  [[nodiscard]] const StandardizedColumns& standardized() const { return *standardized_; }
  /// Column-major if that layout exists. With sparse ranks, its grid is empty.
  [[nodiscard]] const FeatureTable& get_default_layout() const { return by_column_; }
  /// Null if there is no row-major layout.
  [[nodiscard]] const FeatureTable* by_row() const {
    return by_row_.grid->is_row_major() ? &by_row_ : nullptr;
  }

  /// The layout in which a read of this many rows and columns touches fewer cache lines.
  [[nodiscard]] const FeatureTable& choose_layout(Index row_count, Index column_count) const {
    const bool is_by_row =
        row_count * std::min(column_count, lines_per_row_) <= column_count * lines_per_column_;
    return is_by_row ? by_row_ : by_column_;
  }

 private:
  [[nodiscard]] bool benefits_from_copy(const Options& options) const {
    const RankGrid& grid = set_.ranks().grid();
    const Index candidate_count = std::min(options.columns.per_node, set_.columns());
    // A row-major copy pays off once a row's candidates share cache lines.
    if (!grid.is_row_major()) return set_.columns() * grid.bytes() <= 32 * candidate_count;
    // A column-major copy pays off if the nodes of at least three levels read it.
    const RowSampling& rows = options.rows;
    double fraction = rows.count > 0
                          ? static_cast<double>(rows.count) / static_cast<double>(set_.unit_count())
                          : rows.fraction;
    if (rows.bootstrap) fraction /= 1 + 0.6 * fraction;  // about 1 - exp(-fraction)
    if (rows.honesty) fraction *= rows.honesty_fraction;
    const auto root_size = static_cast<Index>(fraction * static_cast<double>(set_.rows()));
    return candidate_count < set_.columns() &&
           &choose_layout(root_size / 4, candidate_count) == &by_column_;
  }

  const TrainingSet& set_;
  const Matrix* classes_;
  std::unique_ptr<const StandardizedColumns> standardized_;
  Index lines_per_column_;
  Index lines_per_row_;
  RankGrid copy_;
  RankedColumns complete_columns_;
  std::vector<RankLookupTable> lookup_tables_;
  FeatureTable by_column_{};
  FeatureTable by_row_{};
};

}  // namespace weald::detail
