// The vector forms of ordinary instructions. A value with a base has that computed in scalar code,
// and needs a vector only if its shape is not exact.
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicInst.h>

#include "device/cpu/lower_state.hpp"
#include "device/cpu/primitives.hpp"
#include "device/cpu/simd/lanes.hpp"
#include "support/ir.hpp"

namespace cuvee::cpu {
namespace {

Value* compute_base(Lanes& lanes, llvm::Instruction& instruction) {
  llvm::SmallVector<Value*> operands;
  for (Value* operand : instruction.operands()) operands.push_back(lanes.base(operand));
  const Shape shape = lanes.shapes.of(&instruction);
  // Its bits are disjoint only in the active lanes, and lane 0 need not be one.
  if (const auto* disjoint = llvm::dyn_cast<llvm::PossiblyDisjointInst>(&instruction);
      disjoint && disjoint->isDisjoint()) {
    return lanes.builder.CreateAdd(operands[0], operands[1]);
  }
  if (llvm::isa<llvm::ZExtInst>(instruction) && shape.certainty == Shape::addressing) {
    return extend_index(lanes, operands[0], false, shape.stride);
  }
  return lanes.copy(instruction, operands);
}

Value* widen_call(Lanes& lanes, llvm::CallInst& call) {
  llvm::IRBuilder<>& builder = lanes.builder;
  const llvm::Function& callee = *call.getCalledFunction();
  llvm::Type* result = lanes.widen(call.getType());
  const llvm::Intrinsic::ID id = callee.getIntrinsicID();
  const bool is_ours = !callee.isDeclaration();
  if (!is_ours && !primitive::is_elementwise(callee.getName()) &&
      (!llvm::isTriviallyVectorizable(id) || result->isStructTy())) {
    return nullptr;
  }
  llvm::SmallVector<Value*> arguments;
  for (const auto& [index, argument] : llvm::enumerate(call.args())) {
    const bool scalar = is_ours
                            ? index < state_parameters
                            : id && llvm::isVectorIntrinsicWithScalarOpAtArg(id, index, nullptr);
    if (scalar && !lanes.shapes.of(argument).is_uniform()) return nullptr;
    arguments.push_back(scalar ? lanes.base(argument) : lanes.vector(argument));
  }
  if (is_ours) {
    arguments.push_back(lanes.mask);
    return call_external(builder, vector_name(callee), result, arguments);
  }
  if (!id) return call_pure(builder, callee.getName() + ".vector", result, arguments);
  // The flag that makes zero or the least integer poison holds only for active lanes.
  if (id == llvm::Intrinsic::ctlz || id == llvm::Intrinsic::cttz || id == llvm::Intrinsic::abs) {
    arguments[1] = builder.getFalse();
  }
  return builder.CreateIntrinsic(result, id, arguments);
}

Value* widen_binary(Lanes& lanes, llvm::BinaryOperator& operation) {
  Value* right = lanes.vector(operation.getOperand(1));
  if (operation.isIntDivRem() && !lanes.shapes.of(operation.getOperand(1)).is_uniform()) {
    right = lanes.blend(lanes.mask, right, llvm::ConstantInt::get(right->getType(), 1));
  }
  return lanes.builder.CreateBinOp(operation.getOpcode(), lanes.vector(operation.getOperand(0)),
                                   right);
}

Value* widen_address(Lanes& lanes, llvm::GetElementPtrInst& address) {
  llvm::SmallVector<Value*> operands;
  for (Value* operand : address.operands()) {
    operands.push_back(lanes.shapes.of(operand).is_uniform() ? lanes.base(operand)
                                                             : lanes.vector(operand));
  }
  return lanes.builder.CreateGEP(address.getSourceElementType(), operands[0],
                                 llvm::ArrayRef(operands).drop_front());
}

/// Members of structs, arrays and short vectors are all members of a struct of vectors.
Value* widen_member_access(Lanes& lanes, llvm::Instruction& instruction) {
  llvm::SmallVector<unsigned> path;
  if (auto* extract = llvm::dyn_cast<llvm::ExtractValueInst>(&instruction)) {
    llvm::append_range(path, extract->indices());
  } else if (auto* insert = llvm::dyn_cast<llvm::InsertValueInst>(&instruction)) {
    llvm::append_range(path, insert->indices());
  } else if (auto* index = llvm::dyn_cast<llvm::ConstantInt>(
                 instruction.getOperand(instruction.getNumOperands() - 1))) {
    path.push_back(index->getZExtValue());
  } else {
    return nullptr;
  }
  Value* whole = lanes.vector(instruction.getOperand(0));
  if (llvm::isa<llvm::ExtractValueInst, llvm::ExtractElementInst>(instruction)) {
    return lanes.builder.CreateExtractValue(whole, path);
  }
  return lanes.builder.CreateInsertValue(whole, lanes.vector(instruction.getOperand(1)), path);
}

/// Null if the instruction has no vector form.
Value* compute_vector(Lanes& lanes, llvm::Instruction& instruction) {
  llvm::IRBuilder<>& builder = lanes.builder;
  const auto operand = [&](unsigned index) { return lanes.vector(instruction.getOperand(index)); };
  if (llvm::isa<llvm::ExtractValueInst, llvm::InsertValueInst, llvm::ExtractElementInst,
                llvm::InsertElementInst>(instruction)) {
    return widen_member_access(lanes, instruction);
  }
  auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
  if (call && !call->getCalledFunction()->isDeclaration()) return widen_call(lanes, *call);
  if (llvm::any_of(instruction.operand_values(),
                   [](Value* value) { return value->getType()->isVectorTy(); })) {
    return nullptr;
  }
  if (call) return widen_call(lanes, *call);
  if (auto* operation = llvm::dyn_cast<llvm::BinaryOperator>(&instruction))
    return widen_binary(lanes, *operation);
  if (auto* address = llvm::dyn_cast<llvm::GetElementPtrInst>(&instruction))
    return widen_address(lanes, *address);
  if (auto* cast = llvm::dyn_cast<llvm::CastInst>(&instruction)) {
    return builder.CreateCast(cast->getOpcode(), operand(0), lanes.widen(cast->getType()));
  }
  if (auto* comparison = llvm::dyn_cast<llvm::CmpInst>(&instruction)) {
    return builder.CreateCmp(comparison->getPredicate(), operand(0), operand(1));
  }
  switch (instruction.getOpcode()) {
    case llvm::Instruction::Select:
      return lanes.blend(operand(0), operand(1), operand(2));
    case llvm::Instruction::FNeg:
      return builder.CreateFNeg(operand(0));
    case llvm::Instruction::Freeze:
      return builder.CreateFreeze(operand(0));
    default:
      return nullptr;
  }
}

}  // namespace

Value* extend_index(Lanes& lanes, Value* first, bool is_signed, int64_t stride) {
  llvm::IRBuilder<>& builder = lanes.builder;
  if (is_signed || stride <= 0)
    return builder.CreateIntCast(first, builder.getInt64Ty(), is_signed);
  const int64_t span = stride * (lanes.count - 1);
  Value* last =
      builder.CreateZExt(builder.CreateAdd(first, builder.getInt32(span)), builder.getInt64Ty());
  return builder.CreateSub(last, builder.getInt64(span));
}

void widen_instruction(Lanes& lanes, llvm::Instruction& instruction) {
  auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
  if (call && widen_primitive(lanes, *call)) return;
  const Shape shape = lanes.shapes.of(&instruction);
  if (shape.has_base()) lanes.set_base(&instruction, compute_base(lanes, instruction));
  if (shape.certainty == Shape::exact) return;

  if (auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction)) return widen_load(lanes, *load);
  if (auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction))
    return widen_store(lanes, *store);
  if (instruction.isAtomic()) return widen_atomic(lanes, instruction);
  if (Value* vector = compute_vector(lanes, instruction))
    return lanes.set_vector(&instruction, vector);
  lanes.replicate(instruction);
}

}  // namespace cuvee::cpu
