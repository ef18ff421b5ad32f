#pragma once

#include <llvm/IR/Module.h>

namespace cuvee::gpu {

/// Starts loads before the divisions, roots and library calls that precede them. Those hide
/// branches, across which the driver's compiler moves nothing, so each load would be waited for
/// alone. The same goes for stores that only we know to be to other memory.
void start_loads_early(llvm::Module& module);

}  // namespace cuvee::gpu
