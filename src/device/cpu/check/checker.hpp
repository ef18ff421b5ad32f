// The run-time half of the checker: what the hooks do.
#pragma once

#include <bitset>
#include <map>

#include "device/cpu/check/description.hpp"
#include "device/cpu/check/order.hpp"

namespace cuvee::cpu::check {

/// What all blocks of a checked launch share.
class LaunchCheck {
 public:
  LaunchCheck(const Description& description, std::string symbol, std::string_view arguments,
              uint64_t blocks);

  /// The logarithm of the smallest write that the kernel may make in a region, if it may make any.
  std::optional<unsigned> cell_shift(const Region& region) const;
  /// The region that an argument points into, or null.
  std::shared_ptr<Region> region_of(const Site& site) const;

  const Description& description;
  const std::string symbol;
  const Serials serials;

  std::mutex mutex;
  std::string report;  ///< Of the first error.

 private:
  std::string_view arguments_;
  std::map<const Region*, unsigned> shifts_;
  std::optional<unsigned> shift_elsewhere_;
};

/// A region or a shared variable, as one thread of the process sees it during a launch.
struct Area {
  bool holds(const char* address, size_t bytes) const {
    const size_t offset = address - start;
    return offset < size && bytes <= size - offset;
  }

  void find_initialised_prefix();

  char* start = nullptr;
  size_t size = 0;
  size_t initialised_prefix = 0;
  uint8_t* initialised = nullptr;
  /// Null where no race is looked for. The area's first cell is number `first_cell`.
  std::shared_ptr<Accesses> accesses;
  size_t first_cell = 0;
  unsigned shift = 0;
  std::shared_ptr<Region> region;  ///< Null for other memory.
  const SharedVariable* variable = nullptr;
  bool may_be_vouched_for = false;  ///< By the block that is running.
};

/// Checks one block after another. A report abandons the kernel.
class Checker {
 public:
  /// `own` is the memory with the kernel's arguments and its threads' frames.
  void begin_launch(LaunchCheck& launch, const BlockState& state, char* shared,
                    std::array<std::span<char>, 2> own);
  void begin_block(uint64_t block);
  void end_block();
  void end_launch();

  /// What checked code is given. It is the address of the operands.
  uint64_t handle() { return std::bit_cast<uint64_t>(&operands_); }
  static void* find_hook(llvm::StringRef name);

 private:
  /// Consecutive threads from `first`, each with its bit in `mask`.
  struct Threads {
    uint32_t first;
    uint32_t mask;
  };
  using ThreadSet = std::array<uint32_t, most_threads_per_block / warp_size + 1>;

  // In checker.cpp.
  void strided(uint32_t site, Threads threads, char* base, int64_t stride);
  void scattered(uint32_t site, Threads threads);
  void open_window(uint32_t site);
  void close_shared_windows();
  void access(uint32_t site, uint32_t thread, char* address, size_t size, const char* value);
  bool sweep(const Site& site, Area& area, uint32_t thread, char* address, uint32_t count,
             const char* values);
  void find_races(const Site& site, Area& area, uint32_t thread, char* address, size_t size,
                  const char* value);
  const char* value_of(const Site& site, unsigned lane) const;
  Area& find_area(uint32_t site, uint32_t thread, char* address, size_t size);
  Area& area_of(const std::shared_ptr<Region>& region);

  // In barriers.cpp.
  void arrive(uint32_t site, Threads threads);
  void depart(Threads threads);
  void leave(Threads threads);

  // In reports.cpp.
  std::string compose(const Site& site, uint32_t thread, std::string_view what,
                      std::string_view details) const;
  [[noreturn]] void report(std::string text, int status);
  [[noreturn]] void report_stray(const Site& site, uint32_t thread, char* address, size_t size,
                                 const Area* near);
  [[noreturn]] void report_misaligned(const Site& site, uint32_t thread, const Area& area,
                                      char* address, size_t size);
  /// This waits until the next barrier, in case the write is yet to come and it is really a race.
  void note_uninitialised(const Site& site, uint32_t thread, const Area& area, char* address,
                          size_t size);
  void report_any_uninitialised();
  [[noreturn]] void report_race(const Site& site, uint32_t thread, const Area& area, char* address,
                                size_t size, Stamp other, bool other_writes);
  [[noreturn]] void report_local(const Site& site, uint32_t thread, int64_t offset, bool stray);
  [[noreturn]] void report_barrier(const Site& site, uint32_t thread, uint32_t absent,
                                   const Site* elsewhere);
  std::string locate(const Site& site, const Area& area, const char* address) const;

  Operands operands_{};  // First, for `handle`.
  const Site* sites_ = nullptr;
  std::vector<Area*> last_areas_;         // By site.
  std::vector<uint32_t> shared_windows_;  // The sites whose windows close with the block.
  Order order_;
  LaunchCheck* launch_ = nullptr;
  const BlockState* state_ = nullptr;
  uint32_t threads_ = 0;
  char* shared_ = nullptr;
  std::array<std::span<char>, 2> own_;

  Area nowhere_;
  Area unchecked_;
  std::vector<Area> shared_areas_;
  std::map<const Region*, Area> areas_;
  Shadow<uint8_t> shared_initialised_ = make_shadow<uint8_t>(shared_window_bytes);
  std::shared_ptr<Accesses> shared_accesses_;
  std::string uninitialised_;
  /// The threads that have read uninitialised memory in place since the last barrier.
  std::bitset<most_threads_per_block> holds_garbage_;
  std::string garbage_source_;  // The report of the block's first such read.

  /// A thread at the barrier that is filling, and one at a barrier that some others missed.
  struct Arrival {
    const Site* site = nullptr;
    uint32_t thread = 0;
  };
  Arrival filling_;
  Arrival missed_;
  ThreadSet waiting_{};
  ThreadSet returned_{};
  ThreadSet absent_{};
};

}  // namespace cuvee::cpu::check
