// A libFuzzer target: reads any bytes as a model file, and exercises any model that is accepted.
// docs/model-file.md has the commands.
#include "read_model.hpp"

#include <array>
#include <cstdlib>
#include <optional>
#include <vector>

#include "weald/explain/slope_loss.hpp"
#include "weald/explain/split_statistics.hpp"
#include "weald/weald.hpp"

namespace weald::fuzz {

using namespace detail;

namespace {

/// A model may reject a call for which it lacks the capability. Any other failure is a defect.
template <class Call>
void call_if_supported(const Call& call) {
  try {
    call();
  } catch (const std::invalid_argument&) {
    return;
  }
}

void exercise_predictions(const Model& model, const Query& query, const Context& serial) {
  call_if_supported([&] { (void)model.predict(query, serial); });
  call_if_supported([&] { (void)model.predict_with_std_error(query, serial); });
  call_if_supported([&] { (void)model.weights(query, serial); });
  call_if_supported([&] { (void)model.quantiles(query, {0, 0.5, 1}, serial); });
  call_if_supported(
      [&] { (void)model.survival_curves(query, {-1, 1, 9}, Curve::kaplan_meier, serial); });
  call_if_supported([&] { (void)arm_distribution(model, true, serial).predict(query, serial); });
}

void exercise_importance(const Model& model, const Table& training, const Table& x,
                         const Context& serial) {
  const Forest& forest = model.forest();
  (void)count_splits(forest, 3);
  (void)compute_gain_fractions(forest);
  if (model.outputs() < 256)
    call_if_supported(
        [&] { (void)model.leaf_predictor().compute_leaf_estimates(*forest.trees[0]); });
  const Matrix y = model.targets().leftCols(1);
  std::vector<double> projected(x.rows());
  if (!forest.has_projections()) {
    ProjectedMeans(forest, training, as_view(y), x, {{0}}).compute_means(serial, projected.data());
  }
  call_if_supported([&] {
    const MeanEquation equation(as_view(y), forest.row_weights);
    const std::vector<double> ones(forest.row_count, 1);
    const SlopeData slope_data{as_view(y), as_view(y), 1, ones, 1};
    for (const TreeLoss& loss :
         {make_squared_error_loss(equation, as_view(y), {ones.data(), 1}),
          make_crps_loss(forest, as_view(y)), make_slope_loss(forest, slope_data)}) {
      (void)PermutationCollector(forest, training, loss).compute_importance({}, 0, false, serial);
    }
  });
  (void)SplitEvaluator(forest, as_view(y)).evaluate_splits(*forest.trees[0], StopFlag());
}

void exercise_model(const Model& model) {
  const Context serial{1};
  const Forest& forest = model.forest();
  const std::string saved = to_bytes(model, serial);
  if (to_bytes(from_bytes(saved, serial), serial) != saved) std::abort();
  // A wider model is fine, but here the table itself would be the large allocation.
  if (forest.column_count > 256) return;

  constexpr std::array kValues{0.5, -0.5, 1.0, 2.0, 70.0, 0.0, 99.0, kNaN, kInfinity, -1e300, 1e9};
  std::vector<double> cells(forest.row_count + forest.column_count + kValues.size());
  for (std::size_t i = 0; i < cells.size(); ++i) cells[i] = kValues[i % kValues.size()];
  const auto make_table = [&](Index rows) {
    return Table(Column::of(cells.data()), rows, forest.column_count, 1);
  };
  exercise_predictions(model, make_table(kValues.size()), serial);
  const std::array<std::uint32_t, 2> rows{0, static_cast<std::uint32_t>(forest.row_count - 1)};
  Query out_of_bag(make_table(rows.size()));
  out_of_bag.out_of_bag = true;
  out_of_bag.training_rows = rows;
  exercise_predictions(model, out_of_bag, serial);
  exercise_predictions(model, Query::make_held_out(rows), serial);
  exercise_importance(model, make_table(forest.row_count), make_table(kValues.size()), serial);
}

}  // namespace

std::string repair_checksum(std::string bytes) {
  if (bytes.size() < 8) return bytes;
  Checksum checksum;
  checksum.add_bytes(std::string_view(bytes).substr(0, bytes.size() - 8));
  const std::uint64_t sum = checksum.value();
  std::memcpy(&bytes[bytes.size() - 8], &sum, sizeof sum);
  return bytes;
}

bool read_and_exercise(std::string bytes) {
  std::optional<Model> model;
  try {
    model = from_bytes(repair_checksum(std::move(bytes)), {1});
  } catch (const FormatError&) {
    return false;
  }
  exercise_model(*model);
  return true;
}

}  // namespace weald::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  weald::fuzz::read_and_exercise({data, data + size});
  return 0;
}
