// Grows one fern. A histogram of the rows' codes by class gives its leaves and its importance.
#pragma once

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>
#include <vector>

#include "weald/detail/simd_math.hpp"
#include "weald/sampling/fern_sampler.hpp"
#include "weald/splitting/fern_splits.hpp"
#include "weald/tree/tree_builder.hpp"

namespace weald::detail {

/// The classes of the kept rows, shared by all threads.
struct FernClasses {
  FernClasses(const SamplingPlan& plan, const Matrix& codes, Index class_count)
      : by_row(codes.data(), codes.data() + codes.size()),
        representatives(class_count),
        fractions(class_count),
        factors(class_count) {
    const TrainingSet& set = plan.set;
    for (Index row = set.rows() - 1; row >= 0; --row) {
      const float weight = to_sample_weight(set.weight(row));
      representatives[by_row[row]] = set.original_row(row);
      fractions[by_row[row]] += weight;
      total_weight += weight;
    }
    const auto present_count = static_cast<double>(class_count - std::ranges::count(fractions, 0));
    // The weights act through the draws, unless the plan multiplies the masses by them.
    const double draw_mass =
        plan.weights.empty() ? 1 : total_weight / static_cast<double>(set.rows());
    for (Index k = 0; k < class_count; ++k) {
      fractions[k] /= total_weight;
      factors[k] = fractions[k] > 0 ? 1 / (fractions[k] * present_count * draw_mass) : 0;
    }
  }

  [[nodiscard]] Index size() const { return std::ssize(factors); }

  std::vector<std::uint16_t> by_row;
  /// The original row that stands for each class in the leaves.
  std::vector<std::uint32_t> representatives;
  double total_weight = 0;
  /// Of the total weight.
  std::vector<double> fractions;
  /// The argument of `compute_fern_score`.
  std::vector<double> factors;
};

/// One thread's state. A cell is a code and a class, at the index code * class count + class.
class FernGrower {
 public:
  FernGrower(const FernColumns& columns, const FernClasses& classes, const TreeOptions& options)
      : classes_(classes),
        column_count_(columns.set.columns()),
        splitter_(columns, options),
        cells_(classes.size() << options.max_depth),
        drawn_cells_(std::min(std::ssize(cells_), columns.set.rows()) + simd::kMaxLanes),
        oob_cells_(drawn_cells_.size()),
        ratios_(drawn_cells_.size()),
        code_totals_((Index{1} << options.max_depth) + simd::kMaxLanes),
        member_starts_(code_totals_.size()),
        code_weights_(code_totals_.size()),
        scores_(cells_.size()) {}

  /// Fills the empty `tree`. The gain of each column's first split is the column's importance in
  /// this fern, and the other gains are 0. Without out-of-bag rows there are no gains.
  void grow_fern(const FernSampler& sample, Random& random, Tree& tree) {
    splitter_.draw_splits(random);
    sum_cells(sample);
    list_cells();
    compute_scores();
    compute_importance();
    build_tree(tree);
  }

  [[nodiscard]] Index count_codes() const { return Index{1} << get_depth(); }
  [[nodiscard]] std::span<const std::uint16_t> codes() const { return splitter_.codes(); }
  [[nodiscard]] bool has_drawn_rows(Index begin_code, Index end_code) const {
    return member_starts_[begin_code] < member_starts_[end_code];
  }
  /// For each cell, the log of the class's smoothed frequency over that of a uniform leaf.
  [[nodiscard]] std::span<const float> scores() const { return scores_; }

 private:
  struct Cell {
    std::uint16_t code;
    std::uint16_t label;
    float weight;
  };

  [[nodiscard]] Index get_depth() const { return std::ssize(splitter_.splits()); }

  [[gnu::noinline]] void sum_cells(const FernSampler& sample) {
    sample.for_each_record([cells = cells_.data(), codes = codes().data(),
                            classes = classes_.by_row.data(),
                            class_count = classes_.size()](Index row, const FernRecord& record) {
      cells[codes[row] * class_count + classes[row]] += record;
    });
  }

  /// Lists the cells that have drawn rows, and those that have others. It resets the sums to 0.
  [[gnu::noinline]] void list_cells() {
    const Index class_count = classes_.size();
    FernRecord* sums = cells_.data();
    Cell* drawn = drawn_cells_.data();
    Cell* oob = oob_cells_.data();
    for (Index code = 0, code_count = count_codes(); code < code_count; ++code) {
      FernRecord total{};
      for (Index k = 0; k < class_count; ++k) {
        const FernRecord record = std::exchange(*sums++, FernRecord{});
        total += record;
        const auto append = [&](Cell*& cell, double weight) {
          *cell = {static_cast<std::uint16_t>(code), static_cast<std::uint16_t>(k),
                   static_cast<float>(weight)};
          cell += weight > 0 ? 1 : 0;
        };
        append(drawn, record[FernSampler::kDrawn]);
        append(oob, record[FernSampler::kOutOfBag]);
      }
      member_starts_[code + 1] = drawn - drawn_cells_.data();
      code_weights_[code] = total[FernSampler::kOutOfBag];
    }
    oob_count_ = oob - oob_cells_.data();
  }

  /// The scores of `compute_fern_score`, in single precision. They balance the fern's own sample,
  /// because an out-of-bag row's class is otherwise smaller than expected, by that row.
  [[gnu::noinline]] void compute_scores() {
    const Index class_count = classes_.size();
    const std::span drawn = std::span(drawn_cells_).first(member_starts_[count_codes()]);
    factors_.assign(class_count, 0);
    for (const Cell& cell : drawn) factors_[cell.label] += cell.weight;
    const double total = std::accumulate(factors_.begin(), factors_.end(), 0.0);
    for (Index k = 0; k < class_count; ++k) {
      if (factors_[k] > 0)
        factors_[k] = classes_.factors[k] * classes_.fractions[k] * total / factors_[k];
    }
    std::fill_n(code_totals_.begin(), count_codes(), 0);
    const float inverse_count = 1 / static_cast<float>(class_count);
    for (std::size_t i = 0; i < drawn.size(); ++i) {
      ratios_[i] = static_cast<float>(drawn[i].weight * factors_[drawn[i].label]);
      code_totals_[drawn[i].code] += ratios_[i] * inverse_count;
    }
    simd::dispatch([&]<int kLanes>() WEALD_KERNEL {
      for (const auto values :
           {std::span(ratios_).first(drawn.size()), std::span(code_totals_).first(count_codes())}) {
        for (std::size_t i = 0; i < values.size(); i += kLanes) {
          simd::store(&values[i], simd::log(1.0F + simd::load<simd::Floats<kLanes>>(&values[i])));
        }
      }
    });
    float* scores = scores_.data();
    for (Index code = 0; code < count_codes(); ++code) {
      scores = std::fill_n(scores, class_count, -code_totals_[code]);
    }
    for (std::size_t i = 0; i < drawn.size(); ++i) {
      scores_[drawn[i].code * class_count + drawn[i].label] += ratios_[i];
    }
  }

  /// The decrease in the true class's mean out-of-bag score if a column is permuted. The histogram
  /// gives its expectation over all permutations.
  [[gnu::noinline]] void compute_importance() {
    const double total_weight =
        std::accumulate(code_weights_.begin(), code_weights_.begin() + count_codes(), 0.0);
    importance_.assign(oob_count_ > 0 ? get_depth() : 0, 0);
    const std::span splits = splitter_.splits();
    for (Index depth = 0; depth < std::ssize(importance_); ++depth) {
      Index mask = 0;
      for (const FernSplit& split : splits) {
        mask = 2 * mask + (split.column == splits[depth].column ? 1 : 0);
      }
      if (mask >> (get_depth() - depth) != 0) continue;  // an earlier split has this column
      importance_[depth] = static_cast<float>(sum_score_losses(mask) / total_weight / total_weight);
    }
  }

  /// The weighted sum over pairs of out-of-bag rows, if one takes the bits in `mask` from the
  /// other.
  double sum_score_losses(Index mask) {
    const Index class_count = classes_.size();
    const Index other_bits = (count_codes() - 1) & ~mask;
    const float* scores = scores_.data();
    double total = 0;
    // `bits` and `rest` visit the subsets of a mask.
    for (Index bits = 0; bits != -1; bits = bits == mask ? -1 : (bits - mask) & mask) {
      double weight = code_weights_[bits];
      for (Index rest = other_bits; rest != 0; rest = (rest - 1) & other_bits)
        weight += code_weights_[bits | rest];
      if (weight == 0) continue;
      float sum = 0;
      for (const Cell& cell : std::span(oob_cells_).first(oob_count_)) {
        const float* column = scores + cell.label;
        sum += cell.weight * (column[cell.code * class_count] -
                              column[((cell.code & other_bits) | bits) * class_count]);
      }
      total += weight * sum;
    }
    return total;
  }

  /// A subtree without drawn rows becomes one empty leaf, so a deep fern grows only with its rows.
  [[gnu::noinline]] void build_tree(Tree& tree) {
    TreeBuilder builder(scratch_, 1, column_count_);
    scratch_.gains.clear();
    for (Index code = 0; code < count_codes();) {
      // The next node in preorder is the largest subtree that starts at `code`.
      Index size = code == 0 ? count_codes() : code & -code;
      for (; size > 1 && has_drawn_rows(code, code + size); size /= 2) {
        const Index depth = get_depth() - std::countr_zero(static_cast<std::uint32_t>(size));
        const FernSplit& split = splitter_.splits()[depth];
        if (split.levels.empty()) {
          builder.add_split(split.column, split.threshold, split.missing_right);
        } else {
          builder.add_split(split.column, split.levels, split.missing_right);
        }
        if (!importance_.empty()) scratch_.gains.push_back(std::exchange(importance_[depth], 0));
      }
      builder.add_leaf(member_starts_[code + size] - member_starts_[code]);
      code += size;
    }
    tree = scratch_;  // the copy has no spare capacity
    const Index count = member_starts_[count_codes()];
    tree.members = PackedArray::generate(
        count, [cells = drawn_cells_.data(), rows = classes_.representatives.data()](Index i) {
          return rows[cells[i].label];
        });
    tree.masses = MassArray::generate(
        count, [cells = drawn_cells_.data()](Index i) { return cells[i].weight; });
  }

  const FernClasses& classes_;
  Index column_count_;
  FernSplitter splitter_;
  std::vector<FernRecord> cells_;
  std::vector<Cell> drawn_cells_;
  std::vector<Cell> oob_cells_;
  Index oob_count_ = 0;
  std::vector<float> ratios_;    // the balanced mass of each drawn cell, and then its score
  std::vector<double> factors_;  // of each class in this fern
  // For each code.
  std::vector<float> code_totals_;  // its mean balanced mass, and then the score of that
  std::vector<Index> member_starts_;
  std::vector<double> code_weights_;  // out of bag
  std::vector<float> scores_;
  std::vector<float> importance_;  // of each split
  Tree scratch_;
};

}  // namespace weald::detail
