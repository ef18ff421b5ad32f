#pragma once

#include <llvm/IR/Module.h>

namespace cuvee::kernel {

/// Asks for short loops of known length to be unrolled whole where they index a local array, which
/// can then live in registers. With `for_gpu`, all loops are also unrolled about as far as nvcc
/// does. Loops with a `#pragma unroll` are left alone.
void plan_unrolling(llvm::Module& module, bool for_gpu);

}  // namespace cuvee::kernel
