/* footprint MODEL: counts the allocations and threads of predictions, by interposing glibc's
 * functions. Prints "name allocations threads" for each calling mode. */
/* NOLINTBEGIN(*-reserved-identifier, cert-dcl*, readability-*): the names are glibc's */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "check.h"

static long allocations;
static long threads;

void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* memory, size_t size);
void* __libc_memalign(size_t alignment, size_t size);

static void* count_allocation(void* memory) {
  __atomic_add_fetch(&allocations, 1, __ATOMIC_RELAXED);
  return memory;
}

void* malloc(size_t size) { return count_allocation(__libc_malloc(size)); }
void* calloc(size_t count, size_t size) { return count_allocation(__libc_calloc(count, size)); }
void* realloc(void* memory, size_t size) { return count_allocation(__libc_realloc(memory, size)); }
void* aligned_alloc(size_t to, size_t size) { return count_allocation(__libc_memalign(to, size)); }

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*run)(void*),
                   void* data) {
  int (*create)(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*) = NULL;
  *(void**)&create = dlsym(RTLD_NEXT, "pthread_create");
  __atomic_add_fetch(&threads, 1, __ATOMIC_RELAXED);
  return create(thread, attributes, run, data);
}
/* NOLINTEND(*-reserved-identifier, cert-dcl*, readability-*) */

enum { ROWS = 200, MAX_COLUMNS = 16, CAPACITY = 4096 };

static int continue_call(void* user_data, const char* stage, int64_t done, int64_t total) {
  (void)user_data, (void)stage, (void)done, (void)total;
  return 0;
}

static const weald_context context = {.threads = 2, .progress = continue_call};
static double x[ROWS][MAX_COLUMNS];
static double values[CAPACITY];

/* Calls every prediction function that this model type supports. */
static void predict_each_row(const weald_model* model, const char* kind, weald_query query) {
  static const double grid[] = {0.1, 0.5, 0.9};
  static double errors[CAPACITY];
  static int32_t rows[CAPACITY];
  const int is_survival = strcmp(kind, "survival") == 0;
  const int has_errors = strstr("distribution effects local_linear", kind) != NULL;
  int64_t starts[2];
  for (int i = 0; i < ROWS; ++i) {
    query.x.data = x[i];
    check(weald_predict(model, &query, &context, values, has_errors ? errors : NULL, CAPACITY));
    if (strstr("boosted hedged residual", kind) == NULL) {
      check(weald_weights(model, &query, &context, starts, rows, values, CAPACITY));
    }
    if (strstr("distribution mean quantiles residual", kind) != NULL) {
      check(weald_quantiles(model, &query, grid, 3, &context, values, CAPACITY));
    }
    if (is_survival) check(weald_survival_curves(model, &query, 0, grid, 3, &context, values, 3));
  }
}

static void print_counts(const char* name) {
  printf("%s %ld %ld\n", name, allocations, threads);
  allocations = threads = 0;
}

int main(int argc, char** argv) {
  if (argc != 2) return EXIT_FAILURE;
  for (int i = 0; i < ROWS; ++i) {
    for (int j = 0; j < MAX_COLUMNS; ++j) x[i][j] = (i * (2 * j + 7) % 23) / 4.0 - 2;
  }
  weald_model* model = NULL;
  weald_workspace* workspace = NULL;
  weald_description description;
  check(weald_load(argv[1], NULL, &model));
  check(weald_describe(model, &description));
  check(weald_workspace_create(model, &workspace));
  print_counts("loading");

  weald_query query = {.x = {x, 1, description.column_count, WEALD_DOUBLE, MAX_COLUMNS, 1}};
  predict_each_row(model, description.kind, (weald_query){.x = query.x, .workspace = workspace});
  print_counts("with_workspace");
  predict_each_row(model, description.kind, query);
  print_counts("without_workspace");
  query.x.rows = ROWS;
  check(weald_predict(model, &query, &context, values, NULL, CAPACITY));
  print_counts("batch");

  weald_workspace_free(workspace);
  weald_model_free(model);
  return 0;
}
