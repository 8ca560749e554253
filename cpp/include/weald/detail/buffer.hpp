// Uninitialised, cache-aligned storage for the large arrays that are read at random.
#pragma once

#include <cstddef>
#include <memory>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "weald/types.hpp"

namespace weald::detail {

inline constexpr std::size_t kHugePage = std::size_t{1} << 21;

/// Call this before the first write. With 4 KB pages, most random reads miss the TLB.
inline void prefer_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] std::size_t bytes) {
#ifdef __linux__
  if (std::align(kHugePage, kHugePage, memory, bytes) != nullptr) {
    madvise(memory, bytes, MADV_HUGEPAGE);
  }
#endif
}

/// Call this before freeing a large array, whose pages malloc may otherwise keep for long.
inline void release_pages([[maybe_unused]] void* memory, [[maybe_unused]] std::size_t bytes) {
#ifdef __linux__
  if (std::align(kHugePage, kHugePage, memory, bytes) != nullptr) {
    madvise(memory, bytes / kHugePage * kHugePage, MADV_DONTNEED);
  }
#endif
}

template <class Container>
void reserve_large(Container& container, std::size_t size) {
  container.reserve(size);
  prefer_huge_pages(container.data(), size * sizeof(*container.data()));
}

template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index size) { ensure_capacity(size); }

  /// Growing discards the contents.
  void ensure_capacity(Index size) {
    if (size > capacity_) allocate(size);
  }

  [[nodiscard]] Index capacity() const { return capacity_; }
  [[nodiscard]] T* data() { return data_.get(); }
  [[nodiscard]] const T* data() const { return data_.get(); }
  T& operator[](Index i) { return data_.get()[i]; }
  const T& operator[](Index i) const { return data_.get()[i]; }

 private:
  static constexpr std::size_t kCacheLine = 64;
  /// Smaller buffers include those of a prediction, which the next call reuses.
  static constexpr std::size_t kMinReleasedBytes = 3 * kHugePage;

  static std::align_val_t get_alignment(std::size_t bytes) {
    return std::align_val_t{bytes >= kHugePage ? kHugePage : kCacheLine};
  }

  struct Deleter {
    std::size_t bytes;
    [[gnu::noinline]] void operator()(T* memory) const {
      if (bytes >= kMinReleasedBytes) release_pages(static_cast<void*>(memory), bytes);
      ::operator delete(static_cast<void*>(memory), get_alignment(bytes));
    }
  };

  [[gnu::noinline]] void allocate(Index size) {
    data_.reset();
    capacity_ = 0;
    const std::size_t bytes = static_cast<std::size_t>(size) * sizeof(T);
    data_ = {static_cast<T*>(::operator new(bytes, get_alignment(bytes))), Deleter{bytes}};
    capacity_ = size;
    prefer_huge_pages(static_cast<void*>(data_.get()), bytes);
  }

  std::unique_ptr<T, Deleter> data_{nullptr, Deleter{}};
  Index capacity_ = 0;
};

}  // namespace weald::detail
