// The computations of classic_kernels.cuh, as a CPU programmer writes them.
// Blocked loops have no remainders: the sizes in common/workloads.h are multiples of the blocks.
#pragma once

#include <omp.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "../common/shapes.h"
#include "gravity.h"
#include "vectors.h"

namespace bench::openmp {

struct Classic {
  static void saxpy(float scale, const float* x, const float* y, float* out, int n) {
#pragma omp parallel for simd
    for (int i = 0; i < n; ++i) out[i] = scale * x[i] + y[i];
  }

  static void blur(const float* image, const float* weights, float* out, int side) {
    constexpr int taps = 2 * blur_radius + 1;
#pragma omp parallel for
    for (int y = 0; y < side; ++y) {
      float weight[taps * taps];
      std::copy_n(weights, taps * taps, weight);
      const float* rows[taps];
      for (int j = 0; j < taps; ++j) {
        rows[j] = image + std::clamp(y + j - blur_radius, 0, side - 1) * side;
      }
      auto pixel = [&](int x, auto column_of) {
        float sum = 0;
#pragma GCC unroll 25
        for (int k = 0; k < taps * taps; ++k) {
          sum += weight[k] * rows[k / taps][column_of(x + k % taps - blur_radius)];
        }
        return sum;
      };
      float* line = out + y * side;
#pragma omp simd
      for (int x = blur_radius; x < side - blur_radius; ++x) {
        line[x] = pixel(x, [](int column) { return column; });
      }
      for (int edge = 0; edge < blur_radius; ++edge) {
        for (int x : {edge, side - 1 - edge}) {
          line[x] = pixel(x, [&](int column) { return std::clamp(column, 0, side - 1); });
        }
      }
    }
  }

  // A tile of sums stays in registers while it runs down a packed panel of b.
  static void matmul(const float* a, const float* b, float* out, int n) {
    constexpr int height = lanes == 16 ? 8 : 4, vectors = 2, width = vectors * lanes;
#pragma omp parallel
    {
      std::vector<FloatVector> panel(n * vectors);
      int packed = -1;
#pragma omp for collapse(2)
      for (int left = 0; left < n; left += width) {
        for (int top = 0; top < n; top += height) {
          if (std::exchange(packed, left) != left) {
            for (int k = 0; k < n; ++k)
              std::memcpy(&panel[k * vectors], b + k * n + left, width * sizeof(float));
          }
          FloatVector sums[height][vectors] = {};
          for (int k = 0; k < n; ++k) {
            for (int i = 0; i < height; ++i) {
              for (int j = 0; j < vectors; ++j) {
                sums[i][j] += a[(top + i) * n + k] * panel[k * vectors + j];
              }
            }
          }
          for (int i = 0; i < height; ++i) {
            for (int j = 0; j < vectors; ++j)
              store(out + (top + i) * n + left + j * lanes, sums[i][j]);
          }
        }
      }
    }
  }

  // Short float sums added in double, which keeps the accuracy of the GPU's tree.
  static void reduction(const float* values, float* total, int n) {
    constexpr int chunk = 4096;
    double sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (int start = 0; start < n; start += chunk) {
      sum += std::accumulate(values + start, values + std::min(start + chunk, n), 0.0f);
    }
    *total = static_cast<float>(sum);
  }

  // Each thread sums its share, then scans it from the total of the shares before.
  template <class Scratch>
  static void scan(const int* values, int* out, const Scratch& /*totals*/, int n) {
    std::vector<int> totals(omp_get_max_threads());
#pragma omp parallel
    {
      int thread = omp_get_thread_num(), share = blocks_for(n, omp_get_num_threads());
      int begin = std::min(thread * share, n), end = std::min(begin + share, n);
      totals[thread] = std::accumulate(values + begin, values + end, 0);
#pragma omp barrier
      int sum = std::accumulate(totals.begin(), totals.begin() + thread, 0);
#pragma omp simd reduction(inscan, + : sum)
      for (int i = begin; i < end; ++i) {
        sum += values[i];
#pragma omp scan inclusive(sum)
        out[i] = sum;
      }
    }
  }

  // Several tables, so that neighbouring equal bytes do not wait for each other.
  static void histogram(const unsigned char* bytes, int* bins, int n) {
    constexpr int tables = 4;
    std::fill_n(bins, bin_count, 0);
#pragma omp parallel reduction(+ : bins[ : bin_count])
    {
      int counts[tables][bin_count] = {};
#pragma omp for nowait
      for (int i = 0; i < n; i += tables) {
        for (int table = 0; table < tables; ++table) ++counts[table][bytes[i + table]];
      }
      for (const auto& table : counts) {
        for (int bin = 0; bin < bin_count; ++bin) bins[bin] += table[bin];
      }
    }
  }

  static void nbody(const float* bodies, const float* velocity, float* next, float step, int n) {
    gravity(bodies, 4, bodies + 3, 4, n, [=](int i, float x, float y, float z) {
      const float pull[] = {x, y, z, 0};
      for (int k = 0; k < 4; ++k) next[4 * i + k] = velocity[4 * i + k] + step * pull[k];
    });
  }

  // Two vectors at once hide the recurrence's latency; the exit is tested every few steps.
  static void mandelbrot(int* counts, int side, int limit) {
    constexpr int vectors = 2, burst = 4;
#pragma omp parallel for schedule(dynamic, 4)
    for (int row = 0; row < side; ++row) {
      float imaginary = -1.5f + 3.0f * row / side;
      for (int left = 0; left < side; left += vectors * lanes) {
        FloatVector real[vectors], x[vectors] = {}, y[vectors] = {};
        IntVector count[vectors] = {}, inside[vectors];
        for (int j = 0; j < vectors; ++j) {
          auto column = __builtin_convertvector(lane_numbers() + left + j * lanes, FloatVector);
          real[j] = -2.0f + 3.0f / side * column;
          inside[j] = ~IntVector{};
        }
        for (int done = 0; done < limit && any(inside[0] | inside[1]); done += burst) {
#pragma GCC unroll 8
          for (int k = 0; k < burst * vectors; ++k) {
            int j = k % vectors;
            inside[j] &= x[j] * x[j] + y[j] * y[j] <= 4.0f;
            count[j] -= inside[j];
            FloatVector next_x = x[j] * x[j] - y[j] * y[j] + real[j];
            y[j] = 2.0f * x[j] * y[j] + imaginary;
            x[j] = next_x;
          }
        }
        for (int j = 0; j < vectors; ++j) store(counts + row * side + left + j * lanes, count[j]);
      }
    }
  }

  static void sparse_product(const int* starts, const int* columns, const float* values,
                             const float* x, float* out, int rows) {
#pragma omp parallel for
    for (int row = 0; row < rows; ++row) {
      float sum = 0;
      // Rows this short are faster without gathers and their remainder loops.
#pragma omp simd simdlen(1) reduction(+ : sum)
      for (int k = starts[row]; k < starts[row + 1]; ++k) sum += values[k] * x[columns[k]];
      out[row] = sum;
    }
  }

  // Squares of vectors are transposed in registers by repeated interleaving.
  static void transpose(const float* matrix, float* out, int side) {
    constexpr int block = 64;
    const IntVector zip = lane_numbers() / 2 + lane_numbers() % 2 * lanes;
#pragma omp parallel for collapse(2)
    for (int top = 0; top < side; top += block) {
      for (int left = 0; left < side; left += block) {
        for (int x = left; x < left + block; x += lanes) {
          for (int y = top; y < top + block; y += lanes) {
            FloatVector rows[lanes], zipped[lanes];
            for (int i = 0; i < lanes; ++i) rows[i] = load(matrix + (y + i) * side + x);
#pragma GCC unroll 4
            for (int round = 1; round < lanes; round *= 2) {
              for (int i = 0; i < lanes / 2; ++i) {
                zipped[2 * i] = __builtin_shuffle(rows[i], rows[i + lanes / 2], zip);
                zipped[2 * i + 1] =
                    __builtin_shuffle(rows[i], rows[i + lanes / 2], zip + lanes / 2);
              }
              std::copy_n(zipped, lanes, rows);
            }
            for (int i = 0; i < lanes; ++i) store(out + (x + i) * side + y, rows[i]);
          }
        }
      }
    }
  }

  // The same network, with short strides done a cache-sized chunk at a time.
  static void sort(const int* keys, int* out, int n) {
    constexpr int chunk = 4096;
#pragma omp parallel
    {
#pragma omp for
      for (int start = 0; start < n; start += chunk) {
        std::copy_n(keys + start, chunk, out + start);
        for (int length = 2; length <= chunk; length *= 2) merge(out, start, chunk, length);
      }
      for (int length = 2 * chunk; length <= n; length *= 2) {
        for (int stride = length / 2; stride >= chunk; stride /= 2) {
#pragma omp for
          for (int pair = 0; pair < n / 2; pair += lanes) exchange(out, pair, length, stride);
        }
#pragma omp for
        for (int start = 0; start < n; start += chunk) merge(out, start, chunk, length);
      }
    }
  }

  static void transcendental(const float* u, const float* v, float* out, int n) {
#pragma omp parallel for simd
    for (int i = 0; i < n; ++i) {
      float logarithm = std::log(u[i]);
      float normal = std::sqrt(-2 * logarithm) * std::cos(6.2831853f * v[i]);
      out[i] =
          std::exp(-0.5f * normal * normal) * std::sin(3 * normal) + std::exp(v[i] * logarithm);
    }
  }

 private:
  // Orders a vector of pairs whose keys are `stride` apart.
  static void exchange(int* keys, int pair, int length, int stride) {
    int i = 2 * pair - (pair & (stride - 1));
    IntVector a = load(keys + i), b = load(keys + i + stride);
    int flip = i & length ? stride : 0;
    store(keys + i + flip, a < b ? a : b);
    store(keys + i + (stride - flip), a < b ? b : a);
  }

  // The steps of merging runs of `length` that stay within `count` keys from `start`.
  static void merge(int* keys, int start, int count, int length) {
    for (int stride = std::min(length, count) / 2; stride >= lanes; stride /= 2) {
      for (int pair = start / 2; pair < (start + count) / 2; pair += lanes) {
        exchange(keys, pair, length, stride);
      }
    }
    for (int i = start; i < start + count; i += lanes) {
      // Complementing the keys of descending runs makes every run ascending.
      IntVector descending = ((lane_numbers() + i) & length) != 0;
      IntVector own = load(keys + i) ^ descending;
#pragma GCC unroll 4
      for (int stride = lanes / 2; stride > 0; stride /= 2) {
        if (stride >= length) continue;
        IntVector other = __builtin_shuffle(own, lane_numbers() ^ stride);
        IntVector low = own < other ? own : other, high = own < other ? other : own;
        own = (lane_numbers() & stride) != 0 ? high : low;
      }
      store(keys + i, own ^ descending);
    }
  }
};

}  // namespace bench::openmp
