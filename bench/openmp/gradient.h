// The computations of gradient_kernels.cuh, as a CPU programmer writes them.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "gravity.h"

namespace bench::openmp {

struct Gradient {
  static void nbody_naive(const float* position, const float* mass, float* out, int n) {
    gravity(position, 3, mass, 1, n, [=](int i, float x, float y, float z) {
      out[3 * i] = x;
      out[3 * i + 1] = y;
      out[3 * i + 2] = z;
    });
  }

  // The bodies fit in the cache, so tiles have nothing to add.
  static constexpr auto nbody_tiled = nbody_naive;

  static void stencil(const float* u, const float* k, float* next, int n) {
#pragma omp parallel for collapse(2)
    for (int z = 0; z < n; ++z) {
      for (int y = 0; y < n; ++y) {
        auto line = [=](int layer, int row) {
          return u + ((layer + n) % n * n + (row + n) % n) * n;
        };
        const float *own = line(z, y), *north = line(z, y - 1), *south = line(z, y + 1);
        const float *below = line(z - 1, y), *above = line(z + 1, y), *rate = k + (own - u);
        float* out = next + (own - u);
        auto update = [=](int x, int west, int east) {
          float neighbours = own[west] + own[east] + north[x] + south[x] + below[x] + above[x];
          out[x] = own[x] + 0.1f * rate[x] * (neighbours - 6 * own[x]);
        };
        update(0, n - 1, 1);
#pragma omp simd
        for (int x = 1; x < n - 1; ++x) update(x, x - 1, x + 1);
        update(n - 1, n - 2, 0);
      }
    }
  }

  // A row's indices and weights are found once, and serve every channel.
  static void warp(const float* image, const float* points, float* out, int channels, int size,
                   int side) {
#pragma omp parallel
    {
      std::vector<int> corner(side);
      std::vector<float> left(side), right(side), top(side), bottom(side);
#pragma omp for
      for (int row = 0; row < side; ++row) {
        const float* point = points + 2 * row * side;
#pragma omp simd
        for (int i = 0; i < side; ++i) {
          int x = cell(point[2 * i], size, left[i], right[i]);
          int y = cell(point[2 * i + 1], size, top[i], bottom[i]);
          corner[i] = y * size + x;
        }
        for (int channel = 0; channel < channels; ++channel) {
          const float *upper = image + channel * size * size, *lower = upper + size;
          float* line = out + (channel * side + row) * side;
#pragma omp simd
          for (int i = 0; i < side; ++i) {
            int at = corner[i];
            line[i] = top[i] * (left[i] * upper[at] + right[i] * upper[at + 1]) +
                      bottom[i] * (left[i] * lower[at] + right[i] * lower[at + 1]);
          }
        }
      }
    }
  }

  // A row of rays advances together, so that the rays fill the lanes.
  static void raymarch(const float* volume, const float* direction, float* out, int size, int side,
                       int steps) {
    const float step = 2.0f / steps;
#pragma omp parallel for
    for (int row = 0; row < side; ++row) {
      const float* ray = direction + 3 * row * side;
      float* light = out + row * side;
      std::fill_n(light, side, 0.0f);
      std::vector<float> transmittance(side, 1.0f);
      for (int k = 0; k < steps; ++k) {
        float t = 2 + (k + 0.5f) * step;
#pragma omp simd
        for (int i = 0; i < side; ++i) {
          float density =
              trilinear(volume, size, t * ray[3 * i], t * ray[3 * i + 1], t * ray[3 * i + 2] - 3);
          float passed = std::exp(-2 * step * density);
          light[i] += density * (1 - passed) * transmittance[i];
          transmittance[i] *= passed;
        }
      }
    }
  }

  static void black_scholes(const float* spot, float rate, float volatility, const float* strike,
                            const float* years, float* price, int n) {
#pragma omp parallel for simd
    for (int i = 0; i < n; ++i) {
      float s = spot[i], k = strike[i], t = years[i];
      float spread = volatility * std::sqrt(t);
      float d1 = (std::log(s / k) + (rate + 0.5f * volatility * volatility) * t) / spread;
      price[i] = s * normal_cdf(d1) - k * std::exp(-rate * t) * normal_cdf(d1 - spread);
    }
  }

  static void softmax(const float* x, float* y, int rows, int columns) {
#pragma omp parallel for
    for (int row = 0; row < rows; ++row) {
      const float* in = x + row * columns;
      float* out = y + row * columns;
      float largest = in[0], sum = 0;
      for (int j = 0; j < columns; ++j) largest = std::fmax(largest, in[j]);
#pragma omp simd reduction(+ : sum)
      for (int j = 0; j < columns; ++j) sum += out[j] = std::exp(in[j] - largest);
      float scale = 1 / sum;
      for (int j = 0; j < columns; ++j) out[j] *= scale;
    }
  }

  static void splat_axes(const float* scale, const float* angle, float* axes, int n) {
    for (int g = 0; g < n; ++g) {
      float c = std::cos(angle[g]), s = std::sin(angle[g]);
      axes[4 * g] = c / scale[2 * g];
      axes[4 * g + 1] = s / scale[2 * g];
      axes[4 * g + 2] = -s / scale[2 * g + 1];
      axes[4 * g + 3] = c / scale[2 * g + 1];
    }
  }

  static void splat(const float* mean, const float* axes, const float* colour, const float* opacity,
                    float* image, int n, int side) {
#pragma omp parallel for
    for (int row = 0; row < side; ++row) {
      std::vector<float> red(side), green(side), blue(side);
      const float pixel = 2.0f / side, y = (row + 0.5f) * pixel - 1;
      for (int g = 0; g < n; ++g) {
        const float *axis = axes + 4 * g, *tint = colour + 3 * g;
        const float left = 0.5f * pixel - 1 - mean[2 * g], dy = y - mean[2 * g + 1];
        const float u0 = left * axis[0] + dy * axis[1], du = pixel * axis[0];
        const float v0 = left * axis[2] + dy * axis[3], dv = pixel * axis[2];
        const float r = opacity[g] * tint[0], gr = opacity[g] * tint[1], b = opacity[g] * tint[2];
#pragma omp simd
        for (int i = 0; i < side; ++i) {
          float u = u0 + i * du, v = v0 + i * dv;
          // libmvec falls back to scalar code where exp underflows.
          float weight = std::exp(std::fmax(-0.5f * (u * u + v * v), -60.0f));
          red[i] += weight * r;
          green[i] += weight * gr;
          blue[i] += weight * b;
        }
      }
      for (int i = 0; i < side; ++i) {
        float* out = image + 3 * (row * side + i);
        out[0] = red[i];
        out[1] = green[i];
        out[2] = blue[i];
      }
    }
  }

 private:
  // The first of the two cells to read for coordinate p, and their weights. Both cells are inside
  // the grid and the weights fall to zero beyond it, so that no load needs a test.
  static int cell(float p, int size, float& first_weight, float& second_weight) {
    float index = ((p + 1) * size - 1) * 0.5f;
    int first = static_cast<int>(std::fmin(std::fmax(index, 0.0f), size - 2.0f));
    first_weight = std::fmax(1 - std::abs(index - first), 0.0f);
    second_weight = std::fmax(1 - std::abs(index - first - 1), 0.0f);
    return first;
  }

  static float trilinear(const float* volume, int size, float x, float y, float z) {
    float left, right, top, bottom, front, back;
    int corner = (cell(z, size, front, back) * size + cell(y, size, top, bottom)) * size +
                 cell(x, size, left, right);
    auto line = [=](int at) { return left * volume[at] + right * volume[at + 1]; };
    auto plane = [=](int at) { return top * line(at) + bottom * line(at + size); };
    return front * plane(corner) + back * plane(corner + size * size);
  }

  // The usual five-term approximation, good to 1e-7: libmvec has no erff before glibc 2.35.
  static float normal_cdf(float x) {
    float t = 1 / (1 + 0.2316419f * std::abs(x));
    float series = 0.31938153f + t * (-0.356563782f +
                                      t * (1.781477937f + t * (-1.821255978f + t * 1.330274429f)));
    float tail = 0.39894228f * std::exp(-0.5f * x * x) * t * series;
    return x > 0 ? 1 - tail : tail;
  }
};

}  // namespace bench::openmp
