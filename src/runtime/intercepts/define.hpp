// The functions of the CUDA runtime that name a kernel or a variable, or that launches and tapes
// must know of. Each file here defines one family.
#pragma once

#include "runtime/runtime.hpp"
#include "support/loader.hpp"

#define CUVEE_LOOK_UP_ONCE(name)                                                 \
  ([] {                                                                          \
    static const auto function = CUVEE_RUNTIME_FUNCTION(context().device, name); \
    return function;                                                             \
  }())
/// The device's own version of a function. One process may use both devices.
#define CUVEE_DEVICES(name) \
  (context().device.is_gpu() ? CUVEE_LOOK_UP_ONCE(name) : CUVEE_LOOK_UP_ONCE(name))

#define CUVEE_DEFINE(name, ...) \
  functions[#name] = as_cuda_function(decltype(&::name){}, __VA_ARGS__)
/// Defines it only where the device has the function that it ends in.
#define CUVEE_INTERCEPT(name, ...) \
  if (device.runtime_function(#name)) CUVEE_DEFINE(name, __VA_ARGS__)

namespace cuvee::runtime::intercepts {

using Functions = llvm::StringMap<void*>;

/// An error of our own finding, which the device's runtime does not know of.
inline thread_local cudaError_t last_error = cudaSuccess;

inline Context& context() { return Runtime::current().context; }
inline Gradients& gradients() { return Runtime::current().gradients; }

template <class Implementation, class... Arguments>
void* as_cuda_function(cudaError_t (*)(Arguments...), Implementation) {
  return address_of([](Arguments... arguments) -> cudaError_t {
    try {
      return Implementation()(arguments...);
    } catch (const RuntimeFailure& failure) {
      return last_error = failure.status;
    } catch (const std::exception& error) {
      stop_program(error.what());
    }
  });
}

void add_launches(Functions& functions, Device& device);
void add_copies(Functions& functions);
void add_allocations(Functions& functions);

}  // namespace cuvee::runtime::intercepts
