#pragma once

#include <llvm/IR/Module.h>

namespace cuvee::cpu {

/// Replaces the GPU instructions that access memory by plain loads, stores and atomics, so that
/// they are optimised and checked like any others.
void expose_accesses(llvm::Module& module);

}  // namespace cuvee::cpu
