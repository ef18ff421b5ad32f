#pragma once

#include <vector_types.h>

#include <vector>

#include "kernel/variant.hpp"
#include "runtime/allocations.hpp"

namespace cuvee::runtime {

/// All that is true of a launch. A block shape that no device would accept is left unknown.
kernel::Facts facts_of_launch(const kernel::Signature& signature, dim3 block, void** arguments,
                              const Allocations& allocations, bool for_gpu);

/// Which of them to compile for, given the variants that there are, none of which fits. The first
/// launch is taken at its word, and whatever is then seen to vary is given up for good.
kernel::Facts choose_variant(kernel::Facts launch, dim3 grid,
                             const std::vector<kernel::Facts>& earlier);

}  // namespace cuvee::runtime
