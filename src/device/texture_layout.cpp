#include "device/texture_layout.hpp"

#include <llvm/ADT/APFloat.h>

#include <algorithm>
#include <cmath>

#include "device/device.hpp"

namespace cuvee::textures {
namespace {

/// The hardware's table has eight bits an entry, and one exponent for each run of eight entries.
const float* srgb_values() {
  static const auto table = [] {
    const auto decode = [](unsigned byte) {
      const double value = byte / 255.0;
      return value <= 0.04045 ? value / 12.92 : std::pow((value + 0.055) / 1.055, 2.4);
    };
    std::array<float, 256> values{};
    for (unsigned byte = 0; byte < values.size(); ++byte) {
      const double unit = std::ldexp(1, std::max(std::ilogb(decode(byte | 7)), -7) - 7);
      values[byte] = float(std::round(decode(byte) / unit) * unit);
    }
    return values;
  }();
  return table.data();
}

unsigned channels_of(const cudaChannelFormatDesc& format) {
  return unsigned(std::ranges::count(std::array{format.x, format.y, format.z, format.w}, format.x));
}

/// These kinds count through 1, 2 and 4 channels of 8 and then 16 bits, unsigned and then signed.
std::optional<int> place_among_unit_kinds(cudaChannelFormatKind kind) {
  const int place = int(kind) - cudaChannelFormatKindUnsignedNormalized8X1;
  return place >= 0 && place < 12 ? std::optional(place) : std::nullopt;
}

Encoding choose_encoding(const Layout& layout, const cudaTextureDesc& sampler) {
  const cudaChannelFormatDesc& format = layout.format;
  const bool as_unit = sampler.readMode == cudaReadModeNormalizedFloat;
  if (format.f == cudaChannelFormatKindFloat) {
    require(!as_unit, cudaErrorInvalidNormSetting);
    return Encoding::real;
  }
  const std::optional<int> unit_kind = place_among_unit_kinds(format.f);
  const bool is_signed = unit_kind ? *unit_kind >= 6 : format.f == cudaChannelFormatKindSigned;
  const bool can_scale = as_unit && format.x < 32;
  require(can_scale || unit_kind || sampler.filterMode == cudaFilterModePoint,
          cudaErrorInvalidFilterSetting);
  require(can_scale || (!as_unit && !unit_kind), cudaErrorInvalidNormSetting);
  require(!unit_kind || !layout.buffer);
  if (!as_unit) return is_signed ? Encoding::signed_whole : Encoding::whole;
  if (is_signed) return Encoding::signed_unit;
  return sampler.sRGB != 0 && format.x == 8 ? Encoding::srgb : Encoding::unit;
}

Mode choose_mode(const Layout& layout, const cudaTextureDesc& sampler) {
  const Shape shape = layout.shape();
  const bool is_cube = shape >= Shape::cube;
  require(unsigned(sampler.filterMode) <= cudaFilterModeLinear &&
          unsigned(sampler.mipmapFilterMode) <= cudaFilterModeLinear &&
          (is_cube || sampler.seamlessCubemap == 0));
  const bool normalised = sampler.normalizedCoords != 0 || is_cube || layout.levels > 0;
  const auto address = [&](int axis) {
    const auto asked = unsigned(sampler.addressMode[axis]);
    require(asked <= cudaAddressModeBorder || axis >= shapes[int(shape)].coordinates);
    // Only normalised coordinates repeat.
    const bool holds =
        asked == cudaAddressModeBorder ||
        ((sampler.normalizedCoords != 0 || is_cube) && asked < cudaAddressModeBorder);
    return holds && sampler.seamlessCubemap == 0 ? Address(asked) : Address::clamp;
  };
  const Encoding encoding = choose_encoding(layout, sampler);
  const bool linear = sampler.filterMode == cudaFilterModeLinear;
  return {.alive = true,
          .shape = shape,
          .buffer = layout.buffer,
          .encoding = encoding,
          .channel_bytes = unsigned(layout.format.x) / 8,
          .channels = channels_of(layout.format),
          .address_x = address(0),
          .address_y = address(1),
          .address_z = address(2),
          .normalised = normalised,
          .linear = linear,
          .mipmapped = layout.levels > 1,
          .linear_levels = layout.levels > 1 && encoding >= Encoding::unit &&
                           sampler.mipmapFilterMode == cudaFilterModeLinear,
          .seamless = sampler.seamlessCubemap != 0 && linear,
          .anisotropic = sampler.maxAnisotropy > 1 && shape != Shape::volume,
          .unused = 0};
}

uint32_t truncate_to_half(float value) {
  llvm::APFloat number(value);
  bool inexact = false;
  number.convert(llvm::APFloat::IEEEhalf(), llvm::APFloat::rmTowardZero, &inexact);
  return number.bitcastToAPInt().getZExtValue();
}

uint32_t encode_border(float value, Mode mode, unsigned channel) {
  if (channel >= mode.channels) return 0;
  if (mode.encoding == Encoding::real && mode.channel_bytes == 2) return truncate_to_half(value);
  if (mode.encoding == Encoding::real || mode.encoding < Encoding::unit)
    return std::bit_cast<uint32_t>(value);
  const int is_signed = mode.encoding == Encoding::signed_unit ? 1 : 0;
  const double bounded = std::isnan(value) ? 0 : std::clamp<double>(value, -is_signed, 1);
  if (mode.is_srgb(channel)) {
    return std::lround(255 * (bounded <= 0.0031308 ? bounded * 12.92
                                                   : 1.055 * std::pow(bounded, 1 / 2.4) - 0.055));
  }
  // It is cut to four more bits than a texel has before it is rounded.
  const int bits = int(mode.channel_bytes) * 8 - is_signed;
  const double cut = std::ldexp(std::trunc(std::ldexp(std::abs(bounded), bits + 4)), -bits - 4);
  return int(std::copysign(std::ceil(cut * ((1 << bits) - 1) - 0.5), bounded));
}

int to_steps(float level, float low, float high) {
  return std::isnan(level) ? 0 : int(std::clamp(level, low, high) * steps);
}

int fraction_bits(int size, int axis) {
  return size <= (axis == 2 ? 4096 : 8192) ? 21 : size <= 65536 ? 22 : 23;
}

}  // namespace

Layout Layout::of_memory(const cudaResourceDesc& resource) {
  const auto& [start, format, width, height, pitch] = resource.res.pitch2D;
  if (resource.resType == cudaResourceTypePitch2D) {
    check_format(format);
    return {.format = format, .extent = {width, std::max<size_t>(height, 1)}, .pitch = pitch};
  }
  Layout layout = {.format = resource.res.linear.desc, .buffer = true};
  check_format(layout.format);
  layout.extent.width = resource.res.linear.sizeInBytes / layout.texel_bytes();
  return layout;
}

Shape Layout::shape() const {
  const bool layered = (flags & cudaArrayLayered) != 0;
  if ((flags & cudaArrayCubemap) != 0) return layered ? Shape::cubes : Shape::cube;
  if (layered) return extent.height > 0 ? Shape::planes : Shape::lines;
  return extent.depth > 0 ? Shape::volume : extent.height > 0 ? Shape::plane : Shape::line;
}

Layout Layout::level(unsigned number) const {
  const auto shrink = [&](size_t size) { return size ? std::max<size_t>(size >> number, 1) : 0; };
  const size_t depth = shape() == Shape::volume ? shrink(extent.depth) : extent.depth;
  return {format, {shrink(extent.width), shrink(extent.height), depth}, flags};
}

size_t Layout::level_start(unsigned number) const {
  size_t count = 0;
  for (unsigned before = 0; before < number; ++before) {
    const auto [width, height, depth] = level(before).extent;
    count += width * std::max<size_t>(height, 1) * std::max<size_t>(depth, 1);
  }
  return count;
}

void check_format(const cudaChannelFormatDesc& format) {
  const bool is_three_bytes = format.x == 8 && format.y == 8 && format.z == 8 && format.w == 0;
  require(format.f != cudaChannelFormatKindNV12 || !is_three_bytes);
  const int bits = format.x;
  const bool uniform = (format.y == bits || (format.y == 0 && format.z == 0)) &&
                       (format.z == bits || format.z == 0) && format.w == format.z;
  bool known = (bits == 8 || bits == 16 || bits == 32) &&
               unsigned(format.f) <=
                   (bits == 8 ? cudaChannelFormatKindUnsigned : cudaChannelFormatKindFloat);
  if (const std::optional<int> place = place_among_unit_kinds(format.f))
    known = bits == 8 << (*place / 3 % 2) && channels_of(format) == 1U << *place % 3;
  const bool is_compressed =
      format.f > cudaChannelFormatKindUnsignedBlockCompressed1SRGB ||
      (format.f >= cudaChannelFormatKindUnsignedBlockCompressed1 && format.w == 8);
  require(!is_compressed, cudaErrorNotSupported);
  require(uniform && known, cudaErrorInvalidChannelDescriptor);
}

Description describe(const Layout& layout, const cudaTextureDesc& sampler) {
  Description texture = {.mode = choose_mode(layout, sampler), .srgb = srgb_values()};
  const auto [width, height, depth] = layout.extent;
  for (const auto& [axis, size] : llvm::enumerate(std::array{width, height, depth})) {
    texture.extent[axis] = layout.buffer && axis == 0 ? int(size) : std::max(int(size), 1);
    texture.fraction_bits[axis] = fraction_bits(int(size), int(axis));
  }
  texture.pitch = int(layout.pitch > 0 ? layout.pitch / layout.texel_bytes() : width);
  for (unsigned channel = 0; channel < 4; ++channel)
    texture.border[channel] = encode_border(sampler.borderColor[channel], texture.mode, channel);
  for (unsigned level = 0; level < layout.levels; ++level)
    texture.level_start[level] = int(layout.level_start(level));
  const auto last_level = float(std::max(layout.levels, 1U) - 1);
  texture.level_bias = to_steps(sampler.mipmapLevelBias, -16, 16 - 1.F / steps);
  texture.least_level = to_steps(sampler.minMipmapLevelClamp, 0, last_level);
  texture.greatest_level =
      std::max(texture.least_level, to_steps(sampler.maxMipmapLevelClamp, 0, last_level));
  return texture;
}

}  // namespace cuvee::textures
