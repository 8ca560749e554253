// Parallel loops, with progress reports and cancellation.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <mutex>

#include "weald/context.hpp"
#include "weald/detail/thread_group.hpp"
#include "weald/types.hpp"

namespace weald::detail {

inline constexpr std::chrono::milliseconds kProgressInterval{50};

/// Signals a running work item that its job has failed or was cancelled.
class StopFlag {
 public:
  /// The arithmetic operations or memory accesses that make a reading of the clock negligible.
  static constexpr Index kOperationsPerPoll = Index{1} << 14;

  void request() { is_requested_.store(true, std::memory_order_relaxed); }
  [[nodiscard]] bool is_requested() const { return is_requested_.load(std::memory_order_relaxed); }

  /// Throws if the job must stop. An inner loop passes the rough `operation_count` of an iteration.
  void throw_if_requested(Index operation_count = kOperationsPerPoll) const {
    if (report_) {
      operation_count_ += operation_count;
      if (operation_count_ >= kOperationsPerPoll) poll();
    }
    if (is_requested()) throw Cancelled();
  }

  /// For a job on the calling thread, which nothing else monitors: `throw_if_requested` then calls
  /// `report` once in each `kProgressInterval`.
  void set_reporter(std::function<void()> report) { report_ = std::move(report); }

 private:
  using Clock = std::chrono::steady_clock;

  [[gnu::noinline, gnu::cold]] void poll() const {
    operation_count_ = 0;
    const Clock::time_point now = Clock::now();
    if (now < next_report_) return;
    const bool is_first_poll = next_report_ == Clock::time_point();
    next_report_ = now + kProgressInterval;
    if (!is_first_poll) report_();
  }

  std::atomic<bool> is_requested_{false};
  std::function<void()> report_;
  mutable Index operation_count_ = 0;
  mutable Clock::time_point next_report_;
};

/// Calls `function(index)` for each index below `count`, and checks `stop` between batches.
template <class Function>
void for_each_index(Index count, Index operations_per_index, const StopFlag& stop,
                    const Function& function) {
  const Index batch_size = 1 + StopFlag::kOperationsPerPoll / (1 + operations_per_index);
  for (Index begin = 0; begin < count; begin += batch_size) {
    const Index end = std::min(count, begin + batch_size);
    stop.throw_if_requested((end - begin) * operations_per_index);
    for (Index index = begin; index < end; ++index) function(index);
  }
}

struct ParallelJob {
  const char* stage;
  Index item_count;
  double nanoseconds;  // the estimated total time

  [[nodiscard]] bool is_small() const { return nanoseconds < 3e5; }
};

/// The threads of one job. No exception leaves a thread: the first is rethrown.
class ThreadTeam {
 public:
  explicit ThreadTeam(const ParallelJob& job) : job_(job) {}

  [[nodiscard]] const StopFlag& stop() const { return stop_; }

  template <class Function>
  void process_items(const Function& function) {
    for (Index item = next_++; item < job_.item_count && !stop_.is_requested(); item = next_++) {
      stop_.throw_if_requested();
      function(item);
      ++done_;
    }
  }

  /// Runs `thread_function` on the calling thread, which reports progress from its checks of
  /// `stop()`. So a job whose cost was underestimated can still be cancelled.
  template <class Function>
  void run_inline(const Context& context, const Function& thread_function) {
    if (context.progress) stop_.set_reporter([this, &context] { report_progress(context); });
    thread_function();
  }

  /// Runs `thread_function` on each of the threads that can be created, or inline if none can. The
  /// caller only waits and reports: a new thread often starts on its parent's core, where a parent
  /// that worked would delay it by milliseconds.
  [[gnu::noinline]] void run(const Context& context, const std::function<void()>& thread_function) {
    const int max_threads =
        static_cast<int>(std::min<Index>(context.thread_count(), job_.item_count));
    ThreadGroup threads(max_threads, [&] { capture_exception(thread_function); });
    if (threads.empty()) run_inline(context, thread_function);
    while (!threads.wait_for(kProgressInterval)) {
      if (!stop_.is_requested()) capture_exception([&] { report_progress(context); });
    }
    if (exception_) std::rethrow_exception(exception_);
  }

 private:
  void report_progress(const Context& context) const {
    context.report_progress(job_.stage, done_, job_.item_count);
  }

  void capture_exception(const std::function<void()>& function) {
    try {
      function();
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      if (!exception_) exception_ = std::current_exception();
      stop_.request();
    }
  }

  ParallelJob job_;
  std::atomic<Index> next_{0};
  std::atomic<Index> done_{0};
  StopFlag stop_;
  std::mutex mutex_;
  std::exception_ptr exception_;
};

/// A non-owning reference to a callable. It never allocates, and lets all loops share their code.
template <class Argument>
class FunctionRef {
 public:
  template <class Function>
  FunctionRef(const Function& function)  // NOLINT(*-explicit-*): a view of it
      : function_(&function), invoke_([](const void* erased, Argument argument) {
          (*static_cast<const Function*>(erased))(argument);
        }) {}

  void operator()(Argument argument) const { invoke_(function_, argument); }

 private:
  const void* function_;
  void (*invoke_)(const void*, Argument);
};

/// Calls `function(team)` on each thread. A small job runs on the calling thread and allocates
/// nothing.
[[gnu::noinline]] inline void run_team(const Context& context, const ParallelJob& job,
                                       FunctionRef<ThreadTeam&> function) {
  if (job.item_count == 0) return;
  ThreadTeam team(job);
  const auto thread_function = [&] { function(team); };
  const bool is_serial = job.item_count == 1 || context.thread_count() == 1;
  if (job.is_small() || (is_serial && !context.progress)) {
    team.run_inline(context, thread_function);
  } else {
    team.run(context, thread_function);
  }
}

/// Each thread calls `make_worker(stop_flag)` once, and then the worker on each item that it takes.
template <class MakeWorker>
void run_workers(const Context& context, const ParallelJob& job, const MakeWorker& make_worker) {
  run_team(context, job, [&](ThreadTeam& team) {
    auto worker = make_worker(team.stop());
    team.process_items([&](Index item) { worker(item); });
  });
}

inline void parallel_for(const Context& context, const ParallelJob& job,
                         FunctionRef<Index> function) {
  run_team(context, job, [&](ThreadTeam& team) { team.process_items(function); });
}

/// Calls `function(row)` for each row, in chunks that amortize the scheduling cost.
template <class Function>
void parallel_for_rows(const Context& context, const ParallelJob& job, const Function& function) {
  constexpr Index kChunkSize = 4096;
  const Index chunk_count = ceil_div(job.item_count, kChunkSize);
  parallel_for(context, {job.stage, chunk_count, job.nanoseconds}, [&](Index chunk) {
    const Range rows = Range::make_chunk(chunk, kChunkSize, job.item_count);
    for (Index row = rows.begin; row < rows.end; ++row) function(row);
  });
}

/// Runs the serial `function(stop_flag)` with support for cancellation.
inline void run_cancellable(const Context& context, const char* stage, double nanoseconds,
                            FunctionRef<const StopFlag&> function) {
  run_team(context, {stage, 1, nanoseconds}, [&](ThreadTeam& team) { function(team.stop()); });
}

}  // namespace weald::detail
