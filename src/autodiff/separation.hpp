#pragma once

#include "autodiff/analysis.hpp"

namespace cuvee::autodiff {

/// Tells the optimiser which accesses of a generated kernel cannot overlap: those to roots, or
/// their shadows, that the request keeps apart, and those to scratch memory.
void separate_accesses(llvm::Function& generated, const Analysis& analysis);

}  // namespace cuvee::autodiff
