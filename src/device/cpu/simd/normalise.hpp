#pragma once

#include <llvm/IR/Module.h>

namespace cuvee::cpu {

/// Puts scalar code in the form that the vectoriser expects: no short vectors, switches, copies of
/// known size or dead ends; one return; reducible loops, simplified and in LCSSA form.
void normalise(llvm::Module& module);

}  // namespace cuvee::cpu
