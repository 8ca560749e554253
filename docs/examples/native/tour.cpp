// Fits a distributional forest on a table with a category, queries it, and saves it.
// Then fits a forest with a rule of its own.
#include <iostream>
#include <random>
#include <weald/weald.hpp>

#include "spread_rule.hpp"

namespace {

void model_rents() {
  // Rent is 10 for each unit of area, and 200 more in the town.
  std::vector<double> cells;
  std::vector<double> rents;
  for (int i = 0; i < 400; ++i) {
    const double area = 20 + i / 4.0;
    const double place = i % 2;
    cells.insert(cells.end(), {area, place});
    rents.push_back(10 * area + 200 * place + i * 37 % 101 - 50);
  }

  const auto x = weald::as_matrix(cells, 2);  // borrows a std::vector<double>, row by row
  const auto y = weald::as_matrix(rents);
  const weald::Schema schema{.column_names = {"area", "place"},
                             .levels = {{1, {"village", "town"}}}};
  const weald::TrainingSet set(x, {.schema = schema});
  const weald::Model model = weald::fit_distribution(set, y, {.trees = 500});

  const weald::Matrix flat{{60, schema.code(1, "town")}};
  const auto [mean, std_error] = model.predict_with_std_error(flat);
  const weald::Matrix quantiles = model.quantiles(flat, {0.05, 0.95});
  const weald::SparseWeights weights = model.weights(flat);
  const weald::Matrix out_of_bag = model.predict(model.out_of_bag(x));
  const auto [contributions, base_value] = weald::compute_shap_values(model, flat);

  weald::save(model, "rent.weald");
  const weald::Model loaded = weald::load("rent.weald");

  weald::Workspace workspace;  // one for each thread
  weald::Query query(flat);
  query.workspace = &workspace;
  double rent = 0;
  loaded.predict(query, &rent, nullptr);

  std::cout << "mean " << mean(0) << " +- " << std_error(0) << "\nquantiles " << quantiles(0)
            << " to " << quantiles(1) << "\narea " << contributions(0) << ", place "
            << contributions(1) << ", base " << base_value(0) << "\nneighbours "
            << weights.rows.size() << "\nfirst rent " << rents[0] << ", out of bag "
            << out_of_bag(0) << "\nloaded " << rent << '\n';
}

void find_spread() {
  std::mt19937 engine(1);  // NOLINT(*-random-generator-seed): the same table each time
  std::normal_distribution<double> normal;
  weald::Matrix x(1000, 3);
  weald::Matrix y(1000, 1);
  for (weald::Index i = 0; i < x.rows(); ++i) {
    for (weald::Index j = 0; j < x.cols(); ++j) x(i, j) = normal(engine);
    y(i) = normal(engine) * (x(i, 0) > 0 ? 4 : 1);
  }
  const weald::Matrix rows{{-1, 0, 0}, {1, 0, 0}};
  const weald::Matrix quantiles = fit_spread(x, y).quantiles(rows, {0.16, 0.84});
  std::cout << "spread " << (quantiles(0, 1) - quantiles(0, 0)) / 2 << " (truly 1) and "
            << (quantiles(1, 1) - quantiles(1, 0)) / 2 << " (truly 4)\n";
}

}  // namespace

int main() try {
  model_rents();
  find_spread();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
