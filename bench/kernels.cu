// The CUDA driver of the kernel benchmarks. It is C++17, so that nvcc needs no further flag.
//
//   cuvee run --device cpu -O3 bench/kernels.cu -- cpu [WORKLOAD...]
//   nvcc -O3 -arch=native bench/kernels.cu -o kernels && ./kernels gpu [WORKLOAD...]

#include <cuda_runtime.h>

#include <cstddef>
#include <memory>
#include <vector>

#include "classic_kernels.cuh"
#include "common/cuda_check.h"
#include "common/driver.h"
#include "gradient_kernels.cuh"

#define BENCH_KERNEL(name) ::name
#include "common/launches.h"

namespace bench {

static_assert(block_size == kBlock && body_block_size == kBodyBlock);

struct Cuda {
  template <class T>
  class Buffer {
   public:
    explicit Buffer(std::size_t size) : size_(size) {
      T* data = nullptr;
      check(cudaMalloc(&data, bytes()));
      data_.reset(data, [](T* pointer) { cudaFree(pointer); });
      check(cudaMemset(data, 0xff, bytes()));
    }

    explicit Buffer(const std::vector<T>& values) : Buffer(values.size()) {
      check(cudaMemcpy(data(), values.data(), bytes(), cudaMemcpyHostToDevice));
    }

    T* data() const { return data_.get(); }
    std::size_t bytes() const { return size_ * sizeof(T); }

    std::vector<T> download() const {
      std::vector<T> values(size_);
      check(cudaMemcpy(values.data(), data(), bytes(), cudaMemcpyDeviceToHost));
      return values;
    }

   private:
    std::size_t size_;
    std::shared_ptr<T> data_;
  };

  static void wait() { check(cudaDeviceSynchronize()); }

  template <class T>
  static void clear(const Buffer<T>& buffer) {
    check(cudaMemsetAsync(buffer.data(), 0, buffer.bytes()));
  }

  template <class... Parameters, class... Arguments>
  static void launch(void (*kernel)(Parameters...), Shape shape, const Arguments&... arguments) {
    dim3 grid(shape.grid.x, shape.grid.y, shape.grid.z);
    dim3 block(shape.block.x, shape.block.y, shape.block.z);
    kernel<<<grid, block>>>(pass_as<Parameters>(arguments)...);
    check(cudaGetLastError());
  }

 private:
  template <class Parameter>
  static Parameter pass_as(Parameter value) {
    return value;
  }

  // A cast, because a kernel may view floats as float4.
  template <class Parameter, class T>
  static Parameter pass_as(const Buffer<T>& buffer) {
    return reinterpret_cast<Parameter>(buffer.data());
  }
};

}  // namespace bench

int main(int argc, char** argv) {
  return bench::run_driver<bench::Launches<bench::Cuda>>(argc, argv);
}
