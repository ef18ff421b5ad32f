#include "device/gpu/early_loads.hpp"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/BasicAliasAnalysis.h>
#include <llvm/Analysis/ScopedNoAliasAA.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/Analysis/ValueTracking.h>

#include "kernel/address_space.hpp"
#include "support/ir.hpp"

namespace cuvee::gpu {
namespace {

/// Each one holds a register until it is used.
constexpr size_t most_early_loads = 16;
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
  const auto* argument =
      llvm::isa<llvm::LoadInst>(value)
          ? llvm::dyn_cast<llvm::Argument>(llvm::getUnderlyingObject(instruction->getOperand(0)))
          : nullptr;
  const bool is_pure = argument ? argument->hasByValAttr() && is_only_read(*argument)
                                : !instruction->mayReadOrWriteMemory() &&
                                      llvm::isSafeToSpeculativelyExecute(instruction);
  if (depth > longest_address || hides_branches(*instruction) || !is_pure) {
    return false;
  }
  for (llvm::Value* operand : instruction->operands()) {
    if (!find_movers(operand, place, movers, depth + 1)) return false;
  }
  movers.insert(instruction);
  return true;
}

bool is_from_global_memory(const llvm::LoadInst& load) {
  return load.getPointerAddressSpace() == kernel::global_space ||
         load.hasMetadata(llvm::LLVMContext::MD_alias_scope) ||
         llvm::isa<llvm::Argument>(llvm::getUnderlyingObject(load.getPointerOperand()));
}

void start_loads_early(llvm::BasicBlock& block, llvm::AAResults& aliases) {
  // What a load may move above, each with the number that already have.
  std::vector<std::pair<llvm::Instruction*, size_t>> obstacles;
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(block)) {
    const auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction);
    if (store ? !store->isSimple() : instruction.mayHaveSideEffects()) {
      obstacles.clear();
    } else if (store || hides_branches(instruction)) {
      obstacles.emplace_back(&instruction, 0);
    }
    auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction);
    if (!load || !load->isSimple() || !is_from_global_memory(*load)) continue;
    llvm::SetVector<llvm::Instruction*> movers;
    llvm::Instruction* place = nullptr;
    for (auto& [obstacle, passed] : llvm::reverse(obstacles)) {
      llvm::SetVector<llvm::Instruction*> needed;
      if (passed == most_early_loads ||
          !find_movers(load->getPointerOperand(), *obstacle, needed) ||
          llvm::isModSet(aliases.getModRefInfo(obstacle, llvm::MemoryLocation::get(load))))
        break;
      ++passed;
      place = obstacle;
      movers = std::move(needed);
    }
    if (!place) continue;
    movers.insert(load);
    for (llvm::Instruction* mover : movers) mover->moveBefore(place->getIterator());
  }
}

}  // namespace

void start_loads_early(llvm::Module& module) {
  const llvm::TargetLibraryInfoImpl no_library(module.getTargetTriple());
  const llvm::TargetLibraryInfo library(no_library);
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    llvm::AssumptionCache assumptions(function);
    llvm::BasicAAResult by_address(module.getDataLayout(), function, library, assumptions);
    llvm::ScopedNoAliasAAResult by_scope;
    llvm::AAResults aliases(library);
    aliases.addAAResult(by_scope);
    aliases.addAAResult(by_address);
    for (llvm::BasicBlock& block : function) start_loads_early(block, aliases);
  }
}

}  // namespace cuvee::gpu
