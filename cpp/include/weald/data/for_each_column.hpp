// Reads all keys of a table, column by column, on several threads.
#pragma once

#include <algorithm>
#include <span>

#include "weald/data/table.hpp"
#include "weald/detail/buffer.hpp"
#include "weald/detail/parallel.hpp"

namespace weald::detail {

/// Each thread calls `make_worker()` once, and then `worker(column, keys)` on its columns.
/// Neighbouring columns are read together, as they share cache lines in a row-major table.
template <class MakeWorker>
void for_each_column(const Table& table, const Context& context, double nanoseconds_per_cell,
                     const MakeWorker& make_worker) {
  const Index n = table.rows();
  const Index p = table.columns();
  const Index thread_count = context.thread_count();
  const Index max_chunk_size = ceil_div(p, 4 * thread_count);
  const Index chunk_size =
      std::clamp<Index>(std::min(max_chunk_size, (Index{1} << 21) / (n + 1)), 1, 32);
  const Index pitch = n | 8;  // not a power of two, or the columns would share cache sets
  const double cell_count = static_cast<double>(n) * static_cast<double>(p);
  // Each thread gets the same number of nearly equal chunks, which balances the load.
  const Index chunk_count = std::min(p, ceil_div(p, chunk_size * thread_count) * thread_count);
  const ParallelJob job{"reading", chunk_count, cell_count * nanoseconds_per_cell};
  run_workers(context, job, [&](const StopFlag& stop) {
    return [&, worker = make_worker(), keys = Buffer<Key>(chunk_size * pitch)](Index item) mutable {
      const Range columns{item * p / chunk_count, (item + 1) * p / chunk_count};
      table.read({0, n}, columns, keys.data(), 1, pitch);
      for (Index j = 0; j < columns.size(); ++j) {
        stop.throw_if_requested();
        worker(columns.begin + j, std::span<Key>(keys.data() + j * pitch, n));
      }
    };
  });
}

}  // namespace weald::detail
