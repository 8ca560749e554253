// Survival curves and risk scores, streamed row by row.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "weald/detail/checks.hpp"
#include "weald/prediction/distribution_rows.hpp"

namespace weald {

enum class Curve : std::uint8_t { kaplan_meier, nelson_aalen, cumulative_hazard };

namespace detail {

/// `outcomes` has the columns time and event. Hazards come from the forest weights or, with
/// `by_leaf`, are the mean of each leaf's own (Ishwaran, Kogalur, Blackstone and Lauer 2008).
class SurvivalCollector {
 public:
  SurvivalCollector(const Forest& forest, const MatrixView& outcomes, bool by_leaf,
                    const Context& context)
      : forest_(forest),
        by_leaf_(by_leaf),
        times_(outcomes, 1, context),
        outcomes_(forest, outcomes) {
    const auto atoms = times_.atoms(0);
    is_event_.resize(atoms.size());
    later_event_time_counts_.resize(atoms.size());
    std::uint32_t count = 0;
    double last_time = kNaN;
    for (const auto* atom = atoms.data() + atoms.size(); atom-- != atoms.data();) {
      is_event_[atom->row] = outcomes(atom->row, 1) != 0 ? 1 : 0;
      if (is_event_[atom->row] != 0 && std::exchange(last_time, atom->value) != atom->value)
        ++count;
      later_event_time_counts_[atom->row] = count;
    }
  }

  [[nodiscard]] bool is_by_leaf() const { return by_leaf_; }

  /// The curve at each of the ascending `times`: rows × times.
  void predict_curves(const Query& query, std::span<const double> times, Curve curve,
                      const Context& context, double* out) const {
    require_ascending("times", times);
    const std::array curve_code{static_cast<double>(curve)};
    const auto collect = [&](Workspace& workspace, double* result) {
      std::size_t index = 0;
      double value = curve == Curve::cumulative_hazard ? 0 : 1;
      double cumulative_hazard = 0;
      for_each_event_time(workspace, [&](double time, double hazard, std::uint32_t) {
        if (index < times.size() && times[index] < time && curve == Curve::nelson_aalen) {
          value = std::exp(-cumulative_hazard);
        }
        for (; index < times.size() && times[index] < time; ++index) result[index] = value;
        cumulative_hazard += hazard;
        if (curve == Curve::kaplan_meier) value *= std::max(0.0, 1 - hazard);
        if (curve == Curve::cumulative_hazard) value = cumulative_hazard;
      });
      if (curve == Curve::nelson_aalen) value = std::exp(-cumulative_hazard);
      std::fill(result + index, result + times.size(), value);
    };
    fill_results({outcomes_, query, context, {}, "curves", {curve_code, times}, true, kCost},
                 std::ssize(times), out, collect);
  }

  /// The cumulative hazard, summed over the distinct event times of the training data.
  void predict_risks(const Query& query, const Context& context, double* out) const {
    const auto collect = [&](Workspace& workspace, double* result) {
      double risk = 0;
      for_each_event_time(workspace, [&](double, double hazard, std::uint32_t event_row) {
        risk += hazard * later_event_time_counts_[event_row];
      });
      *result = risk;
    };
    fill_results({outcomes_, query, context, {}, "risks", {}, true, kCost}, 1, out, collect);
  }

 private:
  static constexpr CollectorCost kCost{1, 200};

  [[nodiscard]] double get_time(Index row) const { return outcomes_.values(row, 0); }

  /// `collect(workspace, result)` writes `width` values for a row that has a usable tree.
  template <class Collect>
  void fill_results(const DistributionCall& call, Index width, double* out,
                    const Collect& collect) const {
    for_each_distribution(call, [&](const DistributionRow& row) {
      const std::span result(out + row.index * width, width);
      row.fill_result(result, [&] {
        if (by_leaf_ ? sum_leaf_hazards(row) : row.compute_weights()) {
          collect(row.workspace, result.data());
        } else {
          std::ranges::fill(result, kNaN);
        }
      });
    });
  }

  /// Sets the workspace's weights to each event's term of the mean hazard.
  [[nodiscard]] bool sum_leaf_hazards(const DistributionRow& row) const {
    const Block& block = row.block;
    RowWeights& hazards = row.workspace.weights;
    hazards.clear(forest_);
    double usable_count = 0;
    for (Index slot = 0; slot < block.tree_count; ++slot) {
      usable_count += (block.get_leaves(slot)[row.block_row] & kUnusable) == 0 ? 1 : 0;
    }
    const LargeLeaf* next_large = hazards.large_leaves().data();
    std::vector<WeightedRow>& points = row.workspace.points;
    for (Index slot = 0; slot < block.tree_count; ++slot) {
      const std::uint32_t leaf = block.get_leaves(slot)[row.block_row];
      if ((leaf & kUnusable) != 0) continue;
      const Tree& tree = block.tree(slot);
      const Range members = tree.member_range(leaf);
      block.stop.throw_if_requested(members.size());
      points.clear();
      if (members.size() > kMaxSmallLeafSize && row.append_points(*next_large++)) {
        add_hazards(
            {0, std::ssize(points)}, [&](Index i) { return points[i].row; },
            [&](Index i) { return points[i].weight; }, usable_count, hazards);
        continue;
      }
      const auto get_row = [rows = tree.members.decoder()](Index i) { return rows[i]; };
      const auto get_weight = [&](Index i) {
        const bool is_held_out = block.held_out != nullptr &&
                                 forest_.get_unit(get_row(i)) == block.get_unit(row.block_row);
        return is_held_out ? 0 : tree.mass(i) * forest_.row_weight(get_row(i));
      };
      add_hazards(members, get_row, get_weight, usable_count, hazards);
    }
    return usable_count > 0;
  }

  /// Adds the hazards of one leaf's points, which are sorted by time, divided by `tree_count`.
  template <class GetRow, class GetWeight>
  void add_hazards(Range points, const GetRow& get_row, const GetWeight& get_weight,
                   double tree_count, RowWeights& hazards) const {
    double at_risk = 0;
    for (Index end = points.end, begin = end; end > points.begin; end = begin) {
      const double time = get_time(get_row(end - 1));
      while (begin > points.begin && get_time(get_row(begin - 1)) == time)
        at_risk += get_weight(--begin);
      for (Index i = begin; i < end; ++i) {
        if (is_event_[get_row(i)] == 0 || at_risk <= 0) continue;
        hazards.add_weight(get_row(i), get_weight(i) / (at_risk * tree_count));
      }
    }
  }

  /// Calls `visit(time, hazard, event_row)` for each event time, in ascending order.
  template <class Visit>
  void for_each_event_time(Workspace& workspace, const Visit& visit) const {
    const auto ranks = times_.sort_ranks(0, workspace.weights.rows(), workspace.sorter);
    const auto atoms = times_.atoms(0);
    const Index member_count = std::ssize(ranks);
    // Summed from the end, because 1 minus the cumulative weight would lose the tail to rounding.
    std::vector<double>& at_risk = workspace.scratch;
    at_risk.assign(member_count + 1, 0);
    for (Index i = member_count - 1; i >= 0; --i) {
      at_risk[i] = at_risk[i + 1] + workspace.weights[atoms[ranks[i]].row];
    }
    for (Index begin = 0, end = 0; begin < member_count; begin = end) {
      const double time = atoms[ranks[begin]].value;
      double event_weight = 0;
      std::uint32_t event_row = 0;
      for (; end < member_count && atoms[ranks[end]].value == time; ++end) {
        const std::uint32_t row = atoms[ranks[end]].row;
        event_weight += is_event_[row] * workspace.weights[row];
        event_row = is_event_[row] != 0 ? row : event_row;
      }
      if (event_weight > 0)
        visit(time, by_leaf_ ? event_weight : event_weight / at_risk[begin], event_row);
    }
  }

  const Forest& forest_;
  bool by_leaf_;
  SortedResponses times_;
  ResponseIndex outcomes_;
  std::vector<std::uint8_t> is_event_;
  std::vector<std::uint32_t> later_event_time_counts_;  // distinct, at or after the row's time
};

}  // namespace detail
}  // namespace weald
