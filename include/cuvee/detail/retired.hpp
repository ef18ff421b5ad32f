// What CUDA 13 took away, and many programs still use.
#pragma once

inline cudaError_t cudaThreadSynchronize() { return cudaDeviceSynchronize(); }
inline cudaError_t cudaThreadExit() { return cudaDeviceReset(); }
inline cudaError_t cudaThreadSetLimit(cudaLimit limit, size_t value) {
  return cudaDeviceSetLimit(limit, value);
}
inline cudaError_t cudaThreadGetLimit(size_t* value, cudaLimit limit) {
  return cudaDeviceGetLimit(value, limit);
}
inline cudaError_t cudaThreadSetCacheConfig(cudaFuncCache cache) {
  return cudaDeviceSetCacheConfig(cache);
}

namespace cuvee::detail {

inline cudaMemLocation location_of(int device) {
  return {device == cudaCpuDeviceId ? cudaMemLocationTypeHost : cudaMemLocationTypeDevice,
          device == cudaCpuDeviceId ? 0 : device};
}

}  // namespace cuvee::detail

inline cudaError_t cudaMemPrefetchAsync(const void* start, size_t size, int device,
                                        cudaStream_t stream = nullptr) {
  return cudaMemPrefetchAsync(start, size, cuvee::detail::location_of(device), 0, stream);
}

inline cudaError_t cudaMemAdvise(const void* start, size_t size, cudaMemoryAdvise advice,
                                 int device) {
  return cudaMemAdvise(start, size, advice, cuvee::detail::location_of(device));
}
