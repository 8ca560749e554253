// Splits on the whole distribution of the response, by the maximum mean discrepancy
// (Ćevid, Michel, Näf, Bühlmann and Meinshausen 2022).
#pragma once

#include "weald/rules/fourier_features.hpp"

namespace weald::detail {

class MmdRule {
 public:
  using Score = SquaredSums;

  MmdRule(const MatrixView& y, const KernelOptions& options, std::uint64_t seed)
      : features_(y, options, seed) {}

  bool relabel(Samples samples, Random& random, Labels& labels) {
    if (!features_.prepare(samples, random)) return false;
    labels.reset(std::ssize(samples), features_.count());
    labels.unit = features_.unit();
    features_.write(samples, labels.record(0), labels.stride());
    return true;
  }

 private:
  FourierFeatures features_;
};

}  // namespace weald::detail
