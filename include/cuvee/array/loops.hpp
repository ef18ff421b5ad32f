// A nest of loops over N operands at once: simplified on the host, and walked by kernels.
#pragma once

#include <cuvee/array/device.hpp>

namespace cuvee::detail {

/// Divides numbers below 2^63 with a multiplication (Granlund and Montgomery).
struct Divider {
  Divider() = default;
  Divider(Index by) : divisor(most(by, 1)), shift(bits_for(by)) {
    const unsigned __int128 excess = (std::uint64_t{1} << shift) - divisor;
    if (excess != 0) factor = std::uint64_t((excess << 64) / std::uint64_t(divisor)) + 1;
  }

  /// Leaves the quotient in `number`, and returns the remainder.
  __device__ Index split(Index& number) const {
    const Index whole = number;
    number = Index((__umul64hi(whole, factor) + whole) >> shift);
    return whole - number * divisor;
  }

  Index divisor = 1;
  std::uint64_t factor = 0;
  int shift = 0;
};

/// A distance in elements, for each operand.
template <int N>
struct Offsets {
  __host__ __device__ Index& operator[](int operand) { return of[operand]; }
  __host__ __device__ Index operator[](int operand) const { return of[operand]; }

  __host__ __device__ Offsets moved(const Offsets& steps, Index times) const {
    Offsets result;
#pragma unroll
    for (int operand = 0; operand < N; ++operand)
      result[operand] = of[operand] + steps[operand] * times;
    return result;
  }

  Index of[N] = {};
};

template <int N>
struct Loop {
  /// How far apart its turns are in the operands from `first` on.
  Index spread(int first = 0) const {
    Index total = 0;
    for (int operand = first; operand < N; ++operand)
      total += most(steps[operand], -steps[operand]);
    return total;
  }

  Index extent = 1;
  Offsets<N> steps;
};

/// Innermost first. Past `rank` are loops of one turn.
template <int N>
struct Loops {
  /// Adds a loop around the others, merging it with its neighbour if every operand allows.
  void wrap(const Loop<N>& outer) {
    if (outer.extent == 1) return;
    bool merges = rank > 0;
    for (int operand = 0; operand < N && merges; ++operand)
      merges = outer.steps[operand] == at[rank - 1].steps[operand] * at[rank - 1].extent;
    if (merges) {
      at[rank - 1].extent *= outer.extent;
    } else {
      at[rank++] = outer;
    }
  }

  Loop<N> take(int place) {
    const Loop<N> taken = at[place];
    if (place >= rank) return taken;
    for (--rank; place < rank; ++place) at[place] = at[place + 1];
    at[rank] = {};
    return taken;
  }

  /// The place of the loop with the least `key`, and the innermost of equals.
  template <class Key>
  int find_least(const Key& key) const {
    int best = 0;
    for (int place = 1; place < rank; ++place) {
      if (key(at[place]) < key(at[best])) best = place;
    }
    return best;
  }

  int tightest(int operand) const {
    return find_least([&](const Loop<N>& loop) {
      return std::uint64_t(most(loop.steps[operand], -loop.steps[operand]) - 1);  // 0 goes last.
    });
  }

  /// The same loops, in the order of one operand's memory.
  Loops in_order_of(int operand) const {
    Loops rest = *this;
    Loops sorted;
    sorted.origin = origin;
    while (rest.rank > 0) sorted.wrap(rest.take(rest.tightest(operand)));
    return sorted;
  }

  /// Makes each turn of the innermost loop cover `width` elements.
  void widen(int width) { at[0] = {at[0].extent / width, Offsets<N>().moved(at[0].steps, width)}; }

  Index count() const {
    Index product = 1;
    for (int place = 0; place < rank; ++place) product *= at[place].extent;
    return product;
  }

  Loop<N> at[max_rank];
  int rank = 0;
  Offsets<N> origin;
};

/// Finds the offsets at any turn of a nest.
template <int N>
struct Walk {
  Walk() = default;
  Walk(const Loops<N>& loops) : last(most(loops.rank, 1) - 1), outermost(loops.at[last].steps) {
    for (int place = 0; place < last; ++place)
      inner[place] = {loops.at[place].extent, loops.at[place].steps};
  }

  __device__ Offsets<N> locate(Index turn, Offsets<N> start) const {
#pragma nounroll
    for (int place = 0; place < last; ++place)
      start = start.moved(inner[place].steps, inner[place].extent.split(turn));
    return start.moved(outermost, turn);
  }

  int last = 0;
  Offsets<N> outermost;
  struct {
    Divider extent;
    Offsets<N> steps;
  } inner[max_rank - 1];
};

/// A nest cut into rectangles of two of its loops, one for each block.
template <int N>
struct Tiles {
  struct Tile {
    Offsets<N> corner;
    int width;
    int height;
  };

  Tiles(const Loop<N>& x, const Loop<N>& y, const Loops<N>& rest, Index width, Index height)
      : x(x),
        y(y),
        width(width),
        height(height),
        across(divide_up(x.extent, width)),
        down(divide_up(y.extent, height)),
        count(across.divisor * down.divisor * rest.count()),
        origin(rest.origin),
        rest(rest) {}

  __device__ Tile locate(Index number) const {
    const Index left = across.split(number) * width;
    const Index top = down.split(number) * height;
    return {rest.locate(number, origin).moved(x.steps, left).moved(y.steps, top),
            int(least(width, x.extent - left)), int(least(height, y.extent - top))};
  }

  /// Has a warp visit each element of a tile.
  template <class Visit>
  __device__ void for_each(Index number, const Visit& visit) const {
    const Tile tile = locate(number);
#pragma nounroll
    for (int row = 0; row < tile.height; ++row) {
      const Offsets<N> start = tile.corner.moved(y.steps, row);
      for_each_lane(tile.width, [&](int column) { visit(start.moved(x.steps, column)); });
    }
  }

  Loop<N> x, y;
  Index width, height;
  Divider across, down;
  Index count;
  Offsets<N> origin;
  Walk<N> rest;
};

/// Tiles for the CPU device, whose lanes follow the innermost loop unless that would idle them.
template <int N>
Tiles<N> tiles_for_lanes(Loops<N> loops, Index tile_elements = 8192) {
  constexpr Index short_row = 12;
  int along = 0;
  if (loops.at[0].extent < short_row) {
    along = loops.find_least([](const Loop<N>& loop) { return -least(loop.extent, warp_lanes); });
  }
  const Loop<N> x = loops.take(along);
  const Loop<N> y = loops.take(0);
  // A strided tile is visited once for each row, so it must stay in the nearest cache.
  const Index width = least(x.extent, along == 0 ? tile_elements : least(tile_elements, 512));
  return {x, y, loops, width, tile_elements / width};
}

}  // namespace cuvee::detail
