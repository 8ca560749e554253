// Grows trees that depend on the earlier ones in parallel, with the result of growing them in
// order.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <span>

#include "weald/detail/parallel.hpp"
#include "weald/tree/tree.hpp"

namespace weald::detail {

/// What each tree passes to the later ones. Few trees should change it.
class SequentialState {
 public:
  virtual ~SequentialState() = default;

  [[nodiscard]] virtual bool is_changed_by(const Tree& tree) const = 0;
  /// Called while no tree grows.
  virtual void add_tree(const Tree& tree) = 0;
};

/// Each round grows trees from the current state, and keeps them up to the first that changes it.
/// `make_worker(stop)` returns a function that grows `trees[item]`.
template <class MakeWorker>
void grow_sequential_trees(SequentialState& state,
                           std::span<const std::shared_ptr<const Tree>> trees,
                           const Context& context, const ParallelJob& job,
                           const MakeWorker& make_worker) {
  const Index count = job.item_count;
  std::atomic<Index> unchanged_count = 0;
  Index first = 0;
  Index done = 0;  // does not fall when trees are discarded
  const auto report_progress = [&](auto&&...) {
    done = std::clamp(first + unchanged_count, done, count);
    context.report_progress(job.stage, done, count);
    return true;
  };
  Context round_context = context;
  if (context.progress) round_context.progress = report_progress;
  while (first < count) {
    std::atomic<Index> end = count;
    unchanged_count = 0;
    report_progress();
    const ParallelJob round{job.stage, count - first, job.nanoseconds};
    run_workers(round_context, round, [&](const StopFlag& stop) {
      return [&, grow_tree = make_worker(stop)](Index offset) mutable {
        const Index item = first + offset;
        if (item >= end) return;
        grow_tree(item);
        if (!state.is_changed_by(*trees[item])) {
          ++unchanged_count;
          return;
        }
        for (Index old_end = end;
             item < old_end && !end.compare_exchange_weak(old_end, item + 1);) {
        }
      };
    });
    first = end;
    state.add_tree(*trees[first - 1]);
  }
}

}  // namespace weald::detail
