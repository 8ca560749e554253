#include <weald/weald.h>

#include "shim.h"

static weald_model* model;
static weald_workspace* workspace;

static const char* get_error(int failed) { return failed ? weald_last_error() : NULL; }

void free_model(void) {
  weald_workspace_free(workspace);
  weald_model_free(model);
  workspace = NULL;
  model = NULL;
}

const char* fit_model(const char* forest, const double* x, const double* y, const double* treatment,
                      const double* instrument, const double* event, int rows, int columns,
                      int y_columns, int trees, int threads) {
  const weald_data data = {.x = {x, rows, columns},
                           .y = {y, rows, y_columns},
                           .treatment = {treatment, rows, 1},
                           .instrument = {instrument, rows, 1},
                           .event = {event, rows, 1}};
  weald_trainer* trainer = NULL;
  const int failed = weald_trainer_create(forest, &trainer) ||
                     weald_set_option(trainer, "trees", trees) ||
                     weald_fit(trainer, &data, &(weald_context){.threads = threads}, &model) ||
                     weald_workspace_create(model, &workspace);
  weald_trainer_free(trainer);
  return get_error(failed);
}

const char* predict_rows(const double* x, double* out, int rows, int columns, int outputs,
                         int threads) {
  const weald_query query = {.x = {x, rows, columns}, .workspace = rows == 1 ? workspace : NULL};
  const weald_context context = {.threads = threads};
  return get_error(weald_predict(model, &query, &context, out, NULL, (size_t)rows * outputs));
}

const char* explain_rows(const double* x, double* out, int rows, int columns, int capacity,
                         int threads) {
  const weald_table table = {x, rows, columns};
  const weald_context context = {.threads = threads};
  return get_error(weald_shap_values(model, &table, NULL, &context, out, NULL, (size_t)capacity));
}

const char* save_model(const char* path, int threads) {
  return get_error(weald_save(model, path, &(weald_context){.threads = threads}));
}

const char* load_model(const char* path, int threads) {
  weald_model* loaded = NULL;
  const int failed = weald_load(path, &(weald_context){.threads = threads}, &loaded);
  weald_model_free(loaded);
  return get_error(failed);
}
