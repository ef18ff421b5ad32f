// In lockstep the two arms of a branch run one after the other, and lanes that leave a loop wait
// for the rest. That is wrong for code in which one lane waits for another that is being held back.
#include "device/cpu/simd/lockstep.hpp"

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/PatternMatch.h>

#include <set>

#include "device/cpu/block_waits.hpp"
#include "device/cpu/primitives.hpp"
#include "kernel/operations.hpp"
#include "support/ir.hpp"

namespace cuvee::cpu {
namespace {

using Slice = llvm::SetVector<const llvm::Instruction*>;

/// The instructions in the loop that these values are computed from.
Slice slice_of(llvm::ArrayRef<const llvm::Value*> values, const llvm::Loop& loop) {
  Slice slice;
  const auto add = [&](const llvm::Value* value) {
    const auto* instruction = llvm::dyn_cast<llvm::Instruction>(value);
    if (instruction && loop.contains(instruction)) slice.insert(instruction);
  };
  llvm::for_each(values, add);
  for (size_t index = 0; index < slice.size(); ++index) {
    const llvm::Instruction* instruction = slice[index];
    llvm::for_each(instruction->operand_values(), add);
    // A phi depends on the branches that choose its value.
    if (llvm::isa<llvm::PHINode>(instruction) && instruction->getParent() != loop.getHeader()) {
      for (const llvm::BasicBlock* block : loop.blocks()) add(block->getTerminator());
    }
  }
  return slice;
}

bool moves_each_iteration(const llvm::Value* address, const llvm::Loop& loop) {
  return llvm::any_of(slice_of(address, loop), [&](const llvm::Instruction* instruction) {
    return llvm::isa<llvm::PHINode>(instruction) && instruction->getParent() == loop.getHeader();
  });
}

/// The usual way to build an atomic operation, in which some thread always gets ahead.
bool retries_an_update(const llvm::AtomicCmpXchgInst& swap, const llvm::Loop& loop) {
  const llvm::Value* expected = swap.getCompareOperand();
  while (const auto* cast = llvm::dyn_cast<llvm::CastInst>(expected))
    expected = cast->getOperand(0);
  const auto* source = llvm::dyn_cast<llvm::Instruction>(expected);
  return source && loop.contains(source) && llvm::isa<llvm::PHINode, llvm::LoadInst>(source) &&
         llvm::is_contained({loop.getHeader(), loop.getLoopLatch()}, swap.getParent());
}

/// Taking the next item from a queue, as opposed to trying a semaphore and undoing that.
bool takes_a_ticket(const llvm::AtomicRMWInst& update, const llvm::Loop& loop) {
  using Update = llvm::AtomicRMWInst;
  if (!llvm::is_contained({Update::Add, Update::Sub, Update::UIncWrap}, update.getOperation()) ||
      match(update.getValOperand(), llvm::PatternMatch::m_Zero())) {
    return false;
  }
  return !any_instruction(loop.getBlocks(), [&](const llvm::Instruction& other) {
    return &other != &update && other.isAtomic() &&
           llvm::is_contained(other.operands(), update.getPointerOperand());
  });
}

bool is_poll(const llvm::Instruction& access, const llvm::Loop& loop) {
  if ((!access.isAtomic() && !access.isVolatile()) || access.getType()->isVoidTy()) return false;
  const auto* swap = llvm::dyn_cast<llvm::AtomicCmpXchgInst>(&access);
  const auto* update = llvm::dyn_cast<llvm::AtomicRMWInst>(&access);
  if ((swap && retries_an_update(*swap, loop)) || (update && takes_a_ticket(*update, loop)))
    return false;
  if (!moves_each_iteration(access.getOperand(0), loop)) return true;
  // Probing a hash table never waits. Looking for a free lock does, and comes with fences.
  return llvm::any_of(llvm::instructions(*access.getFunction()), llvm::IsaPred<llvm::FenceInst>) ||
         (!swap && !update);
}

bool has_barrier(llvm::ArrayRef<llvm::BasicBlock*> blocks) {
  return any_instruction(blocks, [](const llvm::Instruction& instruction) {
    return primitive::is_barrier(callee_name(instruction));
  });
}

/// What a node does that lanes elsewhere might have to meet, or to see.
struct Rendezvous {
  explicit Rendezvous(const Node& node) : barrier(has_barrier(blocks_of(node))) {
    for (const llvm::BasicBlock* block : blocks_of(node)) {
      for (const llvm::Instruction& instruction : *block) {
        if (primitive::is_warp_sync(callee_name(instruction))) warp_calls.push_back(&instruction);
        writes |= !llvm::isa<llvm::CallInst>(instruction) && instruction.mayWriteToMemory();
      }
    }
  }

  bool may_pair_with(const Rendezvous& later) const {
    if (barrier && (later.barrier || later.writes)) return true;
    return llvm::any_of(warp_calls, [&](const llvm::Instruction* first) {
      return llvm::any_of(later.warp_calls, [&](const llvm::Instruction* second) {
        const llvm::Value* mask = first->getOperand(0);
        const llvm::Value* other = second->getOperand(0);
        const bool differ =
            mask != other && llvm::isa<llvm::Constant>(mask) && llvm::isa<llvm::Constant>(other);
        return !differ && callee_name(*first) == callee_name(*second);
      });
    });
  }

  bool barrier;
  bool writes = false;
  std::vector<const llvm::Instruction*> warp_calls;
};

bool arms_must_meet(const Structure& structure, const Node& branch) {
  const std::vector<Node*> region = structure.region_of(branch);
  for (const Node* first : region) {
    const Rendezvous rendezvous(*first);
    if (!rendezvous.barrier && rendezvous.warp_calls.empty()) continue;
    std::set<const Node*> reached = {first};
    for (const Node* later : region) {
      if (reached.contains(later)) {
        reached.insert(later->successors.begin(), later->successors.end());
      } else if (later->order > first->order && rendezvous.may_pair_with(Rendezvous(*later))) {
        return true;
      }
    }
  }
  // Lanes that leave a loop early would store only after the others have passed its barriers.
  return branch.loop && has_barrier(blocks_of(branch)) &&
         llvm::any_of(region, [](const Node* exit) { return Rendezvous(*exit).writes; });
}

}  // namespace

bool polls_memory(const llvm::Loop& loop, bool counting_waits_for_blocks) {
  if (has_barrier(loop.getBlocks())) return false;
  llvm::SmallVector<const llvm::Value*> conditions;
  for (const llvm::BasicBlock* block : loop.blocks()) {
    if (loop.isLoopExiting(block)) conditions.push_back(block->getTerminator());
  }
  // With several exits, any branch may decide whether one is reached.
  if (conditions.size() > 1) {
    for (const llvm::BasicBlock* block : loop.blocks())
      conditions.push_back(block->getTerminator());
  }
  return llvm::any_of(slice_of(conditions, loop), [&](const llvm::Instruction* instruction) {
    return is_poll(*instruction, loop) &&
           (counting_waits_for_blocks || !waits_for_blocks(*instruction));
  });
}

bool depends_on_warps(llvm::Module& module) {
  return llvm::any_of(collect(module), [](const llvm::Instruction* instruction) {
    const llvm::StringRef name = callee_name(*instruction);
    return instruction->isVolatile() || primitive::is_warp_sync(name) ||
           name == primitive::active_mask || name.ends_with(".laneid") || name.ends_with(".warpid");
  });
}

const char* obstacle_to_lockstep(llvm::Module& module, const llvm::Function& kernel) {
  if (kernel.hasFnAttribute(kernel::independent_threads_attribute))
    return "its threads pass different barriers";
  for (const llvm::Instruction* instruction : collect(module)) {
    const llvm::StringRef name = callee_name(*instruction);
    if (name == primitive::counted_barrier) return "it has a barrier for part of a block";
    if (instruction->getFunction() != &kernel &&
        (name == primitive::barrier || primitive::is_warp_sync(name))) {
      return "it synchronises in a function that is not inlined";
    }
    const auto* local = llvm::dyn_cast<llvm::AllocaInst>(instruction);
    if (local && !local->isStaticAlloca()) return "it calls alloca";
  }
  return nullptr;
}

const char* obstacle_to_lockstep(const Structure& structure) {
  for (const Node& node : structure.nodes()) {
    if (node.loop && polls_memory(*node.loop, false))
      return "it waits in a loop for another thread";
    if (node.diverges && arms_must_meet(structure, node))
      return "the arms of a branch wait for each other";
  }
  return nullptr;
}

}  // namespace cuvee::cpu
