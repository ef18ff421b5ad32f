// Where a texture's texels are. This is kernel code, which the CPU's sampler and the derivatives
// of lookups share. All of it is inlined, so that a known form and mode leave only their own path.
#pragma once

#include "kernel/textures/description.hpp"

#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)

namespace cuvee::textures {

using Word = unsigned;

template <class To, class From>
To bits_as(From value) {
  return __builtin_bit_cast(To, value);
}

template <class T>
T least(T first, T second) {
  return first < second ? first : second;
}

template <class T>
T greatest(T first, T second) {
  return first > second ? first : second;
}

template <class T>
T clamp(T value, T low, T high) {
  return least(greatest(value, low), high);
}

template <class T>
T magnitude(T value) {
  return __builtin_elementwise_abs(value);
}

/// The hardware takes NaN and denormal numbers for zero.
inline float tame(float value) { return magnitude(value) >= __FLT_MIN__ ? value : 0; }

/// Less a multiple of two, which neither wrapping nor mirroring can see. Infinity gives zero.
inline float within_period(float value) { return tame(value - 2 * __builtin_truncf(value * 0.5F)); }

inline bool is_cube(Shape shape) { return shape >= Shape::cube; }

/// A lookup of another shape than its texture's gives zeros, unless both are of one family.
inline bool fits(Shape asked, Mode mode) {
  const auto family = [](Shape shape) {
    if (shape == Shape::line || shape == Shape::planes) return Shape::plane;
    return shape == Shape::cubes ? Shape::cube : shape;
  };
  return !mode.buffer && family(asked) == family(mode.shape);
}

/// The axes that are filtered. A line is a plane of one row, which a border above it reveals.
inline int rank_of(Mode mode) {
  if (mode.shape == Shape::line) return mode.address_y == Address::border ? 2 : 1;
  return mode.shape == Shape::lines ? 1 : mode.shape == Shape::volume ? 3 : 2;
}

template <class T>
struct Triple {
  T& operator[](int axis) { return at[axis]; }
  T operator[](int axis) const { return at[axis]; }

  T at[3];
};

using Point = Triple<float>;
using Cell = Triple<int>;

template <class T>
struct OnFace {
  int face;
  T across, down, outward;
};

template <class T>
OnFace<T> to_face(Triple<T> direction) {
  const T x = direction[0];
  const T y = direction[1];
  const T z = direction[2];
  // NaN counts for less than zero.
  const auto size = [](T part) { return greatest(magnitude(part), T(-1)); };
  const bool on_z = size(z) >= greatest(size(x), size(y));
  const bool on_y = !on_z && size(y) >= size(x);
  const T major = on_z ? z : on_y ? y : x;
  const bool back = major < 0;
  const T sign = back ? -1 : 1;
  return {(on_z   ? 4
           : on_y ? 2
                  : 0) +
              back,
          on_z   ? sign * x
          : on_y ? x
                 : -sign * z,
          on_y ? sign * z : -y, sign * major};
}

template <class T>
Triple<T> from_face(OnFace<T> on) {
  const T sign = on.face & 1 ? -1 : 1;
  const int axis = on.face >> 1;
  return {axis == 0   ? sign * on.outward
          : axis == 1 ? on.across
                      : sign * on.across,
          axis == 1 ? sign * on.outward : -on.down,
          axis == 0   ? -sign * on.across
          : axis == 1 ? sign * on.down
                      : sign * on.outward};
}

/// One level of a texture.
struct Level {
  Level(const Description& texture, Mode mode, int number)
      : start(mode.mipmapped ? texture.level_start[number] : 0) {
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      const bool shrinks = mode.mipmapped && (axis < 2 || mode.shape == Shape::volume);
      extent[axis] = shrinks ? greatest(texture.extent[axis] >> number, 1) : texture.extent[axis];
    }
    pitch = mode.mipmapped ? extent[0] : texture.pitch;
  }

  int index_of(Cell cell) const {
    return start + cell[0] + cell[1] * pitch + cell[2] * (pitch * extent[1]);
  }

  Cell extent;
  int pitch;
  int start;
};

/// The first slice of a layer. Negative layers count as large ones.
inline int first_slice(const Description& texture, Mode mode, int layer) {
  if (mode.shape < Shape::lines || mode.shape == Shape::cube) return 0;
  const unsigned faces = mode.shape == Shape::cubes ? 6 : 1;
  return int(least(unsigned(layer), unsigned(texture.extent[2]) / faces - 1) * faces);
}

/// A texel that a lookup reads.
struct Tap {
  Cell cell;     ///< Always inside the texture.
  bool outside;  ///< In the border, or past the corner of a seamless cube.
};

/// The tap at a cell that is at most one texel beyond one period of each address mode.
inline Tap tap_at(Mode mode, const Level& level, Cell cell, int slice) {
  Tap tap = {{0, 0, slice}, false};
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    if (axis >= rank_of(mode)) continue;
    const int size = level.extent[axis];
    int index = cell[axis];
    const Address address = mode.address(axis);
    if (address == Address::border) tap.outside |= unsigned(index) >= unsigned(size);
    if (address == Address::mirror) index = least(index, 2 * size - 1 - index);
    tap.cell[axis] = address != Address::wrap ? clamp(index, 0, size - 1)
                     : index < 0              ? size - 1
                     : index >= size          ? 0
                                              : index;
  }
  return tap;
}

/// The same for a seamless cube, where a cell past an edge is on the next face.
inline Tap tap_on_cube(const Level& level, Cell cell, int slice, int face) {
  const int last = level.extent[0] - 1;
  const bool past_x = unsigned(cell[0]) > unsigned(last);
  const bool past_y = unsigned(cell[1]) > unsigned(last);
  // In half texels from the cube's centre, the coordinate that has overshot is now the largest.
  const OnFace<int> next =
      to_face(from_face<int>({face, 2 * cell[0] - last, 2 * cell[1] - last, last}));
  if (past_x == past_y)
    return {{clamp(cell[0], 0, last), clamp(cell[1], 0, last), slice + face}, past_x};
  return {{clamp((next.across + last) >> 1, 0, last), clamp((next.down + last) >> 1, 0, last),
           slice + next.face},
          false};
}

/// The corner that each result of a gather comes from.
inline int gathered_corner(int index) { return index < 2 ? index + 2 : 3 - index; }

/// Where in a texture a lookup falls, on whichever level.
struct Place {
  Place(const Description& texture, Mode mode, Point given, int layer, bool rounds = true)
      : point(given), slice(first_slice(texture, mode, layer)) {
    if (!is_cube(mode.shape)) return;
    const OnFace<float> on = to_face(onto_cube(given));
    const auto halve = [&](float part) {
      return rounds ? __builtin_floorf(tame(part) * 0x1p22F) * 0x1p-23F : tame(part) / 2;
    };
    point = {halve(on.across) + 0.5F, halve(on.down) + 0.5F, 0};
    face = on.face;
  }

  static Point onto_cube(Point direction) {
    const float largest = __builtin_fmaxf(
        magnitude(direction[2]), __builtin_fmaxf(magnitude(direction[0]), magnitude(direction[1])));
    const float scale = largest >= __FLT_MIN__ ? tame(1 / largest) : __builtin_inff();
    return {direction[0] * scale, direction[1] * scale, direction[2] * scale};
  }

  /// Bit i of `corner` picks the upper texel on axis i.
  Tap tap(Mode mode, const Level& level, Cell lower, int corner) const {
    const Cell cell = {lower[0] + (corner & 1), lower[1] + (corner >> 1 & 1),
                       lower[2] + (corner >> 2)};
    return mode.seamless ? tap_on_cube(level, cell, slice, face)
                         : tap_at(mode, level, cell, slice + face);
  }

  Point point;
  int slice;
  int face = 0;
};

/// How many texels of the first level a step of `gradient` from `point` crosses on each axis.
inline Point texels_crossed(const Description& texture, Mode mode, Point point, Point gradient) {
  Point crossed = {};
  const Point from = Place::onto_cube(point);
  const Point to =
      Place::onto_cube({point[0] + gradient[0], point[1] + gradient[1], point[2] + gradient[2]});
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    crossed[axis] = is_cube(mode.shape) ? (to[axis] - from[axis]) * 0.5F * float(texture.extent[0])
                                        : gradient[axis] * float(texture.extent[axis]);
  }
  return crossed;
}

/// The hardware's stand-in for the length of a vector.
inline float rough_length(Point vector) {
  const float low = least(magnitude(vector[0]), magnitude(vector[1]));
  const float high = greatest(magnitude(vector[0]), magnitude(vector[1]));
  const float third = magnitude(vector[2]);
  return greatest(high, third) + clamp(third, low, high) * (11.F / 32) + least(low, third) / 4;
}

/// The width in texels of a pixel with these two sides: the longest of them and its diagonals.
inline float footprint_of(Point u, Point v) {
  const float diagonal = greatest(rough_length({u[0] + v[0], u[1] + v[1], u[2] + v[2]}),
                                  rough_length({u[0] - v[0], u[1] - v[1], u[2] - v[2]}));
  return greatest(diagonal * (11.F / 16), greatest(rough_length(u), rough_length(v)));
}

}  // namespace cuvee::textures

#pragma clang attribute pop
