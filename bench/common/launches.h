// Each workload's launches, written once so that CUDA and OpenCL run the same shapes.
//
// `Runtime` has `Buffer<T>`, `wait()`, `clear(buffer)` and `launch(kernel, shape, arguments...)`.
// The includer defines BENCH_KERNEL(name) as what `launch` takes to mean that kernel.
#pragma once

#include <cstddef>
#include <vector>

#include "shapes.h"

namespace bench {

template <class Runtime>
struct Launches : Runtime {
  using Ints = typename Runtime::template Buffer<int>;
  using Floats = typename Runtime::template Buffer<float>;
  using Bytes = typename Runtime::template Buffer<unsigned char>;
  using Runtime::clear;
  using Runtime::launch;

  static void saxpy(float scale, const Floats& x, const Floats& y, const Floats& out, int n) {
    launch(BENCH_KERNEL(saxpy), per_item(n), scale, x, y, out, n);
  }

  static void blur(const Floats& image, const Floats& weights, const Floats& out, int side) {
    launch(BENCH_KERNEL(blur), per_pixel(side), image, weights, out, side);
  }

  static void matmul(const Floats& a, const Floats& b, const Floats& out, int n) {
    int tiles = n / matmul_tile;
    launch(BENCH_KERNEL(matmul), Shape{{tiles, tiles}, {matmul_tile, matmul_tile}}, a, b, out, n);
  }

  static void reduction(const Floats& values, const Floats& total, int n) {
    clear(total);
    launch(BENCH_KERNEL(reduction), whole_blocks(striding_blocks), values, total, n);
  }

  static void scan(const Ints& values, const Ints& out, const std::vector<Ints>& totals, int n,
                   std::size_t level = 0) {
    launch(BENCH_KERNEL(scan_blocks), per_item(n), values, out, totals[level], n);
    if (n <= block_size) return;
    scan(totals[level], totals[level], totals, blocks_for(n, block_size), level + 1);
    launch(BENCH_KERNEL(scan_add), per_item(n), out, totals[level], n);
  }

  static void histogram(const Bytes& bytes, const Ints& bins, int n) {
    clear(bins);
    launch(BENCH_KERNEL(histogram), whole_blocks(striding_blocks), bytes, bins, n);
  }

  static void nbody(const Floats& bodies, const Floats& velocity, const Floats& next, float step,
                    int n) {
    launch(BENCH_KERNEL(nbody), per_item(n), bodies, velocity, next, step, n);
  }

  static void mandelbrot(const Ints& counts, int side, int limit) {
    launch(BENCH_KERNEL(mandelbrot), per_pixel(side), counts, side, limit);
  }

  static void sparse_product(const Ints& starts, const Ints& columns, const Floats& values,
                             const Floats& x, const Floats& out, int rows) {
    launch(BENCH_KERNEL(sparse_product), per_item(rows), starts, columns, values, x, out, rows);
  }

  static void transpose(const Floats& matrix, const Floats& out, int side) {
    int tiles = side / transpose_tile;
    Shape shape = {{tiles, tiles}, {transpose_tile, transpose_rows}};
    launch(BENCH_KERNEL(transpose), shape, matrix, out, side);
  }

  static void sort(const Ints& keys, const Ints& out, int n) {
    launch(BENCH_KERNEL(sort_blocks), per_item(n), keys, out, 2, block_size);
    for (int length = 2 * block_size; length <= n; length *= 2) {
      for (int stride = length / 2; stride >= block_size; stride /= 2) {
        launch(BENCH_KERNEL(sort_step), per_item(n), out, length, stride);
      }
      launch(BENCH_KERNEL(sort_blocks), per_item(n), out, out, length, length);
    }
  }

  static void transcendental(const Floats& u, const Floats& v, const Floats& out, int n) {
    launch(BENCH_KERNEL(transcendental), per_item(n), u, v, out, n);
  }

  static void nbody_naive(const Floats& position, const Floats& mass, const Floats& out, int n) {
    launch(BENCH_KERNEL(nbody_naive), per_item(n, body_block_size), position, mass, out, n);
  }

  static void nbody_tiled(const Floats& position, const Floats& mass, const Floats& out, int n) {
    launch(BENCH_KERNEL(nbody_tiled), per_item(n, body_block_size), position, mass, out, n);
  }

  static void stencil(const Floats& u, const Floats& k, const Floats& next, int n) {
    launch(BENCH_KERNEL(stencil), per_pixel(n, n), u, k, next, n);
  }

  static void warp(const Floats& image, const Floats& points, const Floats& out, int channels,
                   int size, int side) {
    launch(BENCH_KERNEL(warp), per_pixel(side), image, points, out, channels, size, side);
  }

  static void raymarch(const Floats& volume, const Floats& direction, const Floats& out, int size,
                       int side, int steps) {
    launch(BENCH_KERNEL(raymarch), per_pixel(side), volume, direction, out, size, side, steps);
  }

  static void black_scholes(const Floats& spot, float rate, float volatility, const Floats& strike,
                            const Floats& years, const Floats& price, int n) {
    launch(BENCH_KERNEL(black_scholes), per_item(n), spot, rate, volatility, strike, years, price,
           n);
  }

  static void softmax(const Floats& x, const Floats& y, int rows, int columns) {
    launch(BENCH_KERNEL(softmax), whole_blocks(rows), x, y, columns);
  }

  static void splat_axes(const Floats& scale, const Floats& angle, const Floats& axes, int n) {
    launch(BENCH_KERNEL(splat_axes), per_item(n), scale, angle, axes, n);
  }

  static void splat(const Floats& mean, const Floats& axes, const Floats& colour,
                    const Floats& opacity, const Floats& image, int n, int side) {
    launch(BENCH_KERNEL(splat), per_pixel(side), mean, axes, colour, opacity, image, n, side);
  }
};

}  // namespace bench
