// An integer for each sampling unit, which is 0 for those that a tree has not drawn.
#pragma once

#include <span>
#include <vector>

#include "weald/data/radix_sorter.hpp"
#include "weald/detail/simd.hpp"

namespace weald::detail {

/// An array, or a list whose time and memory follow the draws and not the units.
class DrawStates {
 public:
  void reset(Index unit_count, bool is_list) {
    unit_count_ = unit_count;
    is_list_ = is_list;
    units_.clear();
    sorted_count_ = 0;
    states_.assign(is_list ? 0 : ceil_div(unit_count, 8) * 8, 0);
  }

  void add(std::uint32_t unit, std::uint32_t increment) {
    if (is_list_) {
      units_.push_back(unit);
      states_.push_back(increment);
    } else {
      states_[unit] += increment;
    }
  }

  /// The state of each unit. Not for a list.
  [[nodiscard]] std::span<std::uint32_t> array() { return states_; }
  /// An upper bound on the number of drawn units.
  [[nodiscard]] Index max_drawn_count() const { return std::ssize(states_); }

  /// Calls `visit(unit, state)` by ascending unit. It may include units that are not drawn.
  template <class Visit>
  void for_each_unit(const Visit& visit) {
    if (is_list_) sort_list();
    const std::uint32_t* states = states_.data();
    if (is_list_) {
      for (const Key unit : units_) visit(static_cast<std::uint32_t>(unit), *states++);
    } else {
      for (std::uint32_t unit = 0; unit < unit_count_; ++unit) visit(unit, states[unit]);
    }
  }

  /// A bit for each unit, which is set if it is drawn.
  [[nodiscard]] std::vector<std::uint8_t> pack_bits() const {
    using Quad = simd::Vector<std::uint32_t, 4>;
    std::vector<std::uint8_t> bytes(ceil_div(unit_count_, 8));
    for (const Key unit : units_) bytes[unit / 8] |= 1U << unit % 8;
    if (is_list_) return bytes;
    const std::uint32_t* states = states_.data();
    for (std::uint8_t& byte : bytes) {
      byte = static_cast<std::uint8_t>(
          simd::to_bitmask(simd::load<Quad>(states) != 0, simd::load<Quad>(states + 4) != 0));
      states += 8;
    }
    return bytes;
  }

 private:
  /// Also merges the entries of each unit.
  [[gnu::noinline]] void sort_list() {
    if (sorted_count_ == units_.size()) return;
    unsorted_units_.swap(units_);
    unsorted_states_.swap(states_);
    units_.clear();
    states_.clear();
    for (const std::uint64_t entry : sorter_.sort(unsorted_units_)) {
      const std::uint32_t i = RadixSorter::row(entry);
      if (units_.empty() || units_.back() != unsorted_units_[i]) add(unsorted_units_[i], 0);
      states_.back() += unsorted_states_[i];
    }
    sorted_count_ = units_.size();
  }

  Index unit_count_ = 0;
  bool is_list_ = false;
  std::vector<Key> units_;  // empty for an array
  std::vector<std::uint32_t> states_;
  std::size_t sorted_count_ = 0;
  std::vector<Key> unsorted_units_;
  std::vector<std::uint32_t> unsorted_states_;
  RadixSorter sorter_;
};

}  // namespace weald::detail
