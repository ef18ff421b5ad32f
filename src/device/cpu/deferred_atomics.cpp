// A locked instruction on a line that other cores want takes tens of nanoseconds, and histograms
// and scattered sums make little else. But a relaxed update whose result is unused may arrive at
// any time, so long as the kernel does not look at that memory or tell anyone that it is ready.
#include "device/cpu/deferred_atomics.hpp"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/Transforms/Utils/LowerAtomic.h>

#include "device/cpu/primitives.hpp"
#include "device/cpu/tallies.hpp"
#include "kernel/address_space.hpp"
#include "kernel/library.hpp"
#include "support/ir.hpp"

namespace cuvee::cpu {
namespace {

using llvm::Value;
using Update = llvm::AtomicRMWInst;
using Table = Tallies::Table;
using Roots = llvm::SmallVector<const Value*>;

constexpr const char* deferred_scope = "deferred";

/// 0 if it cannot be tallied.
uint64_t kind_of(const Update& update) {
  using enum Tallies::Operation;
  static constexpr auto known = std::to_array<std::pair<Update::BinOp, Tallies::Operation>>({
      {Update::Add, add},
      {Update::Sub, add},
      {Update::FAdd, fadd},
      {Update::Min, min},
      {Update::Max, max},
      {Update::UMin, umin},
      {Update::UMax, umax},
      {Update::And, bit_and},
      {Update::Or, bit_or},
      {Update::Xor, bit_xor},
  });
  const unsigned bits =
      update.getType()->isVectorTy() ? 0 : update.getType()->getScalarSizeInBits();
  for (const auto& [theirs, ours] : known) {
    if (theirs == update.getOperation() && (bits == 32 || bits == 64))
      return Tallies::kind(ours, bits == 64);
  }
  return 0;
}

bool could_wait(const Update& update) {
  return update.use_empty() && kind_of(update) != 0 &&
         update.getSyncScopeID() == update.getContext().getOrInsertSyncScopeID("device");
}

/// Whether others may take it as a sign of what has been done before.
bool may_signal(const llvm::Instruction& instruction) {
  if (const auto* update = llvm::dyn_cast<Update>(&instruction))
    return update->getOrdering() != llvm::AtomicOrdering::Monotonic;
  if (const auto* swap = llvm::dyn_cast<llvm::AtomicCmpXchgInst>(&instruction))
    return swap->getSuccessOrdering() != llvm::AtomicOrdering::Monotonic;
  return instruction.isAtomic();
}

/// What an address may point into, less the memory that is a block's or a thread's own.
Roots roots_of(const Value* address) {
  Roots roots;
  if (address->getType()->getPointerAddressSpace() != kernel::shared_space)
    llvm::getUnderlyingObjects(address, roots, nullptr, 0);
  llvm::erase_if(roots, [](const Value* root) {
    const auto* argument = llvm::dyn_cast<llvm::Argument>(root);
    return llvm::isa<llvm::AllocaInst>(root) || (argument && argument->hasByValAttr()) ||
           root->getType()->getPointerAddressSpace() == kernel::shared_space;
  });
  return roots;
}

bool is_named(const Value* root) { return llvm::isa<llvm::Argument, llvm::GlobalVariable>(root); }

bool are_apart(const Value* first, const Value* second, const kernel::Facts& facts) {
  const auto is_isolated = [&](const Value* root) {
    const auto* argument = llvm::dyn_cast<llvm::Argument>(root);
    return argument && argument->getArgNo() < kernel::Facts::most_parameters &&
           (facts.isolated >> argument->getArgNo() & 1) != 0;
  };
  const auto is_variable = llvm::IsaPred<llvm::GlobalVariable>;
  return first != second && is_named(first) && is_named(second) &&
         (is_isolated(first) || is_isolated(second) || (is_variable(first) && is_variable(second)));
}

void lower(Update* update, Value* state) {
  llvm::IRBuilder<> builder(update);
  llvm::Type* wide = builder.getInt64Ty();
  Value* table = builder.CreateLoad(
      builder.getPtrTy(),
      builder.CreatePtrAdd(state, builder.getInt64(offsetof(BlockState, tallies))));
  Value* address = builder.CreatePtrToInt(update->getPointerOperand(), wide);
  Value* tag = builder.CreateOr(builder.CreateAnd(address, -Tallies::line_bytes), kind_of(*update));
  // The higher bits keep rows apart whose length is a power of two.
  Value* place = builder.CreateXor(
      address, builder.CreateAnd(builder.CreateLShr(address, std::countr_zero(Tallies::slots)),
                                 -Tallies::line_bytes));
  place = builder.CreateAnd(place, Tallies::slots * Tallies::line_bytes - 1);
  Value* slot = builder.CreateLShr(place, std::countr_zero(Tallies::line_bytes));
  const auto field = [&](size_t offset) {
    return builder.CreatePtrAdd(table, builder.getInt64(offset));
  };
  Value* owner =
      builder.CreateLoad(wide, builder.CreateGEP(wide, field(offsetof(Table, tags)), slot));
  llvm::BasicBlock* before = update->getParent();
  llvm::BasicBlock* hit = before->splitBasicBlock(update);
  llvm::BasicBlock* after = hit->splitBasicBlock(update->getNextNode());
  const auto new_block = [&] {
    return llvm::BasicBlock::Create(update->getContext(), "", before->getParent());
  };
  const auto [miss, claim, direct] = std::array{new_block(), new_block(), new_block()};
  before->getTerminator()->eraseFromParent();
  builder.SetInsertPoint(before);
  builder.CreateCondBr(builder.CreateICmpEQ(owner, tag), hit, miss);

  // Evicting costs more than one update, so it takes two in a row to show that it will pay.
  builder.SetInsertPoint(miss);
  Value* missed = field(offsetof(Table, last_missed));
  Value* is_repeated = builder.CreateICmpEQ(builder.CreateLoad(wide, missed), tag);
  builder.CreateStore(tag, missed);
  builder.CreateCondBr(builder.CreateOr(is_repeated, builder.CreateIsNull(owner)), claim, direct,
                       llvm::MDBuilder(update->getContext()).createUnlikelyBranchWeights());
  builder.SetInsertPoint(direct);
  builder.Insert(update->clone());
  builder.CreateBr(after);
  builder.SetInsertPoint(claim);
  call_external(builder, primitive::claim_tally, builder.getVoidTy(), {slot, tag});
  builder.CreateBr(hit);

  builder.SetInsertPoint(update);
  update->setOperand(0, builder.CreatePtrAdd(field(offsetof(Table, lines)), place));
  llvm::lowerAtomicRMWInst(update);
}

}  // namespace

void mark_deferred_atomics(llvm::Module& module, const kernel::Facts& facts) {
  std::vector<Update*> candidates;
  // Each root with the kind of updates that it gets, or with 0 for any other access.
  llvm::SetVector<std::pair<const Value*, uint64_t>> uses;
  for (llvm::Instruction* instruction : collect(kernel::kernel_of(module))) {
    if (may_signal(*instruction)) return;
    auto* update = llvm::dyn_cast<Update>(instruction);
    for (const auto& [address, writes] : kernel::accesses_of(*instruction)) {
      if (!address) return;
      const Roots roots = roots_of(address);
      if (instruction->isVolatile() && !roots.empty()) return;
      const bool waits = update && could_wait(*update) && roots.size() == 1;
      if (waits) candidates.push_back(update);
      for (const Value* root : roots) uses.insert({root, waits ? kind_of(*update) : 0});
    }
  }
  for (Update* update : candidates) {
    const Value* root = roots_of(update->getPointerOperand())[0];
    const auto is_harmless = [&](const std::pair<const Value*, uint64_t>& use) {
      return use == std::pair(root, kind_of(*update)) || are_apart(root, use.first, facts);
    };
    if (llvm::all_of(uses, is_harmless))
      update->setSyncScopeID(module.getContext().getOrInsertSyncScopeID(deferred_scope));
  }
}

bool lower_deferred_atomics(llvm::Function& entry) {
  bool found = false;
  for (Update* update : collect<Update>(entry)) {
    if (update->getSyncScopeID() != entry.getContext().getOrInsertSyncScopeID(deferred_scope))
      continue;
    lower(update, entry.getArg(1));
    found = true;
  }
  return found;
}

}  // namespace cuvee::cpu
