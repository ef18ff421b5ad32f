#pragma once

#include <llvm/ADT/ArrayRef.h>

#include <shared_mutex>
#include <vector>

#include "kernel/signature.hpp"
#include "support/range_map.hpp"

namespace cuvee::runtime {

struct Extent {
  char* start = nullptr;  ///< Null if there is none.
  size_t size = 0;
};

/// The device memory that the program has allocated, as far as launches need to know.
class Allocations {
 public:
  /// How much to ask the device for. A byte more keeps the address just past the end from being
  /// the start of another allocation, which would make a pointer to it ambiguous.
  size_t padded(size_t size) const;

  void add(const void* start, size_t size);
  void remove(const void* start);
  Extent find(const void* address) const;
  std::vector<Extent> all() const;
  void clear();

  /// Sets `Facts::isolated` and `Facts::small_memory` for a launch.
  std::pair<uint32_t, bool> examine(llvm::ArrayRef<kernel::Parameter> parameters,
                                    void** arguments) const;

  /// Whether a kernel may be given the address just past an allocation, and count back from it.
  bool has_end_pointers = true;

 private:
  struct Nothing {};

  mutable std::shared_mutex mutex_;
  RangeMap<Nothing> ranges_;
  bool has_had_huge_ = false;
};

}  // namespace cuvee::runtime
