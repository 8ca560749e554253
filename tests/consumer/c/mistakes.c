/* Each invalid call returns its status and a message that names the cause, and leaves the handles
 * usable. Prints only the failed expectations. Writes files in the current directory. */
#include <math.h>
#include <pthread.h>
#include <string.h>

#include "check.h"

enum { ROWS = 200 };

static int failure_count;
static float x[ROWS][2];
static int32_t labels[ROWS];
static double out[2 * ROWS];

static void expect_on_line(int line, int condition) {
  if (condition) return;
  printf("line %d: the last error is '%s'\n", line, weald_last_error());
  ++failure_count;
}

#define EXPECT(condition) expect_on_line(__LINE__, condition)
#define FAILS(call, status, text) EXPECT((call) == (status) && strstr(weald_last_error(), text))
#define INVALID(call, text) FAILS(call, WEALD_INVALID_ARGUMENT, text)

static weald_data make_valid_data(void) {
  static const char* const sizes[] = {"small", "large"};
  static const char* const classes[] = {"no", "yes"};
  static const weald_column columns[] = {{"age", NULL, 0}, {"size", sizes, 2}};
  return (weald_data){.x = {x, ROWS, 2, WEALD_FLOAT, 0, 0},
                      .y = {labels, ROWS, 1, WEALD_INT32, 0, 0},
                      .columns = columns,
                      .output_names = classes,
                      .output_name_count = 2};
}

static void test_invalid_options(weald_trainer* trainer) {
  weald_trainer* other = trainer;
  INVALID(weald_trainer_create("boosting", &other), "valid names: distribution, regression");
  EXPECT(other == NULL);
  INVALID(weald_trainer_create(NULL, &other), "forest is null");
  INVALID(weald_trainer_create("survival", NULL), "trainer is null");
  INVALID(weald_trainer_create("linear_residuals", &other), "unknown forest");
  INVALID(weald_set_option(NULL, "trees", 1), "trainer is null");
  INVALID(weald_set_option(trainer, NULL, 1), "name is null");
  INVALID(weald_set_option(trainer, "tress", 1), "unknown option 'tress'");
  INVALID(weald_set_option(trainer, "bandwidth", 1), "valid options: entropy");
  INVALID(weald_set_option(trainer, "trees", 2.5),
          "trees must be an integer in [0, 9007199254740992], got 2.5");
  INVALID(weald_set_option(trainer, "seed", 1e19), "got 1e+19");
  INVALID(weald_set_option(trainer, "honesty", 2), "in [0, 1], got 2");
  INVALID(weald_set_option(trainer, "fraction", NAN), "fraction must be finite");
  INVALID(weald_set_list_option(trainer, "trees", out, 2), "trees must have 1 value, got 2");
  INVALID(weald_set_list_option(trainer, "monotone", NULL, 2), "values is null");
  INVALID(weald_set_list_option(trainer, "monotone", (double[]){1, 5}, 2), "in [-1, 1], got 5");
}

/* Fits after one change to the valid data. */
#define EXPECT_INVALID_DATA(change, text)                 \
  data = make_valid_data();                               \
  change;                                                 \
  INVALID(weald_fit(trainer, &data, NULL, &model), text); \
  EXPECT(model == NULL)

static void test_invalid_data(const weald_trainer* trainer) {
  static const char* const duplicates[] = {"a", "a"};
  static const double weights[ROWS] = {1, -1};
  static const double with_nan[ROWS] = {0, 1, NAN};
  const weald_column repeated_level[] = {{"a", NULL, 0}, {"b", duplicates, 2}};
  const weald_column too_few_levels[] = {{"a", NULL, 0}, {"b", duplicates, 1}};
  const weald_column uncounted_levels[] = {{"a", NULL, 0}, {"b", duplicates, 0}};
  const weald_column repeated_name[] = {{"a", NULL, 0}, {"a", NULL, 0}};
  const weald_column one_name[] = {{"a", NULL, 0}, {NULL, NULL, 0}};
  static const char* const latin1[] = {"tea", "caf\xe9"};
  const weald_column latin1_name[] = {{"a", NULL, 0}, {latin1[1], NULL, 0}};
  const weald_column latin1_level[] = {{"a", NULL, 0}, {"b", latin1, 2}};
  weald_data data;
  weald_model* model = NULL;
  INVALID(weald_fit(trainer, NULL, NULL, &model), "data is null");
  EXPECT_INVALID_DATA(data.x.data = NULL, "x.data is null, but x has 200 rows");
  EXPECT_INVALID_DATA(data.x.rows = -1, "x.rows must be >= 0, got -1");
  EXPECT_INVALID_DATA(data.x.rows = 0, "training rows");
  EXPECT_INVALID_DATA(data.x.rows = INT64_MAX, "training rows");
  EXPECT_INVALID_DATA(data.x.columns = 0, "columns");
  EXPECT_INVALID_DATA(data.x.columns = INT64_MAX, "x.columns must be in");
  EXPECT_INVALID_DATA(data.x.type = 10, "must be a weald_type, got 10");
  EXPECT_INVALID_DATA(data.x.row_stride = 2, "got row_stride=2 and column_stride=0");
  EXPECT_INVALID_DATA(data.y.data = NULL, "requires the input y");
  EXPECT_INVALID_DATA(data.y.columns = 0, "y.columns must be > 0");
  EXPECT_INVALID_DATA(data.y.rows = ROWS - 1, "y has 199 rows, but x has 200");
  EXPECT_INVALID_DATA(data.y.rows = INT64_MAX, "rows, but x has 200");
  EXPECT_INVALID_DATA((data.y.data = with_nan, data.y.type = WEALD_DOUBLE),
                      "y must be finite, got nan in row 2");
  EXPECT_INVALID_DATA(data.treatment = data.y, "not accept the input treatment");
  EXPECT_INVALID_DATA(data.weights = weights, "weights must be >= 0, got -1 in row 1");
  EXPECT_INVALID_DATA(data.columns = repeated_level, "'a' is repeated");
  EXPECT_INVALID_DATA(data.columns = too_few_levels, "must hold integer codes");
  EXPECT_INVALID_DATA(data.columns = uncounted_levels, "level_count");
  EXPECT_INVALID_DATA(data.columns = repeated_name, "column names must be unique");
  EXPECT_INVALID_DATA(data.columns = one_name, "one entry for each column");
  EXPECT_INVALID_DATA(data.columns = latin1_name,
                      "column names must be valid UTF-8, got 'caf\\xe9'");
  EXPECT_INVALID_DATA(data.columns = latin1_level, "levels of column 1 must be valid UTF-8");
  EXPECT_INVALID_DATA(data.output_names = latin1, "output_names must be valid UTF-8");
  EXPECT_INVALID_DATA(data.output_name_count = 1, "integers in [0, 1), got 1");
}

static void test_invalid_queries(const weald_model* model) {
  const weald_query all = {.x = make_valid_data().x};
  weald_query query = all;
  INVALID(weald_predict(NULL, &all, NULL, out, NULL, 400), "model is null");
  INVALID(weald_predict(model, NULL, NULL, out, NULL, 400), "query is null");
  INVALID(weald_predict(model, &all, NULL, NULL, NULL, 400), "estimates is null");
  INVALID(weald_predict(model, &all, &(weald_context){.threads = -1}, out, NULL, 400), "threads");
  INVALID(weald_predict(model, &all, NULL, out, out, 400), "half-sample groups");
  INVALID(weald_quantiles(model, &all, out, 1, NULL, out, 400), "no conditional distribution");
  INVALID(weald_survival_curves(model, &all, 0, out, 1, NULL, out, 400), "no survival curves");
  const double time = 1;
  const weald_table narrow = {x, ROWS, 1, WEALD_FLOAT, 0, 0};
  INVALID(weald_shap_values(model, NULL, NULL, NULL, out, NULL, 400), "x is null");
  INVALID(weald_shap_values(model, &narrow, NULL, NULL, out, NULL, 400), "x has 1 columns");
  INVALID(weald_shap_values(model, &all.x, &(weald_shap_options){.background = &narrow}, NULL, out,
                            NULL, 400),
          "background has 1 columns");
  INVALID(
      weald_shap_values(model, &all.x, &(weald_shap_options){.time = &time}, NULL, out, NULL, 400),
      "no survival curves");
  FAILS(weald_shap_values(model, &all.x, NULL, NULL, out, NULL, 400), WEALD_BUFFER_TOO_SMALL,
        "200 x 4");
  out[0] = 7;
  FAILS(weald_predict(model, &all, NULL, out, NULL, 399), WEALD_BUFFER_TOO_SMALL, "200 x 2");
  EXPECT(out[0] == 7);
  query.x.rows = INT64_MAX;
  FAILS(weald_predict(model, &query, NULL, out, NULL, 400), WEALD_BUFFER_TOO_SMALL, "is 400");
  query.x.rows = 0;
  EXPECT(weald_predict(model, &query, NULL, NULL, NULL, 0) == WEALD_OK);
  query = all;
  query.x.columns = 1;
  INVALID(weald_predict(model, &query, NULL, out, NULL, 400), "x has 1 columns");
  query = all;
  query.out_of_bag = 1;
  x[0][0] += 1;
  INVALID(weald_predict(model, &query, NULL, out, NULL, 400), "not the table");
  x[0][0] -= 1;

  int64_t column = 0;
  INVALID(weald_find_column(model, "height", &column), "no column named 'height'");
  INVALID(weald_level_code(model, 0, "small", out), "not categorical");
  INVALID(weald_level_code(model, 1, "caf\xe9", out), "level must be valid UTF-8");
  INVALID(weald_find_column(model, "caf\xe9", &column), "name must be valid UTF-8");
  int is_ordered = 1;
  INVALID(weald_is_column_ordered(model, 2, &is_ordered), "column must be in [0, 1], got 2");
  EXPECT(weald_is_column_ordered(model, 1, &is_ordered) == WEALD_OK && !is_ordered);
  EXPECT(weald_level_code(model, 1, "huge", out) == WEALD_OK && isnan(out[0]));
}

static void test_small_weight_buffer(const weald_model* model, weald_workspace* workspace) {
  const weald_query query = {.x = {x, 2, 2, WEALD_FLOAT, 0, 0}, .workspace = workspace};
  int64_t starts[3] = {0};
  int32_t rows[2 * ROWS];
  FAILS(weald_weights(model, &query, NULL, starts, NULL, NULL, 0), WEALD_BUFFER_TOO_SMALL,
        "capacity is 0");
  const size_t required = (size_t)starts[2];
  out[required - 1] = 7;
  EXPECT(weald_weights(model, &query, NULL, starts, rows, out, required - 1) != WEALD_OK);
  EXPECT(out[required - 1] == 7);
  EXPECT(weald_weights(model, &query, NULL, starts, rows, out, required) == WEALD_OK);
}

static void test_invalid_files(const weald_model* model) {
  static char bytes[1 << 20];
  weald_model* copy = NULL;
  size_t size = 0;
  FAILS(weald_load("missing.weald", NULL, &copy), WEALD_FILE_ERROR, "missing.weald");
  FAILS(weald_save(model, "missing/model.weald", NULL), WEALD_FILE_ERROR, "missing/model.weald");
  INVALID(weald_save(model, "", NULL), "path is empty");
  INVALID(weald_load(NULL, NULL, &copy), "path is null");
  FAILS(weald_to_bytes(model, NULL, NULL, 0, &size), WEALD_BUFFER_TOO_SMALL, "bytes must hold");
  check(weald_to_bytes(model, NULL, bytes, size < sizeof bytes ? size : 0, &size));
  FAILS(weald_from_bytes("age,size\n", 9, NULL, &copy), WEALD_FORMAT_ERROR, "model");
  FAILS(weald_from_bytes(bytes, size - 1, NULL, &copy), WEALD_FORMAT_ERROR, "model");

  weald_description description;
  check(weald_from_bytes(bytes, size, NULL, &copy));
  check(weald_describe(copy, &description));
  EXPECT(strcmp(description.kind, "classes") == 0 && description.trees == 20 &&
         description.outputs == 2);
  EXPECT(strcmp(description.columns[1].levels[1], "large") == 0);
  EXPECT(strcmp(description.output_names[1], "yes") == 0);
  weald_model_free(copy);
}

static void test_ordered_columns(void) {
  const weald_data data = make_valid_data();
  weald_trainer* trainer = NULL;
  weald_model* model = NULL;
  int is_ordered = 0;
  check(weald_trainer_create("classic_classification", &trainer));
  check(weald_set_list_option(trainer, "monotone", (double[]){0, 1}, 2));
  INVALID(weald_fit(trainer, &data, NULL, &model), "monotone");
  check(weald_set_option(trainer, "ordered_columns", 0));
  INVALID(weald_fit(trainer, &data, NULL, &model), "columns that have levels, got 0");
  check(weald_set_option(trainer, "ordered_columns", 1));
  check(weald_fit(trainer, &data, NULL, &model));
  EXPECT(weald_is_column_ordered(model, 1, &is_ordered) == WEALD_OK && is_ordered);
  EXPECT(weald_level_code(model, 1, "large", out) == WEALD_OK && out[0] == 1);
  weald_model_free(model);
  weald_trainer_free(trainer);
}

static int request_cancellation(void* caller, const char* stage, int64_t done, int64_t total) {
  EXPECT(pthread_equal(pthread_self(), *(pthread_t*)caller));
  EXPECT(strcmp(stage, "growing") != 0 || (done < total && total == 1000000));
  return 1;
}

static void test_cancellation(weald_trainer* trainer) {
  pthread_t caller = pthread_self();
  const weald_context context = {
      .threads = 2, .progress = request_cancellation, .user_data = &caller};
  const weald_data data = make_valid_data();
  weald_model* model = NULL;
  check(weald_set_option(trainer, "trees", 1000000));
  FAILS(weald_fit(trainer, &data, &context, &model), WEALD_CANCELLED, "cancelled");
  EXPECT(model == NULL);
}

static void* fail_in_thread(void* unused) {
  EXPECT(*weald_last_error() == '\0');
  INVALID(weald_describe(NULL, NULL), "is null");
  return unused;
}

static void test_thread_local_errors(void) {
  pthread_t thread;
  INVALID(weald_set_option(NULL, "trees", 1), "trainer is null");
  EXPECT(pthread_create(&thread, NULL, fail_in_thread, NULL) == 0);
  pthread_join(thread, NULL);
  EXPECT(strcmp(weald_last_error(), "trainer is null") == 0);
}

int main(void) {
  for (int i = 0; i < ROWS; ++i) {
    x[i][0] = (float)i;
    x[i][1] = (float)(i % 2);
    labels[i] = i % 7 < 3;
  }
  weald_trainer* trainer = NULL;
  weald_model* model = NULL;
  weald_workspace* workspace = NULL;
  const weald_data data = make_valid_data();
  check(weald_trainer_create("classic_classification", &trainer));
  check(weald_set_option(trainer, "trees", 20));
  test_invalid_options(trainer);
  test_invalid_data(trainer);
  check(weald_fit(trainer, &data, NULL, &model));
  check(weald_workspace_create(model, &workspace));
  test_invalid_queries(model);
  test_small_weight_buffer(model, NULL);
  test_small_weight_buffer(model, workspace);
  test_invalid_files(model);
  test_ordered_columns();
  test_cancellation(trainer);
  test_thread_local_errors();
  weald_workspace_free(workspace);
  weald_model_free(model);
  weald_trainer_free(trainer);
  weald_workspace_free(NULL);
  weald_model_free(NULL);
  weald_trainer_free(NULL);
  return failure_count;
}
