// The functions of the CUDA runtime that name a kernel or a variable, or that launches must know
// of.
#include <llvm/ADT/SmallVector.h>

#include "runtime/gradients/views.hpp"
#include "runtime/runtime.hpp"
#include "support/loader.hpp"
#include "support/per_thread.hpp"

#define CUVEE_LOOK_UP_ONCE(name)                                                 \
  ([] {                                                                          \
    static const auto function = CUVEE_RUNTIME_FUNCTION(context().device, name); \
    return function;                                                             \
  }())
/// The device's own version of a function. One process may use both devices.
#define CUVEE_DEVICES(name) \
  (context().device.is_gpu() ? CUVEE_LOOK_UP_ONCE(name) : CUVEE_LOOK_UP_ONCE(name))

#define CUVEE_DEFINE(name, ...) \
  functions[#name] = as_cuda_function(decltype(&::name){}, __VA_ARGS__)
/// Defines it only where the device has the function that it ends in.
#define CUVEE_INTERCEPT(name, ...) \
  if (device.runtime_function(#name)) CUVEE_DEFINE(name, __VA_ARGS__)
/// Passes a call on, with the host's address of a kernel replaced by a handle.
#define CUVEE_TRANSLATE(name) \
  CUVEE_INTERCEPT(name,       \
                  [](auto... arguments) { return CUVEE_DEVICES(name)(translate(arguments)...); })

namespace cuvee::runtime {
namespace {

using Functions = llvm::StringMap<void*>;

/// An error of our own finding, which the device's runtime does not know of.
thread_local cudaError_t last_error = cudaSuccess;

Context& context() { return Runtime::current().context; }
Gradients& gradients() { return Runtime::current().gradients; }

template <class Implementation, class... Arguments>
void* as_cuda_function(cudaError_t (*)(Arguments...), Implementation) {
  return address_of([](Arguments... arguments) -> cudaError_t {
    try {
      return Implementation()(arguments...);
    } catch (const RuntimeFailure& failure) {
      return last_error = failure.status;
    } catch (const std::exception& error) {
      stop_program(error.what());
    }
  });
}

Kernel& kernel_at(const void* function) {
  Kernel* kernel = Runtime::current().find_kernel(function);
  require(kernel != nullptr,
          function ? cudaErrorInvalidResourceHandle : cudaErrorInvalidDeviceFunction);
  return *kernel;
}

/// A GPU's runtime may have kernels that are not ours, which the program loaded itself.
bool is_foreign(const void* function) {
  return context().device.is_gpu() && !Runtime::current().find_kernel(function);
}

template <class Other>
Other translate(Other argument) {
  return argument;
}

const void* translate(const void* function) {
  return is_foreign(function) ? function : kernel_at(function).general();
}

/// A graph's arguments can be changed later, so its nodes get code that assumes nothing of them.
const cudaKernelNodeParams* translate(const cudaKernelNodeParams* parameters) {
  if (!parameters) return nullptr;
  thread_local cudaKernelNodeParams copy;
  copy = *parameters;
  copy.func = const_cast<void*>(translate(static_cast<const void*>(copy.func)));
  return &copy;
}

cudaGraphNodeParams* translate(cudaGraphNodeParams* parameters) {
  if (!parameters || parameters->type != cudaGraphNodeTypeKernel) return parameters;
  thread_local cudaGraphNodeParams copy = {.type = cudaGraphNodeTypeKernel};
  copy.kernel = parameters->kernel;
  copy.kernel.func = const_cast<void*>(translate(static_cast<const void*>(copy.kernel.func)));
  return &copy;
}

const void* for_launch(const void* function, dim3 grid, dim3 block, void** arguments, size_t shared,
                       cudaStream_t stream) {
  Kernel* kernel = Runtime::current().find_kernel(function);
  gradients().tell([&](Tape& tape) {
    kernel ? tape.launched({*kernel, grid, block, arguments, shared, stream})
           : tape.called("a kernel that was not compiled from this program");
  });
  return kernel ? kernel->for_launch(grid, block, arguments, stream) : translate(function);
}

cudaError_t note_launch(const void* function, dim3 grid, dim3 block, cudaError_t status) {
  Runtime& runtime = Runtime::current();
  const Kernel* kernel = runtime.on_launch ? runtime.find_kernel(function) : nullptr;
  if (kernel) runtime.on_launch(*kernel, grid, block, status);
  return runtime.gradients.done(status);
}

/// What stands between <<< and >>>, on its way to the kernel's stub.
struct Configuration {
  dim3 grid;
  dim3 block;
  size_t shared;
  cudaStream_t stream;
};
using Configurations = llvm::SmallVector<Configuration, 2>;

void add_launches(Functions& functions, Device& device) {
  functions["__cudaPushCallConfiguration"] =
      address_of([](dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
        per_thread<Configurations>().push_back({grid, block, shared, stream});
        return 0;
      });
  functions["__cudaPopCallConfiguration"] =
      address_of([](dim3* grid, dim3* block, size_t* shared, cudaStream_t* stream) {
        auto& pending = per_thread<Configurations>();
        if (pending.empty()) stop_program("a kernel was called without <<<grid, block>>>");
        const Configuration last = pending.pop_back_val();
        std::tie(*grid, *block, *shared, *stream) =
            std::tie(last.grid, last.block, last.shared, last.stream);
        return 0;
      });
  CUVEE_DEFINE(cudaLaunchKernel, [](auto* function, dim3 grid, dim3 block, void** arguments,
                                    size_t shared, auto stream) {
    const void* handle = for_launch(function, grid, block, arguments, shared, stream);
    return note_launch(
        function, grid, block,
        CUVEE_DEVICES(cudaLaunchKernel)(handle, grid, block, arguments, shared, stream));
  });
  CUVEE_DEFINE(
      cudaLaunchKernelExC, [](const cudaLaunchConfig_t* config, auto* function, void** arguments) {
        require(config != nullptr);
        const bool cooperative = llvm::any_of(
            llvm::ArrayRef(config->attrs, config->numAttrs),
            [](const auto& attribute) { return attribute.id == cudaLaunchAttributeCooperative; });
        if (cooperative) gradients().tell([](Tape& tape) { tape.called("a cooperative launch"); });
        const void* handle = cooperative
                                 ? translate(function)
                                 : for_launch(function, config->gridDim, config->blockDim,
                                              arguments, config->dynamicSmemBytes, config->stream);
        return note_launch(function, config->gridDim, config->blockDim,
                           CUVEE_DEVICES(cudaLaunchKernelExC)(config, handle, arguments));
      });
  // Its grid is sized by occupancy queries, which describe the general variant.
  CUVEE_TRANSLATE(cudaLaunchCooperativeKernel);
  CUVEE_DEFINE(cudaFuncSetAttribute, [](auto* function, auto attribute, int value) {
    if (is_foreign(function))
      return CUVEE_DEVICES(cudaFuncSetAttribute)(function, attribute, value);
    kernel_at(function).set_attribute(attribute, value);
    return cudaSuccess;
  });
  CUVEE_TRANSLATE(cudaFuncGetAttributes);
  CUVEE_TRANSLATE(cudaFuncSetCacheConfig);
  CUVEE_TRANSLATE(cudaFuncGetName);
  CUVEE_TRANSLATE(cudaFuncGetParamInfo);
  CUVEE_TRANSLATE(cudaOccupancyMaxActiveBlocksPerMultiprocessor);
  CUVEE_TRANSLATE(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags);
  CUVEE_TRANSLATE(cudaOccupancyAvailableDynamicSMemPerBlock);
  CUVEE_TRANSLATE(cudaOccupancyMaxPotentialClusterSize);
  CUVEE_TRANSLATE(cudaOccupancyMaxActiveClusters);
  CUVEE_TRANSLATE(cudaGetFuncBySymbol);
  CUVEE_TRANSLATE(cudaGraphAddKernelNode);
  CUVEE_TRANSLATE(cudaGraphKernelNodeSetParams);
  CUVEE_TRANSLATE(cudaGraphExecKernelNodeSetParams);
  CUVEE_TRANSLATE(cudaGraphAddNode);
  CUVEE_TRANSLATE(cudaGraphNodeSetParams);
  CUVEE_TRANSLATE(cudaGraphExecNodeSetParams);
  CUVEE_INTERCEPT(cudaGetKernel, [](cudaKernel_t* kernel, const void* function) {
    require(kernel != nullptr);
    *kernel = static_cast<cudaKernel_t>(const_cast<void*>(kernel_at(function).general()));
    return cudaSuccess;
  });
}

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

void tell_of(const cudaMemcpy3DParms* copy, cudaStream_t stream = nullptr) {
  if (!copy || !copy->srcArray == !copy->dstArray)
    return gradients().tell([](Tape& tape) { tape.called("cudaMemcpy3D"); });
  const bool to_array = copy->dstArray != nullptr;
  cudaPitchedPtr memory = to_array ? copy->srcPtr : copy->dstPtr;
  const auto [x, y, z] = to_array ? copy->srcPos : copy->dstPos;
  memory.ptr = static_cast<char*>(memory.ptr) + x + (y + z * memory.ysize) * memory.pitch;
  tell_of({to_array, to_array ? copy->dstArray : copy->srcArray,
           to_array ? copy->dstPos : copy->srcPos, memory, copy->extent, true, stream});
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

void add_copies(Functions& functions) {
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

}  // namespace

void add_intercepted_functions(Functions& functions, Device& device) {
  add_launches(functions, device);
  add_copies(functions);
  add_variables(functions);
  add_allocations(functions);
  CUVEE_DEFINE(cudaDeviceReset, [] {
    last_error = cudaSuccess;
    return Runtime::current().reset_device();
  });
  CUVEE_DEFINE(cudaGetLastError, [] {
    const cudaError_t ours = std::exchange(last_error, cudaSuccess);
    const cudaError_t theirs = CUVEE_DEVICES(cudaGetLastError)();
    return theirs != cudaSuccess ? theirs : ours;
  });
  CUVEE_DEFINE(cudaPeekAtLastError, [] {
    const cudaError_t theirs = CUVEE_DEVICES(cudaPeekAtLastError)();
    return theirs != cudaSuccess ? theirs : last_error;
  });
}

}  // namespace cuvee::runtime
