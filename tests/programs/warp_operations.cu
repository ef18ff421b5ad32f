// Shuffles, votes, matches and reductions, under full and partial masks.
#include <algorithm>

#include "check.cuh"

constexpr unsigned all_lanes = 0xffffffff;
constexpr int count = 96;

// The bits of the lanes for which a predicate holds.
template <typename Predicate>
unsigned lanes_where(Predicate predicate) {
  return sum_over(0, 32, [&](int lane) { return predicate(lane) ? 1u << lane : 0u; });
}

template <typename T>
__global__ void shuffle(const T* in, T* out, int distance, int width) {
  const int i = rank_in_block();
  const T value = in[i];
  out[i] = __shfl_sync(all_lanes, value, distance, width);
  out[count + i] = __shfl_sync(all_lanes, value, i * 7 + distance, width);
  out[2 * count + i] = __shfl_up_sync(all_lanes, value, distance, width);
  out[3 * count + i] = __shfl_down_sync(all_lanes, value, distance, width);
  out[4 * count + i] = __shfl_xor_sync(all_lanes, value, distance, width);
  out[5 * count + i] = __shfl_down_sync(all_lanes, value, i % 3, width);
}

static int source_of(int kind, int i, int distance, int width) {
  const int start = i - i % width, end = start + width;
  if (kind == 0) return start + distance % width;
  if (kind == 1) return start + (i * 7 + distance) % width;
  if (kind == 2) return i - distance >= start ? i - distance : i;
  if (kind == 3) return i + distance < end ? i + distance : i;
  // A butterfly may read earlier groups, but not later ones.
  if (kind == 4) return (i ^ distance) < end ? i ^ distance : i;
  return i + i % 3 < end ? i + i % 3 : i;
}

template <typename T>
void check_shuffles(dim3 block = count) {
  const auto in = tabulate<T>(count, [](int i) { return int64_t{scramble(i)} << 20 | i; });
  Buffer<T> input(in), out(6 * count);
  for (int width : {32, 16, 8, 2, 1}) {
    for (int distance : {0, 1, 5, 16, 31}) {
      check::context = "width " + std::to_string(width) + ", distance " + std::to_string(distance);
      shuffle<T><<<1, block>>>(input, out, distance, width);
      CHECK_EACH(out, in[source_of(i / count, i % count, distance, width)]);
    }
  }
}

TEST(shuffle_int) { check_shuffles<int>(); }
TEST(shuffle_unsigned) { check_shuffles<unsigned>(); }
TEST(shuffle_long_long) { check_shuffles<long long>(); }
TEST(shuffle_unsigned_long) { check_shuffles<unsigned long>(); }
TEST(shuffle_float) { check_shuffles<float>(); }
TEST(shuffle_double) { check_shuffles<double>(); }

TEST(warps_span_the_rows_of_a_block) {
  for (dim3 block : {dim3(16, 6), dim3(8, 4, 3), dim3(3, 32), dim3(48, 2)}) {
    check_shuffles<int>(block);
  }
}

// Runs a kernel in one block. `expected` takes a warp's input and a lane.
template <typename Expected>
void check_warps(void (*kernel)(const int*, unsigned*), Expected expected) {
  const auto in = random_values(count);
  Buffer<int> input(in);
  Buffer<unsigned> out(count);
  kernel<<<1, count>>>(input, out);
  CHECK_EACH(out, expected(&in[i - i % 32], i % 32));
}

static int prefix_sum(const int* in, int lane) {
  return sum_over(0, lane + 1, [&](int k) { return in[k]; });
}

__global__ void scan_and_total(const int* in, unsigned* out) {
  int prefix = in[threadIdx.x], total = prefix;
  for (int distance = 1; distance < warpSize; distance *= 2) {
    const int lower = __shfl_up_sync(all_lanes, prefix, distance);
    if (threadIdx.x % warpSize >= distance) prefix += lower;
    total += __shfl_xor_sync(all_lanes, total, distance);
  }
  out[threadIdx.x] = prefix << 16 | total;
}

TEST(scan_and_butterfly) {
  check_warps(scan_and_total, [](const int* in, int lane) {
    return prefix_sum(in, lane) << 16 | prefix_sum(in, 31);
  });
}

enum Result { votes, some, every, uniform, peers, wide_peers, same, sum, low, high, bits, results };

// Only the lanes of `mask` take part.
__global__ void collectives(const int* in, unsigned* out, unsigned mask) {
  const int lane = threadIdx.x, value = in[lane];
  if (!(mask >> lane & 1)) return;
  const auto put = [&](Result result, unsigned answer) { out[result * 32 + lane] = answer; };
  put(votes, __ballot_sync(mask, value & 2));
  put(some, __any_sync(mask, value == 3) != 0);
  put(every, __all_sync(mask, value != 3) != 0);
  put(uniform, __uni_sync(mask, value > 0) != 0);
  put(peers, __match_any_sync(mask, value));
  put(wide_peers, __match_any_sync(mask, static_cast<long long>(value) << 32));
  int agreed;
  const unsigned matched = __match_all_sync(mask, value, &agreed);
  put(same, matched + (agreed != 0));
  put(sum, __reduce_add_sync(mask, value));
  put(low, __reduce_min_sync(mask, value) * 100 + __reduce_min_sync(mask, unsigned(value)));
  put(high, __reduce_max_sync(mask, value) * 100 + __reduce_max_sync(mask, unsigned(value)));
  put(bits, __reduce_and_sync(mask, value) + __reduce_or_sync(mask, value) * 16 +
                __reduce_xor_sync(mask, value) * 256);
}

static unsigned expected_collective(const std::vector<int>& in, unsigned mask, int kind, int lane) {
  if (!(mask >> lane & 1)) return 0;
  const auto where = [&](auto test) {
    return mask & lanes_where([&](int k) { return test(in[k]); });
  };
  const auto fold = [&](auto value, auto combine) {
    for (int k = 0; k < 32; ++k) {
      if (k != lane && mask >> k & 1) value = combine(value, decltype(value)(in[k]));
    }
    return value;
  };
  const auto lower = [](auto a, auto b) { return a < b ? a : b; };
  const auto higher = [](auto a, auto b) { return a > b ? a : b; };
  const int own = in[lane];
  const unsigned own_bits = own, equal = where([&](int value) { return value == own; });
  switch (kind) {
    case votes:
      return where([](int value) { return value & 2; });
    case some:
      return where([](int value) { return value == 3; }) != 0;
    case every:
      return where([](int value) { return value == 3; }) == 0;
    case uniform:
      return where([&](int value) { return (value > 0) == (own > 0); }) == mask;
    case peers:
    case wide_peers:
      return equal;
    case same:
      return equal == mask ? mask + 1 : 0;
    case sum:
      return fold(own, [](int a, int b) { return a + b; });
    case low:
      return fold(own, lower) * 100 + fold(own_bits, lower);
    case high:
      return fold(own, higher) * 100 + fold(own_bits, higher);
    default:
      return fold(own_bits, [](unsigned a, unsigned b) { return a & b; }) +
             fold(own_bits, [](unsigned a, unsigned b) { return a | b; }) * 16 +
             fold(own_bits, [](unsigned a, unsigned b) { return a ^ b; }) * 256;
  }
}

static void check_collectives(int block, unsigned mask) {
  check::context = "block " + std::to_string(block) + ", mask " + check::describe(mask);
  for (int spread : {1, 7}) {
    const auto in = tabulate<int>(32, [&](int i) { return int(scramble(i) % spread) - 3; });
    Buffer<int> input(in);
    Buffer<unsigned> out(results * 32);
    collectives<<<1, block>>>(input, out, mask);
    CHECK_EACH(out, expected_collective(in, mask, i / 32, i % 32));
  }
}

TEST(collectives_of_a_full_warp) { check_collectives(32, all_lanes); }

TEST(collectives_under_partial_masks) {
  for (unsigned mask : {0x1u, 0x80000000u, 0xffff0000u, 0xaaaaaaaau, 0x12c4f071u}) {
    check_collectives(32, mask);
  }
}

TEST(collectives_of_a_partial_warp) {
  for (int block : {1, 7, 31}) check_collectives(block, (1u << block) - 1);
}

__global__ void vote_in_last_warp(unsigned* out) {
  const unsigned present = __ballot_sync(all_lanes, true);
  out[rank_in_block()] = __all_sync(all_lanes, true) ? present : 0;
}

TEST(missing_lanes_do_not_vote) {
  Buffer<unsigned> out(35);
  vote_in_last_warp<<<1, dim3(5, 7)>>>(out);
  CHECK_EACH(out, i < 32 ? all_lanes : 7);
}

// One call, with a different mask in each group of lanes.
__global__ void disjoint_groups(const int* in, unsigned* out) {
  const int value = in[threadIdx.x];
  const unsigned group = __match_any_sync(all_lanes, value % 4);
  const int leader = __shfl_sync(group, value, __ffs(group) - 1);
  const int odd = __popc(__ballot_sync(group, value / 4 % 2) & group);
  out[threadIdx.x] = leader << 21 | odd << 15 | __reduce_add_sync(group, value);
}

TEST(masks_that_differ_between_lanes) {
  check_warps(disjoint_groups, [](const int* in, int lane) {
    const auto is_peer = [&](int value) { return value % 4 == in[lane] % 4; };
    return *std::find_if(in, in + 32, is_peer) << 21 |
           sum_over(0, 32, [&](int k) { return is_peer(in[k]) ? in[k] / 4 % 2 : 0; }) << 15 |
           sum_over(0, 32, [&](int k) { return is_peer(in[k]) ? in[k] : 0; });
  });
}

__global__ void shrinking_mask(const int* in, unsigned* out) {
  const int rounds = in[threadIdx.x] % 6;
  unsigned mask = __ballot_sync(all_lanes, rounds > 0), seen = 0;
  for (int round = 0; round < rounds; ++round) {
    seen += __shfl_sync(mask, in[threadIdx.x], 31 - __clz(mask));
    mask = __ballot_sync(mask, round + 1 < rounds);
  }
  out[threadIdx.x] = seen;
}

TEST(shuffles_in_a_divergent_loop) {
  check_warps(shrinking_mask, [](const int* in, int lane) {
    return sum_over(0, in[lane] % 6, [&](int round) {
      int last = 31;
      while (in[last] % 6 <= round) --last;
      return in[last];
    });
  });
}

__global__ void shuffle_in_both_arms(const int* in, unsigned* out) {
  const int value = in[threadIdx.x];
  if (value % 2) {
    out[threadIdx.x] = 3 * __shfl_xor_sync(all_lanes, value + 1000, 1);
  } else {
    atomicAdd(out + threadIdx.x, __shfl_xor_sync(all_lanes, value, 1));
  }
}

TEST(shuffles_meet_across_the_arms_of_a_branch) {
  check_warps(shuffle_in_both_arms, [](const int* in, int lane) {
    const int other = in[lane ^ 1];
    return (other + other % 2 * 1000) * (in[lane] % 2 ? 3 : 1);
  });
}

__global__ void syncwarp_in_both_arms(const int* in, unsigned* out) {
  __shared__ int low_half[count], high_half[count];
  const int t = threadIdx.x;
  if (t % 32 < 16) {
    low_half[t] = in[t];
    __syncwarp();
    out[t] = high_half[t + 16] * 2;
  } else {
    atomicExch(high_half + t, in[t]);
    __syncwarp();
    atomicAdd(out + t, low_half[t - 16]);
  }
}

TEST(syncwarps_meet_across_the_arms_of_a_branch) {
  check_warps(syncwarp_in_both_arms,
              [](const int* in, int lane) { return in[lane ^ 16] * (lane < 16 ? 2 : 1); });
}

// Which lanes run together is left open, but a lane is with itself and not with the other arm.
__global__ void active_lanes(const int* in, unsigned* out) {
  const unsigned chosen = __ballot_sync(all_lanes, in[threadIdx.x] % 2);
  if (in[threadIdx.x] % 2) {
    const unsigned active = __activemask();
    out[threadIdx.x] = (active >> threadIdx.x % 32 & 1) && !(active & ~chosen);
  }
}

TEST(active_mask) {
  check_warps(active_lanes, [](const int* in, int lane) { return in[lane] % 2; });
}

// The idiom of older code: no longer promised by CUDA, but every GPU runs it.
__global__ void reduce_in_lockstep(const int* in, unsigned* out) {
  __shared__ int storage[2 * count];
  volatile int* own = storage + threadIdx.x / 32 * 64 + threadIdx.x % 32;
  own[0] = in[threadIdx.x];
  own[32] = 0;
  __syncthreads();
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2) own[0] = own[0] + own[distance];
  if (threadIdx.x % 32 == 0) out[threadIdx.x] = own[0];
}

TEST(volatile_warp_synchronous_reduction) {
  check_warps(reduce_in_lockstep,
              [](const int* in, int lane) { return lane == 0 ? prefix_sum(in, 31) : 0; });
}
