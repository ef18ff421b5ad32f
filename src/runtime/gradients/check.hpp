#pragma once

#include "cuvee/detail/gradient_calls.hpp"
#include "runtime/gradients/launch.hpp"

namespace cuvee::runtime {

/// Estimates <w, J v> in three ways, for seeded random w and v, and leaves memory as it was. The
/// pairing only says what to differentiate: its shadows are not touched.
GradientCheck check_gradient(Context& context, Launcher& launcher, const Launch& launch,
                             Pairing pairing);

}  // namespace cuvee::runtime
