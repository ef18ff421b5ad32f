// The harness of the conformance programs: plain CUDA, so that nvcc on a real GPU can confirm every
// expectation. A program runs all of its cases, or those named in its arguments.
#pragma once

#include <cuda_runtime.h>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

/// Defines a case. It also fails if it leaves a CUDA error behind.
#define TEST(name)                                                          \
  static void test_##name();                                                \
  static const check::Registration registration_##name(#name, test_##name); \
  static void test_##name()

#define CHECK(...) check::equal(__FILE__, __LINE__, #__VA_ARGS__, bool(__VA_ARGS__), true)
#define CHECK_EQ(actual, ...) check::equal(__FILE__, __LINE__, #actual, (actual), (__VA_ARGS__))
#define CHECK_OK(...) check::equal(__FILE__, __LINE__, #__VA_ARGS__, (__VA_ARGS__), cudaSuccess)

/// Checks that a call returns `error` and records it as the last error, which this clears.
#define CHECK_ERROR(call, error) (CHECK_EQ(call, error), CHECK_EQ(cudaGetLastError(), error))

/// Compares each element of a vector or Buffer with an expression of its index, `i`.
#define CHECK_EACH(values, ...) \
  check::each(__FILE__, __LINE__, #values, values, [&](int i) { return (__VA_ARGS__); })

namespace check {

struct Case {
  const char* name;
  void (*run)();
};

inline std::vector<Case> cases;
inline std::atomic<int> failures;

/// Printed with failures, to say which round of a loop failed.
inline std::string context;

struct Registration {
  Registration(const char* name, void (*run)()) { cases.push_back({name, run}); }
};

template <typename T>
std::string describe(T value) {
  char text[96];
  if constexpr (std::is_same_v<T, cudaError_t>) {
    return cudaGetErrorName(value);
  } else if constexpr (std::is_same_v<T, bool>) {
    return value ? "true" : "false";
  } else if constexpr (std::is_same_v<T, std::string>) {
    return '"' + value + '"';
  } else if constexpr (std::is_pointer_v<T>) {
    std::snprintf(text, sizeof text, "%p", static_cast<const void*>(value));
  } else if constexpr (std::is_floating_point_v<T>) {
    std::snprintf(text, sizeof text, "%.17Lg", static_cast<long double>(value));
  } else if constexpr (std::is_unsigned_v<T>) {
    const unsigned long long wide = value;
    std::snprintf(text, sizeof text, "%llu (0x%llx)", wide, wide);
  } else {
    std::snprintf(text, sizeof text, "%lld", static_cast<long long>(value));
  }
  return text;
}

inline void fail(const char* file, int line, const std::string& message) {
  std::fprintf(stderr, "%s:%d: %s%s%s\n", file, line, message.c_str(), context.empty() ? "" : "; ",
               context.c_str());
  ++failures;
}

/// Equality, with any NaN matching any other.
template <typename T>
bool same(const T& left, const T& right) {
  if constexpr (std::is_floating_point_v<T>) {
    if (left != left) return right != right;
  }
  return left == right;
}

template <typename Actual, typename Expected>
void equal(const char* file, int line, const char* text, Actual actual, Expected expected) {
  using Common = std::common_type_t<Actual, Expected>;
  if (same<Common>(actual, expected)) return;
  fail(file, line,
       std::string(text) + " is " + describe<Common>(actual) + ", expected " +
           describe<Common>(expected));
}

}  // namespace check

/// An array in device memory.
template <typename T>
class Buffer {
 public:
  explicit Buffer(size_t size, T value = T{}) : Buffer(std::vector<T>(size, value)) {}
  Buffer(const std::vector<T>& values) : size_(values.size()) {
    CHECK_OK(cudaMalloc(&data_, bytes()));
    CHECK_OK(cudaMemcpy(data_, values.data(), bytes(), cudaMemcpyHostToDevice));
    // The copy may still be in flight, and non-blocking streams would not wait for it.
    CHECK_OK(cudaStreamSynchronize(nullptr));
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { CHECK_OK(cudaFree(data_)); }

  operator T*() const { return data_; }
  T* data() const { return data_; }
  size_t bytes() const { return size_ * sizeof(T); }

  std::vector<T> read() const {
    std::vector<T> values(size_);
    CHECK_OK(cudaMemcpy(values.data(), data_, bytes(), cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  T* data_ = nullptr;
  size_t size_;
};

namespace check {

template <typename T, typename Function>
void each(const char* file, int line, const char* text, const std::vector<T>& values,
          Function expected) {
  int wrong = 0;
  std::string first;
  for (int i = 0; i < static_cast<int>(values.size()); ++i) {
    const T wanted = static_cast<T>(expected(i));
    if (same(values[i], wanted) || wrong++ > 0) continue;
    first = "[" + describe(i) + "] is " + describe(values[i]) + ", expected " + describe(wanted);
  }
  if (wrong > 0) fail(file, line, text + first + " (" + describe(wrong) + " wrong in all)");
}

template <typename T, typename Function>
void each(const char* file, int line, const char* text, const Buffer<T>& values,
          Function expected) {
  each(file, line, text, values.read(), expected);
}

inline bool passes(const Case& test) {
  const int before = failures;
  context.clear();
  test.run();
  CHECK_OK(cudaDeviceSynchronize());
  CHECK_OK(cudaGetLastError());
  if (failures != before) std::fprintf(stderr, "FAILED %s\n", test.name);
  return failures == before;
}

}  // namespace check

/// Reproducible, well-mixed bits.
__host__ __device__ constexpr uint32_t scramble(uint32_t value) {
  value = (value ^ 0x9e3779b9u ^ (value >> 16)) * 0x7feb352du;
  value = (value ^ (value >> 15)) * 0x846ca68bu;
  return value ^ (value >> 16);
}

/// The vector of function(0), ..., function(count - 1).
template <typename T, typename Function>
std::vector<T> tabulate(int count, Function function) {
  std::vector<T> values(count);
  for (int i = 0; i < count; ++i) values[i] = static_cast<T>(function(i));
  return values;
}

/// Reproducible whole numbers below `limit`.
template <typename T = int>
std::vector<T> random_values(int count, uint32_t limit = 1000, uint32_t seed = 0) {
  return tabulate<T>(count, [=](int i) { return scramble(i + scramble(seed)) % limit; });
}

/// The sum of function(i) for i in [begin, end).
template <typename Function>
auto sum_over(int begin, int end, Function function) {
  decltype(+function(0)) sum = 0;
  for (int i = begin; i < end; ++i) sum += function(i);
  return sum;
}

inline int volume(dim3 shape) { return shape.x * shape.y * shape.z; }

inline std::string shape_name(dim3 shape) {
  return std::to_string(shape.x) + "x" + std::to_string(shape.y) + "x" + std::to_string(shape.z);
}

/// A thread's index in a one-dimensional launch.
__device__ inline int global_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

/// A thread's place in its block, in the order that forms warps.
__device__ inline int rank_in_block() {
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

int main(int count, char** arguments) {
  std::vector<check::Case> chosen;
  for (int i = 1; i < count; ++i) {
    const size_t before = chosen.size();
    for (const check::Case& test : check::cases) {
      if (std::strcmp(test.name, arguments[i]) == 0) chosen.push_back(test);
    }
    if (chosen.size() == before) {
      std::fprintf(stderr, "no case is named %s\n", arguments[i]);
      return 2;
    }
  }
  if (count == 1) chosen = check::cases;
  size_t passed = 0;
  for (const check::Case& test : chosen) passed += check::passes(test);
  std::printf("%zu of %zu cases passed\n", passed, chosen.size());
  return passed == chosen.size() ? 0 : 1;
}
