#include "autodiff/tangent.hpp"

#include "autodiff/emit.hpp"
#include "autodiff/rules.hpp"
#include "autodiff/shuffles.hpp"

namespace cuvee::autodiff {
namespace {

class Tangents {
 public:
  Tangents(const Analysis& analysis, const Activity& activity, const Shadows& shadows)
      : analysis_(analysis),
        activity_(activity),
        shadows_(shadows),
        builder_(analysis.kernel.getContext()) {}

  void run() {
    std::vector<llvm::Instruction*> in_order;
    for (const kernel::Node& node : analysis_.structure.nodes()) {
      if (!node.loop) llvm::append_range(in_order, llvm::make_pointer_range(*node.block));
    }
    std::vector<llvm::PHINode*> phis;
    for (llvm::Instruction* instruction : in_order) {
      auto* phi = llvm::dyn_cast<llvm::PHINode>(instruction);
      const bool is_active =
          instruction->getType()->isFloatingPointTy() && activity_.is_active(instruction);
      if (instruction->isTerminator()) continue;
      builder_.SetInsertPoint(phi ? phi : instruction->getNextNode());
      builder_.SetCurrentDebugLocation(instruction->getDebugLoc());
      if (phi && is_active) {
        tangents_[phis.emplace_back(phi)] =
            builder_.CreatePHI(derivative_type(phi->getType()), phi->getNumIncomingValues());
      } else if (shadows_.of(*instruction).address) {
        access(*instruction);
      } else if (is_active) {
        Value* tangent = differentiate(*instruction);
        tangents_[instruction] = tangent;
      }
    }
    for (llvm::PHINode* phi : phis) {
      for (const auto& [value, block] : llvm::zip(phi->incoming_values(), phi->blocks())) {
        builder_.SetInsertPoint(block->getTerminator());
        llvm::cast<llvm::PHINode>(tangents_.lookup(phi))->addIncoming(of(value), block);
      }
    }
    llvm::BasicBlock& entry = analysis_.kernel.getEntryBlock();
    builder_.SetInsertPoint(entry.getTerminator());
    for (llvm::AllocaInst* local : collect<llvm::AllocaInst>(analysis_.kernel))
      local->moveBefore(entry.begin());
    builder_.SetInsertPoint(&entry, entry.getFirstNonPHIOrDbgOrAlloca());
    shadows_.clear(builder_);
  }

 private:
  Value* of(Value* value) {
    llvm::Type* type = derivative_type(value->getType());
    if (!activity_.is_active(value)) return llvm::Constant::getNullValue(type);
    const auto* argument = llvm::dyn_cast<llvm::Argument>(value);
    return argument ? builder_.CreateFPCast(analysis_.twin(argument->getArgNo()), type)
                    : tangents_.lookup(value);
  }

  Value* differentiate(llvm::Instruction& instruction) {
    if (llvm::isa<llvm::SelectInst>(instruction)) {
      return builder_.CreateSelect(instruction.getOperand(0), of(instruction.getOperand(1)),
                                   of(instruction.getOperand(2)));
    }
    llvm::SmallVector<Value*> values(llvm::make_range(
        instruction.value_op_begin(), instruction.value_op_begin() + operand_count(instruction)));
    if (is_shuffle(instruction)) {
      return shuffle_like(builder_, llvm::cast<llvm::CallInst>(instruction),
                          {values[0], values[2], values[3]}, of(values[1]));
    }
    values.push_back(&instruction);
    llvm::Type* type = derivative_type(instruction.getType());
    Value* total = llvm::Constant::getNullValue(type);
    for (unsigned index = 0; index + 1 < values.size(); ++index) {
      if (!is_differentiable_in(instruction, index) || !activity_.is_active(values[index]))
        continue;
      Value* factor = builder_.CreateFPCast(of(values[index]), type);
      total = add(builder_, total, apply_rule(builder_, instruction, index, values, factor, false));
    }
    return total;
  }

  /// The same access, to the shadow.
  void access(llvm::Instruction& original) {
    const Shadows::Place place = shadows_.of(original);
    llvm::Type* type = original.getAccessType();
    const bool loads = llvm::isa<llvm::LoadInst>(original);
    const Variable loaded(builder_, llvm::Constant::getNullValue(type));
    const auto emit = [&] {
      llvm::Instruction* copy = original.clone();
      copy->dropUnknownNonDebugMetadata();
      const bool stores = llvm::isa<llvm::StoreInst>(original);
      copy->setOperand(stores ? 1 : 0, place.address);
      if (!loads) {
        copy->setOperand(stores ? 0 : 1,
                         type->isIntegerTy()
                             ? llvm::Constant::getNullValue(type)
                             : builder_.CreateFPCast(of(written_value(original)), type));
      }
      builder_.Insert(copy);
      if (loads) loaded.set(builder_, copy);
    };
    place.exists ? emit_if(builder_, place.exists, emit) : emit();
    if (loads)
      tangents_[&original] = builder_.CreateFPCast(loaded.get(builder_), derivative_type(type));
  }

  const Analysis& analysis_;
  const Activity& activity_;
  const Shadows& shadows_;
  llvm::IRBuilder<> builder_;
  llvm::DenseMap<const Value*, Value*> tangents_;
};

}  // namespace

void add_tangents(const Analysis& analysis, const Activity& activity, const Shadows& shadows) {
  Tangents(analysis, activity, shadows).run();
}

}  // namespace cuvee::autodiff
