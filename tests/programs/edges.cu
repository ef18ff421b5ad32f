// Indices that are clamped, wrapped or tested, in vectors at an edge and clear of one.
#include "check.cuh"

__host__ __device__ inline int clamped(int i, int size) { return min(max(i, 0), size - 1); }

/// Each way is some neighbour of (x, y), or none.
template <int way>
__host__ __device__ int neighbour(const int* in, int x, int y, int width, int height, int step) {
  const int* row = in + y * width;
  switch (way) {
    case 0: {
      int sum = 0;
      for (int dy = -1; dy <= 1; ++dy) {
        for (int dx = -2; dx <= 2; ++dx)
          sum += (dx + 3) * in[clamped(y + dy, height) * width + clamped(x + dx, width)];
      }
      return sum;
    }
    case 1:
      return row[(x + step) % width] - row[(x + width - 1) % width];
    case 2:
      return row[x > 0 ? x - 1 : width - 1] - 2 * row[x == 37 ? 0 : x];
    case 3:
      return (x > step ? row[x - step] : 0) + (x + step < width ? 3 * row[x + step] : 0);
    case 4:
      return row[min(x ^ step, width - 1)] + row[max(unsigned(x - 2) % width, 1U)];
    default:
      return row[clamped(width - 1 - x - step, width)] + row[x / step] + row[x & ~step];
  }
}

template <int way>
__global__ void gather(int* out, const int* in, int width, int height, int step) {
  const int x = global_index(), y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  out[(blockIdx.z * height + y) * width + x] += neighbour<way>(in, x, y, width, height, step);
}

template <int way>
static void check_way() {
  constexpr int height = 21, layers = 2;
  for (const auto [width, step] : {std::pair(523, 32), {128, 1}, {5, 3}}) {
    for (const dim3 block : {dim3(32, 4), dim3(20, 3)}) {
      check::context = std::to_string(width) + " wide, in blocks of " + shape_name(block);
      const std::vector<int> values = random_values(width * height);
      const Buffer<int> in(values), out(values.size() * layers, 1);
      const dim3 grid(width / block.x + 1, height / block.y + 1, layers);
      gather<way><<<grid, block>>>(out, in, width, height, step);
      CHECK_EACH(out, 1 + neighbour<way>(values.data(), i % width, i / width % height, width,
                                         height, step));
    }
  }
}

TEST(clamped_window) { check_way<0>(); }
TEST(wrapped_by_remainder) { check_way<1>(); }
TEST(chosen) { check_way<2>(); }
TEST(skipped) { check_way<3>(); }
TEST(flipped_and_unsigned) { check_way<4>(); }
TEST(mirrored_and_divided) { check_way<5>(); }

template <int end>
__global__ void block_stride(int* out, const int* in) {
  int sum = 0;
  for (int i = threadIdx.x; i < end; i += blockDim.x) sum += in[i];
  out[threadIdx.x] = sum;
}

template <int end>
static void check_block_stride() {
  const std::vector<int> values = random_values(end);
  const Buffer<int> in(values), out(64);
  block_stride<end><<<1, 64>>>(out, in);
  CHECK_EACH(out, sum_over(0, end, [&](int j) { return j % 64 == i ? values[j] : 0; }));
}

TEST(loops_that_are_or_are_not_as_long_in_every_thread) {
  check_block_stride<640>();
  check_block_stride<639>();
  check_block_stride<641>();
}
