// Device memory has no access rights while the host runs. A kernel or a copy opens the regions that
// it touches, and the last to finish closes them again.
#include "device/cpu/check/regions.hpp"

#include <sys/mman.h>

#include <deque>
#include <shared_mutex>

#include "device/cpu/faults.hpp"
#include "device/cpu/print.hpp"
#include "device/device.hpp"
#include "support/range_map.hpp"

namespace cuvee::cpu::check {
namespace {

using Kind = Region::Kind;

constexpr size_t page_bytes = 4096;
constexpr size_t huge_page_bytes = size_t{2} << 20;
constexpr size_t most_freed_regions = 8192;
constexpr size_t most_freed_bytes = size_t{1} << 42;  // Of addresses, which have no memory.

struct Registry {
  std::shared_mutex mutex;
  RangeMap<std::shared_ptr<Region>> regions;
  std::deque<std::shared_ptr<Region>> freed;
  size_t freed_bytes = 0;

  std::mutex rights_mutex;
  std::vector<std::shared_ptr<Region>> opened;
  size_t work = 0;
};

Registry& registry() {
  static Registry& instance = *new Registry;
  return instance;
}

void set_open(Region& region, bool open) {
  if (region.is_open == open) return;
  if (!open) region.is_open = false;
  mprotect(region.extent.data(), region.extent.size(), open ? PROT_READ | PROT_WRITE : PROT_NONE);
  region.is_open = open;
}

bool has_own_pages(const Region& region) {
  return region.kind != Kind::heap && region.extent.size() > region.size;
}

std::string host_report(std::string_view what, const Region& region, const char* address) {
  const std::string line = CallStack::here().users_line();
  return std::format("{}: error: {}\n  in host code\n  {}\n", line.empty() ? "cuvee" : line, what,
                     region.locate(address));
}

}  // namespace

void* allocate_shadow(size_t bytes) {
  void* memory = std::calloc(bytes + 1, 1);
  require(memory != nullptr, cudaErrorMemoryAllocation);
  if (bytes > 2 * huge_page_bytes) {
    madvise(reinterpret_cast<void*>(llvm::alignAddr(memory, llvm::Align(page_bytes))),
            bytes - page_bytes, MADV_HUGEPAGE);
  }
  return memory;
}

std::string position_in(ptrdiff_t offset, size_t size) {
  if (offset < 0) return std::format("{} bytes before the start of", -offset);
  if (size_t(offset) == size) return "just past the end of";
  if (size_t(offset) > size) return std::format("{} bytes past the end of", offset - size);
  return std::format("at byte {} of", offset);
}

std::string Region::locate(const char* address, std::string_view name) const {
  constexpr std::array kinds = {"device memory", "managed memory", "pinned host memory",
                                "the kernels' heap"};
  std::string text = std::format("the address {} is {} ", static_cast<const void*>(address),
                                 position_in(address - start, size));
  if (!name.empty()) return text + std::format("the variable '{}' of {} bytes", name, size);
  text += std::format("an allocation of {} bytes of {}", size, kinds[size_t(kind)]);
  if (const std::string line = allocated_by.users_line(); !line.empty())
    text += ", made at " + line;
  if (!freed) return text;
  const std::string line = freed_by.users_line();
  return text + (line.empty() ? " and since freed" : " and freed at " + line);
}

void deliver(const std::string& report) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  flush_kernel_output();
  std::fflush(stdout);
  std::fputs(report.c_str(), stderr);
  if (checking == Checking::ends_program) std::_Exit(EXIT_FAILURE);
}

size_t gap_for(size_t size) {
  if (!is_checking()) return 0;
  return llvm::alignTo(std::clamp(size, size_t{256} << 10, size_t{1} << 30), page_bytes);
}

void note_allocation(char* start, size_t size, Kind kind, std::span<char> extent,
                     bool initialised) {
  if (!is_checking()) return;
  const auto region = std::make_shared<Region>(start, size, kind, extent);
  if (!initialised && (kind == Kind::device || kind == Kind::heap)) {
    region->initialised = make_shadow<uint8_t>(size);
  } else {
    region->initialised_prefix = size;
  }
  if (!initialised && !is_running_kernel()) region->allocated_by = CallStack::here();
  if (kind == Kind::device) {
    // Rights are changed a page at a time.
    if (size >= huge_page_bytes) madvise(extent.data(), extent.size(), MADV_HUGEPAGE);
    set_open(*region, false);
  }
  const std::scoped_lock lock(registry().mutex);
  registry().regions.insert(extent.data(), extent.size(), region);
}

void note_free(const void* start, std::shared_ptr<void> memory) {
  const std::shared_ptr<Region> region = find_region(start);
  if (!region) return;
  Registry& all = registry();
  const std::scoped_lock lock(all.mutex, all.rights_mutex);
  if (!memory) return all.regions.erase(region->extent.data());  // It was only registered.
  if (!is_running_kernel()) region->freed_by = CallStack::here();
  region->memory = std::move(memory);
  region->freed = true;
  region->accesses = {};
  std::erase(all.opened, region);
  if (has_own_pages(*region)) {
    region->initialised.reset();
    set_open(*region, false);
    madvise(region->extent.data(), region->extent.size(), MADV_DONTNEED);
  }
  all.freed.push_back(region);
  all.freed_bytes += region->extent.size();
  while (all.freed.size() > most_freed_regions || all.freed_bytes > most_freed_bytes) {
    all.freed_bytes -= all.freed.front()->extent.size();
    all.regions.erase(all.freed.front()->extent.data());
    all.freed.pop_front();
  }
}

void assume_all_initialised() {
  const std::shared_lock lock(registry().mutex);
  for (const auto& [start, range] : registry().regions)
    range.value->initialised_prefix = range.value->size;
}

void stop_checking() {
  checking = Checking::off;
  Registry& all = registry();
  const std::scoped_lock lock(all.mutex, all.rights_mutex);
  for (const auto& [start, range] : all.regions) set_open(*range.value, true);
  all.regions.clear();
  all.freed.clear();
  all.opened.clear();
  all.freed_bytes = 0;
}

std::shared_ptr<Region> find_region(const void* address) {
  if (!is_checking()) return nullptr;
  const std::shared_lock lock(registry().mutex);
  const auto* range = registry().regions.find(address);
  return range ? range->value : nullptr;
}

void check_free(const void* start) {
  const std::shared_ptr<Region> region = find_region(start);
  if (!region || (!region->freed && region->start == start)) return;
  deliver(host_report(region->freed ? "double free" : "free of a pointer that no allocation gave",
                      *region, static_cast<const char*>(start)));
}

void check_copy(const char* start, size_t size) {
  const std::shared_ptr<Region> region = find_region(start);
  if (!region) return;
  const size_t offset = start - region->start;
  if (!region->freed && offset <= region->size && size <= region->size - offset) return;
  deliver(host_report(std::format("{} copy or fill of {} bytes",
                                  region->freed ? "use after free by a" : "out-of-bounds", size),
                      *region, start));
  throw RuntimeFailure(cudaErrorInvalidValue);
}

DeviceWork::DeviceWork() {
  if (!counted_) return;
  const std::scoped_lock lock(registry().rights_mutex);
  ++registry().work;
}

DeviceWork::~DeviceWork() {
  if (!counted_) return;
  const std::scoped_lock lock(registry().rights_mutex);
  if (--registry().work > 0) return;
  for (const auto& region : std::exchange(registry().opened, {})) set_open(*region, false);
}

void DeviceWork::open(const std::shared_ptr<Region>& region) {
  if (region->is_open) return;
  const std::scoped_lock lock(registry().rights_mutex);
  if (region->is_open || region->freed) return;
  set_open(*region, true);
  registry().opened.push_back(region);
}

void DeviceWork::copying(char* target, const char* source, size_t size) const {
  if (!counted_) return;
  const std::shared_ptr<Region> to = find_region(target);
  const std::shared_ptr<Region> from = find_region(source);
  if (from) open(from);
  if (!to) return;
  open(to);
  const size_t offset = target - to->start;
  if (!to->initialised || offset + size <= to->initialised_prefix) return;
  // What a copy takes from memory that was never written does not count as written either.
  const size_t source_offset = from ? source - from->start : 0;
  const size_t prefix = from && from->initialised ? from->initialised_prefix.load() : SIZE_MAX;
  const size_t known = std::min(size, prefix - std::min(prefix, source_offset));
  if (offset <= to->initialised_prefix) {
    to->initialised_prefix = std::max(to->initialised_prefix.load(), offset + known);
  } else {
    std::memset(&to->initialised[offset], 1, known);
  }
  if (known == size) return;
  std::memmove(&to->initialised[offset + known], &from->initialised[source_offset + known],
               size - known);
}

bool handle_fault(const void* address, bool writes, bool in_kernel) {
  const std::shared_ptr<Region> region = find_region(address);
  if (!region || (region->kind != Kind::device && !region->freed)) return false;
  std::unique_lock lock(registry().rights_mutex);
  const bool is_devices = registry().work > 0 && !region->freed;
  lock.unlock();
  if (is_devices) DeviceWork::open(region);
  if (is_devices || in_kernel) return is_devices;
  const char* action = writes ? "write" : "read";
  deliver(host_report(region->freed ? std::format("use after free by a {}", action)
                                    : std::format("host {} of device memory", action),
                      *region, static_cast<const char*>(address)));
  return false;
}

}  // namespace cuvee::cpu::check
