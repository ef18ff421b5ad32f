// Texture and surface objects. A handle is the address of a description, which kernels read.
#include "device/cpu/api/textures.hpp"

#include <deque>
#include <shared_mutex>

#include "device/cpu/api/api.hpp"
#include "device/cpu/api/arrays.hpp"
#include "device/cpu/api/scheduler.hpp"

namespace cuvee::cpu {
namespace {

using textures::Description;
using textures::Handle;
using textures::Layout;

/// A destroyed handle is sure to stay invalid until this many more have been destroyed.
constexpr size_t quarantine = 16384;

struct Object {
  Description description;
  bool is_surface;
  cudaResourceDesc resource;
  cudaTextureDesc sampler;
  std::optional<cudaResourceViewDesc> view;
  std::shared_ptr<char> texels;
};

class Objects {
 public:
  Handle add(Object object) {
    const std::scoped_lock lock(mutex_);
    Object* slot = nullptr;
    if (dead_.size() > quarantine) {
      slot = dead_.front();
      dead_.pop_front();
    } else {
      slot = &slots_.emplace_back();
    }
    *slot = std::move(object);
    const auto handle = std::bit_cast<Handle>(&slot->description);
    alive_[handle] = slot;
    return handle;
  }

  Object find(Handle handle, bool is_surface) {
    const std::shared_lock lock(mutex_);
    return at(handle, is_surface);
  }

  uint32_t mode(Handle handle) {
    const std::shared_lock lock(mutex_);
    const auto found = alive_.find(handle);
    return found == alive_.end() ? 0 : std::bit_cast<uint32_t>(found->second->description.mode);
  }

  void destroy(Handle handle, bool is_surface) {
    if (handle == 0) return;
    wait_for_device();
    const std::scoped_lock lock(mutex_);
    bury(at(handle, is_surface));
    alive_.erase(handle);
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    for (const auto& [handle, object] : alive_) bury(*object);
    alive_.clear();
  }

 private:
  Object& at(Handle handle, bool is_surface) {
    const auto found = alive_.find(handle);
    require(found != alive_.end() && found->second->is_surface == is_surface);
    return *found->second;
  }

  void bury(Object& object) {
    object = {};
    dead_.push_back(&object);
  }

  std::shared_mutex mutex_;
  std::deque<Object> slots_;
  std::deque<Object*> dead_;
  std::unordered_map<Handle, Object*> alive_;
};

Objects& objects() {
  static Objects& instance = *new Objects;
  return instance;
}

Array find_texels(const cudaResourceDesc& resource) {
  if (resource.resType == cudaResourceTypeArray) return array_at(resource.res.array.array);
  if (resource.resType == cudaResourceTypeMipmappedArray)
    return array_at(resource.res.mipmap.mipmap);
  require(resource.resType == cudaResourceTypeLinear ||
          resource.resType == cudaResourceTypePitch2D);
  const Layout layout = Layout::of_memory(resource);
  const cudaDeviceProp& device = device_properties();
  char* start = static_cast<char*>(resource.res.linear.devPtr);
  require(start && std::bit_cast<uintptr_t>(start) % device.textureAlignment == 0);
  const auto [widest, highest, longest_pitch] = device.maxTexture2DLinear;
  require(layout.extent.width <= (layout.buffer ? size_t{1} << 30 : size_t(widest)) &&
          layout.extent.height <= size_t(highest) && layout.pitch <= size_t(longest_pitch) &&
          layout.pitch % device.texturePitchAlignment == 0);
  require(
      layout.pitch * layout.extent.height / std::min<size_t>(layout.texel_bytes(), 4) <= INT32_MAX,
      cudaErrorNotSupported);
  return {layout, {std::shared_ptr<char>(), start}};
}

/// A view may give the texels another format of the same size, and keep some levels or layers.
Array apply_view(Array array, const cudaResourceViewDesc& view) {
  Layout& layout = array.layout;
  require(view.format <= cudaResViewFormatFloat4, cudaErrorNotSupported);
  require(!layout.buffer && layout.pitch == 0 && view.width == layout.extent.width &&
          view.height == layout.extent.height && view.depth == layout.extent.depth);
  const size_t texel_bytes = layout.texel_bytes();
  if (view.format != cudaResViewFormatNone) {
    // The formats count through 1, 2 and 4 channels of these types.
    constexpr std::array bits = {8, 8, 16, 16, 32, 32, 16, 32};
    const int type = (view.format - 1) / 3;
    const int channels = 1 << (view.format - 1) % 3;
    const auto width = [&](int channel) { return channel < channels ? bits[type] : 0; };
    layout.format = {width(0), width(1), width(2), width(3),
                     type >= 6       ? cudaChannelFormatKindFloat
                     : type % 2 == 1 ? cudaChannelFormatKindSigned
                                     : cudaChannelFormatKindUnsigned};
    require(layout.texel_bytes() == texel_bytes);
  }
  require(view.firstMipmapLevel <= view.lastMipmapLevel && view.firstLayer <= view.lastLayer &&
          view.lastMipmapLevel < std::max(layout.levels, 1U));
  size_t skipped = layout.level_start(view.firstMipmapLevel);
  if (layout.levels > 0) {
    layout = layout.level(view.firstMipmapLevel);
    layout.levels = view.lastMipmapLevel - view.firstMipmapLevel + 1;
  }
  const size_t layers = view.lastLayer - view.firstLayer + 1;
  if ((layout.flags & cudaArrayLayered) != 0 && layers != layout.extent.depth) {
    require(view.lastLayer < layout.extent.depth);
    require(layout.levels <= 1 && layout.shape() != textures::Shape::cubes, cudaErrorNotSupported);
    skipped += layout.texel_count() / layout.extent.depth * view.firstLayer;
    layout.extent.depth = layers;
  }
  return {layout, {array.texels, array.texels.get() + skipped * texel_bytes}};
}

void create(Handle* result, const cudaResourceDesc* resource, const cudaTextureDesc* sampler,
            const cudaResourceViewDesc* view, bool is_surface = false) {
  require(result && resource && sampler);
  Array array = find_texels(*resource);
  // A GPU judges the sampler by the array's own format, even with a view.
  Description description = textures::describe(array.layout, *sampler);
  if (view) {
    array = apply_view(array, *view);
    description = textures::describe(array.layout, *sampler);
  }
  description.texels = array.texels.get();
  *result = objects().add({description, is_surface, *resource, *sampler,
                           view ? std::optional(*view) : std::nullopt, array.texels});
}

void create_surface(Handle* result, const cudaResourceDesc* resource) {
  require(resource && resource->resType == cudaResourceTypeArray);
  const bool is_unit =
      array_at(resource->res.array.array).layout.format.f > cudaChannelFormatKindNone;
  const cudaTextureDesc sampler = {.readMode = cudaTextureReadMode(is_unit)};
  create(result, resource, &sampler, nullptr, true);
}

}  // namespace

uint32_t texture_mode(uint64_t handle) { return objects().mode(handle); }
void destroy_all_textures() { objects().clear(); }

void add_texture_functions(Functions& functions) {
  CUVEE_DEFINE(cudaCreateTextureObject, [](auto... arguments) { create(arguments...); });
  CUVEE_DEFINE(cudaCreateSurfaceObject, [](auto... arguments) { create_surface(arguments...); });
  CUVEE_DEFINE(cudaDestroyTextureObject, [](Handle handle) { objects().destroy(handle, false); });
  CUVEE_DEFINE(cudaDestroySurfaceObject, [](Handle handle) { objects().destroy(handle, true); });
  CUVEE_DEFINE(cudaGetTextureObjectResourceDesc, [](auto* resource, Handle handle) {
    give(resource, objects().find(handle, false).resource);
  });
  CUVEE_DEFINE(cudaGetSurfaceObjectResourceDesc, [](auto* resource, Handle handle) {
    give(resource, objects().find(handle, true).resource);
  });
  CUVEE_DEFINE(cudaGetTextureObjectTextureDesc, [](auto* sampler, Handle handle) {
    give(sampler, objects().find(handle, false).sampler);
  });
  CUVEE_DEFINE(cudaGetTextureObjectResourceViewDesc, [](auto* result, Handle handle) {
    const auto view = objects().find(handle, false).view;
    if (!view) throw RuntimeFailure(cudaErrorInvalidValue);
    give(result, *view);
  });
  CUVEE_DEFINE(cudaDeviceGetTexture1DLinearMaxWidth, [](size_t* width, auto* format, int device) {
    require_device(device);
    require(format != nullptr);
    give(width, size_t{1} << 28);
  });
}

}  // namespace cuvee::cpu
