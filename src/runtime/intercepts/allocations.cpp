#include "runtime/intercepts/define.hpp"

namespace cuvee::runtime::intercepts {
namespace {

cudaError_t note_allocation(cudaError_t status, void* const* start, size_t size) {
  if (status != cudaSuccess || !*start) return status;
  context().allocations.add(*start, size);
  gradients().tell([&](Tape& tape) { tape.allocated({static_cast<char*>(*start), size}); });
  return status;
}

size_t padded(size_t size) {
  return context().device.is_gpu() ? context().allocations.padded(size) : size;
}

/// Returns whether to go on and free it, which a tape may put off.
bool release(void* start) {
  bool is_kept = false;
  gradients().tell([&](Tape& tape) { is_kept = is_kept || tape.freed(start); });
  if (!is_kept) context().allocations.remove(start);
  return !is_kept;
}

}  // namespace

void add_allocations(Functions& functions) {
  CUVEE_DEFINE(cudaMalloc, [](void** start, size_t size) {
    return note_allocation(CUVEE_DEVICES(cudaMalloc)(start, padded(size)), start, size);
  });
  CUVEE_DEFINE(cudaMallocManaged, [](void** start, size_t size, unsigned flags) {
    return note_allocation(CUVEE_DEVICES(cudaMallocManaged)(start, size, flags), start, size);
  });
  CUVEE_DEFINE(cudaMallocAsync, [](void** start, size_t size, auto stream) {
    return note_allocation(CUVEE_DEVICES(cudaMallocAsync)(start, size, stream), start, size);
  });
  CUVEE_DEFINE(cudaMallocPitch, [](void** start, size_t* pitch, size_t width, size_t height) {
    const cudaError_t status = CUVEE_DEVICES(cudaMallocPitch)(start, pitch, width, height);
    return status == cudaSuccess ? note_allocation(status, start, *pitch * height) : status;
  });
  CUVEE_DEFINE(cudaFree, [](void* start) {
    return release(start) ? CUVEE_DEVICES(cudaFree)(start) : CUVEE_DEVICES(cudaDeviceSynchronize)();
  });
  CUVEE_DEFINE(cudaFreeAsync, [](void* start, auto stream) {
    return release(start) ? CUVEE_DEVICES(cudaFreeAsync)(start, stream) : cudaSuccess;
  });
}

}  // namespace cuvee::runtime::intercepts
