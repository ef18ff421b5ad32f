#include "autodiff/memory_order.hpp"

#include "autodiff/emit.hpp"
#include "autodiff/shuffles.hpp"

namespace cuvee::autodiff {

using Between = Addresses::Between;

bool is_warp_call(const llvm::Instruction& instruction) {
  const llvm::StringRef name = callee_name(instruction);
  return is_shuffle(instruction) || name.starts_with("llvm.nvvm.vote.") ||
         name.starts_with("llvm.nvvm.match.") || name == "llvm.nvvm.bar.warp.sync";
}

MemoryOrder::MemoryOrder(const Analysis& analysis, const Activity& activity)
    : analysis_(analysis), rewritten_(analysis.memory.none()), restorable_(rewritten_) {
  for (llvm::Instruction* write : analysis.writes) {
    if (!write->use_empty()) {
      refuse(*write,
             "the value that this atomic returns depends on the order of threads, so the backward "
             "pass could not "
             "repeat it. Move it to a kernel of its own that has no floating results");
    }
    const auto reads_it_back = [&](llvm::Instruction* read) {
      return llvm::isa<llvm::LoadInst>(read) && analysis.may_follow(*write, *read, nullptr);
    };
    if (analysis.is_global(*write) && llvm::any_of(analysis.reads, reads_it_back))
      rewritten_ |= analysis.memory.accessed_by(*write);
  }
  for (const llvm::Instruction& instruction : llvm::instructions(analysis.kernel)) {
    synchronises_ |= orders_memory(instruction) || instruction.isVolatile();
    const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
    const bool is_opaque = call &&
                           (call->isInlineAsm() || !call->getCalledFunction()->isIntrinsic()) &&
                           call->mayWriteToMemory();
    if (is_opaque && !only_reports(*call) && !is_shuffle(*call)) {
      refuse(
          instruction,
          "the backward pass cannot repeat this call, which may write memory that it cannot see");
    }
  }
  find_exits(activity);
  find_restorable();
}

void MemoryOrder::find_exits(const Activity& activity) {
  const kernel::Structure& structure = analysis_.structure;
  const auto is_end = [](const llvm::BasicBlock* block) {
    return llvm::isa<llvm::ReturnInst>(block->front());
  };
  bool has_worked = false;
  for (const kernel::Node& node : structure.nodes()) {
    // Loads alone leave nothing to undo, since their adjoints stay zero.
    has_worked |= any_instruction(blocks_of(node), [&](const llvm::Instruction& instruction) {
      const bool writes = is_access(instruction) && !llvm::isa<llvm::LoadInst>(instruction);
      return writes ? activity.needs_shadow(instruction) && !analysis_.is_local(instruction)
                    : is_shuffle(instruction) && activity.is_active(&instruction);
    });
    if (!node.diverges) continue;
    std::vector<llvm::BasicBlock*> skipped(node.loop ? blocks_of(node).vec()
                                                     : std::vector<llvm::BasicBlock*>());
    for (const kernel::Node* member : structure.region_of(node))
      llvm::append_range(skipped, blocks_of(*member));
    const bool skips_barrier = any_instruction(skipped, is_barrier);
    if (!skips_barrier && !any_instruction(skipped, is_warp_call)) continue;

    const llvm::Instruction* branch = node.block->getTerminator();
    const auto end = llvm::find_if(node.successors,
                                   [&](const kernel::Node* next) { return is_end(next->block); });
    const bool can_leave =
        !has_worked && !node.within && !node.loop && end != node.successors.end();
    const bool splits_warp = node.loop || analysis_.variation.lanes_sharing(branch) < 32;
    if (can_leave && (skips_barrier || splits_warp)) {
      exits_.emplace(node.block, (*end)->block);
      continue;
    }
    stragglers_ |= skips_barrier;
    if (!splits_warp || !node.post_dominator || !is_end(node.post_dominator->block)) continue;
    for (const llvm::BasicBlock* block : skipped) {
      for (const llvm::Instruction& call : *block) {
        const auto* mask =
            is_warp_call(call) ? llvm::dyn_cast<llvm::Constant>(call.getOperand(0)) : nullptr;
        if (mask && mask->isAllOnesValue()) missing_lanes_.insert(&call);
      }
    }
  }
}

void MemoryOrder::find_restorable() {
  const Memory& memory = analysis_.memory;
  // Undoing a store to shared memory needs one writer, and barriers that all threads pass alike.
  const bool only_barriers =
      !stragglers_ &&
      llvm::none_of(llvm::instructions(analysis_.kernel), [](const llvm::Instruction& instruction) {
        return instruction.isVolatile() || callee_name(instruction) == "llvm.nvvm.bar.warp.sync";
      });
  for (const auto& [index, object] : llvm::enumerate(memory.objects())) {
    restorable_[index] = object.kind == Object::Kind::local ||
                         (object.kind == Object::Kind::shared && only_barriers);
  }
  for (llvm::Instruction* write : analysis_.writes) {
    const Objects objects = memory.accessed_by(*write);
    if (!llvm::isa<llvm::StoreInst>(write) || objects.count() > 1 || !is_exclusive(*write))
      restorable_.reset(objects);
  }
}

bool MemoryOrder::is_performed(const llvm::Instruction& write) const {
  const Objects objects = analysis_.memory.accessed_by(write);
  const bool may_be_own = size_t(objects.find_last()) > analysis_.memory.indirect();
  if (may_be_own && analysis_.is_global(write) && !objects.anyCommon(rewritten_)) {
    refuse(write,
           "cannot tell whether this writes global memory or the thread's own; use two separate "
           "statements");
  }
  return may_be_own || objects.anyCommon(rewritten_);
}

int MemoryOrder::restores(const llvm::Instruction& write) const {
  const Objects objects = analysis_.memory.accessed_by(write);
  return objects.anyCommon(restorable_) ? objects.find_first() : -1;
}

MemoryOrder::Source MemoryOrder::source_in_replay(llvm::LoadInst& load,
                                                  const llvm::Loop& level) const {
  if (load.isVolatile() || load.isAtomic()) return Source::storage;
  const Objects objects = analysis_.memory.accessed_by(load);
  const unsigned depth = analysis_.loop_of(load)->getLoopDepth();
  Source source = Source::memory;
  for (llvm::Instruction* write : analysis_.writes) {
    if (!analysis_.may_share_object(load, *write) || !is_performed(*write)) continue;
    if (!stragglers_ && !analysis_.may_follow(load, *write, nullptr)) continue;
    // Saving what is overwritten pays only if it is read more often than it is written.
    const llvm::Loop* loop = analysis_.loop_of(*write);
    if (objects.count() > 1 || !objects.anyCommon(restorable_) ||
        (loop && loop->getLoopDepth() >= depth) || analysis_.may_follow(load, *write, &level)) {
      return Source::storage;
    }
    source = Source::restored_memory;
  }
  return source;
}

bool MemoryOrder::is_exclusive(llvm::Instruction& access) const {
  if (analysis_.is_local(access)) return true;
  if (access.isVolatile()) return false;
  const bool loads = llvm::isa<llvm::LoadInst>(access);
  // With nothing to order threads, one that updates a place in plain steps must have it to itself.
  const auto is_other_half = [&](const llvm::Instruction* other) {
    return !other->isAtomic() && other->getParent() == access.getParent() &&
           address_of_access(*other) == address_of_access(access) &&
           (loads ? access.comesBefore(other) : other->comesBefore(&access));
  };
  if (!synchronises_ && !access.isAtomic() &&
      llvm::any_of(loads ? analysis_.writes : analysis_.reads, is_other_half))
    return true;
  return llvm::none_of(loads ? analysis_.reads : analysis_.writes, [&](llvm::Instruction* other) {
    return analysis_.may_collide(access, *other, Between::other_threads);
  });
}

}  // namespace cuvee::autodiff
