// The constants that the model file's writer and reader share. docs/model-file.md has the format.
#pragma once

#include <cstdint>
#include <string>

namespace weald::detail {

/// Bits of a node's entry in the array "nodes". A leaf has none.
inline constexpr std::uint8_t kThresholdSplit = 1;
inline constexpr std::uint8_t kLevelSplit = 2;
inline constexpr std::uint8_t kMissingGoesRight = 4;

inline constexpr const char* kParameterPrefix = "parameters.";

inline std::string make_component_prefix(std::size_t index) {
  return "components." + std::to_string(index) + ".";
}

}  // namespace weald::detail
