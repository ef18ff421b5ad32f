#include "autodiff/certainty.hpp"

#include <llvm/Analysis/PostDominators.h>

#include "autodiff/shuffles.hpp"
#include "support/ir.hpp"

namespace cuvee::autodiff {
namespace {

/// Whether an instruction may ignore one of its operands.
bool chooses(const llvm::Instruction& user) {
  const llvm::StringRef name = callee_name(user);
  return llvm::isa<llvm::SelectInst>(user) || name.starts_with("llvm.min") ||
         name.starts_with("llvm.max") || name.contains("saturate") || name.contains("fdim") ||
         is_shuffle(user);
}

}  // namespace

bool only_computes(const llvm::Loop& loop, const Activity& activity) {
  return !any_instruction(loop.getBlocks(), [&](const llvm::Instruction& instruction) {
    const bool writes = is_access(instruction) && !llvm::isa<llvm::LoadInst>(instruction);
    return writes ? activity.needs_shadow(instruction)
                  : is_shuffle(instruction) && activity.is_active(&instruction);
  });
}

llvm::DenseSet<const llvm::Value*> find_surely_used(const Analysis& analysis,
                                                    const Activity& activity, bool loops_count) {
  const llvm::PostDominatorTree after(analysis.kernel);
  llvm::DenseSet<const llvm::Value*> sure;
  const auto is_sure_use = [&](const llvm::Use& use) {
    const auto& value = *llvm::cast<llvm::Instruction>(use.get());
    const auto& user = *llvm::cast<llvm::Instruction>(use.getUser());
    const llvm::Loop* loop = analysis.loop_of(value);
    const auto* phi = llvm::dyn_cast<llvm::PHINode>(&user);
    const llvm::BasicBlock* place = phi ? phi->getIncomingBlock(use) : user.getParent();
    if (!after.dominates(place, value.getParent()) || chooses(user)) return false;
    // What is kept in local or shared memory may never be read.
    if (is_access(user)) return activity.needs_shadow(user) && analysis.is_global(user);
    if (!phi) return sure.contains(&user);
    const bool leaves = loop && !loop->contains(phi);
    if (!place->getSingleSuccessor() && !(leaves && loop->getExitingBlock())) return false;
    return sure.contains(phi) || (loops_count && leaves && only_computes(*loop, activity));
  };
  const std::vector<llvm::Instruction*> all = collect(analysis.kernel);
  for (size_t before = ~size_t{0}; std::exchange(before, sure.size()) != sure.size();) {
    for (const llvm::Instruction* instruction : llvm::reverse(all)) {
      if (activity.is_active(instruction) && llvm::any_of(instruction->uses(), is_sure_use))
        sure.insert(instruction);
    }
  }
  return sure;
}

}  // namespace cuvee::autodiff
