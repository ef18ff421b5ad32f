// Derivatives of kernels as they are commonly written, against finite differences.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cuvee/grad.hpp>

#include "check.cuh"

using cuvee::wrt;

constexpr int threads = 64;

static void check_kernel(void (*kernel)(double*, const double*)) {
  const auto noise = [](int i) { return 0.1 + scramble(i) % 9973 / 9973.; };
  const Buffer<double> out(2 * threads), in(tabulate<double>(2 * threads, noise));
  const Buffer<double> d_out(2 * threads), d_in(2 * threads);
  const cuvee::GradientCheck found = cuvee::check_gradient(
      kernel, {2, threads}, wrt(out.data(), d_out.data()), wrt(in.data(), d_in.data()));
  CHECK(found.error < 1e-7);
}

__global__ void sort_and_weigh(double* out, const double* in) {
  __shared__ double keys[threads];
  const int own = threadIdx.x;
  keys[own] = in[global_index()];
  __syncthreads();
  for (int length = 2; length <= threads; length *= 2) {
    for (int stride = length / 2; stride > 0; stride /= 2) {
      const int other = own ^ stride;
      if (other > own && (keys[own] > keys[other]) == ((own & length) == 0)) {
        const double kept = keys[own];
        keys[own] = keys[other];
        keys[other] = kept;
      }
      __syncthreads();
    }
  }
  out[global_index()] = keys[own] * own;
}

TEST(a_bitonic_sort) { check_kernel(sort_and_weigh); }

__global__ void sum_by_swapping(double* out, const double* in) {
  const double value = in[global_index()] * in[global_index()];
  auto* bits = reinterpret_cast<unsigned long long*>(out + threadIdx.x % 4);
  unsigned long long old = *bits, assumed = 0;
  do {
    assumed = old;
    old = atomicCAS(bits, assumed, __double_as_longlong(value + __longlong_as_double(assumed)));
  } while (assumed != old);
}

TEST(the_guides_own_atomic_sum) { check_kernel(sum_by_swapping); }

__global__ void normalise(double* out, const double* in) {
  namespace cg = cooperative_groups;
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  const double x = in[global_index()];
  out[global_index()] = x * rsqrt(cg::reduce(warp, x * x, cg::plus<double>()));
}

TEST(cooperative_groups) { check_kernel(normalise); }

__global__ void reduce_and_scan(double* out, const double* in) {
  using Reduce = cub::BlockReduce<double, threads>;
  using Scan = cub::BlockScan<double, threads>;
  __shared__ Reduce::TempStorage for_reduce;
  __shared__ Scan::TempStorage for_scan;
  double value = in[global_index()];
  const double total = Reduce(for_reduce).Sum(value * value);
  Scan(for_scan).InclusiveSum(value, value);
  out[global_index()] = sin(value) + (threadIdx.x == 0 ? total : 0);
}

TEST(cub) { check_kernel(reduce_and_scan); }
