#pragma once

#include <llvm/IR/Module.h>

namespace cuvee::gpu {

/// The first that can add a vector of floats to global memory.
inline constexpr int first_architecture_with_wide_atomics = 90;

/// Turns atomic sums into two or four neighbouring floats, whose results are unused, into one.
void widen_atomics(llvm::Module& module);

}  // namespace cuvee::gpu
