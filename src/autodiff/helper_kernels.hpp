// Small kernels that run before or after a derivative.
#pragma once

#include "autodiff/request.hpp"

namespace cuvee::autodiff {

inline constexpr const char* helper_name = "cuvee_helper";

/// Bitcode of a kernel of `(T* sum, T* parts, u64 size, u64 stride, u64 count)` that adds
/// `count` arrays, `stride` bytes apart, to the first and zeroes them.
std::string make_gathering_kernel(Real real);
inline constexpr uint32_t gathering_block = 256;

/// Bitcode of a GPU kernel of `(float* dense, u64 texture, u64 width, u64 height)` that copies out
/// the floats of a texture with 2 or 3 axes. Each thread takes one texel.
std::string make_texel_reader(unsigned axes, unsigned channels);

}  // namespace cuvee::autodiff
