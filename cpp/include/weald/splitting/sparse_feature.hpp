// The keys of one feature in a node, without its zeros.
#pragma once

#include <cstdint>
#include <span>

namespace weald::detail {

struct SparseFeature {
  /// A key in the high half, and the index of its sample in the node in the low half.
  using Entry = std::uint64_t;

  static Entry make_entry(std::uint32_t key, std::uint32_t sample) {
    return Entry{key} << 32 | sample;
  }
  static std::uint32_t get_key(Entry entry) { return static_cast<std::uint32_t>(entry >> 32); }
  static std::uint32_t get_sample(Entry entry) { return static_cast<std::uint32_t>(entry); }

  std::uint32_t column = 0;
  /// The key of all samples that have no entry.
  std::uint32_t zero_key = 0;
  /// By ascending key, and not empty.
  std::span<const Entry> entries;
};

}  // namespace weald::detail
