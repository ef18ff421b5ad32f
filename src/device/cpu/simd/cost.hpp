#pragma once

#include "device/cpu/simd/shapes.hpp"

namespace cuvee::cpu {

/// Whether the function would be faster one thread at a time. That is so when its time goes on
/// gathers in loops whose length differs from lane to lane, as in sparse matrices and graphs.
bool is_better_scalar(const Structure& structure, const Shapes& shapes);

/// Whether a kernel only streams through rows of memory, and its blocks have nothing of their own.
/// It then runs faster a whole row of the grid at a time.
bool is_better_swept(const Structure& structure, const Shapes& shapes);

}  // namespace cuvee::cpu
