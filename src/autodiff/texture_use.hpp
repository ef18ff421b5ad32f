// What the host and kernel code both know of a texture in a derivative.
#pragma once

namespace cuvee::autodiff {

/// Where a lookup's value comes from. Its derivative is always that of the ideal filter.
enum class TextureValue : unsigned char {
  hardware,
  sampler,  ///< The same, worked out from the texels in memory.
  ideal,
};

struct TextureUse {
  bool operator<(const TextureUse& other) const { return key() < other.key(); }
  unsigned long long key() const { return mode * 8ULL + unsigned(value) * 2 + has_stand_in; }

  unsigned mode = 0;
  TextureValue value = TextureValue::sampler;
  /// Whether the texels' derivatives belong to an array of floats that stands in for them.
  bool has_stand_in = false;
};

}  // namespace cuvee::autodiff
