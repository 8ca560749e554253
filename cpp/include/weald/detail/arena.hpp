// Memory for many small, immutable arrays that are read together, in few huge pages.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <type_traits>
#include <utility>
#include <vector>

#include "weald/detail/buffer.hpp"

namespace weald::detail {

/// Thread-safe. It frees nothing until it is destroyed.
class Arena {
 public:
  void* allocate(std::size_t bytes) {
    const Index size = ceil_div(static_cast<Index>(bytes), kAlignment) * kAlignment;
    const std::scoped_lock lock(mutex_);
    total_size_ += size;
    // Until huge pages are worthwhile, and for large arrays, nothing is reserved in advance.
    if (total_size_ < kChunkSize / 4 || size > kChunkSize / 16)
      return chunks_.emplace_back(size).data();
    if (size > free_size_) {
      next_ = chunks_.emplace_back(kChunkSize).data();
      free_size_ = kChunkSize;
    }
    free_size_ -= size;
    return std::exchange(next_, next_ + size);
  }

 private:
  static constexpr Index kAlignment = alignof(std::max_align_t);
  static constexpr auto kChunkSize = static_cast<Index>(kHugePage);

  std::mutex mutex_;
  std::vector<Buffer<char>> chunks_;
  char* next_ = nullptr;
  Index free_size_ = 0;
  Index total_size_ = 0;
};

/// Keeps its arena alive. Without one, as in the copy of a container, it uses the heap.
template <class T>
struct ArenaAllocator {
  using value_type = T;
  using propagate_on_container_move_assignment = std::true_type;
  using propagate_on_container_swap = std::true_type;

  std::shared_ptr<Arena> arena;

  ArenaAllocator() = default;
  explicit ArenaAllocator(std::shared_ptr<Arena> source) : arena(std::move(source)) {}
  template <class U>
  ArenaAllocator(const ArenaAllocator<U>& other) : arena(other.arena) {}  // NOLINT(*-explicit-*)

  T* allocate(std::size_t count) {
    return arena ? static_cast<T*>(arena->allocate(count * sizeof(T)))
                 : std::allocator<T>().allocate(count);
  }
  void deallocate(T* memory, std::size_t count) {
    if (!arena) std::allocator<T>().deallocate(memory, count);
  }
  [[nodiscard]] ArenaAllocator select_on_container_copy_construction() const { return {}; }
  bool operator==(const ArenaAllocator&) const = default;
};

}  // namespace weald::detail
