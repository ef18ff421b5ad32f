// Most kernels use shared memory in the same way in every block, since neither its addresses nor
// the branches around them depend on the block or on data. Then one block that passes vouches for
// all.
#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/PostDominators.h>
#include <llvm/Analysis/ValueTracking.h>

#include "device/cpu/check/instrument.hpp"
#include "support/ir.hpp"

namespace cuvee::cpu::check {
namespace {

bool differs_by_itself(const llvm::Instruction& instruction) {
  if (const auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction)) {
    const auto* source =
        llvm::dyn_cast<llvm::Argument>(llvm::getUnderlyingObject(load->getPointerOperand()));
    return !source || !source->hasByValAttr() || !is_only_read(*source);
  }
  llvm::StringRef name = callee_name(instruction);
  if (name.consume_front("llvm.nvvm.read.ptx.sreg."))
    return !name.contains("tid.") && !name.starts_with("lane") && !name.starts_with("nctaid.");
  return !instruction.getType()->isVoidTy() && instruction.mayReadOrWriteMemory();
}

}  // namespace

llvm::DenseSet<const llvm::Value*> what_differs_between_blocks(llvm::Function& kernel) {
  const llvm::PostDominatorTree joins(kernel);
  llvm::SetVector<const llvm::Value*> found;
  for (const llvm::Instruction& instruction : llvm::instructions(kernel)) {
    if (differs_by_itself(instruction)) found.insert(&instruction);
  }
  for (size_t index = 0; index < found.size(); ++index) {
    if (const auto* block = llvm::dyn_cast<llvm::BasicBlock>(found[index])) {
      for (const llvm::Instruction& instruction : *block) found.insert(&instruction);
      continue;
    }
    found.insert_range(found[index]->users());
    const auto* branch = llvm::cast<llvm::Instruction>(found[index]);
    if (!branch->isTerminator() || branch->getNumSuccessors() < 2) continue;
    const llvm::BasicBlock* join = joins.getNode(branch->getParent())->getIDom()->getBlock();
    llvm::SetVector<const llvm::BasicBlock*> region(llvm::from_range, llvm::successors(branch));
    for (size_t next = 0; next < region.size(); ++next) {
      if (region[next] == join) continue;
      found.insert(region[next]);
      region.insert_range(llvm::successors(region[next]));
    }
    if (join) found.insert_range(llvm::make_pointer_range(join->phis()));
  }
  return {found.begin(), found.end()};
}

}  // namespace cuvee::cpu::check
