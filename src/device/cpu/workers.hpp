#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

namespace cuvee::cpu {

/// How many threads run blocks.
unsigned worker_count();

/// Calls `work` for each number below `count`, at once, and each on the thread that had it before.
void on_workers(size_t count, llvm::function_ref<void(size_t worker)> work);

/// Calls `work` for pieces of a range of bytes, in parallel if it is large.
void for_byte_ranges(size_t size, llvm::function_ref<void(size_t offset, size_t size)> work);

}  // namespace cuvee::cpu
