// Creates threads without ever ending the process. OpenMP runtimes exit when the system refuses
// them a thread, so OpenMP supplies only the settings and no parallel region is opened.
#pragma once

#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#ifdef _OPENMP
#include <omp.h>
#endif
#ifdef __linux__
#include <sched.h>
#include <sys/mman.h>
#endif

namespace weald::detail {

/// Runs one function on several threads, which end with the group. No thread outlives a call, so a
/// process may fork between calls.
class ThreadGroup {
 public:
  /// Starts up to `max_threads` threads: fewer, or none, at a limit on processes or memory.
  /// `function` must not throw.
  ThreadGroup(int max_threads, std::function<void()> function) : function_(std::move(function)) {
    threads_.reserve(max_threads);
    allocate_exception_state();
    const std::scoped_lock lock(mutex_);
    const MemoryReservation reservation(max_threads);
    try {
      while (reservation.is_held() && std::ssize(threads_) < max_threads) {
        threads_.emplace_back([this] { run_thread(); });
      }
    } catch (const std::exception&) {  // NOLINT(*-empty-catch): the other threads do the work
    }
  }
  ThreadGroup(const ThreadGroup&) = delete;
  ThreadGroup& operator=(const ThreadGroup&) = delete;
  ~ThreadGroup() {
    for (std::thread& thread : threads_) thread.join();
  }

  [[nodiscard]] bool empty() const { return threads_.empty(); }

  /// Returns true once the function has returned on every thread, or false after `timeout`.
  bool wait_for(std::chrono::milliseconds timeout) {
    std::unique_lock lock(mutex_);
    return all_finished_.wait_for(lock, timeout,
                                  [&] { return finished_count_ == threads_.size(); });
  }

 private:
  /// Address space that thread stacks cannot take, released for `allocate_exception_state`.
  class MemoryReservation {
   public:
    MemoryReservation(const MemoryReservation&) = delete;
    MemoryReservation& operator=(const MemoryReservation&) = delete;
#ifdef __linux__
    explicit MemoryReservation(std::size_t thread_count)
        : size_(thread_count << 18),
          address_(mmap(nullptr, size_, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {}
    ~MemoryReservation() {
      if (is_held()) munmap(address_, size_);
    }
    [[nodiscard]] bool is_held() const { return address_ != MAP_FAILED; }

   private:
    std::size_t size_;
    void* address_;
#else
    explicit MemoryReservation(std::size_t) {}
    [[nodiscard]] bool is_held() const { return true; }
#endif
  };

  /// glibc allocates a thread's exception state on first use and ends the process if that fails,
  /// so the first use must not be a throw of std::bad_alloc.
  static void allocate_exception_state() { static_cast<void>(std::current_exception()); }

  /// With OMP_PROC_BIND or OMP_PLACES, the runtime pins the main thread to one place. New threads
  /// would inherit that affinity and share one core.
  static void use_all_openmp_places() {
#if defined(_OPENMP) && defined(__linux__)
    cpu_set_t cpus{};
    int ids[CPU_SETSIZE];
    for (int place = 0; place < omp_get_num_places(); ++place) {
      const int count = omp_get_place_num_procs(place);
      if (count > CPU_SETSIZE) return;
      omp_get_place_proc_ids(place, ids);
      for (int i = 0; i < count; ++i) CPU_SET(ids[i], &cpus);
    }
    if (CPU_COUNT(&cpus) > 0) sched_setaffinity(0, sizeof cpus, &cpus);
#endif
  }

  void run_thread() {
    std::unique_lock lock(mutex_);
    allocate_exception_state();
    use_all_openmp_places();
    // The function may exhaust memory, so it waits until every thread has its exception state.
    const bool is_last_to_start = ++started_count_ == threads_.size();
    all_started_.wait(lock, [&] { return started_count_ == threads_.size(); });
    lock.unlock();
    if (is_last_to_start) all_started_.notify_all();
    function_();
    lock.lock();
    if (++finished_count_ == threads_.size()) all_finished_.notify_one();
  }

  std::function<void()> function_;
  std::vector<std::thread> threads_;
  std::mutex mutex_;
  std::condition_variable all_started_;
  std::condition_variable all_finished_;
  std::size_t started_count_ = 0;
  std::size_t finished_count_ = 0;
};

}  // namespace weald::detail
