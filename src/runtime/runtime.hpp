#pragma once

#include <llvm/ADT/DenseMap.h>

#include <deque>
#include <string>

#include "runtime/gradients/gradients.hpp"
#include "runtime/kernel.hpp"

namespace cuvee::runtime {

/// The CUDA runtime as a program sees it: the device's own, with the program's kernels and
/// variables added. There is one in a process, since programs call it through plain functions.
/// Where there are several, as under Python, each thread says which one it means.
class Runtime {
 public:
  Runtime(Device& device, const Cache& cache);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  static Runtime& current();
  void make_current();

  /// The kernel with this symbol in the library.
  Kernel& kernel(const std::string& symbol);
  /// Ties the address that the host's code uses for a kernel to that kernel.
  void register_kernel(const void* stub, const std::string& symbol);
  /// The address that the host's code is to use for a variable, or null if there is no such one.
  void* register_variable(const std::string& symbol);

  /// By the host's address or by a device's handle; null if it is neither.
  Kernel* find_kernel(const void* function);
  /// The address by which the host's code knows a device's handle, or else that handle.
  const void* hosts_address_of(const void* handle);
  /// By the host's address. Throws `cudaErrorInvalidSymbol`.
  Storage& find_variable(const void* address);

  /// What a program gets for a function of the CUDA runtime; null if the device lacks it.
  void* function(const std::string& name);

  cudaError_t reset_device();

  /// Takes the last file out of the library, and its variables with it.
  void remove_last_unit();
  /// Copies the smaller variables to the addresses by which the host's code knows them.
  void mirror_variables();

  Context context;
  Gradients gradients{context};
  /// Whether `stop_program` throws, so as to end only a cell.
  bool is_interactive = false;
  /// If set, it is told of each launch and of what the device said to it.
  std::function<void(const Kernel&, dim3 grid, dim3 block, cudaError_t)> on_launch;

 private:
  std::shared_mutex mutex_;
  std::map<std::string, Kernel> kernels_;
  llvm::DenseMap<const void*, Kernel*> stubs_;
  llvm::DenseMap<const void*, std::string> variable_symbols_;
  llvm::StringMap<void*> variable_addresses_;
  llvm::StringMap<void*> intercepted_;
};

/// Adds the functions that the runtime does not simply leave to the device.
void add_intercepted_functions(llvm::StringMap<void*>& functions, Device& device);

/// Ends the program for a failure that it must not be left to overlook.
[[noreturn]] void stop_program(std::string_view message);

}  // namespace cuvee::runtime
