// All of CUDA's texture and surface functions are four operations, each told its form by a
// constant. The compiler lowers them for either device, and differentiates them.
#pragma once

namespace cuvee::textures {

enum class Shape : unsigned char { line, plane, volume, lines, planes, cube, cubes };

struct ShapeFacts {
  const char* cuda;  ///< As in tex2DLayered.
  const char* ptx;
  int coordinates;
  bool layered;
};

// clang-format off
inline constexpr ShapeFacts shapes[] = {
    {"1D",             "1d",    1, false},
    {"2D",             "2d",    2, false},
    {"3D",             "3d",    3, false},
    {"1DLayered",      "a1d",   1, true},
    {"2DLayered",      "a2d",   2, true},
    {"Cubemap",        "cube",  3, false},
    {"CubemapLayered", "acube", 3, true},
};
// clang-format on

/// How a lookup chooses its texels.
enum class Action : unsigned char { sample, at_level, with_gradients, gather };

/// What a surface does out of range, numbered as cudaSurfaceBoundaryMode is.
enum class Boundary : unsigned char { zero, clamp, trap };

struct Form {
  Shape shape;
  Action action;
  unsigned size;    ///< The channels that a lookup returns, or a surface access's bytes.
  unsigned option;  ///< The channel to gather, or a `Boundary`.
  bool integers;    ///< Whether the result's floats stand for other bits.
  bool residency;   ///< Asks only whether the texels are in memory.

  constexpr unsigned pack() const {
    return unsigned(shape) | unsigned(action) << 4 | size << 8 | option << 16 |
           unsigned(integers) << 20 | unsigned(residency) << 21;
  }

  static constexpr Form unpack(unsigned bits) {
    return {Shape(bits & 15), Action(bits >> 4 & 15), bits >> 8 & 255,
            bits >> 16 & 3,   bool(bits >> 20 & 1),   bool(bits >> 21 & 1)};
  }
};

using Handle = unsigned long long;
using Channels = float __attribute__((ext_vector_type(4)));

}  // namespace cuvee::textures

#if defined(__CUDA__) || defined(__NVPTX__)
#ifdef __CUDA__
// Merging two calls would turn their forms into a variable.
#define CUVEE_OPERATION extern "C" __attribute__((device, nomerge, nothrow))
#else
#define CUVEE_OPERATION extern "C" __attribute__((nomerge, nothrow))
#endif

CUVEE_OPERATION __attribute__((pure)) cuvee::textures::Channels cuvee_texture_lookup(
    unsigned form, cuvee::textures::Handle texture, int layer, float x, float y, float z,
    float level, float x_by_u, float y_by_u, float z_by_u, float x_by_v, float y_by_v,
    float z_by_v);
CUVEE_OPERATION __attribute__((pure)) cuvee::textures::Channels cuvee_texture_fetch(
    unsigned form, cuvee::textures::Handle texture, int index);
// In these, `slice` is whichever the shape has of depth, layer and face.
CUVEE_OPERATION __attribute__((pure)) cuvee::textures::Channels cuvee_surface_read(
    unsigned form, cuvee::textures::Handle surface, int byte, int y, int slice);
CUVEE_OPERATION void cuvee_surface_write(unsigned form, cuvee::textures::Handle surface, int byte,
                                         int y, int slice, cuvee::textures::Channels value);
#undef CUVEE_OPERATION
#endif
