// A cluster of stars under its own gravity, in ordinary CUDA:
//
//   ./dev run examples/nbody.cu [-- BODIES STEPS]

#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>

constexpr int tile_size = 128;
constexpr float softening = 0.01f;
constexpr float time_step = 0.005f;

// A body is (x, y, z, mass). The fourth member of the result is the potential at `self`.
__device__ float4 gravity_at(float4 self, const float4* bodies, int count) {
  __shared__ float4 tile[tile_size];
  float4 field = {};
  for (int start = 0; start < count; start += tile_size) {
    const int source = start + threadIdx.x;
    tile[threadIdx.x] = source < count ? bodies[source] : float4{};
    __syncthreads();
    for (const float4 other : tile) {
      const float dx = other.x - self.x, dy = other.y - self.y, dz = other.z - self.z;
      const float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + softening);
      const float strength = other.w * inverse * inverse * inverse;
      field.x += dx * strength;
      field.y += dy * strength;
      field.z += dz * strength;
      field.w -= other.w * inverse;
    }
    __syncthreads();
  }
  return field;
}

__global__ void kick(const float4* bodies, float3* velocities, int count, float duration) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float4 field = gravity_at(bodies[min(i, count - 1)], bodies, count);
  if (i >= count) return;
  velocities[i].x += duration * field.x;
  velocities[i].y += duration * field.y;
  velocities[i].z += duration * field.z;
}

__global__ void drift(float4* bodies, const float3* velocities, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  bodies[i].x += time_step * velocities[i].x;
  bodies[i].y += time_step * velocities[i].y;
  bodies[i].z += time_step * velocities[i].z;
}

__global__ void add_energy(const float4* bodies, const float3* velocities, int count,
                           double* total) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float4 field = gravity_at(bodies[min(i, count - 1)], bodies, count);
  if (i >= count) return;
  const float3 v = velocities[i];
  atomicAdd(total, 0.5 * bodies[i].w * (v.x * v.x + v.y * v.y + v.z * v.z + field.w));
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
  std::exit(1);
}

int main(int argc, char** argv) {
  const int count = argc > 1 ? std::stoi(argv[1]) : 8192;
  const int steps = argc > 2 ? std::stoi(argv[2]) : 50;
  const int blocks = (count + tile_size - 1) / tile_size;

  float4* bodies = nullptr;
  float3* velocities = nullptr;
  double* total = nullptr;
  check(cudaMallocManaged(&bodies, count * sizeof(float4)));
  check(cudaMallocManaged(&velocities, count * sizeof(float3)));
  check(cudaMallocManaged(&total, sizeof(double)));
  std::mt19937 generator(1);
  std::normal_distribution<float> normal;
  for (int i = 0; i < count; ++i) {
    bodies[i] = {normal(generator), normal(generator), normal(generator), 1.0f / count};
    velocities[i] = {-0.3f * bodies[i].y, 0.3f * bodies[i].x, 0};
  }

  const auto energy = [&] {
    *total = 0;
    add_energy<<<blocks, tile_size>>>(bodies, velocities, count, total);
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
    return *total;
  };
  const double before = energy();

  // Leapfrog: the velocities run half a step ahead of the positions.
  kick<<<blocks, tile_size>>>(bodies, velocities, count, time_step / 2);
  check(cudaDeviceSynchronize());
  const auto start = std::chrono::steady_clock::now();
  for (int step = 1; step <= steps; ++step) {
    drift<<<blocks, tile_size>>>(bodies, velocities, count);
    kick<<<blocks, tile_size>>>(bodies, velocities, count,
                                step < steps ? time_step : time_step / 2);
  }
  check(cudaDeviceSynchronize());
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  const double after = energy();

  cudaDeviceProp device{};
  check(cudaGetDeviceProperties(&device, 0));
  std::printf("%d bodies, %d steps on %s\n", count, steps, device.name);
  std::printf("%.1f billion interactions a second\n",
              1e-9 * count * count * steps / elapsed.count());
  std::printf("energy %.6f before, %.6f after\n", before, after);
  return std::abs(after - before) < 1e-3 * std::abs(before) ? 0 : 1;
}
