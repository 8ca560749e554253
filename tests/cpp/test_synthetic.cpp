// Synthetic models, against the predictions of their separate forests.
#include "check.hpp"
#include "fitters.hpp"

namespace weald::test {

TEST(synthetic_model_applies_its_final_forests_to_the_estimates_of_its_stages) {
  const TestData data = TestData(90).add_weights().add_clusters();
  for (const bool is_classifier : {false, true}) {
    const SyntheticParts parts(data, make_honest_options(30), is_classifier, {});
    const Model model = parts.make_model();
    for (const bool out_of_bag : {false, true}) {
      const Matrix x = out_of_bag ? data.x : TestData(20, 2).x;
      const Matrix extended = parts.extend_table(x, out_of_bag);
      std::vector<Matrix> columns;
      columns.reserve(parts.finals.size());
      for (const Model& part : parts.finals) {
        columns.push_back(part.predict(out_of_bag ? part.out_of_bag(extended) : Query(extended)));
      }
      const Matrix expected = tabulate(x.rows(), model.outputs(), [&](Index i, Index k) {
        double total = 0;
        for (const Matrix& column : columns) total += column(i, 0);
        return columns[k](i, 0) / (is_classifier ? total : 1);
      });
      CHECK(is_close(model.predict(out_of_bag ? model.out_of_bag(x) : Query(x)), expected, 1e-6));
    }
  }
}

TEST(synthetic_model_rejects_mismatched_parts) {
  const SyntheticParts parts(TestData(40), make_honest_options(4), false, {});
  const Model stages = merge(parts.stages);
  CHECK(throws("positive divisor of the 8 trees, got 3",
               [&] { return make_synthetic(stages, 3, parts.finals); }));
  CHECK(throws("table of 40 x 12, got 40 x 8",
               [&] { return make_synthetic(stages, 4, parts.finals); }));
  CHECK(throws("monotone constraints", [&] { return make_synthetic(stages, 2, parts.stages); }));
  CHECK(throws("finals", [&] { return make_synthetic(stages, 2, {}); }));
}

}  // namespace weald::test
