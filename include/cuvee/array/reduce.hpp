// Reductions of arrays and expressions over any axes. `keep_axes` leaves those with an extent of 1.
#pragma once

#include <cuvee/array/operators.hpp>
#include <cuvee/array/reduce_kernels.hpp>

namespace cuvee {
namespace detail {

template <class Out, class Kept, class Operation>
struct Fold {
  using Result = Out;
  using State = Kept;
  static constexpr bool needs_order = false;

  __device__ State lift(auto value, Index) const { return convert<State>(value); }
  __device__ State operator()(State a, State b) const { return convert<State>(operation(a, b)); }
  __device__ Result finish(State state) const { return convert<Result>(state); }

  State identity;
  Operation operation = {};
};

template <class T>
struct Average : Fold<Fraction<T>, Accumulator<Fraction<T>>, Add> {
  using State = Accumulator<Fraction<T>>;
  __device__ Fraction<T> finish(State total) const {
    return convert<Fraction<T>>(total / State(count));
  }

  Index count;
};

template <class T, bool Highest>
constexpr Working<T> worst_value() {
  using Limits = std::numeric_limits<Working<T>>;
  if constexpr (Real<T>) return Highest ? -Limits::infinity() : Limits::infinity();
  return Highest ? Limits::lowest() : Limits::max();
}

/// The place of the first NaN, or else of the first extreme.
template <class T, bool Highest>
struct FindExtreme {
  using Result = Index;
  struct State {
    Working<T> value;
    Index place;
  };
  static constexpr bool needs_order = true;

  __device__ State lift(T value, Index place) const { return {convert<Working<T>>(value), place}; }
  __device__ Index finish(State state) const { return state.place; }

  __device__ State operator()(State a, State b) const {
    const bool a_is_nan = a.value != a.value;
    const bool b_is_nan = b.value != b.value;
    const bool tied = (a.value == b.value) | (a_is_nan & b_is_nan);
    const bool better = b_is_nan | (Highest ? b.value > a.value : b.value < a.value);
    const bool wins = tied ? b.place < a.place : better;
    return {wins ? b.value : a.value, wins ? b.place : a.place};
  }

  State identity = {worst_value<T, Highest>(), INT64_MAX};
};

inline Index count_over(const Shape& shape, const Axes& axes) {
  Index count = 1;
  for (const Index axis : axes.list(shape)) count *= shape[axis];
  return count;
}

template <class Reducer>
auto reduce_with(const Reducer& reducer, const ArrayLike auto& source, const Axes& axes,
                 bool keep_axes) {
  const unsigned mask = axes.mask(source.shape());
  Shape shape;
  for (int axis = 0; axis < source.rank(); ++axis) {
    const bool is_reduced = mask >> axis & 1;
    if (!is_reduced || keep_axes) shape.push_back(is_reduced ? 1 : source.shape()[axis]);
  }
  auto result = Array<typename Reducer::Result>::uninitialised(shape);
  Reducing(as_expression(source), mask, reducer, result.data()).run();
  return result;
}

auto find_with(const auto& reducer, const char* what, const ArrayLike auto& source,
               const Axes& axes, bool keep_axes) {
  if (count_over(source.shape(), axes) == 0)
    reject("there is no ", what, " over an empty axis of an array of shape ", source.shape());
  return reduce_with(reducer, source, axes, keep_axes);
}

}  // namespace detail

/// `operation` must be associative and commutative, and leave a value alone beside `identity`,
/// which also gives the result's type.
template <ArrayLike A, class T, class Operation>
Array<T> reduce(const A& source, const T& identity, const Operation& operation,
                const Axes& axes = Axes::all(), bool keep_axes = false) {
  return detail::reduce_with(detail::Fold<T, T, Operation>{identity, operation}, source, axes,
                             keep_axes);
}

template <ArrayLike A, class T = detail::ValueOf<A>>
auto sum(const A& source, const Axes& axes = Axes::all(), bool keep_axes = false) {
  const detail::Fold<detail::Total<T>, detail::Accumulator<T>, detail::Add> fold = {{}};
  return detail::reduce_with(fold, source, axes, keep_axes);
}

template <ArrayLike A, class T = detail::ValueOf<A>>
auto prod(const A& source, const Axes& axes = Axes::all(), bool keep_axes = false) {
  const detail::Fold<detail::Total<T>, detail::Accumulator<T>, detail::Multiply> fold = {1};
  return detail::reduce_with(fold, source, axes, keep_axes);
}

template <ArrayLike A, class T = detail::ValueOf<A>>
auto mean(const A& source, const Axes& axes = Axes::all(), bool keep_axes = false) {
  const detail::Average<T> average = {{{}}, detail::count_over(source.shape(), axes)};
  return detail::reduce_with(average, source, axes, keep_axes);
}

/// The variance about the mean, dividing by the count.
auto var(const ArrayLike auto& source, const Axes& axes = Axes::all(), bool keep_axes = false) {
  return mean(square(source - mean(source, axes, true)), axes, keep_axes);
}

using ::max, ::min;

template <ArrayLike A, class T = detail::ValueOf<A>>
auto min(const A& source, const Axes& axes = Axes::all(), bool keep_axes = false) {
  const detail::Fold<T, detail::Working<T>, detail::Minimum> fold = {
      detail::worst_value<T, false>()};
  return detail::find_with(fold, "minimum", source, axes, keep_axes);
}

template <ArrayLike A, class T = detail::ValueOf<A>>
auto max(const A& source, const Axes& axes = Axes::all(), bool keep_axes = false) {
  const detail::Fold<T, detail::Working<T>, detail::Maximum> fold = {
      detail::worst_value<T, true>()};
  return detail::find_with(fold, "maximum", source, axes, keep_axes);
}

/// Over several axes, the place counts through them in row-major order.
template <ArrayLike A, class T = detail::ValueOf<A>>
Array<Index> argmin(const A& source, const Axes& axes = Axes::all(), bool keep_axes = false) {
  return detail::find_with(detail::FindExtreme<T, false>(), "minimum", source, axes, keep_axes);
}

template <ArrayLike A, class T = detail::ValueOf<A>>
Array<Index> argmax(const A& source, const Axes& axes = Axes::all(), bool keep_axes = false) {
  return detail::find_with(detail::FindExtreme<T, true>(), "maximum", source, axes, keep_axes);
}

auto any(const ArrayLike auto& source, const Axes& axes = Axes::all(), bool keep_axes = false) {
  return reduce(source, false, detail::Either(), axes, keep_axes);
}

auto all(const ArrayLike auto& source, const Axes& axes = Axes::all(), bool keep_axes = false) {
  return reduce(source, true, detail::Both(), axes, keep_axes);
}

}  // namespace cuvee
