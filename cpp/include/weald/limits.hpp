// The largest supported sizes.
#pragma once

#include "weald/types.hpp"

namespace weald {

inline constexpr Index kMaxRows = (Index{1} << 31) - 1;
inline constexpr Index kMaxColumns = Index{1} << 24;
inline constexpr Index kMaxLevels = (Index{1} << 24) - 1;
inline constexpr Index kMaxClasses = Index{1} << 16;
inline constexpr Index kMaxOutputs = Index{1} << 16;
inline constexpr Index kMaxTreatments = 64;
inline constexpr Index kMaxTrees = Index{1} << 20;
inline constexpr Index kMaxLinearColumns = 1024;
inline constexpr Index kMaxFernDepth = 16;
/// Bounds the candidates of a node that draws columns with replacement.
inline constexpr Index kMaxDrawsPerColumn = 1000;
inline constexpr int kMaxThreads = 1024;

namespace detail {

/// Each chain of a location model leaves out one of this many folds of the rows.
inline constexpr Index kLocationFoldCount = 4;

}  // namespace detail
}  // namespace weald
