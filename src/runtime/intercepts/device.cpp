// The device as a whole: its properties, errors and reset.
#include "runtime/intercepts/define.hpp"

namespace cuvee::runtime {
namespace {

/// Fills in the members that CUDA 13 dropped, which the prelude puts in the reserved space.
cudaError_t get_properties(cudaDeviceProp* properties, int device) {
  using intercepts::context;
  const cudaError_t status = CUVEE_DEVICES(cudaGetDeviceProperties)(properties, device);
  if (status != cudaSuccess) return status;
  int* place = properties->reserved;
  for (const cudaDeviceAttr attribute :
       {cudaDevAttrClockRate, cudaDevAttrMemoryClockRate, cudaDevAttrGpuOverlap,
        cudaDevAttrKernelExecTimeout, cudaDevAttrComputeMode}) {
    // On a GPU the clock's rate takes a millisecond to ask for, so each is asked once.
    static std::mutex mutex;
    static std::map<std::tuple<const Device*, int, cudaDeviceAttr>, int> known;
    const std::scoped_lock lock(mutex);
    const auto [entry, is_new] = known.try_emplace({&context().device, device, attribute});
    if (is_new) CUVEE_DEVICES(cudaDeviceGetAttribute)(&entry->second, attribute, device);
    *place++ = entry->second;
  }
  return status;
}

}  // namespace

void add_intercepted_functions(llvm::StringMap<void*>& functions, Device& device) {
  using namespace intercepts;
  add_launches(functions, device);
  add_copies(functions);
  add_allocations(functions);
  CUVEE_DEFINE(cudaGetDeviceProperties,
               [](auto... arguments) { return get_properties(arguments...); });
  CUVEE_DEFINE(cudaDeviceReset, [] {
    last_error = cudaSuccess;
    return Runtime::current().reset_device();
  });
  CUVEE_DEFINE(cudaGetLastError, [] {
    const cudaError_t ours = std::exchange(last_error, cudaSuccess);
    const cudaError_t theirs = CUVEE_DEVICES(cudaGetLastError)();
    return theirs != cudaSuccess ? theirs : ours;
  });
  CUVEE_DEFINE(cudaPeekAtLastError, [] {
    const cudaError_t theirs = CUVEE_DEVICES(cudaPeekAtLastError)();
    return theirs != cudaSuccess ? theirs : last_error;
  });
}

}  // namespace cuvee::runtime
