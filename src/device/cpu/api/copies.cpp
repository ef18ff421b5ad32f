// Copies and fills. Each is a box of rows, of which the flat ones have one.
#include <llvm/Support/MathExtras.h>

#include <cstring>

#include "device/cpu/api/api.hpp"
#include "device/cpu/api/arrays.hpp"
#include "device/cpu/api/graphs.hpp"
#include "device/cpu/api/memory.hpp"
#include "device/cpu/api/scheduler.hpp"
#include "device/cpu/check/regions.hpp"
#include "device/cpu/workers.hpp"

namespace cuvee::cpu {
namespace {

/// One side of a copy.
struct Box {
  Box(const void* start, size_t pitch, size_t rows_per_slice = 0)
      : start(static_cast<char*>(const_cast<void*>(start))),
        pitch(pitch),
        slice(pitch * rows_per_slice) {}

  Box(const cudaPitchedPtr& memory, cudaPos position)
      : Box(memory.ptr, memory.pitch, memory.ysize) {
    start += position.x + position.y * pitch + position.z * slice;
  }

  char* row(size_t y, size_t z) const { return start + y * pitch + z * slice; }

  cudaPitchedPtr memory(cudaExtent extent) const {
    return {start, pitch, extent.width, slice == 0 ? extent.height : slice / pitch};
  }

  /// Checks the box against its allocation, and returns whether it is in pageable memory.
  bool check(cudaExtent extent, bool must_be_on_device) const {
    require(start != nullptr);
    require(extent.width <= pitch || (extent.height == 1 && extent.depth == 1),
            cudaErrorInvalidPitchValue);
    const size_t span = llvm::SaturatingMultiplyAdd(
        extent.depth - 1, slice,
        llvm::SaturatingMultiplyAdd(extent.height - 1, pitch, extent.width));
    check::check_copy(start, span);
    const bool pageable = memory_type_of(start, span) == cudaMemoryTypeUnregistered;
    require(!pageable || !must_be_on_device);
    return pageable;
  }

  char* start;
  size_t pitch;
  size_t slice;
};

/// Where and how a call is to be ordered.
struct Order {
  cudaStream_t stream = nullptr;
  bool waits = true;
  Work* node = nullptr;  ///< If set, the work goes here instead.
};

Order in(cudaStream_t stream) { return {stream, false}; }
cudaExtent flat(size_t size) { return {size, 1, 1}; }
bool is_empty(cudaExtent extent) {
  return extent.width == 0 || extent.height == 0 || extent.depth == 0;
}

template <class Piece>
Ticket submit_rows(Order order, const cudaGraphNodeParams& parameters, cudaExtent extent,
                   Piece piece) {
  Work rows = {parameters, [=] {
                 const check::DeviceWork work;
                 for (size_t z = 0; z < extent.depth && sticky_error == cudaSuccess; ++z) {
                   for (size_t y = 0; y < extent.height; ++y) piece(work, y, z);
                 }
               }};
  if (!order.node) return enqueue(order.stream, std::move(rows));
  *order.node = std::move(rows);
  return {};
}

void copy(Box target, Box source, cudaExtent extent, cudaMemcpyKind kind, Order order = {}) {
  require(unsigned(kind) <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
  if (is_empty(extent)) return;
  const bool between_devices = kind == cudaMemcpyDeviceToDevice;
  const bool to_pageable = target.check(extent, between_devices || kind == cudaMemcpyHostToDevice);
  const bool from_pageable =
      source.check(extent, between_devices || kind == cudaMemcpyDeviceToHost);
  const cudaMemcpy3DParms request = {.srcPtr = source.memory(extent),
                                     .dstPtr = target.memory(extent),
                                     .extent = extent,
                                     .kind = kind};
  const Ticket ticket =
      submit_rows(order, {.type = cudaGraphNodeTypeMemcpy, .memcpy = {.copyParams = request}},
                  extent, [=](const check::DeviceWork& work, size_t y, size_t z) {
                    char* to = target.row(y, z);
                    const char* from = source.row(y, z);
                    work.copying(to, from, extent.width);
                    if (size_t(std::abs(to - from)) < extent.width) {
                      std::memmove(to, from, extent.width);
                      return;
                    }
                    for_byte_ranges(extent.width, [&](size_t offset, size_t size) {
                      std::memcpy(to + offset, from + offset, size);
                    });
                  });
  // The program may reuse pageable memory as soon as the call returns.
  if ((order.waits && !between_devices) || to_pageable || from_pageable) wait_for(ticket);
}

void copy_flat(void* target, const void* source, size_t size, cudaMemcpyKind kind,
               Order order = {}) {
  copy({target, size}, {source, size}, flat(size), kind, order);
}

void copy_rows(void* target, size_t target_pitch, const void* source, size_t source_pitch,
               size_t width, size_t height, cudaMemcpyKind kind, Order order = {}) {
  require(width <= target_pitch && width <= source_pitch, cudaErrorInvalidPitchValue);
  copy({target, target_pitch}, {source, source_pitch}, {width, height, 1}, kind, order);
}

/// The part of an array that starts at `position`. Widths are in bytes.
Box box_in(cudaArray_const_t handle, cudaPos position, cudaExtent extent) {
  const Array array = array_at(handle);
  const cudaPitchedPtr memory = array.memory();
  const auto fits = [](size_t start, size_t size, size_t end) {
    return size <= end && start <= end - size;
  };
  require(fits(position.x, extent.width, memory.pitch) &&
          fits(position.y, extent.height, memory.ysize) &&
          fits(position.z, extent.depth, std::max<size_t>(array.layout.extent.depth, 1)));
  return {memory, position};
}

/// The oldest copies run on from the end of one row to the start of the next.
char* run_in(cudaArray_const_t handle, size_t x, size_t y, size_t size) {
  const Box box = box_in(handle, {x, y, 0}, {0, 1, 1});
  require(size <= box.slice - (x + y * box.pitch));
  return box.start;
}

/// An array is on the device, whatever `kind` says.
cudaMemcpyKind to_array(cudaMemcpyKind kind) {
  require(kind != cudaMemcpyHostToHost && kind != cudaMemcpyDeviceToHost,
          cudaErrorInvalidMemcpyDirection);
  return kind;
}

cudaMemcpyKind from_array(cudaMemcpyKind kind) {
  require(kind != cudaMemcpyHostToHost && kind != cudaMemcpyHostToDevice,
          cudaErrorInvalidMemcpyDirection);
  return kind;
}

/// Where an array takes part, the extent and the array's position count its texels.
void copy_box(const cudaMemcpy3DParms* request, Order order = {}) {
  require(request != nullptr);
  const auto texel_bytes = [](cudaArray_t array) {
    return array ? array_at(array).layout.texel_bytes() : 1;
  };
  const size_t source_unit = texel_bytes(request->srcArray);
  const size_t target_unit = texel_bytes(request->dstArray);
  require(!request->srcArray || !request->dstArray || source_unit == target_unit);
  cudaExtent extent = request->extent;
  extent.width = llvm::SaturatingMultiply(extent.width, std::max(source_unit, target_unit));
  const auto side = [&](cudaArray_t array, const cudaPitchedPtr& memory, cudaPos at, size_t unit) {
    if (!array) return Box(memory, at);
    require(memory.ptr == nullptr);
    return box_in(array, {llvm::SaturatingMultiply(at.x, unit), at.y, at.z}, extent);
  };
  copy(side(request->dstArray, request->dstPtr, request->dstPos, target_unit),
       side(request->srcArray, request->srcPtr, request->srcPos, source_unit), extent,
       request->kind, order);
}

void copy_between(void* target, int target_device, const void* source, int source_device,
                  size_t size, Order order = {}) {
  require_device(target_device);
  require_device(source_device);
  copy_flat(target, source, size, cudaMemcpyDeviceToDevice, order);
}

/// The value is repeated in units of `unit` bytes.
void fill(Box target, int value, cudaExtent extent, Order order = {}, unsigned unit = 1) {
  if (is_empty(extent)) return;
  require(extent.width <= target.pitch || extent.height == 1);
  target.check(extent, true);
  const cudaMemsetParamsV2 request = {target.start, target.pitch,        unsigned(value),
                                      unit,         extent.width / unit, extent.height};
  const Ticket ticket =
      submit_rows(order, {.type = cudaGraphNodeTypeMemset, .memset = request}, extent,
                  [=](const check::DeviceWork& work, size_t y, size_t z) {
                    work.copying(target.row(y, z), nullptr, extent.width);
                    for_byte_ranges(extent.width, [&](size_t offset, size_t size) {
                      char* start = target.row(y, z) + offset;
                      if (unit == 1) std::memset(start, value, size);
                      if (unit == 2)
                        std::fill_n(reinterpret_cast<uint16_t*>(start), size / 2, value);
                      if (unit == 4) std::fill_n(reinterpret_cast<int*>(start), size / 4, value);
                    });
                  });
  if (order.waits && memory_type_of(target.start, 0) != cudaMemoryTypeDevice) wait_for(ticket);
}

/// Each of these serves a function and its twin, which takes a stream as well.
void add_array_copies(Functions& functions) {
  constexpr auto rows_to = [](auto array, size_t x, size_t y, const void* source, size_t pitch,
                              size_t width, size_t height, auto kind, auto... stream) {
    require(width <= pitch || height <= 1, cudaErrorInvalidPitchValue);
    const cudaExtent extent = {width, height, 1};
    copy(box_in(array, {x, y, 0}, extent), {source, pitch}, extent, to_array(kind), in(stream)...);
  };
  constexpr auto rows_from = [](void* target, size_t pitch, auto array, size_t x, size_t y,
                                size_t width, size_t height, auto kind, auto... stream) {
    require(width <= pitch || height <= 1, cudaErrorInvalidPitchValue);
    const cudaExtent extent = {width, height, 1};
    copy({target, pitch}, box_in(array, {x, y, 0}, extent), extent, from_array(kind),
         in(stream)...);
  };
  constexpr auto run_to = [](auto array, size_t x, size_t y, const void* source, size_t size,
                             auto kind, auto... stream) {
    copy_flat(run_in(array, x, y, size), source, size, to_array(kind), in(stream)...);
  };
  constexpr auto run_from = [](void* target, auto array, size_t x, size_t y, size_t size, auto kind,
                               auto... stream) {
    copy_flat(target, run_in(array, x, y, size), size, from_array(kind), in(stream)...);
  };
  CUVEE_DEFINE(cudaMemcpy2DToArray, rows_to);
  CUVEE_DEFINE(cudaMemcpy2DToArrayAsync, rows_to);
  CUVEE_DEFINE(cudaMemcpy2DFromArray, rows_from);
  CUVEE_DEFINE(cudaMemcpy2DFromArrayAsync, rows_from);
  CUVEE_DEFINE(cudaMemcpy2DArrayToArray,
               [](auto target, size_t target_x, size_t target_y, auto source, size_t x, size_t y,
                  size_t width, size_t height, auto kind) {
                 const cudaExtent extent = {width, height, 1};
                 copy(box_in(target, {target_x, target_y, 0}, extent),
                      box_in(source, {x, y, 0}, extent), extent, to_array(from_array(kind)));
               });
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wdeprecated-declarations"
  CUVEE_DEFINE(cudaMemcpyToArray, run_to);
  CUVEE_DEFINE(cudaMemcpyToArrayAsync, run_to);
  CUVEE_DEFINE(cudaMemcpyFromArray, run_from);
  CUVEE_DEFINE(cudaMemcpyFromArrayAsync, run_from);
  CUVEE_DEFINE(cudaMemcpyArrayToArray, [](auto target, size_t target_x, size_t target_y,
                                          auto source, size_t x, size_t y, size_t size, auto kind) {
    copy_flat(run_in(target, target_x, target_y, size), run_in(source, x, y, size), size,
              to_array(from_array(kind)));
  });
#pragma clang diagnostic pop
}

}  // namespace

Work copy_work(const cudaMemcpy3DParms& request) {
  Work work;
  copy_box(&request, {.waits = false, .node = &work});
  work.parameters = {.type = cudaGraphNodeTypeMemcpy, .memcpy = {.copyParams = request}};
  return work;
}

Work fill_work(const cudaMemsetParamsV2& request) {
  const unsigned unit = request.elementSize;
  require(unit == 1 || unit == 2 || unit == 4);
  Work work = {{.type = cudaGraphNodeTypeMemset, .memset = request}};
  fill({request.dst, request.pitch}, int(request.value), {request.width * unit, request.height, 1},
       {.waits = false, .node = &work}, unit);
  return work;
}

void add_copy_functions(Functions& functions) {
  add_array_copies(functions);
  CUVEE_DEFINE(cudaMemcpy, [](auto... arguments) { copy_flat(arguments...); });
  CUVEE_DEFINE(cudaMemcpy2D, [](auto... arguments) { copy_rows(arguments...); });
  CUVEE_DEFINE(cudaMemcpy3D, [](auto* request) { copy_box(request); });
  CUVEE_DEFINE(cudaMemcpyPeer, [](auto... arguments) { copy_between(arguments...); });
  CUVEE_DEFINE(cudaMemcpyAsync,
               [](void* target, const void* source, size_t size, auto kind, auto stream) {
                 copy_flat(target, source, size, kind, in(stream));
               });
  CUVEE_DEFINE(cudaMemcpy2DAsync, [](void* target, size_t target_pitch, const void* source,
                                     size_t source_pitch, size_t width, size_t height, auto kind,
                                     auto stream) {
    copy_rows(target, target_pitch, source, source_pitch, width, height, kind, in(stream));
  });
  CUVEE_DEFINE(cudaMemcpy3DAsync,
               [](auto* request, auto stream) { copy_box(request, in(stream)); });
  CUVEE_DEFINE(cudaMemcpyPeerAsync, [](void* target, int target_device, const void* source,
                                       int source_device, size_t size, auto stream) {
    copy_between(target, target_device, source, source_device, size, in(stream));
  });

  CUVEE_DEFINE(cudaMemset, [](void* target, int value, size_t size) {
    fill({target, size}, value, flat(size));
  });
  CUVEE_DEFINE(cudaMemsetAsync, [](void* target, int value, size_t size, auto stream) {
    fill({target, size}, value, flat(size), in(stream));
  });
  CUVEE_DEFINE(cudaMemset2D,
               [](void* target, size_t pitch, int value, size_t width, size_t height) {
                 fill({target, pitch}, value, {width, height, 1});
               });
  CUVEE_DEFINE(cudaMemset2DAsync,
               [](void* target, size_t pitch, int value, size_t width, size_t height, auto stream) {
                 fill({target, pitch}, value, {width, height, 1}, in(stream));
               });
  CUVEE_DEFINE(cudaMemset3D, [](cudaPitchedPtr target, int value, cudaExtent extent) {
    fill({target, {}}, value, extent);
  });
  CUVEE_DEFINE(cudaMemset3DAsync,
               [](cudaPitchedPtr target, int value, cudaExtent extent, auto stream) {
                 fill({target, {}}, value, extent, in(stream));
               });
}

}  // namespace cuvee::cpu
