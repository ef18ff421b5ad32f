// The CPU back end's passes, in order.
#include "device/cpu/compiler.hpp"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <variant>

#include "device/cpu/block_waits.hpp"
#include "device/cpu/check/instrument.hpp"
#include "device/cpu/deferred_atomics.hpp"
#include "device/cpu/legalise.hpp"
#include "device/cpu/lower_operations.hpp"
#include "device/cpu/lower_state.hpp"
#include "device/cpu/primitives.hpp"
#include "device/cpu/simd/block.hpp"
#include "device/cpu/simd/cost.hpp"
#include "device/cpu/simd/interior.hpp"
#include "device/cpu/simd/lanes.hpp"
#include "device/cpu/simd/locals.hpp"
#include "device/cpu/simd/lockstep.hpp"
#include "device/cpu/simd/normalise.hpp"
#include "device/cpu/simd/vectorise.hpp"
#include "kernel/canonical.hpp"
#include "kernel/library.hpp"
#include "support/trace.hpp"

namespace cuvee::cpu {
namespace {

/// Lanes follow the rows of the block where they can, since that is how memory is laid out.
Layout choose_layout(llvm::Module& module, const kernel::Facts& facts, const Processor& processor) {
  if (!facts.knows_block()) return {warp_size, facts.whole_rows != 0};
  const unsigned row = facts.block[0];
  const bool one_row = row == facts.thread_count();
  if (depends_on_warps(module)) return {warp_size, one_row || row % warp_size == 0};
  // Two registers a value hide latency without running out of them.
  const unsigned widest = std::max(8U, processor.vector_bits / 16);
  if (row < 8 && !one_row) return {widest, false};
  return {std::clamp<unsigned>(llvm::PowerOf2Ceil(row), 8, widest), true};
}

std::vector<llvm::Function*> definitions_in(llvm::Module& module) {
  std::vector<llvm::Function*> functions;
  for (llvm::Function& function : module) {
    if (!function.isDeclaration()) functions.push_back(&function);
  }
  return functions;
}

Plan finish_block(llvm::Function& kernel, uint64_t local_bytes, const kernel::Facts& facts,
                  Layout layout) {
  run_passes(
      *kernel.getParent(),
      "globaldce,function(unreachableblockelim,mem2reg,adce,simplifycfg,loop-simplify,lcssa)");
  const llvm::Module& module = *kernel.getParent();
  return {.lanes = layout.lanes,
          .frame_bytes = build_block_entry(split_at_barriers(kernel, local_bytes), facts, layout),
          .sweeps = layout.sweeps,
          .defers = lower_deferred_atomics(*module.getFunction(entry_name))};
}

/// Why a kernel is not run in lockstep, and whether a plain loop over its threads will do instead.
struct Refusal {
  const char* reason;
  bool needs_fibers = true;
};

std::variant<Plan, Refusal> build_lockstep(llvm::Module& module, const kernel::Facts& facts,
                                           const Processor& processor) {
  if (const char* reason = obstacle_to_lockstep(module, kernel::kernel_of(module)))
    return Refusal{reason};
  const bool threads_are_independent = !depends_on_warps(module);
  Layout layout = choose_layout(module, facts, processor);
  llvm::Function& kernel = lower_state(module, facts, layout);
  normalise(module);

  uint64_t local_bytes = 0;
  bool waits = false;
  llvm::Function* vector_kernel = nullptr;
  const std::vector<llvm::Function*> functions = definitions_in(module);
  for (llvm::Function* function : functions) {
    const bool is_kernel = function == &kernel;
    const uint64_t bytes =
        place_locals(*function, is_kernel ? kernel.getArg(frame_parameter) : nullptr, layout.lanes);
    waits |= report_waits_for_blocks(*function);
    std::optional<Structure> structure;
    const auto find_shapes = [&] {
      return Shapes(*function, structure.emplace(*function), layout.lanes, facts.small_memory,
                    [&](const llvm::Argument& parameter) {
                      return !is_kernel && parameter.getArgNo() >= state_parameters;
                    });
    };
    std::optional<Shapes> shapes = find_shapes();
    if (const char* reason = obstacle_to_lockstep(*structure)) return Refusal{reason};
    if (functions.size() == 1) {
      const bool may_be_scalar = threads_are_independent && !facts.checked && !waits;
      if (may_be_scalar && facts.thread_count() == 1)
        return Refusal{"its blocks have one thread", false};
      if (may_be_scalar && is_better_scalar(*structure, *shapes))
        return Refusal{"its lanes would spend their time on gathers", false};
      layout.sweeps = facts.knows_block() && layout.by_rows && is_better_swept(*structure, *shapes);
      if (add_interior_body(kernel, *shapes)) shapes.emplace(find_shapes());
    }
    const bool takes_turns = is_kernel && !facts.checked && facts.thread_count() != layout.lanes;
    llvm::Function& vector =
        vectorise(*function, is_kernel, *structure, *shapes,
                  takes_turns ? find_far_loops(*structure, *shapes) : Loops(), processor);
    if (is_kernel) std::tie(vector_kernel, local_bytes) = std::pair(&vector, bytes);
  }
  kernel.eraseFromParent();
  Plan plan = finish_block(*vector_kernel, local_bytes, facts, layout);
  plan.waits = waits;
  return plan;
}

Plan build_thread_loop(llvm::Module& module, const kernel::Facts& facts) {
  llvm::Function& kernel = lower_state(module, facts, Layout());
  normalise(module);
  return finish_block(kernel, place_locals(kernel, kernel.getArg(frame_parameter), 1), facts,
                      Layout());
}

/// Polling must let other threads run. So must volatile shared memory, whose users expect a warp's
/// threads to take each step together.
bool add_yields(llvm::Function& function) {
  llvm::IRBuilder<> builder(function.getContext());
  const llvm::LoopInfo loops{llvm::DominatorTree(function)};
  bool waits = false;
  for (const llvm::Loop* loop : loops.getLoopsInPreorder()) {
    if (!polls_memory(*loop, true)) continue;
    waits = true;
    builder.SetInsertPoint(
        llvm::SplitEdge(loop->getLoopLatch(), loop->getHeader())->getTerminator());
    call_external(builder, primitive::wait, builder.getVoidTy());
  }
  for (llvm::Instruction* access : collect(function)) {
    const llvm::Value* address = llvm::getLoadStorePointerOperand(access);
    if (!address || !access->isVolatile() || !is_block_private(address)) continue;
    builder.SetInsertPoint(access->getNextNode());
    call_external(builder, primitive::yield, builder.getVoidTy());
  }
  return waits;
}

Plan build_fibers(llvm::Module& module, const kernel::Facts& facts) {
  llvm::Function& kernel = lower_state(module, facts, Layout());
  kernel.setLinkage(llvm::GlobalValue::InternalLinkage);
  llvm::Function& entry = declare_entry(module);
  llvm::IRBuilder<> builder(llvm::BasicBlock::Create(module.getContext(), "", &entry));
  builder.CreateCall(&kernel, {entry.getArg(1), entry.getArg(2), entry.getArg(4), entry.getArg(0),
                               entry.getArg(3)});
  builder.CreateRetVoid();

  kernel::make_reducible(module);
  run_passes(module, "function(loop-simplify)");
  Plan plan = {.lanes = 0};
  for (llvm::Function* function : definitions_in(module)) plan.waits |= add_yields(*function);
  for (const llvm::AllocaInst* local : collect<llvm::AllocaInst>(module)) {
    plan.frame_bytes +=
        local->getAllocationSize(module.getDataLayout()).value_or(llvm::TypeSize::getZero());
  }
  return plan;
}

/// A stencil's neighbouring accesses each ask for the same cache line.
void merge_prefetches(llvm::Module& module) {
  std::map<std::pair<const llvm::BasicBlock*, const llvm::Value*>, std::vector<int64_t>> fetched;
  for (llvm::IntrinsicInst* call : collect<llvm::IntrinsicInst>(module)) {
    if (call->getIntrinsicID() != llvm::Intrinsic::prefetch) continue;
    int64_t offset = 0;
    const llvm::Value* base = llvm::GetPointerBaseWithConstantOffset(call->getArgOperand(0), offset,
                                                                     module.getDataLayout());
    std::vector<int64_t>& earlier = fetched[{call->getParent(), base}];
    if (llvm::any_of(earlier, [&](int64_t other) { return std::abs(other - offset) < 64; })) {
      call->eraseFromParent();
    } else {
      earlier.push_back(offset);
    }
  }
}

void retarget(llvm::Module& module, llvm::TargetMachine& machine) {
  module.setTargetTriple(machine.getTargetTriple());
  module.setDataLayout(machine.createDataLayout());
  for (llvm::Function& function : module) {
    if (function.isIntrinsic()) continue;
    function.setDoesNotThrow();
    function.removeFnAttr("target-cpu");
    function.removeFnAttr("target-features");
    function.addFnAttr("prefer-vector-width", "512");
    function.addFnAttr("probe-stack", "inline-asm");  // So that no frame steps over a guard page.
  }
}

}  // namespace

std::string compile(llvm::Module& module, const kernel::Facts& facts, const Processor& processor,
                    Stage stage) {
  const std::string name = kernel::kernel_of(module).getName().str();
  const Trace trace("compile for the CPU", name);
  lower_operations(module);
  mark_waits_for_blocks(module);
  if (!facts.checked) mark_deferred_atomics(module, facts);
  llvm::StripDebugInfo(module);
  const std::optional<check::Description> checks = check::description_of(module);

  std::unique_ptr<llvm::Module> result = llvm::CloneModule(module);
  const auto attempt = build_lockstep(*result, facts, processor);
  const auto* refusal = std::get_if<Refusal>(&attempt);
  if (refusal) result = llvm::CloneModule(module);
  const Plan plan = !refusal                ? std::get<Plan>(attempt)
                    : refusal->needs_fibers ? build_fibers(*result, facts)
                                            : build_thread_loop(*result, facts);
  const std::string how = refusal ? std::format("One thread at a time, since {}", refusal->reason)
                                  : std::format("{} lanes in lockstep", plan.lanes);
  const auto machine = processor.target.machine(llvm::CodeGenOptLevel::Default);
  check::lower_markers(*result);
  retarget(*result, *machine);
  legalise(*result, processor);
  verify(*result);
  run_passes(
      *result,
      "function(sroa,early-cse<memssa>,simplifycfg,instcombine<no-verify-fixpoint>,jump-threading,"
      "simplifycfg,loop-mssa(licm),instcombine<no-verify-fixpoint>,adce,simplifycfg),globaldce",
      machine.get());
  merge_prefetches(*result);

  if (stage == Stage::ir) return std::format("; {}.\n{}", how, to_text(*result));
  const Trace emit("emit", how);
  if (stage == Stage::assembly)
    return emit_code(*result, *machine, llvm::CodeGenFileType::AssemblyFile);
  return RecordWriter(plan, emit_code(*result, *machine, llvm::CodeGenFileType::ObjectFile),
                      checks ? checks->bytes() : "")
      .bytes();
}

}  // namespace cuvee::cpu
