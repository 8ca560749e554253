// Portable vectors, and the choice of instruction set at run time.
//
// A kernel is written once, as a template on its number of lanes. Lanes never exchange
// floating-point values, so every width gives the same bits.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>

// Code that handles vectors must be inlined into its caller to share its instruction set.
#define WEALD_KERNEL __attribute__((always_inline))
#define WEALD_INLINE WEALD_KERNEL inline

namespace weald::detail::simd {

template <class T, int kLanes>
struct VectorOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias
  typedef T Type __attribute__((vector_size(kLanes * sizeof(T))));
};

template <class T, int kLanes>
using Vector = typename VectorOf<T, kLanes>::Type;
template <int kLanes>
using Floats = Vector<float, kLanes>;
template <int kLanes>
using Ints = Vector<std::int32_t, kLanes>;

inline constexpr int kMaxLanes = 8;

template <class V, class T>
WEALD_INLINE V load(const T* source) {
  V value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

template <class V, class T>
WEALD_INLINE void store(T* destination, const V& value) {
  std::memcpy(destination, &value, sizeof value);
}

template <class V, class T>
WEALD_INLINE V splat(T value) {
  return value - V{};  // subtracting zero is exact, so it folds to a broadcast
}

template <class V>
WEALD_INLINE V min(const V& a, const V& b) {
  return a < b ? a : b;
}

template <class V>
WEALD_INLINE V max(const V& a, const V& b) {
  return a > b ? a : b;
}

/// Calls `function.operator()<V>(first)` to cover `float_count`, a multiple of four, with vectors.
template <int kLanes, class Function>
WEALD_INLINE void for_each_vector(std::ptrdiff_t float_count, const Function& function) {
  std::ptrdiff_t first = 0;
  for (; first + kLanes <= float_count; first += kLanes) {
    function.template operator()<Floats<kLanes>>(first);
  }
  if (kLanes > 4 && first < float_count) function.template operator()<Floats<4>>(first);
}

/// Copies a multiple of four floats inline, which is faster than `memcpy` for short records.
template <int kLanes = 4>
WEALD_INLINE void copy(const float* source, std::ptrdiff_t float_count, float* destination) {
  for_each_vector<kLanes>(float_count, [=]<class V>(std::ptrdiff_t first) WEALD_KERNEL {
    store(destination + first, load<V>(source + first));
  });
}

/// The minimum of four or eight integers.
template <class V>
WEALD_INLINE auto reduce_min(const V& v) {
  auto quad = __builtin_shufflevector(v, v, 0, 1, 2, 3);
  if constexpr (sizeof v > sizeof quad) quad = min(quad, __builtin_shufflevector(v, v, 4, 5, 6, 7));
  quad = min(quad, __builtin_shufflevector(quad, quad, 2, 3, 0, 1));
  return std::min(+quad[0], +quad[1]);
}

template <class V>
WEALD_INLINE auto reduce_max(const V& v) {
  return ~reduce_min(~v);
}

/// Packs eight comparison results into the bits of a byte.
WEALD_INLINE unsigned to_bitmask(const Ints<4>& low, const Ints<4>& high) {
#ifdef __SSE2__
  return __builtin_ia32_movmskps(load<Floats<4>>(&low)) |
         __builtin_ia32_movmskps(load<Floats<4>>(&high)) << 4;
#else
  const Ints<4> flags = (low & Ints<4>{1, 2, 4, 8}) | (high & Ints<4>{16, 32, 64, 128});
  const auto halves = load<Vector<std::uint64_t, 2>>(&flags);
  const std::uint64_t pairs = halves[0] | halves[1];
  return static_cast<unsigned>(pairs | pairs >> 32);
#endif
}

/// Reads four floats for each lane, `stride` floats apart, as four vectors across the lanes.
template <int kLanes>
WEALD_INLINE void load_transposed(const float* source, std::ptrdiff_t stride,
                                  Floats<kLanes>* destination) {
  using Quad = Floats<4>;
  if constexpr (kLanes == 4) {
    const auto a = load<Quad>(source);
    const auto b = load<Quad>(source + stride);
    const auto c = load<Quad>(source + 2 * stride);
    const auto d = load<Quad>(source + 3 * stride);
    const Quad ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
    const Quad ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
    const Quad cd_low = __builtin_shufflevector(c, d, 0, 4, 1, 5);
    const Quad cd_high = __builtin_shufflevector(c, d, 2, 6, 3, 7);
    destination[0] = __builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5);
    destination[1] = __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7);
    destination[2] = __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5);
    destination[3] = __builtin_shufflevector(ab_high, cd_high, 2, 3, 6, 7);
  } else {
    using V = Floats<8>;
    V row[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      row[i] =
          __builtin_shufflevector(load<Quad>(source + i * stride),
                                  load<Quad>(source + (i + 4) * stride), 0, 1, 2, 3, 4, 5, 6, 7);
    }
    const V ab_low = __builtin_shufflevector(row[0], row[1], 0, 8, 1, 9, 4, 12, 5, 13);
    const V ab_high = __builtin_shufflevector(row[0], row[1], 2, 10, 3, 11, 6, 14, 7, 15);
    const V cd_low = __builtin_shufflevector(row[2], row[3], 0, 8, 1, 9, 4, 12, 5, 13);
    const V cd_high = __builtin_shufflevector(row[2], row[3], 2, 10, 3, 11, 6, 14, 7, 15);
    destination[0] = __builtin_shufflevector(ab_low, cd_low, 0, 1, 8, 9, 4, 5, 12, 13);
    destination[1] = __builtin_shufflevector(ab_low, cd_low, 2, 3, 10, 11, 6, 7, 14, 15);
    destination[2] = __builtin_shufflevector(ab_high, cd_high, 0, 1, 8, 9, 4, 5, 12, 13);
    destination[3] = __builtin_shufflevector(ab_high, cd_high, 2, 3, 10, 11, 6, 7, 14, 15);
  }
}

/// `baseline` is SSE2 on x86-64 and NEON on Arm.
enum class Level : std::uint8_t { baseline, avx2 };

inline Level detect_best_level() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) return Level::avx2;
#endif
  return Level::baseline;
}

inline std::atomic<Level> active_level{detect_best_level()};

/// Caps the instruction set, which changes the speed and nothing else.
inline void limit_level(Level level) { active_level = std::min(level, detect_best_level()); }

template <class Kernel>
__attribute__((flatten, noinline)) void run_baseline(const Kernel& kernel) {
  kernel.template operator()<4>();
}

#ifdef __x86_64__
template <class Kernel>
__attribute__((target("avx2,bmi,bmi2"), flatten, noinline)) void run_avx2(const Kernel& kernel) {
  kernel.template operator()<8>();
}
#endif

/// Runs `[&]<int kLanes>() WEALD_KERNEL {...}` with the widest vectors of this processor.
template <class Kernel>
void dispatch(const Kernel& kernel) {
#ifdef __x86_64__
  if (active_level.load(std::memory_order_relaxed) == Level::avx2) {
    run_avx2(kernel);
    return;
  }
#endif
  run_baseline(kernel);
}

}  // namespace weald::detail::simd
