// The device itself: its properties, limits, errors and reset. It presents itself as a GPU of
// compute capability 8.0, with a multiprocessor for each worker thread.
#include <llvm/TargetParser/Host.h>
#include <unistd.h>

#include <format>
#include <map>

#include "device/cpu/api/api.hpp"
#include "device/cpu/api/arrays.hpp"
#include "device/cpu/api/graphs.hpp"
#include "device/cpu/api/memory.hpp"
#include "device/cpu/api/scheduler.hpp"
#include "device/cpu/api/textures.hpp"
#include "device/cpu/primitives.hpp"
#include "device/cpu/services.hpp"
#include "device/cpu/workers.hpp"
#include "support/loader.hpp"

namespace cuvee::cpu {
namespace {

constexpr int clock_kilohertz = 1'000'000;
constexpr size_t largest_stack = size_t{512} << 10;

struct Settings {
  size_t stack = 1024;
  size_t print_buffer = size_t{1} << 20;
  size_t pending_launches = 2048;
  unsigned flags = cudaDeviceMapHost;
  cudaFuncCache cache = cudaFuncCachePreferNone;
};

std::mutex settings_mutex;
Settings settings;

template <class T>
T get(T Settings::* member) {
  const std::scoped_lock lock(settings_mutex);
  return settings.*member;
}

template <class T>
void set(T Settings::* member, std::type_identity_t<T> value) {
  const std::scoped_lock lock(settings_mutex);
  settings.*member = value;
}

cudaDeviceProp make_properties() {
  cudaDeviceProp device = {
      .totalGlobalMem = size_t(sysconf(_SC_PHYS_PAGES)) * size_t(sysconf(_SC_PAGESIZE)),
      .sharedMemPerBlock = size_t{48} << 10,
      .regsPerBlock = 65536,
      .warpSize = warp_size,
      .memPitch = INT32_MAX,
      .maxThreadsPerBlock = most_threads_per_block,
      .maxThreadsDim = {1024, 1024, 64},
      .maxGridSize = {INT32_MAX, 65535, 65535},
      .totalConstMem = 65536,
      .major = 8,
      .minor = 0,
      .textureAlignment = 512,
      .texturePitchAlignment = 32,
      .multiProcessorCount = int(worker_count()),
      .canMapHostMemory = 1,
      .maxTexture1D = 131072,
      .maxTexture1DMipmap = 32768,
      .maxTexture2D = {131072, 65536},
      .maxTexture2DMipmap = {32768, 32768},
      .maxTexture2DLinear = {131072, 65000, 2097120},
      .maxTexture2DGather = {32768, 32768},
      .maxTexture3D = {16384, 16384, 16384},
      .maxTexture3DAlt = {8192, 8192, 32768},
      .maxTextureCubemap = 32768,
      .maxTexture1DLayered = {32768, 2048},
      .maxTexture2DLayered = {32768, 32768, 2048},
      .maxTextureCubemapLayered = {32768, 2046},
      .maxSurface1D = 32768,
      .maxSurface2D = {131072, 65536},
      .maxSurface3D = {16384, 16384, 16384},
      .maxSurface1DLayered = {32768, 2048},
      .maxSurface2DLayered = {32768, 32768, 2048},
      .maxSurfaceCubemap = 32768,
      .maxSurfaceCubemapLayered = {32768, 2046},
      .surfaceAlignment = 512,
      .concurrentKernels = 1,
      .asyncEngineCount = 2,
      .unifiedAddressing = 1,
      .memoryBusWidth = 128,
      .l2CacheSize =
          int(std::max({sysconf(_SC_LEVEL2_CACHE_SIZE), sysconf(_SC_LEVEL3_CACHE_SIZE), 1L << 20})),
      .maxThreadsPerMultiProcessor = 2048,
      .streamPrioritiesSupported = 1,
      .globalL1CacheSupported = 1,
      .localL1CacheSupported = 1,
      .sharedMemPerMultiprocessor = size_t{228} << 10,
      .regsPerMultiprocessor = 65536,
      .managedMemory = 1,
      .hostNativeAtomicSupported = 1,
      .concurrentManagedAccess = 1,
      .computePreemptionSupported = 1,
      .canUseHostPointerForRegisteredMem = 1,
      .cooperativeLaunch = 1,
      .sharedMemPerBlockOptin = size_t{227} << 10,
      .directManagedMemAccessFromHost = 1,
      .maxBlocksPerMultiProcessor = 32,
      .reservedSharedMemPerBlock = reserved_shared_bytes,
      .hostRegisterSupported = 1,
      .memoryPoolsSupported = 1,
  };
  std::format_to_n(device.name, sizeof device.name - 1, "Cuvee CPU ({})",
                   llvm::sys::getHostCPUName().str());
  return device;
}

/// Those that are not here describe features that the device lacks.
int attribute_value(cudaDeviceAttr attribute) {
  const cudaDeviceProp& device = device_properties();
  static const auto& values = *new std::map<cudaDeviceAttr, int64_t>{
      {cudaDevAttrMaxThreadsPerBlock, device.maxThreadsPerBlock},
      {cudaDevAttrMaxBlockDimX, device.maxThreadsDim[0]},
      {cudaDevAttrMaxBlockDimY, device.maxThreadsDim[1]},
      {cudaDevAttrMaxBlockDimZ, device.maxThreadsDim[2]},
      {cudaDevAttrMaxGridDimX, device.maxGridSize[0]},
      {cudaDevAttrMaxGridDimY, device.maxGridSize[1]},
      {cudaDevAttrMaxGridDimZ, device.maxGridSize[2]},
      {cudaDevAttrMaxSharedMemoryPerBlock, device.sharedMemPerBlock},
      {cudaDevAttrTotalConstantMemory, device.totalConstMem},
      {cudaDevAttrWarpSize, device.warpSize},
      {cudaDevAttrMaxPitch, device.memPitch},
      {cudaDevAttrMaxRegistersPerBlock, device.regsPerBlock},
      {cudaDevAttrClockRate, clock_kilohertz},
      {cudaDevAttrMemoryClockRate, clock_kilohertz},
      {cudaDevAttrTextureAlignment, device.textureAlignment},
      {cudaDevAttrTexturePitchAlignment, device.texturePitchAlignment},
      {cudaDevAttrMaxTexture1DWidth, device.maxTexture1D},
      {cudaDevAttrMaxTexture2DWidth, device.maxTexture2D[0]},
      {cudaDevAttrMaxTexture2DHeight, device.maxTexture2D[1]},
      {cudaDevAttrMaxTexture3DWidth, device.maxTexture3D[0]},
      {cudaDevAttrMaxTexture3DHeight, device.maxTexture3D[1]},
      {cudaDevAttrMaxTexture3DDepth, device.maxTexture3D[2]},
      {cudaDevAttrMaxSurface2DWidth, device.maxSurface2D[0]},
      {cudaDevAttrMaxSurface2DHeight, device.maxSurface2D[1]},
      {cudaDevAttrMaxSurface3DWidth, device.maxSurface3D[0]},
      {cudaDevAttrMaxSurface3DHeight, device.maxSurface3D[1]},
      {cudaDevAttrMaxSurface3DDepth, device.maxSurface3D[2]},
      {cudaDevAttrMaxTexture2DLayeredWidth, device.maxTexture2DLayered[0]},
      {cudaDevAttrMaxTexture2DLayeredHeight, device.maxTexture2DLayered[1]},
      {cudaDevAttrMaxTexture2DLayeredLayers, device.maxTexture2DLayered[2]},
      {cudaDevAttrMaxTexture2DLinearWidth, device.maxTexture2DLinear[0]},
      {cudaDevAttrMaxTexture2DLinearHeight, device.maxTexture2DLinear[1]},
      {cudaDevAttrMaxTexture2DLinearPitch, device.maxTexture2DLinear[2]},
      {cudaDevAttrMaxTextureCubemapWidth, device.maxTextureCubemap},
      {cudaDevAttrMaxSurface1DWidth, device.maxSurface1D},
      {cudaDevAttrSurfaceAlignment, device.surfaceAlignment},
      {cudaDevAttrGpuOverlap, 1},
      {cudaDevAttrMultiProcessorCount, device.multiProcessorCount},
      {cudaDevAttrCanMapHostMemory, device.canMapHostMemory},
      {cudaDevAttrConcurrentKernels, device.concurrentKernels},
      {cudaDevAttrGlobalMemoryBusWidth, device.memoryBusWidth},
      {cudaDevAttrL2CacheSize, device.l2CacheSize},
      {cudaDevAttrMaxThreadsPerMultiProcessor, device.maxThreadsPerMultiProcessor},
      {cudaDevAttrAsyncEngineCount, device.asyncEngineCount},
      {cudaDevAttrUnifiedAddressing, device.unifiedAddressing},
      {cudaDevAttrComputeCapabilityMajor, device.major},
      {cudaDevAttrComputeCapabilityMinor, device.minor},
      {cudaDevAttrStreamPrioritiesSupported, device.streamPrioritiesSupported},
      {cudaDevAttrGlobalL1CacheSupported, device.globalL1CacheSupported},
      {cudaDevAttrLocalL1CacheSupported, device.localL1CacheSupported},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, device.sharedMemPerMultiprocessor},
      {cudaDevAttrMaxRegistersPerMultiprocessor, device.regsPerMultiprocessor},
      {cudaDevAttrManagedMemory, device.managedMemory},
      {cudaDevAttrHostNativeAtomicSupported, device.hostNativeAtomicSupported},
      {cudaDevAttrSingleToDoublePrecisionPerfRatio, 2},
      {cudaDevAttrConcurrentManagedAccess, device.concurrentManagedAccess},
      {cudaDevAttrComputePreemptionSupported, device.computePreemptionSupported},
      {cudaDevAttrCanUseHostPointerForRegisteredMem, device.canUseHostPointerForRegisteredMem},
      {cudaDevAttrCooperativeLaunch, device.cooperativeLaunch},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, device.sharedMemPerBlockOptin},
      {cudaDevAttrDirectManagedMemAccessFromHost, device.directManagedMemAccessFromHost},
      {cudaDevAttrMaxBlocksPerMultiprocessor, device.maxBlocksPerMultiProcessor},
      {cudaDevAttrReservedSharedMemoryPerBlock, device.reservedSharedMemPerBlock},
      {cudaDevAttrHostRegisterSupported, device.hostRegisterSupported},
      {cudaDevAttrMemoryPoolsSupported, device.memoryPoolsSupported},
  };
  require(attribute > 0 && attribute < cudaDevAttrMax);
  const auto found = values.find(attribute);
  return found == values.end() ? 0 : int(found->second);
}

size_t Settings::* setting_of(cudaLimit limit) {
  if (limit == cudaLimitStackSize) return &Settings::stack;
  if (limit == cudaLimitDevRuntimePendingLaunchCount) return &Settings::pending_launches;
  require(limit == cudaLimitPrintfFifoSize, cudaErrorUnsupportedLimit);
  return &Settings::print_buffer;
}

void set_limit(cudaLimit limit, size_t value) {
  if (limit == cudaLimitMallocHeapSize) return void(heap_limit() = value);
  require(limit != cudaLimitStackSize || value <= largest_stack);
  set(setting_of(limit), value);
}

size_t get_limit(cudaLimit limit) {
  if (limit == cudaLimitMallocHeapSize) return heap_limit();
  return get(setting_of(limit));
}

void reset() {
  try {
    wait_for_device();
  } catch (const RuntimeFailure&) {
    sticky_error = cudaSuccess;
  }
  last_error = cudaSuccess;
  destroy_all_streams();
  destroy_all_textures();
  free_all_arrays();
  free_all_graph_memory();
  free_all_memory();
  reset_heap();
  const std::scoped_lock lock(settings_mutex);
  settings = {};
}

/// A launch that has run at once still returns, like one on a GPU, before its fault is known.
void add_error_functions(Functions& functions) {
  functions["cudaPeekAtLastError"] = address_of([] { return last_error; });
  functions["cudaGetLastError"] = address_of([] {
    const bool lasting = last_error != cudaSuccess && sticky_error != cudaSuccess;
    return lasting ? last_error : std::exchange(last_error, cudaSuccess);
  });
}

}  // namespace

const cudaDeviceProp& device_properties() {
  static const cudaDeviceProp properties = make_properties();
  return properties;
}

size_t stack_limit() { return get(&Settings::stack); }

void add_device_functions(Functions& functions) {
  add_error_functions(functions);
  CUVEE_DEFINE(cudaDeviceSynchronize, [] {
    forbid_during_capture(false);
    wait_for_device();
  });
  CUVEE_DEFINE_QUERY(cudaDeviceReset, [] { reset(); });
  CUVEE_DEFINE_QUERY(cudaGetDeviceCount, [](int* count) { give(count, 1); });
  CUVEE_DEFINE_QUERY(cudaGetDevice, [](int* device) { give(device, 0); });
  CUVEE_DEFINE_QUERY(cudaSetDevice, [](int device) { require_device(device); });
  CUVEE_DEFINE_QUERY(cudaInitDevice,
                     [](int device, unsigned, unsigned) { require_device(device); });
  CUVEE_DEFINE_QUERY(cudaChooseDevice, [](int* device, const auto*) { give(device, 0); });
  CUVEE_DEFINE_QUERY(cudaRuntimeGetVersion, [](int* version) { give(version, CUDART_VERSION); });
  CUVEE_DEFINE_QUERY(cudaDriverGetVersion, [](int* version) { give(version, CUDART_VERSION); });
  CUVEE_DEFINE_QUERY(cudaGetDeviceProperties, [](cudaDeviceProp* properties, int device) {
    require_device(device);
    give(properties, device_properties());
  });
  CUVEE_DEFINE_QUERY(cudaDeviceGetAttribute, [](int* value, cudaDeviceAttr attribute, int device) {
    require_device(device);
    give(value, attribute_value(attribute));
  });
  CUVEE_DEFINE_QUERY(cudaDeviceGetPCIBusId, [](char* text, int size, int device) {
    require_device(device);
    require(text && size > 0);
    std::snprintf(text, size, "0000:00:00.0");
  });
  CUVEE_DEFINE_QUERY(cudaDeviceCanAccessPeer, [](int* can, int device, int peer) {
    require_device(device);
    require_device(peer);
    give(can, 0);
  });
  CUVEE_DEFINE(cudaDeviceEnablePeerAccess, [](int, unsigned) { return cudaErrorInvalidDevice; });
  CUVEE_DEFINE(cudaDeviceSetLimit, [](cudaLimit limit, size_t value) { set_limit(limit, value); });
  CUVEE_DEFINE(cudaDeviceGetLimit,
               [](size_t* value, cudaLimit limit) { give(value, get_limit(limit)); });
  CUVEE_DEFINE(cudaSetDeviceFlags, [](unsigned flags) {
    require((flags & ~cudaDeviceMask) == 0);
    set(&Settings::flags, flags | cudaDeviceMapHost);
  });
  CUVEE_DEFINE(cudaGetDeviceFlags, [](unsigned* flags) { give(flags, get(&Settings::flags)); });
  CUVEE_DEFINE(cudaDeviceSetCacheConfig, [](cudaFuncCache cache) { set(&Settings::cache, cache); });
  CUVEE_DEFINE(cudaDeviceGetCacheConfig,
               [](cudaFuncCache* cache) { give(cache, get(&Settings::cache)); });
  // As on a GPU with no profiler attached, these have nothing to do.
  functions["cudaProfilerStart"] = functions["cudaProfilerStop"] =
      address_of([] { return cudaSuccess; });
}

}  // namespace cuvee::cpu
