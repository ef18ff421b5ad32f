// Launches, and all else that names a kernel.
#include <llvm/ADT/SmallVector.h>

#include "runtime/children.hpp"
#include "runtime/intercepts/define.hpp"
#include "support/per_thread.hpp"

namespace cuvee::runtime::intercepts {
namespace {

/// Passes a call on, with the host's address of a kernel replaced by a handle.
#define CUVEE_TRANSLATE(name) \
  CUVEE_INTERCEPT(name,       \
                  [](auto... arguments) { return CUVEE_DEVICES(name)(translate(arguments)...); })
/// The same for a call that only asks about the kernel.
#define CUVEE_QUERY(name) \
  CUVEE_INTERCEPT(name,   \
                  [](auto... arguments) { return CUVEE_DEVICES(name)(for_query(arguments)...); })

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

template <class Other>
Other for_query(Other argument) {
  return argument;
}

const void* for_query(const void* function) {
  return is_foreign(function) ? function : kernel_at(function).for_query();
}

void* for_graph(const void* function) {
  if (!is_foreign(function)) refuse_children_in_graph(kernel_at(function));
  return const_cast<void*>(translate(function));
}

/// A graph's arguments can be changed later, so its nodes get code that assumes nothing of them.
const cudaKernelNodeParams* translate(const cudaKernelNodeParams* parameters) {
  if (!parameters) return nullptr;
  thread_local cudaKernelNodeParams copy;
  copy = *parameters;
  copy.func = for_graph(copy.func);
  return &copy;
}

cudaGraphNodeParams* translate(cudaGraphNodeParams* parameters) {
  if (!parameters || parameters->type != cudaGraphNodeTypeKernel) return parameters;
  thread_local cudaGraphNodeParams copy = {.type = cudaGraphNodeTypeKernel};
  copy.kernel = parameters->kernel;
  copy.kernel.func = for_graph(copy.kernel.func);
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

/// The grid is sized by occupancy queries, which on a GPU describe only the general variant.
const void* for_cooperative_launch(const void* function, dim3 grid, dim3 block, void** arguments,
                                   cudaStream_t stream) {
  return context().device.is_gpu() ? translate(function)
                                   : kernel_at(function).for_launch(grid, block, arguments, stream);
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

}  // namespace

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
    return note_launch(function, grid, block, with_children(context(), function, stream, [&] {
                         return CUVEE_DEVICES(cudaLaunchKernel)(handle, grid, block, arguments,
                                                                shared, stream);
                       }));
  });
  CUVEE_DEFINE(
      cudaLaunchKernelExC, [](const cudaLaunchConfig_t* config, auto* function, void** arguments) {
        require(config != nullptr);
        const bool cooperative = llvm::any_of(
            llvm::ArrayRef(config->attrs, config->numAttrs),
            [](const auto& attribute) { return attribute.id == cudaLaunchAttributeCooperative; });
        if (cooperative) gradients().tell([](Tape& tape) { tape.called("a cooperative launch"); });
        const void* handle =
            cooperative ? for_cooperative_launch(function, config->gridDim, config->blockDim,
                                                 arguments, config->stream)
                        : for_launch(function, config->gridDim, config->blockDim, arguments,
                                     config->dynamicSmemBytes, config->stream);
        return note_launch(function, config->gridDim, config->blockDim,
                           with_children(context(), function, config->stream, [&] {
                             return CUVEE_DEVICES(cudaLaunchKernelExC)(config, handle, arguments);
                           }));
      });
  CUVEE_DEFINE(cudaLaunchCooperativeKernel, [](auto* function, dim3 grid, dim3 block,
                                               void** arguments, size_t shared, auto stream) {
    return CUVEE_DEVICES(cudaLaunchCooperativeKernel)(
        for_cooperative_launch(function, grid, block, arguments, stream), grid, block, arguments,
        shared, stream);
  });
  CUVEE_DEFINE(cudaFuncSetAttribute, [](auto* function, auto attribute, int value) {
    if (is_foreign(function))
      return CUVEE_DEVICES(cudaFuncSetAttribute)(function, attribute, value);
    kernel_at(function).set_attribute(attribute, value);
    return cudaSuccess;
  });
  CUVEE_QUERY(cudaFuncGetAttributes);
  CUVEE_QUERY(cudaFuncSetCacheConfig);
  CUVEE_QUERY(cudaFuncGetName);
  CUVEE_QUERY(cudaFuncGetParamInfo);
  CUVEE_QUERY(cudaOccupancyMaxActiveBlocksPerMultiprocessor);
  CUVEE_QUERY(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags);
  CUVEE_QUERY(cudaOccupancyAvailableDynamicSMemPerBlock);
  CUVEE_QUERY(cudaOccupancyMaxPotentialClusterSize);
  CUVEE_QUERY(cudaOccupancyMaxActiveClusters);
  CUVEE_TRANSLATE(cudaGetFuncBySymbol);
  CUVEE_TRANSLATE(cudaGraphAddKernelNode);
  CUVEE_DEFINE(cudaGraphKernelNodeGetParams, [](auto node, cudaKernelNodeParams* parameters) {
    check(CUVEE_DEVICES(cudaGraphKernelNodeGetParams)(node, parameters),
          "cudaGraphKernelNodeGetParams");
    parameters->func = const_cast<void*>(Runtime::current().hosts_address_of(parameters->func));
    return cudaSuccess;
  });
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

}  // namespace cuvee::runtime::intercepts
