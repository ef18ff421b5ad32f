// The passes of differentiation, in order.
#include "autodiff/differentiate.hpp"

#include <llvm/ADT/IntEqClasses.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "autodiff/backward.hpp"
#include "autodiff/floats.hpp"
#include "autodiff/rules.hpp"
#include "autodiff/separation.hpp"
#include "autodiff/shuffles.hpp"
#include "autodiff/tangent.hpp"
#include "kernel/canonical.hpp"
#include "kernel/library.hpp"
#include "kernel/operations.hpp"
#include "kernel/prepare.hpp"
#include "support/target.hpp"
#include "support/trace.hpp"

namespace cuvee::autodiff {
namespace {

constexpr size_t most_extents = 48;
constexpr llvm::StringLiteral register_prefix = "llvm.nvvm.read.ptx.sreg.";

void make_canonical(llvm::Function& kernel) {
  expand_memory_calls(kernel);
  kernel::make_canonical(*kernel.getParent());
}

void fix_grid(llvm::Function& kernel, const std::array<uint32_t, 3>& grid) {
  for (llvm::CallInst* call : collect<llvm::CallInst>(kernel)) {
    llvm::StringRef name = callee_name(*call);
    if (!name.consume_front(register_prefix) || !name.contains("ctaid.")) continue;
    const uint32_t size = grid[name.back() - 'x'];
    if (size != 0 && (name.starts_with("n") || size == 1)) {
      replace_and_erase(call,
                        llvm::ConstantInt::get(call->getType(), name.starts_with("n") ? size : 0));
    } else if (size != 0) {
      call->addRangeRetAttr({llvm::APInt(32, 0), llvm::APInt(32, size)});
    }
  }
}

llvm::Function& add_parameters(llvm::Function& old, const Request& request) {
  llvm::LLVMContext& context = old.getContext();
  llvm::Type* pointer = llvm::PointerType::getUnqual(context);
  llvm::SmallVector<llvm::Type*> types(old.getFunctionType()->params());
  for (const llvm::Argument& argument : old.args())
    types.push_back(request.mode == Mode::tangent ? argument.getType() : pointer);
  types.push_back(pointer);
  auto* kernel = llvm::Function::Create(llvm::FunctionType::get(old.getReturnType(), types, false),
                                        old.getLinkage(), "", old.getParent());
  kernel->copyAttributesFrom(&old);
  kernel->setMemoryEffects(llvm::MemoryEffects::unknown());
  kernel->setConvergent();
  kernel->setSubprogram(old.getSubprogram());
  kernel->splice(kernel->begin(), &old);
  for (llvm::Argument& argument : old.args()) {
    argument.replaceAllUsesWith(kernel->getArg(argument.getArgNo()));
    kernel->removeParamAttr(argument.getArgNo(), llvm::Attribute::NoAlias);
    const bool twin_is_address =
        request.mode == Mode::backward && request.paired[argument.getArgNo()] == '2';
    if (argument.hasByValAttr() && !twin_is_address)
      kernel->addParamAttrs(old.arg_size() + argument.getArgNo(),
                            {context, argument.getAttributes()});
  }
  llvm::AttrBuilder words(context);
  words.addByValAttr(llvm::ArrayType::get(llvm::Type::getInt64Ty(context),
                                          extra_word_count(request.roots.size())));
  kernel->addParamAttrs(types.size() - 1, words.addAlignmentAttr(8));
  kernel->takeName(&old);
  old.eraseFromParent();
  return *kernel;
}

/// A worker's own copy of a shadow suits memory that is only read, by colliding threads, as one
/// type.
void choose_privatised(const Analysis& analysis, const Activity& activity, const MemoryOrder& order,
                       Plan& plan) {
  std::vector<Real> reals(analysis.roots.size());
  std::vector<bool> collides(analysis.roots.size());
  for (llvm::Instruction* read : analysis.reads) {
    const Objects objects = analysis.memory.accessed_by(*read);
    const bool is_written = llvm::any_of(analysis.writes, [&](const auto* write) {
      return analysis.may_share_object(*read, *write);
    });
    for (const size_t root : objects.set_bits()) {
      if (root >= reals.size() || !activity.needs_shadow(*read)) continue;
      reals[root] = is_written || objects.count() > 1 ? Real::mixed
                                                      : join(reals[root], real_of(read->getType()));
      collides[root] = collides[root] || !order.is_exclusive(*read);
    }
  }
  for (size_t root = 0; root < reals.size(); ++root) {
    if (analysis.request.roots[root].may_privatise && collides[root] && reals[root] != Real::mixed)
      plan.roots[root].privatised = reals[root];
  }
}

/// Builds a new body beside the old one, and returns the module as it would be with the new one
/// alone.
std::unique_ptr<llvm::Module> with_new_body(llvm::Function& kernel,
                                            const std::function<void(llvm::IRBuilder<>&)>& emit) {
  llvm::BasicBlock* old_entry = &kernel.getEntryBlock();
  auto* entry = llvm::BasicBlock::Create(kernel.getContext(), "", &kernel, old_entry);
  for (llvm::AllocaInst* local : collect<llvm::AllocaInst>(kernel))
    local->moveBefore(*entry, entry->end());
  llvm::IRBuilder<> builder(entry);
  emit(builder);
  builder.CreateRetVoid();
  std::unique_ptr<llvm::Module> result = llvm::CloneModule(*kernel.getParent());
  llvm::EliminateUnreachableBlocks(kernel::kernel_of(*result));
  return result;
}

/// A grid that needs scratch memory runs in pieces, each a row of blocks from `first_block` on.
void map_blocks(llvm::Function& kernel, const Analysis& analysis, bool in_pieces) {
  llvm::IRBuilder<> builder(&kernel.getEntryBlock(),
                            kernel.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  const auto calls = collect<llvm::CallInst>(kernel);
  const auto extra = [&](size_t index, llvm::Type* type) {
    return analysis.load_extra(builder, index, type);
  };
  llvm::StringMap<Value*> registers = {
      {"dynamic_smem_size", extra(extra::shared_bytes, builder.getInt32Ty())}};
  Value* own = builder.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x, {});
  Value* rest = builder.CreateAdd(builder.CreateZExt(own, builder.getInt64Ty()),
                                  extra(extra::first_block, builder.getInt64Ty()));
  for (size_t axis = 0; axis < 3 && in_pieces; ++axis) {
    const uint32_t fixed = analysis.request.grid[axis];
    Value* size =
        fixed ? builder.getInt64(fixed) : extra(extra::grid_x + axis, builder.getInt64Ty());
    const std::string name = std::format("ctaid.{}", char('x' + axis));
    registers["n" + name] = builder.CreateTrunc(size, builder.getInt32Ty());
    registers[name] = builder.CreateTrunc(builder.CreateURem(rest, size), builder.getInt32Ty());
    rest = builder.CreateUDiv(rest, size);
  }
  for (llvm::CallInst* call : calls) {
    llvm::StringRef name = callee_name(*call);
    Value* value = name == block_in_piece                ? own
                   : name.consume_front(register_prefix) ? registers.lookup(name)
                                                         : nullptr;
    if (value) replace_and_erase(call, value);
  }
}

void finish(llvm::Module& module) {
  for (llvm::CallInst* call : collect<llvm::CallInst>(module)) {
    const llvm::StringRef name = callee_name(*call);
    if (name.starts_with(stop_marker) || name.starts_with(link_marker))
      replace_and_erase(call, call->getArgOperand(0));
  }
  lower_shuffles(module);
  llvm::StripDebugInfo(module);
  verify(module);
  kernel::prepare(module, true);
}

/// Tells the optimiser that the derivative's own stores leave these loads alone.
void mark_invariant_loads(const Analysis& analysis, const MemoryOrder& order) {
  for (llvm::Instruction* read : analysis.reads) {
    const auto changes_it = [&](const llvm::Instruction* write) {
      return order.is_performed(*write) && analysis.may_share_object(*read, *write);
    };
    if (llvm::isa<llvm::LoadInst>(read) && !read->isVolatile() && !read->isAtomic() &&
        analysis.memory.all_are(analysis.memory.accessed_by(*read), Object::Kind::root) &&
        llvm::none_of(analysis.writes, changes_it)) {
      read->setMetadata(llvm::LLVMContext::MD_invariant_load,
                        llvm::MDNode::get(read->getContext(), {}));
    }
  }
}

void note_what_remains(llvm::Function& kernel, const std::vector<Root>& roots,
                       size_t parameter_count, Plan& plan, Report& report) {
  const Memory memory(kernel, roots, parameter_count);
  for (const llvm::Instruction& instruction : llvm::instructions(kernel)) {
    const llvm::DebugLoc& location = instruction.getDebugLoc();
    if (location && location.getCol() != 0 && !instruction.isTerminator())
      report.note(location, "recomputed");
    if (!llvm::isa<llvm::LoadInst>(instruction)) continue;
    const Objects objects = memory.targets(instruction.getOperand(0));
    for (const size_t object : objects.set_bits()) {
      if (object < roots.size()) plan.roots[object].needed = 1;
    }
  }
}

void make_backward(Analysis& analysis, const Activity& activity, Derivative& result) {
  Plan& plan = result.plan;
  const MemoryOrder order(analysis, activity);
  for (size_t object = 0; object < plan.roots.size(); ++object)
    plan.roots[object].rewritten = order.rewritten()[object];
  choose_privatised(analysis, activity, order, plan);
  mark_invariant_loads(analysis, order);
  const Shadows shadows(analysis, activity, plan);
  Storage storage(analysis);
  Report report;

  size_t atomics = 0;
  result.module = with_new_body(analysis.kernel, [&](llvm::IRBuilder<>& builder) {
    shadows.clear(builder);
    Replay replay(builder, analysis, shadows, order, storage);
    Accumulation accumulation(builder, analysis, shadows, order, plan, replay, report);
    replay.run_kernel();
    emit_backward(builder, analysis, activity, order, replay, accumulation);
    atomics = accumulation.atomics();
  });
  verify(*result.module);
  llvm::Function& gradient = kernel::kernel_of(*result.module);
  storage.prune(gradient, plan);
  if (plan.extents.size() > most_extents) {
    fail("the kernel has {} loops that must save values, and the limit is {}", plan.extents.size(),
         most_extents);
  }
  note_what_remains(gradient, analysis.roots, analysis.parameter_count, plan, report);
  if (!storage.place(gradient, plan, report)) report.summarise("It saves nothing.");
  if (atomics == 0) report.summarise("It uses no atomic.");
  if (order.rewritten().any())
    report.summarise(
        "It reads back what it writes, so that memory is copied first and put back afterwards.");
  result.report = report.text();
  separate_accesses(gradient, analysis);
  map_blocks(gradient, analysis, !plan.extents.empty());
  finish(*result.module);
  if (!plan.needs_measuring()) return;

  result.measuring = with_new_body(analysis.kernel, [&](llvm::IRBuilder<>& builder) {
    Replay(builder, analysis, shadows, order, storage).measure(storage.unmeasured());
  });
  map_blocks(kernel::kernel_of(*result.measuring), analysis, false);
  finish(*result.measuring);
}

}  // namespace

Interface find_interface(llvm::Module& module) {
  llvm::Function& kernel = kernel::kernel_of(module);
  Interface interface = {.roots = find_roots(kernel, kernel.arg_size())};
  make_canonical(kernel);
  const Memory memory(kernel, interface.roots, kernel.arg_size());
  const Addresses addresses(kernel, {});
  const Floats floats(kernel, memory, addresses, {});
  const auto root_at = [&](size_t object) -> Root& {
    return object < memory.indirect() ? interface.roots[object] : interface.indirect;
  };
  for (const llvm::Argument& argument : kernel.args()) {
    const Layout layout = layout_of(
        argument.hasByValAttr() ? argument.getParamByValType() : argument.getType(), module);
    interface.layouts.push_back(argument.hasByValAttr() ? layout : Layout());
    interface.floating += argument.getType()->isFloatingPointTy() ? '1' : '0';
    interface.takes_floats |= !layout.fields.empty();
  }
  for (llvm::Instruction& instruction : llvm::instructions(kernel)) {
    const llvm::StringRef name = callee_name(instruction);
    if (name.starts_with(register_prefix) && (name.ends_with(".y") || name.ends_with(".z")))
      interface.uses_axis[name.back() - 'x'] = true;
    for (const auto& [address, writes] : kernel::accesses_of(instruction)) {
      Objects objects = address ? memory.targets(address) : memory.none();
      if (objects.none()) objects.set(memory.indirect());
      const bool reads = !llvm::isa<llvm::StoreInst>(instruction);
      for (const size_t object : objects.set_bits()) {
        if (object > memory.indirect()) break;
        root_at(object).read |= reads;
        root_at(object).written |= writes;
      }
    }
  }
  llvm::IntEqClasses groups(memory.objects().size());
  for (const auto& [from, to] : floats.copies()) groups.join(from, to);
  for (size_t object = 0; object <= memory.indirect(); ++object) {
    root_at(object).real = floats.real_in(object);
    const bool is_copied = llvm::any_of(floats.copies(), [&](const auto& copy) {
      return copy.first == object || copy.second == object;
    });
    if (is_copied) root_at(object).copy_group = groups.findLeader(object) + 1;
  }
  return interface;
}

Derivative differentiate(llvm::Module& module, const Request& request) {
  llvm::Function& original = kernel::kernel_of(module);
  const Trace trace("differentiate", original.getName());
  const std::vector<Root> roots = find_roots(original, original.arg_size());
  kernel::specialise(module, kernel::find_signature(module), request.facts);
  fix_grid(original, request.grid);
  kernel::simplify(module);

  llvm::Function& kernel = add_parameters(original, request);
  make_canonical(kernel);
  {
    std::vector<Layout> layouts;
    layouts.reserve(request.roots.size());
    for (const Request::RootUse& root : request.roots) layouts.push_back(root.layout);
    const Memory memory(kernel, roots, request.paired.size());
    const Addresses addresses(kernel, launch_sizes(request));
    Floats(kernel, memory, addresses, layouts).expose();
  }
  run_passes(module, "function(adce,lcssa)");

  Analysis analysis(kernel, request, roots);
  const Activity activity(analysis);
  Derivative result;
  result.plan.roots.resize(roots.size() + 1);
  if (request.mode == Mode::backward) {
    make_backward(analysis, activity, result);
    return result;
  }
  add_tangents(analysis, activity, Shadows(analysis, activity, result.plan));
  separate_accesses(kernel, analysis);
  map_blocks(kernel, analysis, false);
  finish(module);
  result.module = llvm::CloneModule(module);
  return result;
}

size_t extra_word_count(size_t roots) {
  return extra::count + roots * extra::per_root + most_extents;
}

}  // namespace cuvee::autodiff
