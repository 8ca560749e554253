// A tree's rotation: the principal components of random groups of columns (Rodríguez, Kuncheva and
// Alonso 2006).
#pragma once

#include <Eigen/Eigenvalues>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <vector>

#include "weald/splitting/projection_batch.hpp"
#include "weald/tree/projections.hpp"

namespace weald::detail {

inline constexpr Index kRotationGroupSize = 3;

/// The covariance of the `columns` over a bootstrap of three quarters of the `samples`. With
/// `classes`, it keeps the rows of a random subset of them.
inline Eigen::Matrix3d compute_group_covariance(std::span<const std::uint32_t> columns,
                                                Samples samples, const Matrix* classes,
                                                const CellReader& reader, Random& random) {
  // More rows would only make the rotations of all trees alike.
  constexpr Index kMaxDrawCount = 256;
  const std::uint64_t salt = random.bits();
  const auto get_class_bit = [&](const Sample& sample) {
    return classes == nullptr
               ? 0
               : mix_bits(salt, static_cast<std::uint64_t>((*classes)(sample.row, 0))) & 1;
  };
  const auto draw_sample = [&] { return samples[random.below(std::ssize(samples))]; };
  const std::uint64_t kept_bit = get_class_bit(draw_sample());
  Eigen::Matrix3d products = Eigen::Matrix3d::Zero();
  Eigen::Vector3d sums = Eigen::Vector3d::Zero();
  double total_weight = 0;
  for (Index draw = std::min(kMaxDrawCount, 3 * std::ssize(samples) / 4); draw > 0; --draw) {
    const Sample sample = draw_sample();
    if (get_class_bit(sample) != kept_bit) continue;
    Eigen::Vector3d values = Eigen::Vector3d::Zero();
    for (Index k = 0; k < std::ssize(columns); ++k) {
      values[k] = reader.read_cell(sample.row, columns[k]);
    }
    if (values.hasNaN()) continue;
    const Eigen::Vector3d weighted = sample.weight * values;
    total_weight += sample.weight;
    sums += weighted;
    products.noalias() += weighted * values.transpose();
  }
  if (total_weight > 0) products.noalias() -= (sums / total_weight) * sums.transpose();
  return products;
}

/// Adds as many projections as there are `columns`.
inline void add_rotation(std::vector<std::uint32_t> columns, Samples samples, const Matrix* classes,
                         const CellReader& reader, Random& random, Projections& projections) {
  random.shuffle_front(std::span(columns), std::ssize(columns));
  for (Index first = 0; first < std::ssize(columns); first += kRotationGroupSize) {
    const auto group = std::span(columns).subspan(
        first, std::min(kRotationGroupSize, std::ssize(columns) - first));
    Eigen::Matrix3d covariance = compute_group_covariance(group, samples, classes, reader, random);
    // The padding of a small group gets the first components, which are skipped.
    const Index padding = kRotationGroupSize - std::ssize(group);
    covariance.diagonal().tail(padding).fill(-1 - std::abs(covariance.trace()));
    const Eigen::SelfAdjointEigenSolver<Eigen::Matrix3d> solver(covariance);
    for (Index component = padding; component < kRotationGroupSize; ++component) {
      for (Index k = 0; k < std::ssize(group); ++k) {
        const auto weight = static_cast<float>(solver.eigenvectors()(k, component));
        if (std::abs(weight) > 1e-6F) projections.terms.push_back({group[k], weight});
      }
      projections.finish_projection();
    }
  }
}

}  // namespace weald::detail
