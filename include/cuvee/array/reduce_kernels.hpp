// Kernels that reduce. A reducer lifts each element to a state, combines states in any order, and
// finishes the last one. Where there are too few results to fill the device, each is shared
// between layers of blocks, whose states a second kernel combines. No order depends on timing.
#pragma once

#include <cuvee/array/array.hpp>

namespace cuvee::detail {

template <class Reducer>
struct Results {
  __device__ void put(const Reducer& reducer, Index result,
                      const typename Reducer::State& state) const {
    if (gridDim.y == 1) {
      finished[result] = reducer.finish(state);
    } else {
      partial[blockIdx.y * count + result] = state;
    }
  }

  typename Reducer::Result* finished;
  typename Reducer::State* partial;
  Index count;
};

/// Combines the states of 2^`bits` threads that are `spacing` apart, for the first of them.
template <class Reducer, class State>
__device__ State combine_in_block(const Reducer& reducer, State state, int lane, int bits,
                                  int spacing) {
  __shared__ Shared<State, block_threads> states;
#pragma nounroll
  for (int half = 1 << bits >> 1; half > 0; half /= 2) {
    if (lane >= half && lane < 2 * half) states[threadIdx.x] = state;
    __syncthreads();
    if (lane < half) state = reducer(state, states[threadIdx.x + half * spacing]);
  }
  __syncthreads();
  return state;
}

template <int N>
struct Reduction {
  Walk<N> kept, reduced;
  Offsets<N> origin;
  Offsets<N> steps;  ///< Of the loop that threads or lanes follow.
  Index kept_count, reduced_count;
  Index share;    ///< How many of the reduced turns each layer takes.
  int lane_bits;  ///< On the GPU, 2^this threads share a result.
  Index row;      ///< On the CPU, the extent of the loop that lanes follow. It is in neither walk.
};

template <int Width>
inline constexpr int loads_in_flight = Width == 1 ? 8 : 4;

/// For the GPU. Neighbouring threads go `Along` the reduced loops, or else across the results.
template <bool Along, int Width, class Node, class Reducer, int N>
__global__ void __launch_bounds__(block_threads)
    reduce_packs(Results<Reducer> results, Node node, Reducer reducer, Reduction<N> plan) {
  constexpr int turns = loads_in_flight<Width>;
  constexpr int held = Along ? 1 : Width;
  const int lanes = 1 << plan.lane_bits;
  const int slots = block_threads >> plan.lane_bits;
  const int lane = Along ? threadIdx.x & (lanes - 1) : threadIdx.x * lanes / block_threads;
  const Index kept = Index(blockIdx.x) * slots +
                     (Along ? threadIdx.x >> plan.lane_bits : threadIdx.x & (slots - 1));
  const Offsets<N> start = plan.kept.locate(kept, plan.origin);
  const Index begin = blockIdx.y * plan.share;
  const Index end = kept < plan.kept_count ? least(begin + plan.share, plan.reduced_count) : 0;

  auto states = make_batch<held>([&](int) { return reducer.identity; });
#pragma nounroll
  for (Index first = begin + lane; first < end; first += turns * lanes) {
    const auto fetched = make_batch<turns>([&](int turn) {
      const Index pack = least(first + turn * lanes, end - 1);
      return node.template fetch<1, Width>(plan.reduced.locate(pack, start), plan.steps);
    });
#pragma unroll
    for (int turn = 0; turn < turns; ++turn) {
      const Index pack = first + turn * lanes;
#pragma unroll
      for (int place = 0; place < Width; ++place) {
        auto& state = states.at[place % held];
        const auto lifted =
            reducer.lift(fetched.at[turn](place), Along ? pack * Width + place : pack);
        if (pack < end) state = reducer(state, lifted);
      }
    }
  }
#pragma unroll
  for (int place = 0; place < held; ++place) {
    const auto state =
        combine_in_block(reducer, states.at[place], lane, plan.lane_bits, Along ? 1 : slots);
    if (lane == 0 && kept < plan.kept_count) results.put(reducer, kept * held + place, state);
  }
}

inline constexpr Index row_chunk = 4096;

/// For the CPU, with lanes along a reduced loop. A reduced turn is a chunk of one row.
template <class Node, class Reducer, int N>
__global__ void reduce_rows(Results<Reducer> results, Node node, Reducer reducer, Reduction<N> plan,
                            Divider chunks) {
  const Offsets<N> start = plan.kept.locate(blockIdx.x, plan.origin);
  const Index begin = blockIdx.y * plan.share;
  auto state = reducer.identity;
#pragma nounroll
  for (Index turn = begin; turn < least(begin + plan.share, plan.reduced_count); ++turn) {
    Index row = turn;
    const Index left = chunks.split(row) * row_chunk;
    const Offsets<N> first = plan.reduced.locate(row, start).moved(plan.steps, left);
    for_each_lane(int(least(row_chunk, plan.row - left)), [&](int column) {
      const auto value = value_at(node, first.moved(plan.steps, column));
      state = reducer(state, reducer.lift(value, row * plan.row + left + column));
    });
  }
  state = combine_in_block(reducer, state, int(threadIdx.x), bits_for(warp_lanes), 1);
  if (threadIdx.x == 0) results.put(reducer, blockIdx.x, state);
}

template <class State>
inline constexpr int columns_held = most<int>(16384 / sizeof(State) / warp_lanes, 1) * warp_lanes;

/// For the CPU, with lanes across the results, whose states stay in the nearest cache.
template <class Node, class Reducer, int N>
__global__ void reduce_columns(Results<Reducer> results, Node node, Reducer reducer,
                               Reduction<N> plan, Divider chunks) {
  using State = typename Reducer::State;
  __shared__ Shared<State, columns_held<State>> states;
  Index row = blockIdx.x;
  const Index left = chunks.split(row) * columns_held<State>;
  const int width = int(least<Index>(columns_held<State>, plan.row - left));
  const Offsets<N> start = plan.kept.locate(row, plan.origin).moved(plan.steps, left);
  const Index begin = blockIdx.y * plan.share;
  for_each_lane(width, [&](int column) { states[column] = reducer.identity; });
#pragma nounroll
  for (Index turn = begin; turn < least(begin + plan.share, plan.reduced_count); ++turn) {
    const Offsets<N> first = plan.reduced.locate(turn, start);
    for_each_lane(width, [&](int column) {
      const auto value = value_at(node, first.moved(plan.steps, column));
      states[column] = reducer(states[column], reducer.lift(value, turn));
    });
  }
  for_each_lane(width, [&](int column) {
    results.put(reducer, row * plan.row + left + column, states[column]);
  });
}

template <class Reducer>
__global__ void combine_layers(Results<Reducer> results, Reducer reducer, int layers,
                               int lane_bits) {
  const int slots = block_threads >> lane_bits;
  const int lane = int(threadIdx.x << lane_bits) / block_threads;
  const Index result = Index(blockIdx.x) * slots + (threadIdx.x & (slots - 1));
  auto state = reducer.identity;
  for (int layer = lane; layer < layers && result < results.count; layer += 1 << lane_bits)
    state = reducer(state, results.partial[layer * results.count + result]);
  state = combine_in_block(reducer, state, lane, lane_bits, slots);
  if (lane == 0 && result < results.count) results.put(reducer, result, state);
}

template <class Node, class Reducer>
class Reducing {
  static constexpr int count = Node::operands + 1;
  using Plan = Reduction<count>;

 public:
  Reducing(const Expression<Node>& source, unsigned axes, const Reducer& reducer,
           typename Reducer::Result* target)
      : source_(source),
        reducer_(reducer),
        kept_(loops_over(source.shape(), source.operands, ~axes)),
        reduced_(loops_over(source.shape(), source.operands, axes)),
        results_{target, nullptr, kept_.count()} {
    if (!Reducer::needs_order) reduced_ = reduced_.in_order_of(count - 1);
  }

  void run() {
    if (results_.count == 0) return;
    const bool along =
        kept_.rank == 0 || (reduced_.rank > 0 && reduced_.at[0].spread() <= kept_.at[0].spread());
    if (hardware().is_cpu) return run_on_cpu(along);
    constexpr int width = least(Node::width, 8);
    const bool packs =
        can_pack(along ? reduced_ : kept_, source_.operands, width, along ? kept_ : reduced_);
    if (along) return packs ? run_on_gpu<true, width>() : run_on_gpu<true, 1>();
    packs ? run_on_gpu<false, width>() : run_on_gpu<false, 1>();
  }

 private:
  Plan plan(const Offsets<count>& steps) const {
    return {kept_, reduced_, kept_.origin, steps, kept_.count(), reduced_.count(), 0, 0, 0};
  }

  template <bool Along, int Width>
  void run_on_gpu() {
    Loops<count>& followed = Along ? reduced_ : kept_;
    const Offsets<count> steps = followed.at[0].steps;
    followed.widen(Width);
    Plan plan = this->plan(steps);
    constexpr int block_bits = bits_for(block_threads);
    const int useful = least(bits_for(plan.reduced_count / loads_in_flight<Width>), block_bits);
    const int slot_bits = least(bits_for(plan.kept_count), bits_for(warp_lanes));
    plan.lane_bits = Along ? useful : least(useful, block_bits - slot_bits);
    const Index blocks = divide_up(plan.kept_count, block_threads >> plan.lane_bits);
    run_layers(reduce_packs<Along, Width, Node, Reducer, count>, {blocks}, plan,
               loads_in_flight<Width> << plan.lane_bits, 4);
  }

  void run_on_cpu(bool along) {
    const Index reduced_row = reduced_.at[0].extent;
    const Index kept_row = kept_.at[0].extent;
    if (least(along ? reduced_row : kept_row, 16) < least(along ? kept_row : reduced_row, 16))
      along = !along;
    const Loop<count> row = (along ? reduced_ : kept_).take(0);
    Plan plan = this->plan(row.steps);
    plan.row = row.extent;
    const Index chunks =
        divide_up(row.extent, along ? row_chunk : columns_held<typename Reducer::State>);
    (along ? plan.reduced_count : plan.kept_count) *= chunks;
    const auto kernel =
        along ? reduce_rows<Node, Reducer, count> : reduce_columns<Node, Reducer, count>;
    const Index least_turns =
        divide_up(16 * row_chunk, std::clamp<Index>(row.extent, 1, row_chunk));
    run_layers(kernel, {plan.kept_count, warp_lanes}, plan, 1, least_turns, Divider(chunks));
  }

  /// A layer's share is a multiple of `unit` turns, and at least `least_units` of those.
  void run_layers(auto kernel, Grid grid, Plan plan, Index unit, Index least_units, auto... more) {
    const Index wanted = hardware().processors * (hardware().is_cpu ? 8 : 32) / grid.blocks;
    const Index units =
        most(divide_up(divide_up(plan.reduced_count, unit), most(wanted, 1)), least_units);
    plan.share = units * unit;
    grid.layers = most(divide_up(plan.reduced_count, plan.share), 1);
    if (grid.layers == 1)
      return launch(kernel, grid, results_, source_.node, reducer_, plan, more...);

    const auto partial = allocate({grid.layers, results_.count}, sizeof(typename Reducer::State));
    results_.partial = static_cast<typename Reducer::State*>(partial.get());
    launch(kernel, grid, results_, source_.node, reducer_, plan, more...);
    const int lane_bits = least(bits_for(grid.layers / 4), bits_for(block_threads));
    launch(combine_layers<Reducer>, {divide_up(results_.count, block_threads >> lane_bits)},
           results_, reducer_, int(grid.layers), lane_bits);
  }

  const Expression<Node>& source_;
  const Reducer& reducer_;
  Loops<count> kept_, reduced_;
  Results<Reducer> results_;
};

}  // namespace cuvee::detail
