// Allocation. Every kind of memory is ordinary memory of this process.
#include "device/cpu/api/memory.hpp"

#include <llvm/Support/MathExtras.h>
#include <sys/mman.h>

#include <deque>
#include <shared_mutex>

#include "device/cpu/api/api.hpp"
#include "device/cpu/api/graphs.hpp"
#include "device/cpu/api/scheduler.hpp"
#include "device/cpu/check/regions.hpp"
#include "device/cpu/mapping.hpp"
#include "support/range_map.hpp"

namespace cuvee::cpu {
namespace {

constexpr size_t pitch_alignment = 512;
/// A GPU forgives a small overrun, and many programs have one.
constexpr size_t slack_bytes = 4096;
constexpr size_t staggers = 8;
constexpr size_t stagger_bytes = 4096 + 512;
constexpr size_t most_pooled_blocks = 32;

struct Allocation {
  cudaMemoryType type;
  unsigned flags;
  std::shared_ptr<Mapping> pages;   // Null for memory that the program registered.
  bool is_owned_elsewhere = false;  // By an array or a graph.
};

void show_to_checker(void* start, size_t size, const Allocation& allocation, bool is_old) {
  using Kind = check::Region::Kind;
  char* bytes = static_cast<char*>(start);
  const Mapping* pages = allocation.pages.get();
  check::note_allocation(bytes, size,
                         allocation.type == cudaMemoryTypeDevice ? Kind::device
                         : allocation.type == cudaMemoryTypeHost ? Kind::pinned
                                                                 : Kind::managed,
                         pages ? std::span(pages->data(), pages->size()) : std::span(bytes, size),
                         is_old);
}

class Memory {
 public:
  void* allocate(size_t size, Allocation allocation, bool pooled = false) {
    if (size == 0) return nullptr;
    const std::scoped_lock lock(mutex_);
    require(size <= available(), cudaErrorMemoryAllocation);
    // Arrays that all start at the same place in a page would fight over the same cache sets.
    const size_t stagger = size < slack_bytes ? 0 : ++count_ % staggers * stagger_bytes;
    const size_t gap = check::gap_for(size);
    const size_t needed = size + staggers * stagger_bytes + slack_bytes + 2 * gap;
    std::shared_ptr<Mapping>& pages = allocation.pages;
    if (pooled) pages = take_from_pool(needed);
    if (!pages) {
      pages = std::make_shared<Mapping>(needed, false);
      // Small pages would spend longer on faults than on the work.
      if (!check::is_checking()) madvise(pages->data(), pages->size(), MADV_HUGEPAGE);
    }
    char* start = pages->data() + gap + stagger;
    show_to_checker(start, size, allocation, false);
    allocations_.insert(start, size, std::move(allocation));
    used_ += size;
    return start;
  }

  /// Forgets an allocation, and returns its pages if they may be used again.
  std::shared_ptr<Mapping> release(void* start, bool host) {
    check::check_free(start);
    const std::scoped_lock lock(mutex_);
    const auto* range = allocations_.find(start);
    require(range && range->start == reinterpret_cast<uintptr_t>(start) && range->value.pages &&
            (range->value.type == cudaMemoryTypeHost) == host);
    std::shared_ptr<Mapping> pages = range->value.pages;
    used_ -= range->size;
    allocations_.erase(start);
    check::note_free(start, pages);
    return check::is_checking() ? nullptr : pages;
  }

  void return_to_pool(std::shared_ptr<Mapping> pages) {
    if (!pages) return;
    const std::scoped_lock lock(mutex_);
    pool_.push_back(std::move(pages));
    size_t bytes = 0;
    for (const auto& block : pool_) bytes += block->size();
    while (pool_.size() > most_pooled_blocks || bytes > device_properties().totalGlobalMem / 8) {
      bytes -= pool_.front()->size();
      pool_.pop_front();
    }
  }

  void trim_pool() {
    const std::scoped_lock lock(mutex_);
    pool_.clear();
  }

  void add_foreign(void* start, size_t size, unsigned flags) {
    require(start && size > 0);
    const std::scoped_lock lock(mutex_);
    if (const auto* range = allocations_.find_overlap(start, size)) {
      throw RuntimeFailure(range->value.pages ? cudaErrorInvalidValue
                                              : cudaErrorHostMemoryAlreadyRegistered);
    }
    const Allocation allocation = {cudaMemoryTypeHost, flags};
    allocations_.insert(start, size, allocation);
    show_to_checker(start, size, allocation, false);
  }

  void remove_foreign(void* start) {
    const std::scoped_lock lock(mutex_);
    const auto* range = allocations_.find(start);
    require(range != nullptr, cudaErrorHostMemoryNotRegistered);
    require(!range->value.pages && range->start == reinterpret_cast<uintptr_t>(start));
    allocations_.erase(start);
    check::note_free(start, nullptr);
  }

  void show_all_to_checker() {
    const std::scoped_lock lock(mutex_);
    for (const auto& [start, range] : allocations_)
      show_to_checker(reinterpret_cast<void*>(start), range.size, range.value, true);
  }

  Allocation find(const void* start, size_t size) {
    const std::shared_lock lock(mutex_);
    const auto* range = allocations_.find(start);
    if (!range) return {cudaMemoryTypeUnregistered, 0, nullptr};
    require(size <= range->end() - reinterpret_cast<uintptr_t>(start));
    return range->value;
  }

  size_t available() const { return device_properties().totalGlobalMem - used_; }

  void clear() {
    const std::scoped_lock lock(mutex_);
    for (const auto& [start, range] : allocations_)
      check::note_free(reinterpret_cast<void*>(start), range.value.pages);
    allocations_.clear();
    pool_.clear();
    used_ = 0;
  }

 private:
  std::shared_ptr<Mapping> take_from_pool(size_t size) {
    const auto found = std::ranges::find_if(pool_, [&](const auto& pages) {
      return pages->size() >= size && pages->size() / 2 < size;
    });
    if (found == pool_.end()) return nullptr;
    std::shared_ptr<Mapping> pages = *found;
    pool_.erase(found);
    return pages;
  }

  std::shared_mutex mutex_;
  RangeMap<Allocation> allocations_;
  std::deque<std::shared_ptr<Mapping>> pool_;
  std::atomic<size_t> used_ = 0;
  size_t count_ = 0;
};

Memory& memory() {
  static Memory& instance = *new Memory;
  return instance;
}

void allocate(void** result, size_t size, cudaMemoryType type, unsigned flags = 0,
              bool pooled = false) {
  give(result, nullptr);
  if (!pooled) forbid_during_capture(true);
  *result = memory().allocate(size, {type, flags}, pooled);
}

void allocate_pitched(void** result, size_t* pitch, size_t width, size_t rows) {
  give(pitch, llvm::alignTo(width, pitch_alignment));
  allocate(result, llvm::SaturatingMultiply(std::max(*pitch, width), rows), cudaMemoryTypeDevice);
}

void allocate_in_stream(void** result, size_t size, cudaStream_t stream) {
  settings_of(stream);
  if (size == 0 || !capture_point(stream))
    return allocate(result, size, cudaMemoryTypeDevice, 0, true);
  const Work work = allocation_work(size);
  give(result, work.parameters.alloc.dptr);
  enqueue(stream, work);
}

void free_now(void* start, bool host) {
  if (!start) return;
  forbid_during_capture(true);
  wait_for_device();
  if (is_owned_elsewhere(start)) return require(free_graph_memory(start));
  memory().release(start, host);
}

void require_managed(const void* start, size_t size) {
  require(memory().find(start, size).type == cudaMemoryTypeManaged);
}

Allocation require_pinned(const void* start) {
  Allocation allocation = memory().find(start, 0);
  require(allocation.type == cudaMemoryTypeHost || allocation.type == cudaMemoryTypeManaged);
  return allocation;
}

/// All pools draw on the same memory, so one is only its settings.
struct Pool {
  std::array<std::atomic<uint64_t>, cudaMemPoolAttrReleaseThreshold + 1> settings = {0, 1, 1, 1, 0};

  static std::atomic<uint64_t>& setting(cudaMemPool_t pool, cudaMemPoolAttr attribute) {
    require(pool && attribute > 0);
    require(attribute <= cudaMemPoolAttrReleaseThreshold, cudaErrorNotSupported);
    return reinterpret_cast<Pool*>(pool)->settings[attribute];
  }

  static size_t size_of(cudaMemPoolAttr attribute) {
    return attribute == cudaMemPoolAttrReleaseThreshold ? sizeof(uint64_t) : sizeof(int);
  }
};

void add_pool_functions(Functions& functions) {
  static Pool default_pool;
  CUVEE_DEFINE(cudaMallocAsync, [](auto... arguments) { allocate_in_stream(arguments...); });
  CUVEE_DEFINE(cudaMallocFromPoolAsync, [](void** result, size_t size, auto pool, auto stream) {
    require(pool != nullptr);
    allocate_in_stream(result, size, stream);
  });
  CUVEE_DEFINE(cudaFreeAsync, [](void* start, auto stream) {
    if (!start) return;
    check::check_free(start);
    if (is_owned_elsewhere(start)) return void(enqueue(stream, free_work(start)));
    require(memory().find(start, 0).type == cudaMemoryTypeDevice && !capture_point(stream));
    submit(stream, [start] { memory().return_to_pool(memory().release(start, false)); });
  });
  CUVEE_DEFINE(cudaDeviceGetDefaultMemPool, [](auto* pool, int device) {
    require_device(device);
    give(pool, reinterpret_cast<cudaMemPool_t>(&default_pool));
  });
  functions["cudaDeviceGetMemPool"] = functions.lookup("cudaDeviceGetDefaultMemPool");
  CUVEE_DEFINE(cudaMemPoolCreate, [](auto* pool, const cudaMemPoolProps* properties) {
    require(pool && properties);
    require(properties->handleTypes == cudaMemHandleTypeNone, cudaErrorNotSupported);
    *pool = reinterpret_cast<cudaMemPool_t>(new Pool);
  });
  CUVEE_DEFINE(cudaMemPoolDestroy, [](auto pool) {
    require(pool && reinterpret_cast<Pool*>(pool) != &default_pool);
    delete reinterpret_cast<Pool*>(pool);
  });
  CUVEE_DEFINE(cudaMemPoolTrimTo, [](auto, size_t) { memory().trim_pool(); });
  CUVEE_DEFINE(cudaMemPoolSetAttribute, [](auto pool, auto attribute, const void* value) {
    uint64_t number = 0;
    require(value != nullptr);
    std::memcpy(&number, value, Pool::size_of(attribute));
    Pool::setting(pool, attribute) = number;
  });
  CUVEE_DEFINE(cudaMemPoolGetAttribute, [](auto pool, auto attribute, void* value) {
    const uint64_t number = Pool::setting(pool, attribute);
    require(value != nullptr);
    std::memcpy(value, &number, Pool::size_of(attribute));
  });
}

void add_host_memory_functions(Functions& functions) {
  CUVEE_DEFINE(cudaMallocHost,
               [](void** result, size_t size) { allocate(result, size, cudaMemoryTypeHost); });
  CUVEE_DEFINE(cudaHostAlloc, [](void** result, size_t size, unsigned flags) {
    require(flags <= (cudaHostAllocPortable | cudaHostAllocMapped | cudaHostAllocWriteCombined));
    allocate(result, size, cudaMemoryTypeHost, flags);
  });
  CUVEE_DEFINE(cudaFreeHost, [](void* start) { free_now(start, true); });
  CUVEE_DEFINE(cudaHostRegister, [](auto... arguments) { memory().add_foreign(arguments...); });
  CUVEE_DEFINE(cudaHostUnregister, [](void* start) {
    wait_for_device();
    memory().remove_foreign(start);
  });
  CUVEE_DEFINE(cudaHostGetDevicePointer, [](void** result, void* start, unsigned flags) {
    require_pinned(start);
    require(flags == 0);
    give(result, start);
  });
  CUVEE_DEFINE(cudaHostGetFlags, [](unsigned* flags, void* start) {
    give(flags, require_pinned(start).flags | cudaHostAllocMapped);
  });
}

}  // namespace

cudaMemoryType memory_type_of(const void* start, size_t size) {
  return memory().find(start, size).type;
}

std::shared_ptr<char> allocate_shared(size_t size) {
  void* start = memory().allocate(size, {.type = cudaMemoryTypeDevice, .is_owned_elsewhere = true});
  // Holding the pages keeps the address from being another's after a reset.
  return {static_cast<char*>(start), [pages = memory().find(start, 0).pages](char* own) {
            if (is_owned_elsewhere(own)) memory().release(own, false);
          }};
}

bool is_owned_elsewhere(const void* start) { return memory().find(start, 0).is_owned_elsewhere; }

void show_allocations_to_checker() { memory().show_all_to_checker(); }

void free_all_memory() { memory().clear(); }

void add_memory_functions(Functions& functions) {
  add_pool_functions(functions);
  add_host_memory_functions(functions);
  CUVEE_DEFINE(cudaMalloc,
               [](void** result, size_t size) { allocate(result, size, cudaMemoryTypeDevice); });
  CUVEE_DEFINE(cudaMallocPitch, [](auto... arguments) { allocate_pitched(arguments...); });
  CUVEE_DEFINE(cudaMalloc3D, [](cudaPitchedPtr* result, cudaExtent extent) {
    give(result, cudaPitchedPtr{nullptr, 0, extent.width, extent.height});
    allocate_pitched(&result->ptr, &result->pitch, extent.width,
                     llvm::SaturatingMultiply(extent.height, extent.depth));
  });
  CUVEE_DEFINE(cudaMallocManaged, [](void** result, size_t size, unsigned flags) {
    require(flags == cudaMemAttachGlobal || flags == cudaMemAttachHost);
    allocate(result, size, cudaMemoryTypeManaged);
  });
  CUVEE_DEFINE(cudaFree, [](void* start) { free_now(start, false); });
  CUVEE_DEFINE(cudaMemGetInfo, [](size_t* free, size_t* total) {
    if (free) *free = memory().available();
    if (total) *total = device_properties().totalGlobalMem;
  });
  CUVEE_DEFINE(cudaPointerGetAttributes, [](cudaPointerAttributes* attributes, const void* start) {
    const cudaMemoryType type = memory().find(start, 0).type;
    const bool known = type != cudaMemoryTypeUnregistered;
    void* pointer = const_cast<void*>(start);
    give(attributes,
         cudaPointerAttributes{.type = type,
                               .device = known ? 0 : cudaInvalidDeviceId,
                               .devicePointer = known ? pointer : nullptr,
                               .hostPointer = type == cudaMemoryTypeDevice ? nullptr : pointer});
  });
  // Managed memory is always where it is wanted.
  CUVEE_DEFINE(cudaMemAdvise,
               [](const void* start, size_t size, auto, auto) { require_managed(start, size); });
  CUVEE_DEFINE(cudaMemPrefetchAsync,
               [](const void* start, size_t size, auto, unsigned, auto stream) {
                 settings_of(stream);
                 require_managed(start, size);
               });
  CUVEE_DEFINE(cudaStreamAttachMemAsync, [](auto stream, void* start, size_t size, unsigned) {
    settings_of(stream);
    require_managed(start, size);
  });
}

}  // namespace cuvee::cpu
