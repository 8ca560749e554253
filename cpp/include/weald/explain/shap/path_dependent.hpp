// Path-dependent Shapley values by quadrature (Wettenstein, Mitchell and Yu 2026).
//
// If each column is known with probability t, a Shapley value is the integral over t of the
// derivative of the expected leaf value by that column's probability. Let c be a split's
// `column_cover`, and f = t + (1 - t)c. A row that has satisfied the earlier splits on the column
// takes the other child, of cover d, with probability (1 - t)d / f. The split adds to the
// derivative P·d / f² times the difference of the children's expected values, where P is the
// probability of reaching it. Other rows follow the covers, and add nothing. Each lane has one t.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "weald/explain/shap/node_values.hpp"
#include "weald/explain/shap/quadrature.hpp"

namespace weald::detail {

class PathDependentKernel {
 public:
  /// If `interaction_stride` is the number of columns, the sums have an entry for each pair of
  /// columns, and otherwise one for each column.
  explicit PathDependentKernel(Index interaction_stride = 0) : stride_(interaction_stride) {}

  void add_values(const ShapTile& tile) {
    const Index depth = tile.paths.depth();
    const Index point_count = count_quadrature_points(tile.paths.max_column_count());
    const Index size = ceil_div(point_count, kLanes) * kLanes;
    const QuadratureRule& rule = rules_.try_emplace(size, size).first->second;
    masks_.resize(depth);
    is_repeated_.assign(stride_ > 0 ? depth : 0, 0);
    factors_.ensure_capacity(depth * sizeof(Factors<kMaxVectors>) / sizeof(double));
    buffers_.ensure_capacity(2 * (depth + 1) * tile.rows.size() * kMaxVectors * kLanes);
    for (Index first = 0; first < size; first += kMaxVectors * kLanes) {
      simd::dispatch([&]<int>() WEALD_KERNEL {
        const double* points = &rule.points[first];
        const double* weights = &rule.weights[first];
        if (size - first == kLanes) return integrate<1>(tile, points, weights);
        if (size - first == 2 * kLanes) return integrate<2>(tile, points, weights);
        integrate<kMaxVectors>(tile, points, weights);
      });
    }
  }

 private:
  static constexpr Index kLanes = 4;
  static constexpr Index kMaxVectors = 3;
  using Lanes = simd::Vector<double, kLanes>;

  /// A value for each point of one pass.
  template <int kVectors>
  using Points = std::array<Lanes, kVectors>;

  /// The rows of a split go left, go right, or have violated an earlier split on its column.
  static constexpr int kGroupCount = 3;

  template <int kVectors>
  struct Factors {
    std::array<Points<kVectors>, kGroupCount> left_probabilities;
    Points<kVectors> inverse_square;
  };

  template <int kVectors>
  WEALD_INLINE void integrate(const ShapTile& tile, const double* points, const double* weights) {
    const auto t = simd::load<Points<kVectors>>(points);
    std::fill_n(get_buffer<kVectors>(tile, 0, 0), tile.rows.size(),
                simd::load<Points<kVectors>>(weights));
    const auto enter = [&](const PathSplit& split) WEALD_KERNEL {
      if (tile.values.is_terminal(split.node)) return false;
      tile.stop.throw_if_requested(tile.rows.size());
      tile.paths.route_rows(split, tile.keys, tile.rows, masks_);
      set_factors<kVectors>(split, t);
      if (stride_ > 0 && split.previous_depth >= 0) is_repeated_[split.previous_depth] = 1;
      if (!is_terminal(tile, split, 0) || !is_terminal(tile, split, 1)) {
        divide_probabilities<kVectors>(tile, split);
      }
      return true;
    };
    tile.paths.for_each_split(enter, [&](const PathSplit& split) WEALD_KERNEL {
      // The getters differ in type, so that no row tests whether a child is terminal.
      visit_child<kVectors>(tile, split, 0, [&](const auto& get_left) WEALD_KERNEL {
        visit_child<kVectors>(tile, split, 1, [&](const auto& get_right) WEALD_KERNEL {
          combine_children<kVectors>(tile, split, get_left, get_right);
        });
      });
      if (stride_ > 0) add_interactions<kVectors>(tile, split, t);
    });
  }

  static bool is_terminal(const ShapTile& tile, const PathSplit& split, Index side) {
    return tile.values.is_terminal(split.get_child(side));
  }

  /// A split's buffer has each row's probability of reaching it, and later its expected value.
  template <int kVectors>
  Points<kVectors>* get_buffer(const ShapTile& tile, Index depth, Index side) {
    return reinterpret_cast<Points<kVectors>*>(buffers_.data()) +
           (2 * depth + side) * tile.rows.size();
  }

  template <int kVectors>
  Factors<kVectors>& get_factors(const PathSplit& split) {
    return reinterpret_cast<Factors<kVectors>*>(factors_.data())[split.depth];
  }

  [[nodiscard]] RowMask get_group(const ShapTile& tile, const PathSplit& split, int group) const {
    const ChildMasks& masks = masks_[split.depth];
    return group < 2 ? masks[group] : make_full_mask(tile.rows.size()) ^ masks[0] ^ masks[1];
  }

  template <int kVectors>
  WEALD_INLINE void set_factors(const PathSplit& split, const Points<kVectors>& t) {
    Factors<kVectors>& factors = get_factors<kVectors>(split);
    for (int k = 0; k < kVectors; ++k) {
      const Lanes unknown = (1 - t[k]) * split.column_cover;
      const Lanes inverse = 1 / (t[k] + unknown);
      factors.left_probabilities[0][k] = 1 - unknown * inverse * split.fractions[1];
      factors.left_probabilities[1][k] = unknown * inverse * split.fractions[0];
      factors.left_probabilities[2][k] = simd::splat<Lanes>(split.fractions[0]);
      factors.inverse_square[k] = inverse * inverse;
    }
  }

  template <int kVectors>
  WEALD_INLINE void divide_probabilities(const ShapTile& tile, const PathSplit& split) {
    const Points<kVectors>* own = get_buffer<kVectors>(tile, split.depth, split.side);
    Points<kVectors>* left = get_buffer<kVectors>(tile, split.depth + 1, 0);
    Points<kVectors>* right = get_buffer<kVectors>(tile, split.depth + 1, 1);
#pragma GCC unroll 1
    for (int group = 0; group < kGroupCount; ++group) {
      const Points<kVectors> ratio = get_factors<kVectors>(split).left_probabilities[group];
      for_each_bit(get_group(tile, split, group), [&](Index row) WEALD_KERNEL {
        for (int k = 0; k < kVectors; ++k) {
          const Lanes probability = own[row][k];
          left[row][k] = probability * ratio[k];
          right[row][k] = probability - probability * ratio[k];
        }
      });
    }
  }

  /// Calls `visit(get_value)`, where `get_value(row, vector)` is the child's expected value.
  template <int kVectors, class Visit>
  WEALD_INLINE void visit_child(const ShapTile& tile, const PathSplit& split, Index side,
                                const Visit& visit) {
    if (!is_terminal(tile, split, side)) {
      const Points<kVectors>* buffer = get_buffer<kVectors>(tile, split.depth + 1, side);
      return visit([buffer](Index row, int k) WEALD_KERNEL { return buffer[row][k]; });
    }
    double* values = terminal_values_[side].data();
    tile.values.fill(split.get_child(side), tile.rows, values);
    visit([values](Index row, int) WEALD_KERNEL { return simd::splat<Lanes>(values[row]); });
  }

  static WEALD_INLINE double sum_lanes(const Lanes& lanes) {
    const auto pairs =
        __builtin_shufflevector(lanes, lanes, 0, 1) + __builtin_shufflevector(lanes, lanes, 2, 3);
    return pairs[0] + pairs[1];
  }

  /// The cover of the child that the group avoids, with the sign of its own child minus that one.
  static double get_signed_cover(const PathSplit& split, int group) {
    return split.column_cover * (group == 0 ? split.fractions[1] : -split.fractions[0]);
  }

  template <int kVectors, class GetLeft, class GetRight>
  WEALD_INLINE void combine_children(const ShapTile& tile, const PathSplit& split,
                                     const GetLeft& get_left, const GetRight& get_right) {
    const Factors<kVectors>& factors = get_factors<kVectors>(split);
    Points<kVectors>* own = get_buffer<kVectors>(tile, split.depth, split.side);
    Points<kVectors>* derivatives = get_buffer<kVectors>(tile, split.depth + 1, 0);
    double* sums = tile.get_sums(split.test.column() * (stride_ + 1));
    const bool keeps_derivatives = stride_ > 0;
#pragma GCC unroll 1
    for (int group = 0; group < 2; ++group) {
      const Points<kVectors> ratio = factors.left_probabilities[group];
      Points<kVectors> scale = factors.inverse_square;
      for (Lanes& lanes : scale) lanes *= get_signed_cover(split, group);
      for_each_bit(masks_[split.depth][group], [&](Index row) WEALD_KERNEL {
        Points<kVectors> derivative;
        for (int k = 0; k < kVectors; ++k) {
          const Lanes right = get_right(row, k);
          const Lanes difference = get_left(row, k) - right;
          derivative[k] = own[row][k] * scale[k] * difference;
          own[row][k] = right + ratio[k] * difference;
        }
        Lanes total = derivative[0];
        for (int k = 1; k < kVectors; ++k) total += derivative[k];
        sums[row] += sum_lanes(total);
        for (int k = 0; keeps_derivatives && k < kVectors; ++k) derivatives[row][k] = derivative[k];
      });
    }
    for_each_bit(
        get_group(tile, split, 2), [&, ratio = split.fractions[0]](Index row) WEALD_KERNEL {
          for (int k = 0; k < kVectors; ++k) {
            own[row][k] = get_right(row, k) + ratio * (get_left(row, k) - get_right(row, k));
          }
        });
  }

  /// Differentiates the split's derivatives by each other column on its path. Half of the integral
  /// goes to each order of the pair, and is removed from each column's own entry.
  template <int kVectors>
  WEALD_INLINE void add_interactions(const ShapTile& tile, const PathSplit& split,
                                     const Points<kVectors>& t) {
    const Points<kVectors>* derivatives = get_buffer<kVectors>(tile, split.depth + 1, 0);
    const RowMask rows = masks_[split.depth][0] | masks_[split.depth][1];
    const Index column = split.test.column();
    for (Index depth = 0; depth < split.depth; ++depth) {
      if (is_repeated_[depth] != 0) continue;
      const PathSplit& ancestor = tile.paths.get_ancestor(depth);
      const Index side = tile.paths.get_ancestor(depth + 1).side;
      const double cover = ancestor.column_cover * ancestor.fractions[side];
      const Index other = ancestor.test.column();
      const std::array sums{
          tile.get_sums(column * stride_ + other), tile.get_sums(other * stride_ + column),
          tile.get_sums(column * (stride_ + 1)), tile.get_sums(other * (stride_ + 1))};
      for (const double satisfied : {1.0, 0.0}) {
        Points<kVectors> slope;
        const double weight = satisfied != 0 ? cover : 1;  // cancels, even if it is 0
        for (int k = 0; k < kVectors; ++k) {
          slope[k] = (satisfied - weight) / (2 * (t[k] * satisfied + (1 - t[k]) * weight));
        }
        const RowMask mask = satisfied != 0 ? masks_[depth][side] : ~masks_[depth][side];
        for_each_bit(rows & mask, [&](Index row) WEALD_KERNEL {
          Lanes total{};
          for (int k = 0; k < kVectors; ++k) total += derivatives[row][k] * slope[k];
          const double value = sum_lanes(total);
          for (int i = 0; i < 4; ++i) sums[i][row] += i < 2 ? value : -value;
        });
      }
    }
    if (split.previous_depth >= 0) is_repeated_[split.previous_depth] = 0;
  }

  Index stride_;
  std::map<Index, QuadratureRule> rules_;
  std::vector<ChildMasks> masks_;
  /// For each depth, whether a deeper split on the path has the same column.
  std::vector<std::uint8_t> is_repeated_;
  Buffer<double> factors_;
  Buffer<double> buffers_;
  std::array<std::array<double, kMaskSize>, 2> terminal_values_{};
};

/// Saabas's approximation, for a linear game: each split on a row's own path credits its column
/// with the change in the subtree's mean.
inline void add_path_changes(const ShapTile& tile) {
  std::vector<ChildMasks> masks(tile.paths.depth());
  const auto enter = [&](const PathSplit& split) {
    const RowMask rows =
        split.depth == 0 ? make_full_mask(tile.rows.size()) : masks[split.depth - 1][split.side];
    if (rows == 0) return false;
    const RowMask right = tile.keys.select_right(tile.paths.tree(), split.test, tile.rows, rows);
    masks[split.depth] = {rows ^ right, right};
    for (const Index side : {0, 1}) {
      const double change =
          tile.values.get_mean(split.get_child(side)) - tile.values.get_mean(split.node);
      double* sums = tile.get_sums(split.test.column());
      for_each_bit(masks[split.depth][side], [&](Index row) { sums[row] += change; });
    }
    return true;
  };
  tile.paths.for_each_split(enter, [](const PathSplit&) {});
}

}  // namespace weald::detail
