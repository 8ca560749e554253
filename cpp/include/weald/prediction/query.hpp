// The rows to predict for, and the trees to use.
#pragma once

#include <algorithm>
#include <functional>
#include <span>

#include "weald/detail/checks.hpp"
#include "weald/tree/forest.hpp"

namespace weald {

struct Workspace;

struct Query {
  // NOLINTNEXTLINE(*-explicit-*): most queries are just a table
  Query(const Table& table) : x(table) {}
  template <class Derived>
  Query(const Eigen::DenseBase<Derived>& matrix) : x(matrix) {}  // NOLINT(*-explicit-*)

  /// Predicts training rows without their covariates; see `held_out`. It borrows `rows`.
  static Query make_held_out(std::span<const std::uint32_t> rows) {
    static constexpr double kZero = 0;
    Query query(Table(Column::of(&kZero, 0), std::ssize(rows), 0, 0));
    query.held_out = true;
    query.training_rows = rows;
    return query;
  }

  Table x;
  /// Use for each row only the trees that did not draw it.
  bool out_of_bag = false;
  /// Use for each of `training_rows` the honest leaves of which it is a member, without itself and
  /// the rest of its cluster, or else the leaves in `Tree::held_out_leaves`. `x` has no columns.
  bool held_out = false;
  /// Each row's training row index. With `out_of_bag`, empty means that `x` has all in order.
  std::span<const std::uint32_t> training_rows;
  /// The indices of the trees to use, ascending; all of them if empty.
  std::span<const std::uint32_t> trees;
  /// Empty, or rows × outputs values that replace the location of a centred model.
  std::span<const double> locations;
  /// If set, the call runs on the calling thread, and allocates only while the workspace grows.
  Workspace* workspace = nullptr;

  [[nodiscard]] Index rows() const { return x.rows(); }
  [[nodiscard]] Index training_row(Index row) const {
    return training_rows.empty() ? row : training_rows[row];
  }
  [[nodiscard]] Index tree_count(const Forest& forest) const {
    return trees.empty() ? forest.size() : std::ssize(trees);
  }
  /// A slot is a position in the query's list of trees.
  [[nodiscard]] Index tree_index(Index slot) const { return trees.empty() ? slot : trees[slot]; }

  void validate(const Forest& forest) const {
    detail::require(held_out || x.columns() == forest.column_count, "x has ", x.columns(),
                    " columns, but the forest was fitted on ", forest.column_count);
    detail::require_at_least("the number of rows of x", rows(), 0);
    for (const Index tree : trees) detail::require_in_range("trees", tree, 0, forest.size() - 1);
    if (!out_of_bag && !held_out) return;
    for (const Index row : training_rows) {
      detail::require_in_range("training_rows", row, 0, forest.row_count - 1);
    }
    if (held_out) {
      detail::require(!out_of_bag, "out_of_bag must be false with held_out, got true");
      detail::require_size("training_rows", std::ssize(training_rows), rows(), "query row");
      detail::require(std::ranges::adjacent_find(trees, std::greater_equal()) == trees.end(),
                      "trees must be strictly ascending with held_out");
      return;
    }
    forest.require_out_of_bag();
    const Index expected_rows =
        training_rows.empty() ? forest.row_count : std::ssize(training_rows);
    detail::require(
        rows() == expected_rows || (training_rows.empty() && rows() == 0),
        "with out_of_bag, x must have one row for each selected training row: expected ",
        expected_rows, ", got ", rows());
  }
};

namespace detail {

inline void validate_observed(const MatrixView& observed, const Query& query, Index output_count) {
  require(observed.rows() == query.rows() && observed.cols() == output_count,
          "observed must have shape ", query.rows(), " x ", output_count,
          " (query rows x outputs), got ", observed.rows(), " x ", observed.cols());
}

}  // namespace detail
}  // namespace weald
