// At a barrier a group of lanes saves its live values and returns. When it resumes it loads them
// again, or recomputes those that follow cheaply from its number and the kernel's arguments.
#include "device/cpu/simd/barriers.hpp"

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/CFG.h>
#include <llvm/Transforms/Utils/SSAUpdater.h>

#include "device/cpu/primitives.hpp"
#include "device/cpu/simd/shapes.hpp"
#include "support/ir.hpp"

namespace cuvee::cpu {
namespace {

using llvm::BasicBlock;
using llvm::Value;

constexpr llvm::Align frame_alignment = llvm::Align::Constant<64>();
constexpr size_t most_recomputed_instructions = 16;

/// A barrier is an empty block between two others, so that a value is live across it or not.
using Barriers = llvm::SetVector<BasicBlock*>;

Barriers isolate(llvm::Function& function, llvm::StringRef callee) {
  Barriers barriers;
  for (llvm::CallInst* call : collect<llvm::CallInst>(function)) {
    if (callee_name(*call) != callee) continue;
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

/// The blocks that are reached from `first` before any barrier is passed, among the `allowed`.
template <class Test>
llvm::SetVector<BasicBlock*> up_to_barriers(BasicBlock* first, const Barriers& barriers,
                                            Test allowed) {
  llvm::SetVector<BasicBlock*> reached;
  reached.insert(first);
  for (size_t index = 0; index < reached.size(); ++index) {
    if (barriers.contains(reached[index])) continue;
    for (BasicBlock* after : llvm::successors(reached[index])) {
      if (allowed(after)) reached.insert(after);
    }
  }
  return reached;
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
  const auto fresh =
      up_to_barriers(home, barriers, [&](BasicBlock* block) { return live.contains(block); });
  std::vector<Crossing> crossings;
  for (BasicBlock* block : live) {
    if (barriers.contains(block)) crossings.push_back({block, fresh.contains(block)});
  }
  return crossings;
}

using Recipe = llvm::SetVector<llvm::Instruction*>;

/// Adds the scalar instructions that compute a value from parameters alone, each after its
/// operands.
bool find_recipe(Value* value, Recipe& recipe, size_t depth = 0) {
  auto* instruction = llvm::dyn_cast<llvm::Instruction>(value);
  if (!instruction || recipe.contains(instruction)) return true;
  if (llvm::isa<llvm::LoadInst>(instruction)) {
    if (!reads_launch_state(*instruction)) return false;
  } else if (!llvm::isa<llvm::BinaryOperator, llvm::CastInst, llvm::GetElementPtrInst,
                        llvm::CmpInst>(instruction) ||
             (instruction->isIntDivRem() &&
              !llvm::isa<llvm::Constant>(instruction->getOperand(1)))) {
    return false;
  }
  if (instruction->getType()->isVectorTy() || depth > most_recomputed_instructions) return false;
  for (Value* operand : instruction->operands()) {
    if (!find_recipe(operand, recipe, depth + 1)) return false;
  }
  recipe.insert(instruction);
  return recipe.size() <= most_recomputed_instructions;
}

Value* follow(const Recipe& recipe, llvm::IRBuilder<>& builder) {
  llvm::DenseMap<Value*, Value*> copies;
  for (llvm::Instruction* original : recipe) {
    llvm::Instruction* copy = builder.Insert(original->clone());
    for (llvm::Use& operand : copy->operands())
      operand.set(copies.lookup_or(operand.get(), operand.get()));
    copies[original] = copy;
  }
  return copies[recipe.back()];
}

/// Whether no barrier depends on a branch that groups may take differently.
bool barriers_are_unconditional(const Structure& structure, const Barriers& barriers) {
  const auto has_barrier = [&](const Node* node) {
    return llvm::any_of(barriers, [&](const BasicBlock* barrier) {
      return node->loop ? node->loop->contains(barrier) : node->block == barrier;
    });
  };
  return llvm::none_of(structure.nodes(), [&](const Node& node) {
    return node.diverges && ((node.loop && has_barrier(&node)) ||
                             llvm::any_of(structure.region_of(node), has_barrier));
  });
}

/// Groups in unison get a copy of the code for each position, and those may overlap.
bool copies_stay_small(llvm::Function& function, const Barriers& barriers) {
  size_t total = 0;
  for (BasicBlock* barrier : barriers) {
    for (const BasicBlock* block :
         up_to_barriers(barrier->getSingleSuccessor(), barriers, [](auto) { return true; })) {
      total += block->size();
    }
  }
  return total <= 2 * size_t{function.getInstructionCount()} + 500;
}

class Splitter {
 public:
  Splitter(llvm::Function& kernel, uint64_t local_bytes)
      : builder_(kernel.getContext()),
        steps_{.frame_bytes = local_bytes},
        barriers_(isolate(kernel, primitive::barrier)),
        yields_(isolate(kernel, primitive::yield)) {
    steps_.positions = Steps::start + barriers_.size();
    steps_.in_unison = true;
    if (!barriers_.empty() || !yields_.empty()) find_live_values(kernel);
    move_into_step(kernel);
  }

  Steps run() {
    // Recomputing first, while the recipes' operands are still the original ones.
    for (LiveValue& live : live_) define_at_resumes(live);
    for (const LiveValue& live : live_) rewrite_uses(live);
    steps_.frame_bytes = llvm::alignTo(steps_.frame_bytes, frame_alignment);
    return steps_;
  }

 private:
  struct LiveValue {
    llvm::Instruction* value;
    std::vector<Crossing> crossings;
    bool is_common;
    std::vector<std::pair<BasicBlock*, Value*>> resumed;
  };

  void find_live_values(llvm::Function& kernel) {
    // The analysis of lanes serves for groups too, with the group's number as what varies.
    Structure structure(kernel);
    const Shapes shapes(kernel, structure, 1, false, [](const llvm::Argument& parameter) {
      return parameter.getArgNo() == group_parameter || parameter.getArgNo() == frame_parameter;
    });
    steps_.in_unison =
        barriers_are_unconditional(structure, barriers_) && copies_stay_small(kernel, barriers_);
    // Groups that are not in unison go on after one round, wherever the others are.
    if (steps_.in_unison) barriers_.insert_range(yields_);
    const auto is_yield = [&](const Crossing& each) { return yields_.contains(each.barrier); };
    for (llvm::Instruction* value : collect(kernel)) {
      if (llvm::isa<llvm::AllocaInst>(value)) continue;
      std::vector<Crossing> crossings = crossings_of(*value, barriers_);
      if (crossings.empty()) continue;
      const bool is_common =
          steps_.in_unison && shapes.of(value).is_uniform() && llvm::none_of(crossings, is_yield);
      live_.push_back({value, std::move(crossings), is_common});
    }
  }

  void move_into_step(llvm::Function& kernel) {
    llvm::SmallVector<llvm::Type*> types(kernel.getFunctionType()->params());
    types.append({builder_.getInt32Ty(), builder_.getPtrTy(), builder_.getPtrTy()});
    llvm::Function* step = steps_.step =
        llvm::Function::Create(llvm::FunctionType::get(builder_.getInt32Ty(), types, false),
                               llvm::GlobalValue::InternalLinkage, "step", kernel.getParent());
    BasicBlock* dispatch = BasicBlock::Create(kernel.getContext(), "", step);
    BasicBlock* body = &kernel.getEntryBlock();
    for (llvm::AllocaInst* scratch : collect<llvm::AllocaInst>(kernel))
      scratch->moveBefore(*dispatch, dispatch->end());
    step->splice(step->end(), &kernel);
    for (llvm::Argument& parameter : kernel.args())
      parameter.replaceAllUsesWith(step->getArg(parameter.getArgNo()));
    kernel.eraseFromParent();

    const auto leave = [&](llvm::Instruction* end, uint32_t next) {
      replace_and_erase(end, llvm::IRBuilder<>(end).CreateRet(builder_.getInt32(next)));
    };
    for (llvm::ReturnInst* end : collect<llvm::ReturnInst>(*step)) leave(end, Steps::finished);
    builder_.SetInsertPoint(dispatch);
    llvm::SwitchInst* choice = builder_.CreateSwitch(step->getArg(Steps::position), body);
    uint32_t position = Steps::start;
    for (BasicBlock* barrier : barriers_) {
      resumes_[barrier] = barrier->getSingleSuccessor();
      choice->addCase(builder_.getInt32(++position), resumes_[barrier]);
      leave(barrier->getTerminator(), position);
    }
  }

  void define_at_resumes(LiveValue& live) {
    Recipe recipe;
    const bool recomputed = find_recipe(live.value, recipe);
    llvm::Type* type = live.value->getType();
    const llvm::DataLayout& layout = live.value->getDataLayout();
    const llvm::Align alignment = std::min(frame_alignment, layout.getABITypeAlign(type));
    uint64_t& used = live.is_common ? steps_.common_bytes : steps_.frame_bytes;
    const uint64_t offset = llvm::alignTo(used, alignment);
    if (!recomputed) used = offset + layout.getTypeAllocSize(type);
    const auto slot = [&](unsigned common_buffer) {
      return builder_.CreatePtrAdd(
          steps_.step->getArg(live.is_common ? common_buffer : unsigned{frame_parameter}),
          builder_.getInt64(offset));
    };
    for (const auto& [barrier, is_new] : live.crossings) {
      if (is_new && !recomputed) {
        builder_.SetInsertPoint(barrier->getTerminator());
        builder_.CreateAlignedStore(live.value, slot(Steps::common_after), alignment);
      }
      BasicBlock* resume = resumes_[barrier];
      builder_.SetInsertPoint(resume, resume->begin());
      live.resumed.emplace_back(
          resume, recomputed
                      ? follow(recipe, builder_)
                      : builder_.CreateAlignedLoad(type, slot(Steps::common_before), alignment));
    }
  }

  static void rewrite_uses(const LiveValue& live) {
    llvm::SSAUpdater versions;
    versions.Initialize(live.value->getType(), "");
    for (const auto& [block, version] : live.resumed) versions.AddAvailableValue(block, version);
    versions.AddAvailableValue(live.value->getParent(), live.value);
    for (llvm::Use* use : llvm::to_vector(llvm::make_pointer_range(live.value->uses()))) {
      use->set(versions.GetValueAtEndOfBlock(block_of_use(*use)));
    }
  }

  llvm::IRBuilder<> builder_;
  Steps steps_;
  Barriers barriers_;  // In the end with the yields that are kept.
  Barriers yields_;
  std::vector<LiveValue> live_;
  llvm::DenseMap<BasicBlock*, BasicBlock*> resumes_;
};

}  // namespace

Steps split_at_barriers(llvm::Function& kernel, uint64_t local_bytes) {
  return Splitter(kernel, local_bytes).run();
}

}  // namespace cuvee::cpu
