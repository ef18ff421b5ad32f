// A loop that polls memory normally needs fibers, since it may wait for a thread of its own block.
// Those of a grid's barrier and of CUB's look-back never do, and so can spin in lockstep.
#pragma once

#include <llvm/IR/Module.h>

namespace cuvee::cpu {

/// Marks the accesses of such loops, while the module still says where code came from.
void mark_waits_for_blocks(llvm::Module& module);
bool waits_for_blocks(const llvm::Instruction& access);

/// Has each of those loops tell the executor that it is waiting. Returns whether there are any.
bool report_waits_for_blocks(llvm::Function& function);

}  // namespace cuvee::cpu
