// Host time to launch a tiny kernel. A line of output is: what was timed, a tab, microseconds.

#include <cstdio>
#include <vector>

#include "common/cuda_check.h"
#include "common/timing.h"

using bench::check;

__global__ void empty() {}

__global__ void saxpy(float scale, const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = scale * x[i] + y[i];
}

// The median also discards the first batches, in which a JIT compiles.
template <class Call>
double median_microseconds(Call call) {
  constexpr int calls = 200;  // too few to fill the driver's queue
  std::vector<double> times(101);
  for (double& time : times) {
    time = 1000 * bench::batch_milliseconds(calls, call, [] {}) / calls;
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
  }
  return bench::median(times);
}

template <class Launch>
void report(const char* name, Launch launch) {
  auto round_trip = [&] {
    launch();
    check(cudaDeviceSynchronize());
  };
  std::printf("%s, enqueue\t%.3f\n", name, median_microseconds(launch));
  std::printf("%s, enqueue and wait\t%.3f\n", name, median_microseconds(round_trip));
}

int main() {
  constexpr int n = 32;
  const std::vector<float> ones(2 * n, 1.0f);
  float* x = nullptr;
  check(cudaMalloc(&x, ones.size() * sizeof(float)));
  check(cudaMemcpy(x, ones.data(), ones.size() * sizeof(float), cudaMemcpyHostToDevice));
  report("empty kernel", [] { empty<<<1, 32>>>(); });
  report("saxpy", [&] { saxpy<<<1, 256>>>(2.0f, x, x + n, n); });
  check(cudaFree(x));
}
