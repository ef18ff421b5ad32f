#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/ADT/StringRef.h>

#include <cstdint>
#include <span>

namespace cuvee::cpu {

/// Runs a block with each thread on a stack of its own, switching between them when they wait.
/// `stalled` is called after each round of turns in which some thread polled memory in vain.
void run_on_fibers(uint32_t threads, size_t stack_bytes,
                   llvm::function_ref<void(uint32_t thread)> body,
                   llvm::function_ref<void()> stalled);

/// The stack of the fiber that this thread last ran, or nothing.
std::span<char> fiber_stack();

/// The barriers and warp primitives for code that runs that way; or null.
void* find_fiber_primitive(llvm::StringRef name);

}  // namespace cuvee::cpu
