// Candidate columns: each tree's subspace, and the draws of each node.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <vector>

#include "weald/options.hpp"
#include "weald/sampling/random.hpp"

namespace weald::detail {

/// Whether each column is allowed. An empty mask allows all.
using ColumnMask = std::vector<bool>;

class ColumnSampler {
 public:
  /// `mask` applies after the subspace is drawn, so samplers with different masks agree on that.
  ColumnSampler(const ColumnSampling& options, Index column_count, ColumnMask mask = {})
      : options_(options), mask_(std::move(mask)) {
    const auto& weights = options.weights;

    const double max_weight = weights.empty() ? 0 : std::ranges::max(weights);
    for (std::uint32_t column = 0; column < column_count; ++column) {
      if (weights.empty() || weights[column] > 0) usable_.push_back(column);
    }
    if (std::ranges::all_of(weights, [&](double w) { return w == 0 || w == max_weight; })) return;
    // Integer weights make removing and restoring a column exact.
    for (const double weight : weights) {
      integer_weights_.push_back(static_cast<Index>(std::ceil(weight / max_weight * 0x1p38)));
    }
  }

  void start_tree(Random& random) {
    set_columns(usable_);
    if (options_.per_tree > 0 && options_.per_tree < size()) {
      start_node(random.bits());
      const std::span<const std::uint32_t> drawn = draw_columns(options_.per_tree);
      std::vector<std::uint32_t> subspace(drawn.begin(), drawn.end());
      std::ranges::sort(subspace);
      set_columns(subspace);
    }
    if (mask_.empty()) return;
    std::erase_if(columns_, [&](std::uint32_t column) { return !mask_[column]; });
    set_columns(std::vector(columns_));
  }

  void start_node(std::uint64_t seed) {
    state_ = seed | 1;
    for (const Index index : drawn_indices_) add_weight(index, integer_weights_[columns_[index]]);
    drawn_indices_.clear();
    drawn_count_ = 0;
  }

  [[nodiscard]] Index size() const { return std::ssize(columns_); }
  [[nodiscard]] Index per_node() const { return std::min(options_.per_node, size()); }
  [[nodiscard]] Index remaining() const { return size() - drawn_count_; }
  /// The tree's columns in ascending order.
  [[nodiscard]] const std::vector<std::uint32_t>& columns() const { return columns_; }
  [[nodiscard]] bool contains(std::uint32_t column) const {
    return std::ranges::binary_search(columns_, column);
  }
  [[nodiscard]] bool is_weighted() const { return !integer_weights_.empty(); }

  /// Draws up to `max_count` columns, until `visit(column)` is false. Returns how many.
  template <class Visit>
  Index draw_while(Index max_count, const Visit& visit) {
    const Index first = drawn_count_;
    const Index count = size();
    std::uint32_t* shuffled = shuffled_.data();
    Index position = first;
    for (bool continues = true; continues && position < first + max_count; ++position) {
      if (integer_weights_.empty()) {
        std::swap(shuffled[position], shuffled[position + draw_index(count - position)]);
      } else {
        shuffled[position] = draw_weighted();
      }
      continues = visit(shuffled[position]);
    }
    drawn_count_ = position;
    return position - first;
  }

  /// The result is valid until the next node.
  std::span<const std::uint32_t> draw_columns(Index count) {
    draw_while(count, [](std::uint32_t) { return true; });
    return std::span(shuffled_).subspan(drawn_count_ - count, count);
  }

  /// One of the tree's columns, with replacement. It must precede the node's other draws.
  std::uint32_t draw_with_replacement() {
    return columns_[is_weighted() ? draw_weighted_index() : draw_index(size())];
  }

  /// Calls `visit(feature)` whenever one of a node's draws with replacement is the `column` of one
  /// of `features`. It skips the other draws, so their number costs nothing.
  template <class Feature, class Visit>
  void for_each_repeated_draw(std::span<const Feature> features, const Visit& visit) {
    if (features.empty()) return;
    std::vector<Index> ends;
    Index sum = 0;
    for (const Feature& feature : features) {
      ends.push_back(sum += is_weighted() ? integer_weights_[feature.column] : 1);
    }
    const auto total = static_cast<double>(is_weighted() ? total_ : size());
    const double log_miss = std::log1p(-static_cast<double>(sum) / total);
    for (double draw = 1;; ++draw) {
      const double uniform = static_cast<double>(draw_index(Index{1} << 53) + 1) * 0x1p-53;
      draw += std::floor(std::log(uniform) / log_miss);
      if (draw > static_cast<double>(options_.per_node)) return;
      visit(features[std::ranges::upper_bound(ends, draw_index(sum)) - ends.begin()]);
    }
  }

  /// Keeps those of `columns` that a uniform draw of `per_node()` of the tree's columns includes,
  /// without drawing the others (selection sampling).
  void keep_drawn_columns(std::vector<std::uint32_t>& columns) {
    const Index draw_count = per_node();
    Index undecided_count = size();
    Index kept_count = 0;
    for (const std::uint32_t column : columns) {
      columns[kept_count] = column;
      kept_count += draw_index(undecided_count--) < draw_count - kept_count ? 1 : 0;
    }
    columns.resize(kept_count);
  }

  /// Draws the index of one of `features`, in proportion to the weight of its `column`.
  template <class Feature>
  Index draw_one_of(std::span<const Feature> features) {
    if (!is_weighted()) return draw_index(std::ssize(features));
    Index total = 0;
    for (const Feature& feature : features) total += integer_weights_[feature.column];
    Index index = 0;
    for (Index target = draw_index(total);
         (target -= integer_weights_[features[index].column]) >= 0;) {
      ++index;
    }
    return index;
  }

 private:
  /// A multiplicative congruential generator suffices for the few draws from a node's own seed. The
  /// multiplier is from Steele and Vigna (2022).
  Index draw_index(Index bound) {
    return Random::scale_to_range(state_ *= 0xf1357aea2e62a9c5, bound);
  }

  void set_columns(const std::vector<std::uint32_t>& columns) {
    columns_ = shuffled_ = columns;
    drawn_count_ = 0;
    drawn_indices_.clear();
    if (integer_weights_.empty()) return;
    partial_sums_.assign(size() + 1, 0);
    total_ = 0;
    for (Index i = 0; i < size(); ++i) add_weight(i, integer_weights_[columns_[i]]);
  }

  // `partial_sums_` is a Fenwick tree over the weights of the columns not yet drawn.
  void add_weight(Index index, Index weight) {
    total_ += weight;
    for (Index i = index + 1; i <= size(); i += i & -i) partial_sums_[i] += weight;
  }

  Index draw_weighted_index() {
    Index target = draw_index(total_);
    Index index = 0;
    for (auto step = static_cast<Index>(std::bit_floor(columns_.size())); step > 0; step /= 2) {
      if (index + step <= size() && partial_sums_[index + step] <= target) {
        index += step;
        target -= partial_sums_[index];
      }
    }
    return index;
  }

  [[gnu::noinline]] std::uint32_t draw_weighted() {
    const Index index = draw_weighted_index();
    add_weight(index, -integer_weights_[columns_[index]]);
    drawn_indices_.push_back(index);
    return columns_[index];
  }

  const ColumnSampling& options_;
  ColumnMask mask_;
  std::vector<std::uint32_t> usable_;
  std::vector<Index> integer_weights_;  // empty if all usable columns have equal weight
  std::vector<std::uint32_t> columns_;
  std::vector<std::uint32_t> shuffled_;
  std::vector<Index> partial_sums_;
  std::vector<Index> drawn_indices_;
  Index total_ = 0;
  Index drawn_count_ = 0;
  std::uint64_t state_ = 1;
};

}  // namespace weald::detail
