#pragma once

#include <llvm/IR/Module.h>

namespace cuvee::gpu {

/// Writes out the PTX of updates that have the system's scope or an order, which LLVM 22 drops.
void spell_out_atomics(llvm::Module& module);

}  // namespace cuvee::gpu
