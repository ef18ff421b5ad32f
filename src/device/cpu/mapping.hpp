#pragma once

#include <cstddef>
#include <utility>

namespace cuvee::cpu {

/// Zeroed pages of our own, which take memory only once they are touched.
class Mapping {
 public:
  Mapping() = default;
  /// With `guarded`, running off either end faults. Throws `cudaErrorMemoryAllocation`.
  Mapping(size_t size, bool guarded);
  Mapping(Mapping&& other) noexcept { *this = std::move(other); }
  Mapping& operator=(Mapping&& other) noexcept;
  ~Mapping();

  char* data() const { return start_ + guard_; }
  size_t size() const { return size_; }

 private:
  char* start_ = nullptr;
  size_t size_ = 0;
  size_t guard_ = 0;
};

}  // namespace cuvee::cpu
