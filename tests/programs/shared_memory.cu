// Shared memory, and barriers everywhere that CUDA allows them.
#include "check.cuh"

constexpr int grid = 5;
constexpr int blocks[] = {1, 7, 32, 33, 100, 256, 1024};

__global__ void transpose(const float* in, float* out, int width, int height) {
  __shared__ float tile[16][17];
  int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
  if (x < width && y < height) tile[threadIdx.y][threadIdx.x] = in[y * width + x];
  __syncthreads();
  x = blockIdx.y * 16 + threadIdx.x, y = blockIdx.x * 16 + threadIdx.y;
  if (x < height && y < width) out[y * height + x] = tile[threadIdx.x][threadIdx.y];
}

TEST(static_tile) {
  const int width = 203, height = 90;
  const auto in = random_values<float>(width * height);
  Buffer<float> input(in), out(width * height);
  transpose<<<dim3(13, 6), dim3(16, 16)>>>(input, out, width, height);
  CHECK_EACH(out, in[i % height * width + i / height]);
}

__global__ void multiply(const float* left, const float* right, float* out, int size) {
  __shared__ float left_tile[8][8], right_tile[8][8];
  const int column = blockIdx.x * 8 + threadIdx.x, row = blockIdx.y * 8 + threadIdx.y;
  float sum = 0;
  for (int start = 0; start < size; start += 8) {
    left_tile[threadIdx.y][threadIdx.x] = left[row * size + start + threadIdx.x];
    right_tile[threadIdx.y][threadIdx.x] = right[(start + threadIdx.y) * size + column];
    __syncthreads();
    for (int k = 0; k < 8; ++k) sum += left_tile[threadIdx.y][k] * right_tile[k][threadIdx.x];
    __syncthreads();
  }
  out[row * size + column] = sum;
}

TEST(tiled_product) {
  const int size = 40;
  const auto a = random_values<float>(size * size, 20),
             b = random_values<float>(size * size, 20, 1);
  Buffer<float> left(a), right(b), out(size * size);
  multiply<<<dim3(5, 5), dim3(8, 8)>>>(left, right, out, size);
  CHECK_EACH(out, sum_over(0, size,
                           [&](int k) { return a[i / size * size + k] * b[k * size + i % size]; }));
}

// Runs a kernel over one-dimensional blocks of many sizes, with an int of dynamic shared memory for
// each thread. `expected` takes a block's input, a thread's index in it, and its size.
template <typename Expected>
void check_blocks(void (*kernel)(const int*, int*), Expected expected) {
  for (int block : blocks) {
    check::context = "block " + std::to_string(block);
    const auto in = random_values(grid * block);
    Buffer<int> input(in), out(grid * block, -1);
    kernel<<<grid, block, block * sizeof(int)>>>(input, out);
    CHECK_EACH(out, expected(&in[i - i % block], i % block, block));
  }
}

extern __shared__ int dynamic[];

__global__ void scan(const int* in, int* out) {
  const int t = threadIdx.x;
  dynamic[t] = in[global_index()];
  for (int distance = 1; distance < blockDim.x; distance *= 2) {
    __syncthreads();
    const int addend = t >= distance ? dynamic[t - distance] : 0;
    __syncthreads();
    dynamic[t] += addend;
  }
  out[global_index()] = dynamic[t];
}

TEST(barriers_in_a_loop) {
  check_blocks(scan, [](const int* in, int t, int) {
    return sum_over(0, t + 1, [&](int k) { return in[k]; });
  });
}

__global__ void static_beside_dynamic(const int* in, int* out) {
  extern __shared__ unsigned char same_bytes[];
  __shared__ char flag;
  __shared__ double first;
  __shared__ __align__(16) short copies[1024];
  const int t = threadIdx.x;
  if (t == 0) flag = 3, first = in[global_index()];
  dynamic[t] = copies[t] = in[global_index()];
  __syncthreads();
  out[global_index()] = flag + first + copies[blockDim.x - 1 - t] +
                        same_bytes[(t + 1) % blockDim.x * 4] + uintptr_t(copies) % 16;
}

TEST(static_and_dynamic_together) {
  check_blocks(static_beside_dynamic, [](const int* in, int t, int size) {
    return 3 + in[0] + in[size - 1 - t] + in[(t + 1) % size] % 256;
  });
}

// Returns the value of the thread `distance` places further round the block.
__device__ __noinline__ int rotate(int value, int distance) {
  __shared__ int exchange[1024];
  exchange[threadIdx.x] = value;
  __syncthreads();
  value = exchange[(threadIdx.x + distance) % blockDim.x];
  __syncthreads();
  return value;
}

__global__ void call_twice(const int* in, int* out) {
  const int value = in[global_index()];
  const int next = rotate(value, 1);
  out[global_index()] = value + 2 * next + 3 * rotate(next, 40);
}

TEST(barrier_in_a_noinline_function) {
  check_blocks(call_twice, [](const int* in, int t, int size) {
    return in[t] + 2 * in[(t + 1) % size] + 3 * in[(t + 41) % size];
  });
}

__global__ void branch_on_data(const int* in, int* out) {
  const int first = in[blockIdx.x * blockDim.x];
  int value = in[global_index()];
  if (first % 2) {
    for (int round = 0;; ++round) {
      if (round == first % 5) break;
      if (round == 1) continue;
      value = rotate(value, 1);
    }
  } else {
    value = -rotate(value, 3);
  }
  out[global_index()] = value;
}

TEST(barriers_under_conditions_read_from_memory) {
  check_blocks(branch_on_data, [](const int* in, int t, int size) {
    const int rounds = in[0] % 5 - (in[0] % 5 > 1);
    return in[0] % 2 ? in[(t + rounds) % size] : -in[(t + 3) % size];
  });
}

struct Exchange {
  __device__ virtual int apply(int value) const { return rotate(value, 2); }
};
struct Mirror : Exchange {
  __device__ int apply(int value) const override {
    dynamic[threadIdx.x] = value;
    __syncthreads();
    return dynamic[blockDim.x - 1 - threadIdx.x];
  }
};

__device__ __noinline__ int dispatch(const Exchange& exchange, int value) {
  return exchange.apply(value);
}

__global__ void call_virtual(const int* in, int* out) {
  const Exchange plain;
  const Mirror mirror;
  const Exchange* chosen = in[blockIdx.x * blockDim.x] % 2 ? &plain : &mirror;
  out[global_index()] = dispatch(*chosen, in[global_index()]);
}

TEST(barrier_in_a_virtual_function) {
  check_blocks(call_virtual, [](const int* in, int t, int size) {
    return in[0] % 2 ? in[(t + 2) % size] : in[size - 1 - t];
  });
}

__device__ int sum_recursively(int length) {
  __syncthreads();
  if (length == 1) return dynamic[0];
  const int half = (length + 1) / 2;
  if (threadIdx.x + half < length) dynamic[threadIdx.x] += dynamic[threadIdx.x + half];
  const int sum = sum_recursively(half);
  // Keeps the recursion from becoming a loop.
  __syncthreads();
  return sum;
}

__global__ void call_recursive(const int* in, int* out) {
  dynamic[threadIdx.x] = in[global_index()];
  out[global_index()] = sum_recursively(blockDim.x) + threadIdx.x;
}

TEST(barrier_in_a_recursive_function) {
  check_blocks(call_recursive, [](const int* in, int t, int size) {
    return t + sum_over(0, size, [&](int k) { return in[k]; });
  });
}

__global__ void return_early(const int* in, int* out) {
  const int t = threadIdx.x;
  dynamic[t] = in[global_index()];
  // Some lanes of every warp leave, and so does all of the second warp.
  if (t % 3 == 0 || t / 32 == 1) return;
  __syncthreads();
  out[global_index()] = dynamic[t < 32 && blockDim.x > 65 ? 65 : 1];
}

__global__ void shrink(const int* in, int* out) {
  const int t = threadIdx.x;
  dynamic[t] = in[global_index()];
  for (int length = blockDim.x; length > 1;) {
    __syncthreads();
    const int half = (length + 1) / 2;
    if (t >= half) return;
    if (t + half < length) dynamic[t] += dynamic[t + half];
    length = half;
  }
  out[global_index()] = dynamic[0];
}

TEST(barrier_after_early_returns) {
  check_blocks(return_early, [](const int* in, int t, int size) {
    return t % 3 == 0 || t / 32 == 1 ? -1 : in[t < 32 && size > 65 ? 65 : 1];
  });
}

TEST(threads_return_between_barriers) {
  check_blocks(shrink, [](const int* in, int t, int size) {
    return t == 0 ? sum_over(0, size, [&](int k) { return in[k]; }) : -1;
  });
}

__global__ void keep_locals(const int* in, int* out) {
  int history[6];
  int value = in[global_index()];
  const bool odd = value % 2;
  const double half = value * 0.5;
  for (int k = 0; k < 6; ++k) history[(k + threadIdx.x) % 6] = value = rotate(value, 1);
  out[global_index()] = history[in[global_index()] % 6] + (odd ? 4 * half : 0);
}

TEST(locals_live_across_barriers) {
  check_blocks(keep_locals, [](const int* in, int t, int size) {
    const int round = (in[t] % 6 + 6 - t % 6) % 6;
    return in[(t + round + 1) % size] + (in[t] % 2 ? 2 * in[t] : 0);
  });
}

__global__ void count_votes(const int* in, int* out) {
  const int value = in[global_index()];
  int result = __syncthreads_count(value % 3) * 16;
  result += __syncthreads_and(value + 1) ? 8 : 0;
  result += __syncthreads_and(threadIdx.x != 40) ? 4 : 0;
  result += __syncthreads_or(value < 0) ? 2 : 0;
  result += __syncthreads_or(threadIdx.x == 99) ? 1 : 0;
  for (int left = value % 9; __syncthreads_or(left > 0); --left) result += 100000;
  out[global_index()] = result;
}

TEST(counting_barriers) {
  check_blocks(count_votes, [](const int* in, int, int size) {
    int longest = 0;
    for (int k = 0; k < size; ++k) longest = in[k] % 9 > longest ? in[k] % 9 : longest;
    return 16 * sum_over(0, size, [&](int k) { return in[k] % 3 != 0; }) + 8 + 4 * (size <= 40) +
           (size > 99) + 100000 * longest;
  });
}

__global__ void reverse_large(int* out, int length) {
  for (int k = threadIdx.x; k < length; k += blockDim.x) dynamic[k] = k + blockIdx.x;
  __syncthreads();
  for (int k = threadIdx.x; k < length; k += blockDim.x) {
    out[blockIdx.x * length + k] = dynamic[length - 1 - k];
  }
}

TEST(over_48_kilobytes_by_opting_in) {
  int most = 0;
  CHECK_OK(cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0));
  CHECK(most >= 96 * 1024);
  const auto limit = cudaFuncAttributeMaxDynamicSharedMemorySize;
  CHECK_ERROR(cudaFuncSetAttribute(reverse_large, limit, most + 1024), cudaErrorInvalidValue);
  for (int bytes : {48 * 1024, 64 * 1024, most}) {
    const int length = bytes / sizeof(int);
    Buffer<int> out(grid * length);
    if (bytes > 48 * 1024) {
      reverse_large<<<grid, 256, bytes>>>(out, length);
      CHECK(cudaGetLastError() != cudaSuccess);
      CHECK_OK(cudaFuncSetAttribute(reverse_large, limit, bytes));
    }
    reverse_large<<<grid, 256, bytes>>>(out, length);
    CHECK_EACH(out, length - 1 - i % length + i / length);
  }
}

/// The values that are swapped are loaded only by the lanes that swap.
__global__ void swap_where_odd(int* out, int distance) {
  __shared__ int values[128];
  const int own = threadIdx.x;
  values[own] = own;
  values[own + 64] = 1000 + own;
  __syncthreads();
  int kept = -1;
  if (scramble(own) % 2) {
    kept = values[own];
    values[own] = values[own + distance];
    values[own + distance] = kept;
  }
  __syncthreads();
  out[own] = kept;
  out[own + 64] = values[own + 64];
}

TEST(a_masked_load_stays_before_a_store) {
  const Buffer<int> out(128);
  swap_where_odd<<<1, 64>>>(out, 64);
  CHECK_EACH(out, scramble(i % 64) % 2 ? i % 64 : i < 64 ? -1 : 1000 + i % 64);
}
