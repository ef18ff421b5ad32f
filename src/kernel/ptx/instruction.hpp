// One PTX instruction as its handler sees it. The handlers are in the files beside this one.
#pragma once

#include <llvm/ADT/StringMap.h>
#include <llvm/IR/IRBuilder.h>

#include <functional>
#include <set>

#include "kernel/conversions.hpp"
#include "kernel/ptx/syntax.hpp"

namespace cuvee::kernel::ptx {

using llvm::Value;

/// A PTX type such as .s32 or .f16x2. The .b types count as unsigned.
struct Type {
  llvm::Type* element = nullptr;
  bool is_signed = false;
  unsigned count = 1;

  static std::optional<Type> parse(llvm::StringRef name, llvm::LLVMContext& context);
  bool is_float() const { return element->isFloatingPointTy(); }
  unsigned bits() const { return element->getScalarSizeInBits(); }
};

/// Registers by name. Each is an integer in memory, until the optimiser promotes it.
using Registers = std::function<llvm::AllocaInst*(const std::string& name)>;

class Instruction {
 public:
  Instruction(const Statement& statement, llvm::IRBuilder<>& builder, Registers registers,
              Value* carry);

  const std::string& opcode() const { return statement_.words[0]; }
  llvm::ArrayRef<std::string> words() const { return statement_.words; }
  size_t operand_count() const { return statement_.operands.size(); }
  const Operand& operand(size_t index) const;
  /// The parts of a list or pair; otherwise just the operand itself.
  llvm::ArrayRef<Operand> parts(size_t index) const;

  /// The instruction's types, in the order written.
  const Type& type(size_t index = 0) const;
  size_t type_count() const { return types_.size(); }

  /// Asking for a modifier marks it as understood. One that is never asked for is an error.
  bool has(llvm::StringRef modifier);
  /// The first of these that is present, or nothing.
  llvm::StringRef which(std::initializer_list<llvm::StringRef> modifiers);
  std::optional<Rounding> rounding();
  /// Accepts every modifier that begins with one of these.
  void ignore(std::initializer_list<llvm::StringRef> prefixes);
  void check_modifiers() const;
  [[noreturn]] void reject() const;

  Value* read(const Operand& operand, llvm::Type* type);
  Value* read(size_t index, llvm::Type* type) { return read(operand(index), type); }
  Value* read(size_t index) { return read(index, type().element); }
  Value* read_word(size_t index) { return read(index, builder.getInt32Ty()); }
  void write(const Operand& operand, Value* value, bool is_signed = false);
  /// Writes the first operand.
  void finish(Value* value);

  /// Applies `operation` to operands `1..count`, or to each half of them if the type is a pair.
  void map(size_t count, const std::function<Value*(llvm::ArrayRef<Value*>)>& operation);

  Value* call_nvvm(const llvm::Twine& name, llvm::ArrayRef<Value*> arguments);

  llvm::IRBuilder<>& builder;
  Value* const carry;  ///< The address of the thread's carry flag.

 private:
  Value* read_number(const Operand& operand, llvm::Type* type) const;
  Value* read_special_register(llvm::StringRef name);

  const Statement& statement_;
  Registers registers_;
  std::vector<Type> types_;
  std::vector<std::pair<llvm::StringRef, bool>> modifiers_;
};

/// Applies the instruction's comparison modifier, such as .lt.
Value* compare_integers(Instruction& in, Value* left, Value* right, bool is_signed);

/// Only shared memory has addresses of its own; those of other spaces are generic ones.
bool in_shared_space(Instruction& in);
/// An operand in brackets, as a generic pointer.
Value* address(Instruction& in, size_t index, bool shared);
/// Counts arrivals at an `mbarrier`, and returns its state from before.
Value* arrive_at(Instruction& in, Value* barrier, Value* count, bool drops);

using Handlers = llvm::StringMap<void (*)(Instruction&)>;

void add_arithmetic_handlers(Handlers& handlers);
void add_bit_handlers(Handlers& handlers);
void add_comparison_handlers(Handlers& handlers);
void add_matrix_handlers(Handlers& handlers);
void add_memory_handlers(Handlers& handlers);
void add_memory_barrier_handlers(Handlers& handlers);
void add_texture_handlers(Handlers& handlers);
void add_thread_handlers(Handlers& handlers);

}  // namespace cuvee::kernel::ptx
