/* The C99 interface of weald. docs/c.md is its manual.
 *
 * No function throws or prints, and none retains a pointer to the caller's memory. Strings are
 * UTF-8 and null-terminated. A pointer must not be null unless its description allows it. After a
 * status other than WEALD_OK, weald_last_error has the cause.
 *
 * Any number of threads may use one model concurrently. A trainer or a workspace must be used by
 * one thread at a time.
 */
#ifndef WEALD_WEALD_H
#define WEALD_WEALD_H

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C */
#include <stddef.h>
#include <stdint.h>

#ifndef _WIN32
#define WEALD_API __attribute__((visibility("default")))
#elif defined(weald_c_EXPORTS)
#define WEALD_API __declspec(dllexport)
#else
#define WEALD_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef enum weald_status {
  WEALD_OK = 0,
  WEALD_INVALID_ARGUMENT = 1,
  WEALD_BUFFER_TOO_SMALL = 2,
  WEALD_FILE_ERROR = 3,
  WEALD_FORMAT_ERROR = 4, /* damaged, not a model, or of a newer format */
  WEALD_OUT_OF_MEMORY = 5,
  WEALD_CANCELLED = 6,
  WEALD_INTERNAL_ERROR = 7
} weald_status;

enum weald_type {
  WEALD_DOUBLE = 0,
  WEALD_FLOAT = 1,
  WEALD_INT8 = 2,
  WEALD_UINT8 = 3,
  WEALD_INT16 = 4,
  WEALD_UINT16 = 5,
  WEALD_INT32 = 6,
  WEALD_UINT32 = 7,
  WEALD_INT64 = 8,
  WEALD_UINT64 = 9
};

typedef struct weald_model weald_model;
typedef struct weald_trainer weald_trainer;
typedef struct weald_workspace weald_workspace;

/* In the structs below, a member that is 0 or null has its default. */

/* A view of the caller's matrix. NaN is a missing value. */
typedef struct weald_table {
  const void* data;
  int64_t rows;
  int64_t columns;
  int type; /* a weald_type */
  /* In elements. If both are zero, the matrix is contiguous and row-major. */
  int64_t row_stride;
  int64_t column_stride;
} weald_table;

/* A column with levels is categorical: its cells hold their codes 0, 1, ... */
typedef struct weald_column {
  const char* name; /* null in all columns, or in none */
  const char* const* levels;
  int64_t level_count;
} weald_column;

/* Execution settings, which never change a result. */
typedef struct weald_context {
  int threads; /* by default, those that OpenMP allows */
  /* Called on the calling thread every 50 ms of a long call. Returning nonzero cancels it. */
  int (*progress)(void* user_data, const char* stage, int64_t done, int64_t total);
  void* user_data;
} weald_context;

/** Gets the library's version.
 * @return A static string such as "0.1.0". */
WEALD_API const char* weald_version(void);

/** Gets the message of the calling thread's most recent failed call.
 * @return The message, valid until this thread's next failure; empty if no call has failed. */
WEALD_API const char* weald_last_error(void);

/* Fitting */

typedef struct weald_data {
  weald_table x;
  weald_table y;
  /* Set each only for the forests that require it. */
  weald_table treatment;
  weald_table instrument;
  weald_table event;
  /* The remaining members are optional. */
  const double* weights;           /* one for each row of x */
  const uint32_t* clusters;        /* one label for each row of x */
  const weald_column* columns;     /* one for each column of x */
  const char* const* output_names; /* one for each value of an estimate, such as class labels */
  int64_t output_name_count;
} weald_data;

/** Creates a trainer with the default options of one forest.
 * @param forest "distribution", "regression", "classification", "classic_regression",
 *     "classic_classification", "conditional_inference_regression",
 *     "conditional_inference_classification", "regularized_regression",
 *     "regularized_classification", "ferns", "quantiles", "local_linear", "effects",
 *     "instrumental", "causal_distribution", "survival" or "causal_survival".
 * @param[out] trainer The new trainer, to be released with weald_trainer_free; null on failure. */
WEALD_API weald_status weald_trainer_create(const char* forest, weald_trainer** trainer);

/** Releases a trainer. The models that it fitted stay valid.
 * @param trainer The trainer, or null. */
WEALD_API void weald_trainer_free(weald_trainer* trainer);

/** Sets a scalar option. weald_fit checks the constraints that depend on the data or on other
 * options.
 * @param trainer The trainer to modify.
 * @param name An option of this forest; see docs/c.md. The error for another name lists the valid
 *     ones.
 * @param value A finite number: an integer for a count, and 0 or 1 for a flag. */
WEALD_API weald_status weald_set_option(weald_trainer* trainer, const char* name, double value);

/** Sets a list option.
 * @param trainer The trainer to modify.
 * @param name An option of this forest.
 * @param values The elements, which are copied. May be null if `count` is 0.
 * @param count The number of elements. */
WEALD_API weald_status weald_set_list_option(weald_trainer* trainer, const char* name,
                                             const double* values, size_t count);

/** Fits a model.
 * @param trainer The forest and its options.
 * @param data The training data. It must have exactly the inputs that the forest requires.
 * @param context Threads and progress callback, or null for the defaults.
 * @param[out] model The new model, to be released with weald_model_free; null on failure. */
WEALD_API weald_status weald_fit(const weald_trainer* trainer, const weald_data* data,
                                 const weald_context* context, weald_model** model);

/* Models */

/* Its pointers are valid for the lifetime of the model. */
typedef struct weald_description {
  const char* kind; /* the model type, such as "mean" or "classes" */
  int64_t trees;
  int64_t column_count;
  const weald_column* columns;
  int64_t outputs;                 /* the values in one row's estimate */
  const char* const* output_names; /* null if they have none */
  /* The training targets, as doubles, with a row for each training row. */
  weald_table targets;
} weald_description;

/** Gets a model's type, sizes, schema and training targets.
 * @param model The model.
 * @param[out] description The description. */
WEALD_API weald_status weald_describe(const weald_model* model, weald_description* description);

/** Finds a column by its name.
 * @param model The model.
 * @param name The column's name, compared byte for byte. An unknown name is an error.
 * @param[out] column The column's index in a query table. */
WEALD_API weald_status weald_find_column(const weald_model* model, const char* name,
                                         int64_t* column);

/** Gets the value that encodes a level in a query table.
 * @param model The model.
 * @param column The index of a categorical column.
 * @param level The level's text, compared byte for byte.
 * @param[out] code The level's code, or NaN (missing) for a level that the model does not have. */
WEALD_API weald_status weald_level_code(const weald_model* model, int64_t column, const char* level,
                                        double* code);

/** Tests whether a column is split along the order of its levels.
 * @param model The model.
 * @param column A column index.
 * @param[out] is_ordered 1 for an ordered categorical column, and otherwise 0. */
WEALD_API weald_status weald_is_column_ordered(const weald_model* model, int64_t column,
                                               int* is_ordered);

/** Writes a model file. An existing file is replaced atomically.
 * @param model The model.
 * @param path The file's path. Its directory must exist.
 * @param context Threads and progress callback, or null for the defaults. */
WEALD_API weald_status weald_save(const weald_model* model, const char* path,
                                  const weald_context* context);

/** Reads a model file that C, C++ or Python wrote.
 * @param path The file's path.
 * @param context Threads and progress callback, or null for the defaults.
 * @param[out] model The new model, to be released with weald_model_free; null on failure. */
WEALD_API weald_status weald_load(const char* path, const weald_context* context,
                                  weald_model** model);

/** Serializes a model to the contents of its file.
 * @param model The model.
 * @param context Threads and progress callback, or null for the defaults.
 * @param[out] bytes The buffer. May be null if `capacity` is 0.
 * @param capacity The buffer's size in bytes.
 * @param[out] size The size of the serialized model, also after WEALD_BUFFER_TOO_SMALL. */
WEALD_API weald_status weald_to_bytes(const weald_model* model, const weald_context* context,
                                      void* bytes, size_t capacity, size_t* size);

/** Deserializes a model.
 * @param bytes The contents of a model file.
 * @param size Their size in bytes.
 * @param context Threads and progress callback, or null for the defaults.
 * @param[out] model The new model, to be released with weald_model_free; null on failure. */
WEALD_API weald_status weald_from_bytes(const void* bytes, size_t size,
                                        const weald_context* context, weald_model** model);

/** Releases a model, and invalidates the pointers in its description.
 * @param model The model, or null. */
WEALD_API void weald_model_free(weald_model* model);

/* Prediction. Results are row-major, and NaN for a row that no tree can predict. A call that the
 * model's type does not support returns WEALD_INVALID_ARGUMENT. */

typedef struct weald_query {
  weald_table x;
  /* If nonzero, x is the training table, and each row uses only the trees that did not draw it. */
  int out_of_bag;
  /* With a workspace, the call stays on the calling thread and reports no progress. */
  weald_workspace* workspace;
} weald_query;

/** Creates scratch memory with which predicting one new row allocates nothing. It grows to serve
 * more rows or other models. For a model with standard errors, the first workspace also prepares
 * those, which takes about as long as predicting the training rows.
 * @param model The model whose needs set the initial size.
 * @param[out] workspace The new workspace, to be released with weald_workspace_free; null on
 *     failure. */
WEALD_API weald_status weald_workspace_create(const weald_model* model,
                                              weald_workspace** workspace);

/** Releases a workspace.
 * @param workspace The workspace, or null. */
WEALD_API void weald_workspace_free(weald_workspace* workspace);

/** Computes the model's estimate for each row.
 * @param model The model.
 * @param query The rows to predict.
 * @param context Threads and progress callback, or null for the defaults.
 * @param[out] estimates Rows x outputs values; weald_describe gives the number of outputs.
 * @param[out] std_errors As many standard errors, which allow for smoothing bias, or null to skip
 *     them. The first call that needs them also predicts the model's training rows.
 * @param capacity The number of elements in each of the two buffers. */
WEALD_API weald_status weald_predict(const weald_model* model, const weald_query* query,
                                     const weald_context* context, double* estimates,
                                     double* std_errors, size_t capacity);

/** As weald_predict, but the errors are those from sampling alone, without smoothing bias.
 * @param model The model.
 * @param query The rows to predict.
 * @param context Threads and progress callback, or null for the defaults.
 * @param[out] estimates Rows x outputs values.
 * @param[out] sampling_errors As many sampling errors, or null to skip them.
 * @param capacity The number of elements in each of the two buffers. */
WEALD_API weald_status weald_predict_with_sampling_error(const weald_model* model,
                                                         const weald_query* query,
                                                         const weald_context* context,
                                                         double* estimates, double* sampling_errors,
                                                         size_t capacity);

/** Computes quantiles of each response's conditional distribution.
 * @param model A model of type "distribution", "mean", "quantiles" or "residual".
 * @param query The rows to predict.
 * @param levels Probabilities in [0, 1]. Ascending order is fastest.
 * @param level_count The number of levels.
 * @param context Threads and progress callback, or null for the defaults.
 * @param[out] quantiles Rows x responses x levels values.
 * @param capacity The number of elements in `quantiles`. */
WEALD_API weald_status weald_quantiles(const weald_model* model, const weald_query* query,
                                       const double* levels, size_t level_count,
                                       const weald_context* context, double* quantiles,
                                       size_t capacity);

enum weald_curve { WEALD_KAPLAN_MEIER = 0, WEALD_NELSON_AALEN = 1, WEALD_CUMULATIVE_HAZARD = 2 };

/** Computes each row's survival curve or cumulative hazard.
 * @param model A model of type "survival" or "leaf_hazards".
 * @param query The rows to predict.
 * @param curve A weald_curve.
 * @param times The evaluation times, in ascending order.
 * @param time_count The number of times.
 * @param context Threads and progress callback, or null for the defaults.
 * @param[out] values Rows x times values.
 * @param capacity The number of elements in `values`. */
WEALD_API weald_status weald_survival_curves(const weald_model* model, const weald_query* query,
                                             int curve, const double* times, size_t time_count,
                                             const weald_context* context, double* values,
                                             size_t capacity);

/** Computes the forest weights on the training rows, as compressed sparse rows.
 * @param model A model of any type but "boosted", "hedged" and "residual".
 * @param query The rows to predict.
 * @param context Threads and progress callback, or null for the defaults.
 * @param[out] starts Rows + 1 offsets: row i has the elements from starts[i] up to starts[i + 1].
 *     They are set also after WEALD_BUFFER_TOO_SMALL, so the last is the required capacity.
 * @param[out] training_rows Each element's training row index, ascending within a row.
 * @param[out] weights Each element's weight. A row's weights sum to 1, unless it has none.
 * @param capacity The number of elements in each of `training_rows` and `weights`. */
WEALD_API weald_status weald_weights(const weald_model* model, const weald_query* query,
                                     const weald_context* context, int64_t* starts,
                                     int32_t* training_rows, double* weights, size_t capacity);

/* Explanation */

typedef struct weald_shap_options {
  /* Rows that supply the values of unknown columns (interventional values). By default, an unknown
   * column follows both children of a split, by their training rows (path-dependent values). */
  const weald_table* background;
  /* Explains this quantile of each response, and not the estimate of weald_predict. */
  const double* quantile;
  /* Explains a survival model's curve at this time. */
  const double* time;
  int curve; /* a weald_curve */
} weald_shap_options;

/** Computes SHAP values: each column's contribution to each row's estimates.
 * @param model The model.
 * @param x The rows to explain.
 * @param options What to explain, or null for the defaults. There is one output for each response
 *     with `quantile`, one with `time`, and otherwise as many as weald_describe gives.
 * @param context Threads and progress callback, or null for the defaults.
 * @param[out] values Rows x columns x outputs values.
 * @param[out] base_values Rows x outputs values, with which those of the columns add up to the
 *     estimates, or null to skip them.
 * @param capacity The number of elements in `values`. */
WEALD_API weald_status weald_shap_values(const weald_model* model, const weald_table* x,
                                         const weald_shap_options* options,
                                         const weald_context* context, double* values,
                                         double* base_values, size_t capacity);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif
