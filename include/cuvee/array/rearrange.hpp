// Copies that move elements about: rolling, joining and gathering.
#pragma once

#include <cuvee/array/reduce.hpp>

namespace cuvee {
namespace detail {

/// Reads `data` at an offset, plus an index along one axis.
template <class T>
struct Gather {
  __device__ T operator()(Index offset, std::integral auto index) const {
    const auto place = Index(index);
    return data[offset + (place < 0 ? place + extent : place) * stride];
  }

  const T* data;
  Index extent, stride;
};

void check_indices(const ArrayLike auto& indices, const Shape& shape, int axis) {
  static_assert(std::is_integral_v<ValueOf<std::remove_cvref_t<decltype(indices)>>>);
  if (any(indices < -shape[axis] || indices >= shape[axis]).item())
    reject("an index is out of range for axis ", axis, " of an array of shape ", shape);
}

/// `strides` are those of the source over `shape`, with 0 where the indices choose.
template <class T>
Array<T> gather(const Array<T>& source, int axis, const Shape& shape, const Shape& strides,
                const ArrayLike auto& indices) {
  auto offsets = positions(shape);
  offsets.operands[1].strides = strides;
  return map(Gather<T>{source.data(), source.shape()[axis], source.strides()[axis]}, offsets,
             indices);
}

template <class T>
void roll_into(const Array<T>& target, const Array<T>& source, Index shift, int axis) {
  const Index extent = source.shape(axis);
  if (source.empty()) return;
  shift = (shift % extent + extent) % extent;
  target.slice(axis, shift, extent).assign(source.slice(axis, 0, extent - shift));
  target.slice(axis, 0, shift).assign(source.slice(axis, extent - shift, extent));
}

template <class T, class Parts>
Array<T> join(const Parts& parts, int axis) {
  if (parts.size() == 0) reject("there are no arrays to concatenate");
  const Shape first = parts.begin()->shape();
  axis = resolve_axis(axis, first);
  Shape shape = first;
  shape[axis] = 0;
  for (const Array<T>& part : parts) {
    if (part.rank() != first.rank() || part.shape().without(axis) != first.without(axis))
      reject("the shapes ", first, " and ", part.shape(), " cannot be joined along axis ", axis);
    shape[axis] += part.shape()[axis];
  }
  auto result = Array<T>::uninitialised(shape);
  Index start = 0;
  for (const Array<T>& part : parts) {
    result.slice(axis, start, start + part.shape()[axis]).assign(part);
    start += part.shape()[axis];
  }
  return result;
}

}  // namespace detail

template <ArrayLike A, class T = detail::ValueOf<A>>
Array<T> roll(const A& source, Index shift, int axis) {
  auto result = Array<T>::uninitialised(source.shape());
  detail::roll_into(result, detail::in_memory(source), shift, axis);
  return result;
}

/// Rolls the elements in row-major order.
template <ArrayLike A, class T = detail::ValueOf<A>>
Array<T> roll(const A& source, Index shift) {
  auto result = Array<T>::uninitialised(source.shape());
  detail::roll_into(result.flatten(), detail::in_memory(source).flatten(), shift, 0);
  return result;
}

template <class T>
Array<T> concatenate(const std::vector<Array<T>>& parts, int axis = 0) {
  return detail::join<T>(parts, axis);
}

template <class T>
Array<T> concatenate(std::initializer_list<Array<T>> parts, int axis = 0) {
  return detail::join<T>(parts, axis);
}

/// Picks along an axis, which the axes of `indices` replace. It waits to check the indices.
template <ArrayLike A, class T = detail::ValueOf<A>>
Array<T> take(const A& source, const ArrayLike auto& indices, int axis) {
  axis = detail::resolve_axis(axis, source.shape());
  detail::check_indices(indices, source.shape(), axis);
  const Array<T> from = detail::in_memory(source);
  Shape shape, strides, spread = indices.shape();
  for (int other = 0; other < from.rank(); ++other) {
    for (const Index extent : other == axis ? indices.shape() : Shape{from.shape()[other]}) {
      shape.push_back(extent);
      strides.push_back(other == axis ? 0 : from.strides()[other]);
    }
    if (other > axis) spread.push_back(1);
  }
  return detail::gather(from, axis, shape, strides, reshape(indices, spread));
}

/// Picks from the elements in row-major order.
auto take(const ArrayLike auto& source, const ArrayLike auto& indices) {
  return take(detail::in_memory(source).flatten(), indices, 0);
}

/// Gives each place of the result its own index along an axis, as `argsort` makes them.
template <ArrayLike A, class T = detail::ValueOf<A>>
Array<T> take_along_axis(const A& source, const ArrayLike auto& indices, int axis) {
  axis = detail::resolve_axis(axis, source.shape());
  if (indices.rank() != source.rank())
    detail::reject("indices of shape ", indices.shape(), " do not suit the shape ", source.shape());
  detail::check_indices(indices, source.shape(), axis);
  const Array<T> from = detail::in_memory(source);
  Shape shape = from.shape();
  shape[axis] = 1;
  return detail::gather(from, axis, shape, from.strides(), indices);
}

}  // namespace cuvee
