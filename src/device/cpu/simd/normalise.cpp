#include "device/cpu/simd/normalise.hpp"

#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "kernel/prepare.hpp"
#include "support/ir.hpp"

namespace cuvee::cpu {
namespace {

using llvm::Value;

constexpr uint64_t most_unrolled_pieces = 32;
constexpr uint64_t longest_expanded_copy = 1 << 14;

/// Copies in words where it can, since that is what the structs being copied mostly hold.
void expand(llvm::MemIntrinsic* call) {
  const auto* length = llvm::dyn_cast<llvm::ConstantInt>(call->getLength());
  if (!length || length->getZExtValue() > longest_expanded_copy) return;
  auto* copy = llvm::dyn_cast<llvm::MemTransferInst>(call);
  llvm::Align unit =
      llvm::commonAlignment(call->getDestAlign().valueOrOne(), length->getZExtValue());
  if (copy) unit = std::min(unit, copy->getSourceAlign().valueOrOne());
  unit = std::min(unit, llvm::Align(4));
  const uint64_t count = length->getZExtValue() / unit.value();
  if (llvm::isa<llvm::MemMoveInst>(call) && count > most_unrolled_pieces) return;

  llvm::IRBuilder<> builder(call);
  llvm::IntegerType* piece = builder.getIntNTy(unit.value() * 8);
  const auto read = [&](Value* index) -> Value* {
    if (copy)
      return builder.CreateLoad(piece, builder.CreateGEP(piece, copy->getRawSource(), index));
    Value* byte = builder.CreateZExt(llvm::cast<llvm::MemSetInst>(call)->getValue(), piece);
    return builder.CreateMul(byte, llvm::ConstantInt::get(piece, 0x01010101, false, true));
  };
  const auto write = [&](Value* value, Value* index) {
    builder.CreateStore(value, builder.CreateGEP(piece, call->getRawDest(), index));
  };
  if (count <= most_unrolled_pieces) {
    llvm::SmallVector<Value*> values;
    for (uint64_t index = 0; index < count; ++index)
      values.push_back(read(builder.getInt64(index)));
    for (uint64_t index = 0; index < count; ++index) write(values[index], builder.getInt64(index));
  } else {
    const auto [body, index] =
        llvm::SplitBlockAndInsertSimpleForLoop(builder.getInt64(count), call->getIterator());
    builder.SetInsertPoint(body);
    write(read(index), index);
  }
  call->eraseFromParent();
}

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

void normalise(llvm::Module& module) {
  for (llvm::Instruction* instruction : collect(module)) {
    if (auto* memory = llvm::dyn_cast<llvm::MemIntrinsic>(instruction)) {
      expand(memory);
    } else if (auto* cast = llvm::dyn_cast<llvm::BitCastInst>(instruction)) {
      expand_vector_cast(cast);
    } else if (auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(instruction)) {
      if (is_only_a_hint(*call)) call->eraseFromParent();
    }
  }
  run_passes(
      module,
      "function(lower-expect,sroa,scalarizer<load-store>,lower-switch,unreachableblockelim)");
  for (llvm::UnreachableInst* end : collect<llvm::UnreachableInst>(module)) {
    rejoin_dead_end(*end->getParent());
  }
  kernel::make_reducible(module);
  run_passes(module, "function(early-cse,mergereturn,loop-simplify,lcssa)");
}

}  // namespace cuvee::cpu
