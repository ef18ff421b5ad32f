// What arrays need of the CUDA runtime: a stream, pooled memory and launches.
#pragma once

#include <cstring>
#include <cuvee/array/shape.hpp>
#include <memory>
#include <utility>

namespace cuvee {
namespace detail {

inline constexpr int warp_lanes = 32;
inline constexpr int block_threads = 256;

inline void check(cudaError_t status) {
  if (status != cudaSuccess) reject("CUDA failed: ", cudaGetErrorString(status));
}

inline thread_local cudaStream_t current_stream = nullptr;

/// The two devices want their work in different shapes, so most operations have a kernel for each.
/// Either kernel is right on both.
struct Hardware {
  bool is_cpu;
  int processors;
  size_t shared_bytes;  ///< The most that a block can ask for.
};

[[gnu::cold, gnu::noinline]] inline Hardware prepare_hardware() {
  int device = 0;
  cudaDeviceProp properties;
  check(cudaGetDevice(&device));
  check(cudaGetDeviceProperties(&properties, device));
  // The pool would otherwise hand its memory back at every synchronisation.
  cudaMemPool_t pool = nullptr;
  std::uint64_t keep = UINT64_MAX;
  check(cudaDeviceGetMemPool(&pool, device));
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep));
  return {std::strncmp(properties.name, "Cuvee CPU", 9) == 0, properties.multiProcessorCount,
          properties.sharedMemPerBlockOptin};
}

inline Hardware& hardware() {
  static Hardware found = prepare_hardware();
  return found;
}

inline std::shared_ptr<void> allocate(const Shape& shape, size_t element_bytes) {
  validate(shape, element_bytes);
  hardware();
  const size_t bytes = shape.count() * element_bytes;
  if (bytes == 0) return nullptr;
  void* memory = nullptr;
  const cudaError_t status = cudaMallocAsync(&memory, bytes, current_stream);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    reject("out of device memory for an array of shape ", shape, ", which takes ", bytes, " bytes");
  }
  check(status);
  return {memory, [](void* start) { cudaFreeAsync(start, current_stream); }};
}

inline void copy_bytes(void* target, const void* source, size_t bytes, cudaMemcpyKind kind) {
  if (bytes == 0) return;
  // On the CPU device an array may wrap any of the host's memory.
  check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, current_stream));
  if (kind != cudaMemcpyDeviceToDevice) check(cudaStreamSynchronize(current_stream));
}

struct Grid {
  Index blocks;
  dim3 threads = block_threads;
  Index layers = 1;  ///< `gridDim.y`.
  size_t shared_bytes = 0;
};

template <class... Parameters>
void launch(void (*kernel)(Parameters...), const Grid& grid,
            const std::type_identity_t<Parameters>&... arguments) {
  if (grid.blocks == 0) return;
  if (grid.blocks > INT32_MAX) reject("an operation of ", grid.blocks, " blocks is too large");
  void* addresses[] = {const_cast<void*>(static_cast<const void*>(&arguments))...};
  check(cudaLaunchKernel(reinterpret_cast<const void*>(kernel), dim3(grid.blocks, grid.layers),
                         grid.threads, addresses, grid.shared_bytes, current_stream));
}

template <class T>
__host__ __device__ constexpr T least(T left, std::type_identity_t<T> right) {
  return right < left ? right : left;
}

template <class T>
__host__ __device__ constexpr T most(T left, std::type_identity_t<T> right) {
  return left < right ? right : left;
}

__host__ __device__ constexpr Index divide_up(Index count, Index each) {
  return (count + each - 1) / each;
}

/// The exponent of the first power of two that is at least `count`.
constexpr int bits_for(Index count) { return count <= 1 ? 0 : 64 - __builtin_clzll(count - 1); }

__device__ inline Index thread_index() { return Index(blockIdx.x) * blockDim.x + threadIdx.x; }

/// Has a warp visit 0 to `count` in order, in the form that the CPU device runs fastest.
template <class Visit>
__device__ void for_each_lane(int count, const Visit& visit) {
#pragma nounroll
  for (int first = 0; first < count; first += warp_lanes) {
    if (const int index = first + int(threadIdx.x); index < count) visit(index);
  }
}

/// Shared memory for any type, with or without a constructor.
template <class T, int Count>
struct Shared {
  __device__ T& operator[](int index) { return reinterpret_cast<T*>(bytes)[index]; }
  alignas(16) alignas(T) char bytes[Count * sizeof(T)];
};

}  // namespace detail

/// While this lives, the thread's array operations go to `stream` and not the default stream.
/// They stay in order with those before and after.
class UseStream {
 public:
  explicit UseStream(cudaStream_t stream) : previous_(detail::current_stream) {
    detail::check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming));
    switch_to(stream);
  }
  UseStream(const UseStream&) = delete;
  UseStream& operator=(const UseStream&) = delete;
  ~UseStream() {
    switch_to(previous_);
    cudaEventDestroy(event_);
  }

 private:
  void switch_to(cudaStream_t stream) {
    cudaEventRecord(event_, std::exchange(detail::current_stream, stream));
    cudaStreamWaitEvent(stream, event_);
  }

  cudaStream_t previous_;
  cudaEvent_t event_ = nullptr;
};

}  // namespace cuvee
