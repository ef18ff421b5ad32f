#pragma once

#include <llvm/IR/Function.h>

#include <cstdint>

namespace cuvee::cpu {

/// Gives each lane its own copy of the function's local arrays, in one block of memory, and returns
/// that block's size. It is at `frame`, or on the stack if that is null.
uint64_t place_locals(llvm::Function& function, llvm::Value* frame, unsigned lanes);

}  // namespace cuvee::cpu
