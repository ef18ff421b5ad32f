// Shapes, axes and slices, and the errors that they can cause.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <cuvee/error.hpp>
#include <initializer_list>
#include <optional>
#include <sstream>
#include <vector>

namespace cuvee {

using Index = std::int64_t;
inline constexpr int max_rank = 8;

namespace detail {

/// By value, so that texts of all lengths share an instance.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void reject(Parts... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Error(message.str());
}

/// Lets a braced list mix integers of any types.
struct AnyInteger {
  AnyInteger(std::integral auto number) : value(Index(number)) {}
  Index value;
};

}  // namespace detail

/// An integer for each axis: extents, or strides.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<detail::AnyInteger> values) {
    for (const auto& integer : values) push_back(integer.value);
  }
  template <std::integral Integer>
  Shape(const std::vector<Integer>& values) {
    for (const Integer value : values) push_back(Index(value));
  }
  template <std::integral Integer>
  operator std::vector<Integer>() const {
    return {begin(), end()};
  }

  size_t size() const { return rank_; }
  int rank() const { return rank_; }
  bool empty() const { return rank_ == 0; }
  Index& operator[](Index axis) { return values_[axis]; }
  Index operator[](Index axis) const { return values_[axis]; }
  const Index* begin() const { return values_; }
  const Index* end() const { return values_ + rank_; }

  void push_back(Index value) {
    if (rank_ == max_rank) detail::reject("an array has at most 8 axes, and ", *this, " is full");
    values_[rank_++] = value;
  }

  Shape without(int axis) const {
    Shape rest;
    for (int other = 0; other < rank_; ++other) {
      if (other != axis) rest.values_[rest.rank_++] = values_[other];
    }
    return rest;
  }

  /// The number of elements in the axes from `first` up to `last`.
  Index count(int first = 0, int last = max_rank) const {
    Index product = 1;
    for (int axis = first; axis < last && axis < rank_; ++axis) product *= values_[axis];
    return product;
  }

  friend bool operator==(const Shape& left, const Shape& right) {
    return std::equal(left.begin(), left.end(), right.begin(), right.end());
  }

  [[gnu::cold, gnu::noinline]] friend std::ostream& operator<<(std::ostream& out,
                                                               const Shape& shape) {
    out << '(';
    for (int axis = 0; axis < shape.rank_; ++axis) out << (axis ? ", " : "") << shape[axis];
    return out << (shape.rank_ == 1 ? ",)" : ")");
  }

 private:
  Index values_[max_rank] = {};
  int rank_ = 0;
};

namespace detail {

inline int resolve_axis(Index axis, const Shape& shape) {
  if (axis < -shape.rank() || axis >= shape.rank())
    reject("axis ", axis, " is out of range for an array of shape ", shape);
  return int(axis < 0 ? axis + shape.rank() : axis);
}

/// Throws unless the elements can be counted, and their bytes too.
inline void validate(const Shape& shape, size_t element_bytes) {
  auto bytes = Index(element_bytes);
  for (const Index extent : shape) {
    if (extent < 0) reject("the shape ", shape, " has a negative extent");
    if (extent > 0 && __builtin_mul_overflow(bytes, extent, &bytes))
      reject("an array of shape ", shape, " is too large for any memory");
  }
}

inline Shape row_major_strides(const Shape& shape) {
  Shape strides = shape;
  Index stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

inline Shape broadcast_shapes(const Shape& left, const Shape& right) {
  const bool left_leads = left.rank() >= right.rank();
  Shape result = left_leads ? left : right;
  const Shape& other = left_leads ? right : left;
  for (int axis = 0; axis < other.rank(); ++axis) {
    Index& extent = result[axis + result.rank() - other.rank()];
    if (extent != 1 && other[axis] != 1 && extent != other[axis])
      reject("the shapes ", left, " and ", right, " cannot be broadcast together");
    if (extent == 1) extent = other[axis];
  }
  return result;
}

}  // namespace detail

/// Some axes, of which negative ones count from the end. An empty list is none.
class Axes {
 public:
  Axes() = default;
  Axes(int axis) { add(axis); }
  Axes(std::initializer_list<detail::AnyInteger> axes) {
    for (const auto& axis : axes) add(axis.value);
  }
  template <std::integral Integer>
  Axes(const std::vector<Integer>& axes) {
    for (const Integer axis : axes) add(axis);
  }

  static Axes all() {
    Axes axes;
    axes.all_ = true;
    return axes;
  }

  /// The axes of `shape` that are meant, in the order given.
  Shape list(const Shape& shape) const {
    if (too_many_) detail::reject("more than 8 axes are named for an array of shape ", shape);
    Shape axes = all_ ? shape : axes_;
    for (int place = 0; place < axes.rank(); ++place) {
      axes[place] = all_ ? place : detail::resolve_axis(axes[place], shape);
      for (int earlier = 0; earlier < place; ++earlier) {
        if (axes[earlier] == axes[place])
          detail::reject("an axis is repeated in ", axes_, ", for an array of shape ", shape);
      }
    }
    return axes;
  }

  /// The same, as a bit for each axis.
  unsigned mask(const Shape& shape) const {
    unsigned bits = 0;
    for (const Index axis : list(shape)) bits |= 1U << axis;
    return bits;
  }

 private:
  void add(Index axis) {
    too_many_ = axes_.rank() == max_rank;
    if (!too_many_) axes_.push_back(axis);
  }

  Shape axes_;
  bool all_ = false;
  bool too_many_ = false;
};

/// Python's `start:stop:step`. Write `{}` for an end that is left out.
struct Slice {
  std::optional<Index> start = {};
  std::optional<Index> stop = {};
  Index step = 1;
};

}  // namespace cuvee
