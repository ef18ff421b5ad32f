#pragma once

#include <llvm/ADT/StringRef.h>

#include <atomic>
#include <cstddef>

namespace cuvee::cpu {

/// A function of this process that kernels may call, or null.
void* find_service(llvm::StringRef name);

/// The most that kernels may take with malloc.
std::atomic<size_t>& heap_limit();
void reset_heap();

}  // namespace cuvee::cpu
