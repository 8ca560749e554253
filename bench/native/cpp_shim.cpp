// An exception ends the measuring process, which prints its message.
#include <weald/weald.hpp>

#include <numeric>

#include "shim.h"

namespace {

std::optional<weald::Model> model;
weald::Workspace workspace;

}  // namespace

void free_model() { model.reset(); }

const char* fit_model(const char* forest, const double* x, const double* y, const double* treatment,
                      const double* instrument, const double* event, int rows, int columns,
                      int y_columns, int trees, int threads) {
  using namespace weald;
  const std::string_view name = forest;
  const Context context{.threads = threads};
  const Table table = Table::row_major(x, rows, columns);
  const TrainingSet set(table, {}, context);
  const MatrixView responses(y, rows, y_columns);
  const auto column = [&](const double* values) { return MatrixView(values, rows, 1); };
  Options options;
  if (name == "classic_regression") options = Options::classic(columns);
  if (name == "classic_classification")
    options = Options::classic(static_cast<Index>(std::sqrt(columns)));
  options.trees = trees;
  if (name == "distribution") {
    model = fit_distribution(set, responses, options, {}, context);
  } else if (name.ends_with("regression")) {
    model = fit_regression(set, responses, options, 0, context);
  } else if (name.ends_with("classification")) {
    model = fit_classification(set, responses, options, {}, context);
  } else if (name == "quantiles") {
    model = fit_quantiles(set, responses, options, {0.5}, {0.1, 0.5, 0.9}, context);
  } else if (name == "local_linear") {
    std::vector<Index> all(columns);
    std::iota(all.begin(), all.end(), 0);
    const Model regression = fit_regression(set, responses, options, 0, context);
    model = make_local_linear(regression, table, {all}, context);
  } else if (name == "effects") {
    model = fit_effects(set, responses, column(treatment), options, true, context);
  } else if (name == "instrumental") {
    model = fit_instrumental(set, responses, column(treatment), column(instrument), options, true,
                             0, context);
  } else if (name == "causal_distribution") {
    model = fit_causal_distribution(set, responses, column(treatment), options, {}, context);
  } else if (name == "survival") {
    model = fit_survival(set, responses, column(event), options, false, context);
  } else {
    model = fit_causal_survival(set, responses, options, true, context);
  }
  return nullptr;
}

const char* predict_rows(const double* x, double* out, int rows, int columns, int /*outputs*/,
                         int threads) {
  weald::Query query(weald::Table::row_major(x, rows, columns));
  if (rows == 1) query.workspace = &workspace;
  model->predict(query, out, nullptr, {.threads = threads});
  return nullptr;
}

const char* explain_rows(const double* x, double* out, int rows, int columns, int capacity,
                         int threads) {
  const auto table = weald::Table::row_major(x, rows, columns);
  const weald::Matrix values = weald::compute_shap_values(*model, table, {}, {threads}).values;
  std::copy_n(values.data(), std::min<weald::Index>(capacity, values.size()), out);
  return nullptr;
}

const char* save_model(const char* path, int threads) {
  weald::save(*model, path, {.threads = threads});
  return nullptr;
}

const char* load_model(const char* path, int threads) {
  weald::load(path, {.threads = threads});
  return nullptr;
}
