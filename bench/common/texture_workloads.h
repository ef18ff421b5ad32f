// The sizes and inputs of the texture benchmark.
#pragma once

#include <cmath>
#include <random>
#include <vector>

namespace bench {

struct TextureSizes {
  int image, output, volume, rays, steps;
};

constexpr TextureSizes cpu_texture_sizes = {512, 1024, 64, 128, 128};
constexpr TextureSizes gpu_texture_sizes = {2048, 4096, 128, 512, 256};

inline std::vector<float> texels(size_t count) {
  std::minstd_rand engine;
  std::vector<float> values(count);
  for (float& value : values) value = std::uniform_real_distribution<float>()(engine);
  return values;
}

// Normalised coordinates, in pairs.
inline std::vector<float> warped_points(int side) {
  std::vector<float> points;
  const auto centre = [&](int index) { return (float(index) + 0.5F) * 2 / float(side) - 1; };
  for (int index = 0; index < side * side; ++index) {
    const float x = centre(index % side);
    const float y = centre(index / side);
    points.push_back((x + 0.03F * std::sin(7 * y) + 1) / 2);
    points.push_back((y + 0.03F * std::cos(5 * x) + 1) / 2);
  }
  return points;
}

}  // namespace bench
