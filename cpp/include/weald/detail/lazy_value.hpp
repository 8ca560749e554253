// A value that is derived from its owner on first use.
#pragma once

#include <atomic>
#include <memory>

namespace weald::detail {

/// Thread-safe. Copying or assigning the owner discards the value, because the owner may then be
/// modified. There is no lock, which a fork or a reentrant progress callback could deadlock:
/// threads that race each compute the value, and all use the first result.
template <class T>
class LazyValue {
 public:
  LazyValue() = default;
  LazyValue(const LazyValue& /*other*/) noexcept {}
  LazyValue& operator=(const LazyValue& other) noexcept {
    if (this == &other) return *this;
    delete value_.exchange(nullptr);
    owner_ = nullptr;
    return *this;
  }
  ~LazyValue() { delete value_.load(); }

  template <class Compute>
  // NOLINTNEXTLINE(misc-no-recursion): one level, to the owner
  const T& get_or_compute(const Compute& compute) const {
    if (owner_ != nullptr) return owner_->get_or_compute(compute);
    const T* current = value_.load();
    if (current != nullptr) return *current;
    // NOLINTNEXTLINE(modernize-make-unique): that would move the value
    std::unique_ptr<const T> computed(new T(compute()));
    return value_.compare_exchange_strong(current, computed.get()) ? *computed.release() : *current;
  }

  /// Null until the value is computed.
  [[nodiscard]] const T* find() const { return (owner_ != nullptr ? owner_ : this)->value_.load(); }

  /// Uses the equal value of `owner`, which must outlive this. Call it before other threads do.
  void share(const LazyValue& owner) const { owner_ = &owner; }

 private:
  mutable const LazyValue* owner_ = nullptr;
  mutable std::atomic<const T*> value_{nullptr};
};

}  // namespace weald::detail
