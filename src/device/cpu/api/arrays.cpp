// CUDA arrays, which here are dense rows in ordinary device memory.
#include "device/cpu/api/arrays.hpp"

#include <bit>

#include "device/cpu/api/api.hpp"
#include "device/cpu/api/memory.hpp"
#include "device/cpu/api/scheduler.hpp"

namespace cuvee::cpu {
namespace {

using textures::Layout;
using textures::Shape;

/// The sampler counts texels and words in 32 bits.
constexpr size_t most_texels = INT32_MAX;
constexpr size_t most_bytes = size_t{4} * INT32_MAX;

/// An H200's.
cudaExtent largest_extent(const Layout& layout) {
  const bool is_surface = (layout.flags & cudaArraySurfaceLoadStore) != 0;
  const bool is_plain = layout.levels == 0 && (layout.flags & cudaArrayTextureGather) == 0;
  switch (layout.shape()) {
    case Shape::line:
      return {is_plain && !is_surface ? 131072U : 32768U, 0, 0};
    case Shape::plane:
      return is_plain ? cudaExtent{131072, 65536, 0} : cudaExtent{32768, 32768, 0};
    case Shape::volume:
      return {16384, 16384, is_surface ? 16384U : 32768U};
    case Shape::cube:
      return {32768, 32768, 6};
    case Shape::cubes:
      return {32768, 32768, size_t{2046} * 6};
    default:
      return {32768, 32768, 2048};
  }
}

void check(const Layout& layout) {
  constexpr unsigned graphics_flags = 0x30;
  textures::check_format(layout.format);
  const auto [width, height, depth] = layout.extent;
  const Shape shape = layout.shape();
  const cudaExtent most = largest_extent(layout);
  require(width > 0 && width <= most.width && height <= most.height && depth <= most.depth);
  require(shape <= Shape::plane || (depth > 0 && (height > 0 || shape == Shape::lines)));
  require(shape < Shape::cube || (width == height && depth % 6 == 0));
  require(shape == Shape::plane || (layout.flags & cudaArrayTextureGather) == 0);
  require((layout.flags & graphics_flags) == 0);
  require((layout.flags & (cudaArraySparse | cudaArrayDeferredMapping)) == 0,
          cudaErrorNotSupported);
}

/// A handle is a number that is never used again. A mipmapped array's levels follow its own.
class Arrays {
 public:
  template <class Handle>
  void create(Handle* result, const cudaChannelFormatDesc* format, Layout layout) {
    require(result && format);
    layout.format = *format;
    check(layout);
    const auto [width, height, depth] = layout.extent;
    const size_t longest = std::max({width, height, layout.shape() == Shape::volume ? depth : 0});
    layout.levels = std::min<unsigned>(layout.levels, std::bit_width(longest));
    const size_t bytes = layout.texel_count() * layout.texel_bytes();
    require(layout.texel_count() <= most_texels && bytes <= most_bytes, cudaErrorMemoryAllocation);
    const std::shared_ptr<char> texels = allocate_shared(bytes);
    const std::scoped_lock lock(mutex_);
    *result = std::bit_cast<Handle>(next_);
    arrays_[next_++] = {{layout, texels}, false};
    for (unsigned level = 0; level < layout.levels; ++level) {
      char* start = texels.get() + layout.level_start(level) * layout.texel_bytes();
      arrays_[next_++] = {{layout.level(level), {texels, start}}, true};
    }
  }

  Array find(const void* handle, bool mipmapped) {
    const std::scoped_lock lock(mutex_);
    return entry(handle, mipmapped)->second.array;
  }

  void destroy(const void* handle, bool mipmapped) {
    if (!handle) return;
    wait_for_device();
    const std::scoped_lock lock(mutex_);
    const auto first = entry(handle, mipmapped);
    if (!first->second.is_level)
      arrays_.erase(first, std::next(first, 1 + first->second.array.layout.levels));
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    arrays_.clear();
  }

 private:
  struct Entry {
    Array array;
    bool is_level;
  };

  std::map<uintptr_t, Entry>::iterator entry(const void* handle, bool mipmapped) {
    const auto found = arrays_.find(std::bit_cast<uintptr_t>(handle));
    require(found != arrays_.end() && (found->second.array.layout.levels > 0) == mipmapped,
            cudaErrorInvalidResourceHandle);
    return found;
  }

  std::mutex mutex_;
  std::map<uintptr_t, Entry> arrays_;
  uintptr_t next_ = 1;
};

Arrays& arrays() {
  static Arrays& instance = *new Arrays;
  return instance;
}

}  // namespace

cudaPitchedPtr Array::memory() const {
  const auto [width, height, depth] = layout.extent;
  return {texels.get(), width * layout.texel_bytes(), width, std::max<size_t>(height, 1)};
}

Array array_at(cudaArray_const_t handle) { return arrays().find(handle, false); }
Array array_at(cudaMipmappedArray_const_t handle) { return arrays().find(handle, true); }
void free_all_arrays() { arrays().clear(); }

void add_array_functions(Functions& functions) {
  CUVEE_DEFINE(cudaMallocArray,
               [](auto* array, auto* format, size_t width, size_t height, unsigned flags) {
                 arrays().create(array, format, {.extent = {width, height, 0}, .flags = flags});
               });
  CUVEE_DEFINE(cudaMalloc3DArray, [](auto* array, auto* format, cudaExtent extent, unsigned flags) {
    arrays().create(array, format, {.extent = extent, .flags = flags});
  });
  CUVEE_DEFINE(cudaMallocMipmappedArray, [](auto* array, auto* format, cudaExtent extent,
                                            unsigned levels, unsigned flags) {
    arrays().create(array, format,
                    {.extent = extent, .flags = flags, .levels = std::max(levels, 1U)});
  });
  CUVEE_DEFINE(cudaGetMipmappedArrayLevel, [](auto* array, auto mipmap, unsigned level) {
    require(level < array_at(mipmap).layout.levels);
    give(array, std::bit_cast<cudaArray_t>(std::bit_cast<uintptr_t>(mipmap) + 1 + level));
  });
  CUVEE_DEFINE(cudaFreeArray, [](auto array) { arrays().destroy(array, false); });
  CUVEE_DEFINE(cudaFreeMipmappedArray, [](auto array) { arrays().destroy(array, true); });
  CUVEE_DEFINE(cudaGetChannelDesc,
               [](auto* format, auto array) { give(format, array_at(array).layout.format); });
  CUVEE_DEFINE(cudaArrayGetInfo, [](auto* format, auto* extent, unsigned* flags, auto array) {
    const Layout layout = array_at(array).layout;
    if (format) *format = layout.format;
    if (extent) *extent = layout.extent;
    if (flags) *flags = layout.flags;
  });
}

}  // namespace cuvee::cpu
