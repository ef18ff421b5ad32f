#pragma once

#include "device/device.hpp"

namespace cuvee::runtime {

/// Device memory of our own, allocated and freed in the order of a stream.
class Buffer {
 public:
  Buffer(Device& device, size_t size, cudaStream_t stream)
      : device_(device), size_(size), stream_(stream) {
    // The byte more keeps its end from being the start of another allocation.
    const cudaError_t status = CUVEE_RUNTIME_FUNCTION(device, cudaMallocAsync)(
        reinterpret_cast<void**>(&data_), size + 1, stream);
    // Or the program would blame its next launch for it.
    if (status == cudaErrorMemoryAllocation) CUVEE_RUNTIME_FUNCTION(device, cudaGetLastError)();
    check(status, "cudaMallocAsync");
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { CUVEE_RUNTIME_FUNCTION(device_, cudaFreeAsync)(data_, stream_); }

  char* data() const { return data_; }
  size_t size() const { return size_; }

  /// For a buffer that may outlive its stream. Its owner must wait for the device before freeing
  /// it.
  void leave_stream() { stream_ = nullptr; }

  void zero(cudaStream_t stream) const {
    CUVEE_CALL(device_, cudaMemsetAsync, data_, 0, size_, stream);
  }
  void copy_from(const void* source, cudaStream_t stream) const {
    CUVEE_CALL(device_, cudaMemcpyAsync, data_, source, size_, cudaMemcpyDefault, stream);
  }
  void copy_to(void* target, cudaStream_t stream) const {
    CUVEE_CALL(device_, cudaMemcpyAsync, target, data_, size_, cudaMemcpyDefault, stream);
  }

 private:
  Device& device_;
  char* data_ = nullptr;
  size_t size_;
  cudaStream_t stream_;
};

}  // namespace cuvee::runtime
