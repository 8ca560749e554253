// Named, typed values: the parameters of a model, and their conversion from the lists of doubles
// in which the model file and the C interface pass them.
#pragma once

#include <cmath>
#include <map>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "weald/detail/checks.hpp"
#include "weald/options.hpp"

namespace weald {

using ParameterValue = std::variant<bool, Index, double, std::vector<Index>, std::vector<double>>;
using Parameters = std::map<std::string, ParameterValue>;

namespace detail {

/// The range of the integers that convert to `T`.
template <class T>
inline constexpr std::pair<Index, Index> kIntegerRange{0, Index{1} << 53};
template <>
inline constexpr std::pair<Index, Index> kIntegerRange<bool>{0, 1};
template <>
inline constexpr std::pair<Index, Index> kIntegerRange<std::int8_t>{-1, 1};
template <>
inline constexpr std::pair<Index, Index> kIntegerRange<ClassBalance>{0, 2};

/// Converts `values` to the type of `target`, which is unchanged on failure.
template <class T>
void assign_numbers(std::string_view name, std::span<const double> values, T& target) {
  require(values.size() == 1, name, " must have 1 value, got ", values.size());
  const double value = values[0];
  require(std::isfinite(value), name, " must be finite, got ", value);
  if constexpr (std::is_floating_point_v<T>) {
    target = value;
  } else {
    const auto [min, max] = kIntegerRange<T>;
    require(value >= static_cast<double>(min) && value <= static_cast<double>(max) &&
                value == std::floor(value),
            name, " must be an integer in [", min, ", ", max, "], got ", value);
    target = static_cast<T>(static_cast<Index>(value));
  }
}

template <class T>
void assign_numbers(std::string_view name, std::span<const double> values, std::vector<T>& target) {
  std::vector<T> converted(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    assign_numbers(name, values.subspan(i, 1), converted[i]);
  }
  target = std::move(converted);
}

inline std::vector<double> to_numbers(const ParameterValue& parameter) {
  return std::visit(
      []<class T>(const T& value) {
        if constexpr (std::is_arithmetic_v<T>) {
          return std::vector{static_cast<double>(value)};
        } else {
          return std::vector<double>(value.begin(), value.end());
        }
      },
      parameter);
}

/// Appends to a comma-separated list, for an error message.
inline void append_name(std::string& list, std::string_view name) {
  list.append(list.empty() ? "" : ", ").append(name);
}

}  // namespace detail
}  // namespace weald
