// Trains the location model of a centred forest: chains of boosted trees, each on its own bag of
// rows. A chain never learns from the other rows, so its residuals there are exactly out of bag.
// All chains advance together, until the out-of-bag error of their mean stops falling.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <numbers>
#include <numeric>
#include <vector>

#include "weald/training/chain_grower.hpp"
#include "weald/training/residual_shrinkage.hpp"

namespace weald::detail {

struct Location {
  /// The trees of a chain are consecutive and form a group. Empty if no output can be predicted.
  Forest forest;
  /// Each kept row's location, from the chains that did not draw it.
  Matrix out_of_bag;
};

class LocationTrainer {
 public:
  /// `y` has the kept rows, `outputs` is not empty, and `options` are the forest's, resolved.
  LocationTrainer(const TrainingSet& set, const MatrixView& y,
                  std::span<const ContinuousOutput> outputs, const Options& options,
                  const Context& context)
      : set_(set),
        context_(context),
        width_(std::ssize(outputs)),
        plan_(options, set, y.cols()),
        columns_(set, plan_.random_thresholds, context),
        data_{columns_, plan_, outputs, y.cols()},
        responses_(set.rows() * width_),
        best_residuals_(width_),
        initial_losses_(width_),
        best_losses_(width_, kInfinity),
        best_step_counts_(width_, 0) {
    read_rows(options.rows.equalize_clusters);
    for (Index j = 0; j < width_; ++j) add_output(y, j);
    assign_bags(derive_seed(options.seed, Stream::location, options.first_tree));
  }

  Location train() && {
    const double nanoseconds = 100.0 * static_cast<double>(set_.rows() * plan_.chain_count);
    // A job reports only after 50 ms, which many short steps would never reach.
    const Index steps_per_report = std::llround(std::ceil(5e7 / nanoseconds));
    for (Index step = 0;; ++step) {
      std::erase_if(data_.active_outputs, [&](Index j) { return !record_progress(j, step); });
      if (data_.active_outputs.empty() || step == plan_.max_steps) break;
      const Context nested = context_.make_nested("centring", step, plan_.max_steps);
      if (step % steps_per_report == steps_per_report - 1) nested.report_progress("", 0, 0);
      run_workers(nested, {"centring", plan_.chain_count, nanoseconds}, [&](const StopFlag& stop) {
        return [&, grower = std::make_unique<ChainGrower>(data_, stop)](Index chain) {
          grower->extend_chain(chains_[chain], (chain + step) % 2 == 0);
        };
      });
    }
    for (Index j = 0; j < width_; ++j) {
      if (!(compute_explained_fraction(j) >= kMinExplainedFraction)) best_step_counts_[j] = 0;
    }
    return {collect_trees(), compute_out_of_bag()};
  }

 private:
  /// The part of a training row's Monte Carlo variance that a new row does not have.
  static constexpr double kExcessFraction = 1 - 1.0 / kLocationFoldCount;
  /// An output is dropped after this many steps that do not lower its loss.
  static constexpr Index kMaxIdleSteps = 3;
  /// A location that explains less of the initial loss cannot narrow the distributions.
  static constexpr double kMinExplainedFraction = 0.1;

  [[nodiscard]] double compute_explained_fraction(Index j) const {
    return 1 - best_losses_[j] / initial_losses_[j];
  }

  void read_rows(bool equalize_clusters) {
    std::vector<double> unit_sizes(set_.unit_count());
    for (std::uint32_t row = 0; row < set_.rows(); ++row) {
      data_.units.push_back(set_.is_clustered() ? set_.row_units()[set_.original_row(row)] : row);
      ++unit_sizes[data_.units[row]];
    }
    for (Index row = 0; row < set_.rows(); ++row) {
      const double weight = equalize_clusters ? 1 / unit_sizes[data_.units[row]] : set_.weight(row);
      data_.weights.push_back(to_sample_weight(weight));
      total_weight_ += data_.weights[row];
    }
  }

  void add_output(const MatrixView& y, Index j) {
    const ContinuousOutput& output = data_.outputs[j];
    const auto get_value = [&](Index row) { return output.standardize(y(row, output.column)); };
    double mean = 0;
    for (Index row = 0; row < y.rows(); ++row) {
      mean +=
          data_.weights[row] / total_weight_ * clip_residual(static_cast<float>(get_value(row)));
    }
    for (Index row = 0; row < y.rows(); ++row) {
      responses_[row * width_ + j] = static_cast<float>(get_value(row) - mean);
    }
    intercepts_.push_back(output.median + mean * output.scale);
    data_.active_outputs.push_back(j);
  }

  /// Repeated cross-validation folds, so that each row is out of bag in equally many chains.
  void assign_bags(std::uint64_t seed) {
    std::vector<std::uint32_t> units(set_.unit_count());
    std::iota(units.begin(), units.end(), 0U);
    Random random(seed);
    for (Index chain = 0; chain < plan_.chain_count; ++chain) {
      const Index fold = chain % kLocationFoldCount;
      if (fold == 0) random.shuffle_front(std::span(units), std::ssize(units));
      std::vector<std::uint8_t> in_bag(ceil_div(set_.unit_count(), 8));
      for (Index i = 0; i < std::ssize(units); ++i) {
        if (i % kLocationFoldCount != fold) in_bag[units[i] / 8] |= 1U << units[i] % 8;
      }
      chains_.push_back({random.bits(), Bag::from_bitmap(std::move(in_bag)), responses_});
    }
  }

  /// Keeps an output's out-of-bag residuals if they are the best so far. Returns whether to go on.
  bool record_progress(Index j, Index step_count) {
    const double chains_per_row = static_cast<double>(plan_.chain_count) / kLocationFoldCount;
    std::vector<double> means(set_.rows());
    std::vector<double> squares(set_.rows());
    for (const Chain& chain : chains_) {
      for (Index row = 0; row < set_.rows(); ++row) {
        const double residual = static_cast<float>(1 - chain.contains(data_.units[row])) *
                                chain.residuals[row * width_ + j];
        means[row] += residual;
        squares[row] += residual * residual;
      }
    }
    // A row is out of bag in only some chains, so its residual has more Monte Carlo noise than that
    // of a new row. The variance between its chains measures the excess.
    double loss = 0;
    double variance = 0;
    for (Index row = 0; row < set_.rows(); ++row) {
      const double mean = means[row] /= chains_per_row;
      const double clipped = clip_residual(static_cast<float>(mean));
      loss += data_.weights[row] * clipped * (2 * mean - clipped);  // Huber's
      variance += data_.weights[row] * (squares[row] / chains_per_row - mean * mean);
    }
    const double excess = variance / (chains_per_row - 1) * kExcessFraction;
    if (loss - excess >= best_losses_[j] * (1 - plan_.min_gain)) {
      return step_count < best_step_counts_[j] + kMaxIdleSteps;
    }
    best_losses_[j] = loss - excess;
    best_step_counts_[j] = step_count;
    if (step_count == 0) {
      initial_losses_[j] = loss;
      return true;
    }
    best_residuals_[j].residuals.assign(means.begin(), means.end());
    best_residuals_[j].noise = draw_noise(j, std::sqrt(kExcessFraction / chains_per_row));
    // The first steps explain the most, so a weak signal is recognized at little cost.
    const double min_fraction = kMinExplainedFraction * (step_count == 1 ? 0.4 : 1);
    return loss > 0 && compute_explained_fraction(j) >= min_fraction;
  }

  /// Each row's difference between two chains, with `factor` times the standard deviation of one.
  [[nodiscard]] std::vector<float> draw_noise(Index j, double factor) const {
    std::vector<float> noise(set_.rows());
    for (Index index = 0; index < 2 * kLocationFoldCount; ++index) {
      const Chain& chain = chains_[index];
      const auto signed_factor =
          static_cast<float>((index < kLocationFoldCount ? factor : -factor) / std::numbers::sqrt2);
      for (Index row = 0; row < set_.rows(); ++row) {
        if (chain.contains(data_.units[row]) != 0) continue;
        noise[row] += signed_factor * chain.residuals[row * width_ + j];
      }
    }
    return noise;
  }

  /// The locations that leave residuals as wide as those of new rows.
  Matrix compute_out_of_bag() {
    constexpr Index kMaxJointOutputs = 8;
    Matrix locations = Matrix::Zero(set_.rows(), data_.output_count);
    std::vector<NoisyResiduals*> fitted;
    for (Index j = 0; j < width_; ++j) {
      if (best_step_counts_[j] == 0) continue;
      const auto [column, median, scale] = data_.outputs[j];
      for (Index row = 0; row < set_.rows(); ++row) {
        float& residual = best_residuals_[j].residuals[row];
        locations(row, column) = intercepts_[j] + (responses_[row * width_ + j] - residual) * scale;
        residual = clip_residual(residual);
      }
      fitted.push_back(&best_residuals_[j]);
    }
    for (Index first = 0; first < std::ssize(fitted); first += kMaxJointOutputs) {
      const Index count = std::min(kMaxJointOutputs, std::ssize(fitted) - first);
      compute_shrinkage(std::span(fitted).subspan(first, count), data_.weights);
    }
    for (Index j = 0; j < width_; ++j) {
      for (Index row = 0; best_step_counts_[j] > 0 && row < set_.rows(); ++row) {
        locations(row, data_.outputs[j].column) +=
            best_residuals_[j].residuals[row] * data_.outputs[j].scale;
      }
    }
    return locations;
  }

  Forest collect_trees() {
    Forest forest{.trees = {},
                  .row_count = set_.original_row_count(),
                  .column_count = set_.columns(),
                  .row_weights = {},
                  .row_units = set_.row_units(),
                  .unit_count = set_.unit_count(),
                  .fingerprint = set_.ranks().fingerprint()};
    const Index step_count = std::ranges::max(best_step_counts_);
    for (const Chain& chain : chains_) {
      for (Index step = 0; step < step_count; ++step) {
        Tree& tree = *chain.trees[step];
        Eigen::Map<Matrix> values(tree.values.data(), tree.leaf_count(), data_.output_count);
        for (Index j = 0; j < width_; ++j) {
          auto column = values.col(data_.outputs[j].column).array();
          if (step == 0) column += intercepts_[j];
          if (step >= best_step_counts_[j]) column.setZero();
        }
        forest.trees.push_back(chain.trees[step]);
      }
    }
    return forest;
  }

  const TrainingSet& set_;
  const Context& context_;
  Index width_;
  LocationPlan plan_;
  TrainingColumns columns_;
  ChainData data_;
  double total_weight_ = 0;
  /// Kept rows × continuous outputs, standardized to a weighted mean of 0.
  std::vector<float> responses_;
  /// Each continuous output's weighted mean, which the first tree of a chain adds.
  std::vector<double> intercepts_;
  std::vector<NoisyResiduals> best_residuals_;
  std::vector<Chain> chains_;
  std::vector<double> initial_losses_;
  std::vector<double> best_losses_;
  std::vector<Index> best_step_counts_;
};

}  // namespace weald::detail
