// The fuzz target's parts, which the ordinary tests run too.
#pragma once

#include <string>

namespace weald::fuzz {

/// Replaces the last eight bytes by the checksum of the others, so that a mutation passes it.
std::string repair_checksum(std::string bytes);

/// Repairs the checksum, reads the model and predicts from it. Returns false if it was rejected.
bool read_and_exercise(std::string bytes);

}  // namespace weald::fuzz
