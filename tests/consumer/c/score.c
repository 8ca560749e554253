/* score MODEL CSV RESULT MODE: prints a result for a table whose columns are in any order.
 * MODE is "batch", "out_of_bag" or "row_by_row". */
#include <string.h>

#include "check.h"
#include "csv.h"

enum { CAPACITY = MAX_ROWS * MAX_ROWS };

static void print_values(const double* values, int64_t count) {
  for (int64_t i = 0; i < count; ++i) printf("%.17g\n", values[i]);
}

static void print_weights(const weald_model* model, const weald_query* query, int64_t width) {
  static int64_t starts[MAX_ROWS + 1];
  static int32_t rows[CAPACITY];
  static double weights[CAPACITY];
  check(weald_weights(model, query, NULL, starts, rows, weights, CAPACITY));
  for (int64_t i = 0; i < query->x.rows; ++i) {
    double dense[MAX_ROWS] = {0};
    for (int64_t k = starts[i]; k < starts[i + 1]; ++k) dense[rows[k]] = weights[k];
    print_values(dense, width);
  }
}

static void print_result(const weald_model* model, const weald_query* query, const char* result) {
  static const double grid[] = {0.1, 0.5, 0.9};
  static double values[CAPACITY];
  static double errors[CAPACITY];
  const int64_t rows = query->x.rows;
  weald_description description;
  check(weald_describe(model, &description));
  if (strcmp(result, "weights") == 0) {
    print_weights(model, query, description.targets.rows);
  } else if (strcmp(result, "quantiles") == 0) {
    check(weald_quantiles(model, query, grid, 3, NULL, values, CAPACITY));
    print_values(values, rows * description.targets.columns * 3);
  } else if (strcmp(result, "survival") == 0) {
    check(weald_survival_curves(model, query, WEALD_KAPLAN_MEIER, grid, 3, NULL, values, CAPACITY));
    print_values(values, rows * 3);
  } else if (strcmp(result, "shap") == 0) {
    check(weald_shap_values(model, &query->x, NULL, NULL, values, errors, CAPACITY));
    print_values(values, rows * query->x.columns * description.outputs);
    print_values(errors, rows * description.outputs);
  } else if (strcmp(result, "quantile_shap") == 0) {
    const weald_shap_options options = {.background = &query->x, .quantile = &grid[2]};
    check(weald_shap_values(model, &query->x, &options, NULL, values, NULL, CAPACITY));
    print_values(values, rows * query->x.columns * description.targets.columns);
  } else if (strcmp(result, "survival_shap") == 0) {
    const weald_shap_options options = {.time = &grid[1], .curve = WEALD_KAPLAN_MEIER};
    check(weald_shap_values(model, &query->x, &options, NULL, values, NULL, CAPACITY));
    print_values(values, rows * query->x.columns);
  } else if (strcmp(result, "sampling_errors") == 0) {
    check(weald_predict_with_sampling_error(model, query, NULL, values, errors, CAPACITY));
    print_values(errors, rows * description.outputs);
  } else {
    const int with_std_errors = strcmp(result, "std_errors") == 0;
    check(weald_predict(model, query, NULL, values, with_std_errors ? errors : NULL, CAPACITY));
    print_values(with_std_errors ? errors : values, rows * description.outputs);
  }
}

int main(int argc, char** argv) {
  static double x[MAX_ROWS][MAX_COLUMNS];
  if (argc != 5) return EXIT_FAILURE;
  weald_model* model = NULL;
  weald_description description;
  check(weald_load(argv[1], NULL, &model));
  check(weald_describe(model, &description));

  const csv table = read_csv(argv[2]);
  for (int j = 0; j < table.columns; ++j) {
    int64_t column = 0;
    check(weald_find_column(model, table.names[j], &column));
    for (int i = 0; i < table.rows; ++i) {
      if (description.columns[column].level_count > 0) {
        check(weald_level_code(model, column, table.cells[i][j], &x[i][column]));
      } else {
        x[i][column] = to_number(table.cells[i][j]);
      }
    }
  }

  weald_query query = {.x = {x, table.rows, description.column_count, WEALD_DOUBLE, MAX_COLUMNS, 1},
                       .out_of_bag = strcmp(argv[4], "out_of_bag") == 0};
  if (strcmp(argv[4], "row_by_row") == 0) {
    check(weald_workspace_create(model, &query.workspace));
    query.x.rows = 1;
  }
  for (int64_t first = 0; first < table.rows; first += query.x.rows) {
    query.x.data = x[first];
    print_result(model, &query, argv[3]);
  }
  weald_workspace_free(query.workspace);
  weald_model_free(model);
  return 0;
}
