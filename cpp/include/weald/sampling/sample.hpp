#pragma once

#include <cstdint>
#include <span>

namespace weald {

/// A row of a tree's sample. Its weight is its sample weight times its bootstrap count.
struct Sample {
  std::uint32_t row;
  float weight;
};

using Samples = std::span<const Sample>;

}  // namespace weald
