#pragma once

#include <llvm/IR/Function.h>

#include "device/cpu/processor.hpp"
#include "device/cpu/simd/far_loops.hpp"

namespace cuvee::cpu {

/// Writes the version of a normalised function that runs all lanes at once. A kernel's has the same
/// parameters; any other's takes vectors, and a mask after them. It yields to the other groups
/// every few iterations of `far_loops`.
llvm::Function& vectorise(llvm::Function& scalar, bool is_kernel, const Structure& structure,
                          const Shapes& shapes, const Loops& far_loops, const Processor& processor);

}  // namespace cuvee::cpu
