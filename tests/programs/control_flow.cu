// Divergent control flow, compared with the same function run by the host.
#include <climits>

#include "check.cuh"

constexpr int count = 500;

template <typename Function>
__global__ void apply(const uint32_t* in, uint32_t* out, uint32_t uniform) {
  const uint32_t i = global_index();
  out[i] = Function::run(i, in[i], uniform);
}

template <typename Function>
void compare_with_host() {
  // Warps that diverge, warps that agree, and warps with a single dissenter.
  const auto in = tabulate<uint32_t>(
      count, [](int i) { return scramble(i < 300 || i % 61 == 0 ? i : i / 100) % 1000; });
  Buffer<uint32_t> input(in), out(count);
  for (uint32_t uniform : {0, 5}) {
    apply<Function><<<count / 100, 100>>>(input, out, uniform);
    CHECK_EACH(out, Function::run(i, in[i], uniform));
  }
}

// Defines a case from a function of the thread's index, its input and a kernel argument.
#define TEST_FUNCTION(name)                                                                \
  struct name {                                                                            \
    __host__ __device__ static uint32_t run(uint32_t i, uint32_t value, uint32_t uniform); \
  };                                                                                       \
  TEST(name) { compare_with_host<name>(); }                                                \
  __host__ __device__ uint32_t name::run(uint32_t i, uint32_t value, uint32_t uniform)

TEST_FUNCTION(nested_branches) {
  if (value & 1) {
    if (uniform > 2) return value & 2 ? i : value / 3;
    value += 7;
  } else if (i % 3 == 0 || (value > 500 && value % 7 < uniform)) {
    value *= i;
  }
  return value + 1;
}

TEST_FUNCTION(data_dependent_loop) {
  uint32_t steps = 0;
  for (value += 1; value != 1; ++steps) value = value & 1 ? 3 * value + 1 : value / 2;
  return steps;
}

TEST_FUNCTION(nested_loops_with_exits) {
  uint32_t sum = 0;
  for (uint32_t a = 0; a < value % 9; ++a) {
    if ((a + i) % 4 == 0) continue;
    for (uint32_t b = a; b < 7 + uniform; ++b) {
      if (scramble(b + value) % 11 == 0) break;
      if (b == 3) continue;
      uint32_t c = 0;
      do {
        sum = sum * 3 + a + b + c;
        if (sum % 97 == 0) return ~sum;
      } while (++c < sum % 4);
    }
    if (sum % 13 == 1) break;
  }
  return sum;
}

// Inside the loops the counters are the same in all running lanes; after them they are not.
TEST_FUNCTION(uniform_values_after_divergent_exits) {
  uint32_t outer = 0, inner = 0, power = 1;
  for (; outer < 20; ++outer) {
    for (inner = 0; inner < 10 + uniform; ++inner) {
      power = power * 3 + uniform;
      if (outer * 16 + inner == value % 256) goto found;
    }
  }
found:
  return power ^ (outer * 100 + inner);
}

TEST_FUNCTION(values_swapped_by_a_loop) {
  uint32_t a = 1, b = uniform, c = i;
  for (uint32_t k = 0; k < value % 11; ++k) {
    const uint32_t first = a;
    a = b, b = c, c = first;
  }
  return a + 1000 * b + 1000000 * c;
}

TEST_FUNCTION(forward_and_backward_goto) {
  uint32_t sum = uniform;
again:
  if (value % 5 == 0) goto middle;
  sum += value;
  if (sum % 3 == 0) goto last;
middle:
  sum ^= i;
  if (sum % 7 == 0) return sum;
last:
  value /= 2;
  if (value > 0) goto again;
  return sum * 2;
}

TEST_FUNCTION(irreducible_loop) {
  uint32_t sum = i, rounds = value % 13 + uniform;
  if (value & 16) goto second;
first:
  sum = sum * 5 + 1;
  if (rounds-- == 0) return sum;
  if (sum & 4) goto third;
second:
  sum ^= sum >> 3;
  if (rounds-- == 0) return sum + 1;
  if (sum & 1) goto first;
third:
  sum += value;
  if (rounds-- == 0) return sum + 2;
  if (sum & 2) goto second;
  goto first;
}

TEST_FUNCTION(duffs_device) {
  uint32_t sum = i, rounds = value % 5 + 1;
  switch (value / 5 % 3) {
    case 0:
      do {
        sum = sum * 3 + 1;
        [[fallthrough]];
        case 1:
          sum ^= sum >> 2;
          [[fallthrough]];
        case 2:
          sum += uniform + 9;
      } while (--rounds > 0);
  }
  return sum;
}

TEST_FUNCTION(switch_in_a_loop) {
  for (uint32_t k = 0; k < 6; ++k) {
    switch (k & 1 ? (value + k) % 12 : uniform + k) {
      case 0:
      case 7:
        value += i;
        [[fallthrough]];
      case 1:
        value *= 3;
        break;
      case 2:
        continue;
      case 11:
        return value;
      default:
        value ^= 0x55;
    }
    ++value;
  }
  return value;
}

// Compilers turn this into a table.
TEST_FUNCTION(switch_of_constants) {
  switch (value % 9) {
    case 0:
      return 31;
    case 1:
      return 28;
    case 2:
      return 77;
    case 3:
      return 5;
    case 4:
      return 900;
    case 5:
      return 12;
    default:
      return 0;
  }
}

TEST_FUNCTION(guarded_divisions) {
  const int divisor = static_cast<int>(value % 5) - 2;
  const int dividend = i % 2 ? INT_MIN : static_cast<int>(i);
  const int64_t wide = i % 2 ? INT64_MIN : int64_t{dividend};
  uint32_t result = 0;
  if (divisor != 0 && !(divisor == -1 && i % 2)) {
    result = dividend / divisor ^ dividend % divisor ^ static_cast<uint32_t>(wide / divisor >> 31);
  }
  if (value % 3 != 0) result += i / (value % 3);
  // With a zero argument no lane gets here.
  if (value < 100 * uniform) result += 1000 / uniform;
  return result;
}

__global__ void guarded_accesses(int* const* pointers, int* nowhere, const int* in, int* out) {
  const int i = global_index();
  int result = pointers[i] ? (*pointers[i])++ : -1;
  if (in[i] < 0) result += *nowhere + nowhere[i];
  if (in[i] < -1) *nowhere = i;
  const int64_t index = in[i] % 2 ? i : int64_t{1} << 40;
  if (index < count) result += in[index];
  out[i] = result;
}

TEST(masked_off_lanes_do_not_touch_memory) {
  const auto in = random_values(count);
  Buffer<int> input(in), targets(count, 4), out(count);
  Buffer<int*> pointers(
      tabulate<int*>(count, [&](int i) { return i % 3 ? nullptr : targets + i; }));
  guarded_accesses<<<count / 100, 100>>>(pointers, nullptr, input, out);
  CHECK_EACH(out, (i % 3 ? -1 : 4) + (in[i] % 2 ? in[i] : 0));
  CHECK_EACH(targets, i % 3 ? 4 : 5);
}

struct Node {
  const Node* next;
  int value;
};

__global__ void walk_lists(const Node* nodes, int* out) {
  int sum = 0;
  for (const Node* node = nodes + global_index(); node; node = node->next) sum += node->value;
  out[global_index()] = sum;
}

TEST(finished_lanes_do_not_follow_null) {
  Buffer<Node> nodes(count);
  const auto host =
      tabulate<Node>(count, [&](int i) { return Node{i % 23 ? nodes + (i - 1) : nullptr, i}; });
  CHECK_OK(cudaMemcpy(nodes, host.data(), nodes.bytes(), cudaMemcpyHostToDevice));
  Buffer<int> out(count);
  walk_lists<<<count / 100, 100>>>(nodes, out);
  CHECK_EACH(out, sum_over(i - i % 23, i + 1, [](int k) { return k; }));
}

// The first lane's index wraps to 2^32 - 1, so the other lanes' addresses do not follow from it.
__global__ void previous(const int* in, int* out, int* shifted, unsigned distance) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = i - 1 < count ? in[i - 1] : -1;
  if (i - distance < count) shifted[i - distance] = in[i];
}

TEST(unsigned_index_below_zero) {
  const auto in = random_values(count);
  for (int distance : {1, 5, 40}) {
    Buffer<int> input(in), out(count), shifted(count, -1);
    previous<<<count / 100, 100>>>(input, out, shifted, distance);
    CHECK_EACH(out, i > 0 ? in[i - 1] : -1);
    CHECK_EACH(shifted, i + distance < count ? in[i + distance] : -1);
  }
}

__global__ void wrap_indices(const int* in, int* out, int* rotated, unsigned offset) {
  const unsigned i = threadIdx.x;
  out[i] = in[static_cast<uint8_t>(i + offset)] + 1000 * in[128 + static_cast<int8_t>(i + offset)] +
           1000000 * in[(i + offset) & 63];
  rotated[static_cast<uint8_t>(i + offset)] = i;
}

TEST(narrow_indices_wrap_inside_a_warp) {
  const auto in = random_values(512);
  for (int offset : {0, 3, 120, 250}) {
    Buffer<int> input(in), out(256), rotated(512, -1);
    wrap_indices<<<1, 256>>>(input, out, rotated, offset);
    CHECK_EACH(out, in[(i + offset) % 256] + 1000 * in[(i + offset + 128) % 256] +
                        1000000 * in[(i + offset) % 64]);
    CHECK_EACH(rotated, i < 256 ? (i + 256 - offset) % 256 : -1);
  }
}

__global__ void store_from_one_lane(int* out, int chosen) {
  if (threadIdx.x == chosen) out[blockIdx.x] = 100 + threadIdx.x;
}

TEST(one_lane_stores_to_a_uniform_address) {
  for (int chosen : {0, 13, 31, 32, 49, 50}) {
    Buffer<int> out(3, -1);
    store_from_one_lane<<<3, 50>>>(out, chosen);
    CHECK_EACH(out, chosen < 50 ? 100 + chosen : -1);
  }
}

template <typename T>
__global__ void switch_on_clamped(int* out, const T* in) {
  const int i = global_index();
  const T least = in[i] < T(2) ? in[i] : T(2), most = in[i] > T(-2) ? in[i] : T(-2);
  if (least == 2) {
    out[i] = 7;
  } else if (most == T(-2)) {
    out[i] = least + most;
  } else {
    out[i] = least * 100 + most;
  }
}

template <typename T>
static void check_clamped() {
  const std::vector<T> values = tabulate<T>(64, [](int i) { return i - 32; });
  const Buffer<T> in(values);
  const Buffer<int> out(64);
  switch_on_clamped<<<1, 64>>>(out.data(), in.data());
  CHECK_EACH(out, values[i] >= 2 ? 7 : values[i] <= T(-2) ? values[i] + T(-2) : values[i] * 101);
}

TEST(branches_on_a_narrow_minimum_and_maximum) {
  check_clamped<short>();
  check_clamped<unsigned short>();
  check_clamped<signed char>();
}
