#pragma once

#include "device/cpu/simd/shapes.hpp"

namespace cuvee::cpu {

/// Gives a kernel that clamps, wraps or tests its indices a second body, for the vectors that are
/// clear of every edge. Returns whether it did, which leaves `shapes` out of date.
bool add_interior_body(llvm::Function& kernel, const Shapes& shapes);

}  // namespace cuvee::cpu
