// Device queries, limits, function attributes, occupancy, the launch calls, errors and reset.
#include <thread>

#include "check.cuh"

static cudaDeviceProp properties() {
  cudaDeviceProp result{};
  CHECK_OK(cudaGetDeviceProperties(&result, 0));
  return result;
}

static int attribute(cudaDeviceAttr which) {
  int value = -1;
  CHECK_OK(cudaDeviceGetAttribute(&value, which, 0));
  return value;
}

TEST(choosing_a_device) {
  int devices = 0, current = -1;
  CHECK_OK(cudaGetDeviceCount(&devices));
  CHECK(devices >= 1);
  CHECK_OK(cudaSetDevice(0));
  CHECK_ERROR(cudaSetDevice(devices), cudaErrorInvalidDevice);
  CHECK_ERROR(cudaSetDevice(-1), cudaErrorInvalidDevice);
  cudaDeviceProp unused;
  CHECK_ERROR(cudaGetDeviceProperties(&unused, devices), cudaErrorInvalidDevice);
  CHECK_OK(cudaGetDevice(&current));
  CHECK_EQ(current, 0);
}

TEST(versions) {
  int runtime = 0, driver = 0;
  CHECK_OK(cudaRuntimeGetVersion(&runtime));
  CHECK_OK(cudaDriverGetVersion(&driver));
  CHECK_EQ(runtime / 1000, CUDART_VERSION / 1000);
  CHECK(driver / 1000 >= runtime / 1000);
}

TEST(device_properties) {
  const cudaDeviceProp device = properties();
  CHECK(device.name[0] != '\0');
  CHECK(device.major >= 8);
  CHECK(device.multiProcessorCount >= 1);
  CHECK(device.totalGlobalMem > 0);
  CHECK(device.maxThreadsPerMultiProcessor >= 1024);
  CHECK(device.sharedMemPerMultiprocessor >= device.sharedMemPerBlockOptin);
  CHECK(device.unifiedAddressing && device.managedMemory && device.canMapHostMemory);
  CHECK_EQ(device.warpSize, 32);
  CHECK_EQ(device.maxThreadsPerBlock, 1024);
  CHECK_EQ(device.sharedMemPerBlock, 48 * 1024);
  CHECK_EQ(device.totalConstMem, 64 * 1024);
  CHECK_EQ(device.regsPerBlock, 64 * 1024);
  CHECK_EACH(std::vector(device.maxThreadsDim, device.maxThreadsDim + 3), i < 2 ? 1024 : 64);
  CHECK_EACH(std::vector(device.maxGridSize, device.maxGridSize + 3), i == 0 ? INT32_MAX : 65535);
}

TEST(attributes_agree_with_properties) {
  const cudaDeviceProp device = properties();
  CHECK_EQ(attribute(cudaDevAttrComputeCapabilityMajor), device.major);
  CHECK_EQ(attribute(cudaDevAttrComputeCapabilityMinor), device.minor);
  CHECK_EQ(attribute(cudaDevAttrMultiProcessorCount), device.multiProcessorCount);
  CHECK_EQ(attribute(cudaDevAttrWarpSize), device.warpSize);
  CHECK_EQ(attribute(cudaDevAttrMaxThreadsPerBlock), device.maxThreadsPerBlock);
  CHECK_EQ(attribute(cudaDevAttrMaxBlockDimZ), device.maxThreadsDim[2]);
  CHECK_EQ(attribute(cudaDevAttrMaxGridDimY), device.maxGridSize[1]);
  CHECK_EQ(attribute(cudaDevAttrMaxSharedMemoryPerBlock), device.sharedMemPerBlock);
  CHECK_EQ(attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin), device.sharedMemPerBlockOptin);
  CHECK_EQ(attribute(cudaDevAttrMaxThreadsPerMultiProcessor), device.maxThreadsPerMultiProcessor);
  CHECK_EQ(attribute(cudaDevAttrL2CacheSize), device.l2CacheSize);
  CHECK_EQ(attribute(cudaDevAttrManagedMemory), device.managedMemory);
  CHECK_EQ(attribute(cudaDevAttrComputeMode), int{cudaComputeModeDefault});
  CHECK(attribute(cudaDevAttrClockRate) > 0);
  int value;
  CHECK_ERROR(cudaDeviceGetAttribute(&value, cudaDeviceAttr{}, 0), cudaErrorInvalidValue);
}

TEST(limits) {
  const auto check_limit = [](cudaLimit limit, size_t requested) {
    size_t value = 0;
    CHECK_OK(cudaDeviceSetLimit(limit, requested));
    CHECK_OK(cudaDeviceGetLimit(&value, limit));
    CHECK(value >= requested);
  };
  check_limit(cudaLimitStackSize, 2048);
  check_limit(cudaLimitMallocHeapSize, 32 << 20);
  check_limit(cudaLimitPrintfFifoSize, 4 << 20);
  check_limit(cudaLimitDevRuntimePendingLaunchCount, 4096);
}

__global__ void fill(int* out, char scale, double offset) {
  out[global_index()] = global_index() * scale + offset;
}

__global__ void __launch_bounds__(128) reverse(int* values) {
  __shared__ int copy[128];
  copy[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = copy[blockDim.x - 1 - threadIdx.x];
}

TEST(function_attributes) {
  cudaFuncAttributes attributes{};
  CHECK_OK(cudaFuncGetAttributes(&attributes, fill));
  CHECK_EQ(attributes.maxThreadsPerBlock, 1024);
  CHECK_EQ(attributes.sharedSizeBytes, 0);
  CHECK_EQ(attributes.maxDynamicSharedSizeBytes, 48 * 1024);
  CHECK(attributes.numRegs > 0);

  CHECK_OK(cudaFuncSetAttribute(reverse, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000));
  CHECK_OK(cudaFuncSetAttribute(reverse, cudaFuncAttributePreferredSharedMemoryCarveout, 50));
  CHECK_OK(cudaFuncSetCacheConfig(reverse, cudaFuncCachePreferShared));
  CHECK_OK(cudaFuncGetAttributes(&attributes, reverse));
  CHECK_EQ(attributes.maxThreadsPerBlock, 128);
  CHECK_EQ(attributes.sharedSizeBytes, 512);
  CHECK_EQ(attributes.maxDynamicSharedSizeBytes, 60000);
}

TEST(occupancy) {
  const cudaDeviceProp device = properties();
  const auto resident = [](int block, size_t shared) {
    int blocks = -1;
    CHECK_OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, fill, block, shared));
    return blocks;
  };
  CHECK(resident(1024, 0) >= 1);
  CHECK(resident(256, 0) >= resident(1024, 0));
  CHECK(resident(256, 0) * 256 <= device.maxThreadsPerMultiProcessor);
  CHECK(resident(32, 0) <= device.maxBlocksPerMultiProcessor);
  CHECK(resident(32, 40000) >= 1);
  CHECK(resident(32, 40000) * size_t{40000} <= device.sharedMemPerMultiprocessor);

  int grid = 0, block = 0;
  CHECK_OK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, fill));
  CHECK(block >= 32 && block <= 1024 && block % 32 == 0);
  CHECK_EQ(grid, resident(block, 0) * device.multiProcessorCount);
  CHECK_OK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, reverse));
  CHECK(block >= 32 && block <= 128);
}

TEST(launch_kernel) {
  Buffer<int> out(120);
  int* pointer = out;
  char scale = 3;
  double offset = 7;
  void* arguments[] = {&pointer, &scale, &offset};
  CHECK_OK(cudaLaunchKernel(reinterpret_cast<const void*>(fill), 3, 40, arguments, 0, nullptr));
  CHECK_EACH(out, 3 * i + 7);
}

TEST(launch_kernel_ex) {
  Buffer<int> out(120);
  cudaLaunchConfig_t configuration{};
  configuration.gridDim = 3;
  configuration.blockDim = 40;
  // The arguments are converted to the types of the parameters.
  CHECK_OK(cudaLaunchKernelEx(&configuration, fill, out.data(), 2, 5));
  CHECK_EACH(out, 2 * i + 5);

  cudaLaunchAttribute priority{};
  priority.id = cudaLaunchAttributePriority;
  configuration.attrs = &priority;
  configuration.numAttrs = 1;
  CHECK_OK(cudaLaunchKernelEx(&configuration, fill, out.data(), 1, 0));
  CHECK_EACH(out, i);
}

static void not_a_kernel() {}

TEST(launching_a_host_function) {
  const void* function = reinterpret_cast<const void*>(not_a_kernel);
  const cudaError_t error = cudaLaunchKernel(function, 1, 1, nullptr, 0, nullptr);
  CHECK_EQ(error, cudaErrorInvalidResourceHandle);
  CHECK_EQ(cudaGetLastError(), error);
}

TEST(error_names_and_descriptions) {
  using std::string;
  CHECK_EQ(string(cudaGetErrorName(cudaSuccess)), "cudaSuccess");
  CHECK_EQ(string(cudaGetErrorName(cudaErrorIllegalAddress)), "cudaErrorIllegalAddress");
  CHECK_EQ(string(cudaGetErrorName(cudaErrorUnknown)), "cudaErrorUnknown");
  CHECK_EQ(string(cudaGetErrorString(cudaSuccess)), "no error");
  CHECK_EQ(string(cudaGetErrorString(cudaErrorInvalidValue)), "invalid argument");
  CHECK_EQ(string(cudaGetErrorString(cudaErrorMemoryAllocation)), "out of memory");
  CHECK_EQ(string(cudaGetErrorString(static_cast<cudaError_t>(9999))), "unrecognized error code");
}

TEST(last_error_stays_until_read) {
  CHECK_EQ(cudaSetDevice(-1), cudaErrorInvalidDevice);
  CHECK_OK(cudaDeviceSynchronize());
  CHECK_EQ(cudaPeekAtLastError(), cudaErrorInvalidDevice);
  CHECK_EQ(cudaPeekAtLastError(), cudaErrorInvalidDevice);
  CHECK_EQ(cudaMalloc(nullptr, 4), cudaErrorInvalidValue);
  CHECK_EQ(cudaGetLastError(), cudaErrorInvalidValue);
  CHECK_OK(cudaGetLastError());
}

TEST(last_error_belongs_to_its_thread) {
  CHECK_EQ(cudaSetDevice(-1), cudaErrorInvalidDevice);
  std::thread([] {
    CHECK_OK(cudaPeekAtLastError());
    CHECK_EQ(cudaMalloc(nullptr, 4), cudaErrorInvalidValue);
  }).join();
  CHECK_EQ(cudaGetLastError(), cudaErrorInvalidDevice);
}

__device__ int generation = 1;

__global__ void next_generation(int* out) { *out = generation++; }

TEST(reset_frees_memory_and_restores_variables) {
  for (int round = 0; round < 2; ++round) {
    int* out = nullptr;
    int seen = 0;
    CHECK_OK(cudaMalloc(&out, sizeof seen));
    next_generation<<<1, 1>>>(out);
    next_generation<<<1, 1>>>(out);
    CHECK_OK(cudaMemcpy(&seen, out, sizeof seen, cudaMemcpyDeviceToHost));
    CHECK_EQ(seen, 2);
    if (round == 1) {
      CHECK_OK(cudaFree(out));
      break;
    }
    CHECK_OK(cudaDeviceReset());
    cudaPointerAttributes attributes{};
    CHECK_OK(cudaPointerGetAttributes(&attributes, out));
    CHECK_EQ(attributes.type, cudaMemoryTypeUnregistered);
  }
}
