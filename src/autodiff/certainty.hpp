#pragma once

#include "autodiff/activity.hpp"

namespace cuvee::autodiff {

/// The active values that are sure to reach a result. Any other may have been computed for nothing,
/// as in `x > 0 ? log(x) : 0`, and may be infinite there, while its adjoint is zero. Their product
/// must not be NaN. With `loops_count`, leaving a loop that stores nothing counts as reaching one.
llvm::DenseSet<const llvm::Value*> find_surely_used(const Analysis& analysis,
                                                    const Activity& activity, bool loops_count);

/// Whether derivatives leave a loop only through values that are used after it.
bool only_computes(const llvm::Loop& loop, const Activity& activity);

}  // namespace cuvee::autodiff
