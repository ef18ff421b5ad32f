// Correct code that looks like a race or a read of uninitialised memory, which --check must accept.
#include <cooperative_groups.h>

#include "check.cuh"

template <typename T>
struct Untouched {
  explicit Untouched(size_t count) { CHECK_OK(cudaMalloc(&data, count * sizeof(T))); }
  ~Untouched() { CHECK_OK(cudaFree(data)); }
  T* data = nullptr;
};

__global__ void raise_flag(int* flag, int* seen) {
  __shared__ int agreed;
  agreed = 7;
  seen[global_index()] = agreed;
  if (threadIdx.x % 3 == 0) *flag = 1;
}

TEST(threads_write_the_same_value) {
  Buffer<int> flag(1), seen(640);
  raise_flag<<<10, 64>>>(flag, seen);
  CHECK_EACH(flag, 1);
  CHECK_EACH(seen, 7);
}

__global__ void reverse_some(int* values, int count) {
  __shared__ int tile[64];
  if (threadIdx.x >= count) return;
  tile[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  const int other = count - 1 - threadIdx.x;
  if (other % 2 == 0) return;
  __syncthreads();
  values[threadIdx.x] = tile[other];
}

TEST(threads_return_before_a_barrier) {
  Buffer<int> values(tabulate<int>(64, [](int i) { return i; }));
  reverse_some<<<1, 64>>>(values, 21);
  CHECK_EACH(values, i < 21 && i % 2 == 1 ? 20 - i : i);
}

__global__ void sum_with_last_block(int* partial, unsigned* done, int* total) {
  __shared__ int sums[64];
  __shared__ bool is_last;
  sums[threadIdx.x] = global_index();
  __syncthreads();
  if (threadIdx.x < 32) {
    volatile int* in_step = sums;
    for (int distance = 32; distance > 0; distance /= 2) {
      const int other = in_step[threadIdx.x + distance];
      __syncwarp();
      in_step[threadIdx.x] = in_step[threadIdx.x] + other;
      __syncwarp();
    }
  }
  if (threadIdx.x == 0) {
    partial[blockIdx.x] = sums[0];
    __threadfence();
    is_last = atomicInc(done, gridDim.x) == gridDim.x - 1;
  }
  __syncthreads();
  if (is_last && threadIdx.x < gridDim.x) atomicAdd(total, partial[threadIdx.x]);
}

TEST(the_last_block_reads_what_others_fenced) {
  const Untouched<int> partial(20);
  Buffer<unsigned> done(1);
  Buffer<int> total(1);
  sum_with_last_block<<<20, 64>>>(partial.data, done, total);
  CHECK_EACH(total, 1279 * 640);
}

__global__ void multiply_atomically(unsigned* product, int* least) {
  unsigned seen = *product;
  for (unsigned before = ~seen; before != seen;) {
    before = seen;
    seen = atomicCAS(product, before, before * 3);
  }
  if (-global_index() < *least) atomicMin(least, -global_index());
}

TEST(a_plain_read_precedes_an_atomic) {
  Buffer<unsigned> product(1, 1);
  Buffer<int> least(1);
  multiply_atomically<<<3, 4>>>(product, least);
  CHECK_EACH(product, 531441);
  CHECK_EACH(least, -11);
}

struct Padded {
  char tag;
  double weight;
  unsigned low : 3;
  unsigned high : 5;
};

__global__ void set_members(Padded* items, float* sines, float* cosines, char* bytes) {
  Padded& item = items[threadIdx.x];
  item.tag = 'a';
  item.weight = threadIdx.x;
  item.low = 1;
  item.high = 2;
  sincosf(0, sines + threadIdx.x, cosines + threadIdx.x);
  bytes[threadIdx.x] = char(threadIdx.x);
}

__global__ void copy_members(Padded* copies, const Padded* items, const float* cosines,
                             const char* bytes, int* sums) {
  int shared_by_all;
  if (threadIdx.x == 0) shared_by_all = 5;
  copies[threadIdx.x] = items[threadIdx.x];
  const Padded copy = copies[threadIdx.x];
  sums[threadIdx.x] = int(copy.weight + cosines[threadIdx.x]) + copy.high + bytes[threadIdx.x] +
                      __shfl_sync(~0U, shared_by_all, 0);
}

TEST(padding_and_unset_operands_are_passed_on) {
  const Untouched<Padded> items(32), moved(32), copies(32);
  const Untouched<float> sines(32), cosines(32);
  const Untouched<char> bytes(32);
  Buffer<int> sums(32);
  set_members<<<1, 32>>>(items.data, sines.data, cosines.data, bytes.data);
  CHECK_OK(cudaMemcpy(moved.data, items.data, 32 * sizeof(Padded), cudaMemcpyDeviceToDevice));
  copy_members<<<1, 32>>>(copies.data, moved.data, cosines.data, bytes.data, sums);
  CHECK_EACH(sums, 2 * i + 8);
}

__global__ void rotate_in_tiles(int* values) {
  __shared__ int tile[64];
  const auto group =
      cooperative_groups::tiled_partition<8>(cooperative_groups::this_thread_block());
  if (threadIdx.x / 8 % 2 == 1) return;
  tile[threadIdx.x] = threadIdx.x;
  group.sync();
  values[threadIdx.x] = tile[threadIdx.x ^ 1];
}

TEST(part_of_a_warp_synchronises) {
  Buffer<int> values(64);
  rotate_in_tiles<<<1, 64>>>(values);
  CHECK_EACH(values, i / 8 % 2 == 1 ? 0 : i ^ 1);
}

__global__ void scan_three_of_32(int* totals) {
  __shared__ int sums[32];
  if (threadIdx.x < 3) sums[threadIdx.x] = 5;
  __syncthreads();
  int sum = sums[threadIdx.x];
  for (unsigned distance = 1; distance < 32; distance *= 2) {
    const int earlier = __shfl_up_sync(~0U, sum, distance);
    if (threadIdx.x >= distance) sum += earlier;
  }
  sums[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x < 3) totals[threadIdx.x] = sums[2 - threadIdx.x];
}

TEST(a_scan_runs_over_an_unused_tail) {
  Buffer<int> totals(3);
  scan_three_of_32<<<1, 32>>>(totals);
  CHECK_EACH(totals, 15 - 5 * i);
}
