// score MODEL CSV RESULT MODE: prints a result for a table whose columns are in any order.
// MODE is "batch", "out_of_bag" or "row_by_row", which predicts from several threads at once.
#include <fstream>
#include <iostream>
#include <sstream>
#include <thread>
#include <weald/weald.hpp>

namespace {

std::vector<double> read_rows(const std::string& path, const weald::Schema& schema) {
  std::ifstream file(path);
  std::string line;
  std::string cell;
  std::vector<weald::Index> columns;
  std::getline(file, line);
  for (std::istringstream names(line); std::getline(names, cell, ',');) {
    columns.push_back(schema.column(cell));
  }
  std::vector<double> values;
  while (std::getline(file, line)) {
    const auto row = values.insert(values.end(), columns.size(), weald::kNaN);
    std::istringstream cells(line);
    for (const weald::Index j : columns) {
      if (!std::getline(cells, cell, ',') || cell.empty()) continue;
      row[j] = schema.levels.contains(j) ? schema.code(j, cell) : std::stod(cell);
    }
  }
  return values;
}

weald::Matrix compute_result(const weald::Model& model, const weald::Query& query,
                             const std::string& result) {
  if (result == "estimates") return model.predict(query);
  if (result == "std_errors") return model.predict_with_std_error(query).std_error;
  if (result == "sampling_errors") return model.predict_with_sampling_error(query).std_error;
  if (result == "quantiles") return model.quantiles(query, {0.1, 0.5, 0.9});
  if (result == "survival") return model.survival_curves(query, {0.1, 0.5, 0.9});
  const auto [starts, rows, values] = model.weights(query);
  weald::Matrix dense = weald::Matrix::Zero(query.rows(), model.forest().row_count);
  for (weald::Index i = 0; i < query.rows(); ++i) {
    for (auto k = starts[i]; k < starts[i + 1]; ++k) dense(i, rows[k]) = values[k];
  }
  return dense;
}

std::vector<weald::Matrix> predict_row_by_row(const weald::Model& model, const weald::MatrixView& x,
                                              const std::string& result) {
  constexpr int kThreads = 4;
  std::vector<weald::Matrix> parts(x.rows());
  std::vector<std::thread> threads(kThreads);
  for (int first = 0; first < kThreads; ++first) {
    threads[first] = std::thread([&, first] {
      weald::Workspace workspace;
      for (weald::Index i = first; i < x.rows(); i += kThreads) {
        weald::Query query(x.row(i));
        query.workspace = &workspace;
        parts[i] = compute_result(model, query, result);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  return parts;
}

void print_values(const weald::Matrix& values) {
  std::cout.precision(17);
  for (weald::Index i = 0; i < values.size(); ++i) std::cout << values.data()[i] << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv, argv + argc);
  const std::string& result = arguments.at(3);
  const std::string& mode = arguments.at(4);
  const weald::Model model = weald::load(arguments[1]);
  const std::vector<double> values = read_rows(arguments[2], model.schema);
  const weald::MatrixView x = weald::as_matrix(values, model.forest().column_count);
  if (mode == "row_by_row") {
    for (const weald::Matrix& part : predict_row_by_row(model, x, result)) print_values(part);
  } else {
    print_values(compute_result(model, mode == "out_of_bag" ? model.out_of_bag(x) : x, result));
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
