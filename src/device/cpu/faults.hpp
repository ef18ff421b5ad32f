#pragma once

#include <driver_types.h>
#include <llvm/ADT/STLFunctionalExtras.h>

#include <span>

namespace cuvee::cpu {

struct Fault {
  cudaError_t status = cudaSuccess;
  const void* address = nullptr;
};

/// Runs kernel code on a large stack, and turns a crash in it into a `Fault`. Nothing is unwound.
Fault run_guarded(llvm::function_ref<void()> body);

/// Handles faults from now on, even before any kernel has run.
void watch_for_faults();

/// The stack on which this thread runs kernels.
std::span<char> kernel_stack();

/// Whether this thread is in `run_guarded`.
bool is_running_kernel();

/// Ends `run_guarded` on the threads that are in a kernel's own code just now, and so hold no lock.
void interrupt_kernels();
/// How often that has been done. Code that waits outside a kernel's own must watch this.
uint64_t interruption_count();

/// Ends the `run_guarded` that this thread is in.
[[noreturn]] void abandon(Fault fault);

}  // namespace cuvee::cpu
