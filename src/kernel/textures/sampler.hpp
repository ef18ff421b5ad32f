// The sampler, which answers as NVIDIA's hardware was found to. docs/textures.md has the rules.
#pragma once

#include "kernel/textures/geometry.hpp"

extern "C" [[gnu::const]] float __nv_log2f(float value);

#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)

namespace cuvee::textures {

/// Rounds to the precision of a half, with ties away from zero.
inline float round_to_half(float value) {
  const float smallest_step = 0x1p-24F;
  const float denormal = __builtin_copysignf(
      __builtin_floorf(magnitude(value) / smallest_step + 0.5F) * smallest_step, value);
  const float normal = bits_as<float>((bits_as<Word>(value) + 0x1000) & ~0x1fffU);
  return magnitude(value) >= 0x1p-14F ? normal : denormal;
}

/// The share of `weight` that `fraction` of it comes to, in whole steps.
inline float share(float weight, float fraction, bool ties_up) {
  return __builtin_floorf(weight * fraction + (ties_up ? 0.5F : 0.5F - 1.F / steps));
}

inline float part_of(Channels channels, Word index) {
  return index == 0 ? channels.x : index == 1 ? channels.y : index == 2 ? channels.z : channels.w;
}

/// The texels of one slice that a filter blends.
struct Square {
  /// Only three texels meet at a cube's corner. The one on the lookup's face gets the remainder.
  void spread_missing_corner() {
    float missing = 0;
#pragma unroll
    for (int corner = 0; corner < 4; ++corner)
      missing += taps[corner].outside ? weights[corner] : 0;
    const float third = __builtin_floorf(missing / 3 + 0.5F);
#pragma unroll
    for (int corner = 0; corner < 4; ++corner) {
      // The missing tap has been clamped to that texel.
      weights[corner] = taps[corner].outside ? missing - 3 * third : weights[corner] + third;
      taps[corner].outside = false;
    }
  }

  float weights[4];
  Tap taps[4];
  int count;
};

/// Its loops are unrolled only once the mode is known, which keeps the general code small.
class Sampler {
 public:
  Sampler(const Description& texture, Mode mode, Form form, const char* texels, const float* srgb)
      : texture_(texture), mode_(mode), form_(form), texels_(texels), srgb_(srgb) {}

  Channels fetch(int index) const {
    if (!holds(index)) return {};
    return each_channel([&](Word channel) { return exact(read(index, channel), channel); });
  }

  Channels look_up(Point point, int layer, float wanted, Point by_u, Point by_v) const {
    if (form_.residency) return 1;
    if (!fits(form_.shape, mode_)) return {};
    const Place place(texture_, mode_, point, layer);
    if (form_.action == Action::gather) return gather(place);
    const int depth = mode_.mipmapped ? choose_level(point, wanted, by_u, by_v) : 0;
    const int first = (mode_.linear_levels ? depth : depth + steps / 2) / steps;
    if (!mode_.linear && !mode_.linear_levels) return pick(place, Level(texture_, mode_, first));
    const int upper = mode_.linear_levels ? depth % steps : 0;
    Channels sum = {};
#pragma nounroll
    for (int side = 0;; ++side) {
      const Level level(texture_, mode_, first + side);
      sum += filter(place, level, float(side ? upper : steps - upper));
      if (!mode_.linear_levels || upper == 0 || side == 1) break;
    }
    return each_channel([&](Word channel) { return finish(part_of(sum, channel), channel); });
  }

 protected:
  bool holds(int index) const { return mode_.buffer && Word(index) < Word(texture_.extent[0]); }

  bool is_signed() const {
    return mode_.encoding == Encoding::signed_whole || mode_.encoding == Encoding::signed_unit;
  }

  /// The largest value of a channel with this many bits.
  float full_scale(Word bits) const { return float((1 << (bits - is_signed())) - 1); }

  bool needs_scaling(Word channel) const {
    return mode_.encoding >= Encoding::unit && mode_.encoding != Encoding::real &&
           !mode_.is_srgb(channel);
  }

  template <class Compute>
  Channels each_channel(Compute compute) const {
    Channels result = {};
#pragma nounroll
    for (Word channel = 0; channel < form_.size; ++channel) {
      const float value = compute(channel);
#pragma unroll
      for (Word index = 0; index < 4; ++index)
        result[index] = index == channel ? value : result[index];
    }
    return result;
  }

  /// A channel, in the low bits. It reads whole words, since only those can be gathered.
  Word read(int index, Word channel) const {
    if (channel >= mode_.channels) return 0;
    const auto* words = reinterpret_cast<const Word*>(texels_);
    const Word texel_bytes = mode_.channels * mode_.channel_bytes;
    const Word byte = channel * mode_.channel_bytes;
    // A gather costs as much for two words as for one.
    const auto* pairs = reinterpret_cast<const unsigned long long*>(texels_);
    if (texel_bytes >= 8)
      return Word(pairs[index * int(texel_bytes / 8) + int(byte / 8)] >> byte % 8 * 8);
    if (texel_bytes == 4) return words[index] >> byte * 8;
    return words[index >> (3 - texel_bytes)] >> (index * texel_bytes + byte) % 4 * 8;
  }

  Word read(const Level& level, Tap tap, Word channel) const {
    const Word bits = read(level.index_of(tap.cell), channel);
    const Word border = texture_.border[channel];
    return tap.outside ? border : bits;
  }

  /// Integers that stand for fractions are not yet scaled.
  float decode(Word bits, Word channel) const {
    const Word spare = 32 - mode_.channel_bytes * 8;
    const int whole = is_signed() ? int(bits << spare) >> spare : int(bits << spare >> spare);
    if (mode_.is_srgb(channel)) return srgb_[whole];
    if (needs_scaling(channel)) return float(whole);
    if (mode_.encoding == Encoding::real && spare != 0)
      return bits_as<_Float16>(static_cast<unsigned short>(bits));
    return bits_as<float>(whole);
  }

  float exact(Word bits, Word channel) const {
    const float value = decode(bits, channel);
    if (!needs_scaling(channel)) return value;
    return greatest(value / full_scale(mode_.channel_bytes * 8), -1.F);
  }

  /// Filtering narrow texels gives a result of 16 bits.
  float finish(float sum, Word channel) const {
    if (mode_.channel_bytes == 4) return sum;
    if (!needs_scaling(channel)) return round_to_half(sum);
    const float widening = full_scale(16) / full_scale(mode_.channel_bytes * 8);
    return greatest(__builtin_floorf(sum * widening + 0.5F) / full_scale(16), -1.F);
  }

  /// In steps from the texture's edge, or for a filter from the centre of its first texel.
  int locate(float coordinate, int axis, int size, bool filters) const {
    const Address address = mode_.address(axis);
    if (!mode_.normalised) {
      const float bounded = clamp(tame(coordinate), -1.F, float(size + 1));
      const int halves = int(__builtin_floorf(bounded * (2 * steps)));
      return (halves + (filters ? 1 - steps : 0)) >> 1;
    }
    const bool repeats = address == Address::wrap || address == Address::mirror;
    const int bits = texture_.fraction_bits[axis];
    const float bounded = repeats ? within_period(coordinate) : clamp(tame(coordinate), -1.F, 2.F);
    int fixed = int(__builtin_floorf(bounded * float(1 << bits)));
    if (repeats) fixed &= ((address == Address::mirror ? 2 : 1) << bits) - 1;
    // The product with the size, in two parts so that each fits 32 bits.
    const int dropped = bits - 8;
    const Word low = Word(fixed & ((1 << dropped) - 1)) * Word(size);
    const int position =
        (fixed >> dropped) * size + int((low + (Word(filters) << (dropped - 1))) >> dropped);
    return position - (filters ? steps / 2 : 0);
  }

  /// The first texel that a lookup reads, and how far towards the next it is.
  Cell locate(const Place& place, const Level& level, bool filters, Point& fraction) const {
    Cell lower = {};
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      if (axis >= rank_of(mode_)) continue;
      const int size = level.extent[axis];
      int position = locate(place.point[axis], axis, size, filters);
      if (mode_.address(axis) == Address::clamp && !mode_.seamless &&
          form_.action != Action::gather)
        position = clamp(position, 0, (size - 1) * steps);
      lower[axis] = position >> 8;
      fraction[axis] = filters ? float(position & (steps - 1)) / steps : 0;
    }
    return lower;
  }

  Channels pick(const Place& place, const Level& level) const {
    Point unused;
    const Tap tap = place.tap(mode_, level, locate(place, level, false, unused), 0);
    return each_channel([&](Word channel) { return exact(read(level, tap, channel), channel); });
  }

  Channels gather(const Place& place) const {
    const Level level(texture_, mode_, 0);
    Point unused;
    const Cell lower = locate(place, level, true, unused);
    const Word channel = form_.option;
    Channels result;
#pragma unroll
    for (int index = 0; index < 4; ++index) {
      const Tap tap = place.tap(mode_, level, lower, gathered_corner(index));
      const float value = decode(read(level, tap, channel), channel);
      result[index] = needs_scaling(channel) ? finish(value, channel) : value;
    }
    return result;
  }

  /// The level's weight is divided along z, then x, then y, and rounded to a step each time.
  Channels filter(const Place& place, const Level& level, float weight) const {
    Point fraction = {};
    const Cell lower = locate(place, level, mode_.linear, fraction);
    const int corners = mode_.linear ? 1 << rank_of(mode_) : 1;
    const float far = corners > 4 ? share(weight, fraction[2], false) : 0;
    Channels sum = {};
#pragma nounroll
    for (int first = 0; first < corners; first += 4) {
      const float slice = first > 0 ? far : weight - far;
      const float right = corners > 1 ? share(slice, fraction[0], true) : 0;
      const float below_left = corners > 2 ? share(slice - right, fraction[1], false) : 0;
      const float below_right = corners > 2 ? share(right, fraction[1], true) : 0;
      Square square = {{slice - right - below_left, right - below_right, below_left, below_right},
                       {},
                       least(corners, 4)};
#pragma unroll
      for (int corner = 0; corner < 4; ++corner)
        square.taps[corner] = place.tap(mode_, level, lower, first + corner);
      if (mode_.seamless) square.spread_missing_corner();
      sum += each_channel([&](Word channel) { return blend(level, square, channel); });
    }
    return sum;
  }

  float blend(const Level& level, const Square& square, Word channel) const {
    const bool is_srgb = mode_.is_srgb(channel);
    const bool is_real = mode_.encoding == Encoding::real;
    float values[4] = {};
    float largest = is_srgb ? 0x1p-7F : 0x1p-14F;
#pragma unroll
    for (int corner = 0; corner < 4; ++corner) {
      if (corner >= square.count) continue;
      const Word bits = read(level, square.taps[corner], channel);
      // A texel with no weight has no effect, even if it is infinite.
      const Word counted = square.weights[corner] != 0 || needs_scaling(channel) ? bits : 0;
      values[corner] = decode(counted, channel);
      largest = greatest(largest, magnitude(decode(is_srgb ? counted | 7 : counted, channel)));
    }
    // Halves and sRGB lose the bits that are too far below the largest exponent.
    const float unit =
        bits_as<float>(bits_as<Word>(largest) & 0x7f800000) / (is_srgb ? 0x1p7F : 0x1p14F);
    const bool aligns =
        is_srgb || (is_real && mode_.channel_bytes == 2 && largest < __builtin_inff());
    float sum = -0.F;
#pragma unroll
    for (int corner = 0; corner < 4; ++corner) {
      if (corner >= square.count) continue;
      const float value = aligns ? __builtin_truncf(values[corner] / unit) * unit : values[corner];
      sum += value * (square.weights[corner] / steps);
    }
    return sum;
  }

  /// The logarithm in steps, from the first eight bits of the fraction.
  static int level_of(float footprint) {
    const Word bits = bits_as<Word>(tame(footprint));
    const Word leading = bits >> 15 & 255;
    const int fraction = int(__nv_log2f(1 + (float(leading) + 0.5F) / 256) * steps + 0.465F);
    return (int(bits >> 23) - 127) * steps + (leading == 0 ? 0 : least(fraction, steps - 1));
  }

  Point coarse_crossing(Point point, Point gradient) const {
    Point crossed = texels_crossed(texture_, mode_, point, gradient);
#pragma unroll
    for (float& part : crossed.at) part = bits_as<float>(bits_as<Word>(part) & ~0x3fffU);
    return crossed;
  }

  int choose_level(Point point, float level, Point by_u, Point by_v) const {
    int depth = 0;
    if (form_.action == Action::at_level) {
      depth = int(clamp(tame(level), -128.F, 128.F) * steps) + texture_.level_bias;
    } else if (form_.action == Action::with_gradients) {
      depth = level_of(footprint_of(coarse_crossing(point, by_u), coarse_crossing(point, by_v))) +
              texture_.level_bias;
    }
    return clamp(depth, texture_.least_level, texture_.greatest_level);
  }

  const Description& texture_;
  const Mode mode_;
  const Form form_;
  const char* texels_;
  const float* srgb_;
};

}  // namespace cuvee::textures

#pragma clang attribute pop
