// Dynamic parallelism. See cuvee/detail/child_launches.hpp.
#pragma once

#include "runtime/kernel.hpp"

namespace cuvee::runtime {

/// Calls `launch`. If the kernel can launch others, then waits for it and runs those too.
cudaError_t with_children(Context& context, const void* function, cudaStream_t stream,
                          llvm::function_ref<cudaError_t()> launch);

/// Throws if the kernel can launch others, which needs the host.
void refuse_children_in_graph(Kernel& kernel);

}  // namespace cuvee::runtime
