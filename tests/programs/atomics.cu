// Every atomic operation and type, in global and shared memory, and the patterns built on them.
#include <algorithm>

#include "check.cuh"

using Wide = unsigned long long;

enum Operation { add, exchange, least, most, both, either, differ, subtract, up, down, swap_if };
enum Scope { device_scope, block_scope, system_scope };

template <typename T>
__host__ __device__ constexpr bool supports(int operation) {
  if (std::is_same_v<T, unsigned>) return true;
  if (std::is_same_v<T, int>) return operation != up && operation != down;
  if (std::is_same_v<T, Wide>) return operation <= differ || operation == swap_if;
  if (std::is_same_v<T, long long>) return operation == least || operation == most;
  if (std::is_same_v<T, float>) return operation <= exchange;
  if (std::is_same_v<T, double>) return operation == add;
  return operation == swap_if;
}

constexpr int operations = swap_if + 1;
// The value that `swap_if` replaces.
constexpr int replaced = 2;

template <typename T, Scope scope>
__device__ T perform(int operation, T* address, T value) {
#define CASE(name, function, ...)                                                          \
  if constexpr (supports<T>(name)) {                                                       \
    if (operation == name) {                                                               \
      if constexpr (scope == block_scope) return function##_block(address, __VA_ARGS__);   \
      if constexpr (scope == system_scope) return function##_system(address, __VA_ARGS__); \
      if constexpr (scope == device_scope) return function(address, __VA_ARGS__);          \
    }                                                                                      \
  }
  CASE(add, atomicAdd, value)
  CASE(exchange, atomicExch, value)
  CASE(least, atomicMin, value)
  CASE(most, atomicMax, value)
  CASE(both, atomicAnd, value)
  CASE(either, atomicOr, value)
  CASE(differ, atomicXor, value)
  CASE(subtract, atomicSub, value)
  CASE(up, atomicInc, value)
  CASE(down, atomicDec, value)
  CASE(swap_if, atomicCAS, T(replaced), value)
#undef CASE
  return 0;
}

template <typename T>
T combine(int operation, T old, T value) {
  if (operation == add) return old + value;
  if (operation == exchange) return value;
  if (operation == least) return std::min(old, value);
  if (operation == most) return std::max(old, value);
  if (operation == subtract) return old - value;
  if (operation == up) return old >= value ? 0 : old + 1;
  if (operation == down) return old == 0 || old > value ? value : old - 1;
  if constexpr (std::is_integral_v<T>) {
    if (operation == both) return old & value;
    if (operation == either) return old | value;
    if (operation == differ) return old ^ value;
  }
  return old == replaced ? value : old;
}

constexpr int block = 100, crowd = 4, cells = block / crowd;

// Neighbouring threads share a cell, `crowd` of them to each.
template <typename T, Scope scope, bool in_shared>
__global__ void contend(int operation, T* global, const T* values, T* returned) {
  __shared__ T shared[cells];
  const int t = threadIdx.x;
  if (t < cells) shared[t] = global[t];
  __syncthreads();
  returned[t] = perform<T, scope>(operation, (in_shared ? shared : global) + t / crowd, values[t]);
  __syncthreads();
  if (in_shared && t < cells) global[t] = shared[t];
}

// Whether some order of a cell's threads explains what they got back and what they left.
template <typename T>
bool is_serialisable(int operation, T first, const T* values, const T* returned, T last) {
  int order[crowd] = {0, 1, 2, 3};
  do {
    T cell = first;
    bool fits = true;
    for (int t : order) {
      fits = fits && returned[t] == cell;
      cell = combine(operation, cell, values[t]);
    }
    if (fits && cell == last) return true;
  } while (std::next_permutation(order, order + crowd));
  return false;
}

template <typename T, Scope scope = device_scope, bool in_shared = false>
void check_operations() {
  // Negative values tell signed from unsigned, and large ones fill the upper half of wide types.
  const auto sample = [](int i) {
    const long long small = static_cast<int>(scramble(i) % 9) - 2;
    return sizeof(T) == 8 && i % 3 == 0 ? small * 0x100000001 : small;
  };
  const auto values = tabulate<T>(block, sample);
  const auto first =
      tabulate<T>(cells, [&](int i) { return i % 4 ? sample(i + block) : replaced; });
  for (int operation = 0; operation < operations; ++operation) {
    if (!supports<T>(operation)) continue;
    check::context = "operation " + std::to_string(operation);
    Buffer<T> memory(first), operands(values), results(block);
    contend<T, scope, in_shared><<<1, block>>>(operation, memory, operands, results);
    const auto last = memory.read(), returned = results.read();
    const auto serialisable = tabulate<int>(cells, [&](int i) {
      return is_serialisable(operation, first[i], &values[i * crowd], &returned[i * crowd],
                             last[i]);
    });
    CHECK_EACH(serialisable, true);
  }
}

TEST(global_int) { check_operations<int>(); }
TEST(global_unsigned) { check_operations<unsigned>(); }
TEST(global_unsigned_long_long) { check_operations<Wide>(); }
TEST(global_long_long) { check_operations<long long>(); }
TEST(global_float) { check_operations<float>(); }
TEST(global_double) { check_operations<double>(); }
TEST(shared_int) { check_operations<int, device_scope, true>(); }
TEST(shared_unsigned) { check_operations<unsigned, device_scope, true>(); }
TEST(shared_unsigned_long_long) { check_operations<Wide, device_scope, true>(); }
TEST(shared_float) { check_operations<float, device_scope, true>(); }
TEST(shared_double) { check_operations<double, device_scope, true>(); }
TEST(block_scope_unsigned) { check_operations<unsigned, block_scope>(); }
TEST(block_scope_float) { check_operations<float, block_scope, true>(); }
TEST(system_scope_int) { check_operations<int, system_scope>(); }
TEST(system_scope_unsigned_long_long) { check_operations<Wide, system_scope>(); }

constexpr int grid = 200, count = grid * block;

struct Totals {
  int sum, lowest, highest;
  unsigned parity, wrapped;
  float single;
  double twice;
  Wide wide;
};

__global__ void accumulate(const int* in, Totals* totals) {
  const int value = in[global_index()];
  if (value % 3) atomicAdd(&totals->sum, value);
  atomicMin(&totals->lowest, value - 500);
  atomicMax(&totals->highest, value - 2000);
  atomicXor(&totals->parity, 5u * (global_index() < 37));
  atomicInc(&totals->wrapped, 76);
  atomicAdd(&totals->single, 0.5f);
  atomicAdd(&totals->twice, value * 0.25);
  atomicAdd(&totals->wide, Wide(value) << 30);
}

TEST(all_threads_on_one_address) {
  const auto in = random_values(count);
  Buffer<int> input(in);
  Buffer<Totals> buffer(1, {.highest = -5000});
  accumulate<<<grid, block>>>(input, buffer);
  const Totals totals = buffer.read()[0];
  const int sum = sum_over(0, count, [&](int i) { return in[i]; });
  CHECK_EQ(totals.sum, sum_over(0, count, [&](int i) { return in[i] % 3 ? in[i] : 0; }));
  CHECK_EQ(totals.lowest, *std::min_element(in.begin(), in.end()) - 500);
  CHECK_EQ(totals.highest, *std::max_element(in.begin(), in.end()) - 2000);
  CHECK_EQ(totals.parity, 5);
  CHECK_EQ(totals.wrapped, count % 77);
  CHECK_EQ(totals.single, count / 2);
  CHECK_EQ(totals.twice, sum * 0.25);
  CHECK_EQ(totals.wide, Wide(sum) << 30);
}

// Each thread claims a run of slots as long as its value.
__global__ void claim_slots(const int* in, int* next, int* slots) {
  const int length = in[global_index()];
  if (length == 0) return;
  const int start = atomicAdd(next, length);
  for (int k = 0; k < length; ++k) ++slots[start + k];
}

TEST(returned_values_are_distinct) {
  const auto in = random_values(count, 4);
  const int total = sum_over(0, count, [&](int i) { return in[i]; });
  Buffer<int> input(in), next(1), slots(3 * count);
  claim_slots<<<grid, block>>>(input, next, slots);
  CHECK_EACH(next, total);
  CHECK_EACH(slots, i < total);
}

__global__ void histogram(const int* in, unsigned* direct, unsigned* staged) {
  __shared__ unsigned bins[64];
  if (threadIdx.x < 64) bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(direct + in[global_index()], 1);
  atomicAdd(bins + in[global_index()], 1);
  __syncthreads();
  if (threadIdx.x < 64) atomicAdd(staged + threadIdx.x, bins[threadIdx.x]);
}

TEST(histograms) {
  for (int used : {1, 3, 64}) {
    const auto in = random_values(count, used);
    Buffer<int> input(in);
    Buffer<unsigned> direct(64), staged(64);
    histogram<<<grid, block>>>(input, direct, staged);
    CHECK_EACH(direct, std::count(in.begin(), in.end(), i));
    CHECK_EACH(staged, std::count(in.begin(), in.end(), i));
  }
}

__global__ void add_by_swapping(double* sum, unsigned short* halves) {
  Wide* bits = reinterpret_cast<Wide*>(sum);
  Wide seen = 0, assumed;
  do {
    assumed = seen;
    seen = atomicCAS(bits, assumed, __double_as_longlong(__longlong_as_double(assumed) + 1.5));
  } while (seen != assumed);

  unsigned short* half = halves + threadIdx.x % 2;
  for (unsigned short guess = 0;;) {
    const unsigned short found = atomicCAS(half, guess, static_cast<unsigned short>(guess + 1));
    if (found == guess) break;
    guess = found;
  }
}

TEST(compare_and_swap_loops) {
  Buffer<double> sum(1);
  Buffer<unsigned short> halves(4);
  add_by_swapping<<<8, block>>>(sum, halves);
  CHECK_EACH(sum, 8 * block * 1.5);
  CHECK_EACH(halves, i < 2 ? 4 * block : 0);
}

// The holder must get on while other lanes of its warp spin.
__device__ void increment_under(int* lock, volatile int* counter) {
  while (atomicCAS(lock, 0, 1) != 0) {
  }
  __threadfence();
  *counter = *counter + 1;
  __threadfence();
  atomicExch(lock, 0);
}

__global__ void take_locks(int* lock, int* counters) {
  __shared__ int block_lock;
  if (threadIdx.x == 0) block_lock = 0;
  __syncthreads();
  increment_under(lock, counters);
  increment_under(&block_lock, counters + 1 + blockIdx.x);
}

TEST(lock_contended_inside_a_warp) {
  Buffer<int> lock(1), counters(5);
  take_locks<<<4, 70>>>(lock, counters);
  CHECK_EACH(counters, i == 0 ? 4 * 70 : 70);
}

__global__ void wait_for_later_warp(int* flag, int* out) {
  if (threadIdx.x == 0) {
    while (atomicAdd(flag, 0) == 0) {
    }
    *out = atomicAdd(flag, 0);
  } else if (threadIdx.x == blockDim.x - 1) {
    atomicExch(flag, 42);
  }
}

TEST(spinning_on_another_warp_of_the_block) {
  Buffer<int> flag(1), out(1);
  wait_for_later_warp<<<1, block>>>(flag, out);
  CHECK_EACH(out, 42);
}

__global__ void sum_in_last_block(volatile int* partial, unsigned* finished, int* total) {
  __shared__ bool is_last;
  if (threadIdx.x == 0) {
    partial[blockIdx.x] = blockIdx.x + 1;
    __threadfence();
    is_last = atomicInc(finished, gridDim.x - 1) == gridDim.x - 1;
  }
  __syncthreads();
  if (!is_last) return;
  __threadfence();
  for (int k = threadIdx.x; k < gridDim.x; k += blockDim.x) atomicAdd(total, partial[k]);
}

TEST(last_block_done) {
  Buffer<unsigned> finished(1);
  for (int round = 0; round < 5; ++round) {
    Buffer<int> partial(grid), total(1);
    sum_in_last_block<<<grid, block>>>(partial, finished, total);
    CHECK_EACH(total, grid * (grid + 1) / 2);
  }
}

__global__ void add_to_fields(float* records, int skew) {
  float* record = records + threadIdx.x % 3 * 8 + skew;
  for (int field = 0; field < 7; ++field) atomicAdd(record + field, field + 1.f);
}

template <int skew>
__global__ void add_to_known_fields(float* records) {
  for (int field = 0; field < 7; ++field)
    atomicAdd(records + threadIdx.x % 3 * 8 + skew + field, field + 1.f);
}

TEST(sums_into_neighbouring_floats) {
  const Buffer<float> records(24);
  add_to_fields<<<1, 30>>>(records, 0);
  add_to_known_fields<0><<<1, 30>>>(records);
  add_to_known_fields<1><<<1, 30>>>(records);
  CHECK_EACH(records, 20 * ((i + 1) % 8) + 10 * (i % 8));
}
