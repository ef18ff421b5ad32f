#pragma once

#include "device/cpu/lower_state.hpp"
#include "device/cpu/simd/barriers.hpp"

namespace cuvee::cpu {

/// Writes the `Entry` that runs a whole block, and returns how much memory that needs for frames.
uint64_t build_block_entry(const Steps& steps, const kernel::Facts& facts, Layout layout);

llvm::Function& declare_entry(llvm::Module& module);

}  // namespace cuvee::cpu
