#pragma once

#include <llvm/IR/Module.h>

#include "kernel/variant.hpp"

namespace cuvee::cpu {

/// Marks the atomic updates whose effect nothing can see before the kernel ends.
void mark_deferred_atomics(llvm::Module& module, const kernel::Facts& facts);

/// Makes the marked updates of a block's entry go to the worker's `Tallies`. Returns whether there
/// were any.
bool lower_deferred_atomics(llvm::Function& entry);

}  // namespace cuvee::cpu
