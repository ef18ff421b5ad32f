#pragma once

#include <llvm/IR/Function.h>

#include <cstdint>

#include "device/cpu/lower_state.hpp"

namespace cuvee::cpu {

/// Wraps a vectorised kernel in the `Entry` that runs a whole block, and returns how much memory
/// that needs for frames. `local_bytes` at the start of each frame are already in use.
uint64_t build_block_entry(llvm::Function& kernel, uint64_t local_bytes, const kernel::Facts& facts,
                           Layout layout);

/// Declares the `Entry`.
llvm::Function& declare_entry(llvm::Module& module);

}  // namespace cuvee::cpu
