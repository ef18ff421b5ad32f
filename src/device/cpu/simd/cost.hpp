#pragma once

#include "device/cpu/simd/shapes.hpp"

namespace cuvee::cpu {

/// Whether the function would be faster one thread at a time. That is so when its time goes on
/// gathers in loops whose length differs from lane to lane, as in sparse matrices and graphs.
bool is_better_scalar(const Structure& structure, const Shapes& shapes);

}  // namespace cuvee::cpu
