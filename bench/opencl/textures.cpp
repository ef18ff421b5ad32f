// The workloads of ../textures.cu through read_imagef, on the first CPU device of OpenCL.

#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_TARGET_OPENCL_VERSION 120

#include <CL/opencl.hpp>
#include <cstdio>

#include "../common/texture_workloads.h"
#include "../common/timing.h"

constexpr const char* source = R"(
constant sampler_t smooth = CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_CLAMP | CLK_FILTER_LINEAR;

kernel void warp_one(read_only image2d_t image, global const float2* points, global float* out) {
  const int index = get_global_id(1) * get_global_size(0) + get_global_id(0);
  out[index] = read_imagef(image, smooth, points[index]).x;
}

kernel void warp_four(read_only image2d_t image, global const float2* points, global float4* out) {
  const int index = get_global_id(1) * get_global_size(0) + get_global_id(0);
  out[index] = read_imagef(image, smooth, points[index]);
}

kernel void raymarch(read_only image3d_t volume, int steps, global float* out) {
  const int side = get_global_size(0);
  const float x = (get_global_id(0) + 0.5f) * 2 / side - 1;
  const float y = (get_global_id(1) + 0.5f) * 2 / side - 1;
  const float scale = 0.5f * rsqrt(x * x + y * y + 16);
  float light = 0, transmittance = 1;
  for (int step = 0; step < steps; ++step) {
    const float t = (2 + (step + 0.5f) * (2.f / steps)) * scale;
    const float density = read_imagef(volume, smooth, (float4)(0.5f + t * x, 0.5f + t * y, 4 * t - 1, 0)).x;
    const float passed = exp(-density * (4.f / steps));
    light += density * (1 - passed) * transmittance;
    transmittance *= passed;
  }
  out[get_global_id(1) * side + get_global_id(0)] = light;
})";

int main() {
  const auto [image_size, side, volume_size, rays, steps] = bench::cpu_texture_sizes;
  const cl::Context context(CL_DEVICE_TYPE_CPU);
  cl::CommandQueue queue(context);
  const cl::Program program(context, source);
  program.build();
  std::vector<float> texels = bench::texels(size_t(image_size) * image_size * 4);
  std::vector<float> warped = bench::warped_points(side);
  const cl::Buffer points(context, warped.begin(), warped.end(), true);
  const cl::Buffer out(context, CL_MEM_WRITE_ONLY, size_t(side) * side * 16);
  const auto measure = [&](const char* label, const char* name, int size, const auto& image,
                           const auto& second) {
    cl::Kernel kernel(program, name);
    kernel.setArg(0, image);
    kernel.setArg(1, second);
    kernel.setArg(2, out);
    const auto call = [&] {
      queue.enqueueNDRangeKernel(kernel, {}, cl::NDRange(size, size), {32, 8});
    };
    std::printf("%s\t%.4f\n", label, bench::median_milliseconds(call, [&] { queue.finish(); }));
  };
  constexpr auto flags = CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR;
  const auto image = [&, size = image_size](cl_channel_order order) {
    return cl::Image2D(context, flags, {order, CL_FLOAT}, size, size, 0, texels.data());
  };
  measure("warp, 1 channel", "warp_one", side, image(CL_R), points);
  measure("warp, 4 channels", "warp_four", side, image(CL_RGBA), points);
  measure("raymarch", "raymarch", rays,
          cl::Image3D(context, flags, {CL_R, CL_FLOAT}, volume_size, volume_size, volume_size, 0, 0,
                      texels.data()),
          steps);
}
