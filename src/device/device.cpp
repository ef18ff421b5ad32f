#include "device/device.hpp"

#include <dlfcn.h>

#include "device/cpu/device.hpp"
#include "device/gpu/device.hpp"
#include "support/error.hpp"
#include "support/settings.hpp"

namespace cuvee {

const char* describe(cudaError_t status) {
  void* function = nvidia_runtime_function("cudaGetErrorString");
  return reinterpret_cast<decltype(&cudaGetErrorString)>(function)(status);
}

void check(cudaError_t status, const char* function) {
  if (status == cudaSuccess) return;
  throw RuntimeFailure(status, std::format("{} failed: {}", function, describe(status)));
}

void Device::upload(void* target, const void* source, size_t size) {
  cudaStream_t stream = nullptr;
  CUVEE_CALL(*this, cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking);
  if (source) {
    CUVEE_CALL(*this, cudaMemcpyAsync, target, source, size, cudaMemcpyDefault, stream);
  } else {
    CUVEE_CALL(*this, cudaMemsetAsync, target, 0, size, stream);
  }
  CUVEE_CALL(*this, cudaStreamSynchronize, stream);
  CUVEE_CALL(*this, cudaStreamDestroy, stream);
}

std::unique_ptr<Device> open_device(std::string choice) {
  if (choice.empty()) choice = setting("CUVEE_DEVICE");
  if (choice == "cpu") return cpu::open_device();
  if (choice == "gpu") return gpu::open_device(gpu::find_architecture());
  if (!choice.empty() && choice != "auto") {
    fail("unknown device '{}': choose auto, gpu or cpu", choice);
  }
  try {
    return gpu::open_device(gpu::find_architecture());
  } catch (const gpu::Absent&) {
    return cpu::open_device();
  } catch (const Error& unusable) {
    std::fprintf(stderr, "cuvee: running on the CPU, since %s\n", unusable.what());
    return cpu::open_device();
  }
}

std::unique_ptr<Device> open_ptx_compiler(int architecture) {
  constexpr int without_a_gpu = 90;
  try {
    return gpu::open_device(architecture != 0 ? architecture : gpu::find_architecture());
  } catch (const Error&) {
    return gpu::open_device(without_a_gpu);
  }
}

void* nvidia_runtime_function(const std::string& name) {
  static void* const library = open_resource_library("lib/libcudart.so.13");
  // dlsym would also find what the library itself depends on.
  const bool is_cuda = name.starts_with("cuda") || name.starts_with("__cuda");
  return is_cuda ? dlsym(library, name.c_str()) : nullptr;
}

}  // namespace cuvee
