// PTX's moves, logic, shifts and bit fields.
#include "kernel/ptx/instruction.hpp"

namespace cuvee::kernel::ptx {
namespace {

namespace intrinsic = llvm::Intrinsic;
using Op = llvm::Instruction;

Value* at_most(llvm::IRBuilder<>& builder, Value* value, uint64_t limit) {
  return builder.CreateBinaryIntrinsic(intrinsic::umin, value,
                                       llvm::ConstantInt::get(value->getType(), limit));
}

/// A shift by any 32-bit count.
Value* shift(llvm::IRBuilder<>& builder, Op::BinaryOps opcode, Value* value, Value* count) {
  const unsigned last = value->getType()->getScalarSizeInBits() - 1;
  Value* shifted = builder.CreateBinOp(
      opcode, value, builder.CreateZExtOrTrunc(at_most(builder, count, last), value->getType()));
  if (opcode == Op::AShr) return shifted;
  return builder.CreateSelect(builder.CreateICmpULE(count, builder.getInt32(last)), shifted,
                              llvm::Constant::getNullValue(value->getType()));
}

Value* low_bits(llvm::IRBuilder<>& builder, llvm::Type* type, Value* count) {
  return builder.CreateNot(shift(builder, Op::Shl, llvm::Constant::getAllOnesValue(type), count));
}

Value* read_byte(Instruction& in, size_t index) {
  return in.builder.CreateAnd(in.read_word(index), 255);
}

Op::BinaryOps right_shift(Instruction& in) { return in.type().is_signed ? Op::AShr : Op::LShr; }

void funnel_shift(Instruction& in) {
  llvm::IRBuilder<>& builder = in.builder;
  const bool left = in.which({"l", "r"}) == "l";
  Value* low = in.read(1);
  Value* high = in.read(2);
  Value* count = in.read(3);
  Value* result = builder.CreateIntrinsic(low->getType(), left ? intrinsic::fshl : intrinsic::fshr,
                                          {high, low, count});
  if (in.which({"clamp", "wrap"}) == "clamp") {
    result = builder.CreateSelect(builder.CreateICmpULT(count, builder.getInt32(32)), result,
                                  left ? low : high);
  }
  in.finish(result);
}

void extract_field(Instruction& in) {
  llvm::IRBuilder<>& builder = in.builder;
  Value* length = read_byte(in, 3);
  Value* shifted = shift(builder, right_shift(in), in.read(1), read_byte(in, 2));
  Value* field = builder.CreateAnd(shifted, low_bits(builder, shifted->getType(), length));
  if (!in.type().is_signed) return in.finish(field);
  Value* spare = builder.CreateSub(builder.getInt32(in.type().bits()),
                                   at_most(builder, length, in.type().bits()));
  in.finish(shift(builder, Op::AShr, shift(builder, Op::Shl, field, spare), spare));
}

void insert_field(Instruction& in) {
  llvm::IRBuilder<>& builder = in.builder;
  Value* position = read_byte(in, 3);
  Value* mask =
      shift(builder, Op::Shl, low_bits(builder, in.type().element, read_byte(in, 4)), position);
  in.finish(builder.CreateOr(builder.CreateAnd(shift(builder, Op::Shl, in.read(1), position), mask),
                             builder.CreateAnd(in.read(2), builder.CreateNot(mask))));
}

void make_mask(Instruction& in) {
  const bool wraps = in.which({"wrap", "clamp"}) == "wrap";
  const auto amount = [&](size_t index) {
    return wraps ? in.builder.CreateAnd(in.read(index), 31) : in.read(index);
  };
  in.finish(
      shift(in.builder, Op::Shl, low_bits(in.builder, in.type().element, amount(2)), amount(1)));
}

Value* leading_zeros(Instruction& in, Value* value) {
  return in.builder.CreateZExtOrTrunc(
      in.builder.CreateBinaryIntrinsic(intrinsic::ctlz, value, in.builder.getFalse()),
      in.builder.getInt32Ty());
}

void find_top_bit(Instruction& in) {
  llvm::IRBuilder<>& builder = in.builder;
  Value* value = in.read(1);
  const unsigned last = in.type().bits() - 1;
  if (in.type().is_signed) value = builder.CreateXor(value, builder.CreateAShr(value, last));
  Value* zeros = leading_zeros(in, value);
  Value* found = in.has("shiftamt") ? zeros : builder.CreateSub(builder.getInt32(last), zeros);
  in.finish(builder.CreateSelect(builder.CreateIsNull(value), builder.getInt32(~0U), found));
}

/// Any function of three bits, given by its truth table.
void look_up_logic(Instruction& in) {
  llvm::IRBuilder<>& builder = in.builder;
  Value* result = builder.getInt32(0);
  for (unsigned row = 0; row < 8; ++row) {
    Value* term = builder.CreateNeg(builder.CreateAnd(builder.CreateLShr(in.read(4), row), 1));
    for (unsigned input = 0; input < 3; ++input) {
      Value* value = in.read(input + 1);
      term = builder.CreateAnd(term, row >> (2 - input) & 1 ? value : builder.CreateNot(value));
    }
    result = builder.CreateOr(result, term);
  }
  in.finish(result);
}

template <Op::BinaryOps opcode>
void logic(Instruction& in) {
  in.finish(in.builder.CreateBinOp(opcode, in.read(1), in.read(2)));
}

}  // namespace

void add_bit_handlers(Handlers& handlers) {
  handlers["and"] = logic<Op::And>;
  handlers["or"] = logic<Op::Or>;
  handlers["xor"] = logic<Op::Xor>;
  handlers["lop3"] = look_up_logic;
  handlers["shf"] = funnel_shift;
  handlers["bfe"] = extract_field;
  handlers["bfi"] = insert_field;
  handlers["bmsk"] = make_mask;
  handlers["bfind"] = find_top_bit;
  handlers["mov"] = [](Instruction& in) { in.finish(in.read(1)); };
  handlers["not"] = [](Instruction& in) { in.finish(in.builder.CreateNot(in.read(1))); };
  handlers["cnot"] = [](Instruction& in) { in.finish(in.builder.CreateIsNull(in.read(1))); };
  handlers["clz"] = [](Instruction& in) { in.finish(leading_zeros(in, in.read(1))); };
  handlers["shl"] = [](Instruction& in) {
    in.finish(shift(in.builder, Op::Shl, in.read(1), in.read_word(2)));
  };
  handlers["shr"] = [](Instruction& in) {
    in.finish(shift(in.builder, right_shift(in), in.read(1), in.read_word(2)));
  };
  handlers["popc"] = [](Instruction& in) {
    in.finish(in.builder.CreateUnaryIntrinsic(intrinsic::ctpop, in.read(1)));
  };
  handlers["brev"] = [](Instruction& in) {
    in.finish(in.builder.CreateUnaryIntrinsic(intrinsic::bitreverse, in.read(1)));
  };
  handlers["prmt"] = [](Instruction& in) {
    in.finish(in.call_nvvm("prmt", {in.read(1), in.read(2), in.read(3)}));
  };
}

}  // namespace cuvee::kernel::ptx
