/* Fits a distributional forest on a table with a category, saves it, and serves one row. */
#include <stdio.h>
#include <stdlib.h>
#include <weald/weald.h>

static void check(weald_status status) {
  if (status == WEALD_OK) return;
  fprintf(stderr, "weald: %s\n", weald_last_error());
  exit(EXIT_FAILURE);
}

static void fit(const double* cells, const double* rents, int64_t rows) {
  const char* const places[] = {"village", "town"};
  const weald_column columns[] = {{.name = "area"},
                                  {.name = "place", .levels = places, .level_count = 2}};
  const weald_data data = {.x = {.data = cells, .rows = rows, .columns = 2},
                           .y = {.data = rents, .rows = rows, .columns = 1},
                           .columns = columns};
  weald_trainer* trainer = NULL;
  weald_model* model = NULL;
  check(weald_trainer_create("distribution", &trainer));
  check(weald_set_option(trainer, "trees", 500));
  check(weald_fit(trainer, &data, NULL, &model));
  check(weald_save(model, "rent.weald", NULL));
  weald_model_free(model);
  weald_trainer_free(trainer);
}

static void serve(void) {
  weald_model* model = NULL;
  int64_t area = 0;
  int64_t place = 0;
  double row[2];
  weald_query query = {.x = {.data = row, .rows = 1, .columns = 2}};
  check(weald_load("rent.weald", NULL, &model));
  check(weald_find_column(model, "area", &area));
  check(weald_find_column(model, "place", &place));
  check(weald_workspace_create(model, &query.workspace));

  /* This part may repeat for each row. It allocates nothing and starts no thread. */
  const double levels[] = {0.05, 0.95};
  double mean = 0;
  double std_error = 0;
  double quantiles[2];
  row[area] = 60;
  check(weald_level_code(model, place, "town", &row[place]));
  check(weald_predict(model, &query, NULL, &mean, &std_error, 1));
  check(weald_quantiles(model, &query, levels, 2, NULL, quantiles, 2));
  printf("mean %g +- %g\nquantiles %g to %g\n", mean, std_error, quantiles[0], quantiles[1]);

  /* SHAP values do allocate. */
  double contributions[2];
  check(weald_shap_values(model, &query.x, NULL, NULL, contributions, NULL, 2));
  printf("area %g, place %g\n", contributions[area], contributions[place]);

  weald_workspace_free(query.workspace);
  weald_model_free(model);
}

int main(void) {
  /* Rent is 10 for each unit of area, and 200 more in the town. */
  enum { ROWS = 400 };
  double cells[ROWS][2];
  double rents[ROWS];
  for (int i = 0; i < ROWS; ++i) {
    cells[i][0] = 20 + i / 4.0;
    cells[i][1] = i % 2;
    rents[i] = 10 * cells[i][0] + 200 * cells[i][1] + i * 37 % 101 - 50;
  }
  fit(cells[0], rents, ROWS);
  serve();
  return 0;
}
