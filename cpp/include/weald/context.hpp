// The thread count and the progress callback of a call.
#pragma once

#include <algorithm>
#include <functional>

#ifdef _OPENMP
#include <omp.h>
#endif

#include "weald/limits.hpp"

namespace weald {

/// Execution settings, which never change a result.
struct Context {
  /// 0 selects OpenMP's default thread count.
  int threads = 0;
  /// Called on the calling thread every 50 ms of a long call. Returning false cancels it.
  std::function<bool(const char* stage, Index done, Index total)> progress{};

  void report_progress(const char* stage, Index done, Index total) const {
    if (progress && !progress(stage, done, total)) throw Cancelled();
  }

  /// A context for nested calls, which reports the current value of `done` instead of their
  /// progress.
  [[nodiscard]] Context make_nested(const char* stage, const Index& done, Index total) const {
    return {threads, [this, stage, &done, total](const char*, Index, Index) {
              report_progress(stage, done, total);
              return true;
            }};
  }

  [[nodiscard]] int thread_count() const {
#ifdef _OPENMP
    const int requested = threads > 0 ? std::min(threads, kMaxThreads) : omp_get_max_threads();
    return std::min(requested, omp_get_thread_limit());
#else
    return 1;
#endif
  }
};

}  // namespace weald
