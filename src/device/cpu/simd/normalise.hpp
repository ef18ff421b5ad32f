#pragma once

#include <llvm/IR/Module.h>

namespace cuvee::cpu {

/// Puts scalar code in the form that the vectoriser expects: canonical, with no copies of known
/// size.
void normalise(llvm::Module& module);

}  // namespace cuvee::cpu
