// A hash of a table's values, independent of their type and layout.
#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "weald/data/for_each_column.hpp"
#include "weald/data/nonzero_reader.hpp"
#include "weald/detail/hash.hpp"

namespace weald::detail {

inline std::uint64_t hash_cell(Key key, std::uint64_t row) {
  return mix_bits(key + (row + 1) * kGoldenRatio);
}

/// A table's fingerprint is the sum over its columns, so the processing order does not matter.
inline std::uint64_t compute_column_fingerprint(Index column, std::span<const Key> keys) {
  std::uint64_t sum = 0;
  for (std::size_t row = 0; row < keys.size(); ++row) sum += hash_cell(keys[row], row);
  return mix_bits(column, sum);
}

/// Corrects the sum of a column of zeros by each non-zero cell.
inline std::uint64_t compute_sparse_fingerprint(const Table& table, const Context& context) {
  std::uint64_t zero_sum = 0;
  for (Index row = 0; row < table.rows(); ++row) zero_sum += hash_cell(kZeroKey, row);
  std::vector<std::uint64_t> column_sums(table.columns(), zero_sum);
  NonzeroReader(table, {}).for_each_cell(context, [&](const Cell& cell) {
    column_sums[cell.column] += hash_cell(cell.key, cell.row) - hash_cell(kZeroKey, cell.row);
  });
  std::uint64_t sum = 0;
  for (Index j = 0; j < table.columns(); ++j) sum += mix_bits(j, column_sums[j]);
  return sum;
}

inline std::uint64_t compute_fingerprint(const Table& table, const Context& context = {}) {
  if (table.is_sparse()) return compute_sparse_fingerprint(table, context);
  std::atomic<std::uint64_t> sum{0};
  for_each_column(table, context, 3, [&] {
    return [&](Index column, std::span<const Key> keys) {
      sum += compute_column_fingerprint(column, keys);
    };
  });
  return sum;
}

}  // namespace weald::detail
