// What decides between running a kernel's lanes in lockstep and running each thread on a fiber.
#pragma once

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Module.h>

#include "kernel/structure.hpp"

namespace cuvee::cpu {

using kernel::Node;
using kernel::Structure;

/// Whether a loop may go round until another thread changes memory.
bool polls_memory(const llvm::Loop& loop, bool counting_waits_for_blocks);

/// Whether the kernel can tell which threads share its warp.
bool depends_on_warps(llvm::Module& module);

/// Why no function of the module may run in lockstep, whatever diverges; or null.
const char* obstacle_to_lockstep(llvm::Module& module, const llvm::Function& kernel);

/// The same for one function, once its divergent nodes are marked.
const char* obstacle_to_lockstep(const Structure& structure);

}  // namespace cuvee::cpu
