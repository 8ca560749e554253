// Validates C's arguments and converts them to the core's types. Valid ones allocate nothing.
#pragma once

#include <span>

#include "errors.hpp"
#include "weald/context.hpp"
#include "weald/data/table.hpp"
#include "weald/prediction/survival.hpp"

namespace weald::c {

template <class T>
std::span<T> to_span(T* values, std::size_t count, const char* name) {
  constexpr std::size_t kMaxCount = PTRDIFF_MAX / sizeof(T);
  require(count <= kMaxCount, "the size of ", name, " must be in [0, ", kMaxCount, "], got ",
          static_cast<Index>(count));
  return {count == 0 ? values : require_non_null(values, name), count};
}

inline Table to_table(const weald_table& table, const char* name) {
  static_assert(static_cast<Type>(WEALD_UINT64) == Type::u64);
  require(table.rows >= 0, name, ".rows must be >= 0, got ", table.rows);
  require(table.columns >= 0 && table.columns <= kMaxColumns, name, ".columns must be in [0, ",
          kMaxColumns, "], got ", table.columns);
  require(table.data != nullptr || table.rows == 0, name, ".data is null, but ", name, " has ",
          table.rows, " rows");
  require(table.type >= WEALD_DOUBLE && table.type <= WEALD_UINT64, name,
          ".type must be a weald_type, got ", table.type);
  const auto type = static_cast<Type>(table.type);
  if (table.row_stride == 0 && table.column_stride == 0) {
    return {{table.data, type, table.columns}, table.rows, table.columns, 1};
  }
  require((table.row_stride != 0 || table.rows <= 1) &&
              (table.column_stride != 0 || table.columns <= 1),
          name, " must have both strides or neither, got row_stride=", table.row_stride,
          " and column_stride=", table.column_stride);
  return {{table.data, type, table.row_stride}, table.rows, table.columns, table.column_stride};
}

inline Context to_context(const weald_context* context) {
  if (context == nullptr) return {};
  require_at_least("threads", context->threads, 0);
  if (context->progress == nullptr) return {.threads = context->threads};
  return {context->threads, [context](const char* stage, Index done, Index total) {
            return context->progress(context->user_data, stage, done, total) == 0;
          }};
}

inline Curve to_curve(int curve) {
  static_assert(static_cast<Curve>(WEALD_CUMULATIVE_HAZARD) == Curve::cumulative_hazard);
  require(curve >= 0 && curve <= WEALD_CUMULATIVE_HAZARD, "curve must be a weald_curve, got ",
          curve);
  return static_cast<Curve>(curve);
}

/// Requires `buffer` to hold `rows` × `width` elements.
inline void require_capacity(const void* buffer, const char* name, std::size_t capacity,
                             std::size_t rows, std::size_t width = 1) {
  if (rows == 0 || width == 0) return;
  require<BufferTooSmall>(capacity / width >= rows, name, " must hold ", rows, " x ", width,
                          " elements, but its capacity is ", capacity);
  require_non_null(buffer, name);
}

}  // namespace weald::c
