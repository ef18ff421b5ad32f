#pragma once

#include <llvm/IR/Module.h>

namespace cuvee::cpu {

/// Inlines the maths library and the CPU's versions of GPU instructions, and simplifies. What is
/// left is plain IR, special registers and primitives. Throws, with the source line, on anything
/// that the CPU cannot do.
void lower_operations(llvm::Module& module);

}  // namespace cuvee::cpu
