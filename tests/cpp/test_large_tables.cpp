// The storage and the sampling that only large tables use.
#include <set>

#include "check.hpp"
#include "reference.hpp"

namespace weald::test {

TEST(a_borrowed_table_gives_the_same_thresholds_without_stored_values) {
  Random random(0);
  constexpr Index kRowCount = 9000;
  // Only the first two columns have many values, which keeps the ranking quick.
  const Matrix x = tabulate(kRowCount, 64, [&](Index i, Index j) {
    return j > 1 ? static_cast<double>(i % 2) : i % 50 == 0 ? kNaN : random.normal();
  });
  const Matrix y = tabulate(kRowCount, 1, [&](Index, Index) { return random.normal(); });
  Weights weights(kRowCount, 1);
  weights[5] = 0;
  const TrainingSet owning(x, {weights});
  const TrainingSet borrowing(x, {.weights = weights, .borrows_table = true});
  CHECK(owning.ranks().grid().is_row_major());
  CHECK(borrowing.ranks().column(0).values == nullptr);
  for (Index row = 0; row < owning.rows(); row += 7) {
    CHECK(is_close(owning.read_value(row, row % 3), x(owning.original_row(row), row % 3), 0));
  }
  for (int variant = 0; variant < 4; ++variant) {
    const ScopedTrace trace("variant", variant);
    Options options =
        variant % 2 == 0 ? make_honest_options(1) : make_classic_options({.trees = 1});
    options.rows.count = 600;
    options.tree.random_thresholds = variant >= 2;
    CHECK(have_same_bits(fit_regression(borrowing, y, options).predict(x),
                         fit_regression(owning, y, options).predict(x)));
  }
}

TEST(small_samples_of_many_units_follow_their_options) {
  constexpr Index kRowCount = 280000;
  const std::uint8_t zero = 0;
  const Table x(Column::of(&zero, 0), kRowCount, 1, 0);
  std::vector<std::uint32_t> descending(kRowCount);
  std::vector<std::uint32_t> clusters(kRowCount);
  for (std::uint32_t i = 0; i < kRowCount; ++i) {
    descending[i] = kRowCount - 1 - i;
    clusters[i] = i / 2;
  }
  const TrainingSet set(x);
  Random random(0);

  // Trees of one group overlap twice as much as others, because they share half of the rows.
  const SamplingPlan honest(set, {.count = 20000, .group_size = 2}, descending, nullptr);
  CHECK(honest.is_sparse);
  RowSampler sampler(honest);
  std::vector<std::vector<bool>> bags;
  for (const std::uint64_t group : {1, 1, 2}) {
    const TreeSample sample = sampler.draw(random, group);
    std::vector<bool>& bag = bags.emplace_back(kRowCount);
    for (const Samples part : {sample.split_samples, sample.estimation_samples}) {
      CHECK(part.size() == 10000);
      CHECK(std::ranges::is_sorted(part, std::greater(), &Sample::row));
      for (const Sample& entry : part) bag[entry.row] = true;
    }
    CHECK(std::count(bag.begin(), bag.end(), true) == 20000);
  }
  std::array<double, 3> overlaps{};
  for (Index row = 0; row < kRowCount; ++row) {
    for (int other = 1; other < 3 && bags[0][row]; ++other) overlaps[other] += bags[other][row];
  }
  CHECK(is_close(overlaps[1], 2 * 20000.0 * 20000 / kRowCount, 0.1));
  CHECK(is_close(overlaps[2], 20000.0 * 20000 / kRowCount, 0.1));

  // A bootstrap of clusters has the counts of a direct simulation.
  const TrainingSet clustered(x, {.clusters = clusters});
  const SamplingPlan bootstrap(
      clustered, {.bootstrap = true, .count = 5000, .group_size = 1, .honesty = false}, {},
      nullptr);
  CHECK(bootstrap.is_sparse);
  std::map<Index, float> expected;
  Random copy = random;
  for (int i = 0; i < 5000; ++i) ++expected[copy.below(kRowCount / 2)];
  RowSampler cluster_sampler(bootstrap);
  const TreeSample sample = cluster_sampler.draw(random, 0);
  CHECK(sample.split_samples.size() == 2 * expected.size());
  for (const Sample& entry : sample.split_samples) {
    CHECK(entry.weight == expected[entry.row / 2]);
    CHECK((sample.in_bag[entry.row / 16] >> entry.row / 2 % 8 & 1) != 0);
  }
}

}  // namespace weald::test
