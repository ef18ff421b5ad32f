#pragma once

#include "autodiff/accumulation.hpp"

namespace cuvee::autodiff {

/// Writes the way back through the kernel, after `replay` has run it.
void emit_backward(llvm::IRBuilder<>& builder, const Analysis& analysis, const Activity& activity,
                   const MemoryOrder& order, Replay& replay, Accumulation& accumulation);

}  // namespace cuvee::autodiff
