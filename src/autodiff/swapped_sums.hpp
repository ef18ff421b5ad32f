#pragma once

#include <llvm/IR/Module.h>

namespace cuvee::autodiff {

/// Turns the loop over atomicCAS that CUDA's guide gives for adding to a double into atomicAdd.
void recognise_sums_by_swapping(llvm::Module& module);

}  // namespace cuvee::autodiff
