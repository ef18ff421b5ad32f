// Kernels that reverse. Reversal pairs each element with its mirror image, so whoever holds both
// can swap them, in place or not. The loops have an element as operand 0 and its image as
// operand 1.
#pragma once

#include <cuvee/array/nodes.hpp>

namespace cuvee::detail {

template <int N>
bool is_reversed(const Loop<N>& loop) {
  return loop.steps[0] != loop.steps[1];
}

/// Lists each pair once. Count the turns of the reversed loops alone, from 0 to Q: the image of
/// turn q is turn Q - 1 - q, so the first half will do. An odd middle is its own image.
template <int N>
struct Pairs {
  Pairs(Loops<N> loops, bool with_middles) : origin(loops.origin) {
    const Loop<N> innermost = is_reversed(loops.at[0]) ? Loop<N>() : loops.take(0);
    Loops<N> parts[2];
    for (int place = 0; place < loops.rank; ++place)
      parts[is_reversed(loops.at[place])].wrap(loops.at[place]);
    const Index turns = (parts[1].count() + with_middles) / 2;
    run = innermost.extent;
    run_steps = innermost.steps;
    half = turns;
    kept = parts[0];
    reversed = parts[1];
    count = innermost.extent * turns * parts[0].count();
    all_middles = parts[1].rank == 0;
  }

  __device__ Offsets<N> locate(Index pair) const {
    const Offsets<N> along = origin.moved(run_steps, run.split(pair));
    const Index turn = half.split(pair);
    return kept.locate(pair, reversed.locate(turn, along));
  }

  Offsets<N> origin, run_steps;
  Divider run, half;
  Walk<N> kept, reversed;
  Index count;
  bool all_middles;
};

template <bool Flips, class T, class Vector>
__device__ Vector flipped_if(Vector pack) {
  if constexpr (!Flips) {
    return pack;
  } else if constexpr (std::is_same_v<T, double>) {
    return {pack[1], pack[0]};
  } else if constexpr (sizeof(T) == 8) {
    return {pack[2], pack[3], pack[0], pack[1]};
  } else if constexpr (sizeof(T) == 4) {
    return {pack[3], pack[2], pack[1], pack[0]};
  } else {
    constexpr unsigned order = sizeof(T) == 1 ? 0x0123 : 0x1032;
    return {__byte_perm(pack[3], 0, order), __byte_perm(pack[2], 0, order),
            __byte_perm(pack[1], 0, order), __byte_perm(pack[0], 0, order)};
  }
}

inline constexpr int swap_threads = 128;
/// Packs swap in place 12% slower one at a time. Tiny arrays would rather have short threads.
template <int Width>
inline constexpr int pairs_per_thread = Width == 1 ? 1 : 4;

/// For rows that are whole, aligned packs, and with a `Width` of 1 for any strides.
template <class T, int Width, bool Flips>
__global__ void swap_packs(T* target, const T* source, Pairs<2> pairs) {
  using Moved = Pack<T, Width>;
  constexpr int turns = pairs_per_thread<Width>;
  const Index first = Index(blockIdx.x) * (swap_threads * turns) + threadIdx.x;
  if (first >= pairs.count) return;
  // No loop may come between the loads, or each would be waited for in turn.
  const auto places = make_batch<turns>([&](int turn) {
    const Index pair = first + turn * swap_threads;
    return pairs.locate(pair < pairs.count ? pair : first);
  });
  const auto held = make_batch<2 * turns>([&](int load) {
    return *reinterpret_cast<const Moved*>(source + places.at[load / 2][load % 2]);
  });
#pragma unroll
  for (int turn = 0; turn < turns; ++turn) {
    if (first + turn * swap_threads >= pairs.count) break;
    const Offsets<2> at = places.at[turn];
    *reinterpret_cast<Moved*>(target + at[0]) = flipped_if<Flips, T>(held.at[2 * turn + 1]);
    if (at[0] != at[1])
      *reinterpret_cast<Moved*>(target + at[1]) = flipped_if<Flips, T>(held.at[2 * turn]);
  }
}

inline constexpr int piece_threads = 64;
/// For each thread. Bytes take longer to shuffle, and want more blocks to hide that.
template <class T>
inline constexpr int piece_packs = sizeof(T) == 1 ? 6 : 8;

/// Dense memory in contiguous pieces whose images are contiguous too. One loop is cut into pieces
/// of several rows, symmetrically but for an odd middle. A row is all the loops inside that one.
struct Pieces {
  __device__ Index first_row(Index piece) const {
    const Index from_end = least(piece, count - piece);
    const Index rows_passed = from_end * least_rows + least(from_end, longer);
    return 2 * piece < count ? rows_passed : rows - rows_passed;
  }

  Pairs<3> pairs;  ///< Operand 2 is the number of the piece.
  Index count, rows, least_rows;
  Index longer;  ///< How many pieces at each end have a row more.
  bool reverses_rows;
  Divider row;
  int sweep;         ///< The whole rows that the threads cover at once, in elements.
  int buffer_packs;  ///< Room for a piece and its skew.
  Offsets<2> row_origin;
  Walk<2> within_row;
};

/// A piece as a ragged head, aligned packs and a ragged tail. In shared memory it starts at `skew`,
/// which aligns the same packs there.
template <class T>
struct Span {
  static constexpr int width = pack_width<T>;

  __device__ Span(const T* start, int length)
      : skew(int(reinterpret_cast<std::uintptr_t>(start) % pack_bytes / sizeof(T))),
        head(least((width - skew) % width, length)),
        packs((length - head) / width),
        ragged(int(threadIdx.x) < head ? int(threadIdx.x) : int(threadIdx.x) + packs * width),
        has_ragged(ragged < length) {}

  __device__ void copy(T* to, const T* from) const {
    using Moved = Pack<T, width>;
    Moved held[piece_packs<T>] = {};
    T odd = {};
#pragma unroll
    for (int turn = 0; turn < piece_packs<T>; ++turn) {
      if (const int pack = turn * piece_threads + int(threadIdx.x); pack < packs)
        held[turn] = reinterpret_cast<const Moved*>(from + head)[pack];
    }
    if (has_ragged) odd = from[ragged];
#pragma unroll
    for (int turn = 0; turn < piece_packs<T>; ++turn) {
      if (const int pack = turn * piece_threads + int(threadIdx.x); pack < packs)
        reinterpret_cast<Moved*>(to + head)[pack] = held[turn];
    }
    if (has_ragged) to[ragged] = odd;
  }

  int skew, head, packs, ragged;
  bool has_ragged;
};

/// For any alignment and row length. Each half of a block takes one piece of a pair through shared
/// memory, so that global memory sees whole packs.
template <class T>
__global__ void __launch_bounds__(2 * piece_threads, 4)
    swap_pieces(T* target, const T* source, Pieces pieces) {
  extern __shared__ uint4 piece_buffers[];
  const int pitch = pieces.buffer_packs * pack_width<T>;
  T* before = reinterpret_cast<T*>(piece_buffers);
  T* after = before + 2 * pitch;
  const bool alone = pieces.pairs.all_middles;
  const Index pair = alone ? Index(blockIdx.x) * 2 + threadIdx.y : blockIdx.x;
  const Offsets<3> at = pieces.pairs.locate(pair);
  const Index top = pieces.first_row(at[2]);
  const Index bottom = pieces.first_row(at[2] + 1);
  const int row = int(pieces.row.divisor);
  const Index here = at[0] + top * row;
  // A reversed cut steps operand 1 back by one a piece, only to be counted among the reversed.
  const Index there =
      at[1] + (pieces.reverses_rows ? at[2] + (pieces.rows - bottom) * row : top * row);
  int length = alone && pair >= pieces.pairs.count ? 0 : int(bottom - top) * row;
  // What a piece shares with its image is left to the first half of the block.
  const bool is_second = threadIdx.y == 1 && !alone;
  const int shared = is_second && there < here + length ? int(here + length - there) : 0;
  length -= shared;
  source += is_second ? there + shared : here;
  target += is_second ? here : there;

  const Span<T> in(source, length);
  const Span<T> out(target, length);
  const int read = int(threadIdx.y) * pitch + in.skew;
  const int written = int(threadIdx.y) * pitch + out.skew;
  in.copy(&before[read], source);
  __syncthreads();
  constexpr int turns = 8;
  const int step = pieces.reverses_rows ? -pieces.sweep : pieces.sweep;
#pragma nounroll
  for (int first = int(threadIdx.x); first < pieces.sweep; first += piece_threads) {
    Index rows_before = first;
    const Index column = pieces.row.split(rows_before);
    const int row_start = int(rows_before) * row;
    int to = written + (pieces.reverses_rows ? length - row - row_start : row_start) +
             int(pieces.within_row.locate(column, pieces.row_origin)[1]);
    int from = first;
#pragma nounroll
    for (; from + (turns - 1) * pieces.sweep < length;
         from += turns * pieces.sweep, to += turns * step) {
      const auto held =
          make_batch<turns>([&](int turn) { return before[read + from + turn * pieces.sweep]; });
#pragma unroll
      for (int turn = 0; turn < turns; ++turn) after[to + turn * step] = held.at[turn];
    }
#pragma nounroll
    for (; from < length; from += pieces.sweep, to += step) after[to] = before[read + from];
  }
  __syncthreads();
  out.copy(target, &after[written]);
}

inline Pieces cut_into_pieces(Loops<2> loops, int pack_width, int packs) {
  const int capacity = piece_threads * packs * pack_width;
  Loops<2> row;
  while (loops.rank > 1 && row.count() * loops.at[0].extent <= capacity / 4) {
    const Loop<2> inner = loops.take(0);
    if (is_reversed(inner)) row.origin[1] += (inner.extent - 1) * inner.steps[0];
    row.wrap(inner);
  }
  const Loop<2> cut = loops.take(0);
  const Index count = divide_up(cut.extent, capacity / row.count());

  Loops<3> outer;
  outer.wrap({count, {{0, is_reversed(cut) ? -1 : 0, 1}}});
  for (int place = 0; place < loops.rank; ++place) {
    const auto& [extent, steps] = loops.at[place];
    outer.wrap({extent, {{steps[0], steps[1], 0}}});
    if (is_reversed(loops.at[place])) outer.origin[1] += (extent - 1) * steps[0];
  }
  const int sweep = int(row.count() * most<Index>(piece_threads / row.count(), 1));
  return {Pairs<3>(outer, true),
          count,
          cut.extent,
          cut.extent / count,
          cut.extent % count / 2,
          is_reversed(cut),
          row.count(),
          sweep,
          int(divide_up(divide_up(cut.extent, count) * row.count(), pack_width) + 1),
          row.origin,
          row};
}

template <class T>
__global__ void swap_tiles(T* data, Tiles<2> tiles) {
  tiles.for_each(blockIdx.x, [&](const Offsets<2>& at) {
    const T here = data[at[0]];
    data[at[0]] = data[at[1]];
    data[at[1]] = here;
  });
}

/// On the CPU device: the halves of the outermost reversed loop, then those of its odd middle.
template <class T>
void swap_halves(T* data, Loops<2> loops) {
  for (int place = loops.rank - 1; place >= 0; --place) {
    if (!is_reversed(loops.at[place])) continue;
    Loops<2> half = loops;
    half.at[place].extent /= 2;
    const Tiles<2> tiles = tiles_for_lanes(half);
    launch(swap_tiles<T>, {tiles.count, warp_lanes}, data, tiles);
    const Loop<2> done = loops.take(place);
    if (done.extent % 2 == 0) return;
    loops.origin = loops.origin.moved(done.steps, done.extent / 2);
  }
}

inline bool is_dense(const Loops<2>& loops) {
  Index expected = 1;
  for (int place = 0; place < loops.rank; expected *= loops.at[place++].extent) {
    if (loops.at[place].steps[0] != expected) return false;
  }
  return true;
}

/// On the GPU. Both arrays have the layout of operand 0, whose origin is 0.
template <class T>
void swap_pairs(T* target, const T* source, Loops<2> loops) {
  constexpr int width = pack_width<T>;
  constexpr Index least_worth_packing = 2048;
  const auto swap = [&](auto kernel, int turns, bool with_middles) {
    const Pairs<2> pairs(loops, with_middles || target != source);
    launch(kernel, {divide_up(pairs.count, swap_threads * turns), swap_threads}, target, source,
           pairs);
  };
  if constexpr (width > 1) {
    const auto addresses =
        reinterpret_cast<std::uintptr_t>(target) | reinterpret_cast<std::uintptr_t>(source);
    if (loops.count() >= least_worth_packing && addresses % sizeof(T) == 0) {
      bool whole = addresses % pack_bytes == 0 && loops.at[0].steps[0] == 1 &&
                   loops.at[0].extent % width == 0;
      for (int place = 1; place < loops.rank; ++place)
        whole &= loops.at[place].steps[0] % width == 0;

      if (whole) {
        const bool flips = is_reversed(loops.at[0]);
        if (flips) loops.origin[1] -= width - 1;
        loops.widen(width);
        return flips ? swap(swap_packs<T, width, true>, pairs_per_thread<width>, true)
                     : swap(swap_packs<T, width, false>, pairs_per_thread<width>, false);
      }
      if (is_dense(loops)) {
        const Pieces pieces = cut_into_pieces(loops, width, piece_packs<T>);
        const Index blocks = divide_up(pieces.pairs.count, pieces.pairs.all_middles ? 2 : 1);
        return launch(
            swap_pieces<T>,
            {blocks, dim3(piece_threads, 2), 1, size_t(4 * pack_bytes * pieces.buffer_packs)},
            target, source, pieces);
      }
    }
  }
  swap(swap_packs<T, 1, false>, pairs_per_thread<1>, false);
}

}  // namespace cuvee::detail
