// Barriers and warp calls order accesses exactly. Fences and atomics are followed by block, and
// generously: what a block did before a fence is ordered for any block that has read an atomic.
#include "device/cpu/check/order.hpp"

#include <bit>

namespace cuvee::cpu::check {

Serials::Serials(uint64_t blocks)
    : count(std::min(blocks, stamp::serials / 2)), released(make_shadow<uint32_t>(count)) {
  static std::mutex mutex;
  static uint64_t present_era = 0;
  static uint64_t next = 1;  // A stamp of zero is no access.
  const std::scoped_lock lock(mutex);
  if (next + count >= stamp::serials) {
    ++present_era;
    next = 1;
  }
  era = present_era;
  first = std::exchange(next, next + count);
}

void Order::begin(const Serials& serials, uint64_t block, uint32_t threads) {
  serials_ = &serials;
  block_ = (serials.first + block % serials.count) << stamp::block_shift;
  threads_ = threads;
  time_ = barrier_time_ = 0;
  has_accesses_ = has_acquired_ = false;
  for (uint32_t first = 0; first < threads; first += warp_size) {
    Warp& warp = warps_[first / warp_size];
    if (std::exchange(warp.met_in_part, false)) warp.lane_times = {};
    warp.time = warp.waiting = 0;
  }
}

uint32_t Order::tick() {
  if (std::exchange(has_accesses_, false) && time_ < stamp::last_time) ++time_;
  return time_;
}

std::atomic_ref<uint32_t> Order::released(Stamp access) const {
  return std::atomic_ref(serials_->released[(access >> stamp::block_shift) - serials_->first]);
}

void Order::release() { released(block_).store(tick(), std::memory_order_release); }

void Order::arrive_in_warp(uint32_t first, uint32_t lanes) {
  warps_[first / warp_size].waiting |= lanes << first % warp_size;
}

/// The first lane to go on shows that those who were waiting have met.
void Order::depart_in_warp(uint32_t first, uint32_t lanes) {
  Warp& warp = warps_[first / warp_size];
  if ((warp.waiting & lanes << first % warp_size) == 0) return;
  const uint32_t met = std::exchange(warp.waiting, 0);
  const uint32_t present = std::min(warp_size, threads_ - first / warp_size * warp_size);
  if (uint32_t(std::popcount(met)) == present) {
    warp.time = tick();
    return;
  }
  warp.met_in_part = true;
  tick();
  for (uint32_t rest = met; rest != 0; rest &= rest - 1)
    warp.lane_times[std::countr_zero(rest)] = time_;
}

bool Order::is_ordered(Stamp earlier, Stamp access) const {
  const uint32_t time = stamp::time_of(earlier);
  const bool out_of_time = time == stamp::last_time;
  if (has_acquired_ && (out_of_time || released(earlier).load(std::memory_order_acquire) > time))
    return true;
  if (((earlier ^ access) & stamp::block_bits) != 0) return false;
  if (out_of_time) return true;
  if (((earlier ^ access) & stamp::warp_bits) != 0) return false;
  const Warp& warp = warps_[stamp::thread_of(access) / warp_size];
  return std::min(warp.lane_times[stamp::thread_of(earlier) % warp_size],
                  warp.lane_times[stamp::thread_of(access) % warp_size]) > time;
}

}  // namespace cuvee::cpu::check
