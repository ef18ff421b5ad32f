// Launches, kernels' attributes and occupancy. A kernel's handle is a pointer to a `Kernel`.
#include <llvm/Support/MathExtras.h>

#include <cstring>

#include "device/cpu/api/api.hpp"
#include "device/cpu/api/graphs.hpp"
#include "device/cpu/api/scheduler.hpp"
#include "device/cpu/check/checker.hpp"
#include "device/cpu/executor.hpp"
#include "device/cpu/workers.hpp"
#include "kernel/library.hpp"

namespace cuvee::cpu {
namespace {

constexpr int registers_per_thread = 32;

/// The layout that cooperative groups expect.
struct GridWorkspace {
  uint32_t size = sizeof(GridWorkspace);
  uint32_t barrier = 0;
};

Kernel& kernel_at(const void* handle) {
  require(handle != nullptr, cudaErrorInvalidDeviceFunction);
  return *static_cast<Kernel*>(const_cast<void*>(handle));
}

int blocks_per_multiprocessor(const Kernel& kernel, int threads, size_t dynamic_shared) {
  require(threads > 0);
  const cudaDeviceProp& device = device_properties();
  if (unsigned(threads) > kernel.signature.most_threads ||
      dynamic_shared > size_t(kernel.dynamic_shared_limit)) {
    return 0;
  }
  const size_t shared =
      kernel.signature.static_shared_bytes + dynamic_shared + reserved_shared_bytes;
  return std::min({device.maxBlocksPerMultiProcessor,
                   device.maxThreadsPerMultiProcessor / int(llvm::alignTo(threads, warp_size)),
                   int(device.sharedMemPerMultiprocessor / shared)});
}

/// CUDA 13 gives cudaErrorInvalidValue for all of these.
void check_shape(const Kernel& kernel, const BlockState& state, size_t dynamic_shared) {
  const cudaDeviceProp& device = device_properties();
  uint64_t threads = 1;
  for (size_t axis = 0; axis < 3; ++axis) {
    require(state.grid_size[axis] - 1 < unsigned(device.maxGridSize[axis]) &&
            state.block_size[axis] - 1 < unsigned(device.maxThreadsDim[axis]));
    threads *= state.block_size[axis];
  }
  require(threads <= kernel.signature.most_threads &&
          dynamic_shared <= size_t(kernel.dynamic_shared_limit));
}

std::string describe_fault(const Kernel& kernel, const Fault& fault) {
  const std::string name = kernel::display_name(kernel.signature.symbol);
  if (fault.status == cudaErrorAssert) return {};
  if (fault.status != cudaErrorIllegalAddress)
    return std::format("cuvee: the kernel '{}' stopped: {}\n", name, describe(fault.status));
  return std::format("cuvee: the kernel '{}' accessed the illegal address {}\n", name,
                     fault.address);
}

void run_now(Launch launch) {
  if (sticky_error != cudaSuccess) return;
  GridWorkspace workspace;
  const auto address = reinterpret_cast<uintptr_t>(launch.is_cooperative ? &workspace : nullptr);
  launch.state.workspace = {uint32_t(address >> 32), uint32_t(address)};

  const Kernel& kernel = *launch.kernel;
  const check::DeviceWork work;
  std::optional<check::LaunchCheck> checks;
  if (kernel.checks && check::is_checking()) {
    const auto [x, y, z] = launch.state.grid_size;
    launch.check = &checks.emplace(*kernel.checks, kernel.signature.symbol, launch.arguments,
                                   uint64_t{x} * y * z);
  } else if (check::is_checking()) {
    check::assume_all_initialised();
  }
  const Fault fault = run_grid(launch);
  cudaError_t none = cudaSuccess;
  if (fault.status == cudaSuccess || !sticky_error.compare_exchange_strong(none, fault.status))
    return;
  const bool is_known = checks && !checks->report.empty();
  const std::string report = is_known ? checks->report : describe_fault(kernel, fault);
  if (is_known || (checks && fault.status == cudaErrorIllegalAddress))
    return check::deliver(report);
  std::fputs(report.c_str(), stderr);
}

Launch prepare_launch(const void* handle, dim3 grid, dim3 block, void** arguments,
                      size_t dynamic_shared, bool cooperative) {
  const Kernel& kernel = kernel_at(handle);
  Launch launch = {.kernel = &kernel,
                   .state = {.block_size = {block.x, block.y, block.z},
                             .grid_size = {grid.x, grid.y, grid.z},
                             .dynamic_shared_bytes = uint32_t(dynamic_shared),
                             .multiprocessor_count = worker_count()},
                   .arguments = std::string(kernel.signature.packed_size, '\0'),
                   .stack_limit = stack_limit(),
                   .is_cooperative = cooperative};
  check_shape(kernel, launch.state, dynamic_shared);
  if (cooperative) {
    const uint64_t resident =
        blocks_per_multiprocessor(kernel, int(block.x * block.y * block.z), dynamic_shared);
    require(uint64_t{grid.x} * grid.y * grid.z <= resident * worker_count(),
            cudaErrorCooperativeLaunchTooLarge);
  }
  require(arguments || kernel.signature.parameters.empty());
  for (const auto& [index, parameter] : llvm::enumerate(kernel.signature.parameters)) {
    std::memcpy(&launch.arguments[parameter.offset], arguments[index], parameter.size);
  }
  return launch;
}

void launch(const void* handle, dim3 grid, dim3 block, void** arguments, size_t dynamic_shared,
            cudaStream_t stream, bool cooperative = false) {
  require(dynamic_shared <= UINT32_MAX);
  enqueue(stream,
          kernel_work({const_cast<void*>(handle), grid, block, unsigned(dynamic_shared), arguments},
                      cooperative));
}

void launch_with_attributes(const cudaLaunchConfig_t* config, const void* handle,
                            void** arguments) {
  require(config != nullptr);
  bool cooperative = false;
  for (const cudaLaunchAttribute& attribute : llvm::ArrayRef(config->attrs, config->numAttrs)) {
    cooperative |= attribute.id == cudaLaunchAttributeCooperative && attribute.val.cooperative != 0;
    const auto& cluster = attribute.val.clusterDim;
    require(attribute.id != cudaLaunchAttributeClusterDimension ||
                cluster.x * cluster.y * cluster.z <= 1,
            cudaErrorNotSupported);
  }
  launch(handle, config->gridDim, config->blockDim, arguments, config->dynamicSmemBytes,
         config->stream, cooperative);
}

void set_attribute(const void* handle, cudaFuncAttribute attribute, int value) {
  Kernel& kernel = kernel_at(handle);
  if (attribute == cudaFuncAttributePreferredSharedMemoryCarveout)
    return require(value >= -1 && value <= 100);
  require(attribute == cudaFuncAttributeMaxDynamicSharedMemorySize && value >= 0 &&
          value + kernel.signature.static_shared_bytes <=
              device_properties().sharedMemPerBlockOptin);
  kernel.dynamic_shared_limit = value;
}

cudaFuncAttributes attributes_of(const Kernel& kernel) {
  const int version = device_properties().major * 10 + device_properties().minor;
  return {.sharedSizeBytes = kernel.signature.static_shared_bytes,
          .maxThreadsPerBlock = int(kernel.signature.most_threads),
          .numRegs = registers_per_thread,
          .ptxVersion = version,
          .binaryVersion = version,
          .maxDynamicSharedSizeBytes = kernel.dynamic_shared_limit,
          .preferredShmemCarveout = -1};
}

}  // namespace

Work kernel_work(const cudaKernelNodeParamsV2& request, bool cooperative) {
  struct Owned {
    Launch launch;
    llvm::SmallVector<void*, 16> arguments;
  };
  const auto owned = std::make_shared<Owned>(prepare_launch(request.func, request.gridDim,
                                                            request.blockDim, request.kernelParams,
                                                            request.sharedMemBytes, cooperative));
  const Kernel& kernel = *owned->launch.kernel;
  for (const kernel::Parameter& parameter : kernel.signature.parameters)
    owned->arguments.push_back(&owned->launch.arguments[parameter.offset]);
  Work work = {{.type = cudaGraphNodeTypeKernel, .kernel = request},
               [owned] { run_now(owned->launch); },
               kernel.plan.waits != 0};
  work.parameters.kernel.kernelParams = owned->arguments.data();
  return work;
}

void add_launch_functions(Functions& functions) {
  CUVEE_DEFINE(cudaLaunchKernel, [](auto... arguments) { launch(arguments...); });
  CUVEE_DEFINE(cudaLaunchCooperativeKernel, [](auto... arguments) { launch(arguments..., true); });
  CUVEE_DEFINE(cudaLaunchKernelExC,
               [](auto... arguments) { launch_with_attributes(arguments...); });
  CUVEE_DEFINE(cudaFuncSetAttribute, [](auto... arguments) { set_attribute(arguments...); });
  CUVEE_DEFINE(cudaFuncGetAttributes, [](auto* attributes, const void* handle) {
    give(attributes, attributes_of(kernel_at(handle)));
  });
  CUVEE_DEFINE(cudaFuncSetCacheConfig, [](const void* handle, auto) { kernel_at(handle); });
  CUVEE_DEFINE(cudaFuncGetName, [](const char** name, const void* handle) {
    give(name, kernel_at(handle).signature.symbol.c_str());
  });
  CUVEE_DEFINE(cudaFuncGetParamInfo,
               [](const void* handle, size_t index, size_t* offset, size_t* size) {
                 const auto& parameters = kernel_at(handle).signature.parameters;
                 require(index < parameters.size());
                 give(offset, parameters[index].offset);
                 if (size) *size = parameters[index].size;
               });

  constexpr auto occupancy = [](int* blocks, const void* handle, int threads, size_t shared,
                                auto... /*flags*/) {
    give(blocks, blocks_per_multiprocessor(kernel_at(handle), threads, shared));
  };
  CUVEE_DEFINE(cudaOccupancyMaxActiveBlocksPerMultiprocessor, occupancy);
  CUVEE_DEFINE(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, occupancy);
  CUVEE_DEFINE(cudaOccupancyAvailableDynamicSMemPerBlock,
               [](size_t* bytes, const void* handle, int blocks, int threads) {
                 const Kernel& kernel = kernel_at(handle);
                 require(blocks > 0 && blocks <= blocks_per_multiprocessor(kernel, threads, 0));
                 const size_t each = device_properties().sharedMemPerMultiprocessor / blocks -
                                     reserved_shared_bytes;
                 give(bytes, std::min<size_t>(each - kernel.signature.static_shared_bytes,
                                              kernel.dynamic_shared_limit));
               });
}

}  // namespace cuvee::cpu
