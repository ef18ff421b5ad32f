// A texture or surface as sampling code sees it. Both the host and kernels include this.
#pragma once

#include "cuvee/detail/texture_form.hpp"

namespace cuvee::textures {

/// Numbered as cudaTextureAddressMode is.
enum class Address : unsigned char { wrap, clamp, mirror, border };

enum class Encoding : unsigned char { whole, signed_whole, unit, signed_unit, srgb, real };

/// What decides which code samples a texture. Kernels are specialised on it.
struct Mode {
  bool alive : 1;
  Shape shape : 3;
  bool buffer : 1;  ///< Linear memory, which can only be fetched from.
  Encoding encoding : 3;
  unsigned channel_bytes : 3;
  unsigned channels : 3;
  Address address_x : 2;
  Address address_y : 2;
  Address address_z : 2;
  bool normalised : 1;
  bool linear : 1;
  bool mipmapped : 1;
  bool linear_levels : 1;
  bool seamless : 1;
  bool anisotropic : 1;
  unsigned unused : 6;

  Address address(int axis) const {
    return axis == 0 ? address_x : axis == 1 ? address_y : address_z;
  }

  /// The last of several channels is alpha.
  bool is_srgb(unsigned channel) const {
    return encoding == Encoding::srgb && (channel == 0 || channel + 1 < channels);
  }
};

inline constexpr int most_levels = 16;
/// Positions, weights and levels are counted in these parts of one.
inline constexpr int steps = 256;

/// A handle on the CPU is the address of one of these.
struct Description {
  Mode mode;
  int extent[3];                 ///< At least 1. The last counts layers and faces too.
  int pitch;                     ///< In texels.
  int fraction_bits[3];          ///< How much the hardware keeps of a normalised coordinate.
  unsigned border[4];            ///< In the texels' format.
  int level_bias;                ///< In steps.
  int least_level;               ///< In steps.
  int greatest_level;            ///< In steps.
  int level_start[most_levels];  ///< In texels.
  const float* srgb;             ///< What each byte stands for.
  char* texels;
};

}  // namespace cuvee::textures
