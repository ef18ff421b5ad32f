// PTX's integer and floating-point arithmetic, and its conversions.
#include "kernel/ptx/instruction.hpp"
#include "support/ir.hpp"

namespace cuvee::kernel::ptx {
namespace {

namespace intrinsic = llvm::Intrinsic;
using Inputs = llvm::ArrayRef<Value*>;

Value* clamp_to_unit(llvm::IRBuilder<>& builder, Value* value) {
  return builder.CreateMinNum(
      builder.CreateMaxNum(value, llvm::ConstantFP::get(value->getType(), 0)),
      llvm::ConstantFP::get(value->getType(), 1));
}

Value* apply_float_modifiers(Instruction& in, Value* value) {
  if (in.has("sat")) value = clamp_to_unit(in.builder, value);
  if (in.has("relu")) {
    value = in.builder.CreateMaximum(value, llvm::ConstantFP::get(value->getType(), 0));
  }
  return value;
}

/// Half types are computed in a type wide enough that rounding twice changes nothing.
void map_floats(Instruction& in, size_t count, const std::function<Value*(Inputs)>& operation) {
  in.has("ftz");
  llvm::Type* type = in.type().element;
  llvm::Type* wide = !type->is16bitFPTy() ? type
                     : count == 3         ? in.builder.getDoubleTy()
                                          : in.builder.getFloatTy();
  in.map(count, [&](Inputs inputs) {
    llvm::SmallVector<Value*> widened;
    for (Value* input : inputs) widened.push_back(in.builder.CreateFPExt(input, wide));
    return in.builder.CreateFPTrunc(apply_float_modifiers(in, operation(widened)), type);
  });
}

/// An operation that IEEE 754 defines, in the instruction's rounding direction.
void rounded(Instruction& in, llvm::StringRef name, size_t count,
             const std::function<Value*(Inputs)>& to_nearest) {
  in.which({"approx", "full", "rn"});
  const llvm::StringRef direction = in.which({"rz", "rm", "rp"});
  map_floats(in, count, [&](Inputs inputs) {
    if (direction.empty()) return to_nearest(inputs);
    llvm::SmallVector<Value*> arguments(inputs);
    if (in.opcode() == "sub") arguments[1] = in.builder.CreateFNeg(arguments[1]);
    return in.call_nvvm(name + "." + direction + (inputs[0]->getType()->isFloatTy() ? ".f" : ".d"),
                        arguments);
  });
}

Value* extend(Instruction& in, Value* value, unsigned bits) {
  return in.builder.CreateIntCast(value, in.builder.getIntNTy(bits), in.type().is_signed);
}

/// Adds or subtracts, with .cc, .sat and the carry that addc, subc and madc take in.
Value* add_integers(Instruction& in, Value* left, Value* right, bool subtracts) {
  llvm::IRBuilder<>& builder = in.builder;
  if (in.has("sat")) {
    return builder.CreateBinaryIntrinsic(subtracts ? intrinsic::ssub_sat : intrinsic::sadd_sat,
                                         left, right);
  }
  const auto opcode = subtracts ? llvm::Instruction::Sub : llvm::Instruction::Add;
  const auto overflows = [&](Value* before, Value* after) {
    return subtracts ? builder.CreateICmpUGT(after, before) : builder.CreateICmpULT(after, before);
  };
  Value* result = builder.CreateBinOp(opcode, left, right);
  Value* carry = overflows(left, result);
  if (in.opcode().ends_with('c')) {
    Value* carried = builder.CreateLoad(builder.getInt1Ty(), in.carry);
    Value* total =
        builder.CreateBinOp(opcode, result, builder.CreateZExt(carried, left->getType()));
    carry = builder.CreateOr(carry, overflows(result, total));
    result = total;
  }
  if (in.has("cc")) builder.CreateStore(carry, in.carry);
  return result;
}

void add(Instruction& in) {
  const bool subtracts = in.opcode().starts_with("sub");
  if (!in.type().is_float()) {
    return in.map(2, [&](Inputs x) { return add_integers(in, x[0], x[1], subtracts); });
  }
  rounded(in, "add", 2, [&](Inputs x) {
    return subtracts ? in.builder.CreateFSub(x[0], x[1]) : in.builder.CreateFAdd(x[0], x[1]);
  });
}

Value* integer_product(Instruction& in) {
  const unsigned bits = in.type().bits();
  const bool narrow = in.opcode().ends_with("24");
  const auto factor = [&](size_t index) {
    return extend(in, narrow ? extend(in, in.read(index), 24) : in.read(index), 2 * bits);
  };
  Value* product = in.builder.CreateMul(factor(1), factor(2));
  const llvm::StringRef part = in.which({"wide", "hi", "lo"});
  if (part == "hi") product = in.builder.CreateLShr(product, narrow ? 16 : bits);
  return part == "wide" ? product : extend(in, product, bits);
}

void multiply(Instruction& in) {
  if (!in.type().is_float()) return in.finish(integer_product(in));
  rounded(in, "mul", 2, [&](Inputs x) { return in.builder.CreateFMul(x[0], x[1]); });
}

void multiply_add(Instruction& in) {
  if (in.type().is_float()) {
    return rounded(in, "fma", 3, [&](Inputs x) { return in.builder.CreateFMA(x[0], x[1], x[2]); });
  }
  Value* product = integer_product(in);
  in.finish(add_integers(in, product, in.read(3, product->getType()), false));
}

void divide(Instruction& in) {
  if (in.type().is_float()) {
    return rounded(in, "div", 2, [&](Inputs x) { return in.builder.CreateFDiv(x[0], x[1]); });
  }
  using Op = llvm::Instruction;
  const bool is_signed = in.type().is_signed;
  const auto opcode =
      in.opcode() == "div" ? (is_signed ? Op::SDiv : Op::UDiv) : (is_signed ? Op::SRem : Op::URem);
  in.finish(in.builder.CreateBinOp(opcode, in.read(1), in.read(2)));
}

void root_or_reciprocal(Instruction& in) {
  rounded(in, in.opcode(), 1, [&](Inputs x) {
    Value* value = x[0];
    if (in.opcode() != "rcp") value = in.builder.CreateUnaryIntrinsic(intrinsic::sqrt, value);
    if (in.opcode() == "sqrt") return value;
    return in.builder.CreateFDiv(llvm::ConstantFP::get(value->getType(), 1), value);
  });
}

void transcendental(Instruction& in) {
  static const llvm::StringMap<llvm::StringRef> names = {
      {"sin", "sinf"}, {"cos", "cosf"}, {"lg2", "log2f"}, {"ex2", "exp2f"}, {"tanh", "tanhf"}};
  if (!in.has("approx") || !in.type().is_float() || in.type().bits() > 32) in.reject();
  map_floats(in, 1, [&](Inputs x) {
    return call_pure(in.builder, "__nv_" + names.lookup(in.opcode()), in.builder.getFloatTy(), x);
  });
}

void change_sign(Instruction& in) {
  in.has("ftz");
  const bool is_float = in.type().is_float();
  in.map(1, [&](Inputs x) -> Value* {
    llvm::IRBuilder<>& builder = in.builder;
    if (in.opcode() == "neg") return is_float ? builder.CreateFNeg(x[0]) : builder.CreateNeg(x[0]);
    return is_float ? builder.CreateUnaryIntrinsic(intrinsic::fabs, x[0])
                    : builder.CreateBinaryIntrinsic(intrinsic::abs, x[0], builder.getFalse());
  });
}

intrinsic::ID integer_extremum(bool least, bool is_signed) {
  if (least) return is_signed ? intrinsic::smin : intrinsic::umin;
  return is_signed ? intrinsic::smax : intrinsic::umax;
}

void extremum(Instruction& in) {
  const bool least = in.opcode() == "min";
  if (in.operand_count() != 3) in.reject();
  if (!in.type().is_float()) {
    const intrinsic::ID id = integer_extremum(least, in.type().is_signed);
    return in.map(2, [&](Inputs x) { return in.builder.CreateBinaryIntrinsic(id, x[0], x[1]); });
  }
  const intrinsic::ID id = in.has("NaN") ? (least ? intrinsic::minimum : intrinsic::maximum)
                                         : (least ? intrinsic::minnum : intrinsic::maxnum);
  map_floats(in, 2, [&](Inputs x) { return in.builder.CreateBinaryIntrinsic(id, x[0], x[1]); });
}

/// Part `index` of a word that holds parts of `bits` bits, as a word.
Value* part_of(llvm::IRBuilder<>& builder, Value* word, unsigned index, unsigned bits,
               bool is_signed) {
  Value* part = builder.CreateTrunc(builder.CreateLShr(word, uint64_t{index} * bits),
                                    builder.getIntNTy(bits));
  return builder.CreateIntCast(part, builder.getInt32Ty(), is_signed);
}

void dot_product(Instruction& in) {
  const unsigned count = in.opcode() == "dp4a" ? 4 : 2;
  const unsigned first = in.which({"hi", "lo"}) == "hi" ? 2 : 0;
  Value* sum = in.read_word(3);
  for (unsigned index = 0; index < count; ++index) {
    Value* left = part_of(in.builder, in.read_word(1), index, 32 / count, in.type(0).is_signed);
    Value* right = part_of(in.builder, in.read_word(2), first + index, 8, in.type(1).is_signed);
    sum = in.builder.CreateAdd(sum, in.builder.CreateMul(left, right));
  }
  in.finish(sum);
}

Value* clamp_integer(llvm::IRBuilder<>& builder, Value* value, unsigned bits, bool is_signed) {
  const unsigned width = value->getType()->getIntegerBitWidth();
  const llvm::APInt low =
      is_signed ? llvm::APInt::getSignedMinValue(bits).sext(width) : llvm::APInt::getZero(width);
  const llvm::APInt high = llvm::APInt::getLowBitsSet(width, bits - is_signed);
  value = builder.CreateBinaryIntrinsic(intrinsic::smax, value, builder.getInt(low));
  return builder.CreateBinaryIntrinsic(intrinsic::smin, value, builder.getInt(high));
}

Value* video_operation(Instruction& in, llvm::StringRef name, Value* left, Value* right) {
  llvm::IRBuilder<>& builder = in.builder;
  if (name == "vadd") return builder.CreateAdd(left, right);
  if (name == "vsub") return builder.CreateSub(left, right);
  if (name == "vmin" || name == "vmax") {
    return builder.CreateBinaryIntrinsic(integer_extremum(name == "vmin", true), left, right);
  }
  if (name == "vabsdiff") {
    return builder.CreateBinaryIntrinsic(intrinsic::abs, builder.CreateSub(left, right),
                                         builder.getFalse());
  }
  if (name == "vset") {
    return builder.CreateZExt(compare_integers(in, left, right, true), builder.getInt32Ty());
  }
  Value* sum = builder.CreateAdd(left, right);  // vavrg rounds away from zero.
  Value* bias = builder.CreateZExt(builder.CreateIsNotNeg(sum), sum->getType());
  return builder.CreateAShr(builder.CreateAdd(sum, bias), 1);
}

/// The instructions that work on the two halves or four bytes of a word.
void video(Instruction& in) {
  const unsigned count = in.opcode().back() - '0';
  const unsigned bits = 32 / count;
  const size_t inputs = in.type_count() - 2;
  const bool accumulates = in.has("add");
  Value* result = accumulates ? in.read_word(3) : in.builder.getInt32(0);
  for (unsigned index = 0; index < count; ++index) {
    Value* part = video_operation(
        in, llvm::StringRef(in.opcode()).drop_back(),
        part_of(in.builder, in.read_word(1), index, bits, in.type(inputs).is_signed),
        part_of(in.builder, in.read_word(2), index, bits, in.type(inputs + 1).is_signed));
    if (in.has("sat")) part = clamp_integer(in.builder, part, bits, in.type().is_signed);
    if (!accumulates) {
      part = in.builder.CreateShl(in.builder.CreateAnd(part, (1U << bits) - 1),
                                  uint64_t{index} * bits);
    }
    result = in.builder.CreateAdd(result, part);
  }
  in.finish(result);
}

Value* convert_one(Instruction& in, Value* value) {
  llvm::IRBuilder<>& builder = in.builder;
  const Type& to = in.type(0);
  const Type& from = in.type(1);
  if (!to.is_float() && !from.is_float()) {
    value = builder.CreateIntCast(value, builder.getInt128Ty(), from.is_signed);
    if (in.has("sat")) value = clamp_integer(builder, value, to.bits(), to.is_signed);
    return builder.CreateTrunc(value, to.element);
  }
  const std::optional<Rounding> rounding = in.rounding();
  if (to.element == from.element && rounding) {
    Value* wide = to.bits() == 16 ? builder.CreateFPExt(value, builder.getFloatTy()) : value;
    value = builder.CreateFPTrunc(round_to_integral(builder, wide, *rounding), to.element);
  }
  if (to.is_float() && from.is_float()) value = apply_float_modifiers(in, value);
  value = convert(builder, value, to.element, to.is_signed || from.is_signed,
                  rounding.value_or(Rounding::nearest));
  return in.has("sat") && !from.is_float() ? clamp_to_unit(builder, value) : value;
}

void convert_value(Instruction& in) {
  in.has("ftz");
  if (in.has("tf32") && in.has("rna")) {
    Value* rounded = in.builder.CreateAdd(in.read_word(1), in.builder.getInt32(0x1000));
    return in.finish(in.builder.CreateAnd(rounded, 0xffffe000));
  }
  if (in.type(1).count != 1) in.reject();
  Value* first = convert_one(in, in.read(1, in.type(1).element));
  if (in.type().count == 1) return in.finish(first);
  Value* pair = llvm::PoisonValue::get(llvm::FixedVectorType::get(first->getType(), 2));
  pair = in.builder.CreateInsertElement(pair, first, 1);
  Value* second = convert_one(in, in.read(2, in.type(1).element));
  in.finish(in.builder.CreateInsertElement(pair, second, uint64_t{0}));
}

}  // namespace

void add_arithmetic_handlers(Handlers& handlers) {
  for (const char* name : {"add", "addc", "sub", "subc"}) handlers[name] = add;
  for (const char* name : {"mul", "mul24"}) handlers[name] = multiply;
  for (const char* name : {"mad", "madc", "mad24", "fma"}) handlers[name] = multiply_add;
  for (const char* name : {"div", "rem"}) handlers[name] = divide;
  for (const char* name : {"rcp", "sqrt", "rsqrt"}) handlers[name] = root_or_reciprocal;
  for (const char* name : {"sin", "cos", "lg2", "ex2", "tanh"}) handlers[name] = transcendental;
  for (const char* name : {"abs", "neg"}) handlers[name] = change_sign;
  for (const char* name : {"min", "max"}) handlers[name] = extremum;
  for (const char* name : {"dp4a", "dp2a"}) handlers[name] = dot_product;
  for (const std::string name : {"vadd", "vsub", "vmin", "vmax", "vabsdiff", "vavrg", "vset"}) {
    handlers[name + "2"] = handlers[name + "4"] = video;
  }
  handlers["cvt"] = convert_value;
  handlers["copysign"] = [](Instruction& in) {
    in.finish(in.builder.CreateCopySign(in.read(2), in.read(1)));
  };
}

}  // namespace cuvee::kernel::ptx
