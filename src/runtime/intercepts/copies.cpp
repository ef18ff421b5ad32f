// Copies and fills, also of variables.
#include "runtime/gradients/views.hpp"
#include "runtime/intercepts/define.hpp"

namespace cuvee::runtime::intercepts {
namespace {

/// With no stream, the copy is a synchronous one.
cudaError_t copy_unrecorded(void* target, const void* source, size_t size, cudaMemcpyKind kind,
                            std::optional<cudaStream_t> stream) {
  return stream ? CUVEE_DEVICES(cudaMemcpyAsync)(target, source, size, kind, *stream)
                : CUVEE_DEVICES(cudaMemcpy)(target, source, size, kind);
}

cudaError_t copy(void* target, const void* source, size_t size, cudaMemcpyKind kind,
                 std::optional<cudaStream_t> stream = {}) {
  gradients().tell(
      [&](Tape& tape) { tape.copied(target, source, size, stream.value_or(nullptr)); });
  return gradients().done(copy_unrecorded(target, source, size, kind, stream));
}

cudaError_t fill(void* target, int value, size_t size, std::optional<cudaStream_t> stream = {}) {
  gradients().tell([&](Tape& tape) { tape.filled(target, value, size, stream.value_or(nullptr)); });
  return gradients().done(stream ? CUVEE_DEVICES(cudaMemsetAsync)(target, value, size, *stream)
                                 : CUVEE_DEVICES(cudaMemset)(target, value, size));
}

void tell_of(const ArrayCopy& copy) {
  gradients().tell([&](Tape& tape) { tape.copied(copy); });
}

char* address_in(const cudaPitchedPtr& memory, cudaPos place) {
  return static_cast<char*>(memory.ptr) + place.x +
         (place.y + place.z * memory.ysize) * memory.pitch;
}

/// A tape takes pitched memory row by row, or slice by slice where rows follow one another.
void tell_of_rows(cudaExtent extent, size_t widest_pitch, const auto& tell) {
  gradients().tell([&](Tape& tape) {
    const size_t rows = extent.width == widest_pitch ? extent.height : 1;
    for (size_t z = 0; z < extent.depth; ++z) {
      for (size_t y = 0; y < extent.height; y += rows)
        tell(tape, cudaPos{0, y, z}, extent.width * rows);
    }
  });
}

void tell_of_copy(cudaPitchedPtr target, cudaPitchedPtr source, cudaExtent extent,
                  cudaStream_t stream) {
  if (extent.width > std::min(target.pitch, source.pitch)) return;  // The device refuses it.
  tell_of_rows(extent, std::max(target.pitch, source.pitch),
               [&](Tape& tape, cudaPos row, size_t size) {
                 tape.copied(address_in(target, row), address_in(source, row), size, stream);
               });
}

void tell_of(void* target, size_t target_pitch, const void* source, size_t source_pitch,
             size_t width, size_t height, cudaMemcpyKind, cudaStream_t stream = nullptr) {
  tell_of_copy({target, target_pitch}, {const_cast<void*>(source), source_pitch},
               {width, height, 1}, stream);
}

void tell_of(cudaPitchedPtr target, int value, cudaExtent extent, cudaStream_t stream = nullptr) {
  tell_of_rows(extent, target.pitch, [&](Tape& tape, cudaPos row, size_t size) {
    tape.filled(address_in(target, row), value, size, stream);
  });
}

void tell_of(void* target, size_t pitch, int value, size_t width, size_t height,
             cudaStream_t stream = nullptr) {
  tell_of(cudaPitchedPtr{target, pitch}, value, {width, height, 1}, stream);
}

void tell_of(const cudaMemcpy3DParms* copy, cudaStream_t stream = nullptr) {
  if (!copy || (copy->srcArray && copy->dstArray))
    return gradients().tell([](Tape& tape) { tape.called("cudaMemcpy3D"); });
  cudaPitchedPtr source = copy->srcPtr, target = copy->dstPtr;
  source.ptr = address_in(source, copy->srcPos);
  target.ptr = address_in(target, copy->dstPos);
  if (!copy->srcArray && !copy->dstArray) return tell_of_copy(target, source, copy->extent, stream);
  const bool to_array = copy->dstArray != nullptr;
  tell_of({to_array, to_array ? copy->dstArray : copy->srcArray,
           to_array ? copy->dstPos : copy->srcPos, to_array ? source : target, copy->extent, true,
           stream});
}

void tell_of(cudaArray_t array, size_t x, size_t y, const void* source, size_t pitch, size_t width,
             size_t height, cudaMemcpyKind, cudaStream_t stream = nullptr) {
  tell_of(
      {true, array, {x, y}, {const_cast<void*>(source), pitch}, {width, height, 1}, false, stream});
}

void tell_of(void* target, size_t pitch, cudaArray_const_t array, size_t x, size_t y, size_t width,
             size_t height, cudaMemcpyKind, cudaStream_t stream = nullptr) {
  tell_of({false, array, {x, y}, {target, pitch}, {width, height, 1}, false, stream});
}

void tell_of(cudaArray_t freed) {
  gradients().tell([&](Tape& tape) { tape.freed_array(freed); });
}

#define CUVEE_TELL(name)                                        \
  CUVEE_DEFINE(name, [](auto... arguments) {                    \
    tell_of(arguments...);                                      \
    return gradients().done(CUVEE_DEVICES(name)(arguments...)); \
  })

Storage& variable_for_copy(const void* symbol, size_t size, size_t offset, cudaMemcpyKind kind,
                           cudaMemcpyKind usual) {
  Storage& storage = Runtime::current().find_variable(symbol);
  require(offset <= storage.size && size <= storage.size - offset);
  require(kind == usual || kind == cudaMemcpyDeviceToDevice || kind == cudaMemcpyDefault,
          cudaErrorInvalidMemcpyDirection);
  return storage;
}

cudaError_t write_variable(const void* symbol, const void* source, size_t size, size_t offset,
                           cudaMemcpyKind kind, std::optional<cudaStream_t> stream = {}) {
  Storage& storage = variable_for_copy(symbol, size, offset, kind, cudaMemcpyHostToDevice);
  if (stream && is_capturing(context().device, *stream)) storage.exposed = true;
  check(copy(storage.address + offset, source, size, kind, stream), "cudaMemcpyToSymbol");
  for (char* own : context().variables.copies_of(storage)) {
    check(copy_unrecorded(own + offset, source, size, kind, stream), "cudaMemcpyToSymbol");
  }
  return cudaSuccess;
}

cudaError_t read_variable(void* target, const void* symbol, size_t size, size_t offset,
                          cudaMemcpyKind kind, std::optional<cudaStream_t> stream = {}) {
  const Storage& storage = variable_for_copy(symbol, size, offset, kind, cudaMemcpyDeviceToHost);
  return copy(target, storage.address + offset, size, kind, stream);
}

void add_variables(Functions& functions) {
  CUVEE_DEFINE(cudaMemcpyToSymbol, [](auto... arguments) { return write_variable(arguments...); });
  CUVEE_DEFINE(cudaMemcpyToSymbolAsync,
               [](auto... arguments) { return write_variable(arguments...); });
  CUVEE_DEFINE(cudaMemcpyFromSymbol, [](auto... arguments) { return read_variable(arguments...); });
  CUVEE_DEFINE(cudaMemcpyFromSymbolAsync,
               [](auto... arguments) { return read_variable(arguments...); });
  CUVEE_DEFINE(cudaGraphAddMemcpyNodeToSymbol, [](auto* node, auto graph, auto* after, size_t count,
                                                  const void* symbol, const void* source,
                                                  size_t size, size_t offset, auto kind) {
    Storage& storage = variable_for_copy(symbol, size, offset, kind, cudaMemcpyHostToDevice);
    storage.exposed = true;
    return CUVEE_DEVICES(cudaGraphAddMemcpyNode1D)(node, graph, after, count,
                                                   storage.address + offset, source, size, kind);
  });
  CUVEE_DEFINE(cudaGraphAddMemcpyNodeFromSymbol, [](auto* node, auto graph, auto* after,
                                                    size_t count, void* target, const void* symbol,
                                                    size_t size, size_t offset, auto kind) {
    const Storage& storage = variable_for_copy(symbol, size, offset, kind, cudaMemcpyDeviceToHost);
    return CUVEE_DEVICES(cudaGraphAddMemcpyNode1D)(node, graph, after, count, target,
                                                   storage.address + offset, size, kind);
  });
  CUVEE_DEFINE(cudaGetSymbolAddress, [](void** address, const void* symbol) {
    Storage& storage = Runtime::current().find_variable(symbol);
    require(address != nullptr);
    storage.exposed = true;
    *address = storage.address;
    return cudaSuccess;
  });
  CUVEE_DEFINE(cudaGetSymbolSize, [](size_t* size, const void* symbol) {
    require(size != nullptr);
    *size = Runtime::current().find_variable(symbol).size;
    return cudaSuccess;
  });
}

}  // namespace

void add_copies(Functions& functions) {
  add_variables(functions);
  CUVEE_TELL(cudaMemcpy2D);
  CUVEE_TELL(cudaMemcpy2DAsync);
  CUVEE_TELL(cudaMemset2D);
  CUVEE_TELL(cudaMemset2DAsync);
  CUVEE_TELL(cudaMemset3D);
  CUVEE_TELL(cudaMemset3DAsync);
  CUVEE_TELL(cudaMemcpy3D);
  CUVEE_TELL(cudaMemcpy3DAsync);
  CUVEE_TELL(cudaMemcpy2DToArray);
  CUVEE_TELL(cudaMemcpy2DToArrayAsync);
  CUVEE_TELL(cudaMemcpy2DFromArray);
  CUVEE_TELL(cudaMemcpy2DFromArrayAsync);
  CUVEE_TELL(cudaFreeArray);
  CUVEE_DEFINE(cudaCreateTextureObject,
               [](auto* handle, auto* resource, auto* sampler, auto* view) {
                 const cudaError_t status =
                     CUVEE_DEVICES(cudaCreateTextureObject)(handle, resource, sampler, view);
                 if (status == cudaSuccess) views().note(*handle, view != nullptr);
                 return status;
               });
  CUVEE_DEFINE(cudaMemcpy, [](auto... arguments) { return copy(arguments...); });
  CUVEE_DEFINE(cudaMemcpyAsync, [](auto... arguments) { return copy(arguments...); });
  CUVEE_DEFINE(cudaMemset, [](auto... arguments) { return fill(arguments...); });
  CUVEE_DEFINE(cudaMemsetAsync, [](auto... arguments) { return fill(arguments...); });
}

}  // namespace cuvee::runtime::intercepts
