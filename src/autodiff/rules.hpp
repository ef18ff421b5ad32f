#pragma once

#include <llvm/IR/IRBuilder.h>

namespace cuvee::autodiff {

/// Calls that users' derivatives leave in the IR: `stop(x)`, and `link(value, x, slope)`, which is
/// `value` with `slope` times the derivative of `x` added to its own.
inline constexpr llvm::StringLiteral stop_marker = "cuvee.stop";
inline constexpr llvm::StringLiteral link_marker = "cuvee.link";

/// Whether there is a rule for an arithmetic operation or call.
bool has_rule(const llvm::Instruction& operation);

/// That rule's name, such as "add" for every spelling of a sum; empty if there is none.
llvm::StringRef rule_name(const llvm::Instruction& operation);

/// Whether an operand can change the result at all, by that rule.
bool is_differentiable_in(const llvm::Instruction& operation, unsigned operand);

/// `factor` times the partial derivative in one operand. `values` are the operands, and then the
/// result. With `may_be_unused`, a zero factor gives zero even where the operation is not finite.
llvm::Value* apply_rule(llvm::IRBuilder<>& builder, const llvm::Instruction& operation,
                        unsigned operand, llvm::ArrayRef<llvm::Value*> values, llvm::Value* factor,
                        bool may_be_unused);

/// The number of operands, without a call's callee.
unsigned operand_count(const llvm::Instruction& operation);

}  // namespace cuvee::autodiff
