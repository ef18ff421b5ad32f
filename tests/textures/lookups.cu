// Reads cases from standard input, and writes what the device answers to standard output. It is
// plain CUDA: built with nvcc, it records the hardware's answers. See protocol.py for the layout.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>
#include <vector>

enum Shape { line, plane, volume, lines, planes, cube, cubes };
enum Action { sample, at_level, with_gradients, fetch, gather, surface_read, surface_write };

struct Case {
  cudaResourceType resource;
  int width, height, depth, flags, levels, offset, pitch;
  cudaChannelFormatDesc format;
  cudaTextureDesc sampler;
  Shape shape;
  Action action;
  int option;  // The channel to gather, or a surface's boundary mode.
  int texel_bytes, query_count;
};

struct Query {
  float x, y, z;
  int layer;
  float level, dx[3], dy[3];
};

template <int form>
__device__ float4 look_up(const Case& c, cudaTextureObject_t t, const Query& q) {
  using T = float4;
  const float4 dx = {q.dx[0], q.dx[1], q.dx[2]}, dy = {q.dy[0], q.dy[1], q.dy[2]};
  const float2 dx2 = {dx.x, dx.y}, dy2 = {dy.x, dy.y};
  switch (form) {  // clang-format off
    case 0: return tex1D<T>(t, q.x);
    case 1: return tex1DLod<T>(t, q.x, q.level);
    case 2: return tex1DGrad<T>(t, q.x, dx.x, dy.x);
    case 3: return tex2D<T>(t, q.x, q.y);
    case 4: return tex2DLod<T>(t, q.x, q.y, q.level);
    case 5: return tex2DGrad<T>(t, q.x, q.y, dx2, dy2);
    case 6: return tex3D<T>(t, q.x, q.y, q.z);
    case 7: return tex3DLod<T>(t, q.x, q.y, q.z, q.level);
    case 8: return tex3DGrad<T>(t, q.x, q.y, q.z, dx, dy);
    case 9: return tex1DLayered<T>(t, q.x, q.layer);
    case 10: return tex1DLayeredLod<T>(t, q.x, q.layer, q.level);
    case 11: return tex1DLayeredGrad<T>(t, q.x, q.layer, dx.x, dy.x);
    case 12: return tex2DLayered<T>(t, q.x, q.y, q.layer);
    case 13: return tex2DLayeredLod<T>(t, q.x, q.y, q.layer, q.level);
    case 14: return tex2DLayeredGrad<T>(t, q.x, q.y, q.layer, dx2, dy2);
    case 15: return texCubemap<T>(t, q.x, q.y, q.z);
    case 16: return texCubemapLod<T>(t, q.x, q.y, q.z, q.level);
    case 17: return texCubemapGrad<T>(t, q.x, q.y, q.z, dx, dy);
    case 18: return texCubemapLayered<T>(t, q.x, q.y, q.z, q.layer);
    case 19: return texCubemapLayeredLod<T>(t, q.x, q.y, q.z, q.layer, q.level);
    case 20: return texCubemapLayeredGrad<T>(t, q.x, q.y, q.z, q.layer, dx, dy);
    case 21: return tex1Dfetch<T>(t, q.layer);
    default: return tex2Dgather<T>(t, q.x, q.y, c.option);
  }  // clang-format on
}

template <int form>
__global__ void look_up_all(Case c, cudaTextureObject_t texture, const Query* queries,
                            float4* answers) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < c.query_count) answers[index] = look_up<form>(c, texture, queries[index]);
}

// A kernel for each form, so that each is specialised for its first few textures.
template <int... forms>
auto kernel_for(const Case& c, std::integer_sequence<int, forms...>) {
  decltype(&look_up_all<0>) kernels[] = {look_up_all<forms>...};
  return kernels[c.action == fetch ? 21 : c.action == gather ? 22 : c.shape * 3 + c.action];
}

template <class T>
__device__ void access(const Case& c, cudaSurfaceObject_t s, const Query& q, T* value) {
  const auto mode = cudaSurfaceBoundaryMode(c.option);
  const int x = int(q.x), y = int(q.y), z = int(q.z);
  switch (c.shape * 2 + (c.action == surface_write)) {  // clang-format off
    case 0: return surf1Dread(value, s, x, mode);
    case 1: return surf1Dwrite(*value, s, x, mode);
    case 2: return surf2Dread(value, s, x, y, mode);
    case 3: return surf2Dwrite(*value, s, x, y, mode);
    case 4: return surf3Dread(value, s, x, y, z, mode);
    case 5: return surf3Dwrite(*value, s, x, y, z, mode);
    case 6: return surf1DLayeredread(value, s, x, q.layer, mode);
    case 7: return surf1DLayeredwrite(*value, s, x, q.layer, mode);
    case 8: return surf2DLayeredread(value, s, x, y, q.layer, mode);
    case 9: return surf2DLayeredwrite(*value, s, x, y, q.layer, mode);
    case 10: return surfCubemapread(value, s, x, y, q.layer, mode);
    case 11: return surfCubemapwrite(*value, s, x, y, q.layer, mode);
    case 12: return surfCubemapLayeredread(value, s, x, y, q.layer, mode);
    default: return surfCubemapLayeredwrite(*value, s, x, y, q.layer, mode);
  }  // clang-format on
}

// One thread, so that writes to the same place have an order. A query's level is its size.
__global__ void access_all(Case c, cudaSurfaceObject_t surface, const Query* queries,
                           uint4* answers) {
  for (int index = 0; index < c.query_count; ++index) {
    const Query& q = queries[index];
    const unsigned mark = c.action == surface_write ? 0x01010101U * (index % 250 + 1) : 0;
    uint4* value = &(answers[index] = {mark, mark * 3, mark * 5, mark * 7});
    if (q.level == 1) access(c, surface, q, reinterpret_cast<unsigned char*>(value));
    if (q.level == 2) access(c, surface, q, reinterpret_cast<short*>(value));
    if (q.level == 4) access(c, surface, q, reinterpret_cast<float*>(value));
    if (q.level == 8) access(c, surface, q, reinterpret_cast<ushort4*>(value));
    if (q.level == 16) access(c, surface, q, value);
  }
}

template <class T>
std::vector<T> read_items(size_t count) {
  std::vector<T> items(count);
  items.resize(std::fread(items.data(), sizeof(T), count, stdin));
  return items;
}

/// Returns the number of bytes copied.
size_t copy_array(cudaArray_t array, char* host, bool to_array) {
  cudaChannelFormatDesc format;
  cudaMemcpy3DParms copy = {};
  cudaArrayGetInfo(&format, &copy.extent, nullptr, array);
  copy.extent.height = std::max<size_t>(copy.extent.height, 1);
  copy.extent.depth = std::max<size_t>(copy.extent.depth, 1);
  const size_t row = copy.extent.width * (format.x + format.y + format.z + format.w) / 8;
  (to_array ? copy.dstArray : copy.srcArray) = array;
  (to_array ? copy.srcPtr : copy.dstPtr) = {host, row, copy.extent.width, copy.extent.height};
  copy.kind = cudaMemcpyDefault;
  if (cudaMemcpy3D(&copy) != cudaSuccess) std::abort();
  return row * copy.extent.height * copy.extent.depth;
}

cudaError_t make_resource(const Case& c, std::vector<char>& texels, char* memory,
                          cudaResourceDesc& resource) {
  const cudaExtent extent = make_cudaExtent(c.width, c.height, c.depth);
  cudaArray_t array = nullptr;
  cudaMipmappedArray_t mipmap = nullptr;
  cudaError_t status = cudaSuccess;
  resource.resType = c.resource;
  if (c.resource == cudaResourceTypeArray) {
    status = cudaMalloc3DArray(&resource.res.array.array, &c.format, extent, c.flags);
    if (!status && !texels.empty()) copy_array(resource.res.array.array, texels.data(), true);
  } else if (c.resource == cudaResourceTypeMipmappedArray) {
    status = cudaMallocMipmappedArray(&mipmap, &c.format, extent, c.levels, c.flags);
    resource.res.mipmap.mipmap = mipmap;
    for (size_t level = 0, done = 0; !status && done < texels.size(); ++level) {
      status = cudaGetMipmappedArrayLevel(&array, mipmap, level);
      if (!status) done += copy_array(array, texels.data() + done, true);
    }
  } else {
    cudaMemcpy(memory + c.offset, texels.data(), texels.size(), cudaMemcpyHostToDevice);
    if (c.resource == cudaResourceTypeLinear) {
      resource.res.linear = {memory + c.offset, c.format, size_t(c.width)};
    } else {
      resource.res.pitch2D = {memory + c.offset, c.format, extent.width, extent.height,
                              size_t(c.pitch)};
    }
  }
  return status;
}

void answer(const Case& c, char* memory, Query* queries, float4* answers) {
  std::vector<char> texels = read_items<char>(c.texel_bytes);
  cudaMemcpy(queries, read_items<Query>(c.query_count).data(), c.query_count * sizeof(Query),
             cudaMemcpyHostToDevice);
  cudaResourceDesc resource = {};
  unsigned long long handle = 0;
  const bool is_surface = c.action >= surface_read;
  cudaError_t status[4] = {make_resource(c, texels, memory, resource)};
  if (!status[0]) {
    status[1] = is_surface ? cudaCreateSurfaceObject(&handle, &resource)
                           : cudaCreateTextureObject(&handle, &resource, &c.sampler, nullptr);
  }
  std::vector<float4> result(c.query_count);
  if (!status[0] && !status[1] && c.query_count > 0) {
    if (is_surface) {
      access_all<<<1, 1>>>(c, handle, queries, reinterpret_cast<uint4*>(answers));
    } else {
      const auto kernel = kernel_for(c, std::make_integer_sequence<int, 23>());
      kernel<<<(c.query_count + 63) / 64, 64>>>(c, handle, queries, answers);
    }
    status[2] = cudaMemcpy(result.data(), answers, result.size() * 16, cudaMemcpyDeviceToHost);
  }
  if (c.action == surface_write) {
    result.assign((texels.size() + 15) / 16, {});
    if (handle && !status[2])
      copy_array(resource.res.array.array, reinterpret_cast<char*>(result.data()), false);
  }
  std::fwrite(status, sizeof status, 1, stdout);
  std::fwrite(result.data(), 16, result.size(), stdout);
  if (handle) is_surface ? cudaDestroySurfaceObject(handle) : cudaDestroyTextureObject(handle);
  if (status[0]) return;
  if (c.resource == cudaResourceTypeArray) cudaFreeArray(resource.res.array.array);
  if (c.resource == cudaResourceTypeMipmappedArray)
    cudaFreeMipmappedArray(resource.res.mipmap.mipmap);
}

int main() {
  constexpr size_t most_queries = 1 << 18;
  char* memory;
  Query* queries;
  float4* answers;
  cudaMalloc(&memory, 1 << 20);
  cudaMalloc(&queries, most_queries * sizeof(Query));
  cudaMalloc(&answers, most_queries * sizeof(float4));
  for (Case c; std::fread(&c, sizeof c, 1, stdin) == 1;) answer(c, memory, queries, answers);
}
