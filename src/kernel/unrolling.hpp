#pragma once

#include <llvm/IR/Module.h>

namespace cuvee::kernel {

/// Which loops of known length to unroll whole.
enum class Unrolling : uint8_t {
  for_arrays,  ///< Those that index a local array, which can then live in registers.
  for_cpu,     ///< Short ones too.
  for_gpu,     ///< And all others about as far as nvcc does.
};

/// Loops with a `#pragma unroll` are left alone.
void plan_unrolling(llvm::Module& module, Unrolling unrolling);

}  // namespace cuvee::kernel
