// Covariates, weights and clusters, checked and encoded once for any number of forests.
#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "weald/data/ranks.hpp"
#include "weald/data/scaling.hpp"
#include "weald/data/schema.hpp"
#include "weald/detail/checks.hpp"
#include "weald/limits.hpp"

namespace weald {
namespace detail {

/// The sampling unit of a row that no tree can draw.
inline constexpr std::uint32_t kNoUnit = ~std::uint32_t{0};
/// Set in the unit of a row of zero weight. Such a row is still in the bag when its cluster is.
inline constexpr std::uint32_t kDropped = 1U << 31;

inline void require_row_count(const char* name, Index row_count, Index expected_count) {
  require(row_count == expected_count, name, " has ", row_count, " rows, but x has ",
          expected_count);
}

}  // namespace detail

/// Optional data about the training rows.
struct Annotations {
  std::span<const double> weights{};
  /// Rows with equal labels are sampled together.
  std::span<const std::uint32_t> clusters{};
  Schema schema{};
  /// A promise that the table's memory stays valid and unchanged while the training set exists. The
  /// set then reads thresholds from it, which saves 8 bytes for each distinct cell.
  bool borrows_table = false;
};

/// Drops the rows of zero weight. Rules and the trainer index only the kept rows, from 0; fitted
/// forests use the original row indices. It owns all its data, unless `borrows_table` is set.
class TrainingSet {
 public:
  // NOLINTNEXTLINE(*-explicit-*): lets a table be passed straight to the fit functions
  TrainingSet(const Table& x, Annotations annotations = {}, const Context& context = {})
      : original_row_count_(x.rows()),
        schema_(std::move(annotations.schema)),
        kept_(find_kept_rows(x, annotations, schema_)),
        borrowed_(annotations.borrows_table ? std::optional(x) : std::nullopt),
        ranks_(
            x, kept_,
            [&](Index column) { return !borrowed_ || schema_.find_levels(column) != nullptr; },
            context),
        is_categorical_(x.columns(), 0) {
    validate_levels();
    scale_weights(annotations.weights);
    index_units(annotations.clusters);
  }

  template <class Derived>
  TrainingSet(const Eigen::DenseBase<Derived>& x)  // NOLINT(*-explicit-*): and likewise a matrix
      : TrainingSet(Table(x)) {}

  [[nodiscard]] const Schema& schema() const { return schema_; }
  [[nodiscard]] const detail::Ranks& ranks() const { return ranks_; }
  [[nodiscard]] Index original_row_count() const { return original_row_count_; }
  [[nodiscard]] Index rows() const { return ranks_.rows(); }
  [[nodiscard]] Index columns() const { return ranks_.columns(); }
  /// False for an ordered column, whose codes are split as numbers.
  [[nodiscard]] bool is_categorical(Index column) const { return is_categorical_[column] != 0; }

  [[nodiscard]] std::uint32_t original_row(Index row) const {
    return kept_.empty() ? static_cast<std::uint32_t>(row) : kept_[row];
  }

  /// A cell of a kept row.
  [[nodiscard]] double read_value(Index row, Index column) const {
    if (borrowed_) return detail::to_value(borrowed_->key(original_row(row), column));
    return ranks_.column(column).values[ranks_.get_rank(row, column)];
  }

  /// The columns, each with the value of every rank. They are valid while the set exists.
  [[nodiscard]] detail::RankedColumns read_all_values(const Context& context) const {
    const Table table = borrowed_.value_or(Table(Column{}, 0, 0, 0));
    return ranks_.read_values(table, kept_, [](Index) { return true; }, context);
  }

  /// For each original row, scaled to at most 2. Empty if all kept rows have equal weight.
  [[nodiscard]] const std::vector<double>& weights() const { return weights_; }
  [[nodiscard]] double weight(Index row) const {
    return weights_.empty() ? 1.0 : weights_[original_row(row)];
  }

  /// The sampling unit (row or cluster) of each original row. Empty if the units are the rows.
  [[nodiscard]] const std::vector<std::uint32_t>& row_units() const { return row_units_; }
  [[nodiscard]] Index unit_count() const { return unit_count_; }
  [[nodiscard]] bool is_clustered() const { return unit_count_ < rows(); }

  /// Validates `matrix`, which has all original rows, and copies the kept ones.
  [[nodiscard]] Matrix select_kept_rows(const MatrixView& matrix, const char* name) const {
    detail::require_row_count(name, matrix.rows(), original_row_count_);
    detail::require_count(matrix.cols(), kMaxOutputs, "outputs");
    detail::require_finite(matrix, name);
    if (kept_.empty()) return matrix;
    Matrix result(rows(), matrix.cols());
    for (Index i = 0; i < rows(); ++i) result.row(i) = matrix.row(original_row(i));
    return result;
  }

  /// Inverts `select_kept_rows`. Dropped rows repeat a kept row, so their values are not stored.
  [[nodiscard]] Matrix expand_to_original_rows(Matrix kept) const {
    if (kept_.empty()) return kept;
    Matrix result = kept.row(0).replicate(original_row_count_, 1);
    for (Index i = 0; i < rows(); ++i) result.row(kept_[i]) = kept.row(i);
    return result;
  }

 private:
  static std::vector<std::uint32_t> find_kept_rows(const Table& x, const Annotations& annotations,
                                                   const Schema& schema) {
    detail::require_count(x.rows(), kMaxRows, "training rows");
    detail::require_count(x.columns(), kMaxColumns, "columns");
    schema.validate(x.columns());
    schema.validate_encoding();
    if (!annotations.clusters.empty()) {
      detail::require_row_count("clusters", std::ssize(annotations.clusters), x.rows());
    }
    if (annotations.weights.empty()) return {};
    detail::require_row_count("weights", std::ssize(annotations.weights), x.rows());
    detail::require_finite({annotations.weights.data(), x.rows(), 1}, "weights");
    std::vector<std::uint32_t> kept;
    for (Index i = 0; i < x.rows(); ++i) {
      const double weight = annotations.weights[i];
      detail::require(weight >= 0, "weights must be >= 0, got ", weight, " in row ", i);
      if (weight > 0) kept.push_back(static_cast<std::uint32_t>(i));
    }
    detail::require(!kept.empty(), "weights must have a positive entry, but all ", x.rows(),
                    " are zero");
    if (std::ssize(kept) == x.rows()) return {};
    return kept;
  }

  void validate_levels() {
    schema_.for_each_level_list([&](Index column, const std::vector<std::string>& texts) {
      is_categorical_[column] = schema_.levels.contains(column) ? 1 : 0;
      const detail::RankedColumn& ranked = ranks_.column(column);
      for (const double code : std::span(ranked.values + 1, ranked.max_rank)) {
        detail::require(
            code >= 0 && code < static_cast<double>(texts.size()) && code == std::floor(code),
            "categorical column ", column, " must hold integer codes in [0, ", texts.size(),
            "), got ", code);
      }
    });
  }

  void scale_weights(std::span<const double> weights) {
    if (weights.empty()) return;
    const double max_weight = std::ranges::max(weights);
    if (std::ranges::all_of(weights, [&](double w) { return w == 0 || w == max_weight; })) return;
    const int exponent = std::ilogb(max_weight);
    for (const double weight : weights) {
      // The floor keeps a kept row's weight positive in every product that is formed from it.
      weights_.push_back(weight > 0 ? std::max(std::ldexp(weight, -exponent), 1e-200) : 0.0);
    }
  }

  void index_units(std::span<const std::uint32_t> clusters) {
    unit_count_ = rows();
    if (clusters.empty() && kept_.empty()) return;
    row_units_.assign(original_row_count_, detail::kNoUnit);
    if (clusters.empty()) {
      for (Index i = 0; i < rows(); ++i) row_units_[kept_[i]] = static_cast<std::uint32_t>(i);
      return;
    }
    std::unordered_map<std::uint32_t, std::uint32_t> unit_by_cluster;
    for (Index i = 0; i < rows(); ++i) {
      unit_by_cluster.try_emplace(clusters[original_row(i)],
                                  static_cast<std::uint32_t>(unit_by_cluster.size()));
    }
    unit_count_ = std::ssize(unit_by_cluster);
    for (Index i = 0; i < original_row_count_; ++i) {
      if (const auto unit = unit_by_cluster.find(clusters[i]); unit != unit_by_cluster.end()) {
        row_units_[i] = unit->second | detail::kDropped;
      }
    }
    for (Index i = 0; i < rows(); ++i) row_units_[original_row(i)] &= ~detail::kDropped;
  }

  Index original_row_count_;
  Schema schema_;
  std::vector<std::uint32_t> kept_;  // empty if no row is dropped
  std::optional<Table> borrowed_;
  detail::Ranks ranks_;
  std::vector<std::uint8_t> is_categorical_;
  std::vector<double> weights_;
  std::vector<std::uint32_t> row_units_;
  Index unit_count_ = 0;
};

}  // namespace weald
