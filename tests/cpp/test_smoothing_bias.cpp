// The allowance for smoothing bias in standard errors.
#include "check.hpp"
#include "fitters.hpp"

namespace weald::test {

TEST(total_error_is_the_sampling_error_unless_the_spread_exceeds_noise) {
  const auto compute_error = [](double unit, double spread) {
    NeighborDeviations deviations;
    for (const double value : {0.0, kNaN, -spread, kInfinity, spread}) {
      deviations.add(value * unit, 2);
    }
    return deviations.compute_total_error(unit, 1) / unit;
  };
  CHECK(compute_error(1, 1) == 1);
  CHECK(compute_error(1, 3) > 2);
  CHECK(is_close(compute_error(1e300, 3), compute_error(1, 3)));
  CHECK(is_close(compute_error(1e-300, 3), compute_error(1, 3)));
  CHECK(NeighborDeviations().compute_total_error(0.5, 1) == 0.5);
}

TEST(std_errors_are_at_least_the_sampling_errors) {
  for (const auto& [name, fitter] : get_fitters()) {
    const ScopedTrace trace(name);
    TestData data(80);
    const Model model = fitter(data.add_weights().add_clusters(), make_honest_options(40), {});
    if (!model.has_capability(Capability::influence)) continue;
    const Prediction total = model.predict_with_std_error(data.x);
    const Prediction sampling = model.predict_with_sampling_error(data.x);
    CHECK(have_same_bits(total.estimate, sampling.estimate));
    CHECK(!(total.std_error.array() < sampling.std_error.array()).any());
    CHECK((total.std_error.array().isNaN() == sampling.std_error.array().isNaN()).all());
  }
}

TEST(held_out_estimates_of_many_outputs_keep_a_subset_of_the_rows) {
  constexpr Index kOutputCount = 8000;
  Forest forest;
  forest.row_count = 2000;
  const HeldOutEstimates estimates(forest, kOutputCount, [](const Query& query, double* out) {
    for (Index i = 0; i < query.rows(); ++i) out[i * kOutputCount] = query.training_rows[i];
  });
  Index kept_count = 0;
  for (std::uint32_t row = 0; row < forest.row_count; ++row) {
    const double* values = estimates.find_row(row);
    kept_count += values != nullptr ? 1 : 0;
    CHECK(values == nullptr || values[0] == row);
  }
  CHECK(kept_count > 400 && kept_count < 600);
}

}  // namespace weald::test
