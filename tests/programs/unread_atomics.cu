// Atomics whose results are unused, which a device may combine and delay unless someone could tell.
#include "check.cuh"

enum class Operation : uint8_t { add, subtract, min, max, bit_and, bit_or, bit_xor };

template <Operation operation, typename T>
__host__ __device__ void update(T* cell, T value) {
#ifdef __CUDA_ARCH__
  if constexpr (operation == Operation::add) atomicAdd(cell, value);
  if constexpr (operation == Operation::subtract) atomicSub(cell, value);
  if constexpr (operation == Operation::min) atomicMin(cell, value);
  if constexpr (operation == Operation::max) atomicMax(cell, value);
  if constexpr (operation == Operation::bit_and) atomicAnd(cell, value);
  if constexpr (operation == Operation::bit_or) atomicOr(cell, value);
  if constexpr (operation == Operation::bit_xor) atomicXor(cell, value);
#else
  if constexpr (operation == Operation::add) *cell += value;
  if constexpr (operation == Operation::subtract) *cell -= value;
  if constexpr (operation == Operation::min) *cell = std::min(*cell, value);
  if constexpr (operation == Operation::max) *cell = std::max(*cell, value);
  if constexpr (operation == Operation::bit_and) *cell &= value;
  if constexpr (operation == Operation::bit_or) *cell |= value;
  if constexpr (operation == Operation::bit_xor) *cell ^= value;
#endif
}

template <Operation operation, typename T>
__global__ void scatter(T* cells, const int* places, const T* values) {
  update<operation>(cells + places[global_index()], values[global_index()]);
}

template <Operation operation, typename T>
static void check_scatter() {
  constexpr int count = 1 << 16;
  const auto values = tabulate<T>(count, [](int i) { return int(scramble(i) % 201) - 100; });
  // Crowded, scattered, and in runs that push each other out of any cache.
  for (const int2 spread : {int2{5, 1}, int2{1 << 20, 1}, int2{1 << 20, 3}}) {
    const int size = spread.x, run = spread.y;
    const auto places = tabulate<int>(count, [=](int i) { return scramble(i / run) % size; });
    std::vector<T> expected = random_values<T>(size);
    const Buffer<T> cells(expected);
    scatter<operation, T><<<count / 128, 128>>>(cells, Buffer<int>(places), Buffer<T>(values));
    for (int i = 0; i < count; ++i) update<operation>(&expected[places[i]], values[i]);
    CHECK_EACH(cells, expected[i]);
  }
}

TEST(every_operation) {
  using Wide = unsigned long long;
  check_scatter<Operation::add, float>();
  check_scatter<Operation::add, double>();
  check_scatter<Operation::add, Wide>();
  check_scatter<Operation::subtract, int>();
  check_scatter<Operation::min, int>();
  check_scatter<Operation::min, Wide>();
  check_scatter<Operation::max, unsigned>();
  check_scatter<Operation::max, long long>();
  check_scatter<Operation::bit_and, unsigned>();
  check_scatter<Operation::bit_or, Wide>();
  check_scatter<Operation::bit_xor, int>();
}

__global__ void add_to_even(float* cells) { atomicAdd(cells + global_index() % 8 * 2, 1.f); }

TEST(neighbours_keep_their_bits) {
  constexpr uint32_t signalling_nan = 0x7f800001, sixteen = 0x41800000;
  const Buffer<uint32_t> bits(tabulate<uint32_t>(16, [](int i) { return i % 2 * signalling_nan; }));
  add_to_even<<<2, 64>>>(reinterpret_cast<float*>(bits.data()));
  CHECK_EACH(bits, i % 2 ? signalling_nan : sixteen);
}

__global__ void count_and_read(int* counts, const int* same, int* seen) {
  atomicAdd(counts + blockIdx.x, 1);
  __syncthreads();
  seen[global_index()] = same[blockIdx.x];
}

__global__ void count_and_follow(int* counts, int* const* table, int* seen) {
  atomicAdd(counts + blockIdx.x, 1);
  __syncthreads();
  seen[global_index()] = table[0][blockIdx.x];
}

TEST(read_under_another_name) {
  const Buffer<int> counts(300), seen(300 * 64);
  count_and_read<<<300, 64>>>(counts, counts, seen);
  CHECK_EACH(seen, 64);
  count_and_follow<<<300, 64>>>(counts, Buffer<int*>(1, counts), seen);
  CHECK_EACH(seen, 128);
}

__global__ void add_then_raise(int* cells) {
  atomicAdd(cells + global_index() * 16, 5);
  atomicMax(cells + global_index() * 16, 7);
}

TEST(one_threads_updates_stay_in_order) {
  const Buffer<int> cells(16 << 15);
  add_then_raise<<<256, 128>>>(cells);
  CHECK_EACH(cells, i % 16 == 0 ? 7 : 0);
}
