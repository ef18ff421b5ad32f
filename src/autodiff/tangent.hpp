#pragma once

#include "autodiff/shadows.hpp"

namespace cuvee::autodiff {

/// Computes a tangent beside each active value of the kernel, which otherwise stays as it is.
void add_tangents(const Analysis& analysis, const Activity& activity, const Shadows& shadows);

}  // namespace cuvee::autodiff
