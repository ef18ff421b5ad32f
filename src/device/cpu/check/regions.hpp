// The checker's record of allocations. All of it does nothing while checking is off.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "device/checking.hpp"
#include "support/call_stack.hpp"

namespace cuvee::cpu::check {

/// Zeroed memory that costs nothing until it is touched.
template <class T>
using Shadow = std::unique_ptr<T[], void (*)(void*)>;
void* allocate_shadow(size_t bytes);
template <class T>
Shadow<T> make_shadow(size_t count) {
  return {static_cast<T*>(allocate_shadow(count * sizeof(T))), std::free};
}

struct Accesses;

struct Region {
  enum class Kind : uint8_t { device, managed, pinned, heap };

  char* start;
  size_t size;
  Kind kind;
  /// With the gaps on either side. For device and managed memory these are whole pages.
  std::span<char> extent;
  /// Nonzero for each byte that has been written. Null where that cannot be known, or all have.
  Shadow<uint8_t> initialised{nullptr, std::free};
  std::atomic<size_t> initialised_prefix = 0;
  CallStack allocated_by;
  CallStack freed_by;
  std::atomic<bool> freed = false;
  std::atomic<bool> is_open = true;  ///< Whether its pages can be touched.
  std::shared_ptr<void> memory;      ///< Kept after it is freed, so that nothing takes its place.

  std::mutex mutex;
  std::array<std::shared_ptr<Accesses>, 4> accesses;  ///< By the logarithm of a cell's bytes.

  /// Such as "12 bytes past the end of 400 bytes of device memory allocated at a.cu:8".
  std::string locate(const char* address, std::string_view name = {}) const;
};

/// Such as "12 bytes past the end of", or "at byte 8 of".
std::string position_in(ptrdiff_t offset, size_t size);

inline std::atomic<Checking> checking = Checking::off;
inline bool is_checking() { return checking.load(std::memory_order_relaxed) != Checking::off; }
void stop_checking();

/// Writes a report to standard error, and ends the program if that is what checking does.
void deliver(const std::string& report);

/// How far to keep an allocation from its neighbours, so that a stray index finds none.
size_t gap_for(size_t size);

void note_allocation(char* start, size_t size, Region::Kind kind, std::span<char> extent,
                     bool initialised = false);
void note_free(const void* start, std::shared_ptr<void> memory);
/// For a kernel that runs unchecked, and so may write anything.
void assume_all_initialised();

/// The region that an address is in or near, or null.
std::shared_ptr<Region> find_region(const void* address);

/// These report the host's misuse of the runtime.
void check_free(const void* start);
void check_copy(const char* start, size_t size);

/// Device memory is out of the host's reach unless one of these exists.
class DeviceWork {
 public:
  DeviceWork();
  DeviceWork(const DeviceWork&) = delete;
  DeviceWork& operator=(const DeviceWork&) = delete;
  ~DeviceWork();

  static void open(const std::shared_ptr<Region>& region);
  /// Call before copying. A null `source` stands for a fill.
  void copying(char* target, const char* source, size_t size) const;

 private:
  const bool counted_ = is_checking();
};

/// For the handler of SIGSEGV. Returns whether the access can now be tried again.
bool handle_fault(const void* address, bool writes, bool in_kernel);

}  // namespace cuvee::cpu::check
