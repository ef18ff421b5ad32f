#pragma once

#include <cstdint>

namespace cuvee::cpu {

/// The bits of a texture's or surface's mode, or zero if the handle is not that of a live one.
uint32_t texture_mode(uint64_t handle);

void destroy_all_textures();

}  // namespace cuvee::cpu
