#include "kernel/unrolling.hpp"

#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/Transforms/Utils/LoopUtils.h>

#include "support/ir.hpp"

namespace cuvee::kernel {
namespace {

// In instructions, once unrolled.
constexpr size_t whole_for_arrays = 2500;
constexpr size_t whole_on_gpu = 800;
constexpr size_t partial_on_gpu = 640;

bool indexes_local_array(const llvm::Loop& loop) {
  return llvm::any_of(loop.blocks(), [&](const llvm::BasicBlock* block) {
    return llvm::any_of(*block, [&](const llvm::Instruction& instruction) {
      const llvm::Value* address = llvm::getLoadStorePointerOperand(&instruction);
      return address && !loop.isLoopInvariant(address) &&
             llvm::isa<llvm::AllocaInst>(llvm::getUnderlyingObject(address));
    });
  });
}

size_t own_size(const llvm::Loop& loop) {
  constexpr size_t library_call = 30;
  size_t size = 0;
  for (const llvm::BasicBlock* block : loop.blocks()) {
    for (const llvm::Instruction& instruction : *block) {
      const llvm::StringRef name = callee_name(instruction);
      size += name.starts_with("__nv_") && !name.contains("rsqrtf") ? library_call : 1;
    }
  }
  return size;
}

/// Returns how many instructions the loop will gain.
size_t plan(llvm::Loop& loop, llvm::ScalarEvolution& evolution, bool for_gpu) {
  const size_t before = own_size(loop);
  size_t size = before;
  for (llvm::Loop* inner : loop) size += plan(*inner, evolution, for_gpu);
  const size_t trips = evolution.getSmallConstantTripCount(&loop);
  if (llvm::hasUnrollTransformation(&loop) != llvm::TM_Unspecified) {
    return size * std::max<size_t>(trips, 1) - before;
  }
  const size_t limit = indexes_local_array(loop) ? whole_for_arrays : for_gpu ? whole_on_gpu : 0;
  if (trips > 0 && trips * size <= limit) {
    llvm::addStringMetadataToLoop(&loop, "llvm.loop.unroll.count", trips);
    return trips * size - before;
  }
  // Where the length may differ between threads, a long remainder would cost more than it saves.
  const size_t count = std::min<size_t>(trips > 0 ? 8 : 4, llvm::bit_floor(partial_on_gpu / size));
  if (!for_gpu || !loop.isInnermost() || count < 2) return size - before;
  llvm::addStringMetadataToLoop(&loop, "llvm.loop.unroll.count", count);
  return count * size - before;
}

}  // namespace

void plan_unrolling(llvm::Module& module, bool for_gpu) {
  const llvm::TargetLibraryInfoImpl no_library(module.getTargetTriple());
  llvm::TargetLibraryInfo library(no_library);
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    llvm::DominatorTree dominators(function);
    llvm::LoopInfo loops(dominators);
    llvm::AssumptionCache assumptions(function);
    llvm::ScalarEvolution evolution(function, library, assumptions, dominators, loops);
    for (llvm::Loop* loop : loops) plan(*loop, evolution, for_gpu);
  }
}

}  // namespace cuvee::kernel
