#pragma once

#include "runtime/runtime.hpp"

namespace cuvee {

/// What the compiler makes of a kernel that is named as in the source. `what` is "ptx", "asm",
/// "ir", "gradient" or "gradient-ptx".
std::string show_kernel(runtime::Runtime& runtime, const std::string& what,
                        const std::string& name);

}  // namespace cuvee
