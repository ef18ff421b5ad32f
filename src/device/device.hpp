#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "cuvee/error.hpp"
#include "device/checking.hpp"
#include "kernel/variant.hpp"
#include "support/cache.hpp"
#include "support/ir.hpp"

namespace cuvee {

/// How far to take a kernel, for `cuvee show`.
enum class Stage : uint8_t { ir, assembly, loadable };

/// A failure that the program is to see as one of CUDA's error codes.
struct RuntimeFailure : Error {
  explicit RuntimeFailure(cudaError_t status, const std::string& message = "CUDA error")
      : Error(message), status(status) {}

  cudaError_t status;
};

inline void require(bool condition, cudaError_t otherwise = cudaErrorInvalidValue) {
  if (!condition) throw RuntimeFailure(otherwise);
}

const char* describe(cudaError_t status);

/// Throws a `RuntimeFailure` unless a call of the runtime succeeded.
void check(cudaError_t status, const char* function);

struct LoadedKernel {
  /// A kernel's own copy of a __constant__ variable, which the runtime keeps up to date.
  struct Copy {
    std::string symbol;
    void* address;
  };

  /// What the device's runtime functions take in place of a kernel's address.
  const void* handle = nullptr;
  std::vector<Copy> copies;
};

/// Somewhere to run kernels. Besides compiling them, a device supplies a CUDA runtime that knows
/// nothing of programs: its kernels are handles, and it has no symbols.
class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  virtual bool is_gpu() const = 0;
  virtual std::string description() = 0;
  /// The compute capability, such as 90.
  virtual int architecture() const = 0;
  /// Text that differs between devices that need different code.
  virtual std::string target() const = 0;
  /// The number of the GPU that the calling thread has selected.
  virtual int current() { return 0; }
  /// Does slow start-up work. Meant to be called on another thread, while the program compiles.
  virtual void warm_up() {}
  /// Tries to stop running kernels, as if they had faulted. It may take several calls.
  virtual void interrupt() {}
  /// Forgets a kernel's fault and keeps all memory, if the device can.
  virtual bool recover() { return false; }

  /// What code may be specialised on for a texture or surface, or zero.
  virtual uint32_t texture_mode(uint64_t /*handle*/) { return 0; }

  /// Looks for memory errors and races from now on, if the device can.
  virtual void set_checking(Checking /*checking*/) {}
  virtual bool is_checking() const { return false; }
  /// Makes a linked kernel report such errors.
  virtual void add_checks(llvm::Module& /*module*/) const {}

  /// Compiles a prepared and specialised kernel, using up the module.
  virtual std::string compile(llvm::Module& module, const kernel::Facts& facts,
                              Stage stage) const = 0;
  /// Loads what `compile` made. `variables` has the address of each of `signature.variables`.
  virtual LoadedKernel load(std::string_view code, const kernel::Signature& signature,
                            const std::vector<void*>& variables) = 0;

  /// The function of the CUDA runtime with this name, or null if the device lacks it.
  virtual void* runtime_function(const std::string& name) = 0;

  /// Copies to the device, or zeroes it if `source` is null, without waiting for any of the
  /// program's streams.
  void upload(void* target, const void* source, size_t size);
};

/// `choice` is "auto", "gpu", "cpu", or empty for what CUVEE_DEVICE says.
std::unique_ptr<Device> open_device(std::string choice);

/// A device that can only compile, which needs no GPU. 0 stands for the machine's architecture.
std::unique_ptr<Device> open_ptx_compiler(int architecture);

/// A function of NVIDIA's own runtime library, which loads even without a GPU; or null.
void* nvidia_runtime_function(const std::string& name);

}  // namespace cuvee

/// A function of a device's CUDA runtime, with its proper type.
#define CUVEE_RUNTIME_FUNCTION(device, name) \
  reinterpret_cast<decltype(&::name)>((device).runtime_function(#name))

/// Calls it, and throws if it fails.
#define CUVEE_CALL(device, name, ...) \
  ::cuvee::check(CUVEE_RUNTIME_FUNCTION(device, name)(__VA_ARGS__), #name)
