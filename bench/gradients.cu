// Checks and times `cuvee::backward` on unmodified kernels beside hand-written backward kernels.
//
//   cuvee run bench/gradients.cu -- [--size small|medium|full] [WORKLOAD...]

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cuvee/grad.hpp>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/cuda_check.h"
#include "common/inputs.h"
#include "common/timing.h"
#include "gradient_kernels.cuh"
#include "gradients_by_hand.cuh"

using bench::check;
using bench::Random;
using cuvee::wrt;

constexpr Sizes medium_size = {6144, 224, 4, 512, 1024, 64, 192, 96, 1 << 22, 2048, 4096, 384, 256};
constexpr double tolerance = 1e-3;

// Floats on the device, at first zero. Copies share the memory.
class Floats {
 public:
  explicit Floats(size_t size) : size_(size) {
    float* data = nullptr;
    check(cudaMalloc(&data, bytes()));
    data_.reset(data, [](float* pointer) { cudaFree(pointer); });
    clear();
  }

  Floats(const std::vector<float>& values) : Floats(values.size()) {
    check(cudaMemcpy(data(), values.data(), bytes(), cudaMemcpyHostToDevice));
  }

  template <class T = float>
  T* data() const {
    return reinterpret_cast<T*>(data_.get());
  }
  size_t bytes() const { return size_ * sizeof(float); }
  void clear() const { check(cudaMemsetAsync(data(), 0, bytes())); }

  std::vector<float> download() const {
    std::vector<float> values(size_);
    check(cudaMemcpy(values.data(), data(), bytes(), cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  size_t size_;
  std::shared_ptr<float> data_;
};

struct Variable {
  Variable(const std::vector<float>& values) : value(values), shadow(values.size()) {}
  explicit Variable(size_t size) : value(size), shadow(size) {}

  float* data() const { return value.data(); }
  auto paired() const { return wrt(value.data(), shadow.data()); }

  Floats value, shadow;
};

struct Workload {
  Variable result;
  std::vector<Floats> gradients;
  std::vector<Floats> accumulated;  // the gradients that `by_hand` adds to, and so has to clear
  std::function<void()> forward, by_hand, generated;
};

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), Launch shape, Arguments... arguments) {
  kernel<<<shape.grid, shape.block>>>(arguments...);
}

template <class Kernel, class... Arguments>
void launch_backward(Kernel kernel, Launch shape, Arguments... arguments) {
  cuvee::backward(kernel, {shape.grid, shape.block}, arguments...);
}

template <auto Kernel>
Workload make_nbody(const Sizes& sizes, Random& random) {
  const int n = sizes.bodies;
  const Variable position = random.uniform(-1, 1, 3 * n), mass = random.uniform(0.5, 1.5, n);
  const Variable out(3 * n);
  const Launch shape = per_item(n, kBodyBlock);
  return {
      out,
      {position.shadow, mass.shadow},
      {position.shadow, mass.shadow},
      [=] { launch(Kernel, shape, position.data(), mass.data(), out.data(), n); },
      [=] {
        launch(nbody_backward, {dim3(shape.grid.x, 32), shape.block}, position.data(), mass.data(),
               out.shadow.data<float3>(), position.shadow.data(), mass.shadow.data(), n);
      },
      [=] { launch_backward(Kernel, shape, position.paired(), mass.paired(), out.paired(), n); }};
}

Workload make_stencil(const Sizes& sizes, Random& random) {
  const int n = sizes.cells, count = n * n * n;
  const Variable u = random.uniform(0, 1, count), k = random.uniform(0, 1, count), next(count);
  const Launch shape = per_pixel(n, n);
  return {next,
          {u.shadow, k.shadow},
          {},
          [=] { launch(stencil, shape, u.data(), k.data(), next.data(), n); },
          [=] {
            launch(stencil_backward, shape, u.data(), k.data(), next.shadow.data(), u.shadow.data(),
                   k.shadow.data(), n);
          },
          [=] { launch_backward(stencil, shape, u.paired(), k.paired(), next.paired(), n); }};
}

Workload make_warp(const Sizes& sizes, Random& random) {
  const int channels = sizes.channels, size = sizes.image, side = sizes.warped;
  const Variable image = random.uniform(0, 1, channels * size * size);
  const Variable points = bench::rippled_points(side), out(channels * side * side);
  const Launch shape = per_pixel(side);
  return {
      out,
      {image.shadow, points.shadow},
      {image.shadow},
      [=] { launch(warp, shape, image.data(), points.data(), out.data(), channels, size, side); },
      [=] {
        launch(warp_backward, shape, image.data(), points.value.data<float2>(), out.shadow.data(),
               image.shadow.data(), points.shadow.data<float2>(), channels, size, side);
      },
      [=] {
        launch_backward(warp, shape, image.paired(), points.paired(), out.paired(), channels, size,
                        side);
      }};
}

Workload make_raymarch(const Sizes& sizes, Random& random) {
  const int size = sizes.voxels, side = sizes.rays, steps = sizes.steps;
  const Variable volume = random.uniform(0, 1, size * size * size), out(side * side);
  const Floats rays = bench::ray_directions(side);
  const Launch shape = per_pixel(side);
  return {
      out,
      {volume.shadow},
      {volume.shadow},
      [=] { launch(raymarch, shape, volume.data(), rays.data(), out.data(), size, side, steps); },
      [=] {
        launch(raymarch_backward, shape, volume.data(), rays.data(), out.data(), out.shadow.data(),
               volume.shadow.data(), size, side, steps);
      },
      [=] {
        launch_backward(raymarch, shape, volume.paired(), rays.data(), out.paired(), size, side,
                        steps);
      }};
}

Workload make_black_scholes(const Sizes& sizes, Random& random) {
  const int n = sizes.options;
  constexpr float rate = 0.03f, volatility = 0.3f;
  const Variable spot = random.uniform(50, 150, n), price(n);
  const Floats strike = random.uniform(50, 150, n), years = random.uniform(0.25, 2, n);
  const Floats d_rate(1), d_volatility(1);
  return {price,
          {spot.shadow, d_rate, d_volatility},
          {d_rate, d_volatility},
          [=] {
            launch(black_scholes, per_item(n), spot.data(), rate, volatility, strike.data(),
                   years.data(), price.data(), n);
          },
          [=] {
            launch(black_scholes_backward, per_item(blocks_for(n, 8)), spot.data(), rate,
                   volatility, strike.data(), years.data(), price.shadow.data(), spot.shadow.data(),
                   d_rate.data(), d_volatility.data(), n);
          },
          [=] {
            launch_backward(black_scholes, per_item(n), spot.paired(), wrt(rate, d_rate.data()),
                            wrt(volatility, d_volatility.data()), strike.data(), years.data(),
                            price.paired(), n);
          }};
}

Workload make_softmax(const Sizes& sizes, Random& random) {
  const int rows = sizes.rows, columns = sizes.columns;
  const Variable x = random.uniform(-4, 4, rows * columns), y(rows * columns);
  return {y,
          {x.shadow},
          {},
          [=] { launch(softmax, per_row(rows), x.data(), y.data(), columns); },
          [=] {
            launch(softmax_backward, per_row(rows), y.value.data<float4>(), y.shadow.data<float4>(),
                   x.shadow.data<float4>(), columns / 4);
          },
          [=] { launch_backward(softmax, per_row(rows), x.paired(), y.paired(), columns); }};
}

Workload make_splat(const Sizes& sizes, Random& random) {
  const int n = sizes.gaussians, side = sizes.pixels;
  const double pixel = 512.0 / side;  // a Gaussian covers as many pixels at every size
  const Variable mean = random.uniform(-1, 1, 2 * n), angle = random.uniform(0, M_PI, n);
  const Variable scale = random.uniform(0.01 * pixel, 0.04 * pixel, 2 * n);
  const Variable colour = random.uniform(0, 1, 3 * n), opacity = random.uniform(0, 1, n);
  const Variable axes(4 * n), image(3 * side * side);
  const std::vector gradients = {mean.shadow, scale.shadow, angle.shadow, colour.shadow,
                                 opacity.shadow};
  return {image,
          gradients,
          gradients,
          [=] {
            launch(splat_axes, per_item(n), scale.data(), angle.data(), axes.data(), n);
            launch(splat, per_pixel(side), mean.data(), axes.data(), colour.data(), opacity.data(),
                   image.data(), n, side);
          },
          [=] {
            const dim3 grid(blocks_for(n, 128), blocks_for(side, 4));
            splat_backward<<<grid, 128, side * sizeof(float4)>>>(
                mean.value.data<float2>(), scale.value.data<float2>(), axes.value.data<float4>(),
                colour.value.data<float3>(), opacity.data(), image.shadow.data<float3>(),
                mean.shadow.data(), scale.shadow.data(), angle.shadow.data(), colour.shadow.data(),
                opacity.shadow.data(), n, side);
          },
          [=] {
            launch_backward(splat, per_pixel(side), mean.paired(), axes.paired(), colour.paired(),
                            opacity.paired(), image.paired(), n, side);
            launch_backward(splat_axes, per_item(n), scale.paired(), angle.paired(), axes.paired(),
                            n);
          }};
}

struct Entry {
  const char* name;
  Workload (*make)(const Sizes&, Random&);
};

const Entry entries[] = {{"nbody_naive", make_nbody<nbody_naive>},
                         {"nbody_tiled", make_nbody<nbody_tiled>},
                         {"stencil", make_stencil},
                         {"warp", make_warp},
                         {"raymarch", make_raymarch},
                         {"black_scholes", make_black_scholes},
                         {"softmax", make_softmax},
                         {"splat", make_splat}};

void finish() {
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());
}

double free_megabytes() {
  size_t free = 0, total = 0;
  check(cudaMemGetInfo(&free, &total));
  return free / 1e6;
}

// Infinite, rather than NaN, if either holds a NaN.
double relative_error(const std::vector<float>& actual, const std::vector<float>& expected) {
  double difference = 0, norm = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    const double gap = actual[i] - expected[i];
    difference += gap * gap;
    norm += double{expected[i]} * expected[i];
  }
  const double error = std::sqrt(difference / norm);
  return std::isnan(error) ? INFINITY : error;
}

// The median time of `call` alone. Samples are queued together, so that a GPU never waits for the
// host in the middle of one.
double event_milliseconds(const std::function<void()>& prepare, const std::function<void()>& call) {
  const auto sample = [&](int count) {
    std::vector<cudaEvent_t> events(2 * count);
    for (cudaEvent_t& event : events) check(cudaEventCreate(&event));
    for (int i = 0; i < count; ++i) {
      prepare();
      check(cudaEventRecord(events[2 * i]));
      call();
      check(cudaEventRecord(events[2 * i + 1]));
    }
    finish();
    std::vector<double> times;
    for (int i = 0; i < count; ++i) {
      float time = 0;
      check(cudaEventElapsedTime(&time, events[2 * i], events[2 * i + 1]));
      times.push_back(time);
    }
    for (cudaEvent_t event : events) check(cudaEventDestroy(event));
    return bench::median(times);
  };
  constexpr double budget_milliseconds = 100;
  return sample(static_cast<int>(std::clamp(budget_milliseconds / sample(2), 3.0, 41.0)));
}

struct Measurement {
  double forward, by_hand, generated, first_call;  // milliseconds
  double extra_megabytes, error;
};

Measurement measure(const Workload& work, Random& random) {
  const Floats& shadow = work.result.shadow;
  const Floats adjoint = random.uniform(-1, 1, shadow.bytes() / sizeof(float));
  // `backward` consumes the result's shadow.
  const auto seed = [&] {
    check(cudaMemcpyAsync(shadow.data(), adjoint.data(), shadow.bytes(), cudaMemcpyDeviceToDevice));
  };
  const auto time_with_clearing = [&](const std::function<void()>& pass) {
    return event_milliseconds(seed, [&] {
      for (const Floats& gradient : work.accumulated) gradient.clear();
      pass();
    });
  };

  Measurement result{};
  result.forward = event_milliseconds(seed, work.forward);
  result.by_hand = time_with_clearing(work.by_hand);
  std::vector<std::vector<float>> expected;
  for (const Floats& gradient : work.gradients) {
    expected.push_back(gradient.download());
    gradient.clear();
  }

  finish();
  const double free_before = free_megabytes();
  result.first_call = bench::batch_milliseconds(1, work.generated, finish);
  result.extra_megabytes = std::max(0.0, free_before - free_megabytes());
  for (size_t i = 0; i < expected.size(); ++i) {
    result.error =
        std::max(result.error, relative_error(work.gradients[i].download(), expected[i]));
  }
  result.generated = time_with_clearing(work.generated);
  return result;
}

// Whether every gradient agrees with the hand-written one.
bool report(const std::vector<Entry>& chosen, const Sizes& sizes) {
  std::printf(
      "| Workload | Forward ms | By hand ms | Backward ms | / by hand | / forward "
      "| First call ms | Extra MB | Error |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|\n");
  double log_over_hand = 0, log_over_forward = 0;
  size_t agreed = 0;
  for (const Entry& entry : chosen) {
    std::printf("| %s ", entry.name);
    std::fflush(stdout);
    try {
      Random random;
      const Measurement row = measure(entry.make(sizes, random), random);
      const double over_hand = row.generated / row.by_hand;
      const double over_forward = row.generated / row.forward;
      const bool agrees = row.error <= tolerance;
      std::printf("| %.3f | %.3f | %.3f | %.2fx | %.2fx | %.0f | %.0f | %.0e%s |\n", row.forward,
                  row.by_hand, row.generated, over_hand, over_forward, row.first_call,
                  row.extra_megabytes, row.error, agrees ? "" : " WRONG");
      if (!agrees) continue;
      log_over_hand += std::log(over_hand);
      log_over_forward += std::log(over_forward);
      ++agreed;
    } catch (const cuvee::Error& error) {
      std::printf("| FAILED: %s |\n", error.what());
    }
  }
  if (agreed > 0) {
    std::printf("| Geometric mean of %zu | | | | %.2fx | %.2fx | | | |\n", agreed,
                std::exp(log_over_hand / agreed), std::exp(log_over_forward / agreed));
  }
  return agreed == chosen.size();
}

int usage() {
  std::fprintf(stderr, "arguments: [--size small|medium|full] [WORKLOAD...]\nworkloads:");
  for (const Entry& entry : entries) std::fprintf(stderr, " %s", entry.name);
  std::fprintf(stderr, "\n");
  return 2;
}

int main(int argc, char** argv) {
  const std::map<std::string, Sizes> sizes = {
      {"small", kSmallSize}, {"medium", medium_size}, {"full", kFullSize}};
  cudaDeviceProp device{};
  check(cudaGetDeviceProperties(&device, 0));
  std::string size = std::string(device.name).find("CPU") == std::string::npos ? "full" : "medium";

  std::vector<Entry> chosen;
  for (int i = 1; i < argc; ++i) {
    const std::string word = argv[i];
    const auto* named = std::ranges::find(entries, word, &Entry::name);
    if (named != std::end(entries)) {
      chosen.push_back(*named);
    } else if (word == "--size" && i + 1 < argc && sizes.contains(argv[i + 1])) {
      size = argv[++i];
    } else {
      return usage();
    }
  }
  if (chosen.empty()) chosen.assign(std::begin(entries), std::end(entries));

  std::printf("%s, %s size\n\n", device.name, size.c_str());
  return report(chosen, sizes.at(size)) ? 0 : 1;
}
