// An iteration can be run again from the state at its top. Counters are computed, and the other
// phis are saved when the code around the loop runs. What cannot be repeated (a load of memory that
// has changed since, a shuffle) was saved in the first run. Nearly all of this turns out dead.
#include "autodiff/replay.hpp"

#include <llvm/IR/IntrinsicsNVPTX.h>

#include "kernel/operations.hpp"

namespace cuvee::autodiff {

Replay::Replay(llvm::IRBuilder<>& builder, const Analysis& analysis, const Shadows& shadows,
               const MemoryOrder& order, Storage& storage)
    : builder_(builder), analysis_(analysis), shadows_(shadows), order_(order), storage_(storage) {
  const auto counter = [&] { return Variable(builder, builder.getInt32Ty(), builder.getInt32(0)); };
  for (const kernel::Node& node : analysis.structure.nodes()) {
    reached_[&node] = Variable(builder, builder.getInt1Ty());
    if (node.loop) counters_[node.loop] = {counter(), counter(), counter(), counter()};
  }
}

const Variable& Replay::slot(const llvm::Instruction& instruction) {
  Variable& variable = slots_[&instruction];
  if (!variable) variable = Variable(builder_, instruction.getType());
  return variable;
}

const Variable& Replay::route(const llvm::BasicBlock* block) {
  Variable& variable = routes_[block];
  if (!variable) variable = Variable(builder_, builder_.getInt32Ty());
  return variable;
}

Value* Replay::value(Value* original) {
  const auto* instruction = llvm::dyn_cast<llvm::Instruction>(original);
  return instruction && !llvm::isa<llvm::AllocaInst>(original) ? slot(*instruction).get(builder_)
                                                               : original;
}

Value* Replay::mask_of(const llvm::Instruction& call) {
  return order_.may_miss_lanes(call) ? masks_[&call].get(builder_) : value(call.getOperand(0));
}

Value* Replay::came_from(const llvm::BasicBlock* block, const llvm::BasicBlock* from) {
  return builder_.CreateICmpEQ(route(block).get(builder_),
                               builder_.getInt32(analysis_.structure.node_of(from).order));
}

void Replay::emit_barrier() {
  if (!order_.has_stragglers()) return autodiff::emit_barrier(builder_);
  builder_.CreateIntrinsic(llvm::Intrinsic::nvvm_barrier_cta_sync_all, {builder_.getInt32(0)});
}

llvm::Instruction* Replay::copy(llvm::Instruction& instruction) {
  llvm::Instruction* result = instruction.clone();
  for (llvm::Use& operand : result->operands()) operand.set(value(operand));
  if (order_.may_miss_lanes(instruction)) result->setOperand(0, mask_of(instruction));
  builder_.Insert(result);
  if (!instruction.getType()->isVoidTy()) slot(instruction).set(builder_, result);
  return result;
}

/// Saves a variable in the first run, and brings it back in later ones.
void Replay::keep(const llvm::Instruction& instruction, const Variable& variable, bool first_time,
                  const char* what) {
  const llvm::Loop* loop = analysis_.loop_of(instruction);
  if (!loop || !saving_) return;
  Value* index = builder_.CreateSub(counters_[loop].total.get(builder_), builder_.getInt32(1));
  if (!first_time)
    return variable.set(builder_, storage_.read(builder_, sites_.at({&variable, nullptr}), index));
  Value* value = variable.get(builder_);
  if (value->getType()->isAggregateType())
    refuse(instruction, "this call gives several values, which cannot be saved in a loop");
  const size_t site = sites_[{&variable, nullptr}] =
      storage_.add_site({loop, true}, value->getType(), instruction.getDebugLoc(), what);
  storage_.write(builder_, site, index, value);
}

void Replay::emit_first_time(llvm::Instruction& instruction) {
  if (only_reports(instruction)) return;
  if (order_.may_miss_lanes(instruction)) {
    keep(instruction,
         masks_[&instruction] =
             Variable(builder_, builder_.CreateIntrinsic(llvm::Intrinsic::nvvm_activemask, {})),
         true, "the lanes that took part");
  }
  if (is_barrier(instruction) && order_.has_stragglers()) {
    if (!instruction.getType()->isVoidTy())
      refuse(instruction, "threads must not return before a barrier that counts them");
    builder_.CreateIntrinsic(llvm::Intrinsic::nvvm_barrier_cta_red_or_all,
                             {builder_.getInt32(0), builder_.getTrue()});
    return;
  }
  if (is_access(instruction) && !llvm::isa<llvm::LoadInst>(instruction) &&
      !shadows_.is_bookkeeping(instruction)) {
    if (!order_.is_performed(instruction)) return;
    if (order_.restores(instruction) >= 0) {
      Value* old = builder_.CreateAlignedLoad(instruction.getAccessType(),
                                              value(address_of_access(instruction)),
                                              llvm::getLoadStoreAlignment(&instruction));
      keep(instruction, old_values_[&instruction] = Variable(builder_, old), true,
           "what this overwrites");
    }
  }
  copy(instruction);
  if (!instruction.use_empty() && instruction.mayReadOrWriteMemory()) {
    keep(instruction, slot(instruction), true,
         llvm::isa<llvm::LoadInst>(instruction) ? "a value that is later overwritten"
                                                : "a value from other threads");
  }
}

void Replay::emit_again(llvm::Instruction& instruction, const llvm::Loop& level) {
  if (only_reports(instruction)) return;
  if (order_.may_miss_lanes(instruction)) keep(instruction, masks_[&instruction], false, "");
  if (old_values_.contains(&instruction)) keep(instruction, old_values_[&instruction], false, "");
  if (!instruction.mayReadOrWriteMemory() && !instruction.mayHaveSideEffects()) {
    copy(instruction);
    return;
  }
  if (instruction.use_empty()) return;
  auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction);
  using Source = MemoryOrder::Source;
  const bool is_ours = load && !llvm::is_contained(analysis_.reads, load);
  const Source source = !load || shadows_.is_bookkeeping(*load) ? Source::storage
                        : is_ours ? Source::memory
                                  : order_.source_in_replay(*load, level);
  if (source == Source::storage) return keep(instruction, slot(instruction), false, "");
  Value* address = value(load->getPointerOperand());
  if (source == Source::restored_memory)
    address = Storage::reload(builder_, analysis_.memory.accessed_by(*load).find_first(), address);
  copy(instruction)->setOperand(0, address);
}

void Replay::for_each_state(const llvm::Loop& loop,
                            const std::function<void(const Variable&, size_t)>& visit) {
  const auto visit_site = [&](const Variable& variable, llvm::Type* type,
                              const llvm::DebugLoc& location, const char* what) {
    const auto [site, is_new] = sites_.try_emplace({&variable, &loop});
    if (is_new)
      site->second =
          storage_.add_site({&loop, false}, type, location ? location : loop.getStartLoc(), what);
    visit(variable, site->second);
  };
  for (const llvm::PHINode& phi : loop.getHeader()->phis()) {
    if (find_induction(phi, loop)) continue;
    const auto* next =
        llvm::dyn_cast<llvm::Instruction>(phi.getIncomingValueForBlock(loop.getLoopLatch()));
    visit_site(slot(phi), phi.getType(), next ? next->getDebugLoc() : llvm::DebugLoc(),
               "a value that each iteration changes");
  }
  const auto nest = loop.getLoopsInPreorder();
  for (const llvm::Loop* inner : llvm::drop_begin(nest)) {
    visit_site(counters_[inner].total, builder_.getInt32Ty(), inner->getStartLoc(),
               "how far this loop has come");
  }
}

void Replay::begin_iteration(const llvm::Loop& loop, bool keeps_state) {
  const Counters& counters = counters_[&loop];
  if (keeps_state && saving_) {
    for_each_state(loop, [&](const Variable& variable, size_t site) {
      storage_.write(builder_, site, counters.count.get(builder_), variable.get(builder_));
    });
  }
  for (const Variable* counter : {&counters.count, &counters.total}) {
    counter->set(builder_, builder_.CreateNSWAdd(counter->get(builder_), builder_.getInt32(1)));
  }
  counters.most.set(
      builder_, builder_.CreateBinaryIntrinsic(llvm::Intrinsic::umax, counters.most.get(builder_),
                                               counters.count.get(builder_)));
}

void Replay::emit_edge(Run& run, const llvm::BasicBlock* from, const llvm::BasicBlock* to) {
  if (order_.leaves_for_good(from, to) && saving_) {
    builder_.CreateRetVoid();
    return;
  }
  if (run.level && (to == run.level->getHeader() || !run.level->contains(to))) {
    builder_.CreateBr(run.done);
    return;
  }
  llvm::SmallVector<Value*> incoming;
  for (const llvm::PHINode& phi : to->phis())
    incoming.push_back(value(phi.getIncomingValueForBlock(from)));
  for (const auto& [phi, next] : llvm::zip(to->phis(), incoming)) slot(phi).set(builder_, next);
  route(to).set(builder_, builder_.getInt32(analysis_.structure.node_of(from).order));
  const kernel::Node& node = analysis_.structure.entry_to(to);
  reached_[&node].set(builder_, builder_.getTrue());
  if (node.loop && !node.loop->contains(from)) {
    counters_[node.loop].count.clear(builder_);
    counters_[node.loop].first.set(builder_, counters_[node.loop].total.get(builder_));
  }
  builder_.CreateBr(run.blocks[to]);
}

void Replay::emit_run(const llvm::Loop* level) {
  const auto new_block = [&] {
    return llvm::BasicBlock::Create(builder_.getContext(), "",
                                    builder_.GetInsertBlock()->getParent());
  };
  Run run = {.level = level, .done = new_block()};
  std::vector<llvm::BasicBlock*> blocks;
  for (const kernel::Node& node : analysis_.structure.nodes()) {
    if (level && (!level->contains(node.block) || node.loop == level)) continue;
    reached_[&node].clear(builder_);
    if (node.loop) continue;
    run.blocks[blocks.emplace_back(node.block)] = new_block();
    // Or a value from a branch not taken would seem to be carried from one iteration to the next.
    for (const llvm::Instruction& instruction : *node.block) {
      const bool is_state =
          level && node.block == level->getHeader() && llvm::isa<llvm::PHINode>(instruction);
      if (!is_state && slots_.contains(&instruction)) slot(instruction).forget(builder_);
    }
  }
  builder_.CreateBr(run.blocks[blocks[0]]);

  for (llvm::BasicBlock* block : blocks) {
    builder_.SetInsertPoint(run.blocks[block]);
    builder_.SetCurrentDebugLocation({});
    const llvm::Loop* loop = analysis_.structure.entry_to(block).loop;
    if (loop && loop != level) begin_iteration(*loop, loop->getParentLoop() == level);
    for (llvm::Instruction& instruction :
         llvm::make_range(block->getFirstNonPHIIt(), block->getTerminator()->getIterator())) {
      if (llvm::isa<llvm::AllocaInst>(instruction)) continue;
      builder_.SetCurrentDebugLocation(instruction.getDebugLoc());
      level ? emit_again(instruction, *level) : emit_first_time(instruction);
    }
    builder_.SetCurrentDebugLocation({});
    const auto* branch = llvm::dyn_cast<llvm::BranchInst>(block->getTerminator());
    if (!branch) {
      builder_.CreateBr(run.done);
    } else if (branch->isUnconditional()) {
      emit_edge(run, block, branch->getSuccessor(0));
    } else {
      const std::array edges = {new_block(), new_block()};
      builder_.CreateCondBr(value(branch->getCondition()), edges[0], edges[1]);
      for (unsigned index = 0; index < 2; ++index) {
        builder_.SetInsertPoint(edges[index]);
        emit_edge(run, block, branch->getSuccessor(index));
      }
    }
  }
  builder_.SetInsertPoint(run.done);
}

/// A thread that is done joins in the others' barriers, and then in the same number on the way
/// back.
void Replay::wait_for_stragglers() {
  llvm::Function* function = builder_.GetInsertBlock()->getParent();
  function->addFnAttr(kernel::independent_threads_attribute);
  const Variable joined(builder_, builder_.getInt32(0));
  auto* top = llvm::BasicBlock::Create(builder_.getContext(), "", function);
  auto* after = llvm::BasicBlock::Create(builder_.getContext(), "", function);
  builder_.CreateBr(top);
  builder_.SetInsertPoint(top);
  Value* busy = builder_.CreateIntrinsic(llvm::Intrinsic::nvvm_barrier_cta_red_or_all,
                                         {builder_.getInt32(0), builder_.getFalse()});
  joined.set(builder_, builder_.CreateAdd(joined.get(builder_),
                                          builder_.CreateZExt(busy, builder_.getInt32Ty())));
  builder_.CreateCondBr(busy, top, after);
  builder_.SetInsertPoint(after);
  emit_loop(builder_, builder_.getInt32(0), joined.get(builder_), builder_.getInt32(1),
            [&](Value*) { emit_barrier(); });
}

void Replay::run_kernel() {
  emit_run(nullptr);
  if (order_.has_stragglers()) wait_for_stragglers();
}

void Replay::measure(const std::vector<std::pair<Storage::Span, size_t>>& extents) {
  saving_ = false;
  run_kernel();
  llvm::Type* word = builder_.getInt32Ty();
  for (const auto& [span, extent] : extents) {
    Value* reach =
        (span.all_runs ? counters_[span.loop].total : counters_[span.loop].most).get(builder_);
    Value* result = builder_.CreateConstGEP1_64(
        word, analysis_.load_extra(builder_, extra::scratch, builder_.getPtrTy()), extent);
    // Most threads have nothing to add, and looking is cheaper than contending.
    emit_if(builder_, builder_.CreateICmpUGT(reach, builder_.CreateLoad(word, result)), [&] {
      builder_.CreateAtomicRMW(llvm::AtomicRMWInst::UMax, result, reach, {},
                               llvm::AtomicOrdering::Monotonic);
    });
  }
}

void Replay::set_inductions(const llvm::Loop& loop, Value* iteration) {
  for (const llvm::PHINode& phi : loop.getHeader()->phis()) {
    const std::optional<Induction> induction = find_induction(phi, loop);
    if (!induction) continue;
    Value* step = value(induction->step);
    Value* distance = builder_.CreateMul(
        builder_.CreateMul(builder_.CreateSExtOrTrunc(iteration, step->getType()), step),
        llvm::ConstantInt::get(step->getType(), induction->scale, true, true));
    Value* start = value(induction->start);
    slot(phi).set(builder_, phi.getType()->isPointerTy() ? builder_.CreatePtrAdd(start, distance)
                                                         : builder_.CreateAdd(start, distance));
  }
}

void Replay::run_iteration(const llvm::Loop& loop, Value* iteration) {
  for_each_state(loop, [&](const Variable& variable, size_t site) {
    variable.set(builder_, storage_.read(builder_, site, iteration));
  });
  const Counters& counters = counters_[&loop];
  counters.total.set(builder_,
                     builder_.CreateAdd(builder_.CreateAdd(counters.first.get(builder_), iteration),
                                        builder_.getInt32(1)));
  if (any_instruction(loop.getBlocks(), is_barrier)) {
    std::set<int> restored;
    for (const llvm::Instruction* write : analysis_.writes) {
      if (loop.contains(write) && !analysis_.is_local(*write))
        restored.insert(order_.restores(*write));
    }
    restored.erase(-1);
    for (const int object : restored) Storage::wait_for_undoing(builder_, object);
  }
  emit_run(&loop);
}

}  // namespace cuvee::autodiff
