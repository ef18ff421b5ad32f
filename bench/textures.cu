// Texture lookups: a bilinear warp and a trilinear ray march. It is plain CUDA, for nvcc too,
// unless GRADIENTS is defined. It prints each workload's name and milliseconds.
#include <cstdio>
#include <vector>

#include "common/texture_workloads.h"
#include "common/timing.h"
#ifdef GRADIENTS
#include <cuvee/grad.hpp>
#endif

template <class T>
__global__ void warp(cudaTextureObject_t image, const float2* points, T* out, int side) {
  const int index =
      (blockIdx.y * blockDim.y + threadIdx.y) * side + blockIdx.x * blockDim.x + threadIdx.x;
  const float2 point = points[index];
  out[index] = tex2D<T>(image, point.x, point.y);
}

__global__ void raymarch(cudaTextureObject_t volume, float* out, int side, int steps) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  const float x = (column + 0.5F) * 2 / side - 1;
  const float y = (row + 0.5F) * 2 / side - 1;
  const float scale = 0.5F * rsqrtf(x * x + y * y + 16);
  float light = 0;
  float transmittance = 1;
  for (int step = 0; step < steps; ++step) {
    const float t = (2 + (step + 0.5F) * (2.F / steps)) * scale;
    const float density = tex3D<float>(volume, 0.5F + t * x, 0.5F + t * y, 4 * t - 1);
    const float passed = expf(-density * (4.F / steps));
    light += density * (1 - passed) * transmittance;
    transmittance *= passed;
  }
  out[row * side + column] = light;
}

template <class T>
T* to_device(const std::vector<float>& values) {
  T* memory = nullptr;
  cudaMalloc(&memory, values.size() * sizeof(float));
  cudaMemcpy(memory, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice);
  return memory;
}

template <class T>
cudaTextureObject_t make_texture(size_t size, size_t depth) {
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<T>();
  cudaMemcpy3DParms copy = {};
  copy.extent = {size, size, depth > 0 ? depth : 1};
  std::vector<float> texels = bench::texels(size * size * copy.extent.depth * sizeof(T) / 4);
  copy.srcPtr = {texels.data(), size * sizeof(T), size, size};
  copy.kind = cudaMemcpyHostToDevice;
  cudaMalloc3DArray(&copy.dstArray, &format, {size, size, depth});
  cudaMemcpy3D(&copy);
  const cudaResourceDesc resource = {cudaResourceTypeArray, {{copy.dstArray}}};
  constexpr auto border = cudaAddressModeBorder;
  cudaTextureDesc sampler = {{border, border, border}, cudaFilterModeLinear};
  sampler.normalizedCoords = 1;
  cudaTextureObject_t texture = 0;
  cudaCreateTextureObject(&texture, &resource, &sampler, nullptr);
  return texture;
}

template <class Call>
void measure(const char* name, Call call) {
  const double time = bench::median_milliseconds(call, cudaDeviceSynchronize);
  if (cudaGetLastError() != cudaSuccess) std::exit(1);
  std::printf("%s\t%.4f\n", name, time);
}

int main(int count, char**) {
  const bench::TextureSizes sizes = count > 1 ? bench::gpu_texture_sizes : bench::cpu_texture_sizes;
  const auto [image_size, side, volume_size, rays, steps] = sizes;
  const dim3 block(32, 8);
  const dim3 pixels(side / 32, side / 8);
  const dim3 screen(rays / 32, rays / 8);
  const auto zeros = [](size_t size) { return to_device<float>(std::vector<float>(size)); };
  const float2* points = to_device<float2>(bench::warped_points(side));
  auto* out = reinterpret_cast<float4*>(zeros(size_t(side) * side * 4));
  const auto image = make_texture<float4>(image_size, 0);
  const auto volume = make_texture<float>(volume_size, volume_size);
#ifdef GRADIENTS
  // Each is forward and backward, with the gradients cleared and the outputs' adjoints seeded.
  using cuvee::wrt;
  const size_t texels = size_t(image_size) * image_size * 4;
  const size_t outputs = size_t(side) * side;
  float* d_texels = zeros(texels);
  auto* d_points = reinterpret_cast<float2*>(zeros(outputs * 2));
  auto* d_out = reinterpret_cast<float4*>(zeros(outputs * 4));
  measure("warp", [&] {
    warp<<<pixels, block>>>(image, points, out, side);
    cudaMemsetAsync(d_texels, 0, texels * 4);
    cudaMemsetAsync(d_points, 0, outputs * 8);
    cudaMemsetAsync(d_out, 0x3c, outputs * 16);
    cuvee::backward(warp<float4>, {pixels, block}, wrt(image, d_texels), wrt(points, d_points),
                    wrt(out, d_out), side);
  });
  measure("raymarch", [&] {
    raymarch<<<screen, block>>>(volume, &out->x, rays, steps);
    cudaMemsetAsync(d_texels, 0, size_t(volume_size) * volume_size * volume_size * 4);
    cudaMemsetAsync(d_out, 0x3c, size_t(rays) * rays * 4);
    cuvee::backward(raymarch, {screen, block}, wrt(volume, d_texels), wrt(&out->x, &d_out->x), rays,
                    steps);
  });
#else
  const auto grey = make_texture<float>(image_size, 0);
  measure("warp, 1 channel", [&] { warp<<<pixels, block>>>(grey, points, &out->x, side); });
  measure("warp, 4 channels", [&] { warp<<<pixels, block>>>(image, points, out, side); });
  measure("raymarch", [&] { raymarch<<<screen, block>>>(volume, &out->x, rays, steps); });
#endif
}
