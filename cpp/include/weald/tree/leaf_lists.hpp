// The training rows in each leaf of a tree.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "weald/detail/packed_array.hpp"

namespace weald {
namespace detail {

/// Weights in single precision. Bootstrap counts and other integers take as few bytes as they need.
class MassArray {
 public:
  using value_type = float;

  struct Decoder {
    PackedDecoder codes;
    bool has_counts = true;

    float operator[](Index index) const {
      const std::uint32_t code = codes[index];
      return has_counts ? static_cast<float>(static_cast<std::int32_t>(code))
                        : std::bit_cast<float>(code);
    }
  };

  MassArray() = default;

  /// Calls `get_mass(index)` several times for each index.
  template <class GetMass>
  static MassArray generate(Index size, const GetMass& get_mass) {
    MassArray array;
    for (Index i = 0; i < size && array.has_counts_; ++i) array.has_counts_ = is_count(get_mass(i));
    array.codes_ = PackedArray::generate(size, [&, has_counts = array.has_counts_](Index i) {
      return encode(get_mass(i), has_counts);
    });
    return array;
  }

  /// Each count must be in [1, 2^24).
  static MassArray from_counts(PackedArray counts) {
    MassArray array;
    array.codes_ = std::move(counts);
    return array;
  }

  // NOLINTNEXTLINE(*-explicit-*): it stands in for the vector
  MassArray(const std::vector<float>& masses)
      : MassArray(
            generate(std::ssize(masses), [data = masses.data()](Index i) { return data[i]; })) {}

  [[nodiscard]] std::size_t size() const { return codes_.size(); }
  [[nodiscard]] bool empty() const { return codes_.empty(); }
  /// Whether all masses are integers below 2^24, so that their sums are exact.
  [[nodiscard]] bool has_counts() const { return has_counts_; }
  /// The masses, if `has_counts`.
  [[nodiscard]] const PackedArray& counts() const { return codes_; }
  [[nodiscard]] Decoder decoder() const { return {codes_.decoder(), has_counts_}; }
  float operator[](Index index) const { return decoder()[index]; }
  [[nodiscard]] DecodingIterator<Decoder> begin() const { return {decoder(), 0}; }
  [[nodiscard]] DecodingIterator<Decoder> end() const { return {decoder(), std::ssize(codes_)}; }
  [[nodiscard]] std::vector<float> to_vector() const { return {begin(), end()}; }

  void push_back(float mass) {
    if (has_counts_ && !is_count(mass)) {
      const Index count = std::ssize(codes_);
      *this = generate(count + 1, [&](Index i) { return i < count ? (*this)[i] : mass; });
    } else {
      codes_.push_back(encode(mass, has_counts_));
    }
  }

  /// Keeps the encoding and the memory.
  void clear() { codes_.clear(); }

 private:
  static bool is_count(float mass) {
    return mass > 0 && mass < 0x1p24F && mass == static_cast<float>(static_cast<int>(mass));
  }

  static std::uint32_t encode(float mass, bool as_count) {
    return as_count ? static_cast<std::uint32_t>(mass) : std::bit_cast<std::uint32_t>(mass);
  }

  PackedArray codes_;
  bool has_counts_ = true;
};

}  // namespace detail

struct LeafLists {
  /// Leaf `l` holds `members[leaf_starts[l]]` up to `members[leaf_starts[l + 1]]`.
  std::vector<std::uint32_t> leaf_starts{0};
  detail::PackedArray members;
  /// Each member's weight within its leaf. Empty if all are equal.
  detail::MassArray masses;

  [[nodiscard]] Index leaf_count() const { return std::ssize(leaf_starts) - 1; }
  [[nodiscard]] Range member_range(Index leaf) const {
    return {leaf_starts[leaf], leaf_starts[leaf + 1]};
  }
  [[nodiscard]] detail::PackedSpan get_members(Index leaf) const {
    return members.slice(member_range(leaf));
  }
  [[nodiscard]] Index find_max_leaf_size() const {
    std::uint32_t size = 0;
    for (Index leaf = 0; leaf < leaf_count(); ++leaf)
      size = std::max(size, leaf_starts[leaf + 1] - leaf_starts[leaf]);
    return size;
  }
  [[nodiscard]] double mass(Index member) const { return masses.empty() ? 1.0 : masses[member]; }

  [[nodiscard]] double mass(Range range) const {
    if (masses.empty()) return static_cast<double>(range.size());
    double total = 0;
    for (Index i = range.begin; i < range.end; ++i) total += masses[i];
    return total;
  }
};

}  // namespace weald
