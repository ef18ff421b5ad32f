// The OpenMP + SIMD driver of the kernel benchmarks.
//
//   g++ -std=c++20 -O3 -march=native -mprefer-vector-width=512 -ffast-math -fopenmp
//       bench/openmp/driver.cpp -o openmp && ./openmp cpu [WORKLOAD...]

#include "../common/driver.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <new>
#include <vector>

#include "classic.h"
#include "gradient.h"

namespace bench {

struct OpenMp : openmp::Classic, openmp::Gradient {
  template <class T>
  class Buffer {
   public:
    explicit Buffer(std::size_t size)
        : size_(size),
          data_(new (cache_line) T[size], [](T* data) { operator delete[](data, cache_line); }) {
      // In parallel, so that each page is placed near the thread that will use it.
#pragma omp parallel for
      for (std::size_t i = 0; i < size; ++i) std::memset(data_.get() + i, 0xff, sizeof(T));
    }

    explicit Buffer(const std::vector<T>& values) : Buffer(values.size()) {
      std::ranges::copy(values, data_.get());
    }

    operator T*() const { return data_.get(); }

    std::vector<T> download() const { return {data_.get(), data_.get() + size_}; }

   private:
    static constexpr std::align_val_t cache_line{64};

    std::size_t size_;
    std::shared_ptr<T> data_;
  };

  static void wait() {}
};

}  // namespace bench

int main(int argc, char** argv) { return bench::run_driver<bench::OpenMp>(argc, argv); }
