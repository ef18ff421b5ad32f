// The small program of the edit-to-result benchmark, which rewrites its scale in the kernel and
// in main before each run.

#include <cstdio>
#include <vector>

__global__ void saxpy(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 12345.0f * x[i] + y[i];
}

int main() {
  const int n = 1 << 18;
  const size_t bytes = n * sizeof(float);
  std::vector<float> x(n, 2.0f), y(n, 1.0f);
  float *device_x, *device_y;
  cudaMalloc(&device_x, bytes);
  cudaMalloc(&device_y, bytes);
  cudaMemcpy(device_x, x.data(), bytes, cudaMemcpyHostToDevice);
  cudaMemcpy(device_y, y.data(), bytes, cudaMemcpyHostToDevice);
  saxpy<<<n / 256, 256>>>(device_x, device_y, n);
  cudaMemcpy(y.data(), device_y, bytes, cudaMemcpyDeviceToHost);
  cudaFree(device_x);
  cudaFree(device_y);

  int wrong = 0;
  for (float value : y) wrong += value != 12345.0f * 2.0f + 1.0f;
  if (wrong > 0) {
    std::fprintf(stderr, "%d wrong values: %s\n", wrong, cudaGetErrorString(cudaGetLastError()));
    return 1;
  }
  std::printf("%.0f\n", y[0]);
}
