// Marks all that orders one thread's accesses before another's: barriers, calls that a warp makes
// together, and fences and atomics.
#include <llvm/ADT/SetVector.h>

#include "device/cpu/check/instrument.hpp"
#include "support/ir.hpp"

namespace cuvee::cpu::check {
namespace {

llvm::StringRef operation_of(const llvm::Instruction& instruction) {
  llvm::StringRef name = callee_name(instruction);
  return name.consume_front("llvm.nvvm.") ? name : "";
}

/// Clang leaves a scope with variables through a slot, in which the function's end is number 1.
bool is_return_statement(const llvm::BranchInst& branch) {
  using namespace llvm::PatternMatch;
  if (branch.isConditional() || !branch.getDebugLoc()) return false;
  const llvm::Instruction* before = branch.getPrevNode();
  if (before && !before->getDebugLoc() && match(before, m_Store(m_One(), m_Value()))) {
    return true;
  }
  const llvm::BasicBlock& target = *branch.getSuccessor(0);
  return !llvm::isa_and_nonnull<llvm::LifetimeIntrinsic>(before) &&
         llvm::all_of(target, llvm::IsaPred<llvm::ReturnInst, llvm::LoadInst>);
}

bool is_for_warp(const llvm::Instruction& instruction) {
  const llvm::StringRef name = operation_of(instruction);
  return llvm::is_contained({"shfl", "vote", "match", "redux"}, name.split('.').first) ||
         name.starts_with("bar.warp") || name.contains("mma.");
}

bool is_partial_barrier(const llvm::Instruction& instruction) {
  return operation_of(instruction).starts_with("barrier.cta") && !is_block_barrier(instruction);
}

/// Giving up a lock counts even without a fence, as it long has in CUDA programs.
bool releases(const llvm::Instruction& instruction) {
  const llvm::StringRef name = operation_of(instruction);
  if (name.starts_with("membar") || name.starts_with("fence")) return true;
  if (const auto* update = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction)) {
    return update->getOperation() == llvm::AtomicRMWInst::Xchg ||
           llvm::isReleaseOrStronger(update->getOrdering());
  }
  if (const auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction))
    return llvm::isReleaseOrStronger(store->getOrdering());
  return llvm::isa<llvm::FenceInst, llvm::AtomicCmpXchgInst>(instruction) ||
         is_partial_barrier(instruction);
}

bool acquires(const llvm::Instruction& instruction) {
  return ((instruction.isAtomic() || instruction.isVolatile()) && !instruction.use_empty()) ||
         is_partial_barrier(instruction);
}

}  // namespace

bool is_block_barrier(const llvm::Instruction& instruction) {
  const llvm::StringRef name = operation_of(instruction);
  return name.starts_with("barrier.cta") && name.ends_with(".all");
}

bool synchronises(const llvm::Instruction& instruction) {
  return is_block_barrier(instruction) || is_for_warp(instruction) || releases(instruction);
}

void mark_early_returns(llvm::Module& module, Marks& marks) {
  llvm::SetVector<llvm::Function*> waiting;
  for (llvm::Instruction* instruction : collect(module)) {
    if (is_block_barrier(*instruction)) waiting.insert(instruction->getFunction());
  }
  for (size_t index = 0; index < waiting.size(); ++index) {
    for (llvm::User* user : waiting[index]->users()) {
      if (auto* call = llvm::dyn_cast<llvm::CallInst>(user)) waiting.insert(call->getFunction());
    }
  }
  for (llvm::Function* function : waiting) {
    for (llvm::BranchInst* branch : collect<llvm::BranchInst>(*function)) {
      if (is_return_statement(*branch)) marks.call(branch, hook::leave);
    }
  }
}

void mark_synchronisation(llvm::Module& module, Marks& marks) {
  const std::vector<llvm::Instruction*> instructions = collect(module);
  const bool has_releases = llvm::any_of(llvm::make_pointee_range(instructions), releases);
  for (llvm::Instruction* instruction : instructions) {
    llvm::Instruction* after = instruction->getNextNode();
    if (is_block_barrier(*instruction)) {
      const Site site = {.action = Action::barrier,
                         .may_race = operation_of(*instruction).contains("aligned")};
      marks.call(instruction, hook::arrive, marks.add(site, *instruction));
      marks.call(after, hook::depart);
    } else if (is_for_warp(*instruction)) {
      marks.call(instruction, hook::arrive_in_warp);
      marks.call(after, hook::depart_in_warp);
    } else if (operation_of(*instruction) == "exit") {
      marks.call(instruction, hook::leave);
    }
    if (releases(*instruction)) marks.call(instruction, hook::release);
    if (has_releases && acquires(*instruction)) marks.call(after, hook::acquire);
  }
}

}  // namespace cuvee::cpu::check
