// Scratch objects that outlive a call, because creating them takes longer than using them.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <tuple>

namespace weald::detail {

/// Thread-safe without a lock. A copy starts empty.
template <class T>
class Pool {
 public:
  Pool() = default;
  Pool(const Pool& /*other*/) noexcept {}
  // NOLINTNEXTLINE(*-self-assignment): nothing is assigned
  Pool& operator=(const Pool& /*other*/) noexcept { return *this; }
  ~Pool() {
    for (auto& slot : slots_) delete slot.load();
  }

  /// A stored object, or else a new one.
  std::unique_ptr<T> acquire() const {
    for (auto& slot : slots_) {
      if (T* stored = slot.exchange(nullptr)) return std::unique_ptr<T>(stored);
    }
    return std::make_unique<T>();
  }

  /// Takes the object, unless the pool is full.
  void release(std::unique_ptr<T>& object) const {
    for (auto slot = slots_.begin(); object && slot != slots_.end(); ++slot) {
      T* expected = nullptr;
      if (slot->compare_exchange_strong(expected, object.get())) std::ignore = object.release();
    }
  }

 private:
  mutable std::array<std::atomic<T*>, 8> slots_{};
};

}  // namespace weald::detail
