// Large leaves with many ties, stored by their distinct responses.
#pragma once

#include <algorithm>
#include <bit>
#include <optional>
#include <vector>

#include "weald/detail/hash.hpp"
#include "weald/prediction/large_leaf_index.hpp"

namespace weald::detail {

/// For each row of `y`, the first row with the same values. Empty if all rows differ.
inline std::vector<std::uint32_t> find_representatives(const MatrixView& y, const StopFlag& stop) {
  constexpr std::uint32_t kFree = ~0U;
  std::vector table(std::bit_ceil(static_cast<std::size_t>(y.rows() + y.rows() / 2 + 1)), kFree);
  std::vector<std::uint32_t> representatives(y.rows());
  bool has_ties = false;
  for_each_index(y.rows(), 8 * y.cols(), stop, [&](Index row) {
    const auto get_values = [&](Index i) { return std::span(y.data() + i * y.cols(), y.cols()); };
    std::uint64_t slot = 0;
    for (const double value : get_values(row)) slot = mix_bits(slot, to_key(value));
    slot &= table.size() - 1;
    while (table[slot] != kFree &&
           !std::ranges::equal(get_values(table[slot]), get_values(row), {}, to_key, to_key)) {
      slot = (slot + 1) & (table.size() - 1);
    }
    if (table[slot] == kFree) table[slot] = static_cast<std::uint32_t>(row);
    representatives[row] = table[slot];
    has_ties |= table[slot] != row;
  });
  return has_ties ? std::move(representatives) : std::vector<std::uint32_t>();
}

struct DistinctLeaf {
  LeafTotals totals;
  /// A representative of each distinct response, in the order of the members.
  std::vector<WeightedRow> points;
};

/// Has the large leaves in which at most half of the responses are distinct.
class DistinctLeaves : public LargeLeafIndex<DistinctLeaf> {
 public:
  DistinctLeaves(const Forest& forest, const MatrixView& y, Index max_small_size)
      : LargeLeafIndex(forest, max_small_size), y_(y) {}

  [[gnu::noinline]] void prepare(const Query& query, const Context& context) const {
    LargeLeafIndex::prepare(query, context, [&] {
      return [this, &representatives = get_representatives(context), weights = SparseAccumulator()](
                 Index tree_index, Index leaf,
                 const StopFlag&) mutable -> std::optional<DistinctLeaf> {
        if (representatives.empty()) return {};
        const Tree& tree = *forest().trees[tree_index];
        DistinctLeaf result{sum_members(forest(), tree, leaf, representatives, weights), {}};
        if (2 * std::ssize(weights.indices()) > tree.member_range(leaf).size()) return {};
        result.points.reserve(weights.indices().size());
        for (const std::uint32_t row : weights.indices())
          result.points.push_back({row, weights[row]});
        return result;
      };
    });
  }

  /// The points that a collector must read for this leaf.
  [[nodiscard]] Index count_points(const LargeLeaf& leaf) const {
    const DistinctLeaf* distinct = find(leaf);
    return distinct != nullptr ? std::ssize(distinct->points) : leaf.size;
  }

  /// The most points that one row can reach. All trees must be prepared.
  [[nodiscard]] Index get_max_point_count() const {
    return max_point_count_.get_or_compute([this] {
      Index total = 0;
      for (Index tree = 0; tree < forest().size(); ++tree) {
        Index count = 0;
        for (Index leaf = 0; leaf < forest().trees[tree]->leaf_count(); ++leaf) {
          const DistinctLeaf* distinct = find(tree, leaf);
          if (distinct != nullptr) count = std::max(count, std::ssize(distinct->points));
        }
        total += count;
      }
      return total;
    });
  }

  /// Appends the leaf's points with their forest weights, which are 0 where a held-out row removes
  /// them. Returns false if the leaf must be scanned instead. `removed` is scratch memory.
  bool append_points(const Block& block, Index row, const LargeLeaf& leaf,
                     std::vector<WeightedRow>& removed, std::vector<WeightedRow>& points) const {
    const DistinctLeaf* distinct = find(leaf);
    if (distinct == nullptr) return false;
    const double factor = find_removed_members(block, row, leaf, distinct->totals, removed);
    if (factor == 0) return false;
    block.stop.throw_if_requested(std::ssize(distinct->points));
    for (WeightedRow& member : removed) member.row = (*representatives_.find())[member.row];
    std::ranges::sort(removed, {}, &WeightedRow::row);
    const std::size_t first = points.size();
    for (const WeightedRow& point : distinct->points) {
      double weight = point.weight;
      for (const WeightedRow& member :
           std::ranges::equal_range(removed, point.row, {}, &WeightedRow::row)) {
        weight -= member.weight;
      }
      if (weight * kMaxCancellation < point.weight && !has_integer_weights(leaf)) {
        points.resize(first);
        return false;
      }
      points.push_back({point.row, weight * factor});
    }
    return true;
  }

 private:
  [[nodiscard]] bool has_integer_weights(const LargeLeaf& leaf) const {
    return forest().row_weights.empty() && forest().trees[leaf.tree_index]->masses.has_counts();
  }

  const std::vector<std::uint32_t>& get_representatives(const Context& context) const {
    return representatives_.get_or_compute([&] {
      std::vector<std::uint32_t> rows;
      run_cancellable(context, "indexing", 20 * static_cast<double>(y_.size()),
                      [&](const StopFlag& stop) { rows = find_representatives(y_, stop); });
      return rows;
    });
  }

  MatrixView y_;
  LazyValue<std::vector<std::uint32_t>> representatives_;
  LazyValue<Index> max_point_count_;
};

}  // namespace weald::detail
