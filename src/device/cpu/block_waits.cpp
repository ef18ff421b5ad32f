#include "device/cpu/block_waits.hpp"

#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/Dominators.h>

#include "device/cpu/primitives.hpp"
#include "device/cpu/simd/lockstep.hpp"
#include "support/ir.hpp"
#include "support/resources.hpp"

namespace cuvee::cpu {
namespace {

constexpr const char* mark = "cuvee.waits-for-blocks";

bool is_between_blocks(const llvm::DILocation& location) {
  const llvm::StringRef file = location.getFilename();
  return is_own_header(file) &&
         (file.ends_with("/single_pass_scan_operators.cuh") ||
          file.ends_with("/agent_radix_sort_onesweep.cuh") ||
          location.getScope()->getSubprogram()->getName() == "sync_grids_wait");
}

}  // namespace

void mark_waits_for_blocks(llvm::Module& module) {
  for (llvm::LoadInst* load : collect<llvm::LoadInst>(module)) {
    for (const llvm::DILocation* call = load->getDebugLoc(); call && !load->isSimple();
         call = call->getInlinedAt()) {
      if (is_between_blocks(*call))
        load->setMetadata(mark, llvm::MDNode::get(module.getContext(), {}));
    }
  }
}

bool waits_for_blocks(const llvm::Instruction& access) { return access.hasMetadata(mark); }

bool report_waits_for_blocks(llvm::Function& function) {
  const llvm::LoopInfo loops{llvm::DominatorTree(function)};
  bool waits = false;
  for (const llvm::Loop* loop : loops.getLoopsInPreorder()) {
    if (!polls_memory(*loop, true)) continue;
    waits = true;
    llvm::IRBuilder<> builder(loop->getLoopLatch()->getTerminator());
    call_external(builder, primitive::stall, builder.getVoidTy());
  }
  return waits;
}

}  // namespace cuvee::cpu
