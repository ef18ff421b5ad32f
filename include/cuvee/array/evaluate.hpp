// Kernels that write an expression into memory, and the choice between them. The loops have the
// target as operand 0.
#pragma once

#include <cuvee/array/mirror.hpp>

namespace cuvee::detail {

/// Where an operand's elements are.
struct Operand {
  std::shared_ptr<void> owner;
  const void* data = nullptr;  ///< Null for positions.
  Index element_bytes = 0;
  Shape strides;
  Index origin = 0;
};

/// The loops over the chosen axes.
template <int N>
Loops<N> loops_over(const Shape& shape, const Operand (&operands)[N], unsigned axes = ~0U) {
  Loops<N> loops;
  for (int operand = 0; operand < N; ++operand) loops.origin[operand] = operands[operand].origin;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    Loop<N> loop = {shape[axis], {}};
    for (int operand = 0; operand < N; ++operand)
      loop.steps[operand] = operands[operand].strides[axis];
    if (axes >> axis & 1) loops.wrap(loop);
  }
  return loops;
}

/// Whether the innermost of `loops` goes through aligned packs of `width`, inside any `others`.
template <int N>
bool can_pack(const Loops<N>& loops, const Operand (&operands)[N], int width,
              const Loops<N>& others = {}) {
  for (int index = 0; index < N; ++index) {
    const Operand& operand = operands[index];
    const Index step = loops.at[0].steps[index];
    if (!operand.data || step == 0) continue;
    const Index first = loops.origin[index] - (step < 0 ? width - 1 : 0);
    Index misfit = (reinterpret_cast<Index>(operand.data) + first * operand.element_bytes) %
                   (width * operand.element_bytes);
    for (int place = 1; place < loops.rank; ++place) misfit |= loops.at[place].steps[index] % width;
    for (int place = 0; place < others.rank; ++place)
      misfit |= others.at[place].steps[index] % width;
    if (misfit != 0 || step * step != 1) return false;
  }
  return width > 1 && loops.rank > 0 && loops.at[0].extent % width == 0;
}

template <int Width>
inline constexpr int packs_per_thread = Width == 1 ? 4 : 2;

template <int Width, class T, class Node, int N>
__global__ void write_packs(T* target, Node node, Walk<N> walk, Offsets<N> origin, Offsets<N> steps,
                            Index count) {
  constexpr int turns = packs_per_thread<Width>;
  const Index first = Index(blockIdx.x) * (block_threads * turns) + threadIdx.x;
  if (first >= count) return;
  Index places[turns];
  const auto fetched = make_batch<turns>([&](int turn) {
    const Index pack = first + turn * block_threads;
    const Offsets<N> at = walk.locate(pack < count ? pack : first, origin);
    places[turn] = at[0];
    return node.template fetch<1, Width>(at, steps);
  });
#pragma unroll
  for (int turn = 0; turn < turns; ++turn) {
    if (first + turn * block_threads >= count) break;
    Batch<T, Width> values;
#pragma unroll
    for (int place = 0; place < Width; ++place)
      values.at[place] = convert<T>(fetched.at[turn](place));
    *reinterpret_cast<Pack<T, Width>*>(target + places[turn]) =
        __builtin_bit_cast(Pack<T, Width>, values);
  }
}

template <int Width, class T, class Node, int N>
void launch_packs(T* target, const Node& node, Loops<N> loops) {
  const Offsets<N> steps = loops.at[0].steps;
  loops.widen(Width);
  const Index blocks = divide_up(loops.count(), block_threads * packs_per_thread<Width>);
  launch(write_packs<Width, T, Node, N>, {blocks}, target, node, loops, loops.origin, steps,
         loops.count());
}

template <class T, class Node, int N>
__global__ void write_tiles(T* target, Node node, Tiles<N> tiles) {
  tiles.for_each(blockIdx.x,
                 [&](const Offsets<N>& at) { target[at[0]] = convert<T>(value_at(node, at)); });
}

/// Has a block visit a tile of `Run` by `Lines`, of which `run` by `lines` exist, with neighbouring
/// threads along the run.
template <int Run, int Lines, class Visit>
__device__ void sweep_tile(Offsets<2> corner, const Loop<2>& along, const Loop<2>& across, int run,
                           int lines, const Visit& visit) {
  constexpr int covered = least(Run, block_threads);
  constexpr int side_by_side = block_threads / covered;
  const int first_place = threadIdx.x % covered, first_line = threadIdx.x / covered;
  corner = corner.moved(along.steps, first_place).moved(across.steps, first_line);
#pragma unroll
  for (int line = 0; line < Lines; line += side_by_side) {
#pragma unroll
    for (int place = 0; place < Run; place += covered) {
      if (first_place + place < run && first_line + line < lines)
        visit(corner.moved(along.steps, place), first_place + place, first_line + line);
    }
    corner = corner.moved(across.steps, side_by_side);
  }
}

/// Reads a tile down its columns and writes it along its rows.
template <int Width, int Height, class T, class Node>
__global__ void __launch_bounds__(block_threads, 4)
    write_transposed(T* target, Node node, Tiles<2> tiles) {
  __shared__ Shared<T, Width*(Height + 1)> held;
  const auto tile = tiles.locate(blockIdx.x);
  const auto read = [&](int width, int height) {
    sweep_tile<Height, Width>(tile.corner, tiles.y, tiles.x, height, width,
                              [&](const Offsets<2>& at, int y, int x) {
                                held[x * (Height + 1) + y] = convert<T>(value_at(node, at));
                              });
  };
  // A GPU has too few predicates to keep that many guarded loads in flight.
  if (tile.width == Width && tile.height == Height) {
    read(Width, Height);
  } else {
    read(tile.width, tile.height);
  }
  __syncthreads();
  sweep_tile<Width, Height>(
      tile.corner, tiles.x, tiles.y, tile.width, tile.height,
      [&](const Offsets<2>& at, int x, int y) { target[at[0]] = held[x * (Height + 1) + y]; });
}

/// Returns false unless the source's memory runs across the target's.
template <class T, class Node>
bool try_transposing(T* target, const Node& node, Loops<2> loops) {
  const int across = loops.tightest(1);
  if (across == 0 || loops.at[0].steps[1] == 0) return false;
  const Loop<2> y = loops.take(across);
  const Loop<2> x = loops.take(0);
  const auto run = [&]<int Width, int Height>() {
    const Tiles<2> tiles(x, y, loops, Width, Height);
    launch(write_transposed<Width, Height, T, Node>, {tiles.count}, target, node, tiles);
    return true;
  };
  constexpr int side = sizeof(T) <= 4 ? 64 : 32;
  if (least(x.extent, y.extent) >= side / 8) return run.template operator()<side, side>();
  if constexpr (sizeof(T) <= 4 && std::is_same_v<Node, Load<T>>) {
    // Splitting an image into its channels would otherwise read it once for each.
    if (!hardware().is_cpu && x.extent >= 1024 && y.extent <= 4)
      return run.template operator()<1024, 4>();
  }
  return false;
}

/// Returns false unless the source is the target's layout with some axes reversed, or none.
template <class T>
bool try_mirroring(T* target, const T* source, Loops<2> loops) {
  Index image = 0;
  for (int place = 0; place < loops.rank; ++place) {
    const auto& [extent, steps] = loops.at[place];
    if (steps[1] != steps[0] && steps[1] != -steps[0]) return false;
    if (steps[1] != steps[0]) image += (extent - 1) * steps[0];
  }
  source += loops.origin[1] - image;
  loops.origin[1] = image;
  if (image == 0 && is_dense(loops)) {
    copy_bytes(target, source, loops.count() * sizeof(T), cudaMemcpyDeviceToDevice);
    return true;
  }
  if (hardware().is_cpu) return false;
  swap_pairs(target, source, loops);
  return true;
}

/// The target, which is operand 0, must overlap the others only element for element.
template <class T, class Node, int N>
void evaluate(T* target, const Node& node, const Shape& shape, const Operand (&operands)[N]) {
  if (shape.count() == 0) return;
  Loops<N> loops = loops_over(shape, operands).in_order_of(0);
  if constexpr (std::is_same_v<Node, Load<T>>) {
    if (try_mirroring(target, node.data, loops)) return;
  }
  if constexpr (N == 2 && sizeof(T) <= 32) {
    if (try_transposing(target, node, loops)) return;
  }
  if (hardware().is_cpu) {
    const Tiles<N> tiles = tiles_for_lanes(loops);
    return launch(write_tiles<T, Node, N>, {tiles.count, warp_lanes}, target, node, tiles);
  }
  constexpr int width = least(Node::width, pack_width<T>);
  constexpr Index least_worth_two_launches = 1 << 20;
  Loops<N> body = loops;
  if (loops.rank == 1 && loops.count() >= least_worth_two_launches)
    body.at[0].extent -= body.at[0].extent % width;
  if (loops.at[0].steps[0] == 1 && can_pack(body, operands, width)) {
    launch_packs<width>(target, node, body);
    loops.origin = loops.origin.moved(loops.at[0].steps, body.at[0].extent);
    loops.at[0].extent -= body.at[0].extent;
  }
  launch_packs<1>(target, node, loops);
}

}  // namespace cuvee::detail
