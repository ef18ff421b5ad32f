#include "device/gpu/wide_atomics.hpp"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/Transforms/Utils/Local.h>

#include "kernel/address_space.hpp"
#include "support/ir.hpp"

namespace cuvee::gpu {
namespace {

using Sum = llvm::AtomicRMWInst;
/// Sums with no other access between them, by base and offset.
using Run = llvm::MapVector<const llvm::Value*, std::map<int64_t, Sum*>>;

bool is_global(const llvm::Value* address) {
  const auto* argument = llvm::dyn_cast<llvm::Argument>(llvm::getUnderlyingObject(address));
  return address->getType()->getPointerAddressSpace() == kernel::global_space ||
         (argument && !argument->hasByValAttr() &&
          argument->getParent()->getCallingConv() == llvm::CallingConv::PTX_Kernel);
}

bool is_plain_sum(const Sum& sum) {
  return sum.getOperation() == Sum::FAdd && sum.getType()->isFloatTy() && sum.use_empty() &&
         !sum.isVolatile() && sum.getOrdering() == llvm::AtomicOrdering::Monotonic &&
         sum.getSyncScopeID() == sum.getContext().getOrInsertSyncScopeID("device") &&
         is_global(sum.getPointerOperand());
}

void join(llvm::ArrayRef<Sum*> sums) {
  llvm::IRBuilder<> builder(*std::ranges::max_element(
      sums, [](const Sum* first, const Sum* second) { return first->comesBefore(second); }));
  llvm::SmallVector<llvm::Value*> operands = {builder.CreateAddrSpaceCast(
      sums[0]->getPointerOperand(), builder.getPtrTy(kernel::global_space))};
  for (Sum* sum : sums) operands.push_back(sum->getValOperand());
  const bool is_pair = sums.size() == 2;
  builder.CreateCall(
      llvm::InlineAsm::get(llvm::FunctionType::get(builder.getVoidTy(), types_of(operands), false),
                           is_pair ? "red.global.add.v2.f32 [$0], {$1, $2};"
                                   : "red.global.add.v4.f32 [$0], {$1, $2, $3, $4};",
                           is_pair ? "l,f,f,~{memory}" : "l,f,f,f,f,~{memory}", true),
      operands);
  for (Sum* sum : sums) sum->eraseFromParent();
}

void join_neighbours(std::map<int64_t, Sum*>& sums) {
  while (!sums.empty()) {
    const auto [offset, first] = *sums.begin();
    const uint64_t aligned =
        llvm::getKnownAlignment(first->getPointerOperand(), first->getDataLayout()).value() / 4;
    llvm::SmallVector<Sum*, 4> group;
    for (int64_t at = offset;
         group.size() < std::clamp<uint64_t>(aligned, 1, 4) && sums.contains(at); at += 4)
      group.push_back(sums[at]);
    group.truncate(llvm::bit_floor(group.size()));
    sums.erase(sums.begin(), sums.lower_bound(offset + 4 * int64_t(group.size())));
    if (group.size() > 1) join(group);
  }
}

void widen_atomics(llvm::BasicBlock& block) {
  Run run;
  for (llvm::Instruction& instruction : block) {
    auto* sum = llvm::dyn_cast<Sum>(&instruction);
    if (sum && is_plain_sum(*sum)) {
      int64_t offset = 0;
      const llvm::Value* base = llvm::GetPointerBaseWithConstantOffset(
          sum->getPointerOperand(), offset, block.getDataLayout());
      run[base].emplace(offset, sum);
    } else if (instruction.mayReadOrWriteMemory() || instruction.isTerminator()) {
      for (auto& [base, sums] : std::exchange(run, {})) join_neighbours(sums);
    }
  }
}

}  // namespace

void widen_atomics(llvm::Module& module) {
  for (llvm::Function& function : module) {
    for (llvm::BasicBlock& block : function) widen_atomics(block);
  }
}

}  // namespace cuvee::gpu
