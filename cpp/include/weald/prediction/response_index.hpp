// What the collectors derive once from a forest and the responses that it weights.
#pragma once

#include <vector>

#include "weald/prediction/leaf_scatters.hpp"
#include "weald/prediction/leaf_table.hpp"
#include "weald/prediction/result_cache.hpp"
#include "weald/prediction/sorted_leaves.hpp"

namespace weald::detail {

/// As the `max_small_size` of a `ResponseIndex`, it disables the summaries of large leaves.
inline constexpr Index kReadOnce = kMaxRows;

/// Borrows the forest and the responses. Each part is built by the first call that needs it, and no
/// result depends on which parts exist. Thread-safe.
class ResponseIndex {
 public:
  /// `y` has a row for each training row. Leaves of up to `max_small_size` members are scanned.
  ResponseIndex(const Forest& source, const MatrixView& y, Index max_small_size = kMaxSmallLeafSize)
      : forest(source),
        values(y),
        cache((Index{1} << 20) + kCachedValuesPerCell * y.size()),
        max_small_size_(max_small_size),
        distinct_leaves_(source, y, max_small_size),
        sorted_leaves_(source, y.cols(), max_small_size) {
    forest.require_rows(y.rows());
    require_at_least("the number of columns of the responses", y.cols(), 1);
  }

  [[nodiscard]] Index outputs() const { return values.cols(); }

  [[nodiscard]] const std::vector<Scaling>& get_scalings() const {
    return scalings_.get_or_compute([&] { return compute_column_scalings(values); });
  }

  [[nodiscard]] const SortedResponses& get_sorted(const Context& context) const {
    return sorted_.get_or_compute([&] { return SortedResponses(values, outputs(), context); });
  }

  /// `owner` has the same responses, and must outlive this.
  void share_sorted(const ResponseIndex& owner) const { sorted_.share(owner.sorted_); }

  [[nodiscard]] const DistinctLeaves& get_distinct_leaves(const Query& query,
                                                          const Context& context) const {
    distinct_leaves_.prepare(query, context);
    return distinct_leaves_;
  }

  [[nodiscard]] const SortedLeaves& get_sorted_leaves(const Query& query,
                                                      const Context& context) const {
    sorted_leaves_.prepare(query, get_sorted(context), get_distinct_leaves(query, context),
                           context);
    return sorted_leaves_;
  }

  /// Each output is divided by a power of two near its range.
  [[nodiscard]] const LeafScatters& get_leaf_scatters(const Query& query,
                                                      const Context& context) const {
    const LeafScatters& scatters = leaf_scatters_.get_or_compute([&] {
      std::vector<double> factors;
      for (const Scaling& scaling : get_scalings()) {
        factors.push_back(1 / std::max(scaling.unit, floor_power_of_two(std::abs(scaling.origin))));
      }
      return LeafScatters(forest, values, std::move(factors), max_small_size_);
    });
    scatters.prepare(query, context);
    return scatters;
  }

  [[nodiscard]] const MeanEquation& get_mean_equation() const {
    return mean_equation_.get_or_compute([&] { return MeanEquation(values, forest.row_weights); });
  }

  /// The moments of the large leaves. A query on some of the trees only reuses them.
  [[nodiscard]] std::span<const LeafTable> get_mean_tables(const Query& query,
                                                           const Context& context) const {
    if (!query.trees.empty() && mean_tables_.find() == nullptr) return {};
    return mean_tables_.get_or_compute([&, &equation = get_mean_equation()] {
      std::vector<LeafTable> tables(forest.size());
      parallel_for(context, {"filling", forest.size(), 5 * forest.member_count()}, [&](Index tree) {
        tables[tree] = LeafTable::from_large_leaves(*forest.trees[tree], equation);
      });
      return tables;
    });
  }

  const Forest& forest;
  const MatrixView values;
  const ResultCache cache;

 private:
  /// Twice what the scores of all rows need if their leaves partition the training rows.
  static constexpr Index kCachedValuesPerCell = 8;

  Index max_small_size_;
  DistinctLeaves distinct_leaves_;
  SortedLeaves sorted_leaves_;
  LazyValue<std::vector<Scaling>> scalings_;
  LazyValue<SortedResponses> sorted_;
  LazyValue<LeafScatters> leaf_scatters_;
  LazyValue<MeanEquation> mean_equation_;
  LazyValue<std::vector<LeafTable>> mean_tables_;
};

}  // namespace weald::detail
