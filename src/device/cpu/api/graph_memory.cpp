// Memory that a graph allocates. It has the same address at every launch, and so lasts as long as
// some copy of its node does, or until it is freed if that is later.
#include "device/cpu/api/graphs.hpp"
#include "device/cpu/api/memory.hpp"

namespace cuvee::cpu {
namespace {

struct InUse {
  std::mutex mutex;
  std::map<void*, std::pair<std::shared_ptr<char>, size_t>> blocks;
  uint64_t bytes = 0;
  uint64_t most_bytes = 0;
};

InUse& in_use() {
  static InUse& instance = *new InUse;
  return instance;
}

}  // namespace

Work allocation_work(size_t size) {
  require(size > 0);
  const std::shared_ptr<char> memory = allocate_shared(size);
  return {{.type = cudaGraphNodeTypeMemAlloc, .alloc = {.bytesize = size, .dptr = memory.get()}},
          [memory, size] {
            InUse& all = in_use();
            const std::scoped_lock lock(all.mutex);
            if (all.blocks.try_emplace(memory.get(), memory, size).second) all.bytes += size;
            all.most_bytes = std::max(all.most_bytes, all.bytes);
          }};
}

Work free_work(void* start) {
  require(is_owned_elsewhere(start));
  return {{.type = cudaGraphNodeTypeMemFree, .free = {start}},
          [start] { free_graph_memory(start); }};
}

bool free_graph_memory(void* start) {
  const std::scoped_lock lock(in_use().mutex);
  const auto block = in_use().blocks.extract(start);
  if (block) in_use().bytes -= block.mapped().second;
  return bool(block);
}

void free_all_graph_memory() {
  const std::scoped_lock lock(in_use().mutex);
  in_use().blocks.clear();
  in_use().bytes = in_use().most_bytes = 0;
}

void add_graph_memory_functions(Functions& functions) {
  CUVEE_DEFINE(cudaDeviceGraphMemTrim, [](int device) { require_device(device); });
  CUVEE_DEFINE(cudaDeviceGetGraphMemAttribute, [](int device, auto attribute, void* value) {
    require_device(device);
    const bool highest =
        attribute == cudaGraphMemAttrUsedMemHigh || attribute == cudaGraphMemAttrReservedMemHigh;
    const std::scoped_lock lock(in_use().mutex);
    give(static_cast<uint64_t*>(value), highest ? in_use().most_bytes : in_use().bytes);
  });
  CUVEE_DEFINE(cudaDeviceSetGraphMemAttribute, [](int device, auto, void* value) {
    require_device(device);
    require(value && *static_cast<uint64_t*>(value) == 0);
    const std::scoped_lock lock(in_use().mutex);
    in_use().most_bytes = in_use().bytes;
  });
}

}  // namespace cuvee::cpu
