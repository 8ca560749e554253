// Finds the best threshold inside the bins that meet at the best edge.
#pragma once

#include <span>

#include "weald/splitting/split.hpp"
#include "weald/splitting/threshold_search.hpp"

namespace weald::detail {

class ThresholdRefiner {
 public:
  /// Searches the rows of the window again, and narrows it, until the search is exact. `keys` are
  /// those of the split's column, and `search` has its monotone direction in the first lane.
  [[gnu::noinline]] void refine(Split& split, SearchWindow& window,
                                std::span<const std::uint32_t> keys, const Labels& labels,
                                ThresholdSearch& search) {
    FeatureBatch& batch = search.batch;
    batch.reset(1);
    const auto load = [&](Index first, Index count) {
      for (Index i = 0; i < count; ++i) batch.key(i, 0) = keys[selected_[first + i]];
    };
    while (const Index row_count = select_rows(window, keys, labels)) {
      if (search.can_sort(row_count)) {
        load(0, row_count);
        search.search_rows(row_count, records_.data(), &window);
      } else {
        search.measure_ranges(row_count, load);
        search.bins.set_uniform(batch, search.choose_bin_count(row_count), nullptr, 0);
        search.search_bins(row_count, records_.data(), &window, load);
      }
      if (search.gains()[0] > split.gain) copy_threshold(search, 0, split);
      if (search.inexact_lanes() == 0) return;
      search.narrow_window(0, window);
    }
  }

  static void copy_threshold(const ThresholdSearch& search, Index lane, Split& split) {
    split.gain = search.gains()[lane];
    split.lower = static_cast<std::uint32_t>(search.threshold(lane));
    split.missing_left = search.is_missing_left(lane);
  }

 private:
  Index select_rows(const SearchWindow& window, std::span<const std::uint32_t> keys,
                    const Labels& labels) {
    if (window.low > window.high) return 0;
    selected_.ensure_capacity(std::ssize(keys) + 1);
    std::uint32_t* selected = selected_.data();
    const auto low = static_cast<std::uint32_t>(window.low);
    const auto span = static_cast<std::uint32_t>(window.high - window.low);
    Index count = 0;
#pragma GCC unroll 4
    for (std::size_t i = 0; i < keys.size(); ++i) {
      selected[count] = static_cast<std::uint32_t>(i);
      count += keys[i] - low <= span ? 1 : 0;
    }
    const Index stride = labels.stride();
    records_.ensure_capacity(count * stride);
    for (Index i = 0; i < count; ++i) {
      simd::copy(labels.record(selected[i]), stride, &records_[i * stride]);
    }
    return count;
  }

  Buffer<std::uint32_t> selected_;
  Buffer<float> records_;
};

}  // namespace weald::detail
