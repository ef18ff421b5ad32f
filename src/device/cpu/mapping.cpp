#include "device/cpu/mapping.hpp"

#include <llvm/Support/MathExtras.h>
#include <sys/mman.h>

#include "device/device.hpp"

namespace cuvee::cpu {

constexpr size_t page_bytes = 4096;

Mapping::Mapping(size_t size, bool guarded)
    : size_(llvm::alignTo(size, page_bytes)), guard_(guarded ? page_bytes : 0) {
  void* start = mmap(nullptr, size_ + 2 * guard_, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(start != MAP_FAILED, cudaErrorMemoryAllocation);
  start_ = static_cast<char*>(start);
  if (!guarded) return;
  mprotect(start_, guard_, PROT_NONE);
  mprotect(data() + size_, guard_, PROT_NONE);
}

Mapping& Mapping::operator=(Mapping&& other) noexcept {
  std::swap(start_, other.start_);
  std::swap(size_, other.size_);
  std::swap(guard_, other.guard_);
  return *this;
}

Mapping::~Mapping() {
  if (start_) munmap(start_, size_ + 2 * guard_);
}

}  // namespace cuvee::cpu
