#include "device/cpu/simd/lanes.hpp"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>

#include "device/cpu/lower_state.hpp"

namespace cuvee::cpu {
namespace {

/// How many members a struct, array or short vector has; 0 for anything else.
unsigned member_count(const llvm::Type* type) {
  if (const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type))
    return vector->getNumElements();
  if (type->isArrayTy()) return type->getArrayNumElements();
  return type->isStructTy() ? type->getStructNumElements() : 0;
}

bool is_composite(const llvm::Type* type) { return type->isAggregateType() || type->isVectorTy(); }

llvm::Type* member_type(llvm::Type* type, unsigned index) {
  return type->getContainedType(type->isStructTy() ? index : 0);
}

Value* get_member(llvm::IRBuilder<>& builder, Value* whole, unsigned index) {
  return whole->getType()->isVectorTy() ? builder.CreateExtractElement(whole, index)
                                        : builder.CreateExtractValue(whole, index);
}

template <class MakeMember>
Value* build_members(llvm::IRBuilder<>& builder, llvm::Type* type, MakeMember make) {
  Value* whole = llvm::PoisonValue::get(type);
  for (unsigned index = 0; index < member_count(type); ++index) {
    whole = type->isVectorTy() ? builder.CreateInsertElement(whole, make(index), index)
                               : builder.CreateInsertValue(whole, make(index), index);
  }
  return whole;
}

/// The type with each integer grown to a size that can be addressed, as a vector's lanes must be.
llvm::Type* addressable(llvm::Type* type) {
  if (type->isIntOrIntVectorTy()) {
    return type->getWithNewBitWidth(llvm::PowerOf2Ceil(std::max(8U, type->getScalarSizeInBits())));
  }
  if (!type->isStructTy()) return type;
  return llvm::StructType::get(type->getContext(),
                               llvm::to_vector(llvm::map_range(type->subtypes(), addressable)));
}

Value* resize(llvm::IRBuilder<>& builder, Value* value, llvm::Type* type) {
  if (value->getType() == type) return value;
  if (!type->isStructTy()) return builder.CreateZExtOrTrunc(value, type);
  return build_members(builder, type, [&](unsigned index) {
    return resize(builder, get_member(builder, value, index), member_type(type, index));
  });
}

Value* load_at(llvm::IRBuilder<>& builder, Value* address, llvm::Type* stored, llvm::Type* scalar,
               Value* lane) {
  if (!is_composite(scalar)) {
    llvm::Type* element = stored->getScalarType();
    return resize(builder, builder.CreateLoad(element, builder.CreateGEP(element, address, lane)),
                  scalar);
  }
  return build_members(builder, scalar, [&](unsigned index) {
    return load_at(builder, builder.CreateStructGEP(stored, address, index),
                   member_type(stored, index), member_type(scalar, index), lane);
  });
}

void store_at(llvm::IRBuilder<>& builder, Value* address, llvm::Type* stored, Value* scalar,
              Value* lane) {
  if (!is_composite(scalar->getType())) {
    llvm::Type* element = stored->getScalarType();
    builder.CreateStore(resize(builder, scalar, element),
                        builder.CreateGEP(element, address, lane));
  }
  for (unsigned index = 0; index < member_count(scalar->getType()); ++index) {
    store_at(builder, builder.CreateStructGEP(stored, address, index), member_type(stored, index),
             get_member(builder, scalar, index), lane);
  }
}

}  // namespace

llvm::Type* widen_type(llvm::Type* type, unsigned lanes) {
  if (type->isVoidTy()) return type;
  if (!is_composite(type)) return llvm::FixedVectorType::get(type, lanes);
  llvm::SmallVector<llvm::Type*> members;
  for (unsigned index = 0; index < member_count(type); ++index) {
    members.push_back(widen_type(member_type(type, index), lanes));
  }
  return llvm::StructType::get(type->getContext(), members);
}

bool is_block_private(const Value* address) {
  llvm::SmallVector<const Value*> objects;
  llvm::getUnderlyingObjects(address, objects, nullptr, 0);
  return llvm::all_of(objects, [](const Value* object) {
    const auto* argument = llvm::dyn_cast<llvm::Argument>(object);
    return argument && argument->getArgNo() == shared_parameter;
  });
}

Lanes::Lanes(llvm::Function& target, const Shapes& shapes, const Processor& processor)
    : builder(llvm::BasicBlock::Create(target.getContext(), "", &target)),
      shapes(shapes),
      processor(processor),
      count(shapes.lanes()),
      mask(builder.getAllOnesMask(llvm::ElementCount::getFixed(count))),
      target_(target) {}

Value* Lanes::base(Value* original) {
  return llvm::isa<llvm::Instruction, llvm::Argument>(original) ? bases_.lookup(original)
                                                                : original;
}

Value* Lanes::vector(Value* original) {
  const Shape shape = shapes.of(original);
  if (shape.certainty != Shape::exact) return vectors_.lookup(original);
  // Built afresh at each use, so that only the base has to be kept across barriers.
  Value* first = base(original);
  if (shape.stride == 0) return splat(first);
  if (first->getType()->isPointerTy()) {
    return builder.CreatePtrAdd(first, ramp(builder.getInt64Ty(), shape.stride));
  }
  return builder.CreateAdd(splat(first), ramp(first->getType(), shape.stride));
}

Value* Lanes::splat(Value* scalar) {
  if (!is_composite(scalar->getType())) return builder.CreateVectorSplat(count, scalar);
  return build_members(builder, widen(scalar->getType()),
                       [&](unsigned index) { return splat(get_member(builder, scalar, index)); });
}

llvm::Constant* Lanes::ramp(llvm::Type* element, int64_t stride) const {
  llvm::SmallVector<llvm::Constant*, 32> values;
  for (int64_t lane = 0; lane < count; ++lane) {
    values.push_back(llvm::ConstantInt::get(element, lane * stride, true, true));
  }
  return llvm::ConstantVector::get(values);
}

Value* Lanes::blend(Value* condition, Value* chosen, Value* otherwise) {
  if (!chosen->getType()->isStructTy()) return builder.CreateSelect(condition, chosen, otherwise);
  return build_members(builder, chosen->getType(), [&](unsigned index) {
    return blend(condition, get_member(builder, chosen, index),
                 get_member(builder, otherwise, index));
  });
}

Value* Lanes::permute(Value* words, Value* sources) {
  sources = builder.CreateAnd(sources, count - 1);
  if (auto* fixed = llvm::dyn_cast<llvm::ConstantDataVector>(sources)) {
    return builder.CreateShuffleVector(words, llvm::PoisonValue::get(words->getType()), fixed);
  }
  if (processor.vector_bits < 256) {
    Value* pointers =
        builder.CreateGEP(builder.getInt32Ty(), spill(words), builder.CreateFreeze(sources));
    return builder.CreateMaskedGather(words->getType(), pointers, llvm::Align(4));
  }
  // Each register of the result picks from each register of the input in turn.
  const unsigned width = std::min(count, processor.vector_bits / 32);
  const auto id =
      width == 16 ? llvm::Intrinsic::x86_avx512_permvar_si_512 : llvm::Intrinsic::x86_avx2_permd;
  const auto part = [&](Value* whole, unsigned first) {
    return builder.CreateShuffleVector(whole, llvm::createSequentialMask(first, width, 0));
  };
  llvm::SmallVector<Value*> results;
  for (unsigned first = 0; first < count; first += width) {
    Value* wanted = part(sources, first);
    Value* result = builder.CreateIntrinsic(id, {part(words, 0), wanted});
    for (unsigned from = width; from < count; from += width) {
      result = builder.CreateSelect(
          builder.CreateICmpSGE(wanted, llvm::ConstantInt::get(wanted->getType(), from)),
          builder.CreateIntrinsic(id, {part(words, from), wanted}), result);
    }
    results.push_back(result);
  }
  return results.size() == 1 ? results[0] : llvm::concatenateVectors(builder, results);
}

bool Lanes::all_active() const {
  const auto* constant = llvm::dyn_cast<llvm::Constant>(mask);
  return constant && constant->isAllOnesValue();
}

Value* Lanes::bits_of(Value* lanes) {
  return builder.CreateBitCast(lanes, builder.getIntNTy(count));
}

llvm::AllocaInst* Lanes::scratch(llvm::Type* type) {
  llvm::BasicBlock& entry = target_.getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

llvm::AllocaInst* Lanes::spill(Value* vector) {
  llvm::AllocaInst* slot = scratch(addressable(vector->getType()));
  builder.CreateStore(resize(builder, vector, slot->getAllocatedType()), slot);
  return slot;
}

Value* Lanes::load_lane(llvm::AllocaInst* spilled, llvm::Type* scalar, Value* lane) {
  return load_at(builder, spilled, spilled->getAllocatedType(), scalar, lane);
}

llvm::BasicBlock* Lanes::new_block() {
  return llvm::BasicBlock::Create(builder.getContext(), "", &target_);
}

void Lanes::emit_if(Value* condition, const std::function<void()>& then,
                    const std::function<void()>& otherwise) {
  llvm::BasicBlock* first = new_block();
  llvm::BasicBlock* after = new_block();
  llvm::BasicBlock* second = otherwise ? new_block() : after;
  builder.CreateCondBr(condition, first, second);
  for (const auto& [block, emit] : {std::pair(first, &then), std::pair(second, &otherwise)}) {
    if (block == after) continue;
    builder.SetInsertPoint(block);
    (*emit)();
    builder.CreateBr(after);
  }
  builder.SetInsertPoint(after);
}

void Lanes::for_each_lane(Value* lanes, const std::function<void(Value*)>& body) {
  Value* all = builder.CreateZExt(bits_of(lanes), builder.getInt64Ty());
  llvm::BasicBlock* before = builder.GetInsertBlock();
  llvm::BasicBlock* loop = new_block();
  builder.CreateBr(loop);
  builder.SetInsertPoint(loop);
  llvm::PHINode* left = builder.CreatePHI(all->getType(), 2);
  left->addIncoming(all, before);
  body(builder.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, left, builder.getTrue()));
  Value* rest = builder.CreateAnd(left, builder.CreateSub(left, builder.getInt64(1)));
  left->addIncoming(rest, builder.GetInsertBlock());
  llvm::BasicBlock* after = new_block();
  builder.CreateCondBr(builder.CreateIsNull(rest), after, loop);
  builder.SetInsertPoint(after);
}

llvm::Instruction* Lanes::copy(const llvm::Instruction& original, llvm::ArrayRef<Value*> operands) {
  llvm::Instruction* result = original.clone();
  for (const auto& [index, operand] : llvm::enumerate(operands)) result->setOperand(index, operand);
  result->dropPoisonGeneratingAnnotations();
  return builder.Insert(result);
}

void Lanes::replicate(llvm::Instruction& original,
                      const std::function<void(llvm::Instruction*)>& adjust) {
  llvm::SmallVector<llvm::AllocaInst*> spilled;
  for (Value* operand : original.operands()) {
    spilled.push_back(shapes.of(operand).is_uniform() ? nullptr : spill(vector(operand)));
  }
  llvm::Type* wide = widen(original.getType());
  llvm::AllocaInst* results = original.use_empty() ? nullptr : scratch(addressable(wide));
  for_each_lane(mask, [&](Value* lane) {
    llvm::SmallVector<Value*> operands;
    for (const auto& [operand, slot] : llvm::zip(original.operands(), spilled)) {
      operands.push_back(slot ? load_lane(slot, operand->getType(), lane) : base(operand));
    }
    llvm::Instruction* scalar = copy(original, operands);
    if (results) store_at(builder, results, results->getAllocatedType(), scalar, lane);
    if (adjust) adjust(scalar);
  });
  if (results) {
    set_vector(&original,
               resize(builder, builder.CreateLoad(results->getAllocatedType(), results), wide));
  }
}

}  // namespace cuvee::cpu
