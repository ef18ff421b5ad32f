#include "device/cpu/legalise.hpp"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include <cmath>

#include "device/cpu/primitives.hpp"
#include "support/ir.hpp"

namespace cuvee::cpu {
namespace {

using llvm::Value;

class Legaliser {
 public:
  Legaliser(llvm::Instruction& instruction, const Processor& processor)
      : instruction_(instruction), processor_(processor), builder_(&instruction) {}

  /// Null if the instruction is fine as it is.
  Value* rewrite() {
    Value* is_small = test_for_32_bits();
    if (!is_small) return rewrite_in_full();
    llvm::Instruction* after_small = nullptr;
    llvm::Instruction* after_large = nullptr;
    llvm::SplitBlockAndInsertIfThenElse(
        builder_.CreateAndReduce(builder_.CreateFreeze(is_small)), &instruction_, &after_small,
        &after_large, llvm::MDBuilder(builder_.getContext()).createLikelyBranchWeights());
    builder_.SetInsertPoint(&instruction_);
    llvm::PHINode* result = builder_.CreatePHI(type(), 2);
    builder_.SetInsertPoint(after_small);
    result->addIncoming(in_32_bits(), after_small->getParent());
    builder_.SetInsertPoint(after_large);
    Value* large = rewrite_in_full();
    result->addIncoming(large ? large : builder_.Insert(instruction_.clone()),
                        after_large->getParent());
    return result;
  }

 private:
  /// x86 divides 64-bit integers lane by lane, and before AVX-512 converts them so too. Most are
  /// indices, which 32 bits hold. Returns whether that is so in each lane, if it is worth asking.
  Value* test_for_32_bits() {
    if (!type()->isVectorTy()) return nullptr;
    const auto is_wide = [](const Value* value) {
      return value->getType()->isIntOrIntVectorTy(64);
    };
    const auto is_below = [&](Value* value, int64_t end) {
      return builder_.CreateICmpULT(value, integer(value, end));
    };
    constexpr int64_t end = int64_t{1} << 31;
    if (instruction_.isIntDivRem() && is_wide(&instruction_)) {
      using namespace llvm::PatternMatch;
      if (match(operand(1), m_Power2())) return nullptr;
      return builder_.CreateAnd(
          is_below(operand(0), end),
          is_below(builder_.CreateSub(operand(1), integer(operand(1), 1)), end - 1));
    }
    if (processor_.has_avx512()) return nullptr;
    if (llvm::isa<llvm::UIToFPInst>(instruction_) && is_wide(operand(0)))
      return is_below(operand(0), end);
    if (llvm::isa<llvm::SIToFPInst>(instruction_) && is_wide(operand(0)))
      return is_below(builder_.CreateAdd(operand(0), integer(operand(0), end)), 2 * end);
    if (!callee_name(instruction_).starts_with("llvm.fptosi.sat") || !is_wide(&instruction_))
      return nullptr;
    return builder_.CreateFCmpOLT(builder_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, operand(0)),
                                  llvm::ConstantFP::get(operand(0)->getType(), double(end)));
  }

  Value* in_32_bits() {
    llvm::Type* words = like_result(builder_.getInt32Ty());
    if (llvm::isa<llvm::CallInst>(instruction_))
      return builder_.CreateSExt(builder_.CreateFPToSI(operand(0), words), type());
    Value* first = builder_.CreateTrunc(operand(0), words);
    if (!instruction_.isIntDivRem()) return builder_.CreateSIToFP(first, type());
    Value* divisor = builder_.CreateTrunc(operand(1), words);
    Value* result = llvm::isa<llvm::Constant>(divisor) ? builder_.CreateUDiv(first, divisor)
                                                       : quotient_by_doubles(first, divisor, true);
    if (is_remainder()) result = builder_.CreateSub(first, builder_.CreateMul(result, divisor));
    return builder_.CreateZExt(result, type());
  }

  Value* rewrite_in_full() {
    const llvm::StringRef name = callee_name(instruction_);
    if (name.starts_with(primitive::rsqrt)) return reciprocal_root(operand(0));
    if (name.starts_with(primitive::scale)) return scale(operand(0), operand(1));
    if (name.starts_with("llvm.fptosi.sat")) return to_integer(operand(0), true);
    if (name.starts_with("llvm.fptoui.sat")) return to_integer(operand(0), false);
    if (instruction_.isIntDivRem() && !llvm::isa<llvm::Constant>(operand(1))) return divide();
    if (llvm::isa<llvm::FPTruncInst>(instruction_) && type()->getScalarType()->is16bitFPTy()) {
      return narrow(operand(0));
    }
    return nullptr;
  }

  Value* operand(unsigned index) const { return instruction_.getOperand(index); }
  llvm::Type* type() const { return instruction_.getType(); }
  llvm::Type* like_result(llvm::Type* element) const { return type()->getWithNewType(element); }
  Value* real(double value) const { return llvm::ConstantFP::get(type(), value); }
  static Value* integer(const Value* like, int64_t value) {
    return llvm::ConstantInt::get(like->getType(), value, true, true);
  }

  /// Applies an AVX-512 instruction to floats of any number. Scalars go through it too, so that a
  /// result never depends on whether its operands were found to be uniform.
  Value* in_registers(llvm::ArrayRef<Value*> operands,
                      const std::function<Value*(llvm::ArrayRef<Value*>)>& operation) {
    constexpr unsigned width = 16;
    const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type());
    const unsigned count = vector ? vector->getNumElements() : 1;
    llvm::SmallVector<Value*> results;
    for (unsigned start = 0; start < count; start += width) {
      const unsigned used = std::min(width, count);
      llvm::SmallVector<Value*> parts;
      for (Value* whole : operands) {
        parts.push_back(vector ? builder_.CreateShuffleVector(
                                     whole, llvm::createSequentialMask(start, used, width - used))
                               : builder_.CreateVectorSplat(width, whole));
      }
      results.push_back(operation(parts));
    }
    if (!vector) return builder_.CreateExtractElement(results[0], uint64_t{0});
    Value* joined = results.size() == 1 ? results[0] : llvm::concatenateVectors(builder_, results);
    return builder_.CreateShuffleVector(joined, llvm::createSequentialMask(0, count, 0));
  }

  Value* reciprocal_root(Value* x) {
    if (!processor_.has_avx512()) {
      return builder_.CreateFDiv(real(1), builder_.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, x));
    }
    Value* estimate = in_registers(x, [&](llvm::ArrayRef<Value*> part) {
      return builder_.CreateIntrinsic(llvm::Intrinsic::x86_avx512_rsqrt14_ps_512,
                                      {part[0], part[0], builder_.getInt16(0xffff)});
    });
    // One step of Newton's method. At zero and infinity that is NaN, and the estimate is exact.
    Value* error = builder_.CreateFMA(builder_.CreateFNeg(builder_.CreateFMul(x, estimate)),
                                      estimate, real(1));
    Value* refined = builder_.CreateFMA(builder_.CreateFMul(estimate, real(0.5)), error, estimate);
    return builder_.CreateSelect(builder_.CreateFCmpORD(error, error), refined, estimate);
  }

  Value* scale(Value* value, Value* exponent) {
    if (processor_.has_avx512()) {
      return in_registers({value, exponent}, [&](llvm::ArrayRef<Value*> part) {
        constexpr int current_rounding = 4;
        return builder_.CreateIntrinsic(llvm::Intrinsic::x86_avx512_mask_scalef_ps_512,
                                        {part[0], part[1], part[0], builder_.getInt16(0xffff),
                                         builder_.getInt32(current_rounding)});
      });
    }
    // In two halves, each of which is a normal number.
    Value* whole =
        builder_.CreateFreeze(builder_.CreateFPToSI(exponent, like_result(builder_.getInt32Ty())));
    Value* half = builder_.CreateAShr(whole, 1);
    for (Value* part : {half, builder_.CreateSub(whole, half)}) {
      Value* power = builder_.CreateShl(builder_.CreateAdd(part, integer(part, 127)), 23);
      value = builder_.CreateFMul(value, builder_.CreateBitCast(power, type()));
    }
    return value;
  }

  /// NaN gives zero from float to 32 bits, and otherwise the top bit alone.
  Value* to_integer(Value* x, bool is_signed) {
    const unsigned bits = type()->getScalarSizeInBits();
    if (x->getType()->getScalarType()->is16bitFPTy())
      x = builder_.CreateFPExt(x, like_result(builder_.getFloatTy()));
    const double end = std::ldexp(1.0, int(bits) - is_signed);
    Value* least = llvm::ConstantFP::get(x->getType(), is_signed ? -end : 0);
    Value* bounded = builder_.CreateSelect(builder_.CreateFCmpOGT(x, least), x, least);
    if (is_signed && bits == 32 && x->getType()->getScalarType()->isDoubleTy()) {
      Value* greatest = llvm::ConstantFP::get(x->getType(), end - 1);
      return builder_.CreateFPToSI(
          builder_.CreateSelect(builder_.CreateFCmpOLT(bounded, greatest), bounded, greatest),
          type());
    }
    Value* result =
        is_signed ? builder_.CreateFPToSI(bounded, type()) : builder_.CreateFPToUI(bounded, type());
    const llvm::APInt greatest = llvm::APInt::getLowBitsSet(bits, bits - is_signed);
    result =
        builder_.CreateSelect(builder_.CreateFCmpOGE(x, llvm::ConstantFP::get(x->getType(), end)),
                              llvm::ConstantInt::get(type(), greatest), result);
    const bool gives_zero = bits <= 32 && x->getType()->getScalarType()->isFloatTy();
    const llvm::APInt for_nan =
        gives_zero ? llvm::APInt::getZero(bits) : llvm::APInt::getSignMask(bits);
    return builder_.CreateSelect(builder_.CreateFCmpUNO(x, x),
                                 llvm::ConstantInt::get(type(), for_nan), result);
  }

  bool is_remainder() const {
    return llvm::is_contained({llvm::Instruction::SRem, llvm::Instruction::URem},
                              instruction_.getOpcode());
  }

  /// x86 has no vector division of integers, but doubles hold those of 32 bits exactly enough.
  Value* quotient_by_doubles(Value* dividend, Value* divisor, bool is_signed) {
    using Op = llvm::Instruction;
    const auto to_real = [&](Value* value) {
      return builder_.CreateCast(is_signed ? Op::SIToFP : Op::UIToFP, value,
                                 like_result(builder_.getDoubleTy()));
    };
    return builder_.CreateCast(is_signed ? Op::FPToSI : Op::FPToUI,
                               builder_.CreateFDiv(to_real(dividend), to_real(divisor)),
                               dividend->getType());
  }

  /// Never traps. Dividing by zero gives all ones and leaves the dividend over, as on a GPU.
  Value* divide() {
    using Op = llvm::Instruction;
    const unsigned opcode = instruction_.getOpcode();
    const bool is_signed = opcode == Op::SDiv || opcode == Op::SRem;
    Value* dividend = builder_.CreateFreeze(operand(0));
    Value* divisor = builder_.CreateFreeze(operand(1));
    Value* by_zero = builder_.CreateIsNull(divisor);
    Value* unsafe = by_zero;
    if (is_signed) {
      Value* least =
          llvm::ConstantInt::get(type(), llvm::APInt::getSignMask(type()->getScalarSizeInBits()));
      unsafe = builder_.CreateOr(
          unsafe, builder_.CreateAnd(builder_.CreateICmpEQ(dividend, least),
                                     builder_.CreateICmpEQ(divisor, integer(divisor, -1))));
    }
    divisor = builder_.CreateSelect(unsafe, integer(divisor, 1), divisor);
    Value* result = nullptr;
    if (type()->isVectorTy() && type()->getScalarSizeInBits() <= 32) {
      result = quotient_by_doubles(dividend, divisor, is_signed);
      if (is_remainder())
        result = builder_.CreateSub(dividend, builder_.CreateMul(result, divisor));
    } else {
      result = builder_.CreateBinOp(Op::BinaryOps(opcode), dividend, divisor);
    }
    return builder_.CreateSelect(by_zero, is_remainder() ? dividend : integer(result, -1), result);
  }

  /// To half or bfloat16, for which LLVM would call a library function lane by lane.
  Value* narrow(Value* x) {
    llvm::Type* single = like_result(builder_.getFloatTy());
    llvm::Type* words = like_result(builder_.getInt32Ty());
    if (x->getType() != single) {
      // Rounding to odd first makes the second rounding come out as a single one would.
      Value* nearest = builder_.CreateFPTrunc(x, single);
      Value* back = builder_.CreateFPExt(nearest, x->getType());
      const auto size = [&](Value* value) {
        return builder_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, value);
      };
      Value* bits = builder_.CreateSub(
          builder_.CreateBitCast(nearest, words),
          builder_.CreateZExt(builder_.CreateFCmpOGT(size(back), size(x)), words));
      bits = builder_.CreateOr(bits, builder_.CreateZExt(builder_.CreateFCmpONE(back, x), words));
      x = builder_.CreateBitCast(bits, single);
    }
    llvm::Type* shorts = like_result(builder_.getInt16Ty());
    Value* result = nullptr;
    if (type()->getScalarType()->isHalfTy()) {
      result = builder_.CreateBitCast(builder_.CreateFPTrunc(x, type()), shorts);
    } else {
      Value* bits = builder_.CreateBitCast(x, words);
      Value* bias = builder_.CreateAdd(builder_.CreateAnd(builder_.CreateLShr(bits, 16), 1),
                                       integer(bits, 0x7fff));
      result =
          builder_.CreateTrunc(builder_.CreateLShr(builder_.CreateAdd(bits, bias), 16), shorts);
    }
    return builder_.CreateBitCast(
        builder_.CreateSelect(builder_.CreateFCmpUNO(x, x), integer(result, 0x7fff), result),
        type());
  }

  llvm::Instruction& instruction_;
  const Processor& processor_;
  llvm::IRBuilder<> builder_;
};

}  // namespace

void legalise(llvm::Module& module, const Processor& processor) {
  for (llvm::Instruction* instruction : collect(module)) {
    if (Value* legal = Legaliser(*instruction, processor).rewrite())
      replace_and_erase(instruction, legal);
  }
}

}  // namespace cuvee::cpu
