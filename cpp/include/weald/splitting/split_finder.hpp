// Joins a candidate source and a feature selector behind one interface, so that the trainer is
// compiled once. It costs one indirect call for each node.
#pragma once

#include <memory>
#include <utility>

#include "weald/splitting/feature_selector.hpp"
#include "weald/tree/projections.hpp"

namespace weald::detail {

/// One thread's state.
class SplitFinder {
 public:
  SplitFinder() = default;
  SplitFinder(const SplitFinder&) = delete;
  SplitFinder& operator=(const SplitFinder&) = delete;
  virtual ~SplitFinder() = default;

  virtual void start_tree(const TreeSample& sample, Random& random) = 0;
  /// Returns null for a leaf. `splitter.keys()` then has the keys of the split's feature.
  virtual const Split* find_split(const NodeData& node, Splitter& splitter) = 0;
  /// Null, or the list to which `Split::projection` refers. It grows until the next tree.
  [[nodiscard]] virtual const Projections* get_projections() const { return nullptr; }
};

/// Selects among the training columns.
template <FeatureSelector<ColumnSource> Selector>
class ColumnSplitFinder final : public SplitFinder {
 public:
  ColumnSplitFinder(const TrainingColumns& columns, const Options& options, Selector selector)
      : source_(columns, options), selector_(std::move(selector)) {}

  void start_tree(const TreeSample& sample, Random& random) override {
    source_.start_tree(sample, random);
    selector_.start_tree();
  }
  const Split* find_split(const NodeData& node, Splitter& splitter) override {
    return selector_.select(node, source_, splitter);
  }

 private:
  ColumnSource source_;
  Selector selector_;
};

template <class Selector>
std::unique_ptr<SplitFinder> make_column_split_finder(const TrainingColumns& columns,
                                                      const Options& options, Selector selector) {
  return std::make_unique<ColumnSplitFinder<Selector>>(columns, options, std::move(selector));
}

}  // namespace weald::detail
