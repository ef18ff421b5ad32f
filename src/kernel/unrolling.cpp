#include "kernel/unrolling.hpp"

#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/Analysis/ScalarEvolutionExpressions.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/LoopUtils.h>

#include "support/ir.hpp"

namespace cuvee::kernel {
namespace {

// In instructions, once unrolled.
constexpr size_t whole_for_arrays = 2500;
constexpr size_t whole_on_gpu = 800;
constexpr size_t whole_on_cpu = 160;
constexpr size_t whole_for_edges = 500;
constexpr size_t partial_on_gpu = 640;

constexpr size_t most_trips_with_barriers = 16;

bool indexes_local_array(const llvm::Loop& loop) {
  return llvm::any_of(loop.blocks(), [&](const llvm::BasicBlock* block) {
    return llvm::any_of(*block, [&](const llvm::Instruction& instruction) {
      const llvm::Value* address = llvm::getLoadStorePointerOperand(&instruction);
      return address && !loop.isLoopInvariant(address) &&
             llvm::isa<llvm::AllocaInst>(llvm::getUnderlyingObject(address));
    });
  });
}

/// Whether the loop's own counter does, and not only those of inner loops.
bool steps_through_local_array(const llvm::Loop& loop, llvm::ScalarEvolution& evolution) {
  return any_instruction(loop.getBlocks(), [&](llvm::Instruction& instruction) {
    llvm::Value* address = llvm::getLoadStorePointerOperand(&instruction);
    return address && llvm::isa<llvm::AllocaInst>(llvm::getUnderlyingObject(address)) &&
           llvm::SCEVExprContains(evolution.getSCEV(address), [&](const llvm::SCEV* part) {
             const auto* counter = llvm::dyn_cast<llvm::SCEVAddRecExpr>(part);
             return counter && counter->getLoop() == &loop;
           });
  });
}

/// As the loop over a stencil's neighbours does. Once it is unrolled, a CPU can test them at once.
bool tests_edges(const llvm::Loop& loop) {
  return loop.getNumBlocks() > 1 ||
         llvm::any_of(*loop.getHeader(), [](const llvm::Instruction& instruction) {
           return instruction.getType()->isIntegerTy(32) &&
                  (llvm::isa<llvm::MinMaxIntrinsic, llvm::SelectInst>(instruction) ||
                   instruction.isIntDivRem());
         });
}

size_t whole_limit(const llvm::Loop& loop, Unrolling unrolling) {
  if (indexes_local_array(loop)) return whole_for_arrays;
  if (unrolling == Unrolling::for_cpu) return tests_edges(loop) ? whole_for_edges : whole_on_cpu;
  return unrolling == Unrolling::for_gpu ? whole_on_gpu : 0;
}

bool synchronises(const llvm::Loop& loop) {
  return any_instruction(loop.getBlocks(), [](const llvm::Instruction& instruction) {
    return callee_name(instruction).contains("barrier");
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

/// A loop such as `for (i = threadIdx.x; i < 4096; i += 256)` is as long in every thread. Giving it
/// a counter of its own lets everything after see that. Returns its length, or 0.
size_t expose_length(llvm::Loop& loop, llvm::ScalarEvolution& evolution) {
  if (const size_t trips = evolution.getSmallConstantTripCount(&loop)) return trips;
  llvm::BasicBlock* latch = loop.getLoopLatch();
  const llvm::SCEV* repeats = evolution.getBackedgeTakenCount(&loop);
  if (!latch || latch != loop.getExitingBlock() || !loop.getLoopPreheader() ||
      !llvm::isa<llvm::BranchInst>(latch->getTerminator()) ||
      llvm::isa<llvm::SCEVCouldNotCompute>(repeats))
    return 0;
  const llvm::ConstantRange range = evolution.getUnsignedRange(repeats);
  if (!range.isSingleElement() || !range.getLower().isIntN(30)) return 0;
  const uint32_t trips = range.getLower().getZExtValue() + 1;

  llvm::IRBuilder<> builder(&loop.getHeader()->front());
  llvm::PHINode* done = builder.CreatePHI(builder.getInt32Ty(), 2);
  auto* branch = llvm::cast<llvm::BranchInst>(latch->getTerminator());
  builder.SetInsertPoint(branch);
  llvm::Value* next = builder.CreateAdd(done, builder.getInt32(1), "", true, true);
  done->addIncoming(builder.getInt32(0), loop.getLoopPreheader());
  done->addIncoming(next, latch);
  branch->setCondition(builder.CreateICmp(
      loop.contains(branch->getSuccessor(0)) ? llvm::CmpInst::ICMP_NE : llvm::CmpInst::ICMP_EQ,
      next, builder.getInt32(trips)));
  evolution.forgetLoop(&loop);
  return trips;
}

/// Returns how many instructions the loop will gain.
size_t plan(llvm::Loop& loop, llvm::ScalarEvolution& evolution, Unrolling unrolling) {
  const size_t before = own_size(loop);
  size_t size = before;
  for (llvm::Loop* inner : loop) size += plan(*inner, evolution, unrolling);
  const size_t trips = expose_length(loop, evolution);
  if (llvm::hasUnrollTransformation(&loop) != llvm::TM_Unspecified) {
    // A `#pragma unroll` on the loop over a product's tiles would take minutes to compile.
    if (trips > most_trips_with_barriers && trips * size > whole_for_arrays && synchronises(loop) &&
        !steps_through_local_array(loop, evolution)) {
      loop.setLoopAlreadyUnrolled();
      return size - before;
    }
    return size * std::max<size_t>(trips, 1) - before;
  }
  const bool for_gpu = unrolling == Unrolling::for_gpu;
  const size_t limit = whole_limit(loop, unrolling);
  // Each copy of a barrier is another step for the CPU to compile.
  const bool is_too_long = !for_gpu && trips > most_trips_with_barriers && synchronises(loop);
  if (trips > 0 && trips * size <= limit && !is_too_long) {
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

void plan_unrolling(llvm::Module& module, Unrolling unrolling) {
  const llvm::TargetLibraryInfoImpl no_library(module.getTargetTriple());
  llvm::TargetLibraryInfo library(no_library);
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    llvm::DominatorTree dominators(function);
    llvm::LoopInfo loops(dominators);
    llvm::AssumptionCache assumptions(function);
    llvm::ScalarEvolution evolution(function, library, assumptions, dominators, loops);
    for (llvm::Loop* loop : loops) plan(*loop, evolution, unrolling);
  }
}

}  // namespace cuvee::kernel
