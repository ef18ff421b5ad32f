#pragma once

#include <llvm/IR/IRBuilder.h>

namespace cuvee::autodiff {

/// Writes the IR for a formula of the rule table, in `type`. It may use + - * /, the comparisons =
/// and > (which give 1 or 0), pi, the maths library, `real(n)` for an integer operand, and
/// `when(a, b)`, which is b unless a is zero. x, y, z and w are the first of `values`, and r the
/// last.
llvm::Value* evaluate_formula(llvm::IRBuilder<>& builder, llvm::StringRef formula,
                              llvm::ArrayRef<llvm::Value*> values, llvm::Type* type);

}  // namespace cuvee::autodiff
