#pragma once

#include <driver_types.h>

#include <cstddef>

namespace cuvee::cpu {

/// What kind of memory a range is. Throws if it starts in an allocation and runs past its end.
cudaMemoryType memory_type_of(const void* start, size_t size);

void free_all_memory();

}  // namespace cuvee::cpu
