// Every thread must come to each barrier of its block, unless it has left by a `return`. In
// lockstep such a thread may not yet have run when the others pass, so it is only judged later.
#include <bit>

#include "device/cpu/check/checker.hpp"

namespace cuvee::cpu::check {
namespace {

/// Calls `visit` with a word's number and bits, for both words that a vector's threads may be in.
template <class Visit>
void for_words(uint32_t first, uint32_t mask, Visit visit) {
  const uint64_t bits = uint64_t{mask} << first % warp_size;
  visit(first / warp_size, uint32_t(bits));
  visit(first / warp_size + 1, uint32_t(bits >> warp_size));
}

}  // namespace

void Checker::arrive(uint32_t number, Threads threads) {
  const Site& site = sites_[number];
  const uint32_t thread = threads.first + std::countr_zero(threads.mask);
  if (!filling_.site) filling_ = {&site, thread};
  if (filling_.site != &site && site.may_race && filling_.site->may_race)
    report_barrier(*filling_.site, filling_.thread, thread, &site);
  for_words(threads.first, threads.mask, [&](uint32_t word, uint32_t bits) {
    if (const uint32_t late = absent_[word] & bits)
      report_barrier(*missed_.site, missed_.thread, word * warp_size + std::countr_zero(late),
                     &site);
    waiting_[word] |= bits;
    returned_[word] &= ~bits;
  });
}

/// The first thread to go on shows that the barrier has opened.
void Checker::depart(Threads threads) {
  const uint32_t thread = threads.first + std::countr_zero(threads.mask);
  if ((waiting_[thread / warp_size] >> thread % warp_size & 1) == 0) return;
  report_any_uninitialised();
  for (uint32_t first = 0; first < threads_; first += warp_size) {
    const uint32_t word = first / warp_size;
    const auto all = llvm::maskTrailingOnes<uint32_t>(std::min(warp_size, threads_ - first));
    const uint32_t missing = all & ~std::exchange(waiting_[word], 0) & ~returned_[word];
    if ((missing & ~absent_[word]) != 0) missed_ = filling_;
    absent_[word] |= missing;
  }
  filling_ = {};
  order_.pass_barrier();
  holds_garbage_.reset();
  for (Area& area : shared_areas_) {
    area.find_initialised_prefix();
    // Other blocks may read what this one did not.
    if (area.variable->has_other_reads && area.initialised_prefix < area.size)
      area.may_be_vouched_for = false;
  }
}

void Checker::leave(Threads threads) {
  for_words(threads.first, threads.mask, [&](uint32_t word, uint32_t bits) {
    returned_[word] |= bits;
    absent_[word] &= ~bits;
  });
}

void Checker::end_block() {
  for (const auto& [word, bits] : llvm::enumerate(absent_)) {
    if (bits == 0) continue;
    report_barrier(*missed_.site, missed_.thread, word * warp_size + std::countr_zero(bits),
                   nullptr);
  }
  report_any_uninitialised();
  for (Area& area : shared_areas_) {
    if (!area.may_be_vouched_for ||
        (area.variable->has_other_reads && area.initialised_prefix < area.size))
      continue;
    area.accesses = nullptr;
    area.initialised_prefix = area.size;
  }
}

}  // namespace cuvee::cpu::check
