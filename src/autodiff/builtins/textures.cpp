// Texture and surface operations as code on plain memory, which can be differentiated like any
// other. A function named plain_a_b replaces the operation cuvee_a_b.
#include "autodiff/texture_use.hpp"
#include "kernel/textures/sampler.hpp"
#include "kernel/textures/surface.hpp"

#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)

namespace cuvee::textures {
namespace {

using autodiff::TextureValue;

// The markers of <cuvee/grad.hpp>.
float stop(float value) {
  asm("mov.f32 %0, %1; /* cuvee.stop */" : "=f"(value) : "f"(value));
  return value;
}

Point stop(Point point) { return {stop(point[0]), stop(point[1]), stop(point[2])}; }

float with_derivative_of(float value, float model) {
  asm("mov.f32 %0, %1; /* cuvee.link */" : "=f"(value) : "f"(stop(value)), "f"(model), "f"(1.F));
  return value;
}

/// The filter of CUDA's guide, with nothing rounded. It has no branch that depends on a coordinate.
class IdealSampler : public Sampler {
 public:
  IdealSampler(const Sampler& sampler, const float* stand_in, bool has_stand_in)
      : Sampler(sampler), stand_in_(stand_in), has_stand_in_(has_stand_in) {}

  bool has_derivative() const {
    return !form_.integers && !form_.residency && mode_.encoding >= Encoding::unit;
  }

  Channels fetch_ideally(int index) const {
    if (!holds(index)) return {};
    return each_channel([&](Word channel) { return texel(index, channel); });
  }

  Channels look_up_ideally(Point point, int layer, float wanted, Point by_u, Point by_v) const {
    if (!fits(form_.shape, mode_)) return {};
    const Place rounded(texture_, mode_, stop(point), layer);
    if (form_.action == Action::gather) return gather_ideally(rounded);
    const Place place = mode_.linear ? Place(texture_, mode_, point, layer, false) : rounded;
    float depth = 0;
    int first = 0;
    if (mode_.linear_levels) {
      depth = ideal_level(point, wanted, by_u, by_v);
      first = int(depth);
    } else if (mode_.mipmapped) {
      first = (choose_level(stop(point), stop(wanted), stop(by_u), stop(by_v)) + steps / 2) / steps;
    }
    const Channels lower = on_level(place, Level(texture_, mode_, first));
    if (!mode_.linear_levels) return lower;
    const int second = least(first + 1, (texture_.greatest_level + steps - 1) / steps);
    return mix(lower, on_level(place, Level(texture_, mode_, second)), depth - float(first));
  }

  Channels join(Channels value, Channels ideal) const {
    return each_channel([&](Word channel) {
      return with_derivative_of(part_of(value, channel), part_of(ideal, channel));
    });
  }

 private:
  template <class T>
  static T mix(T from, T to, float fraction) {
    return from + (to - from) * fraction;
  }

  float texel(int index, Word channel) const {
    if (channel >= mode_.channels) return 0;
    const long long place = (long long){index} * mode_.channels + channel;
    const float value = mode_.encoding != Encoding::real ? exact(read(index, channel), channel)
                        : mode_.channel_bytes == 2 ? float(bits_as<const _Float16*>(texels_)[place])
                                                   : bits_as<const float*>(texels_)[place];
    return has_stand_in_ ? with_derivative_of(value, stand_in_[place]) : value;
  }

  float texel(const Level& level, Tap tap, Word channel) const {
    const float inside = texel(level.index_of(tap.cell), channel);
    const float border = exact(texture_.border[channel], channel);
    return tap.outside && !mode_.seamless ? border : inside;
  }

  Channels gather_ideally(const Place& place) const {
    const Level level(texture_, mode_, 0);
    Point unused;
    const Cell lower = locate(place, level, true, unused);
    return each_channel([&](Word index) {
      return texel(level, place.tap(mode_, level, lower, gathered_corner(int(index))),
                   form_.option);
    });
  }

  float ideal_level(Point point, float wanted, Point by_u, Point by_v) const {
    if (form_.action == Action::with_gradients) {
      const float footprint = footprint_of(texels_crossed(texture_, mode_, point, by_u),
                                           texels_crossed(texture_, mode_, point, by_v));
      wanted = __nv_log2f(greatest(footprint, 0x1p-32F));
    }
    const float bias = form_.action == Action::sample ? 0 : float(texture_.level_bias) / steps;
    const float depth = (wanted == wanted ? wanted : 0) + bias;
    const float low = float(texture_.least_level) / steps;
    // At the lower end, the derivative is the one from above.
    return least(depth >= low ? depth : low, float(texture_.greatest_level) / steps);
  }

  /// In texels from the centre of the first.
  float position(float coordinate, int axis, int size) const {
    const Address address = mode_.address(axis);
    coordinate = coordinate == coordinate ? coordinate : 0;
    if (address == Address::wrap || address == Address::mirror) {
      const float period = address == Address::wrap ? 1 : 2;
      coordinate = magnitude(coordinate) < 0x1p24F ? coordinate : 0;
      return (coordinate - period * __builtin_floorf(coordinate / period)) * float(size) - 0.5F;
    }
    const float scaled = mode_.normalised ? coordinate * float(size) : coordinate;
    return clamp(scaled, -1.F, float(size + 1)) - 0.5F;
  }

  Channels on_level(const Place& place, const Level& level) const {
    Point fraction = {};
    Cell lower = mode_.linear ? Cell{} : locate(place, level, false, fraction);
    const int rank = mode_.linear ? rank_of(mode_) : 0;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      if (axis >= rank) continue;
      const float at = position(place.point[axis], axis, level.extent[axis]);
      lower[axis] = int(__builtin_floorf(at));
      fraction[axis] = at - __builtin_floorf(at);
    }
    return each_channel([&](Word channel) {
      float values[8] = {};
      bool outside[8] = {};
#pragma unroll
      for (int corner = 0; corner < 8; ++corner) {
        if (corner >= 1 << rank) continue;
        const Tap tap = place.tap(mode_, level, lower, corner);
        values[corner] = texel(level, tap, channel);
        outside[corner] = tap.outside;
      }
      // Past a cube's corner is the mean of the three texels that meet there.
      const float sum = values[0] + values[1] + values[2] + values[3];
#pragma unroll
      for (int corner = 0; corner < 4; ++corner) {
        if (mode_.seamless)
          values[corner] = outside[corner] ? (sum - values[corner]) / 3 : values[corner];
      }
#pragma unroll
      for (int axis = 0; axis < 3; ++axis) {
#pragma unroll
        for (int pair = 0; pair < 4; ++pair) {
          if (axis < rank)
            values[pair] = mix(values[2 * pair], values[2 * pair + 1], fraction[axis]);
        }
      }
      return values[0];
    });
  }

  const float* stand_in_;
  bool has_stand_in_;
};

SurfaceAccess access(Word mode, Word form, const Description& surface, char* texels, Cell place) {
  const SurfaceAccess access(surface, bits_as<Mode>(mode), Form::unpack(form), texels, place);
  if (access.traps) __builtin_trap();
  return access;
}

}  // namespace
}  // namespace cuvee::textures

#pragma clang attribute pop

using namespace cuvee::textures;

extern "C" {

Channels plain_texture_lookup(Word mode, Word source, Word has_stand_in, Word form,
                              const Description& texture, const char* texels, const float* srgb,
                              const float* stand_in, Handle handle, int layer, float x, float y,
                              float z, float level, float x_by_u, float y_by_u, float z_by_u,
                              float x_by_v, float y_by_v, float z_by_v) {
  const IdealSampler sampler({texture, bits_as<Mode>(mode), Form::unpack(form), texels, srgb},
                             stand_in, has_stand_in != 0);
  const Point point = stop({x, y, z});
  const Point by_u = stop({x_by_u, y_by_u, z_by_u});
  const Point by_v = stop({x_by_v, y_by_v, z_by_v});
  const Channels value =
      TextureValue(source) == TextureValue::hardware
          ? cuvee_texture_lookup(form, handle, layer, point[0], point[1], point[2], stop(level),
                                 by_u[0], by_u[1], by_u[2], by_v[0], by_v[1], by_v[2])
          : sampler.look_up(point, layer, stop(level), by_u, by_v);
  if (!sampler.has_derivative()) return value;
  const Channels ideal = sampler.look_up_ideally({x, y, z}, layer, level, {x_by_u, y_by_u, z_by_u},
                                                 {x_by_v, y_by_v, z_by_v});
  return TextureValue(source) == TextureValue::ideal ? ideal : sampler.join(value, ideal);
}

Channels plain_texture_fetch(Word mode, Word /*source*/, Word has_stand_in, Word form,
                             const Description& texture, const char* texels, const float* srgb,
                             const float* stand_in, Handle /*handle*/, int index) {
  const IdealSampler sampler({texture, bits_as<Mode>(mode), Form::unpack(form), texels, srgb},
                             stand_in, has_stand_in != 0);
  return sampler.has_derivative() ? sampler.fetch_ideally(index) : sampler.fetch(index);
}

Channels plain_surface_read(Word mode, Word, Word, Word form, const Description& surface,
                            char* texels, const float*, const float*, Handle, int byte, int y,
                            int slice) {
  return access(mode, form, surface, texels, {byte, y, slice}).read();
}

void plain_surface_write(Word mode, Word, Word, Word form, const Description& surface, char* texels,
                         const float*, const float*, Handle, int byte, int y, int slice,
                         Channels value) {
  access(mode, form, surface, texels, {byte, y, slice}).write(value);
}
}
