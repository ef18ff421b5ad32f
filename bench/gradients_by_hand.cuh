// Hand-written backward kernels for gradient_kernels.cuh, which generated gradients are checked and
// timed against.
//
// Each takes the inputs, the adjoint w of the result and, where it helps, the result itself. It
// gives the gradients of sum(w * result).
#pragma once

#include "gradient_kernels.cuh"

constexpr unsigned all_lanes = 0xffffffff;

// Pair terms are antisymmetric, so body i gathers both what it exerts and what it feels.
// blockIdx.y deals the tiles out to enough blocks to fill the GPU.
__global__ void nbody_backward(const float* __restrict__ position, const float* __restrict__ mass,
                               const float3* __restrict__ w, float* d_position, float* d_mass,
                               int n) {
  __shared__ float4 bodies[kBodyBlock], adjoints[kBodyBlock];
  auto body = [&](int j) {
    return j < n ? make_float4(position[3 * j], position[3 * j + 1], position[3 * j + 2], mass[j])
                 : float4{};
  };
  auto adjoint = [&](int j) { return j < n ? make_float4(w[j].x, w[j].y, w[j].z, 0) : float4{}; };
  int i = blockIdx.x * kBodyBlock + threadIdx.x;
  float4 p = body(i), wi = adjoint(i), sum = {};
  for (int start = blockIdx.y * kBodyBlock; start < n; start += gridDim.y * kBodyBlock) {
    bodies[threadIdx.x] = body(start + threadIdx.x);
    adjoints[threadIdx.x] = adjoint(start + threadIdx.x);
    __syncthreads();
#pragma unroll 8
    for (int k = 0; k < kBodyBlock; ++k) {
      float4 q = bodies[k], wj = adjoints[k];
      float dx = q.x - p.x, dy = q.y - p.y, dz = q.z - p.z;
      float inverse = rsqrtf(kSoftening + dx * dx + dy * dy + dz * dz);
      float square = inverse * inverse, cube = square * inverse;
      float cx = p.w * wj.x - q.w * wi.x, cy = p.w * wj.y - q.w * wi.y;
      float cz = p.w * wj.z - q.w * wi.z;
      float radial = -3 * square * (dx * cx + dy * cy + dz * cz);
      sum.x += cube * (cx + radial * dx);
      sum.y += cube * (cy + radial * dy);
      sum.z += cube * (cz + radial * dz);
      sum.w -= cube * (dx * wj.x + dy * wj.y + dz * wj.z);
    }
    __syncthreads();
  }
  if (i >= n) return;
  atomicAdd(&d_position[3 * i], sum.x);
  atomicAdd(&d_position[3 * i + 1], sum.y);
  atomicAdd(&d_position[3 * i + 2], sum.z);
  atomicAdd(&d_mass[i], sum.w);
}

// The transposed stencil, as a gather.
__global__ void stencil_backward(const float* __restrict__ u, const float* __restrict__ k,
                                 const float* __restrict__ w, float* __restrict__ d_u,
                                 float* __restrict__ d_k, int n) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  int z = blockIdx.z;
  if (x >= n || y >= n) return;
  int i = (z * n + y) * n + x;
  float laplacian = -6 * u[i], flux = -6 * k[i] * w[i];
  auto visit = [&](int coordinate, int stride) {
    int before = i + (coordinate > 0 ? -1 : n - 1) * stride;
    int after = i + (coordinate < n - 1 ? 1 : 1 - n) * stride;
    laplacian += u[before] + u[after];
    flux += k[before] * w[before] + k[after] * w[after];
  };
  visit(x, 1);
  visit(y, n);
  visit(z, n * n);
  d_u[i] = w[i] + 0.1f * flux;
  d_k[i] = 0.1f * w[i] * laplacian;
}

// Adjacent lanes that sample the same cell add up their terms, in groups of at most MaxLength,
// and issue one atomic for the group. All 32 lanes must take part.
template <int MaxLength>
class LaneGroup {
 public:
  __device__ explicit LaneGroup(int cell) {
    int lane = threadIdx.x % 32;
    unsigned starts = __ballot_sync(all_lanes, __shfl_up_sync(all_lanes, cell, 1) != cell) | 1;
    int rank = __clz(starts << (31 - lane)) % MaxLength;
    unsigned later = starts >> lane >> 1;
    leads_ = rank == 0;
    followers_ = min(later ? __ffs(later) - 1 : 31 - lane, MaxLength - 1 - rank);
  }

  __device__ void add(float* array, int index, bool inside, float value) const {
#pragma unroll
    for (int offset = 1; offset < MaxLength; offset *= 2) {
      float other = __shfl_down_sync(all_lanes, value, offset);
      if (offset <= followers_) value += other;
    }
    if (leads_ && inside) atomicAdd(&array[index], value);
  }

 private:
  bool leads_;
  int followers_;
};

__device__ inline bool within(int i, int size) { return i >= 0 && i < size; }

// Numbers the cells that touch the grid from 1 to size + 1; the rest share 0 and size + 2.
__device__ inline int cell_number(int i, int size) { return min(max(i + 2, 0), size + 2); }

// The points are arbitrary, so the image's gradient has to be scattered.
__global__ void warp_backward(const float* __restrict__ image, const float2* __restrict__ points,
                              const float* __restrict__ w, float* __restrict__ d_image,
                              float2* __restrict__ d_points, int channels, int size, int side) {
  int column = blockIdx.x * blockDim.x + threadIdx.x;
  int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row >= side) return;
  bool active = column < side;
  int i = row * side + min(column, side - 1);
  float px = to_index(points[i].x, size), py = to_index(points[i].y, size);
  int x = (int)floorf(px), y = (int)floorf(py);
  float fx = px - x, fy = py - y;
  LaneGroup<2> group(cell_number(y, size) * (size + 3) + cell_number(x, size));
  float d_fx = 0, d_fy = 0;
#pragma unroll 4
  for (int c = 0; c < channels; ++c) {
    float adjoint = active ? w[c * side * side + i] : 0;
#pragma unroll
    for (int corner = 0; corner < 4; ++corner) {
      int right = corner & 1, down = corner >> 1;
      float wx = right ? fx : 1 - fx, wy = down ? fy : 1 - fy;
      bool inside = within(x + right, size) && within(y + down, size);
      int index = (c * size + y + down) * size + x + right;
      float term = inside ? adjoint * image[index] : 0;
      d_fx += (right ? wy : -wy) * term;
      d_fy += (down ? wx : -wx) * term;
      group.add(d_image, index, inside, adjoint * wx * wy);
    }
  }
  if (active) d_points[i] = make_float2(0.5f * size * d_fx, 0.5f * size * d_fy);
}

// Marches front to back again and stores nothing: the light from behind a sample is the
// forward result less what has been gathered so far.
__global__ void raymarch_backward(const float* __restrict__ volume,
                                  const float* __restrict__ direction,
                                  const float* __restrict__ radiance, const float* __restrict__ w,
                                  float* __restrict__ d_volume, int size, int side, int steps) {
  int column = blockIdx.x * blockDim.x + threadIdx.x;
  int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row >= side) return;
  int i = row * side + min(column, side - 1);
  float dx = direction[3 * i], dy = direction[3 * i + 1], dz = direction[3 * i + 2];
  float dt = 2.0f / steps, adjoint = column < side ? w[i] : 0;
  float behind = radiance[i], transmittance = 1;
  for (int k = 0; k < steps; ++k) {
    float t = kNear + (k + 0.5f) * dt;
    float px = to_index(t * dx, size), py = to_index(t * dy, size);
    float pz = to_index(kEyeZ + t * dz, size);
    float density = trilinear(volume, size, px, py, pz);
    float passed = expf(-2 * dt * density);
    behind -= density * (1 - passed) * transmittance;
    float d_density =
        adjoint * (transmittance * (1 - passed + 2 * dt * density * passed) - 2 * dt * behind);
    transmittance *= passed;

    int x = (int)floorf(px), y = (int)floorf(py), z = (int)floorf(pz);
    float fx = px - x, fy = py - y, fz = pz - z;
    LaneGroup<8> group((cell_number(z, size) * (size + 3) + cell_number(y, size)) * (size + 3) +
                       cell_number(x, size));
#pragma unroll
    for (int corner = 0; corner < 8; ++corner) {
      int cx = corner & 1, cy = corner >> 1 & 1, cz = corner >> 2;
      float weight = (cx ? fx : 1 - fx) * (cy ? fy : 1 - fy) * (cz ? fz : 1 - fz);
      bool inside = within(x + cx, size) && within(y + cy, size) && within(z + cz, size);
      group.add(d_volume, ((z + cz) * size + y + cy) * size + x + cx, inside, weight * d_density);
    }
  }
}

// Delta, rho and vega in closed form, with one atomic per block for each scalar.
__global__ void black_scholes_backward(const float* __restrict__ spot, float rate, float volatility,
                                       const float* __restrict__ strike,
                                       const float* __restrict__ years, const float* __restrict__ w,
                                       float* __restrict__ d_spot, float* d_rate,
                                       float* d_volatility, int n) {
  float rho = 0, vega = 0;
  for (int i = blockIdx.x * kBlock + threadIdx.x; i < n; i += gridDim.x * kBlock) {
    float s = spot[i], k = strike[i], t = years[i], adjoint = w[i];
    float root = sqrtf(t), spread = volatility * root;
    float d1 = (logf(s / k) + (rate + 0.5f * volatility * volatility) * t) / spread;
    d_spot[i] = adjoint * normal_cdf(d1);
    rho += adjoint * k * t * expf(-rate * t) * normal_cdf(d1 - spread);
    vega += adjoint * s * root * 0.39894228f * expf(-0.5f * d1 * d1);
  }
  rho = block_sum(rho);
  vega = block_sum(vega);
  if (threadIdx.x == 0) {
    atomicAdd(d_rate, rho);
    atomicAdd(d_volatility, vega);
  }
}

// d_x = y (w - sum(w y)), from the forward result. A row is `quads` groups of four columns.
__global__ void softmax_backward(const float4* __restrict__ y, const float4* __restrict__ w,
                                 float4* __restrict__ d_x, int quads) {
  int row = blockIdx.x * quads;
  float dot = 0;
  for (int j = threadIdx.x; j < quads; j += kBlock) {
    float4 a = y[row + j], b = w[row + j];
    dot += a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
  }
  dot = block_sum(dot);
  for (int j = threadIdx.x; j < quads; j += kBlock) {
    float4 a = y[row + j], b = w[row + j];
    d_x[row + j] = {a.x * (b.x - dot), a.y * (b.y - dot), a.z * (b.z - dot), a.w * (b.w - dot)};
  }
}

// The loops are swapped: a thread owns one Gaussian and gathers over every gridDim.y-th row of
// pixels. Needs side * sizeof(float4) bytes of shared memory.
__global__ void splat_backward(const float2* __restrict__ mean, const float2* __restrict__ scale,
                               const float4* __restrict__ axes, const float3* __restrict__ colour,
                               const float* __restrict__ opacity, const float3* __restrict__ w,
                               float* d_mean, float* d_scale, float* d_angle, float* d_colour,
                               float* d_opacity, int n, int side) {
  extern __shared__ float4 pixels[];  // one row: the adjoint's three channels, then x
  int id = blockIdx.x * blockDim.x + threadIdx.x, g = min(id, n - 1);
  float2 centre = mean[g];
  float4 a = axes[g];
  float3 tint = colour[g], seen = {};
  float su = 0, sv = 0, suu = 0, suv = 0, svv = 0;  // moments of (w . colour) * falloff
  for (int row = blockIdx.y; row < side; row += gridDim.y) {
    for (int column = threadIdx.x; column < side; column += blockDim.x) {
      float3 adjoint = w[row * side + column];
      pixels[column] = {adjoint.x, adjoint.y, adjoint.z, (column + 0.5f) * (2.0f / side) - 1};
    }
    __syncthreads();
    float dy = (row + 0.5f) * (2.0f / side) - 1 - centre.y;
    float u0 = dy * a.y, v0 = dy * a.w;
#pragma unroll 8
    for (int column = 0; column < side; ++column) {
      float4 p = pixels[column];
      float dx = p.w - centre.x, u = dx * a.x + u0, v = dx * a.z + v0;
      float falloff = expf(-0.5f * (u * u + v * v));
      seen.x += falloff * p.x;
      seen.y += falloff * p.y;
      seen.z += falloff * p.z;
      float q = falloff * (p.x * tint.x + p.y * tint.y + p.z * tint.z), qu = q * u, qv = q * v;
      su += qu;
      sv += qv;
      suu += qu * u;
      suv += qu * v;
      svv += qv * v;
    }
    __syncthreads();
  }
  if (id >= n) return;
  float o = opacity[g];
  float2 s = scale[g];
  atomicAdd(&d_mean[2 * g], o * (su * a.x + sv * a.z));
  atomicAdd(&d_mean[2 * g + 1], o * (su * a.y + sv * a.w));
  atomicAdd(&d_scale[2 * g], o * suu / s.x);
  atomicAdd(&d_scale[2 * g + 1], o * svv / s.y);
  atomicAdd(&d_angle[g], o * suv * (s.x / s.y - s.y / s.x));
  atomicAdd(&d_colour[3 * g], o * seen.x);
  atomicAdd(&d_colour[3 * g + 1], o * seen.y);
  atomicAdd(&d_colour[3 * g + 2], o * seen.z);
  atomicAdd(&d_opacity[g], seen.x * tint.x + seen.y * tint.y + seen.z * tint.z);
}
