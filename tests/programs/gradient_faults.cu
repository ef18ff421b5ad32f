// Small kernels that other differentiation systems are reported to get wrong.
#include <sys/resource.h>

#include <cmath>
#include <cuvee/grad.hpp>

#include "check.cuh"

using cuvee::wrt;
using Floats = std::vector<float>;

__global__ void square_of_sum(float* out, const float* in, int n) {
  float sum = 0;
  for (int i = 0; i < n; ++i) sum += in[i];
  *out = sum * sum;
}

TEST(sum_then_square) {
  Buffer<float> out(1), d_out(1, 1), in(Floats{1, 2, 3}), d_in(3);
  cuvee::backward(square_of_sum, {1, 1}, wrt(out.data(), d_out.data()), wrt(in.data(), d_in.data()),
                  3);
  CHECK_EACH(d_in, 12);
}

__global__ void product(float* out, const float* in, int n) {
  float result = 1;
  for (int i = 0; i < n; ++i) result *= in[i];
  *out = result;
}

static Floats gradient_of_product(const Floats& factors) {
  Buffer<float> out(1), d_out(1, 1), in(factors), d_in(factors.size());
  cuvee::backward(product, {1, 1}, wrt(out.data(), d_out.data()), wrt(in.data(), d_in.data()),
                  int(factors.size()));
  return d_in.read();
}

TEST(product_in_a_loop) {
  CHECK_EACH(gradient_of_product({2, 3, 4}), Floats{12, 8, 6}[i]);
  // Dividing to undo the product would give NaN here.
  CHECK_EACH(gradient_of_product({2, 0, 4, 5}), i == 1 ? 40 : 0);
}

__global__ void sum_of_rows(float* out, const float* matrix, const float* x, int rows, int n) {
  float total = 0;
  for (int row = 0; row < rows; ++row) {
    float sum = 0;
    for (int column = 0; column < n; ++column) sum += matrix[row * n + column] * x[column];
    total += sum;
  }
  *out = total;
}

TEST(nested_loops) {
  Buffer<float> out(1), d_out(1, 1), matrix(Floats{1, 2, 3, 4}), x(Floats{5, 7}), d_x(2);
  cuvee::backward(sum_of_rows, {1, 1}, wrt(out.data(), d_out.data()), matrix.data(),
                  wrt(x.data(), d_x.data()), 2, 2);
  CHECK_EACH(d_x, Floats{4, 6}[i]);
}

template <typename T>
__host__ __device__ T potential_at(const T* points, int i, int n) {
  T sum = 0;
  for (int j = 0; j < n; ++j) {
    T dx = points[2 * j] - points[2 * i], dy = points[2 * j + 1] - points[2 * i + 1];
    sum += 1 / (dx * dx + dy * dy + 1);
  }
  return sum;
}

__global__ void potential(float* out, const float* points, int n) {
  const int i = global_index();
  if (i >= n) return;
  out[i] = potential_at(points, i, n);
}

TEST(declarations_in_a_loop_after_a_return) {
  const int n = 45;
  const Floats start = tabulate<float>(2 * n, [](int i) { return scramble(i) % 1024 / 256.0; });
  const Floats weights = random_values<float>(n, 4);
  Buffer<float> out(n), d_out(weights), points(start), d_points(2 * n);
  cuvee::backward(potential, {2, 32}, wrt(out.data(), d_out.data()),
                  wrt(points.data(), d_points.data()), n);
  const auto loss = [&](int moved, double step) {
    std::vector<double> at(start.begin(), start.end());
    at[moved] += step;
    return sum_over(0, n, [&](int i) { return weights[i] * potential_at(at.data(), i, n); });
  };
  const Floats gradient = d_points.read();
  for (int i = 0; i < 2 * n; ++i) {
    CHECK(std::abs(gradient[i] - (loss(i, 1e-6) - loss(i, -1e-6)) / 2e-6) < 1e-3);
  }
}

__global__ void warp_sum_of_squares(float* out, const float* in) {
  float sum = in[global_index()] * in[global_index()];
  for (int offset = 16; offset > 0; offset /= 2) sum += __shfl_down_sync(~0u, sum, offset);
  if (threadIdx.x % 32 == 0) out[global_index() / 32] = sum;
}

TEST(warp_sum_by_shuffles) {
  const Floats x = random_values<float>(128);
  Buffer<float> out(4), d_out(4, 1), in(x), d_in(128);
  cuvee::backward(warp_sum_of_squares, {2, 64}, wrt(out.data(), d_out.data()),
                  wrt(in.data(), d_in.data()));
  CHECK_EACH(d_in, 2 * x[i]);
}

__global__ void square_in_place(float* x) { x[threadIdx.x] *= x[threadIdx.x]; }
__global__ void add_up(float* loss, const float* x) { atomicAdd(loss, x[threadIdx.x]); }

TEST(in_place_twice_under_a_tape) {
  const Floats start = random_values<float>(50, 12);
  Buffer<float> x(start), loss(1);
  cuvee::Tape tape;
  tape.record([&] {
    square_in_place<<<1, 50>>>(x);
    square_in_place<<<1, 50>>>(x);
    add_up<<<1, 50>>>(loss, x);
  });
  tape.backward(loss.data());
  Floats gradient(50);
  CHECK_OK(cudaMemcpy(gradient.data(), tape.grad(x.data()), x.bytes(), cudaMemcpyDefault));
  CHECK_EACH(gradient, 4 * std::pow(start[i], 3));
  CHECK_EACH(x, std::pow(start[i], 4));
}

__global__ void square_until_large(float* out, const float* in) {
  float x = in[global_index()];
  while (x < 100) x *= x;
  out[global_index()] = x;
}

/// The process's peak, plus what is in use on a GPU.
static long long megabytes_used() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  cudaDeviceProp properties{};
  CHECK_OK(cudaGetDeviceProperties(&properties, 0));
  size_t free = 0, total = 0;
  if (!properties.integrated) CHECK_OK(cudaMemGetInfo(&free, &total));
  return usage.ru_maxrss / 1024 + ((total - free) >> 20);
}

TEST(loop_of_data_dependent_length_on_a_million_threads) {
  const int n = 1 << 20, rounds = 12;
  const Floats start = tabulate<float>(n, [](int i) { return 1 + std::ldexp(1, 7 - i % 17); });
  const Floats ones(n, 1);
  Buffer<float> out(n), d_out(n), in(start), d_in(n);
  long long settled = 0;
  for (int round = 0; round < rounds; ++round) {
    CHECK_OK(cudaMemcpy(d_out, ones.data(), d_out.bytes(), cudaMemcpyDefault));
    cuvee::backward(square_until_large, {n / 256, 256}, wrt(out.data(), d_out.data()),
                    wrt(in.data(), d_in.data()));
    CHECK_OK(cudaDeviceSynchronize());
    if (round == 2) settled = megabytes_used();
  }
  // Keeping one word for each thread in each round would take 36 MB.
  CHECK(megabytes_used() - settled < 24);
  const Floats gradient = d_in.read();
  const auto is_wrong = [&](int i) {
    double slope = rounds;
    float x = start[i];
    while (x < 100) {
      slope *= 2 * x;
      x *= x;
    }
    return !(std::abs(gradient[i] / slope - 1) < 1e-4);
  };
  CHECK_EQ(sum_over(0, n, is_wrong), 0);
}
