#pragma once

#include <llvm/IR/Module.h>

#include "device/cpu/processor.hpp"

namespace cuvee::cpu {

/// Rewrites what x86 would do slowly, or not as a GPU does, in scalar and vector code alike.
void legalise(llvm::Module& module, const Processor& processor);

}  // namespace cuvee::cpu
