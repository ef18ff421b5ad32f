// C++ in device code: templates, lambdas, packs, recursion, indirect calls and the device heap.
#include <algorithm>
#include <array>
#include <concepts>
#include <new>
#include <tuple>
#include <utility>

#include "check.cuh"

constexpr int block = 50, grid = 3, count = block * grid;

template <typename Function>
__global__ void generate(int* out, Function function) {
  out[global_index()] = function(global_index());
}

template <typename Function>
std::vector<int> run(Function function) {
  Buffer<int> out(count);
  generate<<<grid, block>>>(out.data(), function);
  return out.read();
}

template <int exponent, std::integral T>
__device__ T power(T base) {
  if constexpr (exponent == 0) {
    return 1;
  } else {
    return base * power<exponent - 1>(base);
  }
}

template <int exponent>
struct Power {
  int offset;
  __device__ int operator()(int i) const { return power<exponent>(i) + offset; }
};

TEST(templates_and_functors) {
  CHECK_EACH(run(Power<0>{1}), 2);
  CHECK_EACH(run(Power<3>{-7}), i * i * i - 7);
}

TEST(extended_lambdas) {
  Buffer<int> table(tabulate<int>(count, [](int i) { return 3 * i; }));
  const int* data = table;
  const double scale = 0.5;
  const auto scaled = run([=] __device__(int i) { return int(data[i] * scale); });
  CHECK_EACH(scaled, 3 * i / 2);
  const auto anywhere = [scale] __host__ __device__(int i) { return int(i / scale); };
  CHECK_EACH(run(anywhere), anywhere(i));
}

__global__ void local_lambdas(int* out) {
  int total = global_index();
  const auto twice = [](auto function, auto value) { function(value), function(value + 1); };
  twice([&total](int value) { total = total * 2 + value; }, 5);
  auto counter = [state = total]() mutable { return ++state; };
  for (int k = 0; k < threadIdx.x % 4; ++k) counter();
  out[global_index()] = counter();
}

TEST(lambdas_inside_a_kernel) {
  Buffer<int> out(count);
  local_lambdas<<<grid, block>>>(out);
  CHECK_EACH(out, 4 * i + 17 + i % block % 4);
}

template <typename... Terms>
__global__ void sum_pack(double* out, Terms... terms) {
  out[threadIdx.x] = ((threadIdx.x * sizeof...(Terms)) + ... + terms);
}

TEST(parameter_packs) {
  Buffer<double> out(block);
  sum_pack<<<1, block>>>(out.data(), 'a', 0.25, short{3}, 0.5f, 1ll << 40);
  CHECK_EACH(out, 5 * i + 100.75 + (1ll << 40));
  sum_pack<<<1, block>>>(out.data());
  CHECK_EACH(out, 0);
}

struct Affine {
  __host__ __device__ double operator()(int i, char scale, double offset) const {
    return i * scale + offset;
  }
};

__global__ void apply_tuple(double* out, std::tuple<char, double> tail, std::array<int, 3> steps) {
  const int i = threadIdx.x;
  const auto [scale, offset] = tail;
  const auto pair = std::make_pair(std::min(i, 9), steps[i % steps.size()]);
  out[i] = std::apply(Affine{}, std::make_tuple(i, scale, offset)) + pair.first * pair.second;
}

TEST(tuples_arrays_and_apply) {
  Buffer<double> out(block);
  apply_tuple<<<1, block>>>(out, {3, 0.5}, {10, 20, 30});
  CHECK_EACH(out, 3 * i + 0.5 + std::min(i, 9) * 10 * (i % 3 + 1));
}

struct Tracer {
  int& log;
  int digit;
  __host__ __device__ Tracer(int& log, int digit) : log(log), digit(digit) {
    log = log * 3 + digit;
  }
  __host__ __device__ ~Tracer() { log = log * 2 - digit; }
};

struct Lifetimes {
  __host__ __device__ int operator()(int i) const {
    int log = 0;
    for (int k = 0; k < 4; ++k) {
      Tracer outer(log, k + 1);
      if (i >> k & 1) continue;
      Tracer inner(log, 7);
      if (i % 5 == k) break;
    }
    return log;
  }
};

TEST(destructors_on_divergent_paths) { CHECK_EACH(run(Lifetimes{}), Lifetimes{}(i)); }

struct Large {
  int values[9];
  unsigned low : 3, high : 11;
};

__host__ __device__ __noinline__ Large shift(Large large, int by) {
  for (int k = 0; k < 9; ++k) large.values[k] += k * by;
  large.low += by, large.high += by;
  return large;
}

struct ByValue {
  __host__ __device__ int operator()(int i) const {
    const Large first = shift({}, i);
    const Large second = i % 3 ? shift(first, 2) : first;
    return first.values[i % 9] + second.values[8 - i % 9] + second.low * second.high;
  }
};

TEST(structs_through_calls) { CHECK_EACH(run(ByValue{}), ByValue{}(i)); }

__host__ __device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

__host__ __device__ int descend(int depth, int* parent);

// Each level hands the next a pointer into its own frame.
__host__ __device__ __noinline__ int relay(int depth, int* parent) {
  int own[2] = {*parent + 1, depth};
  const int below = descend(depth - 1, own + depth % 2);
  return below + own[0] * 3 + own[1];
}

__host__ __device__ int descend(int depth, int* parent) {
  *parent += 2;
  return depth <= 0 ? *parent : relay(depth, parent) ^ depth;
}

struct Recursions {
  __host__ __device__ int operator()(int i) const {
    const int first = fibonacci(i % 11);
    return first + 100 * descend(i % 6, &i);
  }
};

TEST(direct_and_mutual_recursion) {
  CHECK_OK(cudaDeviceSetLimit(cudaLimitStackSize, 4096));
  CHECK_EACH(run(Recursions{}), Recursions{}(i));
}

struct Shape {
  __device__ virtual ~Shape() {}
  __device__ virtual int area() const = 0;
};

struct Square : Shape {
  int side;
  __device__ explicit Square(int side) : side(side) {}
  __device__ int area() const override { return side * side; }
};

struct Counted {
  int* destroyed;
  __device__ virtual ~Counted() { atomicAdd(destroyed, 1); }
};

// Shape is the second base, so calls go through thunks.
struct Frame : Counted, Shape {
  Square outer, inner;
  __device__ Frame(int side, int* counter) : outer(side + 2), inner(side) { destroyed = counter; }
  __device__ int area() const override { return outer.area() - inner.area(); }
};

__global__ void make_shapes(Shape** shapes, int* destroyed) {
  const int i = global_index();
  if (i % 3) {
    shapes[i] = new Square(i);
  } else {
    shapes[i] = new Frame(i, destroyed);
  }
}

__global__ void measure_shapes(Shape* const* shapes, int* out) {
  const int i = global_index();
  out[i] = shapes[count - 1 - i]->area() + shapes[2]->area();
}

__global__ void delete_shapes(Shape** shapes) { delete shapes[global_index()]; }

TEST(virtual_calls_on_objects_from_an_earlier_kernel) {
  Buffer<Shape*> shapes(count);
  Buffer<int> destroyed(1), out(count);
  make_shapes<<<grid, block>>>(shapes, destroyed);
  measure_shapes<<<grid, block>>>(shapes, out);
  delete_shapes<<<grid, block>>>(shapes);
  const auto area = [](int side) { return side % 3 ? side * side : 4 * side + 4; };
  CHECK_EACH(out, area(count - 1 - i) + 4);
  CHECK_EACH(destroyed, count / 3);
}

__global__ void construct_in_shared(int* out) {
  __shared__ __align__(16) char storage[block][sizeof(Square)];
  new (storage[threadIdx.x]) Square(threadIdx.x);
  __syncthreads();
  out[threadIdx.x] = reinterpret_cast<Shape*>(storage[block - 1 - threadIdx.x])->area();
}

TEST(placement_new) {
  Buffer<int> out(block);
  construct_in_shared<<<1, block>>>(out);
  CHECK_EACH(out, (block - 1 - i) * (block - 1 - i));
}

__device__ int add_rank(int value) { return value + threadIdx.x + 1000 * blockIdx.x; }
__device__ int halve(int value) { return value / 2; }

struct Account {
  int balance;
  __device__ int doubled() const { return 2 * balance; }
  __device__ int negated() const { return -balance; }
};

__global__ void call_pointers(int* out) {
  const int i = global_index();
  int (*const functions[])(int) = {add_rank, halve, nullptr};
  const auto method = i % 2 ? &Account::doubled : &Account::negated;
  const Account account{functions[i % 3] ? functions[i % 3](i) : 7};
  out[i] = (account.*method)();
}

TEST(function_and_member_pointers) {
  Buffer<int> out(count);
  call_pointers<<<grid, block>>>(out);
  CHECK_EACH(out, (i % 2 ? 2 : -1) * (i % 3 == 0   ? i + i % block + 1000 * (i / block)
                                      : i % 3 == 1 ? i / 2
                                                   : 7));
}

__global__ void allocate_rows(int** rows) {
  const int i = global_index();
  rows[i] = i % 9 ? static_cast<int*>(malloc(i % 9 * sizeof(int))) : nullptr;
  for (int k = 0; k < i % 9; ++k) rows[i][k] = i;
}

__global__ void consume_rows(int** rows, int* out) {
  const int i = global_index();
  int* copy = new int[i % 9 + 1]();
  for (int k = 0; k < i % 9; ++k) copy[k + 1] = copy[k] + rows[i][k];
  out[i] = copy[i % 9] + reinterpret_cast<uintptr_t>(rows[i]) % 16;
  delete[] copy;
  free(rows[i]);
}

TEST(heap_memory_outlives_its_kernel) {
  Buffer<int*> rows(count);
  Buffer<int> out(count);
  allocate_rows<<<grid, block>>>(rows);
  consume_rows<<<grid, block>>>(rows, out);
  CHECK_EACH(out, i % 9 * i);
}

__global__ void allocate(void** out, size_t bytes) { *out = malloc(bytes); }

TEST(impossible_allocation_is_null) {
  Buffer<void*> out(1, &check::context);
  allocate<<<1, 1>>>(out, size_t{1} << 50);
  CHECK_EACH(out, nullptr);
}
