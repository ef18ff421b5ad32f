// Host time for a tiny kernel and its gradient, in microseconds, as measure.py takes it from
// Python.

#include <cstdio>
#include <cuvee/grad.hpp>

#include "../common/cuda_check.h"
#include "../common/timing.h"

__global__ void cube(float* y, const float* x) {
  const unsigned i = threadIdx.x;
  y[i] = x[i] * x[i] * x[i];
}

int main() {
  constexpr int n = 256, calls = 200;
  std::array<float*, 4> arrays = {};
  for (float*& array : arrays) {
    bench::check(cudaMalloc(&array, n * sizeof(float)));
    bench::check(cudaMemset(array, 0, n * sizeof(float)));
  }
  const auto [y, d_y, x, d_x] = arrays;
  const auto both = [&] {
    cube<<<1, n>>>(y, x);
    cudaMemsetAsync(d_x, 0, n * sizeof(float));
    cuvee::backward(cube, {1, n}, cuvee::wrt(y, d_y), cuvee::wrt(x, d_x));
  };
  std::vector<double> times(41);
  for (double& time : times) {
    time = 1000 * bench::batch_milliseconds(calls, both, [] {}) / calls;
    bench::check(cudaDeviceSynchronize());
  }
  std::printf("forward and backward\t%.3f\n", bench::median(times));
}
