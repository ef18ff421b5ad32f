// One kernel relaunched with arguments that break what earlier launches had in common. Whatever a
// compiler assumed about their values, overlap or alignment must not show in the results.
#include <climits>

#include "check.cuh"

constexpr int block = 128;
constexpr int sizes[] = {block, 160 * block};
// Enough equal launches for an argument to look stable.
constexpr int repeats = 4;

__global__ void window_sum(const int* in, int* out, int count, int width, int step) {
  const int i = global_index();
  if (i >= count) return;
  int sum = 0;
  for (int k = 0; k < width; ++k) sum += in[(i + k * step) % count];
  out[i] = sum;
}

static void check_window(int size, int count, int width, int step, int launches) {
  check::context = "count, width and step " + shape_name(dim3(count, width, step));
  const auto in = random_values(size);
  Buffer<int> input(in), out(size, -1);
  while (launches-- > 0) window_sum<<<size / block, block>>>(input, out, count, width, step);
  CHECK_EACH(
      out, i >= count ? -1 : sum_over(0, width, [&](int k) { return in[(i + k * step) % count]; }));
}

TEST(stable_integers_that_change) {
  for (int size : sizes) {
    check_window(size, size, 3, 1, repeats);
    check_window(size, size, 4, 1, repeats);
    check_window(size, size - 1, 3, 1, repeats);
    check_window(size, size, 3, 0, 1);
    check_window(size, 0, 3, 1, repeats);
    check_window(size, size, 0, 1, 1);
    check_window(size, size, 3, 1, 1);
  }
}

__global__ void add_value(int* out, int value) { out[global_index()] += value; }

TEST(integer_that_always_changes) {
  for (int size : sizes) {
    Buffer<int> out(size);
    for (int value = 0; value < 300; ++value) add_value<<<size / block, block>>>(out, value);
    CHECK_EACH(out, 299 * 300 / 2);
  }
}

__global__ void widen(int64_t* out, int8_t a, uint8_t b, int16_t c, bool d, uint32_t e, int64_t f) {
  out[global_index()] = (int64_t{a} + b * 3 + c * 5 + (d ? 7 : 0) + e) ^ f;
}

TEST(integers_of_every_width) {
  for (int size : sizes) {
    Buffer<int64_t> out(size);
    // Some of these agree in their low halves only.
    for (int64_t f : {int64_t{1}, (int64_t{1} << 32) + 1, int64_t{-1}, INT64_MIN}) {
      for (int i = 0; i < repeats; ++i) {
        widen<<<size / block, block>>>(out, -100, 200, -30000, f > 0, UINT_MAX, f);
      }
      CHECK_EACH(out, (int64_t{UINT_MAX} - 100 + 600 - 150000 + (f > 0 ? 7 : 0)) ^ f);
    }
  }
}

__global__ void divide_if_possible(int* out, int divisor, const int* bias) {
  const int i = global_index();
  out[i] = (divisor != 0 ? (i - 50) / divisor : -1) + (bias ? *bias : 0);
}

TEST(zero_and_null_arguments) {
  Buffer<int> bias(1, 9);
  for (int size : sizes) {
    Buffer<int> out(size);
    for (int divisor : {8, 0, -1, 7}) {
      for (const int* pointer : {bias.data(), static_cast<int*>(nullptr)}) {
        for (int i = 0; i < repeats; ++i) {
          divide_if_possible<<<size / block, block>>>(out, divisor, pointer);
        }
        CHECK_EACH(out, (divisor != 0 ? (i - 50) / divisor : -1) + (pointer ? 9 : 0));
      }
    }
  }
}

// The result depends on whether `second` sees the store through `first`.
__device__ void write_then_read(int* first, const int* second, int* out, int i) {
  const int before = second[i];
  first[i] = before + 1;
  out[i] = second[i] * 1000 + before;
}

__global__ void overlap(int* first, const int* second, int* out, int shift) {
  write_then_read(first, second + shift, out, global_index());
}

TEST(pointers_that_begin_to_overlap) {
  for (int size : sizes) {
    for (bool aliased : {false, false, false, false, true, false, true}) {
      Buffer<int> first(size, 5), second(size, 5), out(size);
      overlap<<<size / block, block>>>(first, aliased ? first : second, out, 0);
      CHECK_EACH(out, aliased ? 6005 : 5005);
    }
  }
}

TEST(different_pointers_into_one_allocation) {
  for (int size : sizes) {
    for (int shift : {0, 0, 0, 0, size, 0}) {
      Buffer<int> both(2 * size, 5), out(size);
      overlap<<<size / block, block>>>(both + size, both, out, shift);
      CHECK_EACH(out, shift != 0 ? 6005 : 5005);
    }
  }
}

struct View {
  const int* data;
};

__global__ void overlap_in_struct(int* first, View second, int* out) {
  write_then_read(first, second.data, out, global_index());
}

__global__ void overlap_in_memory(int* first, int* const* second, int* out) {
  write_then_read(first, *second, out, global_index());
}

__global__ void overlap_in_integer(int* first, uintptr_t second, int* out) {
  write_then_read(first, reinterpret_cast<int*>(second), out, global_index());
}

__device__ int* stashed;

__global__ void overlap_in_variable(int* first, int* out) {
  write_then_read(first, stashed, out, global_index());
}

TEST(overlap_hidden_from_the_arguments) {
  for (int size : sizes) {
    Buffer<int> values(size), out(size);
    int* pointer = values;
    Buffer<int*> table(1, pointer);
    CHECK_OK(cudaMemcpyToSymbol(stashed, &pointer, sizeof pointer));
    const int grid = size / block;
    for (int n = 0; n < 4 * repeats; ++n) {
      check::context = "route " + std::to_string(n % 4);
      if (n % 4 == 0) overlap_in_struct<<<grid, block>>>(values, {pointer}, out);
      if (n % 4 == 1) overlap_in_memory<<<grid, block>>>(values, table, out);
      if (n % 4 == 2) overlap_in_integer<<<grid, block>>>(values, uintptr_t(pointer), out);
      if (n % 4 == 3) overlap_in_variable<<<grid, block>>>(values, out);
      CHECK_EACH(out, (n + 1) * 1000 + n);
    }
  }
}

__device__ int resident[160 * block];

__global__ void overlap_with_variable(int* first, int* out) {
  write_then_read(first, resident, out, global_index());
}

TEST(argument_that_points_at_a_variable) {
  Buffer<int> other(160 * block), out(160 * block);
  for (int i = 0; i < repeats; ++i) overlap_with_variable<<<160, block>>>(other, out);
  CHECK_EACH(out, 0);
  int* address = nullptr;
  CHECK_OK(cudaGetSymbolAddress(reinterpret_cast<void**>(&address), resident));
  overlap_with_variable<<<160, block>>>(address, out);
  CHECK_EACH(out, 1000);
}

template <typename T>
__global__ void copy_fours(const T* in, T* out) {
  const int i = 4 * global_index();
  const T a = in[i], b = in[i + 1], c = in[i + 2], d = in[i + 3];
  out[i] = d, out[i + 1] = c, out[i + 2] = b, out[i + 3] = a;
}

template <typename T>
void check_alignments() {
  for (int size : sizes) {
    const auto in = random_values<T>(4 * size + 8, 250);
    Buffer<T> input(in);
    for (int offset : {0, 0, 0, 0, 1, 2, 3, 4, 0}) {
      check::context = "offset " + std::to_string(offset);
      const int start = offset * 3 % 5;
      Buffer<T> out(4 * size + 8, 255);
      copy_fours<T><<<size / block, block>>>(input + offset, out + start);
      CHECK_EACH(out, i >= start && i < start + 4 * size ? in[offset + ((i - start) ^ 3)] : 255);
    }
  }
}

TEST(misaligned_floats) { check_alignments<float>(); }
TEST(misaligned_bytes) { check_alignments<uint8_t>(); }
