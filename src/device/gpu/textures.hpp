#pragma once

#include <llvm/IR/Module.h>

namespace cuvee::gpu {

/// Turns each texture and surface operation into its one PTX instruction.
void lower_textures(llvm::Module& module);

}  // namespace cuvee::gpu
