// Which accesses happen before which.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "device/cpu/check/regions.hpp"
#include "device/cpu/primitives.hpp"

namespace cuvee::cpu::check {

/// One access. From the top: the block's serial number, which counts on from launch to launch; the
/// time in the block, which ticks when threads synchronise; the thread; the line; and two flags.
using Stamp = uint64_t;

namespace stamp {
inline constexpr unsigned block_shift = 40;
inline constexpr unsigned time_shift = 23;
inline constexpr unsigned thread_shift = 13;
inline constexpr unsigned line_shift = 2;
inline constexpr Stamp is_atomic = 1;
inline constexpr Stamp is_agreed = 2;  ///< Several threads wrote the same value.
inline constexpr Stamp was_write = 2;  ///< The same bit, among reads.

inline constexpr uint64_t serials = uint64_t{1} << (64 - block_shift);
inline constexpr uint32_t last_time = (1U << (block_shift - time_shift)) - 1;
inline constexpr uint32_t lines = 1U << (thread_shift - line_shift);
inline constexpr Stamp block_bits = ~Stamp{0} << block_shift;
inline constexpr Stamp thread_bits = block_bits | Stamp{1023} << thread_shift;
inline constexpr Stamp warp_bits = block_bits | Stamp{1023 - 31} << thread_shift;

inline uint32_t thread_of(Stamp access) { return access >> thread_shift & 1023; }
inline uint32_t time_of(Stamp access) { return access >> time_shift & last_time; }
inline uint32_t line_of(Stamp access) { return (access >> line_shift) % lines; }
}  // namespace stamp

/// For each cell of some memory, its last write, and two reads that may be unordered with a write.
struct Accesses {
  Accesses(size_t cells, uint64_t era)
      : era(era),
        writes(make_shadow<Stamp>(cells)),
        reads(make_shadow<Stamp>(cells)),
        other_reads(make_shadow<Stamp>(cells)) {}

  uint64_t era;
  Shadow<Stamp> writes;
  Shadow<Stamp> reads;
  Shadow<Stamp> other_reads;
};

/// The serial numbers of one launch's blocks. When numbers run out, a new era begins.
struct Serials {
  explicit Serials(uint64_t blocks);

  uint64_t era;
  uint64_t first;
  uint64_t count;
  /// For each block, the time of its last fence.
  Shadow<uint32_t> released;
};

/// The quick half of the question, without branches so that it vectorises.
struct Horizon {
  /// False only if `earlier` surely happens before `access`, or is from another launch.
  bool may_overlap(Stamp earlier, Stamp access) const {
    Stamp doubt = 0;
    add_doubt(doubt, earlier, access);
    return doubt != 0;
  }

  /// The same for one stamp or a vector of them, which only references may pass between targets.
  template <class Stamps>
  [[gnu::always_inline]] void add_doubt(Stamps& doubt, const Stamps& earlier,
                                        const Stamps& access) const {
    const Stamps differences = earlier ^ access;
    const Stamps since_start = earlier - (access & stamp::block_bits);
    const Stamps ordered =
        (differences & stamp::warp_bits) == 0 ? Stamps{} + warp_span : Stamps{} + barrier_span;
    doubt |= ((earlier - first < span) & (since_start >= ordered))
                 ? differences & stamp::thread_bits
                 : Stamps{};
  }

  Stamp first;  ///< The stamps that count are `span` from this.
  Stamp span;
  Stamp barrier_span;
  Stamp warp_span;
};

/// These record accesses by `count` consecutive threads to consecutive cells, and return false if
/// one may race. The writes are then not recorded; otherwise their values are stored first.
bool sweep_reads(const Horizon& horizon, Stamp access, uint32_t count, Accesses& cells,
                 size_t first);
bool sweep_writes(const Horizon& horizon, Stamp access, uint32_t count, Accesses& cells,
                  size_t first, char* address, const char* values, size_t bytes);

/// Follows the synchronisation in one block.
class Order {
 public:
  void begin(const Serials& serials, uint64_t block, uint32_t threads);

  /// The stamp for an access that a thread makes now.
  Stamp stamp_of(uint32_t thread, uint32_t line) {
    has_accesses_ = true;
    return block_ | Stamp{time_} << stamp::time_shift | Stamp{thread} << stamp::thread_shift |
           Stamp{line < stamp::lines ? line : 0} << stamp::line_shift;
  }
  Horizon horizon(uint32_t thread, bool is_shared) const {
    return {is_shared ? block_ : serials_->first << stamp::block_shift,
            (is_shared ? 1 : serials_->count) << stamp::block_shift,
            Stamp{barrier_time_} << stamp::time_shift,
            Stamp{std::max(barrier_time_, warps_[thread / warp_size].time)} << stamp::time_shift};
  }
  /// The slow half, for where `may_overlap` is true.
  bool is_ordered(Stamp earlier, Stamp access) const;

  void pass_barrier() { barrier_time_ = tick(); }
  void arrive_in_warp(uint32_t first, uint32_t lanes);
  void depart_in_warp(uint32_t first, uint32_t lanes);
  void release();
  void acquire() { has_acquired_ = true; }

 private:
  struct Warp {
    uint32_t time;  // When all of its lanes last met.
    uint32_t waiting;
    bool met_in_part;
    std::array<uint32_t, warp_size> lane_times;
  };

  uint32_t tick();
  std::atomic_ref<uint32_t> released(Stamp access) const;

  const Serials* serials_ = nullptr;
  Stamp block_ = 0;
  uint32_t threads_ = 0;
  uint32_t time_ = 0;
  uint32_t barrier_time_ = 0;
  bool has_accesses_ = false;  // At the present time.
  bool has_acquired_ = false;
  std::array<Warp, most_threads_per_block / warp_size> warps_{};
};

}  // namespace cuvee::cpu::check
