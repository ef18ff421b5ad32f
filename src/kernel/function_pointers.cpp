// Each kernel is compiled by itself, yet an object that one kernel makes may be called through its
// virtual table by another. So a function pointer holds a number derived from the function's name,
// and an indirect call is a switch over direct ones. Those can then be inlined and vectorised.
#include "kernel/function_pointers.hpp"

#include <llvm/IR/IRBuilder.h>
#include <llvm/Support/xxhash.h>

#include <set>

#include "support/ir.hpp"

namespace cuvee::kernel {
namespace {

void expand_indirect_call(llvm::CallInst* call) {
  llvm::BasicBlock* before = call->getParent();
  llvm::BasicBlock* after = before->splitBasicBlock(call);
  const auto new_block = [&] {
    return llvm::BasicBlock::Create(call->getContext(), "", before->getParent(), after);
  };
  before->getTerminator()->eraseFromParent();
  llvm::IRBuilder<> builder(call);
  llvm::PHINode* result = call->use_empty() ? nullptr : builder.CreatePHI(call->getType(), 0);

  llvm::BasicBlock* wild = new_block();
  builder.SetInsertPoint(wild);
  builder.CreateIntrinsic(llvm::Intrinsic::trap, {});
  builder.CreateUnreachable();
  builder.SetInsertPoint(before);
  llvm::SwitchInst* choice = builder.CreateSwitch(
      builder.CreatePtrToInt(call->getCalledOperand(), builder.getInt64Ty()), wild);

  std::set<uint64_t> covered;
  for (llvm::Function& target : *call->getModule()) {
    if (!target.hasFnAttribute(call_target_attribute) ||
        target.getFunctionType() != call->getFunctionType() ||
        !covered.insert(function_number(target)).second) {
      continue;
    }
    builder.SetInsertPoint(new_block());
    choice->addCase(builder.getInt64(function_number(target)), builder.GetInsertBlock());
    auto* direct = llvm::cast<llvm::CallInst>(builder.Insert(call->clone()));
    direct->setCalledFunction(&target);
    builder.CreateBr(after);
    if (result) result->addIncoming(direct, builder.GetInsertBlock());
  }
  if (result && covered.empty()) {
    replace_and_erase(call, llvm::PoisonValue::get(call->getType()));
    result->eraseFromParent();
  } else {
    replace_and_erase(call, result);
  }
}

bool is_call_of(const llvm::Use& use) {
  const auto* call = llvm::dyn_cast<llvm::CallBase>(use.getUser());
  return call && call->isCallee(&use);
}

}  // namespace

uint64_t function_number(const llvm::Function& function) {
  return function_number(function.getName());
}

uint64_t function_number(std::string_view symbol) {
  // Linking may give a second copy of a function the suffix ".1". The number is aligned like an
  // address, since an odd pointer to a member means a virtual one.
  return llvm::xxh3_64bits(llvm::StringRef(symbol).split('.').first) >> 8 << 4;
}

void number_function_pointers(llvm::Module& module) {
  for (llvm::CallInst* call : collect<llvm::CallInst>(module)) {
    if (call->isIndirectCall()) expand_indirect_call(call);
  }
  for (llvm::Function& function : module) {
    if (llvm::all_of(function.uses(), is_call_of)) continue;
    auto* number = llvm::ConstantInt::get(llvm::Type::getInt64Ty(module.getContext()),
                                          function_number(function));
    function.replaceUsesWithIf(llvm::ConstantExpr::getIntToPtr(number, function.getType()),
                               [](const llvm::Use& use) { return !is_call_of(use); });
  }
}

}  // namespace cuvee::kernel
