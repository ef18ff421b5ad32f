#pragma once

#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>

namespace cuvee::kernel {

/// On a kernel in which the threads of a warp may be at different barriers.
inline constexpr const char* independent_threads_attribute = "cuvee.independent-threads";

/// The scope of atomicAdd_system and its kin. LLVM's default one is also that of updates that name
/// none.
inline constexpr const char* stated_system_scope = "whole-system";

/// Makes the IR say what a GPU does, so that optimising it cannot change a result: conversions
/// saturate, long shifts clamp, CUDA's atomics are relaxed, and the maths library is pure.
void name_operations(llvm::Module& module);

/// Turns products that feed sums into fused multiply-adds, and forbids any later fusing. Every
/// variant of a kernel therefore rounds alike.
void fuse_multiply_adds(llvm::Module& module);

/// Links in what the module needs of NVIDIA's maths library, to be inlined.
/// Returns whether there was anything.
bool link_libdevice(llvm::Module& module);

/// Whether an instruction orders this thread's memory accesses against those of others.
bool synchronises(const llvm::Instruction& instruction);

/// Whether the module was compiled with --use_fast_math.
bool uses_fast_math(llvm::Module& module);

}  // namespace cuvee::kernel
