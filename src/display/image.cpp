#include <png.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "display/surface.hpp"
#include "support/error.hpp"

namespace cuvee {
namespace {

/// Evenly spaced colours of Matplotlib's maps of the same names.
std::vector<uint32_t> stops_of(ColourMap map) {
  switch (map) {
    case ColourMap::viridis:
      return {0x440154, 0x472d7b, 0x3b528b, 0x2c728e, 0x21918c,
              0x28ae80, 0x5ec962, 0xaddc30, 0xfde725};
    case ColourMap::magma:
      return {0x000004, 0x1c1044, 0x4f127b, 0x812581, 0xb5367a,
              0xe55064, 0xfb8761, 0xfec287, 0xfcfdbf};
    case ColourMap::coolwarm:
      return {0x3b4cc0, 0x6282ea, 0x8db0fe, 0xb8d0f9, 0xdddddd,
              0xf5c4ad, 0xf49a7b, 0xde604d, 0xb40426};
    default:
      return {0x000000, 0xffffff};
  }
}

uchar4 colour_at(std::span<const uint32_t> stops, double fraction) {
  const double position = std::clamp(fraction, 0.0, 1.0) * double(stops.size() - 1);
  const size_t index = std::min(size_t(position), stops.size() - 2);
  const auto channel = [&](int shift) {
    const double from = stops[index] >> shift & 255;
    const double to = stops[index + 1] >> shift & 255;
    return uint8_t(std::lround(std::lerp(from, to, position - double(index))));
  };
  return {channel(16), channel(8), channel(0), 255};
}

std::vector<uchar4> shade(const std::vector<double>& values, const Shading& shading) {
  double least = HUGE_VAL;
  double greatest = -HUGE_VAL;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    least = std::min(least, value);
    greatest = std::max(greatest, value);
  }
  const double low = shading.low.value_or(least);
  const double range = shading.high.value_or(greatest) - low;
  const std::vector<uint32_t> stops = stops_of(shading.map);
  std::vector<uchar4> pixels;
  pixels.reserve(values.size());
  for (const double value : values) {
    const double fraction = (value - low) / (range == 0 ? 1 : range);
    pixels.push_back(std::isnan(fraction) ? uchar4{} : colour_at(stops, fraction));
  }
  return pixels;
}

}  // namespace

size_t detail::pixel_count(int width, int height) {
  if (width <= 0 || height <= 0) fail("an image cannot be {} by {} pixels", width, height);
  return size_t(width) * size_t(height);
}

Image::Image(std::vector<uchar4> pixels, int width, int height)
    : pixels_(std::move(pixels)), width_(width), height_(height) {
  if (pixels_.size() != detail::pixel_count(width, height)) {
    fail("an image of {} by {} cannot have {} pixels", width, height, pixels_.size());
  }
}

Image::Image(const std::vector<double>& values, int width, int height, const Shading& shading)
    : Image(shade(values, shading), width, height) {}

std::string Image::png() const {
  png_image header = {.version = PNG_IMAGE_VERSION,
                      .width = png_uint_32(width_),
                      .height = png_uint_32(height_),
                      .format = PNG_FORMAT_RGBA,
                      .flags = PNG_IMAGE_FLAG_FAST};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(header);
  std::string bytes(size, '\0');
  if (!png_image_write_to_memory(&header, bytes.data(), &size, 0, pixels_.data(), 0, nullptr)) {
    fail("cannot make a PNG: {}", static_cast<const char*>(header.message));
  }
  bytes.resize(size);
  return bytes;
}

void Image::save(const std::string& path) const { write_file(path, png()); }

Rich Image::rich() const {
  return {.text = std::format("an image of {} by {}", width_, height_), .png = png()};
}

}  // namespace cuvee
