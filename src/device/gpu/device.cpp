#include "device/gpu/device.hpp"

#include <cuda.h>
#include <dlfcn.h>

#include "device/gpu/compiler.hpp"
#include "kernel/library.hpp"
#include "support/error.hpp"
#include "support/loader.hpp"
#include "support/trace.hpp"

#define CUVEE_DRIVER_FUNCTION(name) reinterpret_cast<decltype(&::name)>(dlsym(driver, #name))

namespace cuvee::gpu {
namespace {

constexpr int oldest_architecture = 75;

/// NVIDIA's runtime describes only the nodes of kernels that nvcc registered with it.
cudaError_t get_kernel_node(cudaGraphNode_t node, cudaKernelNodeParams* result) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  CUDA_KERNEL_NODE_PARAMS found{};
  if (!result || CUVEE_DRIVER_FUNCTION(cuGraphKernelNodeGetParams_v2)(node, &found) != CUDA_SUCCESS)
    return cudaErrorInvalidValue;
  *result = {found.kern ? static_cast<void*>(found.kern) : found.func,
             {found.gridDimX, found.gridDimY, found.gridDimZ},
             {found.blockDimX, found.blockDimY, found.blockDimZ},
             found.sharedMemBytes,
             found.kernelParams,
             found.extra};
  return cudaSuccess;
}

class GpuDevice final : public Device {
 public:
  explicit GpuDevice(int architecture) : architecture_(architecture) {}

  bool is_gpu() const override { return true; }
  int architecture() const override { return architecture_; }
  std::string target() const override { return std::format("sm_{}", architecture_); }

  std::string description() override {
    cudaDeviceProp properties{};
    CUVEE_CALL(*this, cudaGetDeviceProperties, &properties, 0);
    return std::format("{}, {}, {} GiB", static_cast<const char*>(properties.name), target(),
                       properties.totalGlobalMem >> 30);
  }

  int current() override {
    static const auto get_device = CUVEE_RUNTIME_FUNCTION(*this, cudaGetDevice);
    int number = 0;
    get_device(&number);
    return number;
  }

  void warm_up() override {
    const Trace trace("create the context");
    CUVEE_RUNTIME_FUNCTION(*this, cudaFree)(nullptr);
  }

  std::string compile(llvm::Module& module, const kernel::Facts& facts,
                      Stage stage) const override {
    return gpu::compile(module, facts, architecture_, stage);
  }

  LoadedKernel load(std::string_view code, const kernel::Signature& signature,
                    const std::vector<void*>& variables) override {
    const Trace trace("load PTX", signature.symbol);
    LoadedKernel loaded;
    cudaLibrary_t library = load_library(code, signature.symbol, loaded);
    for (const std::string& symbol : signature.variables) {
      if (code.find(copy_name(symbol)) == std::string_view::npos) continue;
      loaded.copies.push_back({symbol, find_global(library, copy_name(symbol))});
    }
    if (code.find(address_table_name) != std::string_view::npos) {
      upload(find_global(library, address_table_name), static_cast<const void*>(variables.data()),
             variables.size() * sizeof(void*));
    }
    return loaded;
  }

  void* runtime_function(const std::string& name) override {
    return name == "cudaGraphKernelNodeGetParams" ? address_of(get_kernel_node)
                                                  : nvidia_runtime_function(name);
  }

 private:
  cudaLibrary_t load_library(std::string_view code, const std::string& symbol,
                             LoadedKernel& loaded) {
    // The driver compiles lazily, and may use these for as long as the library lives.
    constexpr size_t log_size = 4096;
    const std::string& text = *new std::string(code);
    char* log = new char[log_size]();
    std::array options = {cudaJitErrorLogBuffer, cudaJitErrorLogBufferSizeBytes};
    std::array<void*, 2> values = {log, std::bit_cast<void*>(log_size)};
    cudaLibrary_t library = nullptr;
    try {
      CUVEE_CALL(*this, cudaLibraryLoadData, &library, text.c_str(), options.data(), values.data(),
                 options.size(), nullptr, nullptr, 0);
      cudaKernel_t kernel = nullptr;
      CUVEE_CALL(*this, cudaLibraryGetKernel, &kernel, library, symbol.c_str());
      cudaFuncAttributes attributes{};
      CUVEE_CALL(*this, cudaFuncGetAttributes, &attributes, kernel);
      loaded.handle = kernel;
    } catch (const RuntimeFailure& failure) {
      if (*log == '\0' && failure.status != cudaErrorInvalidPtx) throw;
      fail("the driver rejected the kernel '{}':\n{}", kernel::display_name(symbol), log);
    }
    return library;
  }

  void* find_global(cudaLibrary_t library, const std::string& name) {
    void* address = nullptr;
    CUVEE_CALL(*this, cudaLibraryGetGlobal, &address, nullptr, library, name.c_str());
    return address;
  }

  const int architecture_;
};

}  // namespace

/// Asks the driver directly, since the runtime cannot tell a missing driver from an old one.
int find_architecture() {
  const Trace trace("start the driver");
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (!driver) throw Absent("there is no GPU: no NVIDIA driver (libcuda.so.1) is installed");
  int version = 0;
  CUVEE_DRIVER_FUNCTION(cuDriverGetVersion)(&version);
  const CUresult status = CUVEE_DRIVER_FUNCTION(cuInit)(0);
  if (status == CUDA_ERROR_NO_DEVICE || status == CUDA_ERROR_STUB_LIBRARY) {
    throw Absent("there is no GPU: the NVIDIA driver finds none");
  }
  if (version / 1000 < CUDA_VERSION / 1000) {
    fail("the NVIDIA driver is too old: it supports CUDA {}.{}, and Cuvee needs {}.0",
         version / 1000, version % 1000 / 10, CUDA_VERSION / 1000);
  }
  if (status != CUDA_SUCCESS) fail("the NVIDIA driver did not start (error {})", int{status});
  int major = 0;
  int minor = 0;
  const auto attribute = CUVEE_DRIVER_FUNCTION(cuDeviceGetAttribute);
  attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0);
  attribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0);
  if (major * 10 + minor < oldest_architecture) {
    fail("the GPU is too old: it has compute capability {}.{}, and CUDA 13 needs 7.5", major,
         minor);
  }
  return major * 10 + minor;
}

std::unique_ptr<Device> open_device(int architecture) {
  return std::make_unique<GpuDevice>(architecture);
}

}  // namespace cuvee::gpu
