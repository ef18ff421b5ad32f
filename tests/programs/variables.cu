// __device__, __constant__ and __managed__ variables, and the runtime calls that reach them.
#include "check.cuh"

struct Record {
  char tag;
  double weight;
  short counts[3];
};

__device__ int zeroed[100];
__device__ int partly_set[100] = {5, 6, 7};
__device__ const int read_only[4] = {10, 20, 30, 40};
__constant__ Record record = {'a', 2.5, {1, 2, 3}};
constexpr int host_constant = 1000;

__global__ void read_initial_values(double* out) {
  const int t = threadIdx.x;
  out[t] = zeroed[t] + partly_set[t] + read_only[t % 4] + record.tag +
           record.weight * record.counts[t % 3] + host_constant;
}

TEST(initial_values) {
  Buffer<double> out(100);
  read_initial_values<<<1, 100>>>(out);
  CHECK_EACH(out, (i < 3 ? 5 + i : 0) + 10 * (i % 4 + 1) + 'a' + 2.5 * (i % 3 + 1) + 1000);
}

// No kernel mentions this one.
__device__ long long unused[2] = {-3, 4};

TEST(variable_that_only_the_host_uses) {
  std::vector<long long> values(2);
  CHECK_OK(cudaMemcpyFromSymbol(values.data(), unused, sizeof unused));
  CHECK_EACH(values, i == 0 ? -3 : 4);
}

// Initialisers that the host overwrites must not be folded into the kernel.
__constant__ float weights[8] = {1, 1, 1, 1, 1, 1, 1, 1};
__constant__ int taps = 1;
static __device__ int bias = 0;

__global__ void filter(const float* in, float* out) {
  const int i = global_index();
  float sum = bias + weights[i % 8];
  for (int k = 0; k < taps; ++k) sum += weights[k] * in[i + k];
  out[i] = sum;
}

TEST(constants_changed_between_launches) {
  const int count = 200 * 100;
  const auto in = random_values<float>(count + 8);
  Buffer<float> input(in), out(count);
  for (int round = 1; round <= 8; ++round) {
    const auto host_weights = random_values<float>(8, 10, round);
    CHECK_OK(cudaMemcpyToSymbol(weights, host_weights.data(), sizeof weights));
    CHECK_OK(cudaMemcpyToSymbol(taps, &round, sizeof round));
    CHECK_OK(cudaMemcpyToSymbol(bias, &round, sizeof round));
    filter<<<200, 100>>>(input, out);
    CHECK_EACH(out, round + host_weights[i % 8] +
                        sum_over(0, round, [&](int k) { return host_weights[k] * in[i + k]; }));
  }
}

__device__ int common[64];

__global__ void set_common() { common[threadIdx.x] = threadIdx.x; }
__global__ void scale_common(int factor) { common[threadIdx.x] *= factor; }
__global__ void expose_common(int** address) { *address = common; }

static std::vector<int> read_common() {
  std::vector<int> values(64);
  CHECK_OK(cudaMemcpyFromSymbol(values.data(), common, sizeof common));
  return values;
}

TEST(one_variable_in_several_kernels) {
  set_common<<<1, 64>>>();
  scale_common<<<1, 64>>>(3);
  scale_common<<<1, 32>>>(2);
  CHECK_EACH(read_common(), i * (i < 32 ? 6 : 3));
}

TEST(symbol_address_and_size) {
  size_t size = 0;
  CHECK_OK(cudaGetSymbolSize(&size, common));
  CHECK_EQ(size, sizeof common);
  CHECK_OK(cudaGetSymbolSize(&size, record));
  CHECK_EQ(size, sizeof(Record));

  void* address = nullptr;
  CHECK_OK(cudaGetSymbolAddress(&address, common));
  Buffer<int*> seen(1);
  expose_common<<<1, 1>>>(seen);
  CHECK_EACH(seen, address);
  CHECK_OK(cudaMemset(address, 1, sizeof common));
  scale_common<<<1, 64>>>(2);
  CHECK_EACH(read_common(), 0x02020202);
}

TEST(symbol_copies_with_offsets) {
  set_common<<<1, 64>>>();
  const int pair[2] = {-1, -2};
  CHECK_OK(cudaMemcpyToSymbol(common, pair, sizeof pair, 10 * sizeof(int)));
  Buffer<int> source(2, -9), target(4);
  CHECK_OK(cudaMemcpyToSymbolAsync(common, source, 8, 62 * sizeof(int), cudaMemcpyDeviceToDevice));
  CHECK_OK(cudaMemcpyFromSymbolAsync(target, common, 16, 9 * sizeof(int), cudaMemcpyDefault));
  CHECK_EACH(target, i == 0 ? 9 : i == 3 ? 12 : -i);
  CHECK_EACH(read_common(), i == 10 ? -1 : i == 11 ? -2 : i >= 62 ? -9 : i);
}

TEST(bad_symbol_copies) {
  static int host_variable[65];
  void* address = nullptr;
  CHECK_ERROR(cudaMemcpyToSymbol(host_variable, host_variable, 4), cudaErrorInvalidSymbol);
  CHECK_ERROR(cudaGetSymbolAddress(&address, host_variable), cudaErrorInvalidSymbol);
  CHECK_ERROR(cudaMemcpyToSymbol(common, host_variable, sizeof common + 4), cudaErrorInvalidValue);
  CHECK_ERROR(cudaMemcpyFromSymbol(host_variable, common, 8, sizeof common - 4),
              cudaErrorInvalidValue);
}

__managed__ int managed_total = 7;
__device__ __managed__ float managed_values[50];

__global__ void use_managed(int* same_total) {
  managed_values[threadIdx.x] *= 2;
  atomicAdd(&managed_total, 1);
  atomicAdd(same_total, 100);
}

TEST(managed_variables) {
  CHECK_EQ(managed_total, 7);
  for (int round = 1; round <= 2; ++round) {
    managed_total = round;
    for (int i = 0; i < 50; ++i) managed_values[i] = i + round;
    use_managed<<<1, 50>>>(&managed_total);
    CHECK_OK(cudaDeviceSynchronize());
    CHECK_EQ(managed_total, round + 50 * 101);
    CHECK_EACH(std::vector<float>(managed_values, managed_values + 50), 2 * (i + round));
  }
}

template <int first>
__device__ int next_ticket() {
  static int ticket = first;
  return atomicAdd(&ticket, 1);
}

__global__ void take_ticket(int* out) { *out = next_ticket<10>(); }
__global__ void take_two_tickets(int* out) { *out = next_ticket<10>() + next_ticket<500>(); }

TEST(static_locals) {
  Buffer<int> out(4);
  take_ticket<<<1, 1>>>(out);
  take_two_tickets<<<1, 1>>>(out + 1);
  take_ticket<<<1, 1>>>(out + 2);
  take_two_tickets<<<1, 1>>>(out + 3);
  CHECK_EACH(out, 10 + i + (i % 2 ? 500 + i / 2 : 0));
}

struct Link {
  const Link* next;
  int* value;
  const char* name;
};

__device__ int cells[3] = {1, 2, 3};
__device__ Link tail = {nullptr, &cells[2], "tail"};
__device__ Link head = {&tail, &cells[1], "head"};
__constant__ const Link* list = &head;

__global__ void bump_cells() { cells[threadIdx.x] += 10; }

__global__ void follow_list(int* out) {
  for (const Link* link = list; link; link = link->next) {
    out[threadIdx.x] += *link->value * link->name[threadIdx.x];
  }
}

TEST(initialisers_with_pointers) {
  Buffer<int> out(4);
  bump_cells<<<1, 3>>>();
  follow_list<<<1, 4>>>(out);
  CHECK_EACH(out, 12 * "head"[i] + 13 * "tail"[i]);
}

using Operation = int (*)(int);

__device__ int negate(int value) { return -value; }
__device__ int square(int value) { return value * value; }
__device__ int add_common(int value) { return value + common[5]; }

__device__ Operation operations[3] = {negate, square, add_common};

__global__ void call_from_table(int* out) {
  out[threadIdx.x] = operations[threadIdx.x % 3](threadIdx.x);
}

__global__ void call_argument(Operation operation, int* out) {
  out[threadIdx.x] = operation(threadIdx.x);
}

static int expected_operation(int which, int i) {
  return which == 0 ? -i : which == 1 ? i * i : i + 5;
}

TEST(initialisers_with_function_pointers) {
  Buffer<int> out(50);
  set_common<<<1, 64>>>();
  call_from_table<<<1, 50>>>(out);
  CHECK_EACH(out, expected_operation(i % 3, i));
}

TEST(function_pointers_passed_through_the_host) {
  Operation copies[3];
  CHECK_OK(cudaMemcpyFromSymbol(copies, operations, sizeof copies));
  set_common<<<1, 64>>>();
  for (int which = 0; which < 3; ++which) {
    Buffer<int> out(50);
    call_argument<<<1, 50>>>(copies[which], out);
    CHECK_EACH(out, expected_operation(which, i));
  }
}

template <typename T>
__device__ T per_type = T(3);

namespace outer {
namespace {
__device__ int hidden = 4;
}
}  // namespace outer

__global__ void read_named(double* out) { *out = per_type<int> + per_type<double> + outer::hidden; }

TEST(templates_and_namespaces) {
  const double half = 0.5;
  const int hundred = 100;
  CHECK_OK(cudaMemcpyToSymbol(per_type<double>, &half, sizeof half));
  CHECK_OK(cudaMemcpyToSymbol(outer::hidden, &hundred, sizeof hundred));
  Buffer<double> out(1);
  read_named<<<1, 1>>>(out);
  CHECK_EACH(out, 103.5);
}
