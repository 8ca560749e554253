// The progress callback stops a call in the middle of a row. Each call here would take far longer
// than the progress interval, and must not write its last output.
#include <thread>

#include "check.hpp"
#include "data.hpp"
#include "weald/prediction/joint.hpp"

namespace weald::test {
namespace {

/// A forest whose trees are all one leaf that holds every row.
Forest make_single_leaf_forest(Index row_count, Index tree_count) {
  const Matrix zeros = Matrix::Zero(row_count, 1);
  Forest forest = fit_regression(TrainingSet(zeros), zeros, make_single_tree_options(1)).forest();
  forest.trees.assign(tree_count, std::shared_ptr(forest.trees[0]));
  return forest;
}

Matrix make_uniform_matrix(Index row_count, Index column_count) {
  Random random(0);
  return tabulate(row_count, column_count, [&](Index, Index) { return random.uniform(); });
}

/// Runs `collect(query, context, out)` on one row, with and without a workspace.
template <class Collect>
void check_cancellation(const char* name, Index output_size, const Collect& collect) {
  const ScopedTrace trace(name);
  const Context cancelling_context{2, [](const char*, Index, Index) { return false; }};
  const Matrix x = Matrix::Zero(1, 1);
  Workspace workspace;
  for (const bool has_workspace : {false, true}) {
    Query query(x);
    if (has_workspace) query.workspace = &workspace;
    std::vector<double> out(output_size);
    CHECK(throws<Cancelled>("cancelled", [&] { collect(query, cancelling_context, out.data()); }));
    CHECK(out.back() == 0);
  }
}

}  // namespace

TEST(a_row_with_large_leaves_is_cancelled) {
  const Forest forest = make_single_leaf_forest(50000, 100000);
  const Matrix y = make_uniform_matrix(forest.row_count, 2);
  const ResponseIndex responses(forest, as_view(y));
  const std::array grid{0.5};
  check_cancellation("means", 2, [&](const Query& query, const Context& context, double* out) {
    predict_means(forest, as_view(y), query, context, out);
  });
  check_cancellation("quantiles", 2, [&](const Query& query, const Context& context, double* out) {
    compute_quantiles(responses, query, grid, context, out);
  });
  for (const bool by_leaf : {false, true}) {
    const SurvivalCollector collector(forest, as_view(y), by_leaf, {});
    check_cancellation("survival", 1, [&](const Query& query, const Context& context, double* out) {
      collector.predict_risks(query, context, out);
    });
  }
}

// With one tree, these jobs are estimated to be small.
TEST(a_row_with_expensive_arithmetic_is_cancelled) {
  const Forest forest = make_single_leaf_forest(100000, 1);
  const Matrix y = make_uniform_matrix(forest.row_count, 2);
  const Matrix observed = Matrix::Zero(1, 2);
  check_cancellation("energy", 1, [&](const Query& query, const Context& context, double* out) {
    compute_energy_scores({forest, as_view(y)}, query, as_view(observed), context, out);
  });
  const Matrix first_column = get_column(y, 0);
  const ResponseIndex responses(forest, as_view(first_column));
  std::vector<double> levels(100000, 0.9);
  for (std::size_t i = 0; i < levels.size(); i += 2) levels[i] = 0.1;
  check_cancellation("unsorted levels", std::ssize(levels),
                     [&](const Query& query, const Context& context, double* out) {
                       compute_quantiles(responses, query, levels, context, out);
                     });
}

TEST(a_row_with_many_columns_is_cancelled) {
  constexpr Index kColumnCount = 2000;
  const Forest forest = make_single_leaf_forest(2000, 1);
  const Matrix y = make_uniform_matrix(forest.row_count, kColumnCount);
  const Context cancelling_context{1, [](const char*, Index, Index) { return false; }};
  const Matrix x = Matrix::Zero(1, 1);
  Matrix out(kColumnCount, kColumnCount);
  CHECK(throws<Cancelled>("cancelled", [&] {
    compute_covariances({forest, as_view(y)}, x, false, cancelling_context, out.data());
  }));
  const LocalLinearCollector collector(forest, as_view(y), std::vector<Index>(kColumnCount - 1),
                                       false, {});
  const std::array ridges{0.1};
  check_cancellation("local linear", 1,
                     [&](const Query& query, const Context& context, double* estimate) {
                       collector.predict_rows(query, ridges, context, estimate, nullptr);
                     });
}

TEST(a_job_reports_on_the_calling_thread_whatever_its_estimated_cost) {
  for (const double nanoseconds : {0.0, 1e9}) {
    std::thread::id reporting_thread;
    const Context cancelling_context{2, [&](const char*, Index, Index) {
                                       reporting_thread = std::this_thread::get_id();
                                       return false;
                                     }};
    CHECK(throws<Cancelled>("cancelled", [&] {
      parallel_for(cancelling_context, {"counting", Index{1} << 32, nanoseconds}, [](Index) {});
    }));
    CHECK(reporting_thread == std::this_thread::get_id());
  }
}

}  // namespace weald::test
