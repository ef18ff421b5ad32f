// Running sums of a contiguous array, seen as (outer, length, inner). Where there are too few lines
// to fill the device, each is cut into chunks that start from the running sum of the chunks'
// totals. Nothing waits for another block, so this suits the CPU and can be differentiated.
#pragma once

#include <cuvee/array/reduce.hpp>

namespace cuvee {
namespace detail {

template <class T>
struct Scan {
  using Sum = Accumulator<T>;

  struct Chunk {
    Index offset;  ///< Of its first row.
    Index rows;
    const Sum* before;  ///< The row of sums that it starts from, if any.
  };

  __device__ Chunk locate(Index number) const {
    const Index chunk = chunks.split(number);
    return {(number * length + chunk * chunk_rows) * inner.divisor,
            least(chunk_rows, length - chunk * chunk_rows),
            chunk == 0 ? nullptr
                       : totals + (number * (chunks.divisor - 1) + chunk - 1) * inner.divisor};
  }

  Total<T>* target;
  const T* source;
  const Sum* totals;
  Index length, chunk_rows;
  Divider inner, chunks;
  Index count;  ///< Of chunks in all.
};

/// For the GPU: a thread for each `Width` columns.
template <class T, int Width>
__global__ void scan_columns(Scan<T> scan) {
  using Sum = Accumulator<T>;
  constexpr int turns = 8;
  Index number = thread_index() * Width;
  const Index column = scan.inner.split(number);
  if (number >= scan.count) return;
  const auto chunk = scan.locate(number);
  auto sums = make_batch<Width>(
      [&](int place) { return chunk.before ? chunk.before[column + place] : Sum(); });
  Index offset = chunk.offset + column;
  const auto advance = [&]<int Rows>() {
    const auto packs = make_batch<Rows>([&](int row) {
      return *reinterpret_cast<const Pack<T, Width>*>(scan.source + offset +
                                                      row * scan.inner.divisor);
    });
#pragma unroll
    for (int row = 0; row < Rows; ++row, offset += scan.inner.divisor) {
      const auto values = __builtin_bit_cast(Batch<T, Width>, packs.at[row]);
      const auto totals = make_batch<Width>([&](int place) {
        return convert<Total<T>>(sums.at[place] += convert<Sum>(values.at[place]));
      });
      *reinterpret_cast<Pack<Total<T>, Width>*>(scan.target + offset) =
          __builtin_bit_cast(Pack<Total<T>, Width>, totals);
    }
  };
#pragma nounroll
  for (Index left = chunk.rows; left >= turns; left -= turns) advance.template operator()<turns>();
#pragma nounroll
  for (Index left = chunk.rows % turns; left > 0; --left) advance.template operator()<1>();
}

/// For the CPU: a warp sweeps whole rows of a strip, whose sums stay in the nearest cache.
template <class T>
__global__ void scan_strips(Scan<T> scan, Divider strips) {
  using Sum = Accumulator<T>;
  __shared__ Shared<Sum, columns_held<Sum>> sums;
  Index number = blockIdx.x;
  const Index left = strips.split(number) * columns_held<Sum>;
  const int width = int(least<Index>(columns_held<Sum>, scan.inner.divisor - left));
  const auto chunk = scan.locate(number);
  for_each_lane(width, [&](int column) {
    sums[column] = chunk.before ? chunk.before[left + column] : Sum();
  });
#pragma nounroll
  for (Index row = 0; row < chunk.rows; ++row) {
    const Index first = chunk.offset + row * scan.inner.divisor + left;
    for_each_lane(width, [&](int column) {
      sums[column] += convert<Sum>(scan.source[first + column]);
      scan.target[first + column] = convert<Total<T>>(sums[column]);
    });
  }
}

/// For the last axis: a warp for each chunk, whose lanes take `Turns` elements at a time.
template <class T, int Turns>
__global__ void scan_rows(Scan<T> scan) {
  using Sum = Accumulator<T>;
  using Part = Working<Total<T>>;
  constexpr unsigned whole_warp = ~0U;
  const Index number = Index(blockIdx.x) * blockDim.y + threadIdx.y;
  if (number >= scan.count) return;
  const auto chunk = scan.locate(number);
  const int lane = int(threadIdx.x);
  Sum sum = chunk.before ? *chunk.before : Sum();
#pragma nounroll
  for (Index first = 0; first < chunk.rows; first += Turns * warp_lanes) {
    const int left = int(least<Index>(chunk.rows - first, Turns * warp_lanes));
    const auto values = make_batch<Turns>([&](int turn) {
      const int place = turn * warp_lanes + lane;
      return place < left ? convert<Part>(scan.source[chunk.offset + first + place]) : Part();
    });
#pragma unroll
    for (int turn = 0; turn < Turns; ++turn) {
      Part part = values.at[turn];
#pragma unroll
      for (int distance = 1; distance < warp_lanes; distance *= 2) {
        const Part earlier = __shfl_up_sync(whole_warp, part, distance);
        if (lane >= distance) part += earlier;
      }
      if (const int place = turn * warp_lanes + lane; place < left)
        scan.target[chunk.offset + first + place] = convert<Total<T>>(sum + part);
      sum += __shfl_sync(whole_warp, part, warp_lanes - 1);
    }
  }
}

template <class T>
Array<Total<T>> running_sums(const Array<T>& source, int axis) {
  using Sum = Accumulator<T>;
  auto result = Array<Total<T>>::uninitialised(source.shape());
  if (result.empty()) return result;
  const Index outer = source.shape().count(0, axis);
  const Index length = source.shape()[axis];
  const Index inner = source.shape().count(axis + 1);
  const bool is_cpu = hardware().is_cpu;
  const bool by_rows = inner == 1 && length >= warp_lanes / 2;
  const bool by_strips = is_cpu && inner >= warp_lanes / 2;
  const Index strips = divide_up(inner, columns_held<Sum>);

  // In warps. Cutting costs a second reading, so it must win more than a few of them.
  const Index busy = by_rows     ? outer
                     : by_strips ? outer * strips
                                 : divide_up(outer * inner, warp_lanes);
  const Index room = hardware().processors * (is_cpu ? 1 : 64);
  const Index wanted =
      busy * (is_cpu ? 1 : 4) >= room && (by_rows || by_strips || outer * inner >= warp_lanes)
          ? 1
          : room * warp_lanes * 4 /
                most(by_rows || by_strips ? busy * warp_lanes : outer * inner, 1);
  const Index chunk_rows = divide_up(divide_up(length, most(wanted, 1)), 1024) * 1024;
  const Index chunks = divide_up(length, chunk_rows);
  Array<Sum> totals;
  if (chunks > 1) {
    const auto earlier = Array<T>::wrap(source.data(), {outer, chunks - 1, chunk_rows, inner},
                                        {length * inner, chunk_rows * inner, inner, 1});
    totals = running_sums(reduce(earlier, Sum(), Add(), 2), 1);
  }
  const Scan<T> scan = {result.data(), source.data(), totals.data(), length,
                        chunk_rows,    inner,         chunks,        outer * chunks};
  if (by_rows && is_cpu) {
    launch(scan_rows<T, 1>, {scan.count, warp_lanes}, scan);
  } else if (by_rows) {
    launch(scan_rows<T, 8>, {divide_up(scan.count, 4), dim3(warp_lanes, 4)}, scan);
  } else if (by_strips) {
    launch(scan_strips<T>, {scan.count * strips, warp_lanes}, scan, strips);
  } else {
    constexpr int width = pack_width<Total<T>>;
    const bool packs =
        inner % width == 0 && reinterpret_cast<std::uintptr_t>(source.data()) % pack_bytes == 0;
    launch(packs ? scan_columns<T, width> : scan_columns<T, 1>,
           {divide_up(scan.count * inner / (packs ? width : 1), block_threads)}, scan);
  }
  return result;
}

}  // namespace detail

template <ArrayLike A>
Array<detail::Total<detail::ValueOf<A>>> cumsum(const A& source, int axis) {
  axis = detail::resolve_axis(axis, source.shape());
  return detail::running_sums(detail::in_memory(source).contiguous(), axis);
}

/// Of the elements in row-major order.
auto cumsum(const ArrayLike auto& source) { return cumsum(detail::in_memory(source).flatten(), 0); }

}  // namespace cuvee
