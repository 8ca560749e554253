// A non-owning view of covariates of any numeric type and memory layout.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <type_traits>

#include "weald/data/key.hpp"
#include "weald/types.hpp"

namespace weald {

enum class Type : std::uint8_t { f64, f32, i8, u8, i16, u16, i32, u32, i64, u64 };

namespace detail {

constexpr Type make_type(std::size_t bytes, bool is_float, bool is_signed) {
  if (is_float) return bytes == 8 ? Type::f64 : Type::f32;
  return static_cast<Type>(static_cast<int>(Type::i8) + 2 * std::countr_zero(bytes) +
                           (is_signed ? 0 : 1));
}

}  // namespace detail

/// Borrowed values, `stride` elements apart.
struct Column {
  const void* data = nullptr;
  Type type = Type::f64;
  Index stride = 1;

  template <class T>
    requires std::is_arithmetic_v<T> && (sizeof(T) <= 8)
  static Column of(const T* data, Index stride = 1) {
    return {data, detail::make_type(sizeof(T), std::is_floating_point_v<T>, std::is_signed_v<T>),
            stride};
  }

  template <class Function>
  auto visit(const Function& function) const {
    switch (type) {
      case Type::f32:
        return function(static_cast<const float*>(data));
      case Type::i8:
        return function(static_cast<const std::int8_t*>(data));
      case Type::u8:
        return function(static_cast<const std::uint8_t*>(data));
      case Type::i16:
        return function(static_cast<const std::int16_t*>(data));
      case Type::u16:
        return function(static_cast<const std::uint16_t*>(data));
      case Type::i32:
        return function(static_cast<const std::int32_t*>(data));
      case Type::u32:
        return function(static_cast<const std::uint32_t*>(data));
      case Type::i64:
        return function(static_cast<const std::int64_t*>(data));
      case Type::u64:
        return function(static_cast<const std::uint64_t*>(data));
      case Type::f64:
        break;
    }
    return function(static_cast<const double*>(data));
  }
};

/// Compressed sparse rows or columns, with sorted indices. Absent entries are zero.
struct Compressed {
  /// A pointer to any numeric type converts to this.
  struct Values : Column {
    Values() : Column{} {}
    Values(const void* first, Type value_type) : Column{first, value_type} {}
    template <class T>
    Values(const T* first) : Column(Column::of(first)) {}  // NOLINT(*-explicit-*): a view of it
  };

  const std::int64_t* starts = nullptr;
  const std::int32_t* indices = nullptr;
  Values values{};
  bool by_rows = false;

  /// Writes the key of each of these entries to `out`.
  void read_keys(Range entries, detail::Key* out) const {
    values.visit([=](const auto* data) {
      std::transform(data + entries.begin, data + entries.end, out,
                     [](auto value) { return detail::to_key(static_cast<double>(value)); });
    });
  }
};

/// NaN is a missing value. A categorical column holds the codes 0, 1, ... of its levels.
class Table {
  using Key = detail::Key;

 public:
  /// Cell (i, j) is element `i * first.stride + j * column_stride` of `first`.
  Table(Column first, Index rows, Index columns, Index column_stride)
      : rows_(rows), columns_(columns), first_(first), column_stride_(column_stride) {}
  Table(std::span<const Column> columns, Index rows)
      : rows_(rows), columns_(std::ssize(columns)), separate_(columns) {}
  Table(Compressed sparse, Index rows, Index columns)
      : rows_(rows), columns_(columns), sparse_(sparse) {}

  /// Borrows a dense Eigen matrix, map or block.
  template <class Derived>
    requires requires(const Derived& matrix) { matrix.data(); }
  Table(const Eigen::DenseBase<Derived>& matrix)  // NOLINT(*-explicit-*): a view of it
      : Table(Column::of(matrix.derived().data(), matrix.derived().rowStride()), matrix.rows(),
              matrix.cols(), matrix.derived().colStride()) {}

  template <class T>
  static Table row_major(const T* data, Index rows, Index columns) {
    return {Column::of(data, columns), rows, columns, 1};
  }
  template <class T>
  static Table column_major(const T* data, Index rows, Index columns) {
    return {Column::of(data), rows, columns, rows};
  }

  [[nodiscard]] Index rows() const { return rows_; }
  [[nodiscard]] Index columns() const { return columns_; }
  [[nodiscard]] bool is_sparse() const { return sparse_.starts != nullptr; }
  [[nodiscard]] bool has_sparse_rows() const { return is_sparse() && sparse_.by_rows; }
  /// Valid if `is_sparse()`.
  [[nodiscard]] const Compressed& sparse() const { return sparse_; }

  [[nodiscard]] Index count_stored_cells() const {
    if (!is_sparse()) return rows_ * columns_;
    return sparse_.starts[sparse_.by_rows ? rows_ : columns_] - sparse_.starts[0];
  }

  /// Writes the key of each cell of a tile to `out[i * row_step + j * column_step]`.
  [[gnu::noinline]] void read(Range rows, Range columns, Key* out, Index row_step,
                              Index column_step) const {
    if (is_sparse()) {
      if (sparse_.by_rows) {
        read_sparse(rows, columns, out, row_step, column_step);
      } else {
        read_sparse(columns, rows, out, column_step, row_step);
      }
    } else if (separate_.empty()) {
      read_dense(first_, column_stride_, rows, columns, out, row_step, column_step);
    } else {
      for (Index j = 0; j < columns.size(); ++j) {
        read_dense(separate_[columns.begin + j], 0, rows, {0, 1}, out + j * column_step, row_step,
                   0);
      }
    }
  }

  /// Calls `function(get_key)`, where `get_key(row)` reads one column at random.
  template <class Function>
  auto visit_column(Index column, const Function& function) const {
    if (is_sparse()) {
      return function([this, column](Index row) {
        Key key = detail::kMissingKey;
        read({row, row + 1}, {column, column + 1}, &key, 0, 0);
        return key;
      });
    }
    const Column& source = separate_.empty() ? first_ : separate_[column];
    return source.visit([&](const auto* data) {
      return function([values = data + column * column_stride_, stride = source.stride](Index row) {
        return detail::to_key(static_cast<double>(values[row * stride]));
      });
    });
  }

  [[nodiscard]] Key key(Index row, Index column) const {
    if (first_.data == nullptr || first_.type != Type::f64) return convert_key(row, column);
    const auto* values = static_cast<const double*>(first_.data);
    return detail::to_key(values[row * first_.stride + column * column_stride_]);
  }

 private:
  /// Out of line, so that the double-precision case is small enough to inline in a traversal.
  [[nodiscard, gnu::noinline]] Key convert_key(Index row, Index column) const {
    return visit_column(column, [row](const auto& get_key) { return get_key(row); });
  }

  static void read_dense(const Column& source, Index column_stride, Range rows, Range columns,
                         Key* out, Index row_step, Index column_step) {
    const Index origin = rows.begin * source.stride + columns.begin * column_stride;
    struct Axis {
      Index size, in_step, out_step;
    };
    Axis outer{rows.size(), source.stride, row_step};
    Axis inner{columns.size(), column_stride, column_step};
    // The inner loop must not miss the cache at each step, as only the outer one prefetches.
    if (inner.size == 1 ? std::abs(outer.in_step) <= 4
                        : std::abs(inner.in_step) > std::abs(outer.in_step)) {
      std::swap(outer, inner);
    }
    source.visit([=](const auto* data) {
      for (Index a = 0; a < outer.size; ++a) {
        const auto* input = data + origin + a * outer.in_step;
        __builtin_prefetch(data + origin + std::min(a + 32, outer.size - 1) * outer.in_step);
        Key* output = out + a * outer.out_step;
        for (Index b = 0; b < inner.size; ++b) {
          output[b * inner.out_step] =
              detail::to_key(static_cast<double>(input[b * inner.in_step]));
        }
      }
    });
  }

  void read_sparse(Range major, Range minor, Key* out, Index major_step, Index minor_step) const {
    for (Index a = major.begin; a < major.end; ++a) {
      Key* line = out + (a - major.begin) * major_step;
      for (Index b = 0; b < minor.size(); ++b) line[b * minor_step] = detail::kZeroKey;
      const std::int32_t* end = sparse_.indices + sparse_.starts[a + 1];
      const std::int32_t* entry = sparse_.indices + sparse_.starts[a];
      for (entry = std::lower_bound(entry, end, minor.begin); entry < end && *entry < minor.end;
           ++entry) {
        const Index i = entry - sparse_.indices;
        sparse_.read_keys({i, i + 1}, &line[(*entry - minor.begin) * minor_step]);
      }
    }
  }

  Index rows_;
  Index columns_;
  Column first_{};
  Index column_stride_ = 0;
  std::span<const Column> separate_;
  Compressed sparse_{};
};

}  // namespace weald
