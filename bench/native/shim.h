/* The functions that ctypes calls. There is one fitted model at a time, and each call
 * returns null or an error. Tables are row-major doubles. */
#pragma once

#pragma GCC visibility push(default)
#ifdef __cplusplus
extern "C" {
#endif

void free_model(void);
/* `forest` is a name that weald_trainer_create takes. Unused inputs are null. */
const char* fit_model(const char* forest, const double* x, const double* y, const double* treatment,
                      const double* instrument, const double* event, int rows, int columns,
                      int y_columns, int trees, int threads);
const char* predict_rows(const double* x, double* out, int rows, int columns, int outputs,
                         int threads);
/* `capacity` is the number of elements in `out`. */
const char* explain_rows(const double* x, double* out, int rows, int columns, int capacity,
                         int threads);
const char* save_model(const char* path, int threads);
/* Discards the loaded model. */
const char* load_model(const char* path, int threads);

#ifdef __cplusplus
}
#endif
#pragma GCC visibility pop
