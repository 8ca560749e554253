// A rank for each cell of a table, in the narrowest type that holds them.
#pragma once

#include <algorithm>
#include <cstdint>

#include "weald/detail/buffer.hpp"
#include "weald/detail/parallel.hpp"

namespace weald::detail {

/// Ranks in one memory layout.
class RankGrid {
 public:
  RankGrid() = default;
  RankGrid(int bytes, Index cell_count, Index row_stride, Index column_stride)
      : bytes_(bytes),
        row_stride_(row_stride),
        column_stride_(column_stride),
        storage_((cell_count + kPadding) * bytes) {
    std::fill_n(storage_.data() + cell_count * bytes, kPadding * bytes, std::byte{0});
  }

  [[nodiscard]] bool empty() const { return bytes_ == 0; }
  [[nodiscard]] int bytes() const { return bytes_; }
  [[nodiscard]] Index row_stride() const { return row_stride_; }
  [[nodiscard]] Index column_stride() const { return column_stride_; }
  [[nodiscard]] bool is_row_major() const { return row_stride_ > 1; }

  /// Calls `function` with a pointer of the ranks' own type.
  template <class Function>
  [[gnu::always_inline]] void visit(const Function& function) const {
    const void* data = storage_.data();
    if (bytes_ == 1) {
      function(static_cast<const std::uint8_t*>(data));
    } else if (bytes_ == 2) {
      function(static_cast<const std::uint16_t*>(data));
    } else {
      function(static_cast<const std::uint32_t*>(data));
    }
  }

  template <class Function>
  void write(const Function& function) {
    visit([&]<class Rank>(const Rank*) { function(reinterpret_cast<Rank*>(storage_.data())); });
  }

  [[nodiscard]] std::uint32_t get_rank(Index row, Index column) const {
    std::uint32_t rank = 0;
    visit([&](const auto* ranks) { rank = ranks[row * row_stride_ + column * column_stride_]; });
    return rank;
  }

  /// A copy in the other layout.
  [[nodiscard]] RankGrid transpose(Index n, Index p, const Context& context) const {
    constexpr Index kChunkSize = 64;
    RankGrid copy(bytes_, n * p, is_row_major() ? 1 : p, is_row_major() ? n : 1);
    copy.write([&]<class Rank>(Rank* destination) {
      const auto* source = reinterpret_cast<const Rank*>(storage_.data());
      const ParallelJob job{"reading", ceil_div(n, kChunkSize), static_cast<double>(n * p)};
      parallel_for(context, job, [&](Index chunk) {
        const Range rows = Range::make_chunk(chunk, kChunkSize, n);
        if (is_row_major()) {
          transpose_tile(source + rows.begin * p, p, p, rows.size(), destination + rows.begin, n);
        } else {
          transpose_tile(source + rows.begin, n, rows.size(), p, destination + rows.begin * p, p);
        }
      });
    });
    return copy;
  }

  /// Reads `line_count` lines of `line_size` ranks, which become the columns of `destination`.
  template <class Rank>
  static void transpose_tile(const Rank* source, Index source_pitch, Index line_size,
                             Index line_count, Rank* destination, Index destination_pitch) {
    for (Index line = 0; line < line_count; ++line) {
      for (Index i = 0; i < line_size; ++i) {
        destination[i * destination_pitch + line] = source[line * source_pitch + i];
      }
    }
  }

 private:
  static constexpr Index kPadding = 8;  // a vector load may start at the last cell

  int bytes_ = 0;
  Index row_stride_ = 0;
  Index column_stride_ = 0;
  Buffer<std::byte> storage_;
};

}  // namespace weald::detail
