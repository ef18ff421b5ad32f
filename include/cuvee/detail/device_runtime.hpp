// The part of the CUDA runtime that kernels may call, under the names that NVIDIA's header forwards
// to. Children run one after another in the order of their launches, which satisfies any streams
// and events.
#pragma once

#include <cuvee/detail/child_launches.hpp>

#undef __cudaCDP2EventCreateWithFlags
#undef __cudaCDP2EventDestroy
#undef __cudaCDP2EventRecord
#undef __cudaCDP2Free
#undef __cudaCDP2GetDevice
#undef __cudaCDP2GetDeviceCount
#undef __cudaCDP2GetErrorName
#undef __cudaCDP2GetErrorString
#undef __cudaCDP2GetLastError
#undef __cudaCDP2GetParameterBuffer
#undef __cudaCDP2LaunchDevice
#undef __cudaCDP2Malloc
#undef __cudaCDP2MemcpyAsync
#undef __cudaCDP2MemsetAsync
#undef __cudaCDP2PeekAtLastError
#undef __cudaCDP2StreamCreateWithFlags
#undef __cudaCDP2StreamDestroy
#undef __cudaCDP2StreamWaitEvent

#define CUVEE_DEVICE_CALL extern "C" inline __device__

extern "C" {
inline __device__ cuvee::detail::ChildLaunches __cuvee_child_launches;
}

CUVEE_DEVICE_CALL void* __cudaCDP2GetParameterBuffer(size_t, size_t size) {
  using cuvee::detail::ChildLaunch;
  const size_t bytes =
      (size + 2 * sizeof(ChildLaunch) - 1) / sizeof(ChildLaunch) * sizeof(ChildLaunch);
  const size_t start = atomicAdd(&__cuvee_child_launches.used, bytes);
  if (start + bytes > sizeof __cuvee_child_launches.records) return nullptr;
  auto* launch = reinterpret_cast<ChildLaunch*>(__cuvee_child_launches.records + start);
  launch->kind = ChildLaunch::abandoned;
  launch->bytes = bytes;
  return launch + 1;
}

CUVEE_DEVICE_CALL cudaError_t __cudaCDP2LaunchDevice(void* kernel, void* arguments, dim3 grid,
                                                     dim3 block, unsigned shared_bytes,
                                                     cudaStream_t stream) {
  using cuvee::detail::ChildLaunch;
  if (!arguments) arguments = __cudaCDP2GetParameterBuffer(0, 0);
  if (!arguments) return cudaErrorLaunchPendingCountExceeded;
  ChildLaunch& launch = static_cast<ChildLaunch*>(arguments)[-1];
  launch = {ChildLaunch::kernel,
            launch.bytes,
            reinterpret_cast<size_t>(kernel),
            {grid.x, grid.y, grid.z},
            {block.x, block.y, block.z},
            shared_bytes,
            stream == cudaStreamTailLaunch};
  return cudaSuccess;
}

namespace cuvee::detail {

inline __device__ cudaError_t copy_later(ChildLaunch::Kind kind, ChildCopy copy,
                                         cudaStream_t stream) {
  auto* arguments = static_cast<ChildCopy*>(__cudaCDP2GetParameterBuffer(0, sizeof copy));
  if (!arguments) return cudaErrorLaunchPendingCountExceeded;
  *arguments = copy;
  ChildLaunch& launch = reinterpret_cast<ChildLaunch*>(arguments)[-1];
  launch.kind = kind;
  launch.is_tail = stream == cudaStreamTailLaunch;
  return cudaSuccess;
}

template <class T>
__device__ cudaError_t answer(T* result, T value) {
  *result = value;
  return cudaSuccess;
}

}  // namespace cuvee::detail

CUVEE_DEVICE_CALL cudaError_t __cudaCDP2MemcpyAsync(void* target, const void* source, size_t size,
                                                    cudaMemcpyKind, cudaStream_t stream) {
  return cuvee::detail::copy_later(cuvee::detail::ChildLaunch::copy,
                                   {target, reinterpret_cast<size_t>(source), size}, stream);
}
CUVEE_DEVICE_CALL cudaError_t __cudaCDP2MemsetAsync(void* target, int value, size_t size,
                                                    cudaStream_t stream) {
  return cuvee::detail::copy_later(cuvee::detail::ChildLaunch::fill,
                                   {target, unsigned(value), size}, stream);
}

CUVEE_DEVICE_CALL cudaError_t __cudaCDP2Malloc(void** start, size_t size) {
  *start = malloc(size);
  return *start ? cudaSuccess : cudaErrorMemoryAllocation;
}
CUVEE_DEVICE_CALL cudaError_t __cudaCDP2Free(void* start) {
  free(start);
  return cudaSuccess;
}

CUVEE_DEVICE_CALL cudaError_t __cudaCDP2StreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  return cuvee::detail::answer(stream, cudaStreamFireAndForget);
}
CUVEE_DEVICE_CALL cudaError_t __cudaCDP2EventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return cuvee::detail::answer(event, cudaEvent_t{});
}
CUVEE_DEVICE_CALL cudaError_t __cudaCDP2StreamDestroy(cudaStream_t) { return cudaSuccess; }
CUVEE_DEVICE_CALL cudaError_t __cudaCDP2EventDestroy(cudaEvent_t) { return cudaSuccess; }
CUVEE_DEVICE_CALL cudaError_t __cudaCDP2EventRecord(cudaEvent_t, cudaStream_t) {
  return cudaSuccess;
}
CUVEE_DEVICE_CALL cudaError_t __cudaCDP2StreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) {
  return cudaSuccess;
}

CUVEE_DEVICE_CALL cudaError_t __cudaCDP2GetDevice(int* device) {
  return cuvee::detail::answer(device, 0);
}
CUVEE_DEVICE_CALL cudaError_t __cudaCDP2GetDeviceCount(int* count) {
  return cuvee::detail::answer(count, 1);
}

// A child's bad shape is found later, and is the error of the host's launch.
CUVEE_DEVICE_CALL cudaError_t __cudaCDP2PeekAtLastError() {
  const bool is_full =
      atomicAdd(&__cuvee_child_launches.used, 0) > sizeof __cuvee_child_launches.records;
  return is_full ? cudaErrorLaunchPendingCountExceeded : cudaSuccess;
}
CUVEE_DEVICE_CALL cudaError_t __cudaCDP2GetLastError() { return __cudaCDP2PeekAtLastError(); }

CUVEE_DEVICE_CALL const char* __cudaCDP2GetErrorName(cudaError_t error) {
  return error == cudaSuccess                           ? "cudaSuccess"
         : error == cudaErrorMemoryAllocation           ? "cudaErrorMemoryAllocation"
         : error == cudaErrorLaunchPendingCountExceeded ? "cudaErrorLaunchPendingCountExceeded"
                                                        : "cudaErrorUnknown";
}
CUVEE_DEVICE_CALL const char* __cudaCDP2GetErrorString(cudaError_t error) {
  return error == cudaSuccess ? "no error" : __cudaCDP2GetErrorName(error);
}

#undef CUVEE_DEVICE_CALL
