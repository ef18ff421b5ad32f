// gradient_kernels.cuh in OpenCL C. The driver defines the constants of common/shapes.h.

// ---- N-body

constant float softening = 0.01f;

kernel void nbody_naive(global const float* restrict position, global const float* restrict mass,
                        global float* restrict acceleration, int n) {
  int i = get_global_id(0);
  if (i >= n) return;
  float x = position[3 * i], y = position[3 * i + 1], z = position[3 * i + 2];
  float ax = 0, ay = 0, az = 0;
  for (int j = 0; j < n; ++j) {
    float dx = position[3 * j] - x, dy = position[3 * j + 1] - y, dz = position[3 * j + 2] - z;
    float inverse = rsqrt(dx * dx + dy * dy + dz * dz + softening);
    float strength = mass[j] * inverse * inverse * inverse;
    ax += dx * strength;
    ay += dy * strength;
    az += dz * strength;
  }
  acceleration[3 * i] = ax;
  acceleration[3 * i + 1] = ay;
  acceleration[3 * i + 2] = az;
}

kernel void nbody_tiled(global const float* restrict position, global const float* restrict mass,
                        global float* restrict acceleration, int n) {
  local float4 tile[body_block_size];
  int i = get_global_id(0);
  int self = i < n ? i : n - 1;
  float x = position[3 * self], y = position[3 * self + 1], z = position[3 * self + 2];
  float ax = 0, ay = 0, az = 0;
  for (int start = 0; start < n; start += body_block_size) {
    int j = start + get_local_id(0);
    if (j < n) {
      tile[get_local_id(0)] =
          (float4)(position[3 * j], position[3 * j + 1], position[3 * j + 2], mass[j]);
    } else {
      tile[get_local_id(0)] = (float4)(0, 0, 0, 0);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < body_block_size; ++k) {
      float dx = tile[k].x - x, dy = tile[k].y - y, dz = tile[k].z - z;
      float inverse = rsqrt(dx * dx + dy * dy + dz * dz + softening);
      float strength = tile[k].w * inverse * inverse * inverse;
      ax += dx * strength;
      ay += dy * strength;
      az += dz * strength;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (i < n) {
    acceleration[3 * i] = ax;
    acceleration[3 * i + 1] = ay;
    acceleration[3 * i + 2] = az;
  }
}

// ---- Diffusion

kernel void stencil(global const float* restrict u, global const float* restrict k,
                    global float* restrict next, int n) {
  int x = get_global_id(0);
  int y = get_global_id(1);
  int z = get_group_id(2);
  if (x >= n || y >= n) return;
  int x0 = x > 0 ? x - 1 : n - 1, x1 = x < n - 1 ? x + 1 : 0;
  int y0 = y > 0 ? y - 1 : n - 1, y1 = y < n - 1 ? y + 1 : 0;
  int z0 = z > 0 ? z - 1 : n - 1, z1 = z < n - 1 ? z + 1 : 0;
  int i = (z * n + y) * n + x;
  float neighbours = u[(z * n + y) * n + x0] + u[(z * n + y) * n + x1] + u[(z * n + y0) * n + x] +
                     u[(z * n + y1) * n + x] + u[(z0 * n + y) * n + x] + u[(z1 * n + y) * n + x];
  next[i] = u[i] + 0.1f * k[i] * (neighbours - 6 * u[i]);
}

// ---- Image warp

static float to_index(float p, int size) { return ((p + 1) * size - 1) * 0.5f; }

static float lerp1(float a, float b, float t) { return a + t * (b - a); }

static float texel(global const float* image, int size, int c, int y, int x) {
  bool inside = x >= 0 && x < size && y >= 0 && y < size;
  return inside ? image[(c * size + y) * size + x] : 0.0f;
}

kernel void warp(global const float* restrict image, global const float* restrict points,
                 global float* restrict out, int channels, int size, int side) {
  int column = get_global_id(0);
  int row = get_global_id(1);
  if (column >= side || row >= side) return;
  int i = row * side + column;
  float px = to_index(points[2 * i], size), py = to_index(points[2 * i + 1], size);
  int x = (int)floor(px), y = (int)floor(py);
  float fx = px - x, fy = py - y;
  for (int c = 0; c < channels; ++c) {
    float top = lerp1(texel(image, size, c, y, x), texel(image, size, c, y, x + 1), fx);
    float bottom = lerp1(texel(image, size, c, y + 1, x), texel(image, size, c, y + 1, x + 1), fx);
    out[c * side * side + i] = lerp1(top, bottom, fy);
  }
}

// ---- Ray-march

constant float eye_z = -3.0f;
constant float near_plane = 2.0f;

static float voxel(global const float* volume, int size, int z, int y, int x) {
  bool inside = x >= 0 && x < size && y >= 0 && y < size && z >= 0 && z < size;
  return inside ? volume[(z * size + y) * size + x] : 0.0f;
}

static float trilinear(global const float* volume, int size, float px, float py, float pz) {
  int x = (int)floor(px), y = (int)floor(py), z = (int)floor(pz);
  float fx = px - x, fy = py - y, fz = pz - z;
  float a = lerp1(voxel(volume, size, z, y, x), voxel(volume, size, z, y, x + 1), fx);
  float b = lerp1(voxel(volume, size, z, y + 1, x), voxel(volume, size, z, y + 1, x + 1), fx);
  float c = lerp1(voxel(volume, size, z + 1, y, x), voxel(volume, size, z + 1, y, x + 1), fx);
  float d =
      lerp1(voxel(volume, size, z + 1, y + 1, x), voxel(volume, size, z + 1, y + 1, x + 1), fx);
  return lerp1(lerp1(a, b, fy), lerp1(c, d, fy), fz);
}

kernel void raymarch(global const float* restrict volume, global const float* restrict direction,
                     global float* restrict radiance, int size, int side, int steps) {
  int column = get_global_id(0);
  int row = get_global_id(1);
  if (column >= side || row >= side) return;
  int i = row * side + column;
  float dx = direction[3 * i], dy = direction[3 * i + 1], dz = direction[3 * i + 2];
  float dt = 2.0f / steps;
  float light = 0, transmittance = 1;
  for (int k = 0; k < steps; ++k) {
    float t = near_plane + (k + 0.5f) * dt;
    float density = trilinear(volume, size, to_index(t * dx, size), to_index(t * dy, size),
                              to_index(eye_z + t * dz, size));
    float passed = exp(-2 * dt * density);
    light += density * (1 - passed) * transmittance;
    transmittance *= passed;
  }
  radiance[i] = light;
}

// ---- Black-Scholes call prices

static float normal_cdf(float x) { return 0.5f + 0.5f * erf(x * 0.70710678f); }

kernel void black_scholes(global const float* restrict spot, float rate, float volatility,
                          global const float* restrict strike, global const float* restrict years,
                          global float* restrict price, int n) {
  int i = get_global_id(0);
  if (i >= n) return;
  float s = spot[i], k = strike[i], t = years[i];
  float spread = volatility * sqrt(t);
  float d1 = (log(s / k) + (rate + 0.5f * volatility * volatility) * t) / spread;
  price[i] = s * normal_cdf(d1) - k * exp(-rate * t) * normal_cdf(d1 - spread);
}

// ---- Row softmax, with trees in local memory where CUDA has shuffles

static float block_max(local float* partial, float value) {
  int thread = get_local_id(0);
  partial[thread] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int offset = block_size / 2; offset > 0; offset /= 2) {
    if (thread < offset) partial[thread] = fmax(partial[thread], partial[thread + offset]);
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  float result = partial[0];
  barrier(CLK_LOCAL_MEM_FENCE);
  return result;
}

static float block_sum(local float* partial, float value) {
  int thread = get_local_id(0);
  partial[thread] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int offset = block_size / 2; offset > 0; offset /= 2) {
    if (thread < offset) partial[thread] += partial[thread + offset];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  float result = partial[0];
  barrier(CLK_LOCAL_MEM_FENCE);
  return result;
}

kernel void softmax(global const float* restrict x, global float* restrict y, int columns) {
  local float partial[block_size];
  int row = get_group_id(0) * columns;
  float largest = -3.4e38f;
  for (int j = get_local_id(0); j < columns; j += block_size) largest = fmax(largest, x[row + j]);
  largest = block_max(partial, largest);
  float sum = 0;
  for (int j = get_local_id(0); j < columns; j += block_size) sum += exp(x[row + j] - largest);
  float scale = 1 / block_sum(partial, sum);
  for (int j = get_local_id(0); j < columns; j += block_size) {
    y[row + j] = exp(x[row + j] - largest) * scale;
  }
}

// ---- Splatting

kernel void splat_axes(global const float* restrict scale, global const float* restrict angle,
                       global float* restrict axes, int n) {
  int g = get_global_id(0);
  if (g >= n) return;
  float c = cos(angle[g]), s = sin(angle[g]);
  axes[4 * g] = c / scale[2 * g];
  axes[4 * g + 1] = s / scale[2 * g];
  axes[4 * g + 2] = -s / scale[2 * g + 1];
  axes[4 * g + 3] = c / scale[2 * g + 1];
}

kernel void splat(global const float* restrict mean, global const float* restrict axes,
                  global const float* restrict colour, global const float* restrict opacity,
                  global float* restrict image, int n, int side) {
  int column = get_global_id(0);
  int row = get_global_id(1);
  if (column >= side || row >= side) return;
  float x = (column + 0.5f) * (2.0f / side) - 1, y = (row + 0.5f) * (2.0f / side) - 1;
  float red = 0, green = 0, blue = 0;
  for (int g = 0; g < n; ++g) {
    float dx = x - mean[2 * g], dy = y - mean[2 * g + 1];
    float u = dx * axes[4 * g] + dy * axes[4 * g + 1];
    float v = dx * axes[4 * g + 2] + dy * axes[4 * g + 3];
    float weight = opacity[g] * exp(-0.5f * (u * u + v * v));
    red += weight * colour[3 * g];
    green += weight * colour[3 * g + 1];
    blue += weight * colour[3 * g + 2];
  }
  int i = row * side + column;
  image[3 * i] = red;
  image[3 * i + 1] = green;
  image[3 * i + 2] = blue;
}
