// cuda::barrier, cuda::pipeline and the copies that they wait for.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cuda_pipeline.h>

#include <cuda/barrier>
#include <cuda/pipeline>

#include "../programs/check.cuh"

namespace cg = cooperative_groups;

constexpr int width = 64;
constexpr int rounds = 5;

/// Each kernel sums the rows, back to front.
void check_sums(void (*kernel)(const int*, int*)) {
  const std::vector<int> rows = random_values(width * rounds);
  Buffer<int> input(rows), sums(width);
  kernel<<<1, width>>>(input, sums);
  CHECK_EACH(sums, sum_over(0, rounds, [&](int row) { return rows[row * width + width - 1 - i]; }));
}

__global__ void with_barrier(const int* rows, int* sums) {
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  __shared__ alignas(16) int tile[width];
  const auto block = cg::this_thread_block();
  if (threadIdx.x == 0) init(&barrier, width);
  block.sync();
  for (int row = 0; row < rounds; ++row) {
    cuda::memcpy_async(block, tile, rows + row * width, sizeof tile, barrier);
    barrier.wait(barrier.arrive());
    sums[threadIdx.x] += tile[width - 1 - threadIdx.x];
    barrier.arrive_and_wait();
  }
}

__global__ void with_pipeline(const int* rows, int* sums) {
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  __shared__ alignas(16) int tiles[2][width];
  const auto block = cg::this_thread_block();
  auto pipeline = cuda::make_pipeline(block, &state);
  for (int row = 0, fetched = 0; row < rounds; ++row) {
    for (; fetched < rounds && fetched < row + 2; ++fetched) {
      pipeline.producer_acquire();
      cuda::memcpy_async(block, tiles[fetched % 2], rows + fetched * width, sizeof tiles[0],
                         pipeline);
      pipeline.producer_commit();
    }
    pipeline.consumer_wait();
    sums[threadIdx.x] += tiles[row % 2][width - 1 - threadIdx.x];
    pipeline.consumer_release();
  }
}

__global__ void with_groups_and_primitives(const int* rows, int* sums) {
  __shared__ alignas(16) int tile[width];
  const auto block = cg::this_thread_block();
  for (int row = 0; row < rounds; ++row) {
    if (row % 2 == 0) {
      cg::memcpy_async(block, tile, rows + row * width, sizeof tile);
      cg::wait(block);
    } else {
      __pipeline_memcpy_async(tile + threadIdx.x, rows + row * width + threadIdx.x, sizeof(int));
      __pipeline_commit();
      __pipeline_wait_prior(0);
      block.sync();
    }
    sums[threadIdx.x] += tile[width - 1 - threadIdx.x];
    block.sync();
  }
}

TEST(barrier) { check_sums(with_barrier); }
TEST(pipeline) { check_sums(with_pipeline); }
TEST(groups_and_primitives) { check_sums(with_groups_and_primitives); }
