#pragma once

#include "device/cpu/simd/shapes.hpp"

namespace cuvee::cpu {

using Loops = llvm::SmallVector<const llvm::Loop*>;

/// The loops of a kernel that jump through memory, as grid-stride loops and walks down a column do.
/// What one group skips is what the others need, so they should take turns, as warps do on a GPU.
Loops find_far_loops(const Structure& structure, const Shapes& shapes);

}  // namespace cuvee::cpu
