// Cooperative groups within a block.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include <algorithm>

#include "check.cuh"

namespace cg = cooperative_groups;

constexpr int grid = 3, block = 256, count = grid * block;

// Runs a kernel in blocks of several shapes. `expected` takes the input of a thread's group of
// `size` consecutive threads, and its rank there.
template <typename Expected>
void check_groups(void (*kernel)(const int*, int*), int size, Expected expected) {
  const auto in = random_values(count);
  for (dim3 shape : {dim3(block), dim3(16, 16), dim3(8, 4, 8)}) {
    check::context = "block " + shape_name(shape) + ", group " + std::to_string(size);
    Buffer<int> input(in), out(count, -1);
    kernel<<<grid, shape>>>(input, out);
    CHECK_EACH(out, expected(&in[i - i % size], i % size));
  }
}

__device__ int position() { return blockIdx.x * block + rank_in_block(); }

static int sum_of(const int* in, int length) {
  return sum_over(0, length, [&](int k) { return in[k]; });
}

__global__ void describe_block(const int* in, int* out) {
  __shared__ int values[block];
  const cg::thread_block group = cg::this_thread_block();
  const cg::grid_group whole = cg::this_grid();
  values[group.thread_rank()] = in[whole.thread_rank()];
  group.sync();
  const bool right = group.size() == block && whole.size() == count &&
                     group.group_index().x == blockIdx.x && group.thread_index().y == threadIdx.y &&
                     group.dim_threads().z == blockDim.z && whole.block_rank() == blockIdx.x;
  out[position()] = right ? values[group.num_threads() - 1 - group.thread_rank()] : -1;
}

TEST(thread_block) {
  check_groups(describe_block, block, [](const int* in, int rank) { return in[block - 1 - rank]; });
}

template <int size>
__global__ void shuffle_in_tile(const int* in, int* out) {
  const auto tile = cg::tiled_partition<size>(cg::this_thread_block());
  const int value = in[position()];
  int result = tile.shfl(value, size - 1);
  result += 3 * tile.shfl_up(value, 1);
  result += 5 * tile.shfl_down(value, 2);
  result += 7 * tile.shfl_xor(value, size / 2);
  const bool right = tile.size() == size && tile.meta_group_size() == block / size &&
                     tile.meta_group_rank() * size + tile.thread_rank() == rank_in_block();
  out[position()] = right ? result : -1;
}

template <int size>
void check_tile_shuffles() {
  check_groups(shuffle_in_tile<size>, size, [](const int* in, int rank) {
    return in[size - 1] + 3 * in[std::max(rank - 1, 0)] +
           5 * in[rank + 2 < size ? rank + 2 : rank] + 7 * in[rank ^ size / 2];
  });
}

TEST(tile_shuffles) {
  check_tile_shuffles<32>();
  check_tile_shuffles<16>();
  check_tile_shuffles<4>();
}

// Only some tiles of a warp take the branch.
__global__ void vote_in_tile(const int* in, int* out) {
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  const auto tile = cg::tiled_partition<8>(warp);
  const int value = in[position()];
  if (tile.any(value < 100)) {
    const int odd = tile.ballot(value % 2);
    const int peers = tile.match_any(value % 3);
    out[position()] = odd | peers << 8 | (tile.all(value > 30) != 0) << 16;
  }
}

TEST(tile_votes) {
  check_groups(vote_in_tile, 8, [](const int* in, int rank) {
    const int lowest = *std::min_element(in, in + 8);
    if (lowest >= 100) return -1;
    return (lowest > 30) << 16 | sum_over(0, 8, [&](int k) {
             return in[k] % 2 << k | (in[k] % 3 == in[rank] % 3) << (8 + k);
           });
  });
}

// Works for any kind of group, chosen at run time.
__device__ int sum_in_group(cg::thread_group group, int* scratch, int value) {
  const int rank = group.thread_rank();
  for (int distance = group.size() / 2; distance > 0; distance /= 2) {
    scratch[rank] = value;
    group.sync();
    value += scratch[rank ^ distance];
    group.sync();
  }
  return value;
}

template <int size>
__global__ void sum_generically(const int* in, int* out) {
  __shared__ int scratch[block];
  const cg::thread_block whole = cg::this_thread_block();
  int* own = scratch + whole.thread_rank() / size * size;
  out[position()] = size == block
                        ? sum_in_group(whole, own, in[position()])
                        : sum_in_group(cg::tiled_partition(whole, size), own, in[position()]);
}

TEST(generic_groups) {
  check_groups(sum_generically<block>, block, [](const int* in, int) { return sum_of(in, block); });
  check_groups(sum_generically<8>, 8, [](const int* in, int) { return sum_of(in, 8); });
}

template <int size>
__global__ void reduce_in_tile(const int* in, int* out) {
  const auto tile = cg::tiled_partition<size>(cg::this_thread_block());
  const int value = in[position()];
  int result = cg::reduce(tile, value, cg::plus<int>());
  result += 3 * cg::reduce(tile, static_cast<float>(value), cg::greater<float>());
  result += 5 * cg::reduce(tile, value, [](int a, int b) { return a < b ? a : b; });
  result += 7 * cg::inclusive_scan(tile, value);
  result += 11 * cg::exclusive_scan(tile, value);
  out[position()] = result + 13 * tile.shfl(value, size - 3);
}

template <int size>
void check_tile_reductions() {
  check_groups(reduce_in_tile<size>, size, [](const int* in, int rank) {
    return sum_of(in, size) + 3 * *std::max_element(in, in + size) +
           5 * *std::min_element(in, in + size) + 7 * sum_of(in, rank + 1) + 11 * sum_of(in, rank) +
           13 * in[size - 3];
  });
}

TEST(tile_reductions_and_scans) {
  check_tile_reductions<32>();
  check_tile_reductions<8>();
}

TEST(multi_warp_tiles) {
  check_tile_reductions<64>();
  check_tile_reductions<128>();
}

__global__ void partition_by_label(const int* in, int* out) {
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  const int value = in[position()];
  const auto labelled = cg::labeled_partition(warp, value % 3);
  const int sum = cg::reduce(labelled, value, cg::plus<int>());
  const auto binary = cg::binary_partition(warp, value < 300);
  out[position()] = sum << 12 | binary.size() << 6 | labelled.thread_rank();
}

TEST(labelled_and_binary_partitions) {
  check_groups(partition_by_label, 32, [](const int* in, int rank) {
    const auto is_peer = [&](int k) { return in[k] % 3 == in[rank] % 3; };
    return sum_over(0, 32, [&](int k) { return is_peer(k) ? in[k] : 0; }) << 12 |
           sum_over(0, 32, [&](int k) { return (in[k] < 300) == (in[rank] < 300); }) << 6 |
           sum_over(0, rank, is_peer);
  });
}

// Right however the hardware happens to group the lanes.
__global__ void claim_together(int* next, int* slots) {
  if (global_index() % 3 != 0) return;
  const cg::coalesced_group active = cg::coalesced_threads();
  int first = 0;
  if (active.thread_rank() == 0) first = atomicAdd(next, active.size());
  ++slots[active.shfl(first, 0) + active.thread_rank()];
}

TEST(coalesced_threads) {
  Buffer<int> next(1), slots(300);
  claim_together<<<3, 100>>>(next, slots);
  CHECK_EACH(next, 100);
  CHECK_EACH(slots, i < 100);
}

__device__ __noinline__ int from_first_lane(int value) { return __shfl_sync(~0u, value, 0); }

// Only the leader sets the value that all lanes then pass on.
__global__ void take_tickets(int* tickets, int* firsts, int* next) {
  const cg::coalesced_group active = cg::coalesced_threads();
  int start, first;
  if (active.thread_rank() == 0) start = atomicAdd(next, active.size());
  atomicAdd(&tickets[active.shfl(start, 0) + active.thread_rank()], 1);
  if (threadIdx.x % 32 == 0) first = atomicAdd(next + 1, 1) * 0 + threadIdx.x;
  firsts[threadIdx.x] = from_first_lane(first);
}

TEST(a_value_that_other_lanes_leave_unset) {
  const Buffer<int> tickets(64 * 32), firsts(64), next(2);
  take_tickets<<<1, 64>>>(tickets, firsts, next);
  CHECK_EACH(next, i == 0 ? 64 : 2);
  CHECK_EACH(tickets, i < 64);
  CHECK_EACH(firsts, i / 32 * 32);
}
