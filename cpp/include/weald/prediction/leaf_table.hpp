// Precomputed leaf moments, for equations whose moments take little memory.
#pragma once

#include <algorithm>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "weald/detail/parallel.hpp"
#include "weald/prediction/equations.hpp"
#include "weald/tree/large_leaves.hpp"

namespace weald::detail {

/// One tree's moments: dense if they are few, sparse for many classes, and otherwise only those
/// of large leaves. They are bitwise equal to those that the equation computes on demand.
struct LeafTable {
  static constexpr Index kMaxDenseWidth = 8;

  struct Entry {
    double value;
    std::uint32_t moment_index;
  };

  /// If every leaf has only one class, whose moment is 1: that class. The rest is then empty.
  std::vector<std::uint16_t> classes;
  /// Ends with an extra leaf of zeros, which replaces unusable leaves.
  std::vector<double> dense;
  std::vector<std::uint32_t> starts;
  std::vector<Entry> entries;
  LeafMap<std::vector<double>> large_leaves;

  /// Only the leaves with more members than moments, so the table is no larger than the tree.
  template <Equation E>
  static LeafTable from_large_leaves(const Tree& tree, const E& equation) {
    const Index width = equation.moment_count();
    LeafTable table;
    table.large_leaves = LeafMap<std::vector<double>>::from_large_leaves(
        tree, std::max(kMaxSmallLeafSize, 2 * width), [&](Index leaf) {
          std::vector<double> moments(width);
          equation.compute_leaf_moments(tree, leaf, moments.data());
          return std::optional(std::move(moments));
        });
    return table;
  }

  /// An equation whose moments are expensive to compute may declare a higher limit.
  template <Equation E>
  static constexpr Index get_max_dense_width() {
    if constexpr (requires { E::kMaxDenseWidth; }) return E::kMaxDenseWidth;
    return kMaxDenseWidth;
  }

  /// Each leaf's class, or nothing if a leaf has several.
  static std::vector<std::uint16_t> find_pure_classes(const Tree& tree,
                                                      const ClassEquation& equation) {
    std::vector<std::uint16_t> classes(tree.leaf_count());
    for (Index leaf = 0; leaf < tree.leaf_count(); ++leaf) {
      Index min_code = kMaxClasses;
      Index max_code = 0;
      equation.for_each_class(tree, leaf, 0, [&](Index, Index code) {
        min_code = std::min(min_code, code);
        max_code = std::max(max_code, code);
      });
      if (min_code < max_code) return {};
      classes[leaf] = static_cast<std::uint16_t>(max_code);
    }
    return classes;
  }

  template <Equation E>
  static LeafTable from_tree(const Forest& forest, const Tree& tree, const E& equation,
                             std::vector<double>& zeroed_moments) {
    LeafTable table;
    if constexpr (std::is_same_v<E, ClassEquation>) {
      if (equation.response_count() == 1 && forest.row_weights.empty() && tree.values.empty()) {
        table.classes = find_pure_classes(tree, equation);
        if (!table.classes.empty()) return table;
      }
    }
    const Index width = equation.moment_count();
    if (width <= get_max_dense_width<E>()) {
      table.dense.resize((tree.leaf_count() + 1) * width);
      for (Index leaf = 0; leaf < tree.leaf_count(); ++leaf) {
        if (tree.member_range(leaf).size() > 0)
          equation.compute_leaf_moments(tree, leaf, &table.dense[leaf * width]);
      }
    } else if constexpr (std::is_same_v<E, ClassEquation>) {
      // Each member may need an entry for each response, which would far exceed the forest's size.
      if (equation.response_count() > kMaxDenseWidth) return from_large_leaves(tree, equation);
      zeroed_moments.resize(width);
      table.starts.assign(1, 0);
      for (Index leaf = 0; leaf < tree.leaf_count(); ++leaf) {
        if (tree.member_range(leaf).size() > 0)
          equation.compute_leaf_moments(tree, leaf, zeroed_moments.data());
        for (Index k = 0; k < equation.response_count(); ++k) {
          equation.for_each_class(tree, leaf, k, [&](Index, Index code) {
            if (zeroed_moments[code] == 0) return;
            table.entries.push_back(
                {std::exchange(zeroed_moments[code], 0), static_cast<std::uint32_t>(code)});
          });
        }
        table.starts.push_back(static_cast<std::uint32_t>(table.entries.size()));
      }
    } else {
      return from_large_leaves(tree, equation);
    }
    return table;
  }
};

template <Equation E>
std::vector<LeafTable> build_leaf_tables(const Forest& forest, const E& equation,
                                         const Context& context) {
  std::vector<LeafTable> tables(forest.size());
  run_workers(context, {"filling", forest.size(), 5 * forest.member_count()}, [&](const StopFlag&) {
    return [&, zeroed_moments = std::vector<double>()](Index tree) mutable {
      tables[tree] = LeafTable::from_tree(forest, *forest.trees[tree], equation, zeroed_moments);
    };
  });
  return tables;
}

}  // namespace weald::detail
