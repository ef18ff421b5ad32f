#include "kernel/canonical.hpp"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/CFG.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IntrinsicInst.h>

#include "support/ir.hpp"

namespace cuvee::kernel {
namespace {

using llvm::Value;

/// A cast between a short vector and anything else goes through shifts of one integer.
void expand_vector_cast(llvm::BitCastInst* cast) {
  auto* from = llvm::dyn_cast<llvm::FixedVectorType>(cast->getSrcTy());
  auto* to = llvm::dyn_cast<llvm::FixedVectorType>(cast->getDestTy());
  if (!from && !to) return;
  if (from && to && from->getNumElements() == to->getNumElements()) return;
  llvm::IRBuilder<> builder(cast);
  llvm::Type* whole = builder.getIntNTy(cast->getType()->getPrimitiveSizeInBits());
  Value* bits = from ? llvm::Constant::getNullValue(whole)
                     : builder.CreateBitCast(cast->getOperand(0), whole);
  for (uint64_t index = 0; from && index < from->getNumElements(); ++index) {
    const unsigned width = from->getScalarSizeInBits();
    Value* part = builder.CreateBitCast(builder.CreateExtractElement(cast->getOperand(0), index),
                                        builder.getIntNTy(width));
    part = builder.CreateFreeze(part);  // An unused element must not spoil the rest.
    bits =
        builder.CreateOr(builder.CreateShl(builder.CreateZExt(part, whole), index * width), bits);
  }
  Value* result = to ? llvm::PoisonValue::get(to) : builder.CreateBitCast(bits, cast->getType());
  for (uint64_t index = 0; to && index < to->getNumElements(); ++index) {
    const unsigned width = to->getScalarSizeInBits();
    Value* part =
        builder.CreateTrunc(builder.CreateLShr(bits, index * width), builder.getIntNTy(width));
    result = builder.CreateInsertElement(result, builder.CreateBitCast(part, to->getElementType()),
                                         index);
  }
  replace_and_erase(cast, result);
}

bool is_only_a_hint(const llvm::IntrinsicInst& call) {
  return call.getType()->isVoidTy() &&
         (call.isAssumeLikeIntrinsic() || call.getIntrinsicID() == llvm::Intrinsic::prefetch);
}

/// A failed assert never returns. Pretending that it does keeps its branch from looking like a way
/// out of every enclosing loop.
void rejoin_dead_end(llvm::BasicBlock& block) {
  llvm::Instruction* end = block.getTerminator();
  llvm::IRBuilder<> builder(end);
  llvm::BasicBlock* before = block.getSinglePredecessor();
  auto* branch = before ? llvm::dyn_cast<llvm::BranchInst>(before->getTerminator()) : nullptr;
  if (branch && branch->isConditional()) {
    llvm::BasicBlock* other = branch->getSuccessor(branch->getSuccessor(0) == &block ? 1 : 0);
    for (llvm::PHINode& phi : other->phis()) {
      phi.addIncoming(phi.getIncomingValueForBlock(before), &block);
    }
    builder.CreateBr(other);
  } else if (llvm::Type* result = block.getParent()->getReturnType(); result->isVoidTy()) {
    builder.CreateRetVoid();
  } else {
    builder.CreateRet(llvm::PoisonValue::get(result));
  }
  end->eraseFromParent();
}

}  // namespace

void make_reducible(llvm::Module& module) {
  run_passes(module, "function(lower-switch,unreachableblockelim)");
  const bool needed = llvm::any_of(module, [](llvm::Function& function) {
    if (function.isDeclaration()) return false;
    llvm::ReversePostOrderTraversal<const llvm::Function*> order(&function);
    return llvm::containsIrreducibleCFG<const llvm::BasicBlock*>(
        order, llvm::LoopInfo(llvm::DominatorTree(function)));
  });
  // LLVM 22 loses the values of phis when it fixes nested cycles, so it is given none.
  if (needed) run_passes(module, "function(reg2mem,fix-irreducible,mem2reg)");
}

void make_canonical(llvm::Module& module) {
  for (llvm::Instruction* instruction : collect(module)) {
    if (auto* cast = llvm::dyn_cast<llvm::BitCastInst>(instruction)) {
      expand_vector_cast(cast);
    } else if (auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(instruction)) {
      if (is_only_a_hint(*call)) call->eraseFromParent();
    }
  }
  run_passes(
      module,
      "function(lower-expect,sroa,scalarizer<load-store>,lower-switch,unreachableblockelim)");
  for (llvm::UnreachableInst* end : collect<llvm::UnreachableInst>(module))
    rejoin_dead_end(*end->getParent());
  make_reducible(module);
  run_passes(module, "function(early-cse,mergereturn,loop-simplify,lcssa)");
}

}  // namespace cuvee::kernel
