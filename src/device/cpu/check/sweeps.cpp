// The checker's inner loops, eight lanes at a time.
#include <cstring>

#include "device/cpu/check/order.hpp"

#define CUVEE_FOR_EACH_PROCESSOR __attribute__((target_clones("avx512f", "avx2", "default")))

namespace cuvee::cpu::check {
namespace {

constexpr uint32_t width = 8;
using Stamps = Stamp __attribute__((vector_size(width * sizeof(Stamp))));
using StampsInMemory [[gnu::aligned(alignof(Stamp))]] = Stamps;
constexpr Stamps lanes = {0, 1, 2, 3, 4, 5, 6, 7};

[[gnu::always_inline]] inline StampsInMemory& eight_at(const Shadow<Stamp>& cells, size_t first) {
  return *reinterpret_cast<StampsInMemory*>(&cells[first]);
}

[[gnu::always_inline]] inline Stamp of_lane(Stamp first, uint32_t lane) {
  return first + (Stamp{lane} << stamp::thread_shift);
}

CUVEE_FOR_EACH_PROCESSOR bool record_reads(const Horizon& shared_horizon, Stamp access,
                                           uint32_t count, Accesses& cells, size_t first) {
  const Horizon horizon = shared_horizon;
  Stamps doubts{};
  uint32_t lane = 0;
  for (; lane + width <= count; lane += width) {
    const Stamps own = of_lane(access, lane) + (lanes << stamp::thread_shift);
    const Stamps write = eight_at(cells.writes, first + lane);
    const Stamps earlier = eight_at(cells.reads, first + lane);
    horizon.add_doubt(doubts, write, own);
    Stamps stays{};
    horizon.add_doubt(stays, earlier, own);
    eight_at(cells.reads, first + lane) = stays != 0 ? earlier : own;
    if (__builtin_reduce_or(stays) == 0) continue;
    StampsInMemory& other = eight_at(cells.other_reads, first + lane);
    other = stays != 0 ? own : other;
  }
  bool doubt = __builtin_reduce_or(doubts) != 0;
  for (; lane < count; ++lane) {
    const Stamp own = of_lane(access, lane);
    const size_t cell = first + lane;
    doubt |= horizon.may_overlap(cells.writes[cell], own);
    (horizon.may_overlap(cells.reads[cell], own) ? cells.other_reads : cells.reads)[cell] = own;
  }
  return !doubt;
}

CUVEE_FOR_EACH_PROCESSOR bool record_writes(const Horizon& shared_horizon, Stamp access,
                                            uint32_t count, Accesses& cells, size_t first,
                                            char* address, const char* values, size_t bytes) {
  const Horizon horizon = shared_horizon;
  const uint32_t whole = count / width * width;
  Stamps doubts{};
  bool doubt = false;
  for (const Shadow<Stamp>* earlier : {&cells.writes, &cells.reads, &cells.other_reads}) {
    for (uint32_t lane = 0; lane < whole; lane += width) {
      const Stamps others = eight_at(*earlier, first + lane);
      horizon.add_doubt<Stamps>(doubts, others,
                                of_lane(access, lane) + (lanes << stamp::thread_shift));
    }
    for (uint32_t lane = whole; lane < count; ++lane)
      doubt |= horizon.may_overlap((*earlier)[first + lane], of_lane(access, lane));
  }
  if (doubt || __builtin_reduce_or(doubts) != 0) return false;
  std::memcpy(address, values, bytes);
  for (uint32_t lane = 0; lane < whole; lane += width)
    eight_at(cells.writes, first + lane) = of_lane(access, lane) + (lanes << stamp::thread_shift);
  for (uint32_t lane = whole; lane < count; ++lane)
    cells.writes[first + lane] = of_lane(access, lane);
  return true;
}

}  // namespace

bool sweep_reads(const Horizon& horizon, Stamp access, uint32_t count, Accesses& cells,
                 size_t first) {
  return record_reads(horizon, access, count, cells, first);
}

bool sweep_writes(const Horizon& horizon, Stamp access, uint32_t count, Accesses& cells,
                  size_t first, char* address, const char* values, size_t bytes) {
  return record_writes(horizon, access, count, cells, first, address, values, bytes);
}

}  // namespace cuvee::cpu::check
