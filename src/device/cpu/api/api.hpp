// The CUDA runtime of the CPU device. Each file here implements one family of functions.
#pragma once

#include <llvm/ADT/StringMap.h>

#include <atomic>

#include "device/device.hpp"
#include "support/uninterruptible.hpp"

namespace cuvee::cpu {

using Functions = llvm::StringMap<void*>;

void add_device_functions(Functions& functions);
void add_launch_functions(Functions& functions);
void add_memory_functions(Functions& functions);
void add_copy_functions(Functions& functions);
void add_array_functions(Functions& functions);
void add_texture_functions(Functions& functions);
void add_stream_functions(Functions& functions);
void add_capture_functions(Functions& functions);
void add_graph_functions(Functions& functions);
void add_graph_node_functions(Functions& functions);
void add_graph_memory_functions(Functions& functions);

/// A kernel's fault, which every later call returns until the device is reset.
inline std::atomic<cudaError_t> sticky_error = cudaSuccess;
inline thread_local cudaError_t last_error = cudaSuccess;

/// Whether a function still works after a kernel has faulted.
enum class AfterFault : uint8_t { fails, works };

/// Gives an implementation, which throws `RuntimeFailure` to fail, the signature of the real one.
template <AfterFault after_fault, class Implementation, class... Arguments>
void* as_cuda_function(cudaError_t (*)(Arguments...), Implementation) {
  cudaError_t (*function)(Arguments...) = [](Arguments... arguments) {
    const Uninterruptible scope;
    cudaError_t status = after_fault == AfterFault::fails ? sticky_error.load() : cudaSuccess;
    try {
      if (status != cudaSuccess) return last_error = status;
      if constexpr (std::is_void_v<decltype(Implementation()(arguments...))>) {
        Implementation()(arguments...);
      } else {
        status = Implementation()(arguments...);
      }
    } catch (const RuntimeFailure& failure) {
      status = failure.status;
    } catch (const std::bad_alloc&) {
      status = cudaErrorMemoryAllocation;
    }
    if (status != cudaSuccess && status != cudaErrorNotReady) last_error = status;
    return status;
  };
  return reinterpret_cast<void*>(function);
}

/// Stores a result through a pointer that the program gave.
template <class T, class Value>
void give(T* result, Value&& value) {
  require(result != nullptr);
  *result = std::forward<Value>(value);
}

inline void require_device(int device) { require(device == 0, cudaErrorInvalidDevice); }

const cudaDeviceProp& device_properties();
size_t stack_limit();

}  // namespace cuvee::cpu

#define CUVEE_DEFINE_WHEN(after_fault, name, ...) \
  functions[#name] = as_cuda_function<AfterFault::after_fault>(decltype(&::name){}, __VA_ARGS__)
/// Defines a function of the runtime by a lambda.
#define CUVEE_DEFINE(name, ...) CUVEE_DEFINE_WHEN(fails, name, __VA_ARGS__)
#define CUVEE_DEFINE_QUERY(name, ...) CUVEE_DEFINE_WHEN(works, name, __VA_ARGS__)
