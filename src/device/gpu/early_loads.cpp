#include "device/gpu/early_loads.hpp"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/ValueTracking.h>

#include "support/ir.hpp"

namespace cuvee::gpu {
namespace {

/// Each one holds a register until it is used.
constexpr size_t most_early_loads = 12;
constexpr size_t longest_address = 12;

bool hides_branches(const llvm::Instruction& instruction) {
  const llvm::StringRef name = callee_name(instruction);
  return instruction.getOpcode() == llvm::Instruction::FDiv || name.starts_with("llvm.sqrt") ||
         (name.starts_with("__nv_") && !name.contains("rsqrtf") && !name.contains("fast_") &&
          name != "__nv_expf");
}

/// Adds what must move with a value for it to be ready at `place`, each after its operands.
bool find_movers(llvm::Value* value, const llvm::Instruction& place,
                 llvm::SetVector<llvm::Instruction*>& movers, size_t depth = 0) {
  auto* instruction = llvm::dyn_cast<llvm::Instruction>(value);
  if (!instruction || instruction->getParent() != place.getParent() ||
      instruction->comesBefore(&place) || movers.contains(instruction)) {
    return true;
  }
  if (depth > longest_address || hides_branches(*instruction) ||
      instruction->mayReadOrWriteMemory() || !llvm::isSafeToSpeculativelyExecute(instruction)) {
    return false;
  }
  for (llvm::Value* operand : instruction->operands()) {
    if (!find_movers(operand, place, movers, depth + 1)) return false;
  }
  movers.insert(instruction);
  return true;
}

void start_loads_early(llvm::BasicBlock& block) {
  llvm::Instruction* place = nullptr;
  size_t moved = 0;
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(block)) {
    if (instruction.mayHaveSideEffects()) {
      place = nullptr;
    } else if (!place && hides_branches(instruction)) {
      place = &instruction;
      moved = 0;
    }
    auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction);
    if (!place || !load ||
        !llvm::isa<llvm::Argument>(llvm::getUnderlyingObject(load->getPointerOperand())))
      continue;
    llvm::SetVector<llvm::Instruction*> movers;
    if (moved == most_early_loads || !find_movers(load->getPointerOperand(), *place, movers))
      continue;
    movers.insert(load);
    for (llvm::Instruction* mover : movers) mover->moveBefore(place->getIterator());
    ++moved;
  }
}

}  // namespace

void start_loads_early(llvm::Module& module) {
  for (llvm::Function& function : module) {
    for (llvm::BasicBlock& block : function) start_loads_early(block);
  }
}

}  // namespace cuvee::gpu
