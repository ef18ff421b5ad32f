// Away from an array's edges, a clamped index just counts up and a bounds test is the same in all
// lanes. Values that follow from the thread's indices and the arguments can be tested for that on
// entry. In the second body they are then plainly linear, so its accesses need no checks or masks.
#include "device/cpu/simd/interior.hpp"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Support/KnownBits.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "device/cpu/lower_state.hpp"
#include "device/cpu/primitives.hpp"
#include "support/ir.hpp"

namespace cuvee::cpu {
namespace {

using llvm::Value;

/// In instructions. A larger kernel spends little of its time on indices.
constexpr size_t largest_kernel = 1500;

bool is_lane(const Value& value) { return callee_name(value) == primitive::lane; }

class Interior {
 public:
  Interior(llvm::Function& kernel, const Shapes& shapes) : kernel_(kernel), shapes_(shapes) {
    for (llvm::Instruction* instruction : collect(kernel)) {
      const auto* branch = llvm::dyn_cast<llvm::BranchInst>(instruction);
      auto* condition = branch && branch->isConditional()
                            ? llvm::dyn_cast<llvm::Instruction>(branch->getCondition())
                            : nullptr;
      if (condition && !shapes.of(condition).is_uniform() && compares_lines(condition) &&
          is_known_on_entry(condition)) {
        tests_.insert(condition);
      }
      if (bends(instruction)) indices_.push_back(instruction);
    }
  }

  /// One test alone, as in `if (i < n)`, costs less than a second body takes to compile.
  bool is_worthwhile() const {
    return tests_.size() > 1 || (!indices_.empty() && llvm::any_of(collect(kernel_), [&](auto* at) {
             const Value* address = address_of(*at);
             return address && shapes_.of(address).certainty == Shape::likely;
           }));
  }

  void add_body() {
    llvm::ValueToValueMapTy copies;
    llvm::SmallVector<llvm::BasicBlock*> body;
    for (llvm::BasicBlock* block : llvm::to_vector(llvm::make_pointer_range(kernel_)))
      copies[block] = body.emplace_back(llvm::CloneBasicBlock(block, copies, "", &kernel_));
    llvm::remapInstructionsInBlocks(body, copies);

    llvm::BasicBlock* general = &kernel_.getEntryBlock();
    llvm::IRBuilder<> builder(
        llvm::BasicBlock::Create(kernel_.getContext(), "", &kernel_, general));
    Value* lane = lane_in_vector(builder, shapes_.lanes());
    Values in_own_lane;
    Values in_first_lane;
    Value* holds = builder.getTrue();
    for (llvm::Instruction* value : llvm::concat<llvm::Instruction* const>(indices_, tests_)) {
      const int64_t stride = shapes_.of(value).stride;
      const auto is_line = [&](const Value* arm) { return shapes_.of(arm).stride == stride; };
      const auto arms =
          llvm::drop_begin(value->operand_values(), llvm::isa<llvm::SelectInst>(value));
      Value* assumed = nullptr;
      if (stride != 0 && llvm::isa<llvm::SelectInst, llvm::MinMaxIntrinsic>(value) &&
          is_line(*arms.begin()) != is_line(*std::next(arms.begin()))) {
        assumed = compute(builder, *llvm::find_if(arms, is_line), lane, in_own_lane);
      } else {
        assumed = builder.CreateFreeze(compute(builder, value, builder.getInt32(0), in_first_lane));
        assumed = builder.CreateAdd(
            assumed,
            builder.CreateMul(builder.CreateZExtOrTrunc(lane, value->getType()),
                              llvm::ConstantInt::get(value->getType(), stride, true, true)));
      }
      holds = builder.CreateAnd(
          builder.CreateICmpEQ(compute(builder, value, lane, in_own_lane), assumed), holds);
      in_own_lane[value] = assumed;
      copies[value]->replaceAllUsesWith(assumed);
    }
    holds = builder.CreateFreeze(holds);
    builder.CreateCondBr(call_external(builder, primitive::all_lanes, builder.getInt1Ty(), holds),
                         body.front(), general);
  }

 private:
  using Values = llvm::DenseMap<const Value*, Value*>;

  bool is_known_on_entry(const Value* value) {
    const auto* instruction = llvm::dyn_cast<llvm::Instruction>(value);
    if (!instruction || is_lane(*value)) return true;
    if (const auto known = known_on_entry_.find(value); known != known_on_entry_.end())
      return known->second;
    const bool is_pure =
        reads_launch_state(*instruction) ||
        llvm::isa<llvm::BinaryOperator, llvm::CastInst, llvm::CmpInst, llvm::SelectInst,
                  llvm::FreezeInst, llvm::GetElementPtrInst, llvm::MinMaxIntrinsic>(instruction);
    const bool result =
        is_pure && llvm::all_of(instruction->operand_values(),
                                [&](const Value* operand) { return is_known_on_entry(operand); });
    return known_on_entry_[value] = result;
  }

  /// Whether this is where an index stops being certainly linear.
  bool bends(const Value* value) {
    const auto& instruction = *llvm::cast<llvm::Instruction>(value);
    const bool chooses =
        llvm::isa<llvm::SelectInst, llvm::MinMaxIntrinsic>(value) || instruction.isIntDivRem() ||
        instruction.isBitwiseLogicOp() ||
        (instruction.isShift() && instruction.getOpcode() != llvm::Instruction::Shl);
    const auto* disjoint = llvm::dyn_cast<llvm::PossiblyDisjointInst>(value);
    // A shuffle's source has an edge in every vector.
    const auto is_shuffle = [](const Value* user) {
      return callee_name(*user) == primitive::shuffle;
    };
    if (llvm::all_of(value->users(), is_shuffle)) return false;
    return chooses && !(disjoint && disjoint->isDisjoint()) && value->getType()->isIntegerTy() &&
           shapes_.of(value).certainty == Shape::likely && is_known_on_entry(value);
  }

  /// Lines cross in one place at most, so few vectors straddle it.
  bool compares_lines(const Value* condition) const {
    const auto* instruction = llvm::dyn_cast<llvm::Instruction>(condition);
    if (!instruction || shapes_.of(condition).is_uniform()) return true;
    const bool compares = llvm::isa<llvm::ICmpInst>(condition);
    if (!compares && !instruction->isBitwiseLogicOp() &&
        !llvm::isa<llvm::SelectInst, llvm::FreezeInst>(condition))
      return false;
    return llvm::all_of(instruction->operand_values(), [&](const Value* operand) {
      if (!compares) return compares_lines(operand);
      // An index that repeats within a warp, as in `lane == 0`, has an edge in every vector.
      return shapes_.of(operand).certainty != Shape::varying && !repeats(operand);
    });
  }

  bool repeats(const Value* value) const {
    return !shapes_.of(value).is_uniform() && value->getType()->isIntegerTy() &&
           llvm::computeKnownBits(value, kernel_.getDataLayout()).getMaxValue().ult(2 * warp_size);
  }

  /// Division has no traps here, so none of this needs the branches that it came after.
  static Value* compute(llvm::IRBuilder<>& builder, Value* value, Value* lane, Values& done) {
    const auto* instruction = llvm::dyn_cast<llvm::Instruction>(value);
    if (!instruction) return value;
    if (is_lane(*value)) return lane;
    if (Value* known = done.lookup(value)) return known;
    llvm::Instruction* copy = instruction->clone();
    copy->dropPoisonGeneratingAnnotations();
    copy->dropUBImplyingAttrsAndMetadata();
    for (llvm::Use& operand : copy->operands()) operand.set(compute(builder, operand, lane, done));
    return done[value] = builder.Insert(copy);
  }

  llvm::Function& kernel_;
  const Shapes& shapes_;
  llvm::DenseMap<const Value*, bool> known_on_entry_;
  std::vector<llvm::Instruction*> indices_;
  llvm::SetVector<llvm::Instruction*> tests_;
};

}  // namespace

bool add_interior_body(llvm::Function& kernel, const Shapes& shapes) {
  const auto is_barrier = [](const llvm::Instruction& instruction) {
    return primitive::is_barrier(callee_name(instruction));
  };
  if (kernel.getInstructionCount() > largest_kernel ||
      llvm::any_of(llvm::instructions(kernel), is_barrier))
    return false;
  Interior interior(kernel, shapes);
  if (!interior.is_worthwhile()) return false;
  interior.add_body();
  run_passes(*kernel.getParent(),
             "function(early-cse,instcombine<no-verify-fixpoint>,mergereturn,loop-simplify,lcssa)");
  return true;
}

}  // namespace cuvee::cpu
