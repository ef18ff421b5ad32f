#include "runtime/allocations.hpp"

#include <llvm/ADT/SmallVector.h>

#include <mutex>

#include "kernel/variant.hpp"

namespace cuvee::runtime {
namespace {

/// Padding can cost a whole 2 MB page each time, so programs with many allocations go without.
constexpr size_t most_padded_allocations = 128;
constexpr size_t huge_bytes = size_t{1} << 31;

}  // namespace

size_t Allocations::padded(size_t size) const {
  const std::shared_lock lock(mutex_);
  const bool pads = size > 0 && size % 256 == 0 && ranges_.size() < most_padded_allocations;
  return size + (pads ? 1 : 0);
}

void Allocations::add(const void* start, size_t size) {
  const std::scoped_lock lock(mutex_);
  if (start) ranges_.insert(start, size, {});
  has_had_huge_ |= size >= huge_bytes;
}

void Allocations::remove(const void* start) {
  const std::scoped_lock lock(mutex_);
  ranges_.erase(start);
}

Extent Allocations::find(const void* address) const {
  const std::shared_lock lock(mutex_);
  const auto* range = ranges_.find(address);
  return range ? Extent{std::bit_cast<char*>(range->start), range->size} : Extent{};
}

std::vector<Extent> Allocations::all() const {
  const std::shared_lock lock(mutex_);
  std::vector<Extent> extents;
  for (const auto& [start, range] : ranges_)
    extents.push_back({std::bit_cast<char*>(start), range.size});
  return extents;
}

void Allocations::clear() {
  const std::scoped_lock lock(mutex_);
  ranges_.clear();
}

std::pair<uint32_t, bool> Allocations::examine(llvm::ArrayRef<kernel::Parameter> parameters,
                                               void** arguments) const {
  struct Pointer {
    size_t index;
    const void* into;
    const void* past;  // The allocation that it is the end of.
  };
  const std::shared_lock lock(mutex_);
  llvm::SmallVector<Pointer, 16> pointers;
  for (const auto& [index, parameter] : llvm::enumerate(parameters)) {
    if (!parameter.accessed) continue;
    const char* address = *static_cast<const char* const*>(arguments[index]);
    if (!address) continue;
    const auto* into = ranges_.find(address);
    const bool inside =
        into && (!has_end_pointers || into->start != reinterpret_cast<uintptr_t>(address));
    pointers.push_back({index, into, inside ? nullptr : ranges_.find(address - 1)});
  }
  uint32_t isolated = 0;
  for (const Pointer& pointer : pointers) {
    if (pointer.index >= kernel::Facts::most_parameters || !pointer.into || pointer.past) continue;
    const bool clashes = llvm::any_of(pointers, [&](const Pointer& other) {
      return &other != &pointer && (other.into == pointer.into || other.past == pointer.into) &&
             (parameters[pointer.index].written || parameters[other.index].written);
    });
    if (!clashes) isolated |= 1U << pointer.index;
  }
  return {isolated, !has_had_huge_};
}

}  // namespace cuvee::runtime
