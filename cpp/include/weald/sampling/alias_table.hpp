// Walker's alias method: weighted draws with replacement in constant time.
#pragma once

#include <numeric>
#include <vector>

#include "weald/sampling/random.hpp"

namespace weald::detail {

class AliasTable {
 public:
  AliasTable() = default;

  explicit AliasTable(std::vector<double> weights) : cells_(weights.size()) {
    const double mean =
        std::accumulate(weights.begin(), weights.end(), 0.0) / static_cast<double>(weights.size());
    std::vector<std::uint32_t> small;
    std::vector<std::uint32_t> large;
    for (std::uint32_t i = 0; i < weights.size(); ++i) {
      weights[i] /= mean;
      cells_[i] = {1.0, i};
      (weights[i] < 1 ? small : large).push_back(i);
    }
    while (!small.empty() && !large.empty()) {
      const std::uint32_t recipient = small.back();
      const std::uint32_t donor = large.back();
      small.pop_back();
      cells_[recipient] = {weights[recipient], donor};
      weights[donor] -= 1 - weights[recipient];
      if (weights[donor] < 1) {
        large.pop_back();
        small.push_back(donor);
      }
    }
  }

  [[nodiscard]] bool empty() const { return cells_.empty(); }

  Index draw(Random& random) const {
    const Index cell = random.below(std::ssize(cells_));
    return random.uniform() < cells_[cell].probability ? cell : cells_[cell].alias;
  }

 private:
  struct Cell {
    double probability;
    std::uint32_t alias;
  };
  std::vector<Cell> cells_;
};

}  // namespace weald::detail
