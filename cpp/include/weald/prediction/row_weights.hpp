// One query row's forest weights over the training rows, as a sparse vector.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <span>
#include <utility>

#include "weald/prediction/traversal.hpp"

namespace weald::detail {

/// A leaf of a query row that has more than `kMaxSmallLeafSize` members.
struct LargeLeaf {
  std::uint32_t slot;
  std::uint32_t tree_index;
  std::uint32_t index;
  std::uint32_t size;
  /// Its position among the row's usable leaves.
  std::uint32_t position;
  bool is_skipped;
};

/// Each usable tree distributes a weight of 1 over its leaf. The sum is multiplied by the sample
/// weights and normalized. A collector that has summaries of large leaves calls the steps of
/// `compute_row` itself, and skips those leaves.
class RowWeights {
 public:
  void compute_row(const Block& block, Index row) {
    select_row(block, row);
    sum_leaves(block, row);
    normalize();
  }

  /// Call it on a block's rows in order, from 0.
  void select_row(const Block& block, Index row) {
    if (row % kTileSize == 0) list_leaves(block, row);
    Leaf* first = &leaves_[row % kTileSize * (block.tree_count + kPrefetchDistance)];
    row_leaves_ = {first, ends_[row % kTileSize]};
    large_count_ = 0;
    for (std::uint32_t i = 0; may_have_large_leaves_ && i < row_leaves_.size(); ++i) {
      const auto [members, size, slot] = row_leaves_[i];
      if (size <= kMaxSmallLeafSize) continue;
      const auto tree_index = static_cast<std::uint32_t>(block.query.tree_index(slot));
      large_leaves_[large_count_++] = {slot, tree_index, block.get_leaves(slot)[row],
                                       size, i,          false};
    }
  }

  /// Those of the selected row, in the order of the trees.
  [[nodiscard]] std::span<LargeLeaf> large_leaves() { return {large_leaves_.data(), large_count_}; }

  /// Leaves it out of `sum_leaves`.
  void skip(LargeLeaf& leaf) {
    leaf.is_skipped = true;
    row_leaves_[leaf.position].size = 0;
    row_leaves_[leaf.position].slot = kSmallUniform + 1;
  }

  /// Sets the weights to those of the selected row, without normalizing them.
  void sum_leaves(const Block& block, Index row) {
    const Forest& forest = block.forest;
    clear(forest);
    if (block.held_out != nullptr) {
      add_held_out_leaves(block, row);
    } else {
      add_whole_leaves(block);
    }
    if (forest.row_weights.empty()) return;
    sum_->update([&](Index member, double weight) { return weight * forest.row_weights[member]; });
  }

  /// Divides by the total, which includes the skipped leaves' weight, and returns its inverse.
  double normalize(double skipped_weight = 0) {
    SparseAccumulator& weights = *sum_;
    // Two sums halve the chain of dependent additions.
    const auto members = rows();
    double even = skipped_weight;
    double odd = members.size() % 2 == 1 ? weights[members.back()] : 0;
    for (std::size_t i = 1; i < members.size(); i += 2) {
      even += weights[members[i - 1]];
      odd += weights[members[i]];
    }
    const double inverse = 1 / (even + odd);
    for (const std::uint32_t row : rows()) weights[row] *= inverse;
    return inverse;
  }

  /// Resets to zero weights, to be built with `add_weight`.
  void clear(const Forest& forest) {
    if (!sum_) sum_ = forest.accumulators.acquire();
    sum_->clear(forest.row_count);
  }

  /// Leaves the memory that grows with the training rows to the next call on the forest.
  void release_memory(const Forest& forest) { forest.accumulators.release(sum_); }

  void add_weight(std::uint32_t row, double weight) { sum_->add(row, weight); }

  /// True if no tree was usable.
  [[nodiscard]] bool empty() const { return rows().empty(); }
  /// The rows of positive weight, in an order that depends only on the query row.
  [[nodiscard]] std::span<const std::uint32_t> rows() const { return sum_->indices(); }
  double operator[](std::uint32_t row) const { return (*sum_)[row]; }
  /// Only one of `rows()` may be modified.
  double& operator[](std::uint32_t row) { return (*sum_)[row]; }

 private:
  static constexpr Index kChunkSize = PackedArray::kPadding;
  static constexpr Index kQueueCapacity = 512;
  static constexpr Index kTileSize = 16;
  static constexpr Index kPrefetchDistance = 16;
  /// This plus the members' width replaces the `slot` of a leaf of few members with equal weights.
  static constexpr std::uint32_t kSmallUniform = 1U << 31;

  struct Leaf {
    const std::uint8_t* members;
    std::uint32_t size;
    std::uint32_t slot;

    [[nodiscard]] bool is_small_uniform() const { return slot >= kSmallUniform; }
    [[nodiscard]] PackedSpan get_small_members() const {
      const DecodingIterator<PackedDecoder> first{
          PackedDecoder::make(members, slot - kSmallUniform)};
      return {first, first + size};
    }
  };

  /// Lists the usable leaves of a tile of rows, tree by tree, so that the rows share cache lines.
  void list_leaves(const Block& block, Index first_row) {
    const Index row_count = std::min(kTileSize, block.size() - first_row);
    const Index stride = block.tree_count + kPrefetchDistance;
    leaves_.ensure_capacity(row_count * stride);
    large_leaves_.ensure_capacity(block.tree_count);
    std::array<Leaf*, kTileSize> ends{};
    for (Index row = 0; row < row_count; ++row) ends[row] = &leaves_[row * stride];
    std::uint32_t size_bits = 0;
    for (std::uint32_t slot = 0; slot < block.tree_count; ++slot) {
      const Index prefetch_slot = std::min<Index>(slot + 8, block.tree_count - 1);
      __builtin_prefetch(block.get_leaves(prefetch_slot) + first_row);
      __builtin_prefetch(&block.tree(prefetch_slot).leaf_starts);
      __builtin_prefetch(&block.tree(prefetch_slot).masses);
      const Tree& tree = block.tree(slot);
      const std::uint32_t* leaf_tags = block.get_leaves(slot) + first_row;
      const std::uint32_t* starts = tree.leaf_starts.data();
      const PackedDecoder members = tree.members.decoder();
      const Index max_small_size = tree.masses.empty() ? kMaxSmallLeafSize : 1;
      const std::uint32_t small_bits = slot ^ (kSmallUniform + members.width);
      for (Index row = 0; row < row_count; ++row) {
        const std::uint32_t is_usable = ~leaf_tags[row] >> 31;
        const std::uint32_t* start = starts + (leaf_tags[row] & -is_usable);
        const std::uint32_t size = start[1] - start[0];
        const auto is_small = static_cast<std::uint32_t>(size <= max_small_size);
        *ends[row] = {members.bytes + Index{start[0]} * members.width, size,
                      slot ^ (small_bits & -is_small)};
        ends[row] += is_usable;
        size_bits |= size;
      }
    }
    for (Index row = 0; row < row_count; ++row) std::fill_n(ends[row], kPrefetchDistance, Leaf{});
    ends_ = ends;
    may_have_large_leaves_ = size_bits > kMaxSmallLeafSize;
  }

  /// A leaf of few members with equal weights has the mass `count_members(leaf)`. Any other goes to
  /// `add_other(tree, members, queue_size)`, which returns the new size of the queue.
  template <class CountMembers, class AddOther>
  void add_leaves(const Block& block, const CountMembers& count_members,
                  const AddOther& add_other) {
    Index queue_size = 0;
    for (const Leaf& leaf : row_leaves_) {
      prefetch_members(&leaf + kPrefetchDistance);
      if (queue_size > kQueueCapacity - kMaxSmallLeafSize)
        flush_queue(std::exchange(queue_size, 0));
      if (leaf.is_small_uniform()) {
        queue_size = enqueue_leaf(leaf, 1 / count_members(leaf), queue_size);
        continue;
      }
      block.stop.throw_if_requested(leaf.size);
      const Tree& tree = block.tree(leaf.slot);
      queue_size = add_other(tree, locate_members(tree, leaf), queue_size);
    }
    flush_queue(queue_size);
  }

  void add_whole_leaves(const Block& block) {
    const auto count_members = [](const Leaf& leaf) { return static_cast<double>(leaf.size); };
    add_leaves(block, count_members, [this](const Tree& tree, Range members, Index queue_size) {
      if (members.size() <= kMaxSmallLeafSize) {
        return enqueue_weighted_leaf(tree, members, queue_size);
      }
      add_members(tree, members, tree.mass(members));
      return queue_size;
    });
  }

  /// Scales each leaf so that the members outside the row's sampling unit have a total weight of 1,
  /// and removes the unit's rows at the end.
  [[gnu::noinline]] void add_held_out_leaves(const Block& block, Index row) {
    const Forest& forest = block.forest;
    const std::uint32_t unit = block.get_unit(row);
    const auto is_held_out = [&](std::uint32_t member) { return forest.get_unit(member) == unit; };
    const bool is_one_member = forest.honest && forest.row_units.empty();
    const auto count_others = [&](const PackedSpan& members) {
      const Index removed_count = is_one_member ? 1 : std::ranges::count_if(members, is_held_out);
      return static_cast<double>(std::ssize(members) - removed_count);
    };
    const auto count_members = [&](const Leaf& leaf) {
      return count_others(leaf.get_small_members());
    };
    add_leaves(block, count_members, [&](const Tree& tree, Range members, Index queue_size) {
      double mass = tree.masses.empty() ? count_others(tree.members.slice(members)) : 0;
      for (Index i = members.begin; !tree.masses.empty() && i < members.end; ++i) {
        mass += is_held_out(tree.members[i]) ? 0 : tree.masses[i];
      }
      add_members(tree, members, mass);
      return queue_size;
    });
    sum_->update(
        [&](std::uint32_t member, double weight) { return is_held_out(member) ? 0 : weight; });
  }

  /// Two cache lines hold most leaves, and a loop over them would mispredict its end.
  static void prefetch_members(const Leaf* leaf) {
    __builtin_prefetch(leaf->members);
    __builtin_prefetch(leaf->members + std::min<std::uint32_t>(3 * leaf->size, 64));
  }

  static Range locate_members(const Tree& tree, const Leaf& leaf) {
    const PackedDecoder members = tree.members.decoder();
    // Each case divides by a constant, which is a multiplication.
    const auto offset = static_cast<std::size_t>(leaf.members - members.bytes);
    const auto begin =
        static_cast<Index>(members.width == 3 ? offset / 3 : offset >> members.width / 2);
    return {begin, begin + leaf.size};
  }

  /// A loop over a small leaf would mispredict its end, so whole chunks of rows are queued and the
  /// next leaf overwrites the excess.
  Index enqueue_leaf(const Leaf& leaf, double weight, Index queue_size) {
    const PackedDecoder members = leaf.get_small_members().begin().decoder;
    Index first = 0;
    do {
      std::uint32_t* __restrict rows = &queued_rows_[queue_size + first];
#pragma GCC unroll 8
      for (Index i = 0; i < kChunkSize; ++i) rows[i] = members[first + i];
      std::fill_n(&queued_weights_[queue_size + first], kChunkSize, weight);
      first += kChunkSize;
    } while (first < leaf.size);
    return queue_size + leaf.size;
  }

  Index enqueue_weighted_leaf(const Tree& tree, Range range, Index queue_size) {
    const auto members = tree.members.begin() + range.begin;
    const auto masses = tree.masses.begin() + range.begin;
    double* __restrict weights = &queued_weights_[queue_size];
    std::uint32_t* __restrict rows = &queued_rows_[queue_size];
    double total = 0;
    for (Index i = 0; i < range.size(); ++i) {
      rows[i] = members[i];
      total += weights[i] = masses[i];
    }
    const double inverse = 1 / total;
    for (Index first = 0; first < range.size(); first += kChunkSize) {
      for (Index i = 0; i < kChunkSize; ++i) weights[first + i] *= inverse;
    }
    return queue_size + range.size();
  }

  void flush_queue(Index queue_size) {
    sum_->add(std::span(queued_rows_).first(queue_size),
              [this](Index i) { return queued_weights_[i]; });
  }

  void add_members(const Tree& tree, Range range, double total_mass) {
    const double inverse = 1 / total_mass;
    const PackedSpan members = tree.members.slice(range);
    if (tree.masses.empty()) return sum_->add(members, [=](Index) { return inverse; });
    const auto masses = tree.masses.begin() + range.begin;
    sum_->add(members, [=](Index i) { return inverse * masses[i]; });
  }

  std::unique_ptr<SparseAccumulator> sum_;
  Buffer<Leaf> leaves_;
  std::array<Leaf*, kTileSize> ends_{};
  bool may_have_large_leaves_ = false;
  std::span<Leaf> row_leaves_;
  Buffer<LargeLeaf> large_leaves_;
  std::size_t large_count_ = 0;
  std::array<std::uint32_t, kQueueCapacity> queued_rows_{};
  std::array<double, kQueueCapacity> queued_weights_{};
};

}  // namespace weald::detail
