// Kernels that launch kernels. nvcc needs -rdc=true.
// NOLINTBEGIN(modernize-use-nullptr): Clang writes a zero into each launch from a kernel.
#include "check.cuh"

struct Span {
  int* start;
  int count;
};

/// Each level appends a digit, so the result shows the order.
static __global__ void descend(Span span, char digit) {
  if (int(threadIdx.x) < span.count) span.start[threadIdx.x] = span.start[threadIdx.x] * 10 + digit;
  __syncthreads();
  if (threadIdx.x >= 2 || digit == 3) return;
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  const int half = span.count / 2;
  descend<<<1, half, 0, stream>>>({span.start + threadIdx.x * half, half}, digit + 1);
  cudaStreamDestroy(stream);
}

TEST(recursion) {
  Buffer<int> values(64);
  descend<<<1, 64>>>({values, 64}, 1);
  CHECK_EACH(values, 123);
}

template <int digit>
__global__ void append(int* value) {
  *value = *value * 10 + digit;
  if constexpr (digit == 1) append<2><<<1, 1>>>(value);
}

__global__ void order_children(int* values) {
  append<4><<<1, 1, 0, cudaStreamTailLaunch>>>(values);
  append<1><<<1, 1>>>(values);
  append<3><<<1, 1>>>(values);
  cudaMemcpyAsync(values + 1, values, sizeof(int), cudaMemcpyDeviceToDevice, nullptr);
  values[2] = cudaGetLastError() == cudaSuccess;
}

TEST(siblings_wait_for_descendants_and_the_tail_for_all) {
  Buffer<int> values(3);
  order_children<<<1, 1>>>(values);
  CHECK_EACH(values, i == 0 ? 1234 : i == 1 ? 123 : 1);
}
// NOLINTEND(modernize-use-nullptr)
