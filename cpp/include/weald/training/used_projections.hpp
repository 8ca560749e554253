// Keeps those of a split finder's projections that the tree's splits use.
#pragma once

#include <memory>
#include <vector>

#include "weald/tree/projections.hpp"

namespace weald::detail {

class UsedProjections {
 public:
  explicit UsedProjections(const Projections* proposed) : proposed_(proposed) {}

  /// Returns the new tree's list, or null if the finder has no projections.
  std::shared_ptr<const Projections> start_tree() {
    features_.clear();
    sources_.clear();
    if (proposed_ != nullptr) used_ = std::make_shared<Projections>(Projections{proposed_->scales});
    return used_;
  }

  /// Converts a feature of the finder to one of the tree.
  std::uint32_t use_feature(std::uint32_t feature) {
    if (proposed_ == nullptr || feature < proposed_->column_count()) return feature;
    features_.resize(proposed_->size());
    std::uint32_t& used = features_[feature - proposed_->column_count()];
    if (used != 0) return used;
    sources_.push_back(feature);
    return used = proposed_->column_count() + static_cast<std::uint32_t>(sources_.size()) - 1;
  }

  /// Fills the tree's list. Only now are the fractions final, as nodes may share a projection.
  void finish_tree() {
    if (!used_) return;
    for (const std::uint32_t source : sources_) {
      float total = 0;
      for (const ProjectionTerm& term : proposed_->get_terms(source)) total += term.fraction;
      for (const auto& [column, weight, fraction] : proposed_->get_terms(source)) {
        used_->terms.push_back({column, weight, fraction / total});
      }
      used_->finish_projection();
    }
    used_->starts.shrink_to_fit();
    used_->terms.shrink_to_fit();
  }

 private:
  const Projections* proposed_;
  std::shared_ptr<Projections> used_;
  /// The tree's feature for each proposed projection, or 0 while it is unused.
  std::vector<std::uint32_t> features_;
  /// The finder's feature for each of the tree's projections.
  std::vector<std::uint32_t> sources_;
};

}  // namespace weald::detail
