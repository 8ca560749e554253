// Identifies a node's descendants.
#pragma once

#include <cstdint>

#include "weald/sampling/sample.hpp"

namespace weald::detail {

/// The address range of a node's samples, which contains exactly those of its descendants.
class SampleRange {
 public:
  SampleRange() = default;
  explicit SampleRange(Samples samples)
      : begin_(get_address(samples)), bytes_(samples.size_bytes()) {}

  [[nodiscard]] bool contains(Samples samples) const {
    return get_address(samples) - begin_ < bytes_;
  }

 private:
  static std::uintptr_t get_address(Samples samples) {
    return reinterpret_cast<std::uintptr_t>(samples.data());
  }

  std::uintptr_t begin_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace weald::detail
