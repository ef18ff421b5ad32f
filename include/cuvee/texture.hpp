// A texture that owns its texels. See docs/textures.md.
#pragma once

#include <array>
#include <atomic>
#include <cuvee/error.hpp>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

namespace cuvee {

/// How a `Texture` is read.
struct Sampling {
  cudaTextureFilterMode filter = cudaFilterModeLinear;
  cudaTextureAddressMode address = cudaAddressModeClamp;
  bool normalised = false;  ///< Whether coordinates run to 1, rather than to the size.
  bool srgb = false;
  float4 border = {};
};

namespace textures {

inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw Error(std::string("texture: ") + cudaGetErrorString(status));
}

/// The CUDA objects behind a texture, and a count of its copies on the host.
struct Owner {
  Owner() = default;
  Owner(const Owner&) = delete;
  Owner& operator=(const Owner&) = delete;

  ~Owner() {
    cudaDeviceSynchronize();  // A kernel may still be reading it.
    if (handle) cudaDestroyTextureObject(handle);
    cudaFreeArray(array);
  }

  cudaArray_t array = nullptr;
  cudaTextureObject_t handle = 0;
  std::atomic<int> copies = 1;
};

template <class Source>
concept Grid = requires(const Source& source) { source.contiguous().shape(); };

template <class Source>
concept Picture = requires(const Source& source) { source.pixels().data(); };

}  // namespace textures

/// Texels of type T along N axes. Copies share them, and a kernel may take one by value, or take a
/// cudaTextureObject_t. Shapes are row-major, as arrays' are: {depth, height, width}.
template <class T, int N>
class Texture {
  using Channel = typename textures::ChannelOf<T>::Type;
  static constexpr int channels = sizeof(T) / sizeof(Channel);
  static constexpr bool is_whole = std::is_integral_v<Channel> && sizeof(Channel) == 4;
  static_assert(N >= 1 && N <= 3, "a texture has 1, 2 or 3 axes");
  static_assert(channels != 3 && sizeof(Channel) <= 4,
                "a texel has 1, 2 or 4 channels of 8 to 32 bits");

  using Reals =
      std::conditional_t<channels == 1, float, std::conditional_t<channels == 2, float2, float4>>;

 public:
  /// Integers of 8 and 16 bits are read as fractions. Those of 32 bits are never filtered.
  using Value = std::conditional_t<is_whole, T, Reals>;
  using Extents = std::array<long long, N>;

  /// From memory on the host or the device.
  Texture(const Extents& shape, const T* texels, const Sampling& sampling = {}) {
    create(shape, texels, sampling);
  }

  Texture(const Extents& shape, const std::vector<T>& texels, const Sampling& sampling = {}) {
    size_t count = 1;
    for (const long long size : shape) count *= size;
    if (count != texels.size())
      throw Error("texture: the number of texels does not suit the shape");
    create(shape, texels.data(), sampling);
  }

  /// From a cuvee::Array of texels, or of channels along one more axis.
  template <textures::Grid Source>
  explicit Texture(const Source& array, const Sampling& sampling = {}) {
    create(shape_of(array), array.contiguous().data(), sampling);
  }

  /// From a cuvee::Image.
  template <textures::Picture Source>
  explicit Texture(const Source& image, const Sampling& sampling = {})
      : Texture({image.height(), image.width()}, image.pixels(), sampling) {}

  __host__ __device__ Texture(const Texture& other)
      : handle_(other.handle_),
        owner_(other.owner_),
        extent_{other.width(), other.height(), other.depth()} {
#ifndef __CUDA_ARCH__
    ++owner()->copies;
#endif
  }

  Texture& operator=(Texture other) {
    std::swap(handle_, other.handle_);
    std::swap(owner_, other.owner_);
    std::swap(extent_, other.extent_);
    return *this;
  }

  __host__ __device__ ~Texture() {
#ifndef __CUDA_ARCH__
    if (--owner()->copies == 0) delete owner();
#endif
  }

  __device__ Value operator()(float x) const
    requires(N == 1)
  {
    return tex1D<Value>(handle_, x);
  }

  __device__ Value operator()(float x, float y) const
    requires(N == 2)
  {
    return tex2D<Value>(handle_, x, y);
  }

  __device__ Value operator()(float x, float y, float z) const
    requires(N == 3)
  {
    return tex3D<Value>(handle_, x, y, z);
  }

  __host__ __device__ int width() const { return extent_[0]; }
  __host__ __device__ int height() const { return extent_[1]; }
  __host__ __device__ int depth() const { return extent_[2]; }
  size_t size() const { return size_t(width()) * height() * depth(); }
  __host__ __device__ cudaTextureObject_t handle() const { return handle_; }
  __host__ __device__ operator cudaTextureObject_t() const { return handle_; }
  cudaArray_t array() const { return owner()->array; }

  /// Replaces the texels, for every copy, from memory on the host or the device.
  void update(const T* texels) { transfer(array(), const_cast<T*>(texels), true); }

  template <textures::Grid Source>
  void update(const Source& source) {
    const Extents shape = shape_of(source);
    for (int axis = 0; axis < N; ++axis) {
      if (shape[N - 1 - axis] != extent_[axis]) throw Error("texture: the array has another shape");
    }
    update(reinterpret_cast<const T*>(source.contiguous().data()));
  }

  std::vector<T> to_vector() const {
    std::vector<T> texels(size());
    transfer(array(), texels.data(), false);
    return texels;
  }

 private:
  template <class Source>
  static Extents shape_of(const Source& array) {
    using Element = std::remove_cvref_t<decltype(*array.data())>;
    static_assert(std::is_same_v<Element, T> || std::is_same_v<Element, Channel>,
                  "the array's elements must be texels or their channels");
    const auto& shape = array.shape();
    const bool has_channels = !std::is_same_v<Element, T>;
    if (shape.size() != N + has_channels || (has_channels && shape[N] != channels))
      throw Error("texture: the array's shape does not suit the axes and channels");
    Extents extents;
    for (int axis = 0; axis < N; ++axis) extents[axis] = shape[axis];
    return extents;
  }

  textures::Owner* owner() const { return reinterpret_cast<textures::Owner*>(owner_); }

  void transfer(cudaArray_t array, void* memory, bool to_array) const {
    cudaMemcpy3DParms copy = {};
    (to_array ? copy.dstArray : copy.srcArray) = array;
    (to_array ? copy.srcPtr : copy.dstPtr) = {memory, width() * sizeof(T), size_t(width()),
                                              size_t(height())};
    copy.extent = make_cudaExtent(width(), height(), depth());
    copy.kind = cudaMemcpyDefault;
    textures::check(cudaMemcpy3D(&copy));
  }

  void create(const Extents& shape, const void* texels, const Sampling& sampling) {
    size_t extent[3] = {};
    for (int axis = 0; axis < N; ++axis) {
      if (shape[N - 1 - axis] <= 0) throw Error("texture: every axis needs at least one texel");
      extent[axis] = shape[N - 1 - axis];
      extent_[axis] = int(extent[axis]);
    }
    const int bits = sizeof(Channel) * 8;
    const cudaChannelFormatDesc format = {
        bits, channels > 1 ? bits : 0, channels > 2 ? bits : 0, channels > 2 ? bits : 0,
        !std::is_integral_v<Channel> ? cudaChannelFormatKindFloat
        : std::is_signed_v<Channel>  ? cudaChannelFormatKindSigned
                                     : cudaChannelFormatKindUnsigned};
    auto owner = std::make_unique<textures::Owner>();
    textures::check(cudaMalloc3DArray(&owner->array, &format, {extent[0], extent[1], extent[2]}));
    transfer(owner->array, const_cast<void*>(texels), true);

    cudaResourceDesc resource = {cudaResourceTypeArray};
    resource.res.array.array = owner->array;
    const float4 border = sampling.border;
    cudaTextureDesc sampler = {
        .filterMode = is_whole ? cudaFilterModePoint : sampling.filter,
        .readMode = cudaTextureReadMode(std::is_integral_v<Channel> && !is_whole),
        .sRGB = sampling.srgb,
        .borderColor = {border.x, border.y, border.z, border.w},
        .normalizedCoords = sampling.normalised};
    for (int axis = 0; axis < N; ++axis) sampler.addressMode[axis] = sampling.address;
    const bool repeats =
        sampling.address == cudaAddressModeWrap || sampling.address == cudaAddressModeMirror;
    if (repeats && !sampling.normalised)
      throw Error("texture: only normalised coordinates wrap or mirror");
    textures::check(cudaCreateTextureObject(&owner->handle, &resource, &sampler, nullptr));
    handle_ = owner->handle;
    owner_ = reinterpret_cast<uintptr_t>(owner.release());
  }

  cudaTextureObject_t handle_ = 0;
  uintptr_t owner_ = 0;  // Not a pointer, since it means nothing in a kernel.
  int extent_[3] = {1, 1, 1};
};

}  // namespace cuvee
