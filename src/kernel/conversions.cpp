// LLVM converts to floating types only by rounding to nearest. For the other directions, convert
// back to see on which side that fell, and step to the neighbouring value if it was the wrong one.
#include "kernel/conversions.hpp"

#include <llvm/ADT/StringSwitch.h>

#include <cmath>

namespace cuvee::kernel {
namespace {

using llvm::Value;

Value* saturating(llvm::IRBuilder<>& builder, Value* value, llvm::Type* to, bool is_signed) {
  return builder.CreateIntrinsic(
      to, is_signed ? llvm::Intrinsic::fptosi_sat : llvm::Intrinsic::fptoui_sat, {value});
}

Value* correct(llvm::IRBuilder<>& builder, Value* nearest, Value* above, Value* below,
               Rounding rounding) {
  llvm::Type* integer = builder.getIntNTy(nearest->getType()->getScalarSizeInBits());
  Value* bits = builder.CreateBitCast(nearest, integer);
  Value* negative = builder.CreateIsNeg(bits);
  Value* too_large = builder.CreateSelect(negative, below, above);
  Value* wrong = rounding == Rounding::zero   ? too_large
                 : rounding == Rounding::down ? above
                                              : below;
  Value* step = builder.CreateSelect(too_large, llvm::ConstantInt::getAllOnesValue(integer),
                                     llvm::ConstantInt::get(integer, 1));
  return builder.CreateBitCast(builder.CreateSelect(wrong, builder.CreateAdd(bits, step), bits),
                               nearest->getType());
}

Value* from_integer(llvm::IRBuilder<>& builder, Value* value, llvm::Type* to, bool is_signed,
                    Rounding rounding) {
  Value* nearest = is_signed ? builder.CreateSIToFP(value, to) : builder.CreateUIToFP(value, to);
  if (rounding == Rounding::nearest) return nearest;
  Value* wide = builder.CreateFPExt(nearest, builder.getDoubleTy());
  Value* back = saturating(builder, wide, value->getType(), is_signed);
  const double end = std::ldexp(1.0, int(value->getType()->getIntegerBitWidth()) - is_signed);
  Value* above = builder.CreateOr(
      is_signed ? builder.CreateICmpSGT(back, value) : builder.CreateICmpUGT(back, value),
      builder.CreateFCmpOGE(wide, llvm::ConstantFP::get(wide->getType(), end)));
  Value* below =
      is_signed ? builder.CreateICmpSLT(back, value) : builder.CreateICmpULT(back, value);
  return correct(builder, nearest, above, below, rounding);
}

}  // namespace

std::optional<Rounding> parse_rounding(llvm::StringRef name) {
  name.consume_back("i");
  return llvm::StringSwitch<std::optional<Rounding>>(name)
      .Case("rn", Rounding::nearest)
      .Case("rz", Rounding::zero)
      .Case("rm", Rounding::down)
      .Case("rp", Rounding::up)
      .Default(std::nullopt);
}

Value* round_to_integral(llvm::IRBuilder<>& builder, Value* value, Rounding rounding) {
  constexpr std::array by_rounding = {llvm::Intrinsic::roundeven, llvm::Intrinsic::trunc,
                                      llvm::Intrinsic::floor, llvm::Intrinsic::ceil};
  return builder.CreateUnaryIntrinsic(by_rounding[size_t(rounding)], value);
}

Value* convert(llvm::IRBuilder<>& builder, Value* value, llvm::Type* to, bool is_signed,
               Rounding rounding) {
  if (value->getType()->isIntegerTy()) return from_integer(builder, value, to, is_signed, rounding);
  if (value->getType()->is16bitFPTy()) value = builder.CreateFPExt(value, builder.getFloatTy());
  if (to->isIntegerTy()) {
    if (rounding != Rounding::zero) value = round_to_integral(builder, value, rounding);
    return saturating(builder, value, to, is_signed);
  }
  Value* nearest = builder.CreateFPCast(value, to);
  if (rounding == Rounding::nearest ||
      to->getScalarSizeInBits() >= value->getType()->getScalarSizeInBits()) {
    return nearest;
  }
  Value* back = builder.CreateFPExt(nearest, value->getType());
  return correct(builder, nearest, builder.CreateFCmpOGT(back, value),
                 builder.CreateFCmpOLT(back, value), rounding);
}

}  // namespace cuvee::kernel
