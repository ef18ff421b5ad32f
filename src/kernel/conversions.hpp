#pragma once

#include <llvm/IR/IRBuilder.h>

#include <cstdint>

namespace cuvee::kernel {

enum class Rounding : uint8_t { nearest, zero, down, up };

/// Reads "rn", "rz", "rm" or "rp", also with PTX's "i" after it.
std::optional<Rounding> parse_rounding(llvm::StringRef name);

llvm::Value* round_to_integral(llvm::IRBuilder<>& builder, llvm::Value* value, Rounding rounding);

/// Converts between a floating type and any other arithmetic type, as a GPU does. `is_signed`
/// describes the integer side, if there is one.
llvm::Value* convert(llvm::IRBuilder<>& builder, llvm::Value* value, llvm::Type* to, bool is_signed,
                     Rounding rounding);

}  // namespace cuvee::kernel
