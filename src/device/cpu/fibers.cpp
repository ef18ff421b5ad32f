#include "device/cpu/fibers.hpp"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/StringMap.h>

#include <array>
#include <vector>

#include "device/cpu/context.hpp"
#include "device/cpu/faults.hpp"
#include "device/cpu/matrices.hpp"
#include "device/cpu/primitives.hpp"
#include "support/loader.hpp"
#include "support/per_thread.hpp"

namespace cuvee::cpu {
namespace {

constexpr size_t barrier_count = 16;

enum class State : uint8_t { ready, polling, at_barrier, at_warp_call, finished };
enum class WarpCall : uint8_t { sync, ballot, shuffle, active_mask };

struct Fiber {
  Context context;
  Mapping stack;
  State state = State::finished;
  uint32_t barrier = 0;  // Its number, or `barrier_count` for the whole block's.
  WarpCall call = WarpCall::sync;
  uintptr_t meeting = 0;  // The member mask, or for `active_mask` the place of the call.
  uint32_t value = 0;
  uint32_t source = 0;
  uint32_t result = 0;
};

using Warp = llvm::MutableArrayRef<Fiber>;

template <class Test>
uint32_t lanes_where(Warp warp, Test test) {
  uint32_t lanes = 0;
  for (size_t lane = 0; lane < warp.size(); ++lane) lanes |= uint32_t{test(warp[lane])} << lane;
  return lanes;
}

void complete_call(Warp warp, uint32_t lanes) {
  const uint32_t votes =
      lanes & lanes_where(warp, [](const Fiber& fiber) { return fiber.value != 0; });
  for (uint32_t rest = lanes; rest != 0; rest &= rest - 1) {
    Fiber& fiber = warp[std::countr_zero(rest)];
    fiber.state = State::ready;
    if (fiber.call == WarpCall::shuffle) {
      fiber.result = lanes >> fiber.source & 1 ? warp[fiber.source].value : 0;
    } else {
      fiber.result = fiber.call == WarpCall::ballot ? votes & fiber.meeting : lanes;
    }
  }
}

/// Completes each warp call whose members have all arrived or finished; if `forced`, every one.
bool complete_calls(Warp warp, bool forced) {
  uint32_t waiting =
      lanes_where(warp, [](const Fiber& fiber) { return fiber.state == State::at_warp_call; });
  if (waiting == 0) return false;
  const uint32_t alive =
      lanes_where(warp, [](const Fiber& fiber) { return fiber.state != State::finished; });
  bool completed = false;
  while (waiting != 0) {
    const Fiber& first = warp[std::countr_zero(waiting)];
    const uint32_t together = waiting & lanes_where(warp, [&](const Fiber& fiber) {
                                return fiber.call == first.call && fiber.meeting == first.meeting;
                              });
    waiting &= ~together;
    if (forced || first.call == WarpCall::active_mask || (first.meeting & alive & ~together) == 0) {
      complete_call(warp, together);
      completed = true;
    }
  }
  return completed;
}

class Scheduler {
 public:
  void run(uint32_t threads, size_t stack_bytes, llvm::function_ref<void(uint32_t)> body,
           llvm::function_ref<void()> stalled) {
    start(threads, stack_bytes, body);
    while (alive_ > 0) {
      progressed_ = polled_ = paused_ = false;
      for_each_warp([&](Warp warp) {
        // A warp runs on by itself, unless it may be waiting for another.
        for (step(warp); complete_calls(warp, false); step(warp)) {
          progressed_ = true;
          if (polled_) break;
        }
      });
      if (alive_ > 0 && at_block_barrier_ == alive_) release(barrier_count);
      if (polled_) stalled();
      if (progressed_ || polled_ || paused_) continue;
      // A mask names lanes that will never come. Going on without them is what lockstep does too.
      for_each_warp([&](Warp warp) { progressed_ |= complete_calls(warp, true); });
      if (!progressed_) abandon({cudaErrorLaunchFailure});
    }
  }

  void suspend(State state) {
    current_->state = state;
    current_->context.switch_to(context_);
  }

  uint32_t call(WarpCall call, uintptr_t meeting, uint32_t value = 0, uint32_t source = 0) {
    Fiber& fiber = *current_;
    fiber.call = call;
    fiber.meeting = meeting;
    fiber.value = value;
    fiber.source = source % warp_size;
    suspend(State::at_warp_call);
    return fiber.result;
  }

  void wait_for_block() {
    current_->barrier = barrier_count;
    ++at_block_barrier_;
    suspend(State::at_barrier);
  }

  void arrive(uint32_t barrier, uint32_t threads, bool waits) {
    barrier %= barrier_count;
    current_->barrier = barrier;
    if (++arrivals_[barrier] >= std::min<size_t>(threads, block_.size())) {
      release(barrier);
    } else if (waits) {
      suspend(State::at_barrier);
    }
  }

  bool is_first_lane() const { return (current_ - block_.data()) % warp_size == 0; }
  std::span<char> stack() const { return {current_->stack.data(), current_->stack.size()}; }

  static inline thread_local Scheduler* running = nullptr;

 private:
  void start(uint32_t threads, size_t stack_bytes, llvm::function_ref<void(uint32_t)> body) {
    running = this;
    body_ = body;
    if (fibers_.size() < threads) fibers_.resize(threads);
    block_ = Warp(fibers_).take_front(threads);
    alive_ = threads;
    at_block_barrier_ = 0;
    arrivals_ = {};
    for (const auto& [index, fiber] : llvm::enumerate(block_)) {
      if (fiber.stack.size() < stack_bytes) fiber.stack = Mapping(stack_bytes, true);
      fiber.state = State::ready;
      // Staggered, or the tops of all stacks would compete for the same cache lines.
      fiber.context.prepare(fiber.stack, index % 16 * 256, [] {
        Scheduler& self = *running;
        self.body_(self.current_ - self.block_.data());
        --self.alive_;
        self.suspend(State::finished);
      });
    }
  }

  template <class Visit>
  void for_each_warp(Visit visit) {
    for (size_t first = 0; first < block_.size(); first += warp_size) {
      visit(block_.drop_front(first).take_front(warp_size));
    }
  }

  void step(Warp warp) {
    for (Fiber& fiber : warp) {
      if (fiber.state != State::ready && fiber.state != State::polling) continue;
      current_ = &fiber;
      context_.switch_to(fiber.context);
      progressed_ |= fiber.state == State::finished;
      polled_ |= fiber.state == State::polling;
      paused_ |= fiber.state == State::ready;
    }
  }

  void release(uint32_t barrier) {
    (barrier == barrier_count ? at_block_barrier_ : arrivals_[barrier]) = 0;
    progressed_ = true;
    for (Fiber& fiber : block_) {
      if (fiber.state == State::at_barrier && fiber.barrier == barrier) fiber.state = State::ready;
    }
  }

  std::vector<Fiber> fibers_;
  Warp block_;
  llvm::function_ref<void(uint32_t)> body_;
  Context context_;
  Fiber* current_ = nullptr;
  uint32_t alive_ = 0;
  uint32_t at_block_barrier_ = 0;
  std::array<uint32_t, barrier_count> arrivals_{};
  // What happened in the present round.
  bool progressed_ = false;
  bool polled_ = false;
  bool paused_ = false;
};

Scheduler& scheduler() { return *Scheduler::running; }

uint32_t active_mask() {
  return scheduler().call(WarpCall::active_mask,
                          reinterpret_cast<uintptr_t>(__builtin_return_address(0)));
}

}  // namespace

void run_on_fibers(uint32_t threads, size_t stack_bytes, llvm::function_ref<void(uint32_t)> body,
                   llvm::function_ref<void()> stalled) {
  per_thread<Scheduler>().run(threads, stack_bytes, body, stalled);
}

std::span<char> fiber_stack() {
  return Scheduler::running ? scheduler().stack() : std::span<char>();
}

void* find_fiber_primitive(llvm::StringRef name) {
  static const auto& primitives = *new llvm::StringMap<void*>{
      {primitive::yield, address_of([] { scheduler().suspend(State::ready); })},
      {primitive::wait, address_of([] { scheduler().suspend(State::polling); })},
      {primitive::barrier, address_of([] { scheduler().wait_for_block(); })},
      {primitive::counted_barrier,
       address_of([](uint32_t barrier, uint32_t threads, uint32_t waits) {
         scheduler().arrive(barrier, threads, waits != 0);
       })},
      {primitive::active_mask, address_of(active_mask)},
      {primitive::sync_warp,
       address_of([](uint32_t members) { scheduler().call(WarpCall::sync, members); })},
      {primitive::multiply, address_of([](uint32_t members, char* scratch, Product product,
                                          uint32_t rows, uint32_t columns, uint32_t depth) {
         scheduler().call(WarpCall::sync, members);
         if (scheduler().is_first_lane()) multiply_tiles(scratch, product, rows, columns, depth);
         scheduler().call(WarpCall::sync, members);
       })},
      {primitive::ballot, address_of([](uint32_t members, uint32_t vote) {
         return scheduler().call(WarpCall::ballot, members, vote);
       })},
      {primitive::shuffle, address_of([](uint32_t members, uint32_t value, uint32_t source) {
         return scheduler().call(WarpCall::shuffle, members, value, source);
       })},
  };
  return primitives.lookup(name);
}

}  // namespace cuvee::cpu
