// The OpenCL driver of the kernel benchmarks. It reads the .cl files beside this source file.
//
//   g++ -std=c++20 -O3 bench/opencl/driver.cpp -I$POCL/include -L$POCL/lib -Wl,-rpath,$POCL/lib
//       -lOpenCL -o opencl && ./opencl cpu [WORKLOAD...]

#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_TARGET_OPENCL_VERSION 120
#define BENCH_KERNEL(name) #name

#include "../common/driver.h"

#include <CL/opencl.hpp>
#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "../common/launches.h"

namespace bench {
namespace {

cl::Device pocl_device() {
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  for (const cl::Platform& platform : platforms) {
    if (platform.getInfo<CL_PLATFORM_NAME>() != "Portable Computing Language") continue;
    std::vector<cl::Device> devices;
    platform.getDevices(CL_DEVICE_TYPE_CPU, &devices);
    if (!devices.empty()) return devices.front();
  }
  throw std::runtime_error("PoCL has no CPU device here");
}

std::string read_source(const char* name) {
  auto path = std::filesystem::path(__FILE__).replace_filename(name);
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  return {std::istreambuf_iterator<char>(file), {}};
}

// No relaxed maths, as the CUDA kernels have none; both languages fuse multiply and add.
std::string build_options() {
  const std::map<std::string, int> constants = {
      {"block_size", block_size},        {"body_block_size", body_block_size},
      {"bin_count", bin_count},          {"blur_radius", blur_radius},
      {"matmul_tile", matmul_tile},      {"transpose_tile", transpose_tile},
      {"transpose_rows", transpose_rows}};
  std::string options;
  for (const auto& [name, value] : constants) options += " -D" + name + "=" + std::to_string(value);
  return options;
}

class Device {
 public:
  Device() {
    cl::Program program(context, read_source("classic.cl") + read_source("gradient.cl"));
    program.build(build_options().c_str());
    std::vector<cl::Kernel> all;
    program.createKernels(&all);
    for (const cl::Kernel& kernel : all)
      kernels[kernel.getInfo<CL_KERNEL_FUNCTION_NAME>()] = kernel;
  }

  cl::Context context{pocl_device()};
  cl::CommandQueue queue{context};
  std::map<std::string, cl::Kernel> kernels;
};

// Never destroyed: PoCL may have shut down by the time static destructors run.
Device& device() {
  static auto* instance = new Device;
  return *instance;
}

struct OpenCl {
  template <class T>
  class Buffer {
   public:
    explicit Buffer(std::size_t size)
        : size_(size), memory_(device().context, CL_MEM_READ_WRITE, bytes()) {
      fill(0xff);
    }

    explicit Buffer(const std::vector<T>& values) : Buffer(values.size()) {
      device().queue.enqueueWriteBuffer(memory_, CL_TRUE, 0, bytes(), values.data());
    }

    const cl::Buffer& memory() const { return memory_; }

    void fill(cl_uchar byte) const { device().queue.enqueueFillBuffer(memory_, byte, 0, bytes()); }

    std::vector<T> download() const {
      std::vector<T> values(size_);
      device().queue.enqueueReadBuffer(memory_, CL_TRUE, 0, bytes(), values.data());
      return values;
    }

   private:
    std::size_t bytes() const { return size_ * sizeof(T); }

    std::size_t size_;
    cl::Buffer memory_;
  };

  static void wait() { device().queue.finish(); }

  template <class T>
  static void clear(const Buffer<T>& buffer) {
    buffer.fill(0);
  }

  template <class... Arguments>
  static void launch(const char* name, Shape shape, const Arguments&... arguments) {
    cl::Kernel& kernel = device().kernels.at(name);
    cl_uint index = 0;
    (kernel.setArg(index++, pass(arguments)), ...);
    auto [grid, block] = shape;
    device().queue.enqueueNDRangeKernel(
        kernel, cl::NullRange, cl::NDRange(grid.x * block.x, grid.y * block.y, grid.z * block.z),
        cl::NDRange(block.x, block.y, block.z));
  }

 private:
  static int pass(int value) { return value; }
  static float pass(float value) { return value; }

  template <class T>
  static const cl::Buffer& pass(const Buffer<T>& buffer) {
    return buffer.memory();
  }
};

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  try {
    return bench::run_driver<bench::Launches<bench::OpenCl>>(argc, argv);
  } catch (const cl::BuildError& error) {
    for (const auto& [device, log] : error.getBuildLog()) std::fprintf(stderr, "%s\n", log.c_str());
  } catch (const cl::Error& error) {
    std::fprintf(stderr, "OpenCL error %d in %s\n", error.err(), error.what());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
  }
  return 1;
}
