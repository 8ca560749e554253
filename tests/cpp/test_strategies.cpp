// Minimal feature selectors, against brute force.
#include "brute_force.hpp"
#include "check.hpp"

namespace weald::test {
namespace {

Tree grow_tree_with(const Strategies& strategies, const TrainingSet& set, const Matrix& y,
                    const Options& options) {
  return *train_forest(set, MeanRule(as_view(y)), options, {}, nullptr, strategies).trees[0];
}

template <class Selector>
struct SelectorStrategies : Strategies {
  std::unique_ptr<SplitFinder> make_split_finder(const TrainingColumns& columns,
                                                 const Options& options) const override {
    return make_column_split_finder(columns, options, selector);
  }
  Selector selector;
};

/// Multiplies each column's gain by a factor, as a regularized forest does.
struct PenalizedGainSelector {
  static void start_tree() {}

  const Split* select(const NodeData& node, ColumnSource& source, Splitter& splitter) const {
    source.for_each_batch(node, [&](CandidateBatch batch) {
      for (Index lane = 0; lane < batch.lane_count; ++lane) {
        batch.gain_factors[lane] *= factors[batch.features[lane]];
      }
      return splitter.search(batch);
    });
    return splitter.finish();
  }

  std::vector<float> factors;
};

/// Searches only the column of the largest absolute covariance with the labels, which it selects
/// before any threshold, as a conditional-inference forest does.
struct CovarianceSelector {
  static void start_tree() {}

  static const Split* select(const NodeData& node, ColumnSource& source, Splitter& splitter) {
    CandidateBatch selected;
    double max_statistic = -1;
    source.for_each_batch(node, [&](const CandidateBatch& batch) {
      for (Index lane = 0; lane < batch.lane_count; ++lane) {
        const auto ranks = splitter.read_ranks(*batch.table, batch.features[lane]);
        const auto values = batch.table->values(batch.features[lane]);
        double sum = 0;
        for (Index i = 0; i < std::ssize(ranks); ++i) {
          sum += values[ranks[i]] * node.labels.record(i)[Labels::kFirst];
        }
        if (std::abs(sum) > max_statistic) selected = batch.extract_lane(lane);
        max_statistic = std::max(max_statistic, std::abs(sum));
      }
      return BatchResult{};
    });
    splitter.search(selected);
    return splitter.finish();
  }
};

BruteForce select_column(BruteForce node, Index column) {
  node.x = get_column(node.x, column);
  return node;
}

}  // namespace

TEST(a_feature_selector_maximizes_a_penalized_gain) {
  for (int seed = 0; seed < 40; ++seed) {
    const ScopedTrace trace("seed", seed);
    const BruteForce node = make_random_node(20 + 9 * seed, 11, 12, 1, seed & ~4);
    SelectorStrategies<PenalizedGainSelector> strategies;
    std::vector<float>& factors = strategies.selector.factors;
    double expected = 0;
    for (Index column = 0; column < 11; ++column) {
      factors.push_back(static_cast<float>(1 + (seed + 3 * column) % 7) / 7);
      expected = std::max(expected, factors.back() * select_column(node, column).find_best_gain());
    }
    const Tree tree =
        grow_tree_with(strategies, node.make_set(), node.labels, node.make_stump_options());
    CHECK(factors[tree.get_column(tree.nodes[0])] * node.compute_gain(tree) >=
          kSameSplit * expected);
  }
}

TEST(a_feature_selector_chooses_the_column_before_its_threshold) {
  for (int seed = 0; seed < 40; ++seed) {
    const ScopedTrace trace("seed", seed);
    const BruteForce node = make_random_node(20 + 9 * seed, 11, 12, 1, 8 * seed);
    std::vector<double> statistics(11);
    for (Index i = 0; i < node.x.rows(); ++i) {
      const double label = node.labels(i, 0) - node.labels.mean();
      for (Index j = 0; j < 11; ++j) statistics[j] += node.x(i, j) * label;
    }
    const Index expected =
        std::ranges::max_element(statistics, {}, [](double sum) { return std::abs(sum); }) -
        statistics.begin();
    const Model model =
        fit(node.make_set(), MeanRule(as_view(node.labels)), {Kind::mean}, node.labels,
            node.make_stump_options(), {}, SelectorStrategies<CovarianceSelector>{});
    const Tree& tree = *model.forest().trees[0];
    CHECK(tree.get_column(tree.nodes[0]) == expected);
    CHECK(node.compute_gain(tree) >= kSameSplit * select_column(node, expected).find_best_gain());
  }
}

}  // namespace weald::test
