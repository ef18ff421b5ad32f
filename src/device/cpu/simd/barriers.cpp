// A block is a loop over its vectors of lanes ("groups"). At a barrier a group saves its live
// values in its frame, notes where to resume, and gives way to the next. The loop goes round until
// all groups have finished, so each has reached a barrier before any passes it.
#include "device/cpu/simd/barriers.hpp"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/IR/CFG.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/SSAUpdater.h>

#include "device/cpu/primitives.hpp"
#include "support/ir.hpp"

namespace cuvee::cpu {
namespace {

using llvm::BasicBlock;
using llvm::Value;

constexpr llvm::Align frame_alignment = llvm::Align::Constant<64>();

/// A barrier is an empty block between two others, so that a value is live across it or not.
using Barriers = llvm::SetVector<BasicBlock*>;

Barriers isolate_barriers(llvm::Function& function) {
  Barriers barriers;
  for (llvm::CallInst* call : collect<llvm::CallInst>(function)) {
    if (callee_name(*call) != primitive::barrier) continue;
    BasicBlock* block = call->getParent()->splitBasicBlock(call);
    block->splitBasicBlock(call->getNextNode());
    call->eraseFromParent();
    barriers.insert(block);
  }
  return barriers;
}

BasicBlock* block_of_use(const llvm::Use& use) {
  auto* phi = llvm::dyn_cast<llvm::PHINode>(use.getUser());
  return phi ? phi->getIncomingBlock(use)
             : llvm::cast<llvm::Instruction>(use.getUser())->getParent();
}

/// Where a value is live across a barrier, and whether it may be new since the barrier before.
struct Crossing {
  BasicBlock* barrier;
  bool is_new;
};

std::vector<Crossing> crossings_of(llvm::Instruction& value, const Barriers& barriers) {
  BasicBlock* home = value.getParent();
  llvm::SetVector<BasicBlock*> live;
  for (const llvm::Use& use : value.uses()) {
    if (block_of_use(use) != home) live.insert(block_of_use(use));
  }
  for (size_t index = 0; index < live.size(); ++index) {
    for (BasicBlock* before : llvm::predecessors(live[index])) {
      if (before != home) live.insert(before);
    }
  }
  llvm::SetVector<BasicBlock*> fresh;
  fresh.insert(home);
  for (size_t index = 0; index < fresh.size() && !live.empty(); ++index) {
    if (barriers.contains(fresh[index])) continue;
    for (BasicBlock* after : llvm::successors(fresh[index])) {
      if (live.contains(after)) fresh.insert(after);
    }
  }
  std::vector<Crossing> crossings;
  for (BasicBlock* block : live) {
    if (barriers.contains(block)) crossings.push_back({block, fresh.contains(block)});
  }
  return crossings;
}

class EntryBuilder {
 public:
  EntryBuilder(llvm::Function& kernel, uint64_t local_bytes)
      : kernel_(kernel),
        entry_(declare_entry(*kernel.getParent())),
        builder_(kernel.getContext()),
        frame_bytes_(local_bytes),
        barriers_(isolate_barriers(kernel)) {}

  uint64_t build(const kernel::Facts& facts, Layout layout) {
    llvm::MapVector<llvm::Instruction*, std::vector<Crossing>> live;
    for (llvm::Instruction* value : collect(kernel_)) {
      if (barriers_.empty() || llvm::isa<llvm::AllocaInst>(value)) continue;
      if (auto crossings = crossings_of(*value, barriers_); !crossings.empty())
        live[value] = std::move(crossings);
    }
    const uint64_t most_groups = barriers_.empty() ? 1 : most_groups_in(facts, layout);
    build_loops(facts, layout, most_groups);
    for (const auto& [value, crossings] : live) save(*value, crossings);
    frame_bytes_ = llvm::alignTo(frame_bytes_, frame_alignment);
    if (frame_offset_) frame_offset_->setOperand(1, builder_.getInt64(frame_bytes_));
    // A block's vectors all run on one thread, and these are reached only through the parameters.
    for (unsigned index = 0; index < 4; ++index)
      entry_.addParamAttr(index, llvm::Attribute::NoAlias);
    kernel_.eraseFromParent();
    return frame_bytes_ * most_groups;
  }

 private:
  static constexpr uint32_t finished = 0;
  static constexpr uint32_t starting = 1;

  uint64_t most_groups_in(const kernel::Facts& facts, Layout layout) {
    if (!facts.knows_block()) return most_threads_per_block / layout.lanes;
    return llvm::cast<llvm::ConstantInt>(group_count(builder_, nullptr, facts, layout))
        ->getZExtValue();
  }

  BasicBlock* new_block() { return BasicBlock::Create(entry_.getContext(), "", &entry_); }

  void build_loops(const kernel::Facts& facts, Layout layout, uint64_t most_groups) {
    BasicBlock* start = new_block();
    BasicBlock* round = new_block();
    BasicBlock* turn = new_block();
    BasicBlock* next = new_block();
    BasicBlock* body = &kernel_.getEntryBlock();
    for (llvm::AllocaInst* scratch : collect<llvm::AllocaInst>(kernel_))
      scratch->moveBefore(*start, start->end());
    entry_.splice(entry_.end(), &kernel_);

    builder_.SetInsertPoint(start);
    Value* groups = group_count(builder_, entry_.getArg(1), facts, layout);
    if (!barriers_.empty()) {
      positions_ = builder_.CreateAlloca(builder_.getInt32Ty(), builder_.getInt32(most_groups));
      unfinished_ = builder_.CreateAlloca(builder_.getInt1Ty());
      builder_
          .CreateStore(builder_.CreateVectorSplat(most_groups, builder_.getInt32(starting)),
                       positions_)
          ->setAlignment(llvm::Align(4));
    }
    builder_.CreateBr(round);
    builder_.SetInsertPoint(round);
    if (unfinished_) builder_.CreateStore(builder_.getFalse(), unfinished_);
    builder_.CreateBr(turn);

    builder_.SetInsertPoint(turn);
    llvm::PHINode* group = builder_.CreatePHI(builder_.getInt32Ty(), 2);
    frame_ = entry_.getArg(3);
    if (barriers_.empty()) {
      builder_.CreateBr(body);
    } else {
      build_dispatch(group, body, next);
    }
    bind_parameters(group);
    for (llvm::ReturnInst* end : collect<llvm::ReturnInst>(entry_)) leave(end, finished, next);

    builder_.SetInsertPoint(next);
    Value* following = builder_.CreateNUWAdd(group, builder_.getInt32(1));
    group->addIncoming(builder_.getInt32(0), round);
    group->addIncoming(following, next);
    BasicBlock* round_end = new_block();
    builder_.CreateCondBr(builder_.CreateICmpULT(following, groups), turn, round_end);
    builder_.SetInsertPoint(round_end);
    BasicBlock* done = new_block();
    builder_.CreateCondBr(unfinished_ ? builder_.CreateLoad(builder_.getInt1Ty(), unfinished_)
                                      : static_cast<Value*>(builder_.getFalse()),
                          round, done);
    builder_.SetInsertPoint(done);
    builder_.CreateRetVoid();
  }

  void bind_parameters(Value* group) {
    kernel_.getArg(arguments_parameter)->replaceAllUsesWith(entry_.getArg(0));
    kernel_.getArg(state_parameter)->replaceAllUsesWith(entry_.getArg(1));
    kernel_.getArg(shared_parameter)->replaceAllUsesWith(entry_.getArg(2));
    kernel_.getArg(frame_parameter)->replaceAllUsesWith(frame_);
    kernel_.getArg(group_parameter)->replaceAllUsesWith(group);
  }

  void build_dispatch(Value* group, BasicBlock* body, BasicBlock* next) {
    Value* index = builder_.CreateZExt(group, builder_.getInt64Ty());
    frame_offset_ =
        builder_.Insert(llvm::BinaryOperator::CreateMul(index, index));  // Size to follow.
    frame_ = builder_.CreatePtrAdd(frame_, frame_offset_);
    position_ = builder_.CreateGEP(builder_.getInt32Ty(), positions_, index);
    llvm::SwitchInst* dispatch =
        builder_.CreateSwitch(builder_.CreateLoad(builder_.getInt32Ty(), position_), next);
    dispatch->addCase(builder_.getInt32(starting), body);
    for (BasicBlock* barrier : barriers_) {
      const uint32_t position = starting + dispatch->getNumCases();
      resumes_[barrier] = barrier->getSingleSuccessor();
      dispatch->addCase(builder_.getInt32(position), resumes_[barrier]);
      leave(barrier->getTerminator(), position, next);
    }
  }

  void leave(llvm::Instruction* end, uint32_t position, BasicBlock* next) {
    llvm::IRBuilder<> builder(end);
    if (position_) builder.CreateStore(builder.getInt32(position), position_);
    if (position != finished) builder.CreateStore(builder.getTrue(), unfinished_);
    builder.CreateBr(next);
    end->eraseFromParent();
  }

  void save(llvm::Instruction& value, const std::vector<Crossing>& crossings) {
    llvm::Type* type = value.getType();
    const llvm::DataLayout& layout = entry_.getDataLayout();
    const llvm::Align alignment = std::min(frame_alignment, layout.getABITypeAlign(type));
    const uint64_t offset = llvm::alignTo(frame_bytes_, alignment);
    frame_bytes_ = offset + layout.getTypeAllocSize(type);
    const auto slot = [&] { return builder_.CreatePtrAdd(frame_, builder_.getInt64(offset)); };

    llvm::SSAUpdater versions;
    versions.Initialize(type, "");
    llvm::DenseMap<BasicBlock*, Value*> defined;
    for (const auto& [barrier, is_new] : crossings) {
      if (is_new) {
        builder_.SetInsertPoint(barrier->getTerminator());
        builder_.CreateAlignedStore(&value, slot(), alignment);
      }
      BasicBlock* resume = resumes_[barrier];
      builder_.SetInsertPoint(resume, resume->begin());
      defined[resume] = builder_.CreateAlignedLoad(type, slot(), alignment);
    }
    defined[value.getParent()] = &value;
    for (const auto& [block, version] : defined) versions.AddAvailableValue(block, version);
    for (llvm::Use* use : llvm::to_vector(llvm::make_pointer_range(value.uses()))) {
      use->set(versions.GetValueAtEndOfBlock(block_of_use(*use)));
    }
  }

  llvm::Function& kernel_;
  llvm::Function& entry_;
  llvm::IRBuilder<> builder_;
  uint64_t frame_bytes_;
  Barriers barriers_;
  llvm::DenseMap<BasicBlock*, BasicBlock*> resumes_;
  Value* frame_ = nullptr;
  llvm::Instruction* frame_offset_ = nullptr;
  Value* positions_ = nullptr;  // Where each group resumes.
  Value* position_ = nullptr;   // The address of the present group's entry there.
  Value* unfinished_ = nullptr;
};

}  // namespace

llvm::Function& declare_entry(llvm::Module& module) {
  llvm::IRBuilder<> types(module.getContext());
  llvm::Type* pointer = types.getPtrTy();
  auto* type = llvm::FunctionType::get(
      types.getVoidTy(), {pointer, pointer, pointer, pointer, types.getInt32Ty()}, false);
  return *llvm::Function::Create(type, llvm::GlobalValue::ExternalLinkage, entry_name, module);
}

uint64_t build_block_entry(llvm::Function& kernel, uint64_t local_bytes, const kernel::Facts& facts,
                           Layout layout) {
  return EntryBuilder(kernel, local_bytes).build(facts, layout);
}

}  // namespace cuvee::cpu
