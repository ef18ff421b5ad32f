#pragma once

#include <llvm/ADT/StringRef.h>

#include <string>

namespace cuvee::gpu {

/// Rewrites the instructions that LLVM emits, nvcc does not, and CUDA 13.0's assembler gets wrong.
std::string avoid_assembler_faults(llvm::StringRef ptx);

}  // namespace cuvee::gpu
