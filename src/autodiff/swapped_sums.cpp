#include "autodiff/swapped_sums.hpp"

#include <llvm/IR/PatternMatch.h>

#include "autodiff/emit.hpp"

namespace cuvee::autodiff {
namespace {

using namespace llvm::PatternMatch;

/// Whether a block goes round again exactly when its swap fails, with the value that was found.
bool retries(llvm::AtomicCmpXchgInst& swap) {
  llvm::BasicBlock* block = swap.getParent();
  auto* expected = llvm::dyn_cast<llvm::PHINode>(swap.getCompareOperand());
  const auto found = m_ExtractValue<0>(m_Specific(&swap));
  const auto succeeds =
      m_CombineOr(m_ExtractValue<1>(m_Specific(&swap)),
                  m_c_SpecificICmp(llvm::CmpInst::ICMP_EQ, m_Specific(expected), found));
  return expected && expected->getParent() == block && llvm::hasSingleElement(block->phis()) &&
         match(block->getTerminator(), m_Br(succeeds, m_BasicBlock(), m_SpecificBB(block))) &&
         match(expected->getIncomingValueForBlock(block), found) &&
         llvm::all_of(*block, [&](const llvm::Instruction& instruction) {
           return &instruction == &swap || !instruction.mayHaveSideEffects();
         });
}

/// What the swap adds to the floating value that it expects; or null.
Value* addend_of(llvm::AtomicCmpXchgInst& swap) {
  const auto old = m_BitCast(m_Specific(swap.getCompareOperand()));
  Value* first = nullptr;
  Value* second = nullptr;
  const auto is_fixed = [&](Value* value) {
    const auto* instruction = llvm::dyn_cast_or_null<llvm::Instruction>(value);
    return !instruction || instruction->getParent() != swap.getParent();
  };
  const auto fused = m_Intrinsic<llvm::Intrinsic::fma>(m_Value(first), m_Value(second), old);
  if (!match(swap.getNewValOperand(), m_BitCast(fused))) {
    second = nullptr;
    if (!match(swap.getNewValOperand(), m_BitCast(m_c_FAdd(m_Value(first), old)))) return nullptr;
  }
  if (!is_fixed(first) || !is_fixed(second) || !is_fixed(swap.getPointerOperand())) return nullptr;
  return second ? llvm::IRBuilder<>(&swap).CreateFMul(first, second) : first;
}

}  // namespace

void recognise_sums_by_swapping(llvm::Module& module) {
  bool changed = false;
  for (llvm::AtomicCmpXchgInst* swap : collect<llvm::AtomicCmpXchgInst>(module)) {
    Value* addend = retries(*swap) ? addend_of(*swap) : nullptr;
    if (!addend) continue;
    llvm::IRBuilder<> builder(swap);
    Value* expected = swap->getCompareOperand();
    Value* old = builder.CreateBitCast(
        builder.CreateAtomicRMW(llvm::AtomicRMWInst::FAdd, swap->getPointerOperand(), addend,
                                swap->getAlign(), swap->getSuccessOrdering(),
                                swap->getSyncScopeID()),
        expected->getType());
    expected->replaceUsesOutsideBlock(old, swap->getParent());
    llvm::cast<llvm::BranchInst>(swap->getParent()->getTerminator())
        ->setCondition(builder.getTrue());
    Value* result = builder.CreateInsertValue(llvm::PoisonValue::get(swap->getType()), old, 0);
    replace_and_erase(swap, builder.CreateInsertValue(result, builder.getTrue(), 1));
    changed = true;
  }
  if (changed) run_passes(module, "function(instcombine<no-verify-fixpoint>,simplifycfg,adce)");
}

}  // namespace cuvee::autodiff
