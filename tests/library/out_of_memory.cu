// Running out of device memory is an error code or an exception, and harms nothing.
#include <cuvee/array.hpp>
#include <cuvee/grad.hpp>

#include "errors.cuh"

constexpr int count = 1 << 18;
constexpr size_t bytes = count * sizeof(float);

/// Takes all of the device's memory but `spare` bytes. It is never touched, so it costs nothing.
class Hoard {
 public:
  explicit Hoard(size_t spare) {
    size_t free = 0, total = 0;
    while (cudaMemGetInfo(&free, &total), free > spare)
      CHECK_OK(cudaMalloc(&blocks_.emplace_back(), std::min(free - spare, size_t{1} << 30)));
  }
  Hoard(const Hoard&) = delete;
  Hoard& operator=(const Hoard&) = delete;
  ~Hoard() {
    for (void* block : blocks_) CHECK_OK(cudaFree(block));
  }

 private:
  std::vector<void*> blocks_;
};

size_t free_bytes() {
  size_t free = 0, total = 0;
  CHECK_OK(cudaDeviceSynchronize());
  CHECK_OK(cudaMemGetInfo(&free, &total));
  return free;
}

/// Gives `attempt` more and more room until it succeeds, and `inspect`s what each failure left.
void starve(auto attempt, auto inspect) {
  for (size_t spare = 0;; spare += bytes / 2) {
    try {
      const Hoard hoard(spare);
      attempt();
      CHECK(spare > 0);
      return;
    } catch (const cuvee::Error& error) {
      check::context = error.what();
      CHECK(check::context.find("memory") != std::string::npos);
      CHECK_OK(cudaGetLastError());
      if (spare > 20 * bytes) throw;
    }
    inspect();
  }
}

__global__ void square(float* values) {
  float& value = values[blockIdx.x * blockDim.x + threadIdx.x];
  value *= value;
}

float last(const float* values) {
  float value = 0;
  CHECK_OK(cudaMemcpy(&value, values + count - 1, sizeof value, cudaMemcpyDeviceToHost));
  return value;
}

TEST(allocations) {
  void* memory = nullptr;
  size_t pitch = 0;
  cudaArray_t array = nullptr;
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  const size_t before = free_bytes();
  {
    const Hoard hoard(bytes - 1);
    CHECK_ERROR(cudaMalloc(&memory, bytes), cudaErrorMemoryAllocation);
    CHECK_ERROR(cudaMalloc(&memory, SIZE_MAX), cudaErrorMemoryAllocation);
    CHECK_ERROR(cudaMallocManaged(&memory, bytes), cudaErrorMemoryAllocation);
    CHECK_ERROR(cudaMallocHost(&memory, bytes), cudaErrorMemoryAllocation);
    CHECK_ERROR(cudaMallocAsync(&memory, bytes, nullptr), cudaErrorMemoryAllocation);
    CHECK_ERROR(cudaMallocPitch(&memory, &pitch, 1024, 1024), cudaErrorMemoryAllocation);
    CHECK_ERROR(cudaMallocArray(&array, &format, 1024, 1024), cudaErrorMemoryAllocation);
  }
  CHECK_EQ(free_bytes(), before);
}

TEST(arrays) {
  cuvee::Array<float> a({512, 512});
  a = 2.f;
  const size_t before = free_bytes();
  starve([&] { a = a.transpose() + a; },
         [&] {
           CHECK_EQ(last(a.data()), 2.f);
           CHECK_EQ(free_bytes(), before);
         });
  CHECK_EQ(last(a.data()), 4.f);
}

TEST(tape) {
  cuvee::Array<float> a({count});
  const size_t before = free_bytes();
  for (const size_t budget : {SIZE_MAX, 2 * bytes}) {
    cuvee::Tape tape(budget);
    const auto record = [&] {
      a = -1.f;
      tape.record([&] {
        for (int step = 0; step < 5; ++step) square<<<count / 256, 256>>>(a.data());
      });
    };
    starve(record, [] {});
    // It may be tried again without recording again.
    starve([&] { tape.backward(a.data() + count - 1); }, [&] { CHECK_EQ(last(a.data()), 1.f); });
    CHECK_EQ(last(tape.grad(a.data())), -32.f);
  }
  CHECK_EQ(free_bytes(), before);
}
