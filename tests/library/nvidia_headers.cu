// Thrust, CUB, libcu++ and cuRAND's device API, against the standard library on the host.
#include <curand_kernel.h>
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

#include <algorithm>
#include <cub/block/block_scan.cuh>
#include <cuda/atomic>
#include <cuda/semaphore>
#include <numeric>

#include "../programs/check.cuh"

std::vector<int> to_host(const thrust::device_vector<int>& values) {
  std::vector<int> result(values.size());
  thrust::copy(values.begin(), values.end(), result.begin());
  return result;
}

TEST(blocks_of_a_sort_and_a_scan_wait_for_earlier_ones) {
  std::vector<int> expected = random_values(100'003);
  thrust::device_vector<int> values(expected.begin(), expected.end());
  thrust::sort(values.begin(), values.end());
  std::sort(expected.begin(), expected.end());
  CHECK_EACH(to_host(values), expected[i]);
  CHECK_EQ(thrust::reduce(values.begin(), values.end()),
           std::reduce(expected.begin(), expected.end()));
  thrust::inclusive_scan(values.begin(), values.end(), values.begin());
  std::partial_sum(expected.begin(), expected.end(), expected.begin());
  CHECK_EACH(to_host(values), expected[i]);
}

__global__ void scan_in_block(int* values) {
  using Scan = cub::BlockScan<int, 96>;
  __shared__ Scan::TempStorage storage;
  Scan(storage).ExclusiveSum(values[threadIdx.x], values[threadIdx.x]);
}

TEST(block_scan) {
  Buffer<int> values(96, 3);
  scan_in_block<<<1, 96>>>(values);
  CHECK_EACH(values, 3 * i);
}

__device__ cuda::binary_semaphore<cuda::thread_scope_device> turn{1};

__global__ void count_twice(int* counts) {
  cuda::atomic_ref<int, cuda::thread_scope_device>(counts[0]).fetch_add(1);
  turn.acquire();
  ++counts[1];
  turn.release();
}

TEST(atomics_and_a_semaphore) {
  Buffer<int> counts(2);
  count_twice<<<3, 40>>>(counts);
  CHECK_EACH(counts, 120);
}

__global__ void draw(unsigned* bits, float* moments) {
  curandStatePhilox4_32_10_t counted;
  curand_init(0, 0, 0, &counted);
  if (threadIdx.x == 0) *bits = curand(&counted);
  curandState state;
  curand_init(7, threadIdx.x, 0, &state);
  for (int round = 0; round < 100; ++round) {
    const float value = curand_normal(&state);
    atomicAdd(moments, value / 12800);
    atomicAdd(moments + 1, value * value / 12800);
  }
}

TEST(random_numbers) {
  Buffer<unsigned> bits(1);
  Buffer<float> moments(2);
  draw<<<1, 128>>>(bits, moments);
  CHECK_EACH(bits, 0x6627e8d5U);  // Philox's published answer for a key and a counter of zero.
  CHECK(std::abs(moments.read()[0]) < 0.05 && std::abs(moments.read()[1] - 1) < 0.05);
}
