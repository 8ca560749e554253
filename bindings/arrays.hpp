// Zero-copy conversions between NumPy arrays and the core's views and results.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "weald/detail/checks.hpp"

namespace weald::python {

using namespace detail;

namespace py = pybind11;
using py::literals::operator""_a;

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;
using DoubleArray = Array<double>;
using IndexArray = Array<std::uint32_t>;

template <class T>
std::span<const T> as_span(const Array<T>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

/// A vector counts as one column.
inline MatrixView as_matrix_view(const DoubleArray& array) {
  require(array.ndim() == 1 || array.ndim() == 2, "an array must have 1 or 2 dimensions, got ",
          array.ndim());
  return {array.data(), array.shape(0), array.ndim() == 2 ? array.shape(1) : 1};
}

template <class Owner>
py::array move_to_array(Owner values, std::vector<Index> shape) {
  auto owner = std::make_unique<Owner>(std::move(values));
  const auto* data = owner->data();
  const py::capsule base(owner.get(), [](void* pointer) { delete static_cast<Owner*>(pointer); });
  std::ignore = owner.release();
  return {std::move(shape), data, base};
}

template <class T>
py::array to_array(std::vector<T> values) {
  const Index size = std::ssize(values);
  return move_to_array(std::move(values), {size});
}

inline py::array to_array(Matrix values) {
  std::vector<Index> shape{values.rows(), values.cols()};
  return move_to_array(std::move(values), std::move(shape));
}

/// A read-only view of memory that `owner` keeps alive.
template <class T>
py::array borrow_array(const T* data, std::vector<Index> shape, const py::object& owner) {
  py::array array(std::move(shape), data, owner);
  array.attr("setflags")("write"_a = false);
  return array;
}

}  // namespace weald::python
