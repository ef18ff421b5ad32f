// Loads and stores of every size and pattern, arguments by value, and local arrays.
#include <bit>

#include "check.cuh"

constexpr int block = 100, grid = 3, count = block * grid;

enum Pattern { forward, reversed, strided, broadcast, gathered, scattered, masked, pattern_count };

template <typename T>
__global__ void move(const T* in, T* out, const int* order) {
  const int i = global_index();
  out[forward * count + i] = in[i];
  out[reversed * count + i] = in[count - 1 - i];
  out[strided * count + i] = in[3 * i + 1];
  out[broadcast * count + i] = in[blockIdx.x];
  out[gathered * count + i] = in[order[i]];
  out[scattered * count + order[i]] = in[i];
  if (order[i] % 3 == 0) out[masked * count + count - 1 - i] = in[i];
}

template <typename T>
void check_moves() {
  constexpr int size = sizeof(T);
  const auto order = tabulate<int>(count, [](int i) { return (i * 77 + 5) % count; });
  const auto in = random_values<uint8_t>(3 * count * size, 256);
  std::vector<uint8_t> expected(pattern_count * count * size);
  const auto place = [&](int pattern, int to, int from) {
    std::memcpy(&expected[(pattern * count + to) * size], &in[from * size], size);
  };
  for (int i = 0; i < count; ++i) {
    place(forward, i, i);
    place(reversed, i, count - 1 - i);
    place(strided, i, 3 * i + 1);
    place(broadcast, i, i / block);
    place(gathered, i, order[i]);
    place(scattered, order[i], i);
    if (order[i] % 3 == 0) place(masked, count - 1 - i, i);
  }
  Buffer<uint8_t> input(in), out(expected.size());
  Buffer<int> device_order(order);
  move<<<grid, block>>>(reinterpret_cast<const T*>(input.data()), reinterpret_cast<T*>(out.data()),
                        device_order);
  CHECK_EACH(out, expected[i]);
}

struct Mixed {
  int64_t wide;
  int32_t medium[3];
  int16_t narrow;
  int8_t tiny[2];
};

TEST(one_byte) { check_moves<uint8_t>(); }
TEST(two_bytes) { check_moves<uint16_t>(); }
TEST(three_bytes) { check_moves<uchar3>(); }
TEST(four_bytes) { check_moves<uint32_t>(); }
TEST(eight_bytes) { check_moves<uint64_t>(); }
TEST(twelve_bytes) { check_moves<int3>(); }
TEST(sixteen_bytes) { check_moves<uint4>(); }
TEST(mixed_struct) { check_moves<Mixed>(); }

struct Particle {
  float3 position;
  bool alive;
  double mass;
  float2 velocity;
};

__global__ void advance(Particle* particles) {
  Particle& particle = particles[global_index()];
  if (!particle.alive) return;
  particle.position.x += particle.velocity.x;
  particle.position.z += particle.velocity.y;
  particle.alive = particle.mass > 100;
}

TEST(fields_of_an_array_of_structs) {
  Buffer<Particle> particles(tabulate<Particle>(count, [](int i) {
    return Particle{{1.0f * i, 2, 3}, i % 4 != 0, 1.0 * i, {0.5f, 1.0f * i}};
  }));
  advance<<<grid, block>>>(particles);
  const auto result = particles.read();
  const auto field = [&](auto get) {
    return tabulate<double>(count, [&](int i) { return get(result[i]); });
  };
  CHECK_EACH(field([](Particle p) { return p.position.x; }), i % 4 ? i + 0.5 : i);
  CHECK_EACH(field([](Particle p) { return p.position.y; }), 2);
  CHECK_EACH(field([](Particle p) { return p.position.z; }), i % 4 ? i + 3 : 3);
  CHECK_EACH(field([](Particle p) { return p.alive; }), i % 4 != 0 && i > 100);
}

struct Steps {
  long in, out;
};

// Inside a struct, the steps stay unknown until the kernel runs.
template <typename T>
__global__ void copy_with_steps(T* out, const T* in, Steps steps, long length) {
  const long i = long(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < length) out[i * steps.out] = in[i * steps.in];
}

template <typename T>
void check_steps() {
  const int length = 75, middle = 5 * length;
  const std::vector<T> values = tabulate<T>(2 * middle, [](int i) { return i % 100 + 1; });
  const Buffer<T> in(values);
  for (int from = -5; from <= 5; ++from) {
    for (int to : {-4, -3, -2, -1, 1, 2, 3, 4}) {
      Buffer<T> out(2 * middle, 0);
      copy_with_steps<<<2, 64>>>(out.data() + middle, in.data() + middle, {from, to}, length);
      std::vector<T> expected(2 * middle);
      for (int i = 0; i < length; ++i) expected[middle + i * to] = values[middle + i * from];
      CHECK_EACH(out, expected[i]);
    }
  }
}

TEST(strides_known_only_at_run_time) {
  check_steps<uint8_t>();
  check_steps<float>();
  check_steps<double>();
}

__global__ void store_with_gaps(uint8_t* bytes, float* floats, int stride) {
  const int i = global_index();
  bytes[2 * i] = i;
  floats[i * stride] = i;
}

TEST(strided_stores_leave_the_gaps) {
  for (int stride : {1, 2, 5}) {
    Buffer<uint8_t> bytes(2 * count, 7);
    Buffer<float> floats(stride * count, -1);
    store_with_gaps<<<grid, block>>>(bytes, floats, stride);
    CHECK_EACH(bytes, i % 2 ? 7 : i / 2);
    CHECK_EACH(floats, i % stride ? -1 : i / stride);
  }
}

__global__ void extend(const int8_t* bytes, const uint16_t* shorts, const float4* fours,
                       double* out) {
  const int i = global_index();
  const float4 four = __ldg(fours + i);
  out[i] = bytes[-i] + __ldg(shorts + i) + four.x - four.y + 2 * four.z - 3 * four.w;
}

TEST(extending_and_read_only_loads) {
  const auto bytes = random_values<int8_t>(count, 256);
  const auto shorts = random_values<uint16_t>(count, 65536);
  const auto floats = random_values<float>(4 * count);
  Buffer<int8_t> device_bytes(bytes);
  Buffer<uint16_t> device_shorts(shorts);
  Buffer<float> device_floats(floats);
  Buffer<double> out(count);
  extend<<<grid, block>>>(device_bytes + (count - 1), device_shorts,
                          reinterpret_cast<float4*>(device_floats.data()), out);
  CHECK_EACH(out, bytes[count - 1 - i] + shorts[i] + floats[4 * i] - floats[4 * i + 1] +
                      2 * floats[4 * i + 2] - 3 * floats[4 * i + 3]);
}

struct Empty {};
struct alignas(16) Settings {
  char tag;
  double scale;
  short offsets[3];
  int* out;
};
struct Table {
  int entries[900];
};

__global__ void read_arguments(char first, Settings settings, Empty, Table table, float4 last) {
  const int i = global_index();
  settings.out[i] = first + settings.tag + settings.scale * settings.offsets[i % 3] +
                    table.entries[i * 3] + last.w;
}

TEST(structs_and_arrays_by_value) {
  Buffer<int> out(count);
  Table table;
  for (int i = 0; i < 900; ++i) table.entries[i] = i * i;
  read_arguments<<<grid, block>>>(1, {2, 4.0, {10, -20, 30}, out}, {}, table, {0, 0, 0, 8});
  CHECK_EACH(out, 11 + (i % 3 == 0 ? 40 : i % 3 == 1 ? -80 : 120) + 9 * i * i);
}

__global__ void change_argument(Settings settings) {
  const int i = global_index();
  settings.offsets[i % 3] += i;
  __syncthreads();
  settings.out[i] = settings.offsets[0] + 2 * settings.offsets[1] + 3 * settings.offsets[2];
}

TEST(each_thread_owns_its_arguments) {
  Buffer<int> out(count);
  change_argument<<<grid, block>>>({0, 0, {1, 1, 1}, out});
  CHECK_EACH(out, 6 + (i % 3 + 1) * i);
}

__host__ __device__ __noinline__ void insertion_sort(uint32_t* values, int length) {
  for (int i = 1; i < length; ++i) {
    const uint32_t value = values[i];
    int k = i;
    for (; k > 0 && values[k - 1] > value; --k) values[k] = values[k - 1];
    values[k] = value;
  }
}

__host__ __device__ uint32_t use_local_arrays(int i) {
  uint32_t values[20];
  uint8_t counts[4][5] = {};
  const int primes[] = {2, 3, 5, 7, 11, 13};
  const int length = i % 20 + 1;
  for (int k = 0; k < length; ++k) values[k] = scramble(i * 20 + k);
  insertion_sort(values, length);
  for (int k = 0; k < length; ++k) counts[values[k] % 4][k % 5] += primes[values[k] % 6];
  // The same storage seen at another width.
  const uint8_t byte = reinterpret_cast<const uint8_t*>(values)[i % (4 * length)];
  return values[length / 2] + counts[i % 4][i % 5] + byte;
}

__global__ void local_arrays(uint32_t* out) {
  out[global_index()] = use_local_arrays(global_index());
}

TEST(local_arrays_with_dynamic_indices) {
  Buffer<uint32_t> out(count);
  local_arrays<<<grid, block>>>(out);
  CHECK_EACH(out, use_local_arrays(i));
}

__global__ void choose_space(int* global, int* out) {
  __shared__ int shared[block];
  int local[2] = {1, 2};
  const int i = global_index();
  shared[threadIdx.x] = 3;
  int* pointer = i % 3 == 0 ? local + i % 2 : i % 3 == 1 ? shared + threadIdx.x : global + i;
  *pointer += 10;
  out[i] = local[0] + 100 * local[1] + 10000 * shared[threadIdx.x];
}

TEST(pointer_into_any_memory_space) {
  Buffer<int> global(count), out(count);
  choose_space<<<grid, block>>>(global, out);
  CHECK_EACH(out, 30201 + (i % 3 == 0 ? (i % 2 ? 1000 : 10) : i % 3 == 1 ? 100000 : 0));
  CHECK_EACH(global, i % 3 == 2 ? 10 : 0);
}

__host__ __device__ void fill_row(const uint8_t* in, uint8_t* row, int i) {
  uint8_t staging[40];
  memset(staging, i, sizeof staging);
  memcpy(staging + i % 5, in + i, i % 33);
  memcpy(row, staging, sizeof staging);
  if (i % 2) memset(row + 41, 0xab, i % 7);
  uint32_t unaligned;
  memcpy(&unaligned, in + i, sizeof unaligned);
  unaligned *= 3;
  memcpy(row + 49, &unaligned, sizeof unaligned);
}

__global__ void fill_rows(const uint8_t* in, uint8_t* out) {
  fill_row(in, out + 55 * global_index(), global_index());
}

TEST(memcpy_and_memset) {
  const auto in = random_values<uint8_t>(count + 40, 256);
  std::vector<uint8_t> expected(55 * count);
  for (int i = 0; i < count; ++i) fill_row(in.data(), &expected[55 * i], i);
  Buffer<uint8_t> input(in), out(55 * count);
  fill_rows<<<grid, block>>>(input, out);
  CHECK_EACH(out, expected[i]);
}

// Other threads write through the same pointer, so its loads must not move across a barrier.
__global__ void rotate_in_place(int* __restrict__ values, const int* __restrict__ step,
                                int rounds) {
  const int base = blockIdx.x * blockDim.x;
  for (int round = 0; round < rounds; ++round) {
    const int next = values[base + (threadIdx.x + 1) % blockDim.x];
    __syncthreads();
    values[base + threadIdx.x] = next + *step;
    __syncthreads();
  }
}

TEST(restrict_across_barriers) {
  for (int blocks : {2, 200}) {
    const auto in = random_values(blocks * block);
    Buffer<int> values(in), step(1, 2);
    rotate_in_place<<<blocks, block>>>(values, step, 7);
    CHECK_EACH(values, in[i - i % block + (i + 7) % block] + 14);
  }
}

__global__ void publish(int* mailboxes, int* out) {
  const int before = mailboxes[blockIdx.x];
  __syncthreads();
  if (threadIdx.x == blockDim.x - 1) mailboxes[blockIdx.x] = 7;
  __syncthreads();
  out[global_index()] = 10 * before + mailboxes[blockIdx.x];
}

TEST(loads_are_not_repeated_or_reused_across_barriers) {
  for (int blocks : {2, 200}) {
    Buffer<int> mailboxes(blocks, 3), out(blocks * block);
    publish<<<blocks, block>>>(mailboxes, out);
    CHECK_EACH(out, 37);
  }
}

__global__ void store_low_bits(int* words, short* halves, unsigned char* bytes, const float* in) {
  const int i = global_index();
  words[i] = int(__double_as_longlong(in[i] / 3.0));
  halves[i] = short(__float_as_int(in[i] * 0.7F));
  bytes[i] = __float_as_int(in[i] + 0.1F);
}

TEST(low_bits_of_a_floating_result) {
  const std::vector<float> values = random_values<float>(64);
  const Buffer<float> in(values);
  const Buffer<int> words(64);
  const Buffer<short> halves(64);
  const Buffer<unsigned char> bytes(64);
  store_low_bits<<<1, 64>>>(words, halves, bytes, in);
  CHECK_EACH(words, int(std::bit_cast<long long>(values[i] / 3.0)));
  CHECK_EACH(halves, short(std::bit_cast<int>(values[i] * 0.7F)));
  CHECK_EACH(bytes, std::bit_cast<int>(values[i] + 0.1F) & 255);
}
