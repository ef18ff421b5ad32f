// A block runs in rounds, in each of which every group of lanes takes one step, so all have reached
// a barrier before any passes it. Groups in unison need no bookkeeping: each position has a loop of
// its own over them, out of which LLVM can hoist what they have in common. Groups that yield on the
// way get more steps before the round ends.
#include "device/cpu/simd/block.hpp"

#include <llvm/ADT/DepthFirstIterator.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "device/cpu/primitives.hpp"
#include "support/ir.hpp"

namespace cuvee::cpu {
namespace {

using llvm::BasicBlock;
using llvm::Value;

class BlockWriter {
 public:
  BlockWriter(const Steps& steps, const kernel::Facts& facts, Layout layout)
      : steps_(steps),
        entry_(declare_entry(*steps.step->getParent())),
        builder_(new_block()),
        groups_(group_count(builder_, entry_.getArg(1), facts, layout)),
        most_groups_(facts.knows_block() ? llvm::cast<llvm::ConstantInt>(groups_)->getZExtValue()
                                         : most_threads_per_block / layout.lanes),
        rows_(layout.sweeps ? facts.block[1] * facts.block[2] : 0),
        frame_stride_(dispatch_of(*steps.step).getNumCases() == 0 ? 0 : steps.frame_bytes),
        common_before_(buffer(steps.common_bytes)),
        common_after_(buffer(steps.common_bytes)) {}

  uint64_t write() {
    rows_ != 0 ? write_sweep() : steps_.in_unison ? write_in_unison() : write_independently();
    for (llvm::CallInst* call : calls_) {
      llvm::InlineFunctionInfo unused;
      llvm::InlineFunction(*call, unused, false, nullptr, false);
    }
    for (llvm::Function* step : narrowed_) step->eraseFromParent();
    steps_.step->eraseFromParent();
    // A block runs on one thread, and reaches these only through the parameters.
    for (unsigned index = 0; index < 4; ++index)
      entry_.addParamAttr(index, llvm::Attribute::NoAlias);
    return frame_stride_ == 0 ? steps_.frame_bytes : frame_stride_ * most_groups_;
  }

 private:
  BasicBlock* new_block() { return BasicBlock::Create(entry_.getContext(), "", &entry_); }

  llvm::AllocaInst* variable(llvm::Type* type) {
    BasicBlock& first = entry_.getEntryBlock();
    return llvm::IRBuilder<>(&first, first.begin()).CreateAlloca(type);
  }

  llvm::AllocaInst* buffer(uint64_t bytes) {
    llvm::AllocaInst* memory = variable(llvm::ArrayType::get(builder_.getInt8Ty(), bytes));
    memory->setAlignment(llvm::Align(64));
    return memory;
  }

  static llvm::SwitchInst& dispatch_of(llvm::Function& step) {
    return *llvm::cast<llvm::SwitchInst>(step.getEntryBlock().getTerminator());
  }

  /// The count is at least 1.
  void repeat(Value* count, const std::function<void(Value* index)>& body) {
    BasicBlock* before = builder_.GetInsertBlock();
    BasicBlock* top = new_block();
    builder_.CreateBr(top);
    builder_.SetInsertPoint(top);
    llvm::PHINode* index = builder_.CreatePHI(builder_.getInt32Ty(), 2);
    body(index);
    Value* following = builder_.CreateAdd(index, builder_.getInt32(1), "", true, true);
    index->addIncoming(builder_.getInt32(0), before);
    index->addIncoming(following, builder_.GetInsertBlock());
    BasicBlock* after = new_block();
    builder_.CreateCondBr(builder_.CreateICmpULT(following, count), top, after);
    builder_.SetInsertPoint(after);
  }

  void write_sweep() {
    static_assert(offsetof(BlockState, block_index) == 0);
    Value* state = entry_.getArg(1);
    Value* first = builder_.CreateLoad(builder_.getInt32Ty(), state);
    Value* groups_in_row = builder_.getInt32(most_groups_ / rows_);
    repeat(builder_.getInt32(rows_), [&](Value* row) {
      repeat(entry_.getArg(4), [&](Value* block) {
        builder_.CreateStore(builder_.CreateAdd(first, block), state);
        repeat(groups_in_row, [&](Value* group) {
          take_step(*steps_.step,
                    builder_.CreateNUWAdd(builder_.CreateNUWMul(row, groups_in_row), group),
                    builder_.getInt32(Steps::start));
        });
      });
    });
    builder_.CreateRetVoid();
  }

  Value* take_step(llvm::Function& step, Value* group, Value* position) {
    Value* offset = builder_.CreateMul(builder_.CreateZExt(group, builder_.getInt64Ty()),
                                       builder_.getInt64(frame_stride_));
    return calls_.emplace_back(
        builder_.CreateCall(&step, {entry_.getArg(1), entry_.getArg(2), group, entry_.getArg(0),
                                    builder_.CreatePtrAdd(entry_.getArg(3), offset), position,
                                    common_before_, common_after_}));
  }

  void write_in_unison() {
    std::vector<BasicBlock*> rounds(steps_.positions + 1);
    std::ranges::generate(rounds, [&] { return new_block(); });
    builder_.CreateBr(rounds[Steps::start]);
    for (uint32_t position = Steps::start; position <= steps_.positions; ++position) {
      builder_.SetInsertPoint(rounds[position]);
      const Reach reach = reach_of(position);
      Value* next = nullptr;
      if (reach.within.size() > 1) {
        next = take_turns(narrow(reach.within), position, steps_.positions);
      } else {
        repeat(groups_, [&](Value* group) {
          next = take_step(*steps_.step, group, builder_.getInt32(position));
        });
      }
      builder_.CreateMemCpy(common_before_, common_before_->getAlign(), common_after_,
                            common_after_->getAlign(), steps_.common_bytes);
      llvm::SwitchInst* choice = builder_.CreateSwitch(
          next, rounds[reach.after.empty() ? Steps::finished : reach.after[0]]);
      for (size_t index = 1; index < reach.after.size(); ++index)
        choice->addCase(builder_.getInt32(reach.after[index]), rounds[reach.after[index]]);
    }
    builder_.SetInsertPoint(rounds[Steps::finished]);
    builder_.CreateRetVoid();
  }

  using Positions = llvm::SetVector<uint32_t>;

  /// Where a round's steps may begin, and where the next round may.
  struct Reach {
    Positions within;
    Positions after;
  };

  Reach reach_of(uint32_t position) {
    Reach reach;
    reach.within.insert(position);
    for (size_t index = 0; index < reach.within.size(); ++index) {
      for (const BasicBlock* block :
           llvm::depth_first(code_at(*steps_.step, reach.within[index]))) {
        const auto* end = llvm::dyn_cast<llvm::ReturnInst>(block->getTerminator());
        if (!end) continue;
        const uint32_t next = llvm::cast<llvm::ConstantInt>(end->getReturnValue())->getZExtValue();
        (next > steps_.positions ? reach.within : reach.after).insert(next);
      }
    }
    return reach;
  }

  BasicBlock* code_at(llvm::Function& step, uint32_t position) {
    return dispatch_of(step).findCaseValue(builder_.getInt32(position))->getCaseSuccessor();
  }

  /// A copy of the step that can begin only at these positions.
  llvm::Function& narrow(const Positions& positions) {
    llvm::ValueToValueMapTy unused;
    llvm::Function& step = *narrowed_.emplace_back(llvm::CloneFunction(steps_.step, unused));
    llvm::SwitchInst& old = dispatch_of(step);
    llvm::SwitchInst* choice =
        llvm::IRBuilder<>(&old).CreateSwitch(old.getCondition(), code_at(step, positions[0]));
    for (const uint32_t position : llvm::drop_begin(positions))
      choice->addCase(builder_.getInt32(position), code_at(step, position));
    old.eraseFromParent();
    return step;
  }

  /// Steps each group from `first` until its position is at most `last_stop`, and returns one of
  /// those positions.
  Value* take_turns(llvm::Function& step, uint32_t first, uint32_t last_stop) {
    llvm::Type* word = builder_.getInt32Ty();
    Value* positions = buffer(most_groups_ * sizeof(uint32_t));
    Value* unfinished = variable(word);
    Value* latest = variable(word);
    builder_.CreateAlignedStore(builder_.CreateVectorSplat(most_groups_, builder_.getInt32(first)),
                                positions, llvm::Align(4));
    BasicBlock* round = new_block();
    builder_.CreateBr(round);
    builder_.SetInsertPoint(round);
    builder_.CreateStore(builder_.getInt32(0), unfinished);
    repeat(groups_, [&](Value* group) {
      Value* slot = builder_.CreateGEP(word, positions, group);
      Value* position = builder_.CreateLoad(word, slot);
      BasicBlock* running = new_block();
      BasicBlock* after = new_block();
      builder_.CreateCondBr(builder_.CreateIsNull(position), after, running);
      builder_.SetInsertPoint(running);
      Value* next = take_step(step, group, position);
      builder_.CreateStore(next, latest);
      next = builder_.CreateSelect(builder_.CreateICmpUGT(next, builder_.getInt32(last_stop)), next,
                                   builder_.getInt32(0));
      builder_.CreateStore(next, slot);
      builder_.CreateStore(builder_.CreateOr(builder_.CreateLoad(word, unfinished), next),
                           unfinished);
      builder_.CreateBr(after);
      builder_.SetInsertPoint(after);
    });
    BasicBlock* done = new_block();
    builder_.CreateCondBr(builder_.CreateIsNull(builder_.CreateLoad(word, unfinished)), done,
                          round);
    builder_.SetInsertPoint(done);
    return builder_.CreateLoad(word, latest);
  }

  void write_independently() {
    take_turns(*steps_.step, Steps::start, Steps::finished);
    builder_.CreateRetVoid();
  }

  const Steps& steps_;
  llvm::Function& entry_;
  llvm::IRBuilder<> builder_;
  Value* groups_;
  uint64_t most_groups_;
  uint32_t rows_;  // 0 unless it sweeps.
  uint64_t
      frame_stride_;  // 0 if there is one step, after which the next group may reuse the frame.
  llvm::AllocaInst* common_before_;
  llvm::AllocaInst* common_after_;
  std::vector<llvm::CallInst*> calls_;
  std::vector<llvm::Function*> narrowed_;
};

}  // namespace

llvm::Function& declare_entry(llvm::Module& module) {
  llvm::IRBuilder<> types(module.getContext());
  llvm::Type* pointer = types.getPtrTy();
  auto* type = llvm::FunctionType::get(
      types.getVoidTy(), {pointer, pointer, pointer, pointer, types.getInt32Ty()}, false);
  return *llvm::Function::Create(type, llvm::GlobalValue::ExternalLinkage, entry_name, module);
}

uint64_t build_block_entry(const Steps& steps, const kernel::Facts& facts, Layout layout) {
  return BlockWriter(steps, facts, layout).write();
}

}  // namespace cuvee::cpu
