#pragma once

#include <llvm/IR/IRBuilder.h>

#include <functional>

#include "device/cpu/processor.hpp"
#include "device/cpu/simd/shapes.hpp"

namespace cuvee::cpu {

using llvm::Value;

/// The vector counterpart of a type. That of a struct is a struct of vectors.
llvm::Type* widen_type(llvm::Type* type, unsigned lanes);

/// The state of writing a function's vector version: what each scalar value has become, and which
/// lanes are active. Code is only ever written for a mask that has at least one lane set.
class Lanes {
 public:
  Lanes(llvm::Function& target, const Shapes& shapes, const Processor& processor);

  /// Lane 0 of an original value that has a base, whether or not that lane is active.
  Value* base(Value* original);
  /// All lanes of any original value.
  Value* vector(Value* original);
  void set_base(const Value* original, Value* value) { bases_[original] = value; }
  void set_vector(const Value* original, Value* value) { vectors_[original] = value; }

  llvm::Type* widen(llvm::Type* type) const { return widen_type(type, count); }
  Value* splat(Value* scalar);
  /// 0, stride, 2 * stride, ...
  llvm::Constant* ramp(llvm::Type* element, int64_t stride = 1) const;
  Value* blend(Value* condition, Value* chosen, Value* otherwise);
  /// Each lane gets the 32-bit integer of the lane that `sources` names, modulo their number.
  Value* permute(Value* words, Value* sources);

  bool all_active() const;
  /// A mask as an integer with a bit for each lane.
  Value* bits_of(Value* lanes);
  Value* any(Value* lanes) { return builder.CreateIsNotNull(bits_of(lanes)); }
  Value* all(Value* lanes) { return builder.CreateIsNull(builder.CreateNot(bits_of(lanes))); }

  /// Stack memory for a temporary.
  llvm::AllocaInst* scratch(llvm::Type* type);
  /// Stores a vector so that `load_lane` can cheaply pick from it.
  llvm::AllocaInst* spill(Value* vector);
  Value* load_lane(llvm::AllocaInst* spilled, llvm::Type* scalar, Value* lane);

  llvm::BasicBlock* new_block();
  void emit_if(Value* condition, const std::function<void()>& then,
               const std::function<void()>& otherwise = nullptr);
  /// Emits a loop over the lanes of a mask, which must not be empty, in ascending order.
  void for_each_lane(Value* lanes, const std::function<void(Value* lane)>& body);

  /// Runs an original instruction for one active lane after another. `adjust` may alter the copy.
  void replicate(llvm::Instruction& original,
                 const std::function<void(llvm::Instruction*)>& adjust = nullptr);

  /// Inserts a copy of an original instruction with new operands, and with nothing left in it that
  /// holds only for active lanes.
  llvm::Instruction* copy(const llvm::Instruction& original, llvm::ArrayRef<Value*> operands);

  llvm::IRBuilder<> builder;
  const Shapes& shapes;
  const Processor& processor;
  const unsigned count;
  Value* mask;

 private:
  llvm::Function& target_;
  llvm::DenseMap<const Value*, Value*> bases_;
  llvm::DenseMap<const Value*, Value*> vectors_;
};

/// Each of these writes the vector form of one original instruction.
void widen_instruction(Lanes& lanes, llvm::Instruction& instruction);
void widen_load(Lanes& lanes, llvm::LoadInst& load);
void widen_store(Lanes& lanes, llvm::StoreInst& store);
void widen_atomic(Lanes& lanes, llvm::Instruction& atomic);
/// For an update that needs no lock and whose result is unused. Returns false unless the lanes'
/// addresses are likely to be consecutive.
bool widen_private_update(Lanes& lanes, llvm::AtomicRMWInst& update);
/// Returns false if the call is not one of the primitives that work across lanes.
bool widen_primitive(Lanes& lanes, llvm::CallInst& call);

/// Extends lane 0 of a 32-bit index so that it is the base of the lanes that are in bounds. For an
/// unsigned `i - 1`, lane 0 may be 2^32 - 1 where the others count up from zero.
Value* extend_index(Lanes& lanes, Value* first, bool is_signed, int64_t stride);

/// Whether an address is known to be in memory that only this block's own thread can reach.
bool is_block_private(const Value* address);

/// The name of a function's vector version, which takes the mask as a last parameter.
inline std::string vector_name(const llvm::Function& scalar) {
  return (scalar.getName() + ".vector").str();
}

}  // namespace cuvee::cpu
