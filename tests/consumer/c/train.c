/* train MODEL CSV FOREST [OPTION VALUE]...: fits a forest and saves it.
 * A column's name gives its role: y..., treatment, instrument, event, weight, cluster, or else a
 * covariate, of which "colour" is categorical. The columns of y must be adjacent. */
#include <math.h>
#include <string.h>

#include "check.h"
#include "csv.h"

static const char* const colours[] = {"blue", "green", "rouge foncé"};

static double find_colour_code(const char* cell) {
  for (int code = 0; code < 3; ++code) {
    if (strcmp(cell, colours[code]) == 0) return code;
  }
  return NAN;
}

static void add_column(weald_table* table, const double* values, int rows) {
  if (table->data == NULL) *table = (weald_table){values, rows, 0, WEALD_DOUBLE, 1, MAX_ROWS};
  ++table->columns;
}

int main(int argc, char** argv) {
  static double numbers[MAX_COLUMNS][MAX_ROWS];
  static uint32_t clusters[MAX_ROWS];
  static weald_column columns[MAX_COLUMNS];
  if (argc < 4) return EXIT_FAILURE;
  const csv table = read_csv(argv[2]);
  weald_data data = {.columns = columns};
  for (int j = 0; j < table.columns; ++j) {
    const char* name = table.names[j];
    const int is_colour = strcmp(name, "colour") == 0;
    for (int i = 0; i < table.rows; ++i) {
      numbers[j][i] =
          is_colour ? find_colour_code(table.cells[i][j]) : to_number(table.cells[i][j]);
    }
    if (name[0] == 'y') {
      add_column(&data.y, numbers[j], table.rows);
    } else if (strcmp(name, "treatment") == 0) {
      add_column(&data.treatment, numbers[j], table.rows);
    } else if (strcmp(name, "instrument") == 0) {
      add_column(&data.instrument, numbers[j], table.rows);
    } else if (strcmp(name, "event") == 0) {
      add_column(&data.event, numbers[j], table.rows);
    } else if (strcmp(name, "weight") == 0) {
      data.weights = numbers[j];
    } else if (strcmp(name, "cluster") == 0) {
      for (int i = 0; i < table.rows; ++i) clusters[i] = (uint32_t)numbers[j][i];
      data.clusters = clusters;
    } else {
      columns[data.x.columns] = (weald_column){name, is_colour ? colours : NULL, is_colour ? 3 : 0};
      add_column(&data.x, numbers[j], table.rows);
    }
  }

  weald_trainer* trainer = NULL;
  weald_model* model = NULL;
  check(weald_trainer_create(argv[3], &trainer));
  for (int i = 4; i + 1 < argc; i += 2) {
    check(weald_set_option(trainer, argv[i], to_number(argv[i + 1])));
  }
  check(weald_fit(trainer, &data, NULL, &model));
  weald_trainer_free(trainer);
  check(weald_save(model, argv[1], NULL));
  weald_model_free(model);
  return 0;
}
