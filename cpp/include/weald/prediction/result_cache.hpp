// The results of expensive query rows, for other rows that reach the same leaves.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include "weald/detail/hash.hpp"
#include "weald/types.hpp"

namespace weald::detail {

/// A 128-bit hash of all that a result depends on.
struct ResultKey {
  std::uint64_t first = 0;
  std::uint64_t second = 0;

  void add(std::uint64_t value) {
    first = mix_bits((first + kGoldenRatio) ^ value);
    second = mix_bits(~second + value * kGoldenRatio);
  }

  void add(std::span<const double> values) {
    add(values.size());
    for (const double value : values) add(std::bit_cast<std::uint64_t>(value));
  }

  void add_name(std::string_view name) {
    for (const char letter : name) add(letter);
  }

  auto operator<=>(const ResultKey&) const = default;
};

/// Thread-safe. It never blocks, because a fork can leave its lock held: a thread that cannot get
/// the lock soon computes the result itself.
class ResultCache {
 public:
  using Result = std::shared_ptr<const std::vector<double>>;

  /// It is emptied when it would hold more than `capacity` doubles.
  explicit ResultCache(Index capacity) : capacity_(capacity) {}

  [[nodiscard]] [[gnu::noinline]] Result find(const ResultKey& key) const {
    const std::unique_lock guard(lock_, std::try_to_lock);
    if (!guard) return {};
    const auto found = results_.find(key);
    return found != results_.end() ? found->second : nullptr;
  }

  [[gnu::noinline]] void insert(const ResultKey& key, std::span<const double> values) const {
    constexpr Index kEntrySize = 20;
    const Index size = std::ssize(values) + kEntrySize;
    if (size > capacity_) return;
    Result result = std::make_shared<const std::vector<double>>(values.begin(), values.end());
    std::map<ResultKey, Result> evicted;  // freed after the lock is released
    const std::unique_lock guard(lock_, std::try_to_lock);
    if (!guard) return;
    if (size_ + size > capacity_) {
      evicted.swap(results_);
      size_ = 0;
    }
    if (results_.emplace(key, std::move(result)).second) size_ += size;
  }

  /// Calls `compute()`, which fills `out`, unless the result is cached.
  template <class Compute>
  void fill_result(const ResultKey& key, std::span<double> out, const Compute& compute) const {
    if (const Result result = find(key)) {
      std::ranges::copy(*result, out.begin());
      return;
    }
    compute();
    insert(key, out);
  }

 private:
  struct SpinLock {
    bool try_lock() {
      constexpr int kMaxAttempts = 10000;
      for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
        if (!is_held.load() && !is_held.exchange(true)) return true;
      }
      return false;
    }
    void unlock() { is_held.store(false); }

    std::atomic<bool> is_held{false};
  };

  Index capacity_;
  mutable SpinLock lock_;
  mutable std::map<ResultKey, Result> results_;
  mutable Index size_ = 0;
};

}  // namespace weald::detail
