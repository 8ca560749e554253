// Models that reuse the trees of other models.
#include "check.hpp"
#include "fitters.hpp"

namespace weald::test {

TEST(merge_of_different_data_averages_the_trees) {
  const Matrix x = TestData(20, 3).x;
  for (const char* name : {"mmd", "classes", "poisson", "monotone_mean"}) {
    const ScopedTrace trace(name);
    const std::array parts{
        get_fitters()[name](TestData(50), make_honest_options(4, 1), {}),
        get_fitters()[name](TestData(30, 2).add_clusters(), make_honest_options(12, 2), {})};
    const Model merged = from_bytes(to_bytes(merge(parts)));
    const Matrix first = parts[0].predict(x);
    const Matrix second = parts[1].predict(x);
    CHECK(merged.forest().row_count == 80);
    CHECK(is_close(merged.predict(x), tabulate(20, merged.outputs(), [&](Index i, Index k) {
                     return first(i, k) / 4 + second(i, k) * 3 / 4;
                   })));
    CHECK(throws("half-sample", [&] { return merged.predict_with_std_error(x); }));
    CHECK(throws("no out-of-bag rows", [&] { return merged.out_of_bag(TestData(80).x); }));
  }
}

TEST(merge_rejects_incompatible_models) {
  const TestData data(30);
  const Options other_seed = make_honest_options(4, 1);
  const Model model = fit_regression(data.make_set(), data.y, make_honest_options(4));
  const auto is_rejected = [&](const char* message, const Model& other) {
    return throws(message, [&] { return merge(std::array{model, other}); });
  };
  CHECK(is_rejected("same seed", model));
  CHECK(is_rejected("same type, but models 0 and 1 differ: mean and distribution",
                    fit_distribution(data.make_set(), data.y, other_seed)));
  CHECK(is_rejected("target columns, but models 0 and 1 differ: 2 and 1",
                    fit_regression(data.make_set(), data.time, other_seed)));
  CHECK(is_rejected("same column names", fit_regression(Table(data.x), data.y, other_seed)));
}

TEST(make_local_linear_requires_a_regression_model) {
  const TestData data(30);
  const Model model = fit_survival(data.make_set(), data.time, data.event, make_honest_options(4));
  CHECK(throws("regression model of 1 response, got model type 'survival'",
               [&] { return make_local_linear(model, data.x, {{0}}); }));
}

}  // namespace weald::test
