// What derivatives do with memory. Values are small whole numbers, so that answers are exact.
#include <cuvee/grad.hpp>

#include "check.cuh"

using cuvee::wrt;
using Doubles = std::vector<double>;

constexpr int block = 64, n = 3 * block;

/// An array and its shadow, with the contents that each began with.
struct Array {
  explicit Array(int seed, int size = n)
      : start(random_values<double>(size, 7, seed)),
        shadow_start(random_values<double>(size, 5, seed + 100)),
        values(start),
        shadow(shadow_start) {}

  auto paired(int offset = 0) const { return wrt(values + offset, shadow + offset); }

  Doubles start, shadow_start;
  Buffer<double> values, shadow;
};

/// Checks backward and tangent against each other and against finite differences.
#define CHECK_GRADIENT(...)                                                                    \
  do {                                                                                         \
    const cuvee::GradientCheck found = cuvee::check_gradient(__VA_ARGS__);                     \
    check::context = check::describe(found.backward) + ", " + check::describe(found.tangent) + \
                     ", " + check::describe(found.finite_difference);                          \
    CHECK(found.error < 1e-5 && found.finite_difference != 0);                                 \
  } while (false)

__global__ void three_kinds(double* set, double* added, const double* in, int count) {
  const int i = global_index();
  if (i >= count) return;
  set[i] = in[i] * in[i];
  added[i] += 3 * in[i];
}

TEST(backward_consumes_keeps_and_adds_to_shadows) {
  const Array set(1), added(2), in(3);
  const int count = n - 9;
  cuvee::backward(three_kinds, {3, block}, set.paired(), added.paired(), in.paired(), count);
  CHECK_EACH(set.shadow, i < count ? 0 : set.shadow_start[i]);
  CHECK_EACH(added.shadow, added.shadow_start[i]);
  CHECK_EACH(in.shadow, in.shadow_start[i] + (i < count) * (2 * in.start[i] * set.shadow_start[i] +
                                                            3 * added.shadow_start[i]));
  for (const Array* array : {&set, &added, &in}) CHECK_EACH(array->values, array->start[i]);
}

TEST(tangent_runs_the_kernel) {
  const Array set(1), added(2), in(3);
  cuvee::tangent(three_kinds, {3, block}, set.paired(), added.paired(), in.paired(), n);
  CHECK_EACH(set.values, in.start[i] * in.start[i]);
  CHECK_EACH(added.values, added.start[i] + 3 * in.start[i]);
  CHECK_EACH(set.shadow, 2 * in.start[i] * in.shadow_start[i]);
  CHECK_EACH(added.shadow, added.shadow_start[i] + 3 * in.shadow_start[i]);
  CHECK_EACH(in.shadow, in.shadow_start[i]);
}

TEST(overwriting_with_a_constant_clears_the_shadow) {
  const Array set(1), added(2), in(3);
  cuvee::backward(three_kinds, {3, block}, set.paired(), added.values.data(), in.values.data(), n);
  CHECK_EACH(set.shadow, 0);
  CHECK_EACH(added.values, added.start[i]);
}

TEST(check_gradient_measures_the_product_and_leaves_memory_alone) {
  const Array set(1), added(2), in(3);
  CHECK_GRADIENT(three_kinds, {3, block}, set.paired(), added.paired(), in.paired(), n);
  for (const Array* array : {&set, &added, &in}) {
    CHECK_EACH(array->values, array->start[i]);
    CHECK_EACH(array->shadow, array->shadow_start[i]);
  }
}

__global__ void power_in_place(double* x, int rounds) {
  for (int round = 0; round < rounds; ++round) x[global_index()] *= x[global_index()];
}

TEST(in_place) {
  const Array x(1);
  cuvee::backward(power_in_place, {3, block}, x.paired(), 2);
  CHECK_EACH(x.shadow, 4 * x.start[i] * x.start[i] * x.start[i] * x.shadow_start[i]);
  CHECK_EACH(x.values, x.start[i]);
}

__global__ void running_product(double* x, int length) {
  double* row = x + global_index() * length;
  for (int i = 1; i < length; ++i) row[i] = row[i] * row[i - 1] / 4;
}

TEST(in_place_scan) {
  const Array x(1);
  CHECK_GRADIENT(running_product, {2, 16}, x.paired(), 6);
}

__global__ void multiply(double* out, const double* a, const double* b) {
  out[global_index()] = a[global_index()] * b[global_index()];
}

TEST(overlapping_arguments) {
  const Array out(1), in(2, n + 1), x(3), halves(4, 2 * n);
  cuvee::backward(multiply, {3, block}, out.paired(), in.paired(), in.paired(1));
  CHECK_EACH(in.shadow, in.shadow_start[i] + (i < n ? out.shadow_start[i] * in.start[i + 1] : 0) +
                            (i > 0 ? out.shadow_start[i - 1] * in.start[i - 1] : 0));
  cuvee::backward(multiply, {3, block}, x.paired(), x.paired(), x.paired());
  CHECK_EACH(x.shadow, 2 * x.start[i] * x.shadow_start[i]);
  CHECK_EACH(x.values, x.start[i]);
  CHECK_GRADIENT(multiply, {3, block}, halves.paired(n), halves.paired(), halves.paired(n));
}

__global__ void write_then_read(double* out, const double* in) {
  const int i = global_index();
  out[i] = in[i] * in[i];
  out[i] *= in[i];
}

TEST(the_same_kernel_with_and_without_aliasing) {
  const Array out(1), in(2), x(3);
  cuvee::backward(write_then_read, {3, block}, out.paired(), in.paired());
  CHECK_EACH(in.shadow, in.shadow_start[i] + 3 * in.start[i] * in.start[i] * out.shadow_start[i]);
  cuvee::backward(write_then_read, {3, block}, x.paired(), x.paired());
  CHECK_EACH(x.shadow, 4 * x.start[i] * x.start[i] * x.start[i] * x.shadow_start[i]);
}

__global__ void add_by_column(double* out, const double* in) {
  const int column = threadIdx.x + blockIdx.x * blockDim.x;
  atomicAdd(&out[threadIdx.y + blockIdx.y * blockDim.y], in[column]);
}

TEST(an_index_that_is_unique_only_on_a_flat_launch) {
  for (const int rows : {1, 4}) {
    const Array out(1, rows * rows), in(2);
    cuvee::backward(add_by_column, {dim3(3, rows), dim3(block, rows)}, out.paired(), in.paired());
    const double total = sum_over(0, rows * rows, [&](int i) { return out.shadow_start[i]; });
    CHECK_EACH(in.shadow, in.shadow_start[i] + total);
    CHECK_EACH(out.shadow, out.shadow_start[i]);
    CHECK_EACH(out.values, out.start[i]);
  }
}

__global__ void gather_and_scatter(double* out, const double* in, const int* where, int count) {
  for (int i = global_index(); i < count; i += gridDim.x * blockDim.x) {
    atomicAdd(&out[where[i] % 5], in[where[i]] * in[0]);
  }
}

TEST(many_threads_at_few_addresses) {
  const int count = 100'003;
  const std::vector<int> places = random_values(count, 40);
  const Buffer<int> where(places);
  const Array out(1, 5), in(2, 40);
  cuvee::backward(gather_and_scatter, {200, 100}, out.paired(), in.paired(), where.data(), count);
  Doubles expected = in.shadow_start;
  for (const int place : places) {
    expected[place] += out.shadow_start[place % 5] * in.start[0];
    expected[0] += out.shadow_start[place % 5] * in.start[place];
  }
  CHECK_EACH(in.shadow, expected[i]);
}

__global__ void stencil(double* out, const double* in, int width, int height) {
  const int x = global_index(), y = blockIdx.y * blockDim.y + threadIdx.y, i = y * width + x;
  if (x < 1 || x >= width - 1 || y >= height) return;
  out[i] = in[i - 1] * in[i + 1] + in[max(y - 1, 0) * width + x] - 2 * in[i];
}

TEST(neighbours) {
  const Array out(1, 19 * 11), in(2, 19 * 11);
  CHECK_GRADIENT(stencil, {dim3(3, 3), dim3(8, 4)}, out.paired(), in.paired(), 19, 11);
}

__global__ void scale(double* out, const double* in, double slope, float offset, int count) {
  const int i = global_index();
  if (i < count) out[i] = slope * slope * in[i] + offset;
}

TEST(scalars) {
  const int count = n - 21;
  const Array out(1), in(2);
  const Buffer<double> d_slope(1, 1000);
  const Buffer<float> d_offset(1);
  cuvee::backward(scale, {3, block}, out.paired(), in.values.data(), wrt(3.0, d_slope.data()),
                  wrt(1.f, d_offset.data()), count);
  CHECK_EACH(d_slope, 1000 + sum_over(0, count, [&](int j) {
                        return 6 * in.start[j] * out.shadow_start[j];
                      }));
  CHECK_EACH(d_offset, sum_over(0, count, [&](int j) { return out.shadow_start[j]; }));
  cuvee::tangent(scale, {3, block}, out.paired(), in.values.data(), wrt(3.0, 2.0), wrt(1.f, 5.f),
                 n);
  CHECK_EACH(out.shadow, 12 * in.start[i] + 5);
}

__global__ void local_bins(double* out, const double* in, int count) {
  double bins[4] = {1, 1, 1, 1};
  for (int j = 0; j < count; ++j) {
    bins[scramble(global_index() + j) % 4] *= in[(global_index() + j) % n];
  }
  out[global_index()] = bins[threadIdx.x % 4] + bins[0] * bins[3];
}

TEST(local_arrays) {
  const Array out(1), in(2);
  CHECK_GRADIENT(local_bins, {3, block}, out.paired(), in.paired(), 5);
}

__global__ void mirror(double* out, const double* in) {
  __shared__ double tile[block];
  tile[threadIdx.x] = in[global_index()];
  __syncthreads();
  out[global_index()] = tile[block - 1 - threadIdx.x] * tile[threadIdx.x];
}

TEST(static_shared_memory) {
  const Array out(1), in(2);
  cuvee::backward(mirror, {3, block}, out.paired(), in.paired());
  CHECK_EACH(in.shadow,
             in.shadow_start[i] + in.start[i ^ (block - 1)] *
                                      (out.shadow_start[i] + out.shadow_start[i ^ (block - 1)]));
}

__global__ void tree_product(double* out, const double* in) {
  extern __shared__ double partial[];
  partial[threadIdx.x] = 0.7 + in[global_index()] / 10;
  for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] *= partial[threadIdx.x + half];
  }
  __syncthreads();
  out[global_index()] = in[global_index()] / partial[0];
}

TEST(dynamic_shared_memory_on_a_stream) {
  const Array out(1), in(2);
  cudaStream_t stream;
  CHECK_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  CHECK_GRADIENT(tree_product, {3, block, block * sizeof(double), stream}, out.paired(),
                 in.paired());
  CHECK_OK(cudaStreamDestroy(stream));
}

__global__ void tiled_product(double* c, const double* a, const double* b, int size) {
  __shared__ double left[4][4], right[4][4];
  const int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 4 + y, column = blockIdx.x * 4 + x;
  double sum = 0;
  for (int start = 0; start < size; start += 4) {
    left[y][x] = a[row * size + start + x];
    right[y][x] = b[(start + y) * size + column];
    __syncthreads();
    for (int k = 0; k < 4; ++k) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  c[row * size + column] = sum;
}

TEST(tiles_that_are_overwritten) {
  const Array c(1, 144), a(2, 144), b(3, 144);
  cuvee::backward(tiled_product, {dim3(3, 3), dim3(4, 4)}, c.paired(), a.paired(), b.paired(), 12);
  CHECK_EACH(a.shadow, a.shadow_start[i] + sum_over(0, 12, [&](int k) {
                         return c.shadow_start[i / 12 * 12 + k] * b.start[i % 12 * 12 + k];
                       }));
  CHECK_EACH(b.shadow, b.shadow_start[i] + sum_over(0, 12, [&](int k) {
                         return c.shadow_start[k * 12 + i % 12] * a.start[k * 12 + i / 12];
                       }));
}

__global__ void shared_histogram(double* out, const double* in) {
  __shared__ double bins[8];
  if (threadIdx.x < 8) bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&bins[scramble(global_index()) % 8], in[global_index()]);
  __syncthreads();
  if (threadIdx.x < 8) atomicAdd(&out[threadIdx.x], bins[threadIdx.x] * bins[threadIdx.x]);
}

TEST(atomics_in_shared_memory) {
  const Array out(1, 8), in(2);
  CHECK_GRADIENT(shared_histogram, {3, block}, out.paired(), in.paired());
}

__global__ void rotate_in_global_memory(double* x, int steps) {
  double* own = x + blockIdx.x * blockDim.x;
  for (int step = 0; step < steps; ++step) {
    const double next = own[threadIdx.x] * own[(threadIdx.x + 1) % blockDim.x] / 8 + 1;
    __syncthreads();
    own[threadIdx.x] = next;
    __syncthreads();
  }
}

TEST(global_memory_across_barriers) {
  const Array x(1);
  CHECK_GRADIENT(rotate_in_global_memory, {3, block}, x.paired(), 3);
}

__global__ void swap_buffers(double* out, const double* in, int steps) {
  __shared__ double buffers[2][block];
  double *from = buffers[0], *to = buffers[1];
  from[threadIdx.x] = in[global_index()] / 4;
  for (int step = 0; step < steps; ++step) {
    __syncthreads();
    to[threadIdx.x] = from[threadIdx.x] * from[(threadIdx.x + 1) % block] / 4 + 0.5;
    double* const written = to;
    to = from;
    from = written;
  }
  out[global_index()] = from[threadIdx.x];
}

TEST(shared_buffers_that_trade_places) {
  const Array out(1), in(2);
  CHECK_GRADIENT(swap_buffers, {3, block}, out.paired(), in.paired(), 3);
}

__global__ void mirror_some(double* out, const double* in, int count) {
  __shared__ double tile[block];
  if (threadIdx.x >= count) return;
  tile[threadIdx.x] = in[global_index()] * in[global_index()];
  __syncthreads();
  out[global_index()] = tile[count - 1 - threadIdx.x] * tile[0];
}

TEST(return_before_a_barrier) {
  const Array out(1), in(2);
  CHECK_GRADIENT(mirror_some, {3, block}, out.paired(), in.paired(), 21);
}

__global__ void shuffles(double* out, const double* in) {
  double value = in[global_index()];
  value *= __shfl_xor_sync(~0u, value, 5);
  value += __shfl_up_sync(~0u, value, 3) * 2;
  value -= __shfl_down_sync(~0u, value, 2, 8) * 3;
  value += __shfl_sync(~0u, value, 7, 16) * 4;
  value *= __shfl_sync(~0u, value, scramble(global_index()) % 32);
  if (threadIdx.x % 32 < 8) value += __shfl_xor_sync(0xff, value, 1) * 5;
  out[global_index()] = value;
}

TEST(every_kind_of_shuffle) {
  const Array out(1), in(2);
  CHECK_GRADIENT(shuffles, {3, block}, out.paired(), in.paired());
}

__global__ void gather_records(float* out, const float4* records, const int* picks, int count) {
  if (global_index() >= count) return;
  const float4 record = records[picks[global_index()]];
  out[global_index()] = record.x + 2 * record.y + 3 * record.z + 4 * record.w;
}

TEST(records_that_runs_of_neighbours_read) {
  constexpr int count = 1000;
  for (const int run : {1, 2, 3, 5, 40}) {
    const std::vector<int> picks = tabulate<int>(count, [=](int i) { return i / run * 7 % 50; });
    const Buffer<float> out(count), d_out(count, 1), records(200), d_records(200);
    const Buffer<int> on_device(picks);
    const auto as_records = [](float* values) { return reinterpret_cast<float4*>(values); };
    cuvee::backward(gather_records, {8, 128}, wrt(out.data(), d_out.data()),
                    wrt(as_records(records), as_records(d_records)), on_device.data(), count);
    CHECK_EACH(d_records,
               (i % 4 + 1) * sum_over(0, count, [&](int j) { return picks[j] == i / 4; }));
  }
}

__global__ void choose_shuffled(double* out, const double* in, int count) {
  double first = in[global_index()], second = 1;
  for (int outer = 0; outer < count; ++outer) {
    for (int step = 0; step < count; ++step) {
      second = __shfl_xor_sync(~0u, first * in[count] / 8, 3);
      first = __shfl_down_sync(~0u, (count + step) % 3 == 0 ? first : second, 3);
    }
  }
  out[global_index()] = first * second;
}

TEST(a_choice_between_shuffled_doubles) {
  const Array out(1), in(2);
  CHECK_GRADIENT(choose_shuffled, {3, block}, out.paired(), in.paired(), 2);
}

__global__ void local_or_global(double* out, const double* in, const int* picks) {
  const int i = global_index();
  double own[3] = {in[i], in[i] * in[i], 2 * in[i]};
  own[picks[i] % 3] *= 3;
  out[i] = *(picks[i] < 4 ? &own[picks[i] % 3] : &in[picks[i]]);
}

TEST(a_read_of_either_local_or_global_memory) {
  const Array out(1), in(2);
  const Buffer<int> picks(tabulate<int>(n, [](int i) { return i / 4 % 6; }));
  CHECK_GRADIENT(local_or_global, {3, block}, out.paired(), in.paired(), picks.data());
}
