// Arrays, and the ways that programs hold and use textures. tests/textures has the sampler itself.
#include "check.cuh"

namespace {

constexpr auto to_device = cudaMemcpyHostToDevice;
constexpr auto to_host = cudaMemcpyDeviceToHost;

template <class T>
cudaArray_t make_array(const std::vector<T>& texels, size_t width, size_t height) {
  cudaArray_t array;
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<T>();
  const size_t row = width * sizeof(T);
  CHECK_OK(cudaMallocArray(&array, &format, width, height, cudaArraySurfaceLoadStore));
  CHECK_OK(cudaMemcpy2DToArray(array, 0, 0, texels.data(), row, row, height, to_device));
  return array;
}

cudaResourceDesc resource_of(cudaArray_t array) {
  cudaResourceDesc resource = {cudaResourceTypeArray};
  resource.res.array.array = array;
  return resource;
}

cudaTextureObject_t make_texture(cudaArray_t array, cudaTextureDesc sampler = {},
                                 const cudaResourceViewDesc* view = nullptr) {
  const cudaResourceDesc resource = resource_of(array);
  cudaTextureObject_t texture = 0;
  CHECK_OK(cudaCreateTextureObject(&texture, &resource, &sampler, view));
  return texture;
}

std::vector<float> ramp(int count, int first = 0) {
  return tabulate<float>(count, [=](int i) { return first + i; });
}

template <class T>
__global__ void read_row(cudaTextureObject_t texture, T* out, float shift) {
  out[threadIdx.x] = tex2D<T>(texture, threadIdx.x + shift, 0.5F);
}

}  // namespace

TEST(copies_of_parts) {
  cudaArray_t first = make_array(ramp(32), 8, 4);
  cudaArray_t second = make_array(std::vector<float>(32), 8, 4);
  CHECK_OK(cudaMemcpy2DArrayToArray(second, 4, 2, first, 8, 1, 12, 2));
  Buffer<float> out(8);
  CHECK_OK(cudaMemcpy2DFromArrayAsync(out, 16, second, 0, 2, 16, 2, cudaMemcpyDeviceToDevice));
  CHECK_EACH(out, i % 4 == 0 ? 0 : 9 + i % 4 + i / 4 * 8);
  std::vector<float> host(64);
  CHECK_OK(cudaMemcpyFromArray(host.data(), first, 24, 1, 16, to_host));
  CHECK_EACH(host, i < 4 ? 14 + i : 0);
  CHECK_ERROR(cudaMemcpy2DFromArray(host.data(), 32, first, 4, 0, 32, 1, to_host),
              cudaErrorInvalidValue);
  CHECK_ERROR(cudaMemcpy2DToArray(first, 0, 1, host.data(), 32, 32, 4, to_device),
              cudaErrorInvalidValue);
  CHECK_ERROR(cudaMemcpy2DToArray(first, 0, 0, host.data(), 16, 32, 2, to_device),
              cudaErrorInvalidPitchValue);
  CHECK_ERROR(cudaMemcpy2DToArray(first, 0, 0, host.data(), 32, 32, 2, to_host),
              cudaErrorInvalidMemcpyDirection);
  CHECK_OK(cudaFreeArray(first));
  CHECK_OK(cudaFreeArray(second));
  CHECK_OK(cudaFreeArray(nullptr));
}

TEST(descriptors_come_back) {
  cudaArray_t array = make_array(ramp(8), 4, 2);
  const cudaTextureObject_t texture = make_texture(array, {{}, cudaFilterModeLinear});
  cudaResourceDesc resource;
  cudaTextureDesc sampler;
  CHECK_OK(cudaGetTextureObjectResourceDesc(&resource, texture));
  CHECK_OK(cudaGetTextureObjectTextureDesc(&sampler, texture));
  CHECK_EQ(resource.res.array.array, array);
  CHECK(sampler.filterMode == cudaFilterModeLinear);
  CHECK_OK(cudaDestroyTextureObject(texture));
  CHECK_OK(cudaDestroyTextureObject(0));
}

TEST(a_view_changes_the_format) {
  const cudaResourceViewDesc view = {cudaResViewFormatFloat1, 4, 1, 0};
  const auto bits = tabulate<unsigned>(4, [](int i) { return 0x3f800000 + (i << 23); });
  Buffer<float> out(3);
  read_row<<<1, 3>>>(make_texture(make_array(bits, 4, 1), {}, &view), out.data(), 1);
  CHECK_EACH(out, 2 << i);
}

TEST(narrow_results) {
  Buffer<signed char> bytes(4);
  read_row<<<1, 4>>>(make_texture(make_array<signed char>({-128, -1, 0, 127}, 4, 1)), bytes.data(),
                     0);
  CHECK_EACH(bytes, i == 0 ? -128 : i == 3 ? 127 : i - 2);
  Buffer<ushort2> pairs(1);
  read_row<<<1, 1>>>(make_texture(make_array<ushort2>({{65535, 7}}, 1, 1)), pairs.data(), 0);
  CHECK(pairs.read()[0].x == 65535 && pairs.read()[0].y == 7);
}

TEST(one_kernel_meets_many_samplers) {
  cudaArray_t array = make_array(ramp(8, 1), 8, 1);
  Buffer<float> out(8);
  for (int round = 0; round < 16; ++round) {
    const bool linear = round & 1;
    const bool border = round & 2;
    const cudaTextureDesc sampler = {{border ? cudaAddressModeBorder : cudaAddressModeClamp,
                                      {},
                                      cudaTextureAddressMode(round / 4)},
                                     cudaTextureFilterMode(linear)};
    read_row<<<1, 8>>>(make_texture(array, sampler), out.data(), 1);
    CHECK_EACH(out, i < 7 ? i + (linear ? 1.5 : 2) : !border ? 8 : linear ? 4 : 0);
  }
}

struct Material {
  int offset;
  cudaTextureObject_t texture;
};
__constant__ cudaTextureObject_t constant_texture;

__global__ void read_held(Material material, const cudaTextureObject_t* table, float* out) {
  const float x = threadIdx.x / 2 + 1;
  out[threadIdx.x] = material.offset + tex2D<float>(material.texture, x, 0) +
                     10 * tex2D<float>(constant_texture, x, 0) +
                     100 * tex2D<float>(table[threadIdx.x % 2], x, 0);
}

TEST(handles_in_structs_and_memory) {
  const cudaTextureObject_t point = make_texture(make_array(ramp(40), 40, 1));
  const cudaTextureObject_t linear =
      make_texture(make_array(ramp(33), 33, 1), {{}, cudaFilterModeLinear});
  CHECK_OK(cudaMemcpyToSymbol(constant_texture, &linear, sizeof linear));
  const Buffer<cudaTextureObject_t> table(std::vector{point, linear});
  Buffer<float> out(64);
  read_held<<<1, 64>>>({3, point}, table, out);
  CHECK_EACH(out, 3 + 111 * (i / 2 + 1) - 5 - 50 * (i % 2));
}

__global__ void double_in_place(cudaTextureObject_t texture, float* same_memory) {
  same_memory[threadIdx.x] = 2 * tex1Dfetch<float>(texture, threadIdx.x);
}

TEST(linear_memory_is_not_copied) {
  Buffer<float> data(ramp(32));
  cudaResourceDesc resource = {cudaResourceTypeLinear};
  resource.res.linear = {data.data(), cudaCreateChannelDesc<float>(), data.bytes()};
  const cudaTextureDesc sampler = {};
  cudaTextureObject_t texture;
  CHECK_OK(cudaCreateTextureObject(&texture, &resource, &sampler, nullptr));
  for (int round = 0; round < 2; ++round) double_in_place<<<1, 32>>>(texture, data);
  CHECK_EACH(data, 4 * i);
}

__global__ void double_row(cudaSurfaceObject_t surface) {
  const int x = threadIdx.x * sizeof(float);
  surf2Dwrite(2 * surf2Dread<float>(surface, x, 0), surface, x, 0);
}

__global__ void use_ptx(cudaTextureObject_t texture, cudaSurfaceObject_t surface, float* out) {
  float value, unused[3];
  asm("tex.2d.v4.f32.f32 {%0, %1, %2, %3}, [%4, {%5, %6}];"
      : "=f"(value), "=f"(unused[0]), "=f"(unused[1]), "=f"(unused[2])
      : "l"(texture), "f"(threadIdx.x + 0.5F), "f"(0.5F));
  int bits;
  asm volatile("suld.b.2d.b32.clamp {%0}, [%1, {%2, %3}];"
               : "=r"(bits)
               : "l"(surface), "r"(400), "r"(0));
  bool resident = false;
  out[threadIdx.x] = value + __int_as_float(bits) + tex2D<float>(texture, 1.5F, 0.5F, &resident);
  if (!resident) out[threadIdx.x] = -1;
}

TEST(surfaces_feed_textures) {
  cudaArray_t array = make_array(ramp(40), 40, 1);
  const cudaResourceDesc resource = resource_of(array);
  cudaSurfaceObject_t surface;
  CHECK_OK(cudaCreateSurfaceObject(&surface, &resource));
  for (int round = 0; round < 2; ++round) double_row<<<1, 40>>>(surface);
  Buffer<float> out(40);
  use_ptx<<<1, 40>>>(make_texture(array), surface, out);
  CHECK_EACH(out, 4 * (i + 39 + 1));
  CHECK_OK(cudaDestroySurfaceObject(surface));
}
