// Each worker has its own run of blocks, the same from launch to launch so that their data stay in
// its cache, and helps with the others' when it is done.
#include "device/cpu/executor.hpp"

#include <llvm/Support/MathExtras.h>

#include <chrono>
#include <mutex>
#include <thread>

#include "device/cpu/check/checker.hpp"
#include "device/cpu/fibers.hpp"
#include "device/cpu/mapping.hpp"
#include "device/cpu/tallies.hpp"
#include "device/cpu/workers.hpp"
#include "support/per_thread.hpp"

namespace cuvee::cpu {
namespace {

using Clock = std::chrono::steady_clock;

constexpr float seconds_worth_sharing = 8e-6F;
constexpr uint64_t claims_per_worker = 64;
constexpr size_t least_fiber_stack = size_t{128} << 10;
/// For the inactive lanes of a vector that is stored near the start of shared memory.
constexpr size_t shared_margin = 4096;
constexpr size_t most_extra_threads = 1024;
constexpr auto spinning = std::chrono::microseconds(50);
constexpr auto yielding = std::chrono::microseconds(500);
/// A block that ran longer than this since its last stall may have done more than poll.
constexpr auto longest_poll = std::chrono::microseconds(5);
constexpr auto patience = std::chrono::milliseconds(2);

class Grid;

struct Workspace {
  Mapping shared{
      shared_margin + shared_window_bytes + most_threads_per_block / warp_size * warp_scratch_bytes,
      true};
  Mapping frames;
  Mapping arguments;  // A copy that is aligned for any parameter.
  BlockState state{};
  std::unique_ptr<check::Checker> checker;
  std::unique_ptr<Tallies> tallies;
  Grid* grid = nullptr;
  std::optional<Clock::time_point> first_stall;  // Of the present block.
  Clock::time_point idle_since;
  Clock::time_point last_stall;
};

void reserve(Mapping& mapping, size_t size) {
  if (mapping.size() < size) mapping = Mapping(size, true);
}

class Grid {
 public:
  explicit Grid(const Launch& launch)
      : launch_(launch),
        kernel_(*launch.kernel),
        blocks_(uint64_t{launch.state.grid_size[0]} * launch.state.grid_size[1] *
                launch.state.grid_size[2]),
        workers_(float(blocks_) * kernel_.seconds_per_block < seconds_worth_sharing
                     ? 1
                     : std::min<uint64_t>(blocks_, worker_count())),
        // Blocks that wait for earlier ones need all to start in order.
        shares_(kernel_.plan.waits ? 1 : workers_),
        claim_(kernel_.plan.waits ? 1 : llvm::divideCeil(blocks_, workers_ * claims_per_worker)) {
    const uint64_t each = llvm::divideCeil(blocks_, shares_.size());
    for (size_t index = 0; index < shares_.size(); ++index) {
      shares_[index].next = index * each;
      shares_[index].end = std::min(blocks_, (index + 1) * each);
    }
  }

  Fault run() {
    const Clock::time_point start = Clock::now();
    on_workers(workers_, [&](size_t worker) { work(worker); });
    join_extra_threads();
    const std::chrono::duration<float> elapsed = Clock::now() - start;
    kernel_.seconds_per_block = elapsed.count() * float(workers_) / float(blocks_);
    return fault_;
  }

  void stall(Workspace& space) {
    if (failed_) abandon({});
    if (interruption_count() != interruptions_at_start_) abandon({cudaErrorLaunchFailure});
    const Clock::time_point now = Clock::now();
    if (!space.first_stall) space.first_stall = now;
    if (now > space.last_stall + longest_poll) space.idle_since = now;
    if (is_crowded() || now > *space.first_stall + spinning) {
      start_another_block();
      now > space.idle_since + yielding ? std::this_thread::sleep_for(spinning)
                                        : std::this_thread::yield();
    }
    space.last_stall = Clock::now();
  }

 private:
  struct alignas(64) Share {
    std::atomic<uint64_t> next;
    uint64_t end;
  };

  void work(size_t worker) {
    const Fault fault = run_guarded([&] {
      auto& space = per_thread<Workspace>();
      reserve(space.frames, kernel_.plan.lanes > 0 ? kernel_.plan.frame_bytes : 0);
      reserve(space.arguments, launch_.arguments.size());
      std::ranges::copy(launch_.arguments, space.arguments.data());
      space.grid = this;
      space.state = launch_.state;
      space.state.multiprocessor = worker % worker_count();
      if (launch_.check) start_checking(space);
      if (kernel_.plan.defers) {
        if (!space.tallies) space.tallies = std::make_unique<Tallies>();
        space.state.tallies = &space.tallies->begin();
      }
      for (size_t turn = 0; turn < shares_.size(); ++turn) {
        Share& share = shares_[(worker + turn) % shares_.size()];
        for (uint64_t first = 0; !failed_ && (first = share.next.fetch_add(claim_)) < share.end;) {
          run_blocks(space, first, std::min(first + claim_, share.end));
        }
      }
      if (kernel_.plan.defers) space.tallies->flush();
    });
    if (fault.status != cudaSuccess && !failed_.exchange(true)) fault_ = fault;
    if (launch_.check) per_thread<Workspace>().checker->end_launch();
  }

  void start_checking(Workspace& space) const {
    if (!space.checker) space.checker = std::make_unique<check::Checker>();
    space.state.checker = space.checker->handle();
    space.checker->begin_launch(*launch_.check, space.state, space.shared.data() + shared_margin,
                                {std::span(space.arguments.data(), space.arguments.size()),
                                 std::span(space.frames.data(), space.frames.size())});
  }

  void run_blocks(Workspace& space, uint64_t first, uint64_t end) {
    const auto& size = space.state.grid_size;
    auto& index = space.state.block_index;
    index = {uint32_t(first % size[0]), uint32_t(first / size[0] % size[1]),
             uint32_t(first / size[0] / size[1])};
    for (uint64_t block = first, count = 1; block < end; block += count) {
      if (kernel_.plan.sweeps && !launch_.check)
        count = std::min<uint64_t>(end - block, size[0] - index[0]);
      space.first_stall.reset();
      if (launch_.check) space.checker->begin_block(block);
      if (kernel_.plan.lanes > 0) {
        enter(space, count);
      } else {
        run_threads_singly(space);
      }
      if (launch_.check) space.checker->end_block();
      for (size_t axis = 0; axis < 3 && ++index[axis] == size[axis]; ++axis) index[axis] = 0;
    }
  }

  void enter(Workspace& space, uint32_t number) const {
    kernel_.entry(space.arguments.data(), &space.state, space.shared.data() + shared_margin,
                  space.frames.data(), number);
  }

  void run_threads_singly(Workspace& space) {
    const auto& size = space.state.block_size;
    // x86 frames are larger than a GPU's.
    const size_t stack = least_fiber_stack + kernel_.plan.frame_bytes + 8 * launch_.stack_limit;
    run_on_fibers(
        size[0] * size[1] * size[2], stack, [&](uint32_t thread) { enter(space, thread); },
        [&] { stall(space); });
  }

  /// Whether it is known that more blocks must run at once than there are workers.
  bool is_crowded() const { return launch_.is_cooperative && blocks_ > workers_; }

  /// A block that waits long may be waiting for one that has not begun, as at a grid's barrier.
  void start_another_block() {
    if (shares_[0].next >= blocks_) return;
    const std::scoped_lock lock(mutex_);
    if (extra_threads_.size() >= std::min(most_extra_threads, blocks_ - 1)) return;
    if (shares_[0].next != next_at_last_stall_) {
      next_at_last_stall_ = shares_[0].next;
      stalled_since_ = Clock::now();
    }
    if (!is_crowded() && Clock::now() < stalled_since_ + patience) return;
    stalled_since_ = Clock::now();
    extra_threads_.emplace_back(
        [this, worker = workers_ + extra_threads_.size()] { work(worker); });
  }

  void join_extra_threads() {
    std::unique_lock lock(mutex_);
    while (!extra_threads_.empty()) {
      std::thread thread = std::move(extra_threads_.back());
      extra_threads_.pop_back();
      lock.unlock();
      thread.join();
      lock.lock();
    }
  }

  const Launch& launch_;
  const Kernel& kernel_;
  const uint64_t blocks_;
  const size_t workers_;
  std::vector<Share> shares_;
  const uint64_t claim_;
  const uint64_t interruptions_at_start_ = interruption_count();
  std::atomic<bool> failed_ = false;
  Fault fault_;
  std::mutex mutex_;
  std::vector<std::thread> extra_threads_;
  uint64_t next_at_last_stall_ = 0;
  Clock::time_point stalled_since_;
};

}  // namespace

Fault run_grid(const Launch& launch) { return Grid(launch).run(); }

void note_stall() {
  auto& space = per_thread<Workspace>();
  space.grid->stall(space);
}

void claim_tally(uint64_t slot, uint64_t tag) { per_thread<Workspace>().tallies->claim(slot, tag); }

const BlockState& current_block() { return per_thread<Workspace>().state; }

}  // namespace cuvee::cpu
