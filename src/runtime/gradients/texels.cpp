#include "runtime/gradients/texels.hpp"

#include "autodiff/textures.hpp"
#include "runtime/gradients/tape.hpp"
#include "runtime/gradients/views.hpp"
#include "support/error.hpp"

namespace cuvee::runtime {
namespace {

using autodiff::TextureValue;
using textures::Layout;

template <class T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};  // NOLINT(bugprone-sizeof-expression)
}

size_t at_least_one(size_t size) { return std::max<size_t>(size, 1); }

/// A kernel reads an array three times as fast as a copy does, but has to be compiled.
bool suits_a_kernel(const Layout& layout) {
  return layout.format.f == cudaChannelFormatKindFloat && layout.format.x == 32 &&
         (layout.shape() == textures::Shape::plane || layout.shape() == textures::Shape::volume) &&
         layout.texel_count() * layout.texel_bytes() >= 1 << 20;
}

/// Whether a query succeeded. If not, the program is not to see the error.
bool succeeds(Device& device, cudaError_t status) {
  if (status != cudaSuccess) CUVEE_RUNTIME_FUNCTION(device, cudaGetLastError)();
  return status == cudaSuccess;
}

}  // namespace

Texels::~Texels() {
  for (const Buffer& buffer : buffers_) context_.allocations.remove(buffer.data());
}

char* Texels::allocate(size_t size, cudaStream_t stream) {
  // Texels are read in whole words.
  Buffer& buffer = buffers_.emplace_back(context_.device, llvm::alignTo(size, 4), stream);
  if (tape_) buffer.leave_stream();
  context_.allocations.add(buffer.data(), buffer.size());
  return buffer.data();
}

Layout Texels::layout_of(cudaArray_const_t array) const {
  Layout layout;
  CUVEE_CALL(context_.device, cudaArrayGetInfo, &layout.format, &layout.extent, &layout.flags,
             const_cast<cudaArray_t>(array));
  textures::check_format(layout.format);
  return layout;
}

void Texels::transfer(cudaArray_const_t array, const Mirror& mirror, bool to_array,
                      cudaStream_t stream) const {
  const auto [width, height, depth] = mirror.layout.extent;
  cudaMemcpy3DParms copy = {.extent = {width, at_least_one(height), at_least_one(depth)},
                            .kind = cudaMemcpyDeviceToDevice};
  (to_array ? copy.dstArray : copy.srcArray) = const_cast<cudaArray_t>(array);
  (to_array ? copy.srcPtr : copy.dstPtr) = {mirror.memory, width * mirror.layout.texel_bytes(),
                                            width, copy.extent.height};
  CUVEE_CALL(context_.device, cudaMemcpy3DAsync, &copy, stream);
}

const Texels::Mirror& Texels::mirror_of(cudaArray_const_t array, cudaStream_t stream,
                                        uint64_t texture) {
  if (const auto known = mirrors_.find(array); known != mirrors_.end()) return known->second;
  const Layout layout = layout_of(array);
  const Mirror mirror = {layout, allocate(layout.texel_count() * layout.texel_bytes(), stream)};
  texture != 0 && context_.device.is_gpu() && suits_a_kernel(layout)
      ? launcher_.read_texels(texture, layout, mirror.memory, stream)
      : transfer(array, mirror, false, stream);
  return mirrors_[array] = mirror;
}

/// Each level is an array too, which a tape may have seen written.
Texels::Mirror Texels::join_levels(cudaMipmappedArray_const_t mipmap, cudaStream_t stream) {
  Device& device = context_.device;
  std::vector<cudaArray_t> levels;
  cudaArray_t next = nullptr;
  while (succeeds(device, CUVEE_RUNTIME_FUNCTION(device, cudaGetMipmappedArrayLevel)(
                              &next, mipmap, levels.size())))
    levels.push_back(next);
  if (levels.empty()) fail("a texture's mipmapped array has been freed");
  Layout layout = layout_of(levels[0]);
  layout.levels = levels.size();
  char* whole = allocate(layout.texel_count() * layout.texel_bytes(), stream);
  for (const auto& [number, level] : llvm::enumerate(levels)) {
    const Mirror part = {layout.level(number),
                         whole + layout.level_start(number) * layout.texel_bytes()};
    transfer(level, part, false, stream);
    if (tape_ && mirrors_.contains(level))
      tape_->copied(part.memory, mirrors_[level].memory,
                    part.layout.texel_count() * layout.texel_bytes(), stream);
  }
  return {layout, whole};
}

Texels::Mirror Texels::mirror_of(const cudaResourceDesc& resource, cudaStream_t stream,
                                 uint64_t texture) {
  if (resource.resType == cudaResourceTypeArray)
    return mirror_of(resource.res.array.array, stream, texture);
  if (resource.resType == cudaResourceTypeMipmappedArray)
    return join_levels(resource.res.mipmap.mipmap, stream);
  Mirror mirror = {Layout::of_memory(resource), static_cast<char*>(resource.res.linear.devPtr)};
  // A tape's shadows are laid out like the memory, and those of `wrt` are dense.
  if (tape_ || mirror.layout.buffer) return mirror;
  const size_t row = mirror.layout.extent.width * mirror.layout.texel_bytes();
  const size_t rows = mirror.layout.extent.height;
  char* dense = allocate(row * rows, stream);
  CUVEE_CALL(context_.device, cudaMemcpy2DAsync, dense, row, mirror.memory,
             std::exchange(mirror.layout.pitch, 0), row, rows, cudaMemcpyDeviceToDevice, stream);
  return {mirror.layout, dense};
}

Texels::Source Texels::find(uint64_t handle, const kernel::HandlePlace& place,
                            cudaStream_t stream) {
  Device& device = context_.device;
  cudaResourceDesc resource = {};
  const auto query = place.is_surface
                         ? CUVEE_RUNTIME_FUNCTION(device, cudaGetSurfaceObjectResourceDesc)
                         : CUVEE_RUNTIME_FUNCTION(device, cudaGetTextureObjectResourceDesc);
  if (!succeeds(device, query(&resource, handle))) {
    fail("parameter {} does not hold a live {}", place.parameter + 1,
         place.is_surface ? "surface" : "texture");
  }
  Source source = {
      mirror_of(resource, stream, place.is_surface || views().has(handle) ? 0 : handle), {}};
  if (place.written) written_[resource.res.array.array] = stream;
  const cudaChannelFormatKind kind = source.layout.format.f;
  if (!place.is_surface) {
    CUVEE_CALL(device, cudaGetTextureObjectTextureDesc, &source.sampler, handle);
    if (views().has(handle))
      fail(
          "the texture in parameter {} has a resource view, through which there are no derivatives",
          place.parameter + 1);
  }
  if (kind >= cudaChannelFormatKindFloat)
    source.sampler.readMode = cudaTextureReadMode(kind != cudaChannelFormatKindFloat);
  return source;
}

/// In a twin, a handle's place holds the address of its shadow, or the handle again for none.
char* Texels::shadow_of(const std::string& twin, const kernel::HandlePlace& place, uint64_t handle,
                        size_t size) const {
  if (twin.size() < place.offset + sizeof handle) return nullptr;
  const auto word = read_as<uint64_t>(twin, place.offset);
  if (word == 0 || word == handle) return nullptr;
  char* shadow = std::bit_cast<char*>(word);
  const Extent extent = context_.extent_of(shadow);
  const bool is_handle =
      (word <= UINT32_MAX && !extent.start) || context_.device.texture_mode(word) != 0;
  if (is_handle || (extent.start && size > size_t(extent.start + extent.size - shadow))) {
    fail("the shadow of the texture in parameter {} must be device memory for {} floats",
         place.parameter + 1, size / sizeof(float));
  }
  return shadow;
}

void Texels::expose(Launch& launch, std::vector<std::string>& twins, TextureValue value) {
  Derivatives& derivatives = launch.kernel->derivatives();
  const kernel::Signature& signature = derivatives.signature();
  if (tape_ && signature.has_other_handles) {
    fail(
        "the kernel '{}' uses a texture or surface whose handle is not plainly one of its "
        "arguments, which a tape cannot follow",
        kernel::display_name(signature.symbol));
  }
  if (signature.handles.empty()) return;
  twins.resize(launch.arguments.size());
  std::vector<autodiff::TextureUse> uses;
  for (const kernel::HandlePlace& place : signature.handles) {
    const auto handle = read_as<uint64_t>(launch.arguments[place.parameter], place.offset);
    // A null handle reads as an empty buffer.
    textures::Description description = {
        {.alive = true, .buffer = true, .channel_bytes = 4, .channels = 1}};
    std::array<char*, autodiff::texture_parameter_count> pointers = {};
    std::array<char*, autodiff::texture_parameter_count> shadows = {};
    bool has_stand_in = false;
    if (handle != 0) {
      const Source source = find(handle, place, launch.stream);
      description = textures::describe(source.layout, source.sampler);
      const textures::Mode mode = description.mode;
      const size_t floats = source.layout.texel_count() * mode.channels * sizeof(float);
      char* shadow = shadow_of(twins[place.parameter], place, handle, floats);
      has_stand_in =
          shadow && (mode.encoding != textures::Encoding::real || mode.channel_bytes != 4);
      if (has_stand_in && (mode.encoding < textures::Encoding::unit || place.is_surface ||
                           value == TextureValue::ideal)) {
        fail("the texels of parameter {} are not floats, so they cannot be given a shadow here",
             place.parameter + 1);
      }
      pointers[autodiff::texture_texels] = source.memory;
      if (has_stand_in) pointers[autodiff::texture_stand_in] = allocate(floats, launch.stream);
      shadows[has_stand_in ? autodiff::texture_stand_in : autodiff::texture_texels] = shadow;
      if (mode.encoding == textures::Encoding::srgb && !srgb_) {
        srgb_ = allocate(256 * sizeof(float), launch.stream);
        buffers_.back().copy_from(description.srgb, launch.stream);
      }
      pointers[autodiff::texture_srgb] = srgb_;
    }
    uses.push_back({std::bit_cast<uint32_t>(description.mode), value, has_stand_in});
    for (size_t part = 0; part < pointers.size(); ++part) {
      launch.arguments.push_back(part == autodiff::texture_description ? bytes_of(description)
                                                                       : bytes_of(pointers[part]));
      twins.push_back(shadows[part] ? bytes_of(shadows[part]) : "");
    }
  }
  launch.kernel = &derivatives.with_exposed_texels(uses);
}

void Texels::write_back() {
  for (const auto& [array, stream] : std::exchange(written_, {}))
    transfer(array, mirrors_[array], true, stream);
}

void Texels::refresh() {
  for (const auto& [array, stream] : std::exchange(written_, {}))
    transfer(array, mirrors_[array], false, stream);
}

void Texels::record(ArrayCopy copy) {
  refresh();
  const Mirror& mirror = mirror_of(copy.array, copy.stream);
  const auto [width, height, depth] = mirror.layout.extent;
  const size_t unit = copy.counts_texels ? mirror.layout.texel_bytes() : 1;
  const size_t pitch = width * mirror.layout.texel_bytes();
  const auto [x, y, z] = copy.position;
  auto [length, rows, slices] = copy.extent;
  length *= unit;
  if (x * unit + length > pitch || y + rows > at_least_one(height) ||
      z + slices > at_least_one(depth))
    fail("a copy goes past the edge of an array");
  char* first = mirror.memory + x * unit + (y + z * at_least_one(height)) * pitch;
  if (length == pitch && length == copy.memory.pitch) {
    const bool is_one_run = rows == at_least_one(height) && rows == copy.memory.ysize;
    length *= std::exchange(rows, 1) * (is_one_run ? std::exchange(slices, 1) : 1);
  }
  for (size_t slice = 0; slice < slices; ++slice) {
    for (size_t row = 0; row < rows; ++row) {
      char* inside = first + (row + slice * at_least_one(height)) * pitch;
      char* outside = static_cast<char*>(copy.memory.ptr) +
                      (row + slice * copy.memory.ysize) * copy.memory.pitch;
      tape_->copied(copy.to_array ? inside : outside, copy.to_array ? outside : inside, length,
                    copy.stream);
    }
  }
  if (copy.to_array) written_[copy.array] = copy.stream;
}

void Texels::forget(cudaArray_const_t array) {
  if (!mirrors_.contains(array)) return;
  refresh();
  CUVEE_CALL(context_.device, cudaDeviceSynchronize);
  mirrors_.erase(array);
}

}  // namespace cuvee::runtime
