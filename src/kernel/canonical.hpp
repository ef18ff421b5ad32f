#pragma once

#include <llvm/IR/Module.h>

namespace cuvee::kernel {

/// Gives every cycle a single way in, so that it is a loop. Switches become branches.
void make_reducible(llvm::Module& module);

/// The form that `Structure` and its users expect: no short vectors, switches, hints or dead ends;
/// one return; reducible loops, simplified and in LCSSA form.
void make_canonical(llvm::Module& module);

}  // namespace cuvee::kernel
