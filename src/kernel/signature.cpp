#include "kernel/signature.hpp"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicInst.h>

#include "kernel/address_space.hpp"
#include "kernel/library.hpp"
#include "kernel/textures/operations.hpp"
#include "support/ir.hpp"

namespace cuvee::kernel {
namespace {

/// Whether knowing this integer would simplify more than one comparison.
bool worth_fixing(llvm::Argument& argument, const llvm::LoopInfo& loops) {
  llvm::SetVector<llvm::Value*> derived;
  derived.insert(&argument);
  for (size_t index = 0; index < derived.size(); ++index) {
    for (llvm::User* user : derived[index]->users()) {
      auto* use = llvm::cast<llvm::Instruction>(user);
      if (use->isIntDivRem() || use->isShift() || use->getOpcode() == llvm::Instruction::Mul) {
        return true;
      }
      if (use->isTerminator() && loops.getLoopFor(use->getParent())) return true;
      if (use->getType()->isIntegerTy() && !use->mayReadOrWriteMemory()) derived.insert(use);
    }
  }
  return false;
}

void note_access(Signature& signature, llvm::Value* address, bool writes) {
  llvm::SmallVector<const llvm::Value*> objects;
  if (address) llvm::getUnderlyingObjects(address, objects, nullptr, 0);
  signature.writes_elsewhere |= writes && !address;
  for (const llvm::Value* object : objects) {
    const auto* argument = llvm::dyn_cast<llvm::Argument>(object);
    if (argument && !argument->hasByValAttr()) {
      Parameter& parameter = signature.parameters[argument->getArgNo()];
      parameter.accessed = true;
      parameter.written |= writes;
    } else if (!argument && !llvm::isa<llvm::AllocaInst, llvm::GlobalVariable>(object)) {
      signature.writes_elsewhere |= writes;
    }
  }
}

}  // namespace

std::vector<std::pair<llvm::Value*, bool>> accesses_of(llvm::Instruction& instruction) {
  auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
  if (!call) {
    if (!instruction.mayReadOrWriteMemory() || llvm::isa<llvm::FenceInst>(instruction)) return {};
    // A volatile load counts as a write: someone else is expected to change that memory.
    return {{instruction.getOperand(llvm::isa<llvm::StoreInst>(instruction) ? 1 : 0),
             instruction.mayWriteToMemory()}};
  }
  if (const auto* assembly = llvm::dyn_cast<llvm::InlineAsm>(call->getCalledOperand())) {
    if (!assembly->getAsmString().contains('[')) return {};
    return {{nullptr, true}};
  }
  const llvm::Function* callee = call->getCalledFunction();
  if (!callee || !callee->isDeclaration() || callee->getName().starts_with("llvm.nvvm.su")) {
    return {{nullptr, true}};
  }
  std::vector<std::pair<llvm::Value*, bool>> accesses;
  if (call->doesNotAccessMemory() || call->isLifetimeStartOrEnd()) return accesses;
  for (unsigned index = 0; index < call->arg_size(); ++index) {
    if (!call->getArgOperand(index)->getType()->isPointerTy()) continue;
    accesses.emplace_back(call->getArgOperand(index), !call->onlyReadsMemory(index));
  }
  return accesses;
}

std::vector<std::string> variables_of(const llvm::Module& module) {
  std::vector<std::string> symbols;
  for (const llvm::GlobalVariable& variable : module.globals()) {
    if (variable.isDeclaration() && variable.getAddressSpace() != shared_space &&
        !variable.hasExternalWeakLinkage()) {
      symbols.push_back(variable.getName().str());
    }
  }
  return symbols;
}

Signature find_signature(llvm::Module& module) {
  llvm::Function& kernel = kernel_of(module);
  const llvm::DataLayout& layout = module.getDataLayout();
  const llvm::LoopInfo loops{llvm::DominatorTree(kernel)};
  Signature signature{.symbol = kernel.getName().str(), .variables = variables_of(module)};
  for (llvm::Argument& argument : kernel.args()) {
    llvm::Type* type = argument.hasByValAttr() ? argument.getParamByValType() : argument.getType();
    llvm::Align alignment = layout.getABITypeAlign(type);
    if (argument.hasByValAttr()) alignment = argument.getParamAlign().value_or(alignment);
    const Parameter& parameter = signature.parameters.emplace_back(
        Parameter{.offset = llvm::alignTo(signature.packed_size, alignment),
                  .size = layout.getTypeAllocSize(type),
                  .worth_fixing = type->isIntegerTy() && type->getIntegerBitWidth() <= 64 &&
                                  worth_fixing(argument, loops)});
    signature.packed_size = parameter.offset + parameter.size;
  }
  for (llvm::Instruction& instruction : llvm::instructions(kernel)) {
    for (const auto& [address, writes] : accesses_of(instruction)) {
      note_access(signature, address, writes);
    }
  }
  for (const llvm::GlobalVariable& variable : module.globals()) {
    if (variable.getAddressSpace() == shared_space && !variable.use_empty()) {
      signature.static_shared_bytes += layout.getTypeAllocSize(variable.getValueType());
    }
  }
  textures::find_handles(module, signature);
  signature.most_threads = kernel.getFnAttributeAsParsedInteger("nvvm.maxntid", 1024);
  signature.instruction_count = module.getInstructionCount();
  return signature;
}

}  // namespace cuvee::kernel
