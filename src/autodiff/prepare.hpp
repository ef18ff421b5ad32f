#pragma once

#include <llvm/IR/Module.h>

namespace cuvee::autodiff {

/// `kernel::prepare`, for a kernel that is to be differentiated on either device.
void prepare(llvm::Module& module);

}  // namespace cuvee::autodiff
