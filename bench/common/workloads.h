// The sizes and inputs of every workload, for any implementation.
//
// An implementation has `Buffer<T>` (made from a size or a vector; copies share the memory; has
// `download()`), `wait()`, and a static function for each workload. A buffer made from a size holds
// bytes of 0xff, so that an unwritten result shows.
#pragma once

#include <functional>
#include <vector>

#include "digest.h"
#include "inputs.h"
#include "shapes.h"

namespace bench {

enum class SizeClass { cpu, gpu };

constexpr double exact = 0;
constexpr double rounding = 1e-4;

struct Workload {
  std::function<void()> run;  // gives the same result however often it is called
  std::function<Digest()> digest;
  double tolerance;  // relative to the result's norm
};

template <class Implementation>
class Workloads {
 public:
  struct Entry {
    const char* name;
    Workload (Workloads::*make)();
  };

  static std::vector<Entry> entries() {
    return {{"saxpy", &Workloads::saxpy},
            {"blur", &Workloads::blur},
            {"matmul", &Workloads::matmul},
            {"reduction", &Workloads::reduction},
            {"scan", &Workloads::scan},
            {"histogram", &Workloads::histogram},
            {"nbody", &Workloads::nbody},
            {"mandelbrot", &Workloads::mandelbrot},
            {"sparse_product", &Workloads::sparse_product},
            {"transpose", &Workloads::transpose},
            {"sort", &Workloads::sort},
            {"transcendental", &Workloads::transcendental},
            {"nbody_naive", &Workloads::nbody_naive},
            {"nbody_tiled", &Workloads::nbody_tiled},
            {"stencil", &Workloads::stencil},
            {"warp", &Workloads::warp},
            {"raymarch", &Workloads::raymarch},
            {"black_scholes", &Workloads::black_scholes},
            {"softmax", &Workloads::softmax},
            {"splat", &Workloads::splat}};
  }

  explicit Workloads(SizeClass size_class) : size_class_(size_class) {}

 private:
  using Floats = typename Implementation::template Buffer<float>;
  using Ints = typename Implementation::template Buffer<int>;
  using Bytes = typename Implementation::template Buffer<unsigned char>;

  int size(int cpu, int gpu) const { return size_class_ == SizeClass::cpu ? cpu : gpu; }

  Floats uniform(double low, double high, int count) {
    return Floats(random_.uniform(low, high, count));
  }

  template <class Result, class Run>
  static Workload workload(Result result, double tolerance, Run run) {
    return {run, [result] { return digest_of(result.download()); }, tolerance};
  }

  // ---- classic_kernels.cuh

  Workload saxpy() {
    int n = size(1 << 24, 1 << 25);
    Floats x = uniform(-1, 1, n), y = uniform(-1, 1, n), out(n);
    return workload(out, rounding, [=] { Implementation::saxpy(1.5f, x, y, out, n); });
  }

  Workload blur() {
    int side = size(3072, 6144), taps = 2 * blur_radius + 1;
    Floats image = uniform(0, 1, side * side), weights = uniform(0.02, 0.06, taps * taps);
    Floats out(side * side);
    return workload(out, rounding, [=] { Implementation::blur(image, weights, out, side); });
  }

  Workload matmul() {
    int n = size(640, 2048);
    Floats a = uniform(-1, 1, n * n), b = uniform(-1, 1, n * n), out(n * n);
    return workload(out, rounding, [=] { Implementation::matmul(a, b, out, n); });
  }

  Workload reduction() {
    int n = size(1 << 25, 1 << 26);
    Floats values = uniform(0, 1, n), total(1);
    return workload(total, rounding, [=] { Implementation::reduction(values, total, n); });
  }

  Workload scan() {
    int n = size(1 << 23, 1 << 24);
    Ints values(random_.integers(1, 16, n)), out(n);
    std::vector<Ints> totals;  // of each level's blocks
    for (int count = n; count > 1;) {
      count = blocks_for(count, block_size);
      totals.emplace_back(count);
    }
    return workload(out, exact, [=] { Implementation::scan(values, out, totals, n); });
  }

  Workload histogram() {
    int n = size(1 << 24, 1 << 27);
    Bytes bytes(random_.integers<unsigned char>(0, bin_count, n));
    Ints bins(bin_count);
    return workload(bins, exact, [=] { Implementation::histogram(bytes, bins, n); });
  }

  Workload nbody() {
    int n = size(6144, 32768);
    Floats bodies = uniform(0, 2, 4 * n), velocity = uniform(-1, 1, 4 * n), next(4 * n);
    return workload(next, rounding,
                    [=] { Implementation::nbody(bodies, velocity, next, 0.001f, n); });
  }

  Workload mandelbrot() {
    int side = size(1024, 4096), limit = 256;
    Ints counts(side * side);
    // Orbits near the boundary are chaotic: their counts depend on which operations are fused.
    constexpr double chaos = 3e-2;
    return workload(counts, chaos, [=] { Implementation::mandelbrot(counts, side, limit); });
  }

  Workload sparse_product() {
    int rows = size(1 << 19, 1 << 21);
    SparsePattern pattern = banded_pattern(random_, rows);
    Ints starts(pattern.starts), columns(pattern.columns);
    Floats values = uniform(-1, 1, pattern.starts.back()), x = uniform(-1, 1, rows), out(rows);
    return workload(out, rounding,
                    [=] { Implementation::sparse_product(starts, columns, values, x, out, rows); });
  }

  Workload transpose() {
    int side = size(4096, 6144);
    Floats matrix = uniform(-1, 1, side * side), out(side * side);
    return workload(out, rounding, [=] { Implementation::transpose(matrix, out, side); });
  }

  Workload sort() {
    int n = size(1 << 19, 1 << 22);
    Ints keys(random_.integers(1, 1 << 30, n)), out(n);
    return workload(out, exact, [=] { Implementation::sort(keys, out, n); });
  }

  Workload transcendental() {
    int n = size(1 << 22, 1 << 25);
    Floats u = uniform(0, 1, n), v = uniform(0, 1, n), out(n);
    return workload(out, rounding, [=] { Implementation::transcendental(u, v, out, n); });
  }

  // ---- gradient_kernels.cuh, whose kFullSize gives the GPU sizes

  template <class Accelerate>
  Workload accelerations(Accelerate accelerate) {
    int n = size(6144, 16384);
    Floats position = uniform(-1, 1, 3 * n), mass = uniform(0.5, 1.5, n), out(3 * n);
    return workload(out, rounding, [=] { accelerate(position, mass, out, n); });
  }

  Workload nbody_naive() { return accelerations(Implementation::nbody_naive); }

  Workload nbody_tiled() { return accelerations(Implementation::nbody_tiled); }

  Workload stencil() {
    int n = size(224, 256), count = n * n * n;
    Floats u = uniform(0, 1, count), k = uniform(0, 1, count), next(count);
    return workload(next, rounding, [=] { Implementation::stencil(u, k, next, n); });
  }

  Workload warp() {
    int channels = 4, source = size(512, 2048), side = size(1024, 4096);
    Floats image = uniform(0, 1, channels * source * source), points(rippled_points(side));
    Floats out(channels * side * side);
    // A coordinate's rounding is magnified by the side of the image.
    return workload(out, 10 * rounding,
                    [=] { Implementation::warp(image, points, out, channels, source, side); });
  }

  Workload raymarch() {
    int voxels = size(64, 128), side = size(192, 512), steps = size(96, 256);
    Floats volume = uniform(0, 1, voxels * voxels * voxels), direction(ray_directions(side));
    Floats out(side * side);
    return workload(out, rounding,
                    [=] { Implementation::raymarch(volume, direction, out, voxels, side, steps); });
  }

  Workload black_scholes() {
    int n = size(1 << 22, 1 << 24);
    Floats spot = uniform(50, 150, n), strike = uniform(50, 150, n), years = uniform(0.25, 2, n);
    Floats price(n);
    return workload(price, rounding, [=] {
      Implementation::black_scholes(spot, 0.03f, 0.3f, strike, years, price, n);
    });
  }

  Workload softmax() {
    int rows = size(2048, 16384), columns = 4096;
    Floats x = uniform(-4, 4, rows * columns), y(rows * columns);
    return workload(y, rounding, [=] { Implementation::softmax(x, y, rows, columns); });
  }

  Workload splat() {
    int n = size(384, 4096), side = size(256, 512);
    double pixel = 512.0 / side;  // a Gaussian covers as many pixels at every size
    Floats mean = uniform(-1, 1, 2 * n), scale = uniform(0.01 * pixel, 0.04 * pixel, 2 * n);
    Floats angle = uniform(0, 3.14159265, n), colour = uniform(0, 1, 3 * n);
    Floats opacity = uniform(0, 1, n), axes(4 * n), image(3 * side * side);
    return workload(image, rounding, [=] {
      Implementation::splat_axes(scale, angle, axes, n);
      Implementation::splat(mean, axes, colour, opacity, image, n, side);
    });
  }

  SizeClass size_class_;
  Random random_;
};

}  // namespace bench
