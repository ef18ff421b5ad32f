#include "autodiff/emit.hpp"

#include <llvm/IR/IntrinsicsNVPTX.h>

namespace cuvee::autodiff {
namespace {

llvm::BasicBlock* new_block(llvm::IRBuilder<>& builder) {
  return llvm::BasicBlock::Create(builder.getContext(), "", builder.GetInsertBlock()->getParent());
}

/// Leaves the builder at the end of an open block, and returns the block with what came after it.
llvm::BasicBlock* open_here(llvm::IRBuilder<>& builder) {
  llvm::BasicBlock* block = builder.GetInsertBlock();
  if (builder.GetInsertPoint() == block->end()) return new_block(builder);
  llvm::BasicBlock* after = block->splitBasicBlock(builder.GetInsertPoint());
  block->getTerminator()->eraseFromParent();
  builder.SetInsertPoint(block);
  return after;
}

void resume(llvm::IRBuilder<>& builder, llvm::BasicBlock* after) {
  const llvm::DebugLoc location = builder.getCurrentDebugLocation();
  builder.SetInsertPoint(after, after->begin());
  builder.SetCurrentDebugLocation(location);
}

Value* loosen(Value* value) {
  if (auto* instruction = llvm::dyn_cast<llvm::BinaryOperator>(value)) {
    instruction->setHasAllowContract(true);
    instruction->setHasNoSignedZeros(true);
  }
  return value;
}

}  // namespace

Variable::Variable(llvm::IRBuilder<>& builder, llvm::Type* type, llvm::Constant* initial) {
  llvm::BasicBlock& entry = builder.GetInsertBlock()->getParent()->getEntryBlock();
  llvm::IRBuilder<> start(&entry, entry.begin());
  slot_ = start.CreateAlloca(type);
  if (initial) start.CreateStore(initial, slot_);
}

void emit_if(llvm::IRBuilder<>& builder, Value* condition, const std::function<void()>& then,
             const std::function<void()>& otherwise) {
  llvm::BasicBlock* after = open_here(builder);
  llvm::BasicBlock* first = new_block(builder);
  llvm::BasicBlock* second = new_block(builder);
  builder.CreateCondBr(condition, first, second);
  for (const auto& [block, emit] : {std::pair(first, &then), std::pair(second, &otherwise)}) {
    builder.SetInsertPoint(block);
    if (*emit) (*emit)();
    builder.CreateBr(after);
  }
  resume(builder, after);
}

void emit_loop(llvm::IRBuilder<>& builder, Value* first, Value* end, Value* step,
               const std::function<void(Value*)>& body) {
  llvm::BasicBlock* after = open_here(builder);
  llvm::BasicBlock* before = builder.GetInsertBlock();
  llvm::BasicBlock* top = new_block(builder);
  builder.CreateCondBr(builder.CreateICmpSLT(first, end), top, after);
  builder.SetInsertPoint(top);
  llvm::PHINode* index = builder.CreatePHI(first->getType(), 2);
  index->addIncoming(first, before);
  body(index);
  Value* next = builder.CreateNSWAdd(index, step);
  index->addIncoming(next, builder.GetInsertBlock());
  builder.CreateCondBr(builder.CreateICmpSLT(next, end), top, after);
  resume(builder, after);
}

Value* add(llvm::IRBuilder<>& builder, Value* left, Value* right) {
  return loosen(builder.CreateFAdd(left, right));
}

Value* multiply(llvm::IRBuilder<>& builder, Value* left, Value* right) {
  return loosen(builder.CreateFMul(left, right));
}

llvm::Type* derivative_type(llvm::Type* type) {
  return type->is16bitFPTy() ? llvm::Type::getFloatTy(type->getContext()) : type;
}

llvm::SmallVector<Value*, 2> split_into_words(llvm::IRBuilder<>& builder, Value* value) {
  const unsigned bits =
      builder.GetInsertBlock()->getDataLayout().getTypeSizeInBits(value->getType());
  Value* whole = builder.CreateBitOrPointerCast(value, builder.getIntNTy(bits));
  llvm::SmallVector<Value*, 2> words;
  for (unsigned shift = 0; shift < bits; shift += 32) {
    words.push_back(
        builder.CreateZExtOrTrunc(builder.CreateLShr(whole, shift), builder.getInt32Ty()));
  }
  return words;
}

Value* join_words(llvm::IRBuilder<>& builder, llvm::Type* type, llvm::ArrayRef<Value*> words) {
  llvm::Type* whole =
      builder.getIntNTy(builder.GetInsertBlock()->getDataLayout().getTypeSizeInBits(type));
  Value* bits = llvm::Constant::getNullValue(whole);
  for (const auto& [index, word] : llvm::enumerate(words)) {
    bits = builder.CreateOr(builder.CreateShl(builder.CreateZExtOrTrunc(word, whole), 32 * index),
                            bits);
  }
  return builder.CreateBitOrPointerCast(bits, type);
}

void emit_barrier(llvm::IRBuilder<>& builder) {
  builder.CreateIntrinsic(llvm::Intrinsic::nvvm_barrier_cta_sync_aligned_all,
                          {builder.getInt32(0)});
}

Value* thread_in_block(llvm::IRBuilder<>& builder, const std::array<uint32_t, 3>& block) {
  constexpr std::array registers = {llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x,
                                    llvm::Intrinsic::nvvm_read_ptx_sreg_tid_y,
                                    llvm::Intrinsic::nvvm_read_ptx_sreg_tid_z};
  Value* number = builder.getInt32(0);
  for (size_t axis = 3; axis-- > 0;) {
    if (block[axis] == 1) continue;
    llvm::CallInst* index = builder.CreateIntrinsic(registers[axis], {});
    index->addRangeRetAttr({llvm::APInt(32, 0), llvm::APInt(32, block[axis])});
    number = builder.CreateAdd(builder.CreateMul(number, builder.getInt32(block[axis])), index);
  }
  return number;
}

}  // namespace cuvee::autodiff
