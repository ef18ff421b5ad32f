// Small pieces of IR that derivatives are written with.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <functional>

#include "support/error.hpp"
#include "support/ir.hpp"

namespace cuvee::autodiff {

using llvm::Value;

/// A local variable, which the optimiser will put in registers.
class Variable {
 public:
  Variable() = default;
  /// `initial` is its value at the start of the function.
  Variable(llvm::IRBuilder<>& builder, llvm::Type* type, llvm::Constant* initial = nullptr);
  /// Sets it here.
  Variable(llvm::IRBuilder<>& builder, Value* value) : Variable(builder, value->getType()) {
    set(builder, value);
  }

  Value* get(llvm::IRBuilder<>& builder) const {
    return builder.CreateLoad(slot_->getAllocatedType(), slot_);
  }
  void set(llvm::IRBuilder<>& builder, Value* value) const { builder.CreateStore(value, slot_); }
  void clear(llvm::IRBuilder<>& builder) const {
    set(builder, llvm::Constant::getNullValue(slot_->getAllocatedType()));
  }
  void forget(llvm::IRBuilder<>& builder) const {
    set(builder, llvm::PoisonValue::get(slot_->getAllocatedType()));
  }
  explicit operator bool() const { return slot_ != nullptr; }

 private:
  llvm::AllocaInst* slot_ = nullptr;
};

/// Both of these work in the middle of a block as well as at its end.
void emit_if(llvm::IRBuilder<>& builder, Value* condition, const std::function<void()>& then,
             const std::function<void()>& otherwise = nullptr);
void emit_loop(llvm::IRBuilder<>& builder, Value* first, Value* end, Value* step,
               const std::function<void(Value*)>& body);

/// A sum of derivatives, in which adding zero is free and products may be fused.
Value* add(llvm::IRBuilder<>& builder, Value* left, Value* right);
Value* multiply(llvm::IRBuilder<>& builder, Value* left, Value* right);

/// Derivatives of 16-bit values are kept in floats.
llvm::Type* derivative_type(llvm::Type* type);

/// Any number or pointer as 32-bit words, and back.
llvm::SmallVector<Value*, 2> split_into_words(llvm::IRBuilder<>& builder, Value* value);
Value* join_words(llvm::IRBuilder<>& builder, llvm::Type* type, llvm::ArrayRef<Value*> words);

void emit_barrier(llvm::IRBuilder<>& builder);
/// threadIdx as one number.
Value* thread_in_block(llvm::IRBuilder<>& builder, const std::array<uint32_t, 3>& block);

/// Refuses to differentiate, naming the source line.
template <class... Arguments>
[[noreturn]] void refuse(const llvm::Instruction& where, std::format_string<Arguments...> format,
                         Arguments&&... arguments) {
  throw Error(source_position(where) + std::format(format, std::forward<Arguments>(arguments)...));
}

}  // namespace cuvee::autodiff
