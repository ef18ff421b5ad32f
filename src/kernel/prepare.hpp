#pragma once

#include "kernel/unrolling.hpp"

namespace cuvee::kernel {

/// The first optimisation of a linked kernel, which all its variants share. Afterwards it is one
/// function of scalar values, apart from recursion and very large callees.
/// `portable` also reads inline PTX and overrides __noinline__, for uses other than a real GPU.
void prepare(llvm::Module& module, bool portable);

/// Inlines every call that can be, without making the module absurdly large.
void inline_calls(llvm::Module& module, bool honour_noinline);

/// Scalar clean-up that is good for any device. Loops of a small, known length are unrolled.
void simplify(llvm::Module& module, Unrolling unrolling = Unrolling::for_arrays);

}  // namespace cuvee::kernel
