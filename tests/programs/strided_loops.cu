// Long loops that jump through memory, in which a block's warps may run in any order.
#include "check.cuh"

static const dim3 shapes[] = {{256}, {100}, {16, 16}, {5, 7, 3}, {1024}};

__global__ void sum_by_block(const int* in, int count, int* sums) {
  __shared__ int partial[1024];
  const int size = blockDim.x * blockDim.y * blockDim.z, rank = rank_in_block();
  int sum = 0;
  for (int i = blockIdx.x * size + rank; i < count; i += gridDim.x * size) sum += in[i];
  partial[rank] = sum;
  __syncthreads();
  if (rank > 0) return;
  for (int other = 1; other < size; ++other) sum += partial[other];
  sums[blockIdx.x] = sum;
}

TEST(all_end_before_a_barrier) {
  for (const dim3 shape : shapes) {
    check::context = shape_name(shape);
    // Some warps have one iteration more than the others, just past a round number.
    const int size = volume(shape), count = 3 * size * 32 + size / 2;
    const auto in = random_values(count);
    const Buffer<int> sums(3);
    sum_by_block<<<3, shape>>>(Buffer<int>(in), count, sums);
    CHECK_EACH(sums, sum_over(0, count, [&](int j) { return j / size % 3 == i ? in[j] : 0; }));
  }
}

/// Walks down a column until a multiple of 53, with a local array that outlives the walk.
__host__ __device__ int walk(const int* column, int width, int height, int seed) {
  int counts[5] = {};
  int row = 0;
  for (; row < height && (column[row * width] + seed) % 53 != 0; ++row)
    counts[column[row * width] % 5] += row;
  return counts[seed % 5] + row;
}

__global__ void walk_in_rounds(const int* in, int height, int rounds, int* out) {
  __shared__ int results[1024];
  const int size = blockDim.x * blockDim.y * blockDim.z, rank = rank_in_block();
  int seed = rank;
  for (int round = 0; round < rounds; ++round) {
    const int common = in[round];
    results[rank] = walk(in + rank, size, height, seed);
    __syncthreads();
    seed = results[size - 1 - rank] + common;
    __syncthreads();
  }
  out[rank] = seed;
}

TEST(of_unequal_length_between_barriers) {
  constexpr int height = 150, rounds = 3;
  for (const dim3 shape : shapes) {
    check::context = shape_name(shape);
    const int size = volume(shape);
    const auto in = random_values(size * height);
    std::vector<int> seeds = tabulate<int>(size, [](int i) { return i; });
    for (int round = 0; round < rounds; ++round) {
      seeds = tabulate<int>(size, [&](int i) {
        return walk(&in[size - 1 - i], size, height, seeds[size - 1 - i]) + in[round];
      });
    }
    const Buffer<int> out(size);
    walk_in_rounds<<<1, shape>>>(Buffer<int>(in), height, rounds, out);
    CHECK_EACH(out, seeds[i]);
  }
}
