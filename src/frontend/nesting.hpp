// Clang recurses as deeply as a program nests, and a chain such as `a + b + c` nests too.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

namespace clang {
class Preprocessor;
}

namespace cuvee::frontend {

/// Makes it a fatal error, which ends the input, to nest beyond the limits in docs/running.md.
void limit_nesting(clang::Preprocessor& preprocessor);

/// Runs Clang on a stack that is large enough for anything within those limits.
void on_large_stack(llvm::function_ref<void()> work);

}  // namespace cuvee::frontend
