#include "kernel/ptx/instruction.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/Module.h>

#include "support/error.hpp"
#include "support/ir.hpp"

namespace cuvee::kernel::ptx {

std::optional<Type> Type::parse(llvm::StringRef name, llvm::LLVMContext& context) {
  const unsigned count = name.consume_back("x2") ? 2 : 1;
  if (name == "pred") return Type{llvm::Type::getInt1Ty(context)};
  if (name == "f16") return Type{llvm::Type::getHalfTy(context), false, count};
  if (name == "bf16") return Type{llvm::Type::getBFloatTy(context), false, count};
  if (name == "f32") return Type{llvm::Type::getFloatTy(context), false, count};
  if (name == "f64") return Type{llvm::Type::getDoubleTy(context)};
  unsigned bits = 0;
  if (name.empty() || !llvm::StringRef("bus").contains(name[0]) ||
      name.drop_front().getAsInteger(10, bits) || !llvm::is_contained({8, 16, 32, 64, 128}, bits)) {
    return std::nullopt;
  }
  return Type{llvm::Type::getIntNTy(context, bits), name[0] == 's', count};
}

Instruction::Instruction(const Statement& statement, llvm::IRBuilder<>& builder,
                         Registers registers, Value* carry)
    : builder(builder), carry(carry), statement_(statement), registers_(std::move(registers)) {
  for (const std::string& word : llvm::drop_begin(statement.words)) {
    if (const std::optional<Type> type = Type::parse(word, builder.getContext())) {
      types_.push_back(*type);
    } else {
      modifiers_.emplace_back(word, false);
    }
  }
}

void Instruction::reject() const {
  fail("the PTX instruction '{}' is not supported", statement_.spelling());
}

const Operand& Instruction::operand(size_t index) const {
  if (index >= operand_count()) reject();
  return statement_.operands[index];
}

llvm::ArrayRef<Operand> Instruction::parts(size_t index) const {
  const Operand& whole = operand(index);
  if (whole.parts.empty()) return whole;
  return whole.parts;
}

const Type& Instruction::type(size_t index) const {
  if (index >= types_.size()) reject();
  return types_[index];
}

bool Instruction::has(llvm::StringRef modifier) {
  bool found = false;
  for (auto& [name, understood] : modifiers_) {
    if (name == modifier) found = understood = true;
  }
  return found;
}

llvm::StringRef Instruction::which(std::initializer_list<llvm::StringRef> modifiers) {
  const auto* found = llvm::find_if(modifiers, [&](llvm::StringRef name) { return has(name); });
  return found == modifiers.end() ? "" : *found;
}

std::optional<Rounding> Instruction::rounding() {
  return parse_rounding(which({"rn", "rz", "rm", "rp", "rni", "rzi", "rmi", "rpi"}));
}

void Instruction::ignore(std::initializer_list<llvm::StringRef> prefixes) {
  for (auto& [name, understood] : modifiers_) {
    for (const llvm::StringRef prefix : prefixes) understood |= name.starts_with(prefix);
  }
}

void Instruction::check_modifiers() const {
  if (!llvm::all_of(llvm::make_second_range(modifiers_), std::identity())) reject();
}

Value* Instruction::read_number(const Operand& operand, llvm::Type* type) const {
  llvm::StringRef text = operand.text;
  uint64_t integer = 0;
  double real = 0;
  const bool single_bits = text.consume_front_insensitive("0f");
  if (single_bits || text.consume_front_insensitive("0d")) {
    if (text.getAsInteger(16, integer)) reject();
    real = single_bits ? std::bit_cast<float>(uint32_t(integer)) : std::bit_cast<double>(integer);
  } else if (!text.rtrim("U").getAsInteger(0, integer)) {
    real = double(integer);
  } else if (text.getAsDouble(real) || !type->isFloatingPointTy()) {
    reject();
  }
  if (type->isFloatingPointTy()) return llvm::ConstantFP::get(type, operand.negated ? -real : real);
  return llvm::ConstantInt::get(type, operand.negated ? -integer : integer, false, true);
}

Value* Instruction::read_special_register(llvm::StringRef name) {
  if (name == "WARP_SZ") return builder.getInt32(32);
  std::string stem = name.ltrim('%').str();
  // The offsets of the shared memory that the system keeps for itself, which comes first.
  if (stem.starts_with("reserved_smem_offset_")) return builder.getInt32(0);
  if (stem.starts_with("lanemask_")) stem[stem.find('_')] = '.';
  const std::string intrinsic = "read.ptx.sreg." + stem;
  if (!llvm::Intrinsic::lookupIntrinsicID("llvm.nvvm." + intrinsic)) {
    fail("the PTX register '{}' is not supported", name);
  }
  return call_nvvm(intrinsic, {});
}

Value* Instruction::read(const Operand& operand, llvm::Type* type) {
  if (operand.kind == Operand::Kind::number) return read_number(operand, type);
  llvm::IntegerType* bits = builder.getIntNTy(type->getPrimitiveSizeInBits());
  Value* value = llvm::ConstantInt::get(bits, 0);
  if (operand.kind == Operand::Kind::list) {
    const unsigned width = bits->getBitWidth() / operand.parts.size();
    if (width < 8) reject();
    for (const auto& [index, part] : llvm::enumerate(operand.parts)) {
      Value* piece = builder.CreateZExt(read(part, builder.getIntNTy(width)), bits);
      value = builder.CreateOr(builder.CreateShl(piece, index * width), value);
    }
  } else if (operand.kind != Operand::Kind::name) {
    reject();
  } else if (llvm::AllocaInst* slot = registers_(operand.text)) {
    value = builder.CreateLoad(slot->getAllocatedType(), slot);
  } else {
    value = read_special_register(operand.text);
  }
  value = builder.CreateBitCast(builder.CreateZExtOrTrunc(value, bits), type);
  if (!operand.negated) return value;
  if (type->isIntegerTy(1)) return builder.CreateNot(value);
  return type->isFloatingPointTy() ? builder.CreateFNeg(value) : builder.CreateNeg(value);
}

void Instruction::write(const Operand& operand, Value* value, bool is_signed) {
  const unsigned bits = value->getType()->getPrimitiveSizeInBits();
  value = builder.CreateBitCast(value, builder.getIntNTy(bits));
  if (operand.kind == Operand::Kind::list) {
    const unsigned width = bits / operand.parts.size();
    if (width < 8) reject();
    for (const auto& [index, part] : llvm::enumerate(operand.parts)) {
      write(part, builder.CreateTrunc(builder.CreateLShr(value, index * width),
                                      builder.getIntNTy(width)));
    }
  } else if (operand.text != "_") {
    llvm::AllocaInst* slot = registers_(operand.text);
    if (!slot) fail("the PTX register '{}' is not declared in this asm statement", operand.text);
    builder.CreateStore(builder.CreateIntCast(value, slot->getAllocatedType(), is_signed), slot);
  }
}

void Instruction::finish(Value* value) {
  write(operand(0), value, !types_.empty() && types_[0].is_signed);
}

void Instruction::map(size_t count,
                      const std::function<Value*(llvm::ArrayRef<Value*>)>& operation) {
  llvm::SmallVector<Value*> inputs(count);
  if (type().count == 1) {
    for (size_t index = 0; index < count; ++index) inputs[index] = read(index + 1);
    return finish(operation(inputs));
  }
  llvm::Type* pair = llvm::FixedVectorType::get(type().element, type().count);
  Value* result = llvm::PoisonValue::get(pair);
  for (unsigned half = 0; half < type().count; ++half) {
    for (size_t index = 0; index < count; ++index) {
      Value* packed = read(index + 1, builder.getIntNTy(pair->getPrimitiveSizeInBits()));
      inputs[index] = builder.CreateExtractElement(builder.CreateBitCast(packed, pair), half);
    }
    result = builder.CreateInsertElement(result, operation(inputs), half);
  }
  finish(result);
}

Value* Instruction::call_nvvm(const llvm::Twine& name, llvm::ArrayRef<Value*> arguments) {
  const llvm::Intrinsic::ID id = llvm::Intrinsic::lookupIntrinsicID(("llvm.nvvm." + name).str());
  if (!id || llvm::Intrinsic::isOverloaded(id)) reject();
  llvm::Function* callee =
      llvm::Intrinsic::getOrInsertDeclaration(builder.GetInsertBlock()->getModule(), id);
  if (!llvm::equal(callee->getFunctionType()->params(), types_of(arguments))) {
    reject();
  }
  return builder.CreateCall(callee, arguments);
}

}  // namespace cuvee::kernel::ptx
