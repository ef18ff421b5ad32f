#pragma once

#include <llvm/IR/Module.h>

namespace cuvee::cpu {

/// Gives each texture and surface operation a copy of the sampler, cut down to its form and mode.
void lower_textures(llvm::Module& module);

}  // namespace cuvee::cpu
