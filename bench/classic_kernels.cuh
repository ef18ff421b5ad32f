// Twelve kinds of kernel as a typical CUDA programmer writes them, tuned to no compiler.
#pragma once

#include <cuda_runtime.h>

#include "common/shapes.h"

using bench::bin_count;
using bench::block_size;
using bench::blur_radius;
using bench::matmul_tile;
using bench::transpose_rows;
using bench::transpose_tile;

// ---- Streaming

__global__ void saxpy(float scale, const float* x, const float* y, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = scale * x[i] + y[i];
}

// ---- Stencil: a 5x5 convolution with clamped edges

__global__ void blur(const float* image, const float* weights, float* out, int side) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= side || y >= side) return;
  float sum = 0;
  for (int dy = -blur_radius; dy <= blur_radius; ++dy) {
    for (int dx = -blur_radius; dx <= blur_radius; ++dx) {
      int row = min(max(y + dy, 0), side - 1);
      int column = min(max(x + dx, 0), side - 1);
      float weight = weights[(dy + blur_radius) * (2 * blur_radius + 1) + dx + blur_radius];
      sum += weight * image[row * side + column];
    }
  }
  out[y * side + x] = sum;
}

// ---- Tiled matrix product; n is a multiple of the tile

__global__ void matmul(const float* a, const float* b, float* out, int n) {
  __shared__ float a_tile[matmul_tile][matmul_tile];
  __shared__ float b_tile[matmul_tile][matmul_tile];
  int x = threadIdx.x, y = threadIdx.y;
  int row = blockIdx.y * matmul_tile + y;
  int column = blockIdx.x * matmul_tile + x;
  float sum = 0;
  for (int start = 0; start < n; start += matmul_tile) {
    a_tile[y][x] = a[row * n + start + x];
    b_tile[y][x] = b[(start + y) * n + column];
    __syncthreads();
    for (int k = 0; k < matmul_tile; ++k) sum += a_tile[y][k] * b_tile[k][x];
    __syncthreads();
  }
  out[row * n + column] = sum;
}

// ---- Reduction: a grid-stride loop, warp shuffles, then one atomic a block

__device__ inline float warp_sum(float value) {
  for (int offset = 16; offset > 0; offset /= 2) {
    value += __shfl_down_sync(0xffffffff, value, offset);
  }
  return value;
}

__global__ void reduction(const float* values, float* total, int n) {
  __shared__ float partial[32];
  float sum = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    sum += values[i];
  }
  int lane = threadIdx.x % 32, warp_index = threadIdx.x / 32;
  sum = warp_sum(sum);
  if (lane == 0) partial[warp_index] = sum;
  __syncthreads();
  if (warp_index == 0) {
    sum = warp_sum(lane < blockDim.x / 32 ? partial[lane] : 0.0f);
    if (lane == 0) atomicAdd(total, sum);
  }
}

// ---- Inclusive scan: scan each block, scan the blocks' totals, add them back

__global__ void scan_blocks(const int* values, int* out, int* totals, int n) {
  __shared__ int sums[block_size];
  int thread = threadIdx.x;
  int i = blockIdx.x * blockDim.x + thread;
  sums[thread] = i < n ? values[i] : 0;
  __syncthreads();
  for (int offset = 1; offset < block_size; offset *= 2) {
    int earlier = thread >= offset ? sums[thread - offset] : 0;
    __syncthreads();
    sums[thread] += earlier;
    __syncthreads();
  }
  if (i < n) out[i] = sums[thread];
  if (thread == block_size - 1) totals[blockIdx.x] = sums[thread];
}

__global__ void scan_add(int* out, const int* totals, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (blockIdx.x > 0 && i < n) out[i] += totals[blockIdx.x - 1];
}

// ---- Histogram of bytes, private to each block

__global__ void histogram(const unsigned char* bytes, int* bins, int n) {
  __shared__ int counts[bin_count];
  for (int bin = threadIdx.x; bin < bin_count; bin += blockDim.x) counts[bin] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    atomicAdd(&counts[bytes[i]], 1);
  }
  __syncthreads();
  for (int bin = threadIdx.x; bin < bin_count; bin += blockDim.x) {
    atomicAdd(&bins[bin], counts[bin]);
  }
}

// ---- N-body: one velocity step; a body is (x, y, z, mass)

__global__ void nbody(const float4* bodies, const float4* velocity, float4* next, float step,
                      int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float4 self = bodies[i];
  float3 pull = make_float3(0, 0, 0);
  for (int j = 0; j < n; ++j) {
    float4 other = bodies[j];
    float dx = other.x - self.x, dy = other.y - self.y, dz = other.z - self.z;
    float inverse = 1.0f / sqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
    float strength = other.w * inverse * inverse * inverse;
    pull.x += dx * strength;
    pull.y += dy * strength;
    pull.z += dz * strength;
  }
  float4 v = velocity[i];
  next[i] = make_float4(v.x + step * pull.x, v.y + step * pull.y, v.z + step * pull.z, v.w);
}

// ---- Divergent loop

__global__ void mandelbrot(int* counts, int side, int limit) {
  int column = blockIdx.x * blockDim.x + threadIdx.x;
  int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (column >= side || row >= side) return;
  float real = -2.0f + 3.0f * column / side, imaginary = -1.5f + 3.0f * row / side;
  float x = 0, y = 0;
  int count = 0;
  while (count < limit && x * x + y * y <= 4.0f) {
    float next_x = x * x - y * y + real;
    y = 2.0f * x * y + imaginary;
    x = next_x;
    ++count;
  }
  counts[row * side + column] = count;
}

// ---- Sparse matrix (CSR) times vector, a thread for each row

__global__ void sparse_product(const int* starts, const int* columns, const float* values,
                               const float* x, float* out, int rows) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  float sum = 0;
  for (int k = starts[row]; k < starts[row + 1]; ++k) sum += values[k] * x[columns[k]];
  out[row] = sum;
}

// ---- Transpose through a padded tile; side is a multiple of the tile

__global__ void transpose(const float* matrix, float* out, int side) {
  __shared__ float tile[transpose_tile][transpose_tile + 1];
  int x = blockIdx.x * transpose_tile + threadIdx.x;
  int y = blockIdx.y * transpose_tile + threadIdx.y;
  for (int j = 0; j < transpose_tile; j += transpose_rows) {
    tile[threadIdx.y + j][threadIdx.x] = matrix[(y + j) * side + x];
  }
  __syncthreads();
  x = blockIdx.y * transpose_tile + threadIdx.x;
  y = blockIdx.x * transpose_tile + threadIdx.y;
  for (int j = 0; j < transpose_tile; j += transpose_rows) {
    out[(y + j) * side + x] = tile[threadIdx.x][threadIdx.y + j];
  }
}

// ---- Bitonic sort of a power of two of keys, a thread for each key

// One step of merging runs of `length`, for a stride that crosses blocks.
__global__ void sort_step(int* keys, int length, int stride) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  int partner = i ^ stride;
  if (partner > i) {
    int low = keys[i], high = keys[partner];
    bool ascending = (i & length) == 0;
    if ((low > high) == ascending) {
      keys[i] = high;
      keys[partner] = low;
    }
  }
}

// The steps that stay inside a block, for runs of `first_length` to `last_length`.
__global__ void sort_blocks(const int* keys, int* out, int first_length, int last_length) {
  __shared__ int tile[block_size];
  int thread = threadIdx.x;
  int i = blockIdx.x * blockDim.x + thread;
  tile[thread] = keys[i];
  __syncthreads();
  for (int length = first_length; length <= last_length; length *= 2) {
    bool ascending = (i & length) == 0;
    for (int stride = min(length, block_size) / 2; stride > 0; stride /= 2) {
      int partner = thread ^ stride;
      if (partner > thread) {
        int low = tile[thread], high = tile[partner];
        if ((low > high) == ascending) {
          tile[thread] = high;
          tile[partner] = low;
        }
      }
      __syncthreads();
    }
  }
  out[i] = tile[thread];
}

// ---- Transcendental: a Box-Muller normal sample, then a damped wave of it

__global__ void transcendental(const float* u, const float* v, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float normal = sqrtf(-2.0f * logf(u[i])) * cosf(6.2831853f * v[i]);
  out[i] = expf(-0.5f * normal * normal) * sinf(3.0f * normal) + powf(u[i], v[i]);
}
