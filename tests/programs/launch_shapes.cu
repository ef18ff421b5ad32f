// Grids and blocks of every shape, and the errors of impossible ones.
#include "check.cuh"

struct Place {
  uint3 thread, block;
  dim3 block_shape, grid_shape;
  int visits;
};

__global__ void record_place(Place* places) {
  const int block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  Place& place = places[block * blockDim.x * blockDim.y * blockDim.z + rank_in_block()];
  place = {threadIdx, blockIdx, blockDim, gridDim, place.visits + 1};
}

static bool matches(uint3 index, dim3 shape, unsigned rank) {
  return index.x == rank % shape.x && index.y == rank / shape.x % shape.y &&
         index.z == rank / shape.x / shape.y;
}

static void check_shape(dim3 grid, dim3 block) {
  check::context = "grid " + shape_name(grid) + ", block " + shape_name(block);
  const int count = volume(grid) * volume(block);
  // The spare elements catch lanes that run past the end of a partial warp.
  Buffer<Place> buffer(count + 64);
  record_place<<<grid, block>>>(buffer);
  const auto places = buffer.read();
  const auto visits = tabulate<int>(count + 64, [&](int i) { return places[i].visits; });
  CHECK_EACH(visits, i < count);
  const auto right = tabulate<int>(count, [&](int i) {
    const Place& place = places[i];
    return matches(place.thread, block, i % volume(block)) &&
           matches(place.block, grid, i / volume(block)) &&
           std::memcmp(&place.block_shape, &block, sizeof block) == 0 &&
           std::memcmp(&place.grid_shape, &grid, sizeof grid) == 0;
  });
  CHECK_EACH(right, true);
}

TEST(one_dimension) {
  for (int block : {1, 7, 31, 32, 33, 64, 100, 256, 1000, 1024}) {
    for (int grid : {1, 3}) check_shape(grid, block);
  }
}

TEST(two_dimensions) {
  for (dim3 block : {dim3(16, 16), dim3(5, 7), dim3(32, 8), dim3(1, 64), dim3(33, 3), dim3(48, 2),
                     dim3(64, 2), dim3(2, 100), dim3(1, 1024)}) {
    check_shape(dim3(3, 2), block);
  }
}

TEST(three_dimensions) {
  for (dim3 block : {dim3(8, 4, 3), dim3(3, 5, 7), dim3(1, 1, 64), dim3(4, 4, 4), dim3(32, 1, 2)}) {
    check_shape(dim3(2, 3, 4), block);
  }
}

TEST(large_launches) {
  for (dim3 block : {dim3(256), dim3(100), dim3(16, 16), dim3(8, 4, 3), dim3(5, 7), dim3(256)}) {
    check_shape(dim3(20000 / volume(block) / 6 + 1, 3, 2), block);
  }
}

TEST(long_grids) {
  check_shape(70000, 1);
  check_shape(dim3(1, 65535), 1);
  check_shape(dim3(1, 1, 65535), 1);
}

__global__ void paint(int* image, int width, int height) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  const int y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < width && y < height) image[y * width + x] += 1000 * y + x;
}

TEST(ragged_image) {
  const int width = 211, height = 97;
  for (dim3 block : {dim3(16, 16), dim3(32, 4), dim3(8, 8), dim3(5, 7), dim3(4, 2), dim3(96, 1)}) {
    check::context = shape_name(block);
    Buffer<int> image(width * height + 32, 1);
    paint<<<dim3(width / block.x + 1, height / block.y + 1), block>>>(image, width, height);
    CHECK_EACH(image, i < width * height ? 1 + 1000 * (i / width) + i % width : 1);
  }
}

__global__ void stride_over(int* out, size_t count) {
  const size_t step = size_t{gridDim.x} * blockDim.x;
  for (size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += step) out[i] += i;
}

TEST(grid_stride_loop) {
  for (int count : {0, 1, 99, 50001}) {
    for (int block : {7, 128}) {
      Buffer<int> out(count + 8);
      stride_over<<<150, block>>>(out, count);
      CHECK_EACH(out, i < count ? i : 0);
    }
  }
}

__global__ void do_nothing() {}

TEST(empty_kernel) { do_nothing<<<5, 33>>>(); }

__global__ void mark(int* out) { *out = 1; }
__global__ void __launch_bounds__(64) mark_bounded(int* out) { out[threadIdx.x] = 1; }

static void check_refused() {
  CHECK_EQ(cudaGetLastError(), cudaErrorInvalidValue);
  CHECK_OK(cudaDeviceSynchronize());
}

TEST(bad_blocks) {
  Buffer<int> out(1);
  for (dim3 block : {dim3(0), dim3(1, 0), dim3(1, 1, 0), dim3(1025), dim3(1, 1025), dim3(1, 1, 65),
                     dim3(33, 32), dim3(16, 16, 5), dim3(65536, 65536)}) {
    check::context = shape_name(block);
    mark<<<1, block>>>(out);
    check_refused();
  }
  CHECK_EACH(out, 0);
  mark<<<1, 1>>>(out);
  CHECK_EACH(out, 1);
}

TEST(bad_grids) {
  Buffer<int> out(1);
  for (dim3 grid :
       {dim3(0), dim3(1, 0), dim3(1, 1, 0), dim3(1u << 31), dim3(1, 65536), dim3(1, 1, 65536)}) {
    check::context = shape_name(grid);
    mark<<<grid, 1>>>(out);
    check_refused();
  }
  CHECK_EACH(out, 0);
}

TEST(too_much_shared_memory) {
  Buffer<int> out(1);
  mark<<<1, 1, 48 * 1024 + 1>>>(out);
  check_refused();
  CHECK_EACH(out, 0);
}

TEST(launch_bounds) {
  Buffer<int> out(128);
  mark_bounded<<<1, 128>>>(out);
  CHECK(cudaGetLastError() != cudaSuccess);
  mark_bounded<<<1, 64>>>(out);
  CHECK_EACH(out, i < 64);
}
