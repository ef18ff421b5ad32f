// Derivatives through textures and surfaces.
#include <cuvee/grad.hpp>
#include <cuvee/texture.hpp>

#include "../programs/check.cuh"

using cuvee::Texture;
using cuvee::wrt;
using Handle = cudaTextureObject_t;

namespace {

template <class Call>
bool fails_with(const char* text, Call call) {
  try {
    call();
  } catch (const cuvee::Error& error) {
    if (std::strstr(error.what(), text)) return true;
    std::puts(error.what());
  }
  return false;
}

std::vector<float> noise(int count, float low, float high, uint32_t seed) {
  return tabulate<float>(count, [=](int i) {
    return low + (high - low) * float(scramble(i + scramble(seed)) % 9973) / 9973;
  });
}

/// Two channels of noise in every level.
Handle make_texture(cudaExtent extent, unsigned flags, int levels, cudaTextureDesc sampler) {
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float2>();
  cudaResourceDesc resource = {cudaResourceTypeMipmappedArray};
  CHECK_OK(cudaMallocMipmappedArray(&resource.res.mipmap.mipmap, &format, extent, levels, flags));
  for (int level = 0; level < levels; ++level) {
    cudaMemcpy3DParms copy = {.kind = cudaMemcpyDefault};
    CHECK_OK(cudaGetMipmappedArrayLevel(&copy.dstArray, resource.res.mipmap.mipmap, level));
    CHECK_OK(cudaArrayGetInfo(nullptr, &copy.extent, nullptr, copy.dstArray));
    auto& [width, height, depth] = copy.extent;
    height = std::max<size_t>(height, 1);
    depth = std::max<size_t>(depth, 1);
    std::vector<float> texels = noise(2 * width * height * depth, -1, 1, level);
    copy.srcPtr = {texels.data(), width * sizeof(float2), width, height};
    CHECK_OK(cudaMemcpy3D(&copy));
  }
  sampler.normalizedCoords = 1;
  sampler.maxMipmapLevelClamp = float(levels - 1);
  Handle texture = 0;
  CHECK_OK(cudaCreateTextureObject(&texture, &resource, &sampler, nullptr));
  return texture;
}

cudaSurfaceObject_t surface_of(cudaArray_t array) {
  const cudaResourceDesc resource = {cudaResourceTypeArray, {array}};
  cudaSurfaceObject_t surface = 0;
  CHECK_OK(cudaCreateSurfaceObject(&surface, &resource));
  return surface;
}

}  // namespace

__global__ void sample(float* out, Handle texture, const float* x) {
  out[threadIdx.x] = tex1D<float>(texture, x[threadIdx.x]);
}

TEST(a_line) {
  const Texture<float, 1> line({4}, {0, 10, 30, 60});
  Buffer<float> x(1, 1.75F), d_x(1), out(1), d_out(1, 1), d_texels(4);
  cuvee::backward(sample, {1, 1}, wrt(out.data(), d_out.data()), wrt(line, d_texels.data()),
                  wrt(x.data(), d_x.data()));
  CHECK_EACH(d_x, 20);
  CHECK_EACH(d_texels, i == 1 ? 0.75 : i == 2 ? 0.25 : 0);
  cuvee::tangent(sample, {1, 1}, wrt(out.data(), d_out.data()), wrt(line.handle(), d_texels.data()),
                 wrt(x.data(), d_x.data()));
  CHECK_EACH(out, 15);
  CHECK_EACH(d_out, 20 * 20 + 0.75 * 0.75 + 0.25 * 0.25);
}

TEST(values_are_rounded_and_derivatives_are_not) {
  const Texture<float, 1> line({2}, {0, 256});
  Buffer<float> x(1, 0.5F + 1.25F / 256), t_x(1), out(1), t_out(1),
      t_texels(std::vector{0.F, 256.F});
  cuvee::tangent(sample, {1, 1}, wrt(out.data(), t_out.data()), wrt(line, t_texels.data()),
                 x.data());
  CHECK_EACH(out, 1);
  CHECK_EACH(t_out, 1.25);
}

__global__ void square(float* out, Texture<uchar2, 2> image, float x) {
  const float2 texel = image(x, 0.5F);
  *out = texel.y * texel.y;
}

TEST(bytes_have_shadows_of_floats) {
  const Texture<uchar2, 2> image({1, 2}, {{9, 0}, {9, 255}});
  Buffer<float> out(1), d_out(1, 1), d_texels(4), d_x(1);
  cuvee::backward(square, {1, 1}, wrt(out.data(), d_out.data()), wrt(image, d_texels.data()),
                  wrt(1.5F, d_x.data()));
  CHECK_EACH(d_texels, i == 3 ? 2 : 0);
  Buffer<float> again(1, 1);
  cuvee::backward(square, {1, 1}, wrt(out.data(), again.data()), image, wrt(0.75F, d_x.data()));
  CHECK(std::abs(d_x.read()[0] - 0.5F) < 1e-4F);
}

enum Form { plane, solid, layers, cube, level, gradients, gather };

template <Form form>
__global__ void look_up(float* out, Handle texture, const float4* points) {
  const auto [x, y, z, w] = points[threadIdx.x];
  float2 texel;
  if (form == plane) texel = tex2D<float2>(texture, x, y);
  if (form == solid) texel = tex3D<float2>(texture, x, y, z);
  if (form == layers) texel = tex1DLayered<float2>(texture, x, threadIdx.x % 3);
  if (form == cube) texel = texCubemapLod<float2>(texture, x - 0.5F, y - 0.5F, z - 0.5F, w);
  if (form == level) texel = tex2DLod<float2>(texture, x, y, 2 * w);
  if (form == gradients) texel = tex2DGrad<float2>(texture, x, y, {z / 2, 0.1F}, {0, w / 2});
  if (form == gather) {
    const float4 four = tex2Dgather<float4>(texture, threadIdx.x / 50.F, 0.3F, 1);
    texel = {four.x + 2 * four.y, four.z - four.w};
  }
  out[threadIdx.x] = texel.x * texel.y;
}

/// The ideal filter's values must be near the hardware's, and agree with their derivatives.
template <Form form>
void check_form(Handle texture) {
  constexpr int count = 64;
  check::context = "form " + std::to_string(form);
  // The filter has kinks at the centres of texels, which are at multiples of 1/840.
  std::vector<float> clear_of_kinks = noise(4 * count, -0.3F, 1.3F, form);
  for (float& part : clear_of_kinks) part = (std::floor(part * 840) + 0.5F) / 840;
  Buffer<float> points(clear_of_kinks), d_points(4 * count);
  Buffer<float> out(count), d_out(count), d_texels(4096);
  const auto at = wrt(reinterpret_cast<const float4*>(points.data()),
                      reinterpret_cast<const float4*>(d_points.data()));
  const auto result = wrt(out.data(), d_out.data());
  const double error =
      cuvee::check_gradient(look_up<form>, {1, count}, result, wrt(texture, d_texels.data()), at)
          .error;
  if (error > 0.003) CHECK_EQ(error, 0);

  // The result is a product of two sums of texels, so with them as tangents it doubles.
  look_up<form><<<1, count>>>(out, texture, at.value);
  const std::vector<float> expected = out.read();
  std::vector<float> texels;
  cudaResourceDesc resource;
  CHECK_OK(cudaGetTextureObjectResourceDesc(&resource, texture));
  cudaArray_t array;
  for (int number = 0; !cudaGetMipmappedArrayLevel(&array, resource.res.mipmap.mipmap, number);
       ++number) {
    cudaExtent size;
    CHECK_OK(cudaArrayGetInfo(nullptr, &size, nullptr, array));
    const auto more =
        noise(2 * size.width * std::max<size_t>(size.height, 1) * std::max<size_t>(size.depth, 1),
              -1, 1, number);
    texels.insert(texels.end(), more.begin(), more.end());
  }
  cudaGetLastError();
  const Buffer<float> t_texels(texels);
  cuvee::tangent(look_up<form>, {1, count}, result, wrt(texture, t_texels.data()), at.value);
  CHECK_EACH(out, expected[i]);
  const std::vector<float> doubled = d_out.read();
  for (int i = 0; i < count; ++i) CHECK(std::abs(doubled[i] - 2 * expected[i]) < 0.03F);
}

TEST(every_form) {
  constexpr auto linear = cudaFilterModeLinear;
  const cudaTextureDesc mixed = {{cudaAddressModeWrap, cudaAddressModeMirror, cudaAddressModeClamp},
                                 linear};
  const cudaTextureDesc trilinear = {
      .addressMode = {cudaAddressModeBorder}, .filterMode = linear, .mipmapFilterMode = linear};
  const cudaTextureDesc seamless = {
      .filterMode = linear, .mipmapFilterMode = linear, .seamlessCubemap = 1};
  check_form<plane>(make_texture({5, 3}, 0, 1, mixed));
  check_form<solid>(make_texture({3, 4, 2}, 0, 1, mixed));
  check_form<layers>(make_texture({5, 0, 3}, cudaArrayLayered, 1, mixed));
  check_form<cube>(make_texture({4, 4, 6}, cudaArrayCubemap, 2, seamless));
  check_form<level>(make_texture({7, 4}, 0, 3, trilinear));
  check_form<gradients>(make_texture({7, 4}, 0, 3, trilinear));
  check_form<gather>(make_texture({5, 3}, cudaArrayTextureGather, 1, mixed));
}

__global__ void cube_row(cudaSurfaceObject_t surface) {
  const int byte = threadIdx.x * sizeof(float);
  const float value = surf1Dread<float>(surface, byte, cudaBoundaryModeZero);
  surf1Dwrite(value * value * value, surface, byte, cudaBoundaryModeZero);
}

TEST(surfaces) {
  const Texture<float, 1> line({4}, {0, 1, 2, 3});
  const cudaSurfaceObject_t surface = surface_of(line.array());
  Buffer<float> shadow(4, 1);
  cuvee::backward(cube_row, {1, 6}, wrt(surface, shadow.data()));
  CHECK_EACH(shadow, 3 * i * i);
  CHECK_EACH(line.to_vector(), i);
  cuvee::tangent(cube_row, {1, 6}, wrt(surface, shadow.data()));
  CHECK_EACH(shadow, 9 * i * i * i * i);
  CHECK_EACH(line.to_vector(), i * i * i);
}

__global__ void scale(float* out, Handle buffer) {
  out[threadIdx.x] = 2 * tex1Dfetch<float>(buffer, threadIdx.x);
}

TEST(a_tape_follows_copies_surfaces_and_lookups) {
  Buffer<float> source(std::vector{0.F, 0.5F, 1.F, 1.5F}), doubled(4), x(1, 2.75F), loss(1);
  cudaResourceDesc resource = {cudaResourceTypeLinear};
  resource.res.linear = {source.data(), cudaCreateChannelDesc<float>(), source.bytes()};
  const cudaTextureDesc sampler = {};
  Handle buffer;
  CHECK_OK(cudaCreateTextureObject(&buffer, &resource, &sampler, nullptr));
  cuvee::Tape tape;
  tape.record([&] {
    scale<<<1, 4>>>(doubled, buffer);
    Texture<float, 1> line({4}, doubled.data());
    cube_row<<<1, 4>>>(surface_of(line.array()));
    sample<<<1, 1>>>(loss, line, x);
    line.update(source.data());
  });
  tape.backward(loss.data());
  std::vector<float> d_source(4);
  float d_x = 0;
  CHECK_OK(cudaMemcpy(d_source.data(), tape.grad(source.data()), 16, cudaMemcpyDefault));
  CHECK_OK(cudaMemcpy(&d_x, tape.grad(x.data()), 4, cudaMemcpyDefault));
  CHECK_EACH(loss, 0.75 * 8 + 0.25 * 27);
  CHECK_EQ(d_x, 19);
  CHECK_EACH(d_source, i == 2 ? 0.75 * 12 * 2 : i == 3 ? 0.25 * 27 * 2 : 0);
}

__global__ void resample(float* out, Handle texture) {
  const float value = tex1D<float>(texture, threadIdx.x + 0.75F);
  out[threadIdx.x] = value - value * value / 8;
}

TEST(a_budget_changes_no_gradient_through_textures) {
  constexpr int size = 64;
  const auto gradient = [](size_t budget) {
    Buffer<float> field(noise(size, 0, 1, 5));
    Texture<float, 1> line({size}, field.data());
    cuvee::Tape tape(budget);
    tape.record([&] {
      for (int step = 0; step < 30; ++step) {
        line.update(field.data());
        resample<<<1, size>>>(field, line);
      }
    });
    tape.backward(field.data());
    std::vector<float> result(size);
    CHECK_OK(cudaMemcpy(result.data(), tape.grad(field.data()), field.bytes(), cudaMemcpyDefault));
    return result;
  };
  const std::vector<float> whole = gradient(~size_t{0}), checkpointed = gradient(4096);
  CHECK(whole[7] > 1e-3F);
  for (int i = 0; i < size; ++i) CHECK(std::abs(whole[i] - checkpointed[i]) < 1e-6F);
}

__global__ void sample_table(float* out, const Handle* table, float x) {
  *out = tex1D<float>(*table, x);
}
__global__ void write_table(const cudaSurfaceObject_t* table) { surf1Dwrite(1.F, *table, 0); }

TEST(what_cannot_be_differentiated_is_an_error) {
  const Texture<float, 1> line({4}, {0, 1, 2, 3});
  const Texture<int, 1> whole({2}, {1, 2});
  const Buffer<Handle> table(1, line.handle());
  const Buffer<Handle> surfaces(1, surface_of(line.array()));
  Buffer<float> out(1), d_out(1, 1), small(2);
  const auto result = wrt(out.data(), d_out.data());
  const auto run = [&](auto texture) {
    cuvee::backward(sample, {1, 1}, result, texture, out.data());
  };
  CHECK(fails_with("4 floats", [&] { run(wrt(line, small.data())); }));
  CHECK(fails_with("not floats", [&] { run(wrt(whole, small.data())); }));
  CHECK(fails_with("handle", [&] {
    cuvee::backward(sample_table, {1, 1}, result, table.data(), wrt(1.F, small.data()));
  }));
  CHECK(fails_with("handle", [&] { cuvee::backward(write_table, {1, 1}, surfaces.data()); }));
}

template <class T, int N>
__global__ void look_between_texels(Texture<T, N> texture, const float* shift, T* out) {
  const int i = global_index(), x = i % 255, y = i / 255 % texture.height();
  const float u = (x + shift[i]) / texture.width(), v = (y + 0.5F) / texture.height();
  if constexpr (N == 2) {
    out[i] = tex2D<T>(texture, u, v);
  } else {
    out[i] = tex3D<T>(texture, u, v, (i / 255 / texture.height() + 0.5F) / texture.depth());
  }
}

// Halfway between two texels, the slope is their difference.
template <class T, int N>
static void check_slopes_of_a_large_texture(const typename Texture<T, N>::Extents& shape) {
  constexpr int channels = sizeof(T) / 4, rows = 1056, count = 255 * rows;
  const std::vector<float> texels = random_values<float>(256 * rows * channels);
  const Texture<T, N> texture(shape, reinterpret_cast<const T*>(texels.data()),
                              {.address = cudaAddressModeWrap, .normalised = true});
  const Buffer<float> shift(count, 1), d_shift(count), out(count * channels);
  const Buffer<float> d_out(count * channels, 1);
  const auto as_texels = [](float* floats) { return reinterpret_cast<T*>(floats); };
  cuvee::backward(look_between_texels<T, N>, {rows, 255}, texture,
                  wrt(shift.data(), d_shift.data()), wrt(as_texels(out), as_texels(d_out)));
  const std::vector<float> slopes = d_shift.read();
  CHECK_EACH(slopes, sum_over(0, channels, [&](int channel) {
               const float* left = &texels[(i / 255 * 256 + i % 255) * channels + channel];
               return left[channels] - left[0];
             }));
}

TEST(large_textures) {
  check_slopes_of_a_large_texture<float, 2>({1056, 256});
  check_slopes_of_a_large_texture<float4, 2>({1056, 256});
  check_slopes_of_a_large_texture<float2, 3>({32, 33, 256});
}
