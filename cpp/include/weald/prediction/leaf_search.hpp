// Quantiles and CDFs of a mixture of sorted leaves, without merging them.
#pragma once

#include <algorithm>
#include <vector>

#include "weald/prediction/sorted_leaves.hpp"

namespace weald::detail {

/// The mixture has a sorted list for each large leaf, one for all other leaves together, and one of
/// negative weight for the members that a held-out row removes.
class LeafSearch {
 public:
  /// After this, a row that is not held out allocates nothing.
  void reserve(const Forest& forest) {
    leaves_.reserve(forest.size());
    lists_.reserve(forest.size() + 2);
    other_sums_.reserve(forest.row_count + 1);
    removed_sums_.reserve(1);
  }

  /// Skips the selected row's sorted leaves if they have `min_mean_size` members on average, and
  /// returns whether there are any.
  bool take_leaves(const Block& block, Index row, const SortedLeaves& sorted, Index min_mean_size,
                   RowWeights& weights) {
    leaves_.clear();
    removed_.clear();
    Index excess = 0;
    for (const LargeLeaf& leaf : weights.large_leaves()) {
      if (sorted.find(leaf) != nullptr) excess += leaf.size - min_mean_size;
    }
    if (excess <= 0) return false;
    for (LargeLeaf& leaf : weights.large_leaves()) {
      const SortedLeaf* summary = sorted.find(leaf);
      if (summary == nullptr) continue;
      const double factor = find_removed_members(block, row, leaf, summary->totals, members_);
      if (factor == 0) continue;
      for (const auto [member, weight] : members_) removed_.push_back({member, weight * factor});
      leaves_.emplace_back(summary, factor);
      weights.skip(leaf);
    }
    return !leaves_.empty();
  }

  /// `weights` has the other leaves, and is not normalized.
  void select_output(const SortedResponses& y, Index output, const RowWeights& weights,
                     BitSorter& sorter) {
    lists_.clear();
    for (const auto& [summary, factor] : leaves_) {
      const auto& [ranks, sums] = summary->outputs[output];
      lists_.push_back(
          {ranks.decoder(), sums.empty() ? nullptr : sums.data(), factor, std::ssize(ranks)});
    }
    const auto other_ranks = y.sort_ranks(output, weights.rows(), sorter);
    other_sums_.assign(1, 0);
    for (const std::uint32_t rank : other_ranks) {
      other_sums_.push_back(other_sums_.back() + weights[y.atoms(output)[rank].row]);
    }
    add_list(other_ranks, other_sums_, 1);

    const auto get_rank = [&](const WeightedRow& member) { return y.get_rank(output, member.row); };
    // A total order keeps the sums independent of the standard library.
    members_ = removed_;
    std::ranges::sort(members_, {}, [&](const WeightedRow& member) {
      return std::pair(get_rank(member), member.weight);
    });
    removed_ranks_.clear();
    removed_sums_.assign(1, 0);
    for (const WeightedRow& member : members_) {
      removed_ranks_.push_back(get_rank(member));
      removed_sums_.push_back(removed_sums_.back() + member.weight);
    }
    add_list(removed_ranks_, removed_sums_, -1);

    total_weight_ = 0;
    ranks_ = {y.rows(), 0};
    for (const List& list : lists_) {
      total_weight_ += list.sum_weights(list.size);
      ranks_ = {std::min<Index>(ranks_.begin, list.ranks[0]),
                std::max<Index>(ranks_.end, list.ranks[list.size - 1] + 1)};
    }
  }

  /// The fraction of the weight whose rank is below `bound`.
  double compute_fraction_below(Index bound) {
    if (bound >= ranks_.end) return 1;
    reset_windows();
    return std::clamp(sum_weights_below(bound) / total_weight_, 0.0, 1.0);
  }

  /// The first rank whose cumulative weight reaches the fraction, or else the last. For a held-out
  /// row, the fraction must be far above rounding error from 0 and 1.
  Index find_rank(double fraction) {
    if (fraction <= 0) return ranks_.begin;
    if (fraction >= 1) return ranks_.end - 1;
    const double target = fraction * total_weight_;
    reset_windows();
    Range ranks = ranks_;
    double begin_weight = 0;
    double end_weight = total_weight_;
    // Interpolation needs few steps on a smooth distribution, and bisection bounds them on any.
    for (bool interpolates = true; ranks.size() > 1;) {
      const Index size = ranks.size();
      const double position =
          interpolates ? (target - begin_weight) / (end_weight - begin_weight) : 0.5;
      const double offset =
          std::fmin(std::fmax(position, 1.0 / 16), 15.0 / 16) * static_cast<double>(size);
      const Index bound = ranks.begin + std::max<Index>(1, static_cast<Index>(offset));
      const double weight = sum_weights_below(bound);
      const bool is_reached = weight >= target;
      (is_reached ? ranks.end : ranks.begin) = bound;
      (is_reached ? end_weight : begin_weight) = weight;
      for (List& list : lists_) (is_reached ? list.window.end : list.window.begin) = list.position;
      interpolates = !interpolates || 4 * ranks.size() <= 3 * size;
    }
    return ranks.begin;
  }

 private:
  struct List {
    PackedDecoder ranks;
    const double* cumulative_weights;  // null if each weight is 1
    double factor;
    Index size;
    /// The positions that the search has not excluded, and the result of its last step.
    Range window{};
    Index position = 0;

    [[nodiscard]] double sum_weights(Index end) const {
      return factor *
             (cumulative_weights != nullptr ? cumulative_weights[end] : static_cast<double>(end));
    }
  };

  void add_list(std::span<const std::uint32_t> ranks, const std::vector<double>& sums,
                double factor) {
    if (ranks.empty()) return;
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(ranks.data());
    lists_.push_back({PackedDecoder::make(bytes, sizeof(std::uint32_t)), sums.data(), factor,
                      std::ssize(ranks)});
  }

  void reset_windows() {
    for (List& list : lists_) list.window = {0, list.size};
  }

  /// The binary searches of all lists advance in step, so that their cache misses overlap.
  double sum_weights_below(Index bound) {
    Index max_size = 0;
    for (List& list : lists_) {
      list.position = list.window.begin;
      max_size = std::max(max_size, list.window.size());
    }
    for (auto step = static_cast<Index>(std::bit_floor(static_cast<std::size_t>(max_size)));
         step > 0; step /= 2) {
      for (List& list : lists_) {
        const Index next = list.position + step;
        const Index rank = list.ranks[std::max<Index>(0, std::min(next, list.window.end) - 1)];
        list.position += step & -(static_cast<Index>(next <= list.window.end) &
                                  static_cast<Index>(rank < bound));
      }
    }
    double weight = 0;
    for (const List& list : lists_) weight += list.sum_weights(list.position);
    return weight;
  }

  std::vector<std::pair<const SortedLeaf*, double>> leaves_;
  std::vector<WeightedRow> removed_;
  std::vector<WeightedRow> members_;
  std::vector<List> lists_;
  std::vector<double> other_sums_;
  std::vector<std::uint32_t> removed_ranks_;
  std::vector<double> removed_sums_;
  /// From the first rank of any list to beyond the last.
  Range ranks_;
  double total_weight_ = 0;
};

}  // namespace weald::detail
