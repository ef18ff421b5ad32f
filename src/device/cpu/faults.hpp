#pragma once

#include <driver_types.h>
#include <llvm/ADT/STLFunctionalExtras.h>

namespace cuvee::cpu {

struct Fault {
  cudaError_t status = cudaSuccess;
  const void* address = nullptr;
};

/// Runs kernel code on a large stack, and turns a crash in it into a `Fault`. Nothing is unwound.
Fault run_guarded(llvm::function_ref<void()> body);

/// Ends the `run_guarded` that this thread is in.
[[noreturn]] void abandon(Fault fault);

}  // namespace cuvee::cpu
