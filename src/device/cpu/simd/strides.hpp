#pragma once

#include <optional>

#include "device/cpu/simd/lanes.hpp"

namespace cuvee::cpu {

/// `base + lane * stride`, as two scalars of 64 bits.
struct Line {
  Value* base;
  Value* stride;
};

/// Finds an address's line where its stride is the same for all lanes, but is known only at run
/// time, as in `data[i * step]`.
std::optional<Line> find_line(Lanes& lanes, Value* address);

}  // namespace cuvee::cpu
