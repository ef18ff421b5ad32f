#include "device/cpu/workers.hpp"

#include <llvm/Support/MathExtras.h>
#include <sched.h>
#include <tbb/global_control.h>
#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <thread>
#include <vector>

#include "support/settings.hpp"

namespace cuvee::cpu {
namespace {

/// ThreadSanitizer cannot see how TBB orders its work, and would report all of it.
constexpr bool uses_plain_threads = __has_feature(thread_sanitizer);

tbb::task_arena& arena() {
  static auto& instance = *[] {
    // TBB would otherwise stop at the number of cores.
    if (int(worker_count()) > tbb::info::default_concurrency()) {
      static const auto* const limit =
          new tbb::global_control(tbb::global_control::max_allowed_parallelism, worker_count());
      static_cast<void>(limit);
    }
    return new tbb::task_arena(int(worker_count()));
  }();
  return instance;
}

}  // namespace

unsigned worker_count() {
  static const unsigned count = [] {
    cpu_set_t cores;
    sched_getaffinity(0, sizeof cores, &cores);
    return numeric_setting("CUVEE_THREADS", CPU_COUNT(&cores), 4096);
  }();
  return count;
}

void on_workers(size_t count, llvm::function_ref<void(size_t)> work) {
  if (count == 1) return work(0);
  if constexpr (uses_plain_threads) {
    std::vector<std::jthread> threads(count);
    for (size_t worker = 0; worker < count; ++worker) threads[worker] = std::jthread(work, worker);
  } else {
    arena().execute([&] { tbb::parallel_for(size_t{0}, count, work, tbb::static_partitioner()); });
  }
}

void for_byte_ranges(size_t size, llvm::function_ref<void(size_t, size_t)> work) {
  constexpr size_t least_shared_bytes = 1 << 20;
  if (size < least_shared_bytes) return work(0, size);
  const size_t each = llvm::alignTo(llvm::divideCeil(size, worker_count()), 4096);
  on_workers(llvm::divideCeil(size, each),
             [&](size_t worker) { work(worker * each, std::min(each, size - worker * each)); });
}

}  // namespace cuvee::cpu
