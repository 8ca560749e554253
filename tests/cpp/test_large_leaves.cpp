// Packed leaf lists, and the summaries of large leaves against scans of their members.
#include "check.hpp"
#include "fitters.hpp"

namespace weald::test {

TEST(packed_arrays_keep_their_values_as_they_widen) {
  const std::vector<std::uint32_t> values{0, 255, 256, 7, 65535, 65536, 1 << 24, 1, ~0U};
  const std::vector<std::uint32_t> widths{1, 1, 2, 2, 2, 3, 4, 4, 4};
  PackedArray appended;
  for (Index i = 0; i < std::ssize(values); ++i) {
    appended.push_back(values[i]);
    CHECK(std::ranges::equal(appended, std::span(values).first(i + 1)));
    CHECK(appended.decoder().width == widths[i]);
    PackedArray assigned(3, values[i]);
    assigned.set(1, values[i]);
    CHECK(assigned.to_vector() == std::vector{0U, values[i], 0U});
  }
  const std::vector masses{3.0F, 300.0F, 0x1p24F, 0.1F, 1e-40F, 1.0F};
  MassArray array;
  for (Index i = 0; i < std::ssize(masses); ++i) {
    array.push_back(masses[i]);
    CHECK(std::ranges::equal(array, std::span(masses).first(i + 1)));
    CHECK(array.has_counts() == (i < 2));
  }
}

namespace {

/// The results of all collectors on distributions, side by side.
Matrix collect_all(const ResponseIndex& y, const Query& query, const Shift& shift) {
  const Matrix observed = get_rows(y.values, {0, query.rows()});
  Matrix results(query.rows(), 0);
  const auto append = [&](Index width, const auto& collect) {
    Matrix part(query.rows(), width);
    collect(part.data());
    results = concatenate_columns(results, part);
  };
  for (const auto& levels : {std::vector{0.6, 0.05}, std::vector{0.0, 1.0}}) {
    append(4, [&](double* out) { compute_quantiles(y, query, levels, {}, out, shift); });
  }
  const std::array thresholds{-kInfinity, 0.0, 1.0, 99.0};
  append(8, [&](double* out) { compute_cdfs(y, query, thresholds, {}, out, shift); });
  append(2, [&](double* out) { compute_crps(y, query, as_view(observed), {}, out, shift); });
  append(4, [&](double* out) { compute_covariances(y, query, false, {}, out, shift); });
  return results;
}

}  // namespace

TEST(summaries_of_large_leaves_match_scans) {
  const std::array<std::uint32_t, 4> rows{0, 1, 2, 3};
  for (const bool is_weighted : {false, true}) {
    const TestData data =
        is_weighted ? TestData(2400).add_weights().add_clusters() : TestData(2400);
    for (const bool is_honest : {false, true}) {
      Options options = make_honest_options(8);
      if (!is_honest) options = make_classic_options(options);
      options.tree.max_depth = 1;
      const Model model = fit_regression(data.make_set(), data.time, options);
      const Matrix x = get_rows(data.x, {0, std::ssize(rows)});
      Query out_of_bag(x);
      out_of_bag.out_of_bag = true;
      out_of_bag.training_rows = rows;
      for (const Matrix& y : {data.y, data.labels}) {
        const ResponseIndex summarized(model.forest(), as_view(y));
        const ResponseIndex scanned(model.forest(), as_view(y), kReadOnce);
        std::array offsets{0.5, 1.0, 0.5, 1.0, -2.0, 0.0, kNaN, kNaN};
        const std::array bounds{-1.0, 0.0, 2.0, 6.0};
        const Shift shift{offsets.data(), std::span(bounds).first(2), std::span(bounds).last(2)};
        // The second pass over new rows reads the cache.
        for (const Query& query : {Query(x), Query(x), out_of_bag, Query::make_held_out(rows)}) {
          CHECK(is_close(collect_all(summarized, query, {}), collect_all(scanned, query, {})));
          CHECK(
              is_close(collect_all(summarized, query, shift), collect_all(scanned, query, shift)));
        }
      }
    }
  }
}

TEST(rows_with_equal_large_leaves_are_computed_once) {
  const Matrix x = tabulate(4000, 1, [](Index row, Index) { return row % 2; });
  const Matrix y = tabulate(4000, 1, [](Index row, Index) { return row + 5000 * (row % 2); });
  const Model model = fit_regression(TrainingSet(x), y, make_honest_options(4));
  Index call_count = 0;
  Matrix out(x.rows(), 1);
  const auto collect = [&](const DistributionRow& row, double* result) {
    ++call_count;
    *result = x(row.index);
  };
  const ResponseIndex responses(model.forest(), as_view(y));
  fill_distribution_results({responses, x, {.threads = 1}, {}, "test"}, 1, out.data(), collect);
  CHECK(call_count == 2 && out == x);
}

TEST(a_large_leaf_is_read_by_its_distinct_responses) {
  const Matrix x = Matrix::Zero(4000, 1);
  const Matrix y = tabulate(4000, 1, [](Index row, Index) { return row % 3; });
  const Model model = fit_regression(TrainingSet(x), y, make_honest_options(4));
  const Matrix query = Matrix::Zero(1, 1);
  const SparseWeights weights = compute_merged_weights({model.forest(), as_view(y)}, query, {});
  CHECK(weights.rows == std::vector{0, 1, 2});
  CHECK(is_close(weights.values[1] + 2 * weights.values[2], model.predict(query)(0)));
}

TEST(extracted_leaves_give_the_same_held_out_weights) {
  const TestData data = TestData(300).add_weights().add_clusters();
  const std::array<std::uint32_t, 3> rows{5, 17, 200};
  const Query query = Query::make_held_out(rows);
  for (const Options& options : {make_honest_options(12), make_classic_options({.trees = 12})}) {
    const Forest forest = fit_regression(data.make_set(), data.time, options).forest();
    const Forest part = extract_held_out_leaves(forest, rows, 300, {});
    CHECK(part.member_count() < forest.member_count() / 2);
    const SparseWeights expected = compute_weights(forest, query, {});
    CHECK(!expected.values.empty() && compute_weights(part, query, {}).values == expected.values);
  }
}

}  // namespace weald::test
