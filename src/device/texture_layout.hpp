// From CUDA's descriptors to what sampling code needs, with the GPU's verdict on them.
#pragma once

#include <cuda_runtime_api.h>

#include "kernel/textures/description.hpp"

namespace cuvee::textures {

/// The texels behind a texture, densely packed level after level unless there is a pitch.
struct Layout {
  cudaChannelFormatDesc format{};
  cudaExtent extent{};  ///< As CUDA gives it, with zero for an axis that is not there.
  unsigned flags = 0;
  unsigned levels = 0;  ///< Zero if it is not mipmapped.
  size_t pitch = 0;     ///< In bytes, for pitched memory.
  bool buffer = false;

  /// That of linear or pitched memory.
  static Layout of_memory(const cudaResourceDesc& resource);

  Shape shape() const;
  size_t texel_bytes() const { return size_t(format.x + format.y + format.z + format.w) / 8; }
  /// One level, as an array of its own.
  Layout level(unsigned number) const;
  /// The texels in all levels before this one.
  size_t level_start(unsigned number) const;
  size_t texel_count() const { return level_start(levels > 0 ? levels : 1); }
};

/// These throw the `RuntimeFailure` that a GPU would give.
void check_format(const cudaChannelFormatDesc& format);
Description describe(const Layout& layout, const cudaTextureDesc& sampler);

}  // namespace cuvee::textures
