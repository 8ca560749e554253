// Ridge regression around each query row, with the forest weights as its kernel (Friedberg,
// Tibshirani, Athey and Wager 2021).
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "weald/data/linear_column.hpp"
#include "weald/data/ridge.hpp"
#include "weald/data/scaling.hpp"
#include "weald/detail/simd.hpp"
#include "weald/prediction/equations.hpp"
#include "weald/prediction/neighborhoods.hpp"
#include "weald/tree/error_scale.hpp"

namespace weald::detail {

/// The rows that are members of some leaf, ascending. No other row may affect an estimate.
inline std::vector<std::uint32_t> find_rows_in_leaves(const Forest& forest) {
  std::vector<std::uint8_t> is_member(forest.row_count);
  for (const auto& tree : forest.trees) {
    for (const std::uint32_t row : tree->members) is_member[row] = 1;
  }
  std::vector<std::uint32_t> rows;
  for (std::uint32_t row = 0; row < forest.row_count; ++row) {
    if (is_member[row] != 0) rows.push_back(row);
  }
  return rows;
}

class LocalLinearCollector {
 public:
  /// `data` has the response, then the training values of `columns`. Those are standardized, so
  /// their units do not matter.
  LocalLinearCollector(const Forest& forest, const MatrixView& data, std::vector<Index> columns,
                       bool penalize_by_spread, const Context& context)
      : forest_(forest),
        columns_(std::move(columns)),
        penalize_by_spread_(penalize_by_spread),
        response_scaling_(Scaling::from_column(data, 0)),
        term_count_(std::ssize(columns_) + 1),
        stride_(ceil_div(term_count_ + 1, 4) * 4),
        design_(Matrix::Zero(data.rows(), stride_)),
        scatters_(forest, as_view(design_), std::vector(term_count_ + 1, 1.0), kMaxSmallLeafSize) {
    const std::vector<std::uint32_t> rows = find_rows_in_leaves(forest);
    scalers_ = fit_linear_columns(rows, term_count_ - 1, context,
                                  [&](Index row, Index k) { return data(row, k + 1); });
    const ParallelJob job{"reading", std::ssize(rows), 5 * static_cast<double>(design_.size())};
    parallel_for_rows(context, job, [&](Index i) {
      const Index row = rows[i];
      design_(row, 0) = 1;
      for (Index k = 1; k < term_count_; ++k)
        design_(row, k) = scalers_[k - 1].standardize(data(row, k));
      design_(row, term_count_) = response_scaling_.apply(data(row, 0));
    });
  }

  [[nodiscard]] const std::vector<Index>& columns() const { return columns_; }
  [[nodiscard]] const Matrix& design() const { return design_; }
  [[nodiscard]] const Scaling& response_scaling() const { return response_scaling_; }
  /// The value in the design of a key of `columns()[index]`.
  [[nodiscard]] double standardize(Index index, Key key) const {
    return scalers_[index].standardize(to_value(key));
  }

  /// Writes rows × ridges estimates. Unless they are null, `std_errors` gets their standard errors,
  /// and `slopes` the coefficients of each on the design's columns.
  void predict_rows(const Query& query, std::span<const double> ridges, const Context& context,
                    double* out, double* std_errors, double* slopes = nullptr) const {
    for (const double ridge : ridges) Ridge{ridge}.validate();
    require(std_errors == nullptr || !query.held_out, "a held-out query has no standard errors");
    const double error_scale = std_errors != nullptr ? compute_error_scale(forest_) : 1;
    scatters_.prepare(query, context);
    const auto predict_row = [&](const Block& block, Index row, Workspace& workspace) {
      RowWeights& weights = workspace.weights;
      weights.select_row(block, row);
      const Scatter& large = scatters_.sum_large_leaves(block, row, weights, workspace.scatter_sum);
      weights.sum_leaves(block, row);
      const double inverse_total = weights.normalize(large.weight);
      set_centre(block, row, workspace);
      sum_products(workspace, block.stop);
      if (large.weight > 0) add_scatter(large, inverse_total, workspace);
      const Index member_count = std::ssize(weights.rows());
      const bool is_usable = member_count > 0 || large.weight > 0;
      for (Index r = 0; r < std::ssize(ridges); ++r) {
        block.stop.throw_if_requested(term_count_ * (term_count_ * term_count_ + member_count));
        const Index index = (block.rows.begin + row) * std::ssize(ridges) + r;
        out[index] = is_usable ? solve_ridge(ridges[r], std_errors != nullptr, workspace) : kNaN;
        if (slopes != nullptr) {
          std::copy_n(get_coefficients(workspace) + 1, term_count_ - 1,
                      slopes + index * (term_count_ - 1));
        }
        if (std_errors != nullptr) {
          std_errors[index] =
              is_usable ? compute_std_error(block, row, inverse_total, workspace) * error_scale
                        : kNaN;
        }
      }
    };
    for_each_row(forest_, query, context, {1, 300}, predict_row);
  }

  /// Replaces sampling errors by total errors. The same regression is fitted to the neighbours'
  /// held-out estimates, so the trend that it follows does not count as bias.
  void add_smoothing_bias(const Neighborhoods& neighborhoods, const HeldOutEstimates& held_out,
                          const Query& query, double ridge, const Context& context,
                          const double* estimates, double* std_errors) const {
    constexpr double kSpreadFactor = 1.3;  // for the curvature that the slopes absorb
    const double noise_ratio = compute_noise_ratio(neighborhoods.size_fraction);
    const double* responses = held_out.find_row(0);
    const auto collect_row = [&](const Block& block, Index row, Workspace& workspace) {
      workspace.weights.clear(forest_);
      const auto add_neighbor = [&](std::uint32_t neighbor, double weight) {
        if (std::isfinite(responses[neighbor])) {
          workspace.weights.add_weight(neighbor, weight);
        }
      };
      for (Index slot = 0; slot < block.tree_count; ++slot) {
        NeighborSampler::for_each_neighbor(block, slot, row, add_neighbor);
      }
      if (workspace.weights.empty()) return;
      const Index index = block.rows.begin + row;
      set_centre(block, row, workspace);
      sum_products(workspace, block.stop, responses, estimates[index]);
      solve_ridge(ridge, false, workspace);
      const auto deviations = NeighborDeviations::from_moments(
          get_coefficients(workspace)[0], kSpreadFactor * compute_residual_variance(workspace),
          response_scaling_.unit);
      std_errors[index] = deviations.compute_total_error(std_errors[index], noise_ratio);
    };
    for_each_row(forest_, neighborhoods.sampler.restrict_query(query), context, {1, 300},
                 collect_row);
  }

 private:
  using Lanes = simd::Vector<double, 4>;
  using Vector = Eigen::Map<Eigen::VectorXd>;

  // `workspace.states` holds the query row, the coefficients, and the first row of the inverse.
  static double* get_centre(Workspace& workspace) { return workspace.states.data(); }
  double* get_coefficients(Workspace& workspace) const { return get_centre(workspace) + stride_; }
  double* get_inverse_row(Workspace& workspace) const {
    return get_centre(workspace) + 2 * stride_;
  }

  void set_centre(const Block& block, Index row, Workspace& workspace) const {
    workspace.states.assign(3 * stride_, 0);
    for (Index k = 1; k < term_count_; ++k) {
      get_centre(workspace)[k] = block.query.held_out
                                     ? design_(block.query.training_row(block.rows.begin + row), k)
                                     : standardize(k - 1, block.key(row, columns_[k - 1]));
    }
  }

  /// The lower triangle of the weighted products of (1, x - centre, y), in `workspace.sums`.
  /// Unless `responses` is null, y is its value for each training row, minus `origin`.
  void sum_products(Workspace& workspace, const StopFlag& stop, const double* responses = nullptr,
                    double origin = 0) const {
    constexpr Index kBatchSize = 32;  // rows whose products stay in registers
    workspace.sums.assign((term_count_ + 1) * stride_, 0);
    workspace.scratch.resize(2 * kBatchSize * stride_);
    const auto members = workspace.weights.rows();
    simd::dispatch([&]<int>() WEALD_KERNEL {
      const Index stride = stride_;
      const double* centre = get_centre(workspace);
      double* centred = workspace.scratch.data();
      double* weighted = centred + kBatchSize * stride;
      for (Index first = 0; first < std::ssize(members); first += kBatchSize) {
        const Index count = std::min(kBatchSize, std::ssize(members) - first);
        stop.throw_if_requested(count * stride * stride);
        for (Index i = 0; i < count; ++i) {
          const double* values = design_.data() + members[first + i] * stride;
          const double weight = workspace.weights[members[first + i]];
          for (Index k = 0; k < stride; k += 4) {
            const Lanes offset = simd::load<Lanes>(values + k) - simd::load<Lanes>(centre + k);
            simd::store(centred + i * stride + k, offset);
            simd::store(weighted + i * stride + k, offset * weight);
          }
          if (responses == nullptr) continue;
          const double y = (responses[members[first + i]] - origin) * response_scaling_.inverse;
          centred[i * stride + term_count_] = y;
          weighted[i * stride + term_count_] = y * weight;
        }
        for (Index a = 0; a <= term_count_; a += 4) {
          for (Index b = 0; b <= a; b += 4) {
            Lanes sums[4]{};
            for (Index i = 0; i < count; ++i) {
              const auto factors = simd::load<Lanes>(centred + i * stride + b);
#pragma GCC unroll 4
              for (int k = 0; k < 4; ++k) sums[k] += factors * weighted[i * stride + a + k];
            }
            for (Index k = 0; k < 4 && a + k <= term_count_; ++k) {
              double* sum = &workspace.sums[(a + k) * stride + b];
              simd::store(sum, simd::load<Lanes>(sum) + sums[k]);
            }
          }
        }
      }
    });
  }

  /// The sum over the points of `scatter` of the product of two terms, minus the centre.
  static double sum_product(const Scatter& scatter, Index a, Index b, const double* centre) {
    return scatter.get_product(a, b) +
           scatter.weight * (scatter.mean[a] - centre[a]) * (scatter.mean[b] - centre[b]);
  }

  void add_scatter(const Scatter& scatter, double factor, Workspace& workspace) const {
    for (Index a = 0; a <= term_count_; ++a) {
      for (Index b = 0; b <= a; ++b) {
        workspace.sums[a * stride_ + b] +=
            factor * sum_product(scatter, a, b, get_centre(workspace));
      }
    }
  }

  /// The sum of leverage times residual over the points of `scatter`, after `solve_ridge`.
  double sum_influences(const Scatter& scatter, Workspace& workspace) const {
    const double* centre = get_centre(workspace);
    double sum = 0;
    for (Index a = 0; a < term_count_; ++a) {
      double residual = sum_product(scatter, a, term_count_, centre);
      for (Index b = 0; b < term_count_; ++b) {
        residual -= get_coefficients(workspace)[b] * sum_product(scatter, a, b, centre);
      }
      sum += get_inverse_row(workspace)[a] * residual;
    }
    return sum;
  }

  double solve_ridge(double ridge, bool with_std_error, Workspace& workspace) const {
    const Eigen::Map<const Matrix> products(workspace.sums.data(), term_count_ + 1, stride_);
    workspace.cache.resize(term_count_ * (term_count_ + 1));
    Eigen::Map<Eigen::MatrixXd> system(workspace.cache.data(), term_count_, term_count_);
    system = products.topLeftCorner(term_count_, term_count_);
    Ridge{ridge, penalize_by_spread_}.add_penalty(system);
    const Ridge::Factor factor(system);
    Vector coefficients(get_coefficients(workspace), term_count_);
    coefficients = products.row(term_count_).head(term_count_).transpose();
    factor.solveInPlace(coefficients);
    if (with_std_error) {
      Vector first_row(get_inverse_row(workspace), term_count_);
      first_row = Eigen::VectorXd::Unit(term_count_, 0);
      factor.solveInPlace(first_row);
    }
    return response_scaling_.undo(coefficients[0]);
  }

  /// The weighted mean of the squared residuals, after `solve_ridge`.
  double compute_residual_variance(Workspace& workspace) const {
    const auto get_factor = [&](Index k) {
      return k == term_count_ ? -1 : get_coefficients(workspace)[k];
    };
    double sum = 0;
    for (Index a = 0; a <= term_count_; ++a) {
      for (Index b = 0; b <= a; ++b) {
        sum += (a == b ? 1 : 2) * get_factor(a) * get_factor(b) * workspace.sums[a * stride_ + b];
      }
    }
    return std::max(0.0, sum / workspace.sums[0]);
  }

  double compute_std_error(const Block& block, Index row, double inverse_total,
                           Workspace& workspace) const {
    // The influences replace the weights meanwhile, which saves a second array of all training
    // rows.
    RowWeights& influence = workspace.weights;
    std::vector<double>& saved_weights = workspace.scratch;
    saved_weights.clear();
    const Scatter& large = workspace.scatter_sum.total;
    double mean = large.weight > 0 ? inverse_total * sum_influences(large, workspace) : 0;
    for (const std::uint32_t member : influence.rows()) {
      double leverage = 0;
      double residual = design_(member, term_count_);
      for (Index k = 0; k < term_count_; ++k) {
        const double offset = design_(member, k) - get_centre(workspace)[k];
        leverage += get_inverse_row(workspace)[k] * offset;
        residual -= get_coefficients(workspace)[k] * offset;
      }
      saved_weights.push_back(std::exchange(influence[member], leverage * residual));
      mean += saved_weights.back() * influence[member];
    }
    workspace.bags.reset(1, 1);
    double total_weight = 0;
    double usable_count = 0;
    for (Index slot = 0; slot < block.tree_count; ++slot) {
      if (const std::uint32_t leaf = block.get_leaves(slot)[row]; (leaf & kUnusable) == 0) {
        const Tree& tree = block.tree(slot);
        const Index size = tree.member_range(leaf).size();
        const ScatterLeaf* summary =
            size > kMaxSmallLeafSize ? scatters_.find(block.query.tree_index(slot), leaf) : nullptr;
        block.stop.throw_if_requested(summary != nullptr ? term_count_ * term_count_ : size);
        std::array<double, 2> moments{};
        if (summary != nullptr) {
          const auto [mass, weight] = summary->totals;
          moments = {(sum_influences(summary->scatter, workspace) - weight * mean) / mass,
                     weight / mass};
        } else {
          average_leaf(tree, leaf, forest_.row_weights, moments,
                       [&](std::uint32_t i, double weight) {
                         moments[0] += weight * (influence[i] - mean);
                         moments[1] += weight;
                       });
        }
        workspace.bags.add(0, moments.data());
        total_weight += moments[1];
        usable_count += 1;
      }
      if (block.is_group_end(slot)) workspace.bags.end_group();
    }
    for (std::size_t i = 0; i < saved_weights.size(); ++i)
      influence[influence.rows()[i]] = saved_weights[i];
    return workspace.bags.std_error(0, 0) * usable_count / total_weight * response_scaling_.unit;
  }

  const Forest& forest_;
  std::vector<Index> columns_;
  bool penalize_by_spread_;
  Scaling response_scaling_;
  Index term_count_;
  Index stride_;
  Matrix design_;  // 1, the standardized columns, the response, and padding
  LeafScatters scatters_;
  std::vector<LinearColumn> scalers_;
};

}  // namespace weald::detail
