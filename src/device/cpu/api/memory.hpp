#pragma once

#include <driver_types.h>

#include <cstddef>
#include <memory>

namespace cuvee::cpu {

/// What kind of memory a range is. Throws if it starts in an allocation and runs past its end.
cudaMemoryType memory_type_of(const void* start, size_t size);

/// Device memory that lasts as long as the pointer does, but no longer than until a reset.
std::shared_ptr<char> allocate_shared(size_t size);

/// Whether memory came from that.
bool is_owned_elsewhere(const void* start);

/// For when checking begins while the program runs.
void show_allocations_to_checker();

void free_all_memory();

}  // namespace cuvee::cpu
