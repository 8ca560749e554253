// Chooses the level order of each categorical column in a node.
//
// A small node would order the levels by noise, and could not position the levels that it lacks. It
// inherits the order of the nearest ancestor that computed one. A column of more levels is sorted
// anew in every node, where it has many chances to fit noise. So unless it passes a test at the
// root, its gains are scaled by a lower bound of their reliability.
#pragma once

#include <algorithm>
#include <deque>
#include <span>
#include <vector>

#include "weald/data/training_set.hpp"
#include "weald/splitting/level_sorter.hpp"
#include "weald/splitting/sample_range.hpp"
#include "weald/splitting/split.hpp"

namespace weald::detail {

class LevelOrders {
 public:
  /// With `has_repeats`, a node may shuffle one column several times.
  explicit LevelOrders(const TrainingSet& set, bool has_repeats = false)
      : set_(set),
        has_repeats_(has_repeats),
        paths_(set.schema().levels.empty() ? 0 : set.columns()) {}

  void start_tree() {
    for (const auto& [column, texts] : set_.schema().levels) {
      paths_[column].size = 0;
      paths_[column].root_test = RootTest::pending;
    }
  }

  void start_node() {
    sorter_.start_node();
    shuffle_count_ = 0;
  }

  /// The result is valid until the next call for `column`.
  const LevelOrder& sort_levels(Index column, const FeatureTable& table, Samples samples,
                                const Labels& labels) {
    Path& path = paths_[column];
    while (path.size > 0 && !path.last().node.contains(samples)) --path.size;
    if (path.size > 0) {
      const Index levels = std::ssize(path.last().order.levels);
      if (levels <= 2 || std::ssize(samples) < kRowsPerLevel * levels) return path.last().order;
    }
    Entry& entry = path.get_next_entry();
    keys_.read(table, samples, column, nullptr);
    const bool is_strict =
        max_rank(column) > kMaxInheritedLevels && path.root_test != RootTest::passed;
    sorter_.sort(keys_.all(), max_rank(column), labels, entry.order,
                 is_strict ? samples : Samples());
    if (is_strict && path.root_test == RootTest::pending) {
      const bool has_signal =
          entry.order.reliability * static_cast<float>(samples.size()) > kMinReliableRows;
      path.root_test = has_signal ? RootTest::passed : RootTest::failed;
      if (has_signal) sorter_.sort(keys_.all(), max_rank(column), labels, entry.order);
    }
    if (path.size > 0 &&
        entry.order.reliability < std::min(kMinReliability, path.last().order.reliability)) {
      return path.last().order;
    }
    entry.node = SampleRange(samples);
    if (max_rank(column) <= kMaxInheritedLevels) ++path.size;
    return entry.order;
  }

  /// Orders the levels of those `columns` that were not candidates at the root.
  void complete_root(std::span<const std::uint32_t> columns, const FeatureTable& table,
                     Samples samples, const Labels& labels) {
    for (const std::uint32_t column : columns) {
      if (set_.is_categorical(column) && paths_[column].size == 0 &&
          paths_[column].root_test == RootTest::pending) {
        sort_levels(column, table, samples, labels);
      }
    }
  }

  const LevelOrder& shuffle_levels(Index column, const FeatureTable& table, Samples samples,
                                   Random& random) {
    if (has_repeats_ && shuffle_count_ == shuffles_.size()) shuffles_.emplace_back();
    LevelOrder& order =
        has_repeats_ ? shuffles_[shuffle_count_++] : paths_[column].get_next_entry().order;
    keys_.read(table, samples, column, nullptr);
    LevelSorter::shuffle(keys_.all(), max_rank(column), random, order);
    return order;
  }

 private:
  static constexpr Index kRowsPerLevel = 8;
  /// A node's own order replaces a more reliable one only if it is at least this reliable.
  static constexpr float kMinReliability = 0.8F;
  /// An identifier has the reliability 2 / rows. The test at the root requires this / rows.
  static constexpr float kMinReliableRows = 8;
  /// A split stores the levels of its order, and this many fit in a node's bit mask.
  static constexpr Index kMaxInheritedLevels = 64;

  enum class RootTest : std::uint8_t { pending, failed, passed };

  struct Entry {
    SampleRange node;
    LevelOrder order;
  };

  /// The orders from the root down. Entries beyond `size` are kept for their memory.
  struct Path {
    std::vector<Entry> entries;
    Index size = 0;
    RootTest root_test = RootTest::pending;

    [[nodiscard]] const Entry& last() const { return entries[size - 1]; }

    Entry& get_next_entry() {
      if (size == std::ssize(entries)) entries.emplace_back();
      return entries[size];
    }
  };

  [[nodiscard]] Index max_rank(Index column) const { return set_.ranks().column(column).max_rank; }

  const TrainingSet& set_;
  bool has_repeats_;
  std::vector<Path> paths_;
  std::deque<LevelOrder> shuffles_;  // those of the node, if `has_repeats_`
  std::size_t shuffle_count_ = 0;
  LevelSorter sorter_;
  NodeKeys keys_;
};

}  // namespace weald::detail
